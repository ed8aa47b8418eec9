"""A Dask cluster of one-thread worker processes on this machine, on 2 GB of Parquet."""

from functools import partial

import numpy as np
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import fastperceptron as fp

from ..contest import Case, Peer
from ..datasets import as_table, logistic

_MEMORY = "4GB"  # the same for every contender, and enough for one worker to keep all the rows


def start_cluster(workers):
    options = {"threads_per_worker": 1, "memory_limit": 0, "dashboard_address": None}
    return LocalCluster(n_workers=workers, host="127.0.0.1", **options)


def _parts(scale, folder):
    data = logistic(16_000_000, 32)(scale, folder)
    table, size = as_table(data), len(data.y) // 16
    for part in range(16):
        pq.write_table(
            table.slice(part * size, size), folder / f"{part:02}.parquet", use_dictionary=False
        )
    best = fp.LogisticPerceptron().fit(data.X, data.y)
    least = best.evaluate(data.X, data.y)["log_loss"]
    del data, table
    with (
        start_cluster(1) as one,
        start_cluster(2) as two,
        Client(one) as single,
        Client(two) as pair,
    ):
        for client in (single, pair):  # imports and kernels are loaded before the clock starts
            fp.LogisticPerceptron().fit(folder / "00.parquet", "label", client=client)
        yield {"folder": folder, "least": least, 1: single, 2: pair}


def _fit(data, workers):
    model = fp.LogisticPerceptron(memory_limit=_MEMORY)
    return model.fit(data["folder"], "label", client=data.get(workers))


def _dask_ml(data, tol):
    import dask.dataframe as dd
    from dask_ml.linear_model import LogisticRegression

    with data[2].as_current():
        frame = data[2].persist(dd.read_parquet(data["folder"]))
        X = frame.drop(columns="label").to_dask_array(lengths=True).astype(np.float64)
        X, y = data[2].persist([X, frame["label"].to_dask_array(lengths=True)])
        return LogisticRegression(solver="lbfgs", tol=tol).fit(X, y)


def _excess_loss(data, model):
    same = fp.LogisticPerceptron.from_weights(model.coef_, model.intercept_)
    return same.evaluate(data["folder"], "label")["log_loss"] / data["least"] - 1


def on_two_workers(name, peers, peer_rounds):
    ours = partial(_fit, workers=2)
    return Case(
        name, _parts, ours, peers, _excess_loss, 1e-7, ("long",), rounds=3, peer_rounds=peer_rounds
    )


_OWN = {
    "one worker": Peer(lambda data: _fit(data, 1), target=1.6),
    "two local threads": Peer(lambda data: _fit(data, None), target=1 / 1.5),
}
CASES = [
    on_two_workers("Two Dask workers, 2 GB", _OWN, 2),
    on_two_workers(
        "The same cluster against dask-ml", {"dask-ml": Peer(_dask_ml, (1e2, 1), "dask_ml", 5)}, 1
    ),
]
