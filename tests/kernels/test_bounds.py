"""Drives every kernel through the public calls, for the run in which array accesses are checked."""

import importlib
import pkgutil

import numba
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

import fastperceptron as fp

from ..samples import noisy

pytestmark = pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="for the bounds-checked run")


def kernels():
    for found in pkgutil.walk_packages(fp.__path__, "fastperceptron."):
        if not found.name.endswith("__main__"):
            for name, value in vars(importlib.import_module(found.name)).items():
                if (
                    getattr(value, "targetoptions", {}).get("nogil")
                    and value.__module__ == found.name
                ):
                    yield f"{found.name}.{name}", value


@pytest.mark.filterwarnings("ignore")
def test_every_kernel_stays_within_its_arrays(tmp_path, rng):
    X, y = noisy(301, 19, classes=3)
    sparse, two = sp.csr_array(X * (X > -0.8)), y > 0
    table = pa.table({"x": pa.array(X[:, 0], mask=X[:, 1] > 1), "t": np.array(list("abc"))[y]})
    for rows in (X, sparse):
        fp.LogisticPerceptron().fit(rows, y).predict(rows)
        fp.LogisticPerceptron(solver="sgd", max_iter=1, C=1).fit(rows, two).partial_fit(
            rows[:99], two[:99]
        )
    fp.LogisticPerceptron(solver="sgd", max_iter=1, batch_size=7).fit(sparse, y)
    fp.LogisticPerceptron(solver="gd", max_iter=3, C=1).fit(X, two).predict_proba(X)
    fp.LogisticPerceptron(l1_ratio=1).fit(X, two)
    fp.LogisticPerceptron().fit(
        sp.random_array((901, 3001), density=0.02, rng=rng), np.arange(901) % 2
    )
    wide = sp.random_array((301, 1201), density=0.02, rng=rng)
    fp.LogisticPerceptron(l1_ratio=1, C=30).fit(wide, y), fp.LogisticPerceptron().fit(wide, y)
    fp.LogisticPerceptron().fit(*noisy(901, 139, classes=21))
    fp.LogisticPerceptron().fit(table, y).predict(table)
    levels = {name: [f"v{k}" for k in rng.integers(900, size=5001)] for name in "ab"}
    levels |= {"c": rng.choice(list("pqr"), 5001), "x": rng.random(5001)}
    fp.PerceptronRegressor().fit(pa.table(levels), rng.random(5001))
    fp.LogisticPerceptron(hash_bits=4).fit(table, two).evaluate(table, two)
    fp.LogisticPerceptron().fit(*noisy(70_001, 3))
    fp.LogisticPerceptron(solver="gd", max_iter=1).fit(*noisy(70_001, 3))
    fp.Perceptron(solver="rosenblatt", max_iter=2, average=True).fit(X, two)
    fp.PerceptronRegressor().fit(X, X[:, 0] ** 2)
    fp.Perceptron().fit(X, two), fp.Perceptron().fit(X, X[:, 0] > 0)
    fp.Perceptron().fit(np.c_[X, X], y), fp.Perceptron().fit(wide, y).partial_fit(wide, y)
    fp.Perceptron().fit(np.c_[X, X.sum(axis=1)], two)
    (tmp_path / "t.csv").write_text('t,label\n"a\n""b""",0\n"c",1')
    fp.Perceptron().fit(tmp_path / "t.csv", "label")
    words = pa.array(["", "é", "a b a b", "猫が好き 😀", None]).take(rng.integers(5, size=301))
    terms = table.append_column("w", words).append_column("u", [y % 2 == 0])
    options = {"text": ["w"], "splines": True, "categorical": ["u"], "crosses": [("t", "u")]}
    fp.LogisticPerceptron(C=[1, 2], **options).fit(terms, two).explain(terms)
    stream = sp.random_array((31, 2**16), density=1e-4, rng=rng, format="csr")
    fp.LogisticPerceptron().partial_fit(stream, two[:31]).partial_fit(stream[:9], two[:9])
    (tmp_path / "t.txt").write_text("1 1:2 3:4 # a\n0 qid:1 2:1")
    fp.Perceptron().fit(tmp_path / "t.txt", "label")
    for function in (fp.sigmoid, fp.sigmoid_derivative, fp.log_sigmoid):
        function(X[0])
    assert [name for name, kernel in kernels() if not kernel.signatures] == []
