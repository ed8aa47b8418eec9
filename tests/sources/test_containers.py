import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import fastperceptron as fp
from fastperceptron.runtime.resources import Resources
from fastperceptron.sources.opening import open_source

from ..samples import AND, CONTAINERS, noisy, table, weights

IN_ORDER = {"shuffle": False, "max_iter": 3}
# What each solver promises across containers: 0 is the same bits.
PROMISES = [
    (fp.Perceptron(solver="rosenblatt", **IN_ORDER), 0),
    (fp.LogisticPerceptron(solver="sgd", **IN_ORDER), 1e-9),
    (fp.LogisticPerceptron(solver="gd", C=1, **IN_ORDER), 1e-9),
    (fp.LogisticPerceptron(), 1e-7),
]


@pytest.mark.parametrize("container", CONTAINERS)
@settings(max_examples=4)
@given(
    n=st.sampled_from([9, 130, 9000]),
    d=st.integers(1, 19),
    chunks=st.integers(1, 7),
    seed=st.integers(0, 99),
)
def test_every_container_and_chunking_gives_the_same_model(
    container, n, d, chunks, seed, tmp_path_factory
):
    X, y = noisy(n, d, seed=seed)
    X, y[:2] = np.where(X < -0.3, 0, X), (0, 1)

    def contained():
        return CONTAINERS[container](X, -(-n // chunks), tmp_path_factory.mktemp("rows"))

    for model, tolerance in PROMISES:
        expected = weights(model.fit(X, y))
        np.testing.assert_allclose(
            weights(model.fit(contained(), y)), expected, tolerance, tolerance
        )
    np.testing.assert_allclose(
        model.decision_function(contained()), X @ expected[0, :-1] + expected[0, -1], atol=1e-6
    )
    assert (
        fp.Perceptron().fit(contained(), y).stop_reason_ == fp.Perceptron().fit(X, y).stop_reason_
    )


@pytest.mark.parametrize("container", ["C", "csr", "parquet"])
def test_the_number_of_threads_changes_no_bit(container, tmp_path):
    X, y = noisy(1_100_000, 3)
    given_X = CONTAINERS[container](X, 100_000, tmp_path)
    # Two parts would add up alike in either order.
    assert len(open_source(given_X, Resources("1GB", 1)).partitions(["c0"])) >= 4
    for model in (
        fp.Perceptron(),
        fp.LogisticPerceptron(),
        fp.LogisticPerceptron(solver="sgd", max_iter=2),
    ):
        one, three = (weights(model.set_params(n_jobs=n).fit(given_X, y)) for n in (1, 3))
        np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [bool, "i1", "u8", "f2", "f4", np.longdouble, object])
def test_any_numeric_type(dtype, order):
    model = fp.Perceptron(solver="rosenblatt", shuffle=False).fit(
        AND[0].astype(dtype, order), AND[1]
    )
    assert weights(model).tolist() == [[3, 2, -4]]


def test_read_only_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", AND[0].astype(float))
    model = fp.Perceptron(solver="rosenblatt", shuffle=False)
    assert weights(model.fit(np.load(tmp_path / "x.npy", "r"), AND[1])).tolist() == [[3, 2, -4]]


def test_untidy_sparse_input_is_left_as_it_was():
    X = CONTAINERS["untidy csr"](AND[0].astype(float), 1, None)
    before = X.indices.copy(), X.data.copy()
    fp.Perceptron(solver="rosenblatt").fit(X, AND[1])
    np.testing.assert_array_equal((X.indices, X.data), before)


@pytest.mark.parametrize(
    "part, place, value",
    [("indices", 3, 2), ("indices", 1, -1), ("indptr", 2, 99), ("indptr", 3, 0)],
)
def test_malformed_sparse_indices_never_reach_a_kernel(part, place, value):
    X, fitted = sp.csr_array(AND[0].astype(float)), fp.Perceptron().fit(*AND)
    getattr(X, part)[place] = value
    for call in (
        lambda: fp.Perceptron(solver="rosenblatt").fit(X, AND[1]),
        lambda: fitted.predict(X),
    ):
        with pytest.raises(fp.DataError, match=r"row \d.*malformed"):
            call()


@pytest.mark.parametrize("container", ["C", "F", "strided", "arrow"])
def test_no_whole_copy(container):
    X, y = fp.make_separable(1_500_000, 32, noise=0.05)
    given_X = CONTAINERS[container](X, 100_000, None)
    for model in (
        fp.Perceptron(solver="rosenblatt", max_iter=1, n_jobs=2),
        fp.LogisticPerceptron(n_jobs=2),
    ):
        model.fit(given_X, y)  # compiling allocates too
        tracemalloc.start()
        model.fit(given_X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < X.nbytes / 3


def test_sliced_lists():
    column = pa.array([[9, 9], [1, 2], [3, 4]], pa.list_(pa.float64(), 2))[1:]
    assert fp.Perceptron.from_weights([10, 1], 0).decision_function(
        pa.table({"x": column})
    ).tolist() == [12, 34]


def test_a_consumed_stream_is_an_error():
    stream = table(*AND).to_reader()
    stream.read_all()
    with pytest.raises(fp.DataError, match="consumed"):
        fp.Perceptron().fit(stream, "label")


def test_spark_vectors_beside_other_columns():
    X, y = noisy(60, 4)
    X[::2, 1] = 0
    dense = [{"type": 1, "size": None, "indices": None, "values": list(x[:3])} for x in X]
    sparse = [{"type": 0, "size": 3, "indices": [2, 0], "values": [x[2], x[0]]} for x in X]
    vectors = [(sparse, dense)[row % 2][row] for row in range(60)]
    data = pa.table({"v": vectors, "z": X[:, 3], "t": ["a", "b", "b"] * 20})
    model = fp.LogisticPerceptron().fit(data, y)
    assert model.coef_names_.tolist() == ["z", "v[0]", "v[1]", "v[2]", "t=a", "t=b"]
    expanded = np.c_[X[:, [3, 0, 1, 2]], np.eye(2)[[0, 1, 1] * 20]]
    np.testing.assert_allclose(
        weights(model), weights(fp.LogisticPerceptron().fit(expanded, y)), atol=1e-9
    )
    vectors[7] = {"type": 0, "size": 3, "indices": [3], "values": [1.0]}
    with pytest.raises(fp.DataError, match="column 'v', row 7"):
        model.predict(data.set_column(0, "v", pa.array(vectors)))
