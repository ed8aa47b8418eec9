"""From Arrow, and from files as their writers make them by default."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv, feather
from scipy.special import expit

import fastperceptron as fp

from ..contest import QUICK_TOO, Case, Peer, limit
from ..datasets import Data, as_table, error_rate, excess, logistic, rows, separable
from ..peers import TOLERANCES, fit_logistic
from .epochs import NARROW, gap_to_the_loop, three_epochs

_WRITERS = {
    "pyarrow": pq.write_table,
    "polars": lambda table, path: pl.from_arrow(table).write_parquet(path),
    "DuckDB": lambda table, path: duckdb.from_arrow(table).write_parquet(str(path)),
}


def _as_lists(data):
    lists = pa.FixedSizeListArray.from_arrays(data.X.ravel(), data.X.shape[1])
    return pa.table({"x": lists.cast(pa.list_(pa.float32())), "label": data.y})


def written(make, write=pq.write_table, shape=as_table, name="data.parquet"):
    def with_file(scale, folder):
        data = make(scale, folder)
        data.extra.update(path=folder / name, out=folder / "scores.parquet")
        write(shape(data), data.extra["path"])
        return data

    return with_file


def fit_file(kind, **params):
    return lambda data: kind(**params).fit(data.extra["path"], "label")


def _decode(data):
    """Decode each row group and drop it, on all the cores."""
    footer = pq.read_metadata(path := data.extra["path"])

    def decode(group):
        pq.ParquetFile(path, metadata=footer).read_row_group(group, use_threads=False)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(decode, range(footer.num_row_groups)))


def _through_pandas(solver, data, tol):
    labels = (frame := pd.read_parquet(data.extra["path"])).pop("label")
    return fit_logistic(frame.to_numpy(np.float64), labels, solver=solver, tol=tol)


def from_parquet(name, sets, size=(4_000_000, 32), **options):
    apart, noisy = (
        written(make, **options) for make in (separable(*size, margin=0.005), logistic(*size))
    )
    one_epoch = fit_file(fp.Perceptron, solver="rosenblatt", max_iter=1, shuffle=False)
    fits = [
        ("one epoch", apart, one_epoch, 1.5, error_rate, 0.03),
        ("Perceptron", apart, fit_file(fp.Perceptron), 2, error_rate, 0),
        (
            "Perceptron in 64 MB",
            apart,
            fit_file(fp.Perceptron, memory_limit="64MB"),
            4,
            error_rate,
            0,
        ),
        ("logistic", noisy, fit_file(fp.LogisticPerceptron), 3, excess, 1e-8),
        (
            "logistic in 64 MB",
            noisy,
            fit_file(fp.LogisticPerceptron, memory_limit="64MB"),
            6,
            excess,
            1e-8,
        ),
    ]
    cases = [
        Case(f"{name}, {fit}", data, ours, {"decoding alone": limit(_decode, most)}, *quality, sets)
        for fit, data, ours, most, *quality in fits
    ]
    for solver in ("lbfgs", "newton-cholesky") if sets == QUICK_TOO else ():
        cases[3].peers[f"read_parquet + {solver}"] = Peer(
            partial(_through_pandas, solver), 10, TOLERANCES
        )
    return cases


def _in_arrow(scale, folder):
    data = written(
        NARROW, partial(feather.write_feather, compression="uncompressed"), name="x.arrow"
    )
    data = data(scale, folder)
    data.extra["table"] = as_table(data)
    return data


def epochs_on(name, key, shuffle):
    return Case(
        f"3 perceptron epochs, {name}",
        _in_arrow,
        lambda data: three_epochs(data.extra[key], "label", shuffle),
        {"the same on a matrix": limit(lambda data: three_epochs(data.X, data.y, shuffle), 1.25)},
        *((error_rate, 0.02) if shuffle else (gap_to_the_loop, 1e-9)),
    )


def _with_model(scale, folder):
    data = written(logistic(4_000_000, 32))(scale, folder)
    data.extra["model"] = fp.LogisticPerceptron().fit(data.extra["path"], "label")
    data.extra["model"].predict_to(data.extra["path"], data.extra["out"])
    data.extra["scores"] = pq.read_table(data.extra["out"])
    return data


def _read_and_write(data):
    _decode(data)
    pq.write_table(data.extra["scores"], data.extra["out"], use_dictionary=["prediction"])


def _score_error(data, _):
    model, scores = data.extra["model"], pq.read_table(data.extra["out"])["score"].to_numpy()
    return np.abs(scores - data.X64 @ model.coef_[0] - model.intercept_).max()


def _many_levels(scale, folder):
    rng, count = np.random.default_rng(0), rows(4_000_000, scale)
    codes, x = rng.integers(count * 9 // 40, size=count), rng.normal(size=count)
    y = rng.random(count) < expit(x + rng.normal(size=count)[codes])
    frame = pd.DataFrame({"x": x, "level": np.char.add("v", codes.astype(str))})
    frame.assign(label=y).to_parquet(folder / "data.parquet")
    return Data(frame, y, {"path": folder / "data.parquet"})


def _slope_left(data, model):
    """Return the steepest slope of the objective along any level's weight."""
    levels = pd.Index(model.coef_names_[1:]).get_indexer("level=" + data.X["level"])
    (w, *by_level), x = model.coef_[0], data.X["x"].to_numpy()
    slopes = expit(w * x + np.take(by_level, levels) + model.intercept_) - data.y
    return np.abs(np.bincount(levels, slopes) + by_level).max()


CASES = [
    epochs_on("Arrow table", "table", False),
    epochs_on("Arrow table, shuffled", "table", True),
    epochs_on("mapped Arrow file", "path", False),
    *from_parquet("Parquet", QUICK_TOO),
    *from_parquet("pyarrow's lists", ("writers",), shape=_as_lists),
    *from_parquet("pyarrow's narrow rows", ("writers",), (11_000_000, 7)),
    *from_parquet("pyarrow's wide rows", ("writers",), (700_000, 150)),
    *from_parquet("polars' columns", ("writers",), write=_WRITERS["polars"]),
    *from_parquet("DuckDB's columns", ("writers",), write=_WRITERS["DuckDB"]),
    *from_parquet("DuckDB's lists", ("writers",), write=_WRITERS["DuckDB"], shape=_as_lists),
    Case(
        "Parquet, predict_to",
        _with_model,
        lambda data: data.extra["model"].predict_to(data.extra["path"], data.extra["out"]),
        {"decoding and writing alone": limit(_read_and_write, 1.5)},
        _score_error,
        1e-12,
        QUICK_TOO,
    ),
    Case(
        "CSV, logistic",
        written(logistic(1_000_000, 32), csv.write_csv, name="data.csv"),
        fit_file(fp.LogisticPerceptron),
        {"pyarrow's read_csv alone": limit(lambda data: csv.read_csv(data.extra["path"]), 2)},
        excess,
        1e-8,
    ),
    Case(
        "900,000 levels in 64 MB",
        _many_levels,
        fit_file(fp.LogisticPerceptron, memory_limit="64MB"),
        {"the same in 256 MB": limit(fit_file(fp.LogisticPerceptron, memory_limit="256MB"), 2)},
        _slope_left,
        0.01,
        ("long",),
    ),
]
