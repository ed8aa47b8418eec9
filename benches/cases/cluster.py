"""A Dask cluster of one-thread worker processes on this machine, on 2 GB of Parquet."""

from functools import partial

import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import fastperceptron as fp

from ..contest import Case, Peer, limit
from ..datasets import as_table, excess, logistic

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
    del table
    with (
        start_cluster(1) as one,
        start_cluster(2) as two,
        Client(one) as single,
        Client(two) as pair,
    ):
        for client in (single, pair):  # imports and kernels are loaded before the clock starts
            fp.LogisticPerceptron().fit(folder / "00.parquet", "label", client=client)
        data.extra.update({"folder": folder, 1: single, 2: pair})
        yield data


def _fit(data, workers):
    model = fp.LogisticPerceptron(memory_limit=_MEMORY)
    return model.fit(data.extra["folder"], "label", client=data.extra.get(workers))


_PEERS = {
    "one worker": Peer(partial(_fit, workers=1), 1.6),
    "two local threads": limit(partial(_fit, workers=None), 1.5),
}
CASES = [
    Case("Two Dask workers", _parts, partial(_fit, workers=2), _PEERS, excess, 1e-8, ("long",))
]
