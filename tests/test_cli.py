import json
import os
import pty
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastperceptron as fp
from fastperceptron.cli.app import main

from .samples import run_python


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fp.write_separable("p.parquet", 2000, 3)

    def invoke(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        shown = capsys.readouterr()
        assert stop.value.code == status, shown.err
        assert status or not shown.err, "a log gets no progress"
        return shown.err if status else json.loads(shown.out) if "--json" in line else shown.out

    return invoke


@pytest.mark.parametrize(
    "model, metric, least",
    [("logistic", "auc", 1), ("perceptron", "accuracy", 1), ("regressor", "r2", 0.5)],
)
def test_whole_pipeline(run, model, metric, least):
    run("generate q.parquet --rows 3000 --features 3")
    assert (
        run(f"train p.parquet q.parquet --label label --model {model} --output m.fp --json")[
            "features"
        ]
        == 3
    )
    assert (
        run("predict m.fp q.parquet --output s.parquet --keep x0,x1 --keep label --json")["rows"]
        == 3000
    )
    assert pq.read_schema("s.parquet").names[:5] == ["x0", "x1", "label", "prediction", "score"]
    assert run("evaluate m.fp q.parquet --json")[metric] >= least
    assert "Verdict" in run("inspect m.fp")


def test_options_reach_the_estimator(run):
    run(
        "train p.parquet --label label -o m.fp --solver sgd -C 2 --exclude x2 --no-shuffle --seed 5"
    )
    assert (
        repr(fp.load("m.fp"))
        == "LogisticPerceptron(solver='sgd', shuffle=False, random_state=5, exclude=['x2'], C=2.0)"
    )


@pytest.mark.parametrize(
    "rest", ["m.fp p.parquet", "m.fp", "m.fp --kind history", "--kind sigmoid"]
)
def test_plot(run, rest, tmp_path):
    run("train p.parquet --label label -o m.fp")
    run(f"plot {rest} -o a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_demo(run):
    assert [(r["model"], r["accuracy"]) for r in run("demo --rows 20000 --json")] == [
        ("Perceptron", 1),
        ("LogisticPerceptron", 1),
    ]
    assert "rows/s" in run("demo --rows 2000")


@pytest.mark.parametrize(
    "line, status, message",
    [
        ("train absent.parquet --label label -o m.fp", 1, "absent.parquet"),
        ("train p.parquet --label lable -o m.fp", 1, "Did you mean 'label'"),
        ("train p.parquet --label label -o p.parquet", 1, "is an input"),
        ("train . --label label -o p.parquet", 1, "is an input"),
        ("train p.parquet --label label -o nowhere/m.fp", 1, "folder"),
        ("train p.parquet --label label -o m.fp --model perceptron -C 1", 1, "does not apply"),
        ("inspect p.parquet", 1, "not a fastperceptron model"),
        ("train p.parquet", 2, "--label"),
    ],
)
def test_errors_are_one_line(run, line, status, message):
    (shown,) = run(line, status).splitlines()
    assert shown.startswith("error: ") and message in shown


def test_names_cannot_steer_the_terminal(run):
    pq.write_table(pa.table({"\x1b[2J[bold]": [0, 1], "label": [0, 1]}), "odd.parquet")
    shown = run("train odd.parquet --label label -o m.fp")
    assert "\x1b" not in shown and r"\x1b[2J[bold]" in shown


@pytest.mark.parametrize("option", ["--help", "--version"])
def test_help_does_not_import_numba(option):
    script = """
        import atexit, sys
        from fastperceptron.cli.app import main
        atexit.register(lambda: print("numba" in sys.modules))
        main(sys.argv[1:])
    """
    shown = run_python(script, option)
    assert "fastperceptron" in shown and shown.endswith("False")


def test_progress_on_a_terminal(run):
    reader, terminal = pty.openpty()
    line = "-m fastperceptron train p.parquet --label label -o m.fp"
    subprocess.run(
        [sys.executable, *line.split()],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
        check=True,
        timeout=200,
    )
    shown = os.read(reader, 2**16)
    os.close(terminal)
    assert b"Training" in shown
