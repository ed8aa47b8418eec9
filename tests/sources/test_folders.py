"""Only live data is read, and no input is ever replaced."""

import datetime
import os
import threading
import traceback

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

import fastperceptron as fp
from fastperceptron.cli.app import main

pytestmark = pytest.mark.filterwarnings("error::fastperceptron.ColumnWarning")
COPY = fp.PerceptronRegressor.from_weights([1], feature_names=["x"])
ROWS = pa.table({"x": [1.0, 2.0], "label": [0, 1]})


def write(folder, *names, table=ROWS):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table, folder / name)


def test_parts_are_known_by_their_content(tmp_path):
    write(
        tmp_path, "a.parquet", "part-0.c000", "b.parquet.gzip", "000001_0", "d=1/c.snappy.parquet"
    )
    for name in ("empty.parquet", "d=1_$folder$", "README.txt"):
        (tmp_path / name).touch()
    (tmp_path / "notes.md").write_text("words")
    assert len(COPY.predict(tmp_path)) == 10
    (tmp_path / "more.json").write_text('{"x": 3}')
    with pytest.warns(fp.ColumnWarning, match="more.json"):
        assert len(COPY.predict(tmp_path)) == 10


@pytest.mark.parametrize(
    "log, name",
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
        ("metadata/00001-a.metadata.json", "Iceberg"),
    ],
)
def test_tables_with_a_log_are_refused(log, name, tmp_path):
    write(tmp_path, "d/g=c/a.parquet")
    (tmp_path / "d" / log).parent.mkdir()
    (tmp_path / "d" / log).write_text("{}")
    for path in ("", "d", "d/g=c", "d/*/*.parquet", "*/g=c", "**/*.parquet"):
        with pytest.raises(fp.DataError, match=f"{name}.*uncommitted"):
            COPY.predict(tmp_path / path)
    assert len(COPY.predict([tmp_path / "d/g=c/a.parquet"])) == 2  # as its reader would list them


@pytest.mark.parametrize(
    "names",
    [
        ("train-00000-of-00001.parquet", "test-00000-of-00001.parquet"),
        ("train/0.parquet", "validation/0.parquet"),
    ],
)
def test_splits_are_not_mixed(names, tmp_path):
    write(tmp_path, *names)
    with pytest.raises(fp.DataError, match=r"different splits.*/train\*"):
        COPY.predict(tmp_path)
    assert len(COPY.predict(tmp_path / "train*")) == 2


def test_a_hive_key_or_a_longer_word_is_no_split(tmp_path):
    write(tmp_path, "split=train/latest.parquet", "split=test/trains.parquet")
    assert len(COPY.predict(tmp_path)) == 4


def test_ipc_stream_shards(tmp_path):
    for name in ("data-0.arrow", "data-1.arrow"):
        with pa.ipc.new_stream(str(tmp_path / name), ROWS.schema) as writer:
            writer.write_table(ROWS)
    assert fp.Perceptron().fit(tmp_path, "label").evaluate(tmp_path, "label")["rows"] == 4


@pytest.mark.parametrize(
    "write_table, ending", [(pq.write_table, "parquet"), (feather.write_feather, "arrow")]
)
def test_a_column_is_typed_by_the_files_that_have_values(write_table, ending, tmp_path):
    for name, values in (("a", pa.nulls(2, pa.float64())), ("b", ["u", "v"])):
        write_table(ROWS.append_column("t", pa.array(values)), tmp_path / f"{name}.{ending}")
    assert fp.Perceptron().fit(tmp_path, "label").coef_names_.tolist() == [
        "x",
        "t=u",
        "t=v",
        "t=<null>",
    ]


