import datetime
import decimal
import os
import pickle
import signal
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster

import fastperceptron as fp
from fastperceptron.cli.app import main
from fastperceptron.data.reader import Reader
from fastperceptron.runtime.atomic import new_folder, replacing
from fastperceptron.runtime.resources import Resources
from fastperceptron.sources.opening import open_source

from ..features.test_terms import OPTIONS, orders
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


def test_terms_a_chosen_penalty_and_explanations(client, tmp_path):
    (tmp_path / "in").mkdir()
    parts = write_parts(tmp_path / "in", orders(18_000, fillers=9))
    local, remote = (
        fp.LogisticPerceptron(C=[0.01, 1], covariance="robust", **OPTIONS).fit(
            parts, "label", client=own
        )
        for own in (None, client)
    )
    np.testing.assert_allclose(remote.cv_results_["loss"], local.cv_results_["loss"], rtol=1e-3)
    np.testing.assert_allclose(remote.feature_importances_, local.feature_importances_, rtol=1e-3)
    np.testing.assert_allclose(*(m.coef_table()["std_error"] for m in (remote, local)), rtol=1e-3)
    local.predict_to(parts, tmp_path / "out", explain=True, client=client)
    assert pq.read_table(tmp_path / "out")["review"] == local.explain(parts)["review"]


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


def test_an_interrupt_cancels_the_tasks(client, folder, monkeypatch):
    awaited = []

    def interrupt(futures):  # not a real signal, which a background job ignores
        awaited.extend(futures)
        raise KeyboardInterrupt

    monkeypatch.setattr(client, "gather", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fp.LogisticPerceptron(**SMALL).fit(folder, "label", client=client)
    assert len(awaited) > 1 and all(future.cancelled() for future in awaited)


def test_object_columns_are_typed_as_on_one_machine(client):
    k = np.arange(120)
    frame = pd.DataFrame(
        {
            "day": [datetime.date(2024, 1, n % 3 + 1) for n in k],
            "flag": [None if n < 50 else bool(n % 2) for n in k],
            "list": [[1.0 * (n % 5), 2.0] for n in k],
            "price": [decimal.Decimal(int(n % 7)) / 4 for n in k],
            "label": k % 3 > 0,
        }
    )
    with dask.config.set({"dataframe.convert-string": False}):
        parts = dd.from_pandas(frame, npartitions=3)
        with pytest.warns(fp.ColumnWarning, match="'day'"):
            model = fp.LogisticPerceptron().fit(parts, "label", client=client)
            local = fp.LogisticPerceptron().fit(frame, "label")
    assert model.coef_names_.tolist() == local.coef_names_.tolist()
    np.testing.assert_allclose(weights(model), weights(local), atol=1e-4)


def test_categories_match_by_value_and_drift_is_heard(client, folder, tmp_path):
    model, rows = fp.LogisticPerceptron().fit(folder, "label"), pq.read_table(folder)
    write_parts(tmp_path, rows.set_column(6, "shop", pc.utf8_upper(rows["shop"])))
    found = model.evaluate(tmp_path, "label", client=client)
    assert found["log_loss"] == pytest.approx(model.evaluate(folder, "label")["log_loss"])
    write_parts(tmp_path, rows.set_column(6, "shop", pc.utf8_rpad(rows["shop"], 2, "x")))
    with pytest.warns(fp.ColumnWarning, match="'shop', training never met 100%"):
        model.predict_to(tmp_path, tmp_path / "_scores", client=client)


def test_shards_that_move_to_a_worker_share_its_memory_limit(folder):
    reader = Reader(open_source(folder, Resources("64MB", 1)), ["c1"])
    first, moved = (pickle.loads(pickle.dumps(reader)).source.resources for _ in range(2))
    assert first.claim(first.capacity) and not moved.claim(1)


def test_a_killed_writer_leaves_no_draft(tmp_path):
    with new_folder(tmp_path / "scores") as draft:
        killed = replacing(draft / "part-0.parquet")
        killed.__enter__().write_text("half")
        with replacing(draft / "part-0.parquet") as again:
            again.write_text("whole")
    assert [file.name for file in (tmp_path / "scores").iterdir()] == ["part-0.parquet"]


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
