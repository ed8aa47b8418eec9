"""Measurements that are not ratios: a cluster's round, and the memory of wide files and text."""

import tempfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client

import fastperceptron as fp

from .cases.cluster import start_cluster
from .cases.processes import fit_file, python
from .cases.terms import short_texts

_TEXT_FITS = {
    "fastperceptron": """
import fastperceptron as fp
model = fp.LogisticPerceptron(text=["text"]).fit(frame[:{}], "label")
""",
    "scikit-learn": """
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
frame = frame[:{}]
X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(frame["text"])
model = LogisticRegression(solver="newton-cg").fit(X, frame["label"])
""",
}


def cluster_rounds(folder):
    """Bytes are all that crosses the loopback device, which bounds the client's share."""
    path, sent = folder / "points.parquet", []
    with start_cluster(2) as cluster, Client(cluster) as client:
        # The first size leaves only Dask's overhead. A small limit keeps its row groups apart.
        for rows, limit in ((2**19, "64MB"), (2**24, "4GB")):
            fp.write_separable(path, rows, 32, noise=0.1)
            model = fp.LogisticPerceptron(
                solver="gd", learning_rate=1, max_iter=20, tol=None, memory_limit=limit
            )
            model.fit(
                path,
                "label",
                client=client,
                callback=lambda _: sent.append(psutil.net_io_counters(True)["lo"].bytes_sent),
            )
            seconds, size = np.median(model.history_["seconds"]), np.median(np.diff(sent[-20:]))
            print(f"{rows:,} rows: {seconds * 1e3:.0f} ms and {size / 1e3:.0f} kB a round")
        model.set_params(memory_limit="256MB", max_iter=4).fit(path, "label", client=client)
        print(f"decoding in every round: {np.median(model.history_['seconds']):.2f} s a round")


def wide_files(folder):
    """Peak memory under a 64 MB limit, on one row group written with pyarrow's defaults."""
    rng, path = np.random.default_rng(0), folder / "wide.parquet"
    values = rng.standard_normal(300_000, np.float32)
    for width in (20, 400):
        columns = {f"x{j}": values for j in range(width)}
        pq.write_table(pa.table(columns | {"label": values > 0}), path)
        peak = fit_file(
            path, 'solver="gd", learning_rate=1, max_iter=2, memory_limit="64MB"'
        ).peak_mb
        print(f"{width} columns: {peak:.0f} MB")


def texts(folder):
    """Peak memory of a process that holds the frame, and of those that also fit it."""
    data = short_texts(1, folder)
    data.X.assign(label=data.y).to_parquet(path := folder / "texts.parquet")
    start = f"import pandas as pd; frame = pd.read_parquet({str(path)!r})"
    for name, script in _TEXT_FITS.items():
        peaks = [python(start + script.format(rows)).peak_mb for rows in (200, 200, len(data.y))]
        print(f"{name}: {peaks[2]:.0f} MB, and {peaks[1]:.0f} MB for a few rows")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cluster_rounds(Path(scratch))
        wide_files(Path(scratch))
        texts(Path(scratch))
