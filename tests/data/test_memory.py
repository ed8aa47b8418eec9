"""The process stays under `memory_limit` plus 350 MB."""

import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pcsv
import pyarrow.parquet as pq
import pytest

import fastperceptron as fp

from ..samples import run_python

pytestmark = pytest.mark.skipif(
    not os.path.exists("/proc/self/status"), reason="reads Linux's peak"
)


def assert_bounded(path, keep=(), shuffles=False, **params):
    script = """
        import json, re, sys, warnings, fastperceptron as fp
        warnings.simplefilter("ignore")
        path, shuffles, params, *keep = sys.argv[1:]
        if shuffles == "True":
            fp.Perceptron(solver="rosenblatt", max_iter=1, memory_limit="64MB").fit(path, "label")
        model = fp.LogisticPerceptron(memory_limit="64MB", **json.loads(params)).fit(path, "label")
        model.predict_to(path, path + ".scores", keep=keep)
        model.evaluate(path, "label")
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    bound = (64 + 350) * 1e6
    for _ in range(2):  # compiling comes on top, and the first run may have to
        if (
            peak := int(run_python(script, path, shuffles, json.dumps(params), *keep)) * 1024
        ) < bound:
            break
    for file in path.parent.iterdir():
        file.unlink()
    assert peak < bound


def texts(numbers, length):
    return pc.utf8_rpad(pa.array(numbers).cast(pa.large_string()), length, "z")


def labelled(n, **columns):
    x = np.random.default_rng(0).normal(size=n)
    return pa.table({"x": x, **columns, "label": x + np.arange(n) % 3 > 1})


def test_numbers(tmp_path):
    fp.write_separable(tmp_path / "p.parquet", 3_400_000, 32, noise=0.1)  # 450 MB
    assert_bounded(tmp_path / "p.parquet", shuffles=True)


def test_many_columns_of_ids(tmp_path):
    ids = texts(np.arange(1_000_000), 32)
    pq.write_table(labelled(len(ids), **{f"id{k}": ids for k in range(12)}), tmp_path / "p.parquet")
    assert_bounded(tmp_path / "p.parquet")


@pytest.mark.parametrize(
    "name, write, distinct", [("p.parquet", pq.write_table, 20), ("p.csv", pcsv.write_csv, 400_000)]
)
def test_long_texts(name, write, distinct, tmp_path):
    write(labelled(400_000, text=texts(np.arange(400_000) % distinct, 1000)), tmp_path / name)
    assert_bounded(tmp_path / name, keep=["text"])


def test_texts_that_grow_after_the_first_row_group(tmp_path):
    parts = [
        labelled(150_000, text=texts(np.arange(150_000) + 10**6 * k, 3000 * k)) for k in range(3)
    ]
    pq.write_table(pa.concat_tables(parts), tmp_path / "p.parquet", row_group_size=150_000)
    assert_bounded(tmp_path / "p.parquet", keep=["text"])


def test_words_that_outgrow_their_column(tmp_path):
    """A few bytes of Parquet stand for a long text, whose features take kilobytes."""
    sentences = pa.array([" ".join(f"w{k * j % 997}" for j in range(300)) for k in range(1, 50)])
    text = sentences.take(np.arange(25_000) % 49)
    pq.write_table(labelled(25_000, text=text), tmp_path / "p.parquet")
    assert_bounded(tmp_path / "p.parquet", text=["text"], max_iter=1)
