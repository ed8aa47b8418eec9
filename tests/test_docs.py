"""Runs the examples in the README, the docs and the docstrings."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

import fastperceptron as fp
from fastperceptron.cli.app import main
from fastperceptron.estimators import models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})
    for file in tmp_path.glob("*.parquet"):
        file.unlink()


def test_command_line_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in blocks(ROOT / "docs" / "command-line.md", "sh")[0].splitlines():
        with pytest.raises(SystemExit, match=r"^0$"):
            main(shlex.split(line)[1:])


def test_docstrings():
    failed, attempted = doctest.testmod(models)
    assert attempted and not failed


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_reference_has_every_parameter():
    text = (ROOT / "docs" / "reference.md").read_text()
    names = fp.Perceptron().get_params() | fp.LogisticPerceptron().get_params()
    assert [name for name in names if f"`{name}`" not in text] == []