def test_spark_times_far_ahead(tmp_path):
    times = pa.table({"x": [1.0], "t": [datetime.datetime(9999, 12, 31)]})
    pq.write_table(
        times, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    COPY.predict_to(tmp_path / "a.parquet", tmp_path / "out.parquet", keep=["t"])
    assert pq.read_table(tmp_path / "out.parquet")["t"] == times["t"]


def test_a_dataset_that_gained_a_column_has_nulls_in_its_older_files(tmp_path):
    newer = ROWS.append_column("z", pa.array([5.0, 7.0]))
    write(tmp_path, "a.parquet"), write(tmp_path, "b.parquet", table=newer)
    model = fp.Perceptron().fit(ds.dataset(tmp_path, newer.schema), "label")
    assert model.coef_names_.tolist() == ["x", "z", "z=<null>"]
    write(tmp_path, "0.parquet", table=newer)
    with pytest.raises(fp.DataError, match="a.parquet' has no column 'z'"):
        fp.Perceptron().fit(ds.dataset(tmp_path), "label")


def test_relations_of_one_connection_give_every_row_or_an_error(monkeypatch):
    connection, counts = duckdb.connect(), []
    relations = [connection.sql("SELECT range::DOUBLE AS x FROM range(2000000)") for _ in range(2)]

    def score(relation):
        try:
            counts.append(len(COPY.predict(relation)))
        except (duckdb.Error, OSError, pa.ArrowException):
            counts.append(None)

    threads = [threading.Thread(target=score, args=[relation]) for relation in relations]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert len(counts) == 2 and set(counts) <= {2_000_000, None}
    monkeypatch.setattr(duckdb, "__version__", "1.4.0")
    with pytest.raises(fp.DataError, match="upgrade to DuckDB 2"):
        COPY.predict(relations[0])


LAZY = {
    "polars": lambda folder: pl.scan_parquet(folder),
    "duckdb": lambda folder: duckdb.connect().read_parquet(f"{folder}/*.parquet"),
    "scanner": lambda folder: ds.dataset(folder).scanner(),
    "filtered": lambda folder: ds.dataset(folder).filter(ds.field("x") > 0),
    "path": lambda folder: folder,
}


@pytest.mark.parametrize("kind", LAZY)
def test_an_input_is_never_replaced_and_old_scores_are(kind, tmp_path):
    write(tmp_path, "in/p1.parquet", "in/p2.parquet")
    with pytest.raises(fp.DataError, match="is an input"):
        COPY.predict_to(LAZY[kind](tmp_path / "in"), tmp_path / "in/p2.parquet")
    assert pq.read_table(tmp_path / "in/p2.parquet") == ROWS
    for name in ["out.parquet", "out.csv"] * 2:
        assert COPY.predict_to(LAZY[kind](tmp_path / "in"), tmp_path / name, keep=["x"]) == 4


def test_scores_that_are_scored_again_are_an_input(tmp_path):
    COPY.predict_to(ROWS, tmp_path / "s.parquet", keep=["x", "label"])
    with pytest.raises(fp.DataError, match="is an input"):
        COPY.predict_to(pl.scan_parquet(tmp_path), tmp_path / "s.parquet")


def test_the_command_line_has_the_same_guard(tmp_path, capsys):
    ROWS.to_pandas().to_csv(tmp_path / "x.csv.gz", index=False)
    with pytest.raises(SystemExit, match="1"):
        main(["train", str(tmp_path), "--label", "label", "-o", str(tmp_path / "x.csv.gz")])
    assert "is an input" in capsys.readouterr().err and len(pd.read_csv(tmp_path / "x.csv.gz")) == 2


@pytest.mark.parametrize(
    "name, read",
    [
        ("s.csv", pd.read_csv),
        ("s.CSV.gz", pd.read_csv),
        ("s.tsv", lambda path: pd.read_csv(path, sep="\t")),
        ("s.feather", pd.read_feather),
        ("s.out", pd.read_parquet),
    ],
)
def test_scores_are_written_in_the_format_of_their_name(name, read, tmp_path):
    coded = [
        ROWS.append_column("t", pa.array(texts).dictionary_encode())
        for texts in (["a,b", "c"], ["d", "e"])
    ]
    COPY.predict_to(pa.concat_tables(coded), tmp_path / name, keep=["t"])
    found = read(tmp_path / name)
    assert found["t"].tolist() == ["a,b", "c", "d", "e"] and found["score"].tolist() == [1, 2, 1, 2]


def test_files_are_synced_before_they_are_renamed(tmp_path, monkeypatch):
    calls, replace = [], os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append(os.fstat(descriptor).st_size))
    monkeypatch.setattr(os, "replace", lambda a, b: calls.append("renamed") or replace(a, b))
    COPY.predict_to(ROWS, tmp_path / "s.parquet")
    assert calls == [(tmp_path / "s.parquet").stat().st_size, "renamed"]


@pytest.mark.parametrize(
    "uri", ["nope://user:hunter2@place/x.parquet", "nope://place/x.parquet?token=hunter2"]
)
def test_errors_hide_a_secret(uri):
    for call in (COPY.predict, COPY.save, fp.load, lambda path: COPY.predict_to(ROWS, path)):
        with pytest.raises((fp.DataError, FileNotFoundError)) as caught:
            call(uri)
        shown = "".join(traceback.format_exception(caught.value))
        assert "place/x.parquet" in shown and "hunter2" not in shown


def test_a_mapped_matrix_is_an_input(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3, 1)))
    with pytest.raises(fp.DataError, match="is an input"):
        COPY.predict_to(np.load(tmp_path / "x.npy", "r"), tmp_path / "x.npy")
