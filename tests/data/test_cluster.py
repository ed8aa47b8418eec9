import os
import signal
import time

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import fastperceptron as fp
from fastperceptron.cli.app import main

from ..samples import noisy, table, weights

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as made,
        Client(made, set_as_default=False) as client,
    ):
        yield client


def _readers_alive():
    import gc

    gc.collect()
    return sum(type(item).__name__ == "Reader" for item in gc.get_objects())


@pytest.fixture
def client(cluster):
    """Every test also checks that nothing stays on the workers."""
    cluster.wait_for_workers(2)
    yield cluster
    deadline = time.time() + 20
    while any(cluster.has_what().values()) or cluster.run_on_scheduler(
        lambda dask_scheduler: len(dask_scheduler.tasks)
    ):
        assert time.time() < deadline
        time.sleep(0.05)


def write_parts(folder, data):
    for part in range(6):
        pq.write_table(
            data.slice(part * len(data) // 6, len(data) // 6), folder / f"{part}.parquet"
        )
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    X, y = noisy(180_000, 5)
    data = table(X, y).set_column(0, "c0", pa.array(X[:, 0], mask=X[:, 1] > 1))
    data = data.append_column("shop", pa.array(["a", "b", "c"]).take(np.arange(len(y)) // 60_000))
    return write_parts(tmp_path_factory.mktemp("parts"), data)


SMALL = {"memory_limit": "64MB"}  # makes several partitions


@pytest.mark.parametrize(
    "model",
    [
        fp.LogisticPerceptron(**SMALL),
        fp.PerceptronRegressor(**SMALL),
        fp.Perceptron(**SMALL),
        fp.LogisticPerceptron(solver="gd", max_iter=4, **SMALL),
    ],
    ids=repr,
)
def test_the_answer_is_the_one_machine_answer(model, client, folder):
    local, verdict = weights(model.fit(folder, "label")), model.stop_reason_
    np.testing.assert_allclose(weights(model.fit(folder, "label", client=client)), local, atol=1e-9)
    assert model.stop_reason_ == verdict
    remote, here = model.evaluate(folder, "label", client=client), model.evaluate(folder, "label")
    for name in ("confusion", "unseen"):
        assert remote.pop(name, None) == here.pop(name, None)
    assert remote == pytest.approx(here)


def test_rows_are_freed(client, folder):
    fp.LogisticPerceptron(**SMALL).fit(folder, "label", client=client)
    deadline = time.time() + 20
    while any(client.run(_readers_alive).values()):
        assert time.time() < deadline


def test_separates(client, tmp_path):
    X, y = fp.make_separable(240_000, 8, margin=0.001)
    model = fp.Perceptron(**SMALL).fit(write_parts(tmp_path, table(X, y)), "label", client=client)
    assert (model.stop_reason_, model.score(X, y)) == ("separated", 1)


def test_a_dask_frame(client, folder, tmp_path):
    frame = dd.from_pandas(pq.read_table(folder).to_pandas(), npartitions=12)
    local = fp.LogisticPerceptron().fit(folder, "label")
    model = fp.LogisticPerceptron().fit(frame, "label", client=client)
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-4)
    for name, source in (("frame", frame), ("files", folder)):
        assert local.predict_to(source, tmp_path / name, keep=["shop"], client=client) == 180_000
        np.testing.assert_allclose(
            pq.read_table(tmp_path / name)["score"], local.decision_function(folder), atol=1e-12
        )
    assert len(list((tmp_path / "frame").iterdir())) == 12


def test_a_killed_worker_changes_nothing(client, folder):
    model = fp.LogisticPerceptron(solver="gd", max_iter=5, tol=None, **SMALL)
    calm, victim = (
        weights(model.fit(folder, "label", client=client)),
        min(client.run(os.getpid).values()),
    )
    model.fit(
        folder,
        "label",
        client=client,
        callback=lambda row: os.kill(victim, signal.SIGKILL) if row["pass"] == 2 else None,
    )
    np.testing.assert_array_equal(weights(model), calm)


def test_a_data_error_keeps_its_place(client, tmp_path):
    X, y = noisy(600, 2)
    X[407, 1] = np.nan
    with pytest.raises(fp.DataError, match=r"4\.parquet', column 'c1', row 7"):
        fp.LogisticPerceptron().fit(write_parts(tmp_path, table(X, y)), "label", client=client)


def test_an_interrupt_cancels_the_tasks(client, folder):
    def interrupt(_):  # not a real signal, which a background job ignores
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fp.LogisticPerceptron(**SMALL).fit(folder, "label", client=client, callback=interrupt)


@pytest.mark.parametrize(
    "model", [fp.Perceptron(solver="rosenblatt"), fp.LogisticPerceptron(solver="sgd")], ids=repr
)
def test_sequential_solvers_refuse(model, client, folder):
    with pytest.raises(fp.ParameterError, match="sequential"):
        model.fit(folder, "label", client=client)


def test_command_line(client, folder, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "train",
                str(folder),
                "--label",
                "label",
                "-o",
                str(tmp_path / "m.fp"),
                "--scheduler",
                client.scheduler.address,
            ]
        )
    assert fp.load(tmp_path / "m.fp").stop_reason_ == "optimum"
