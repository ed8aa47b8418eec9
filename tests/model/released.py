"""Fits of every kind, whose files a released version saved in `format-1/`.

With that version first on the path, `python tests/model/released.py` writes them again.
"""

import datetime
import decimal
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

import fastperceptron as fp

FOLDER = Path(__file__).parent / "format-1"
K = np.arange(60)
X = np.c_[K * 7 % 11 - 5, K * 5 % 13 / 4, K % 3 * 100.0]
TWO, THREE, VALUES = (
    (K * 7 % 11 + K % 4 > 6) * 1,
    (K * 7 % 11 + K % 4) // 5,
    X @ [1, 2, 0.01] + K % 2,
)
CSV = FOLDER / "rows.csv"


def cycled(*values, kind=None):
    return pa.array([values[k % len(values)] for k in K], kind)


def mixed(*words):
    day = datetime.datetime(2024, 1, 1)
    vector = {"type": 0, "size": 3, "indices": [2], "values": [1.5]}
    return pa.table(
        {
            "x": pa.array(X[:, 0], mask=K % 7 == 0),
            "plain": X[:, 1],
            "word": cycled(*words),
            "list": cycled([1.0, None], [2.0, 3.0], [0.5, 1.0], None),
            "vector": cycled(vector, vector | {"indices": [0]}),
            "time": cycled(day, day.replace(second=9), day.replace(second=4)),
            "day": cycled(day, day.replace(day=2), kind=pa.timestamp("ms")),
            "wait": cycled(5, 70, 9, kind=pa.duration("ms")),
            "price": cycled(*map(decimal.Decimal, ("0.35", "1.10", "7.00", "0.07"))),
            "flag": cycled(True, False, False),
            "code": cycled(10, 9, 300, None, 9),
            "blob": cycled(b"a", b"b"),
        }
    )


TABLE, NEW = mixed("Oslo", "é", None, "TRUE", "007"), mixed("Oslo", "Zion", None, "007")
CODES = {"categorical": ["day", "wait", "price", "flag", "code"]}
ALL = CODES | {"features": TABLE.column_names[:-1]}
FRAME = pd.DataFrame(X, columns=list("abc"))
GAPS = FRAME.mask(K[:, None] % 5 == np.arange(3))
Logistic, Regressor = fp.LogisticPerceptron, fp.PerceptronRegressor

# An estimator, what it is fitted on, and what it then scores.
FITS = {
    "witness": (fp.Perceptron(), (X, TWO), X),
    "one-vs-rest": (fp.Perceptron(), (X, np.array(list("abc"))[THREE]), X),
    "averaged": (fp.Perceptron(solver="rosenblatt", average=True, max_iter=3), (X, TWO), X),
    "sgd": (Logistic(solver="sgd", max_iter=3, class_weight="balanced"), (X, THREE), X),
    "gd": (Logistic(solver="gd", max_iter=4), (X, TWO == 1), X),
    "early": (Regressor(solver="sgd", early_stopping=True, max_iter=9), (X, VALUES), X),
    "sparse": (Logistic(C=0.5, l1_ratio=0.5), (sp.csr_array(X), TWO), X),
    "frame": (Logistic(), (FRAME, TWO), GAPS),
    "unnamed": (Logistic(exclude=[1], missing="impute"), (GAPS.to_numpy(), TWO), GAPS.to_numpy()),
    "columns": (Logistic(**ALL), (TABLE, THREE), NEW),
    "buckets": (Logistic(hash_bits=6, **ALL), (TABLE, TWO), NEW),
    "no-penalty": (Regressor(features=["plain", "word"]), (TABLE, VALUES), NEW),
    "left-out": (Logistic(exclude=["vector"]), (TABLE, TWO), NEW),
    "csv": (Logistic(categorical=["zip", "size"]), (CSV, "label"), CSV),
}
# Each is stopped after its second pass.
CHECKPOINTS = {
    "rosenblatt": (fp.Perceptron(solver="rosenblatt", average=True, max_iter=5), (X, TWO)),
    "sgd": (Logistic(solver="sgd", max_iter=5, tol=None), (X, THREE)),
    "gd": (Logistic(solver="gd", max_iter=5, tol=None, features=["x", "word"]), (TABLE, TWO)),
    "auto": (Logistic(), (X, TWO)),
}


def scores(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def weights(model):
    return np.c_[np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)]


def _write():
    lines = (
        f"{k % 7 - 2.5},{k % 3 == 0},{['02134', '90210'][k % 2]},{['1.50', '2.25'][k % 5 > 1]},"
        f"2024-01-0{k % 4 + 1},{['1', '2', '?'][k % 3]},{TWO[k] == 1}\n"
        for k in range(60)
    )
    CSV.write_text("x,on,zip,size,date,rooms,label\n" + "".join(lines))
    expected = {}
    for name, (model, data, rows) in FITS.items():
        model.fit(*data).save(FOLDER / f"{name}.fp")
        expected[name] = {
            "scores": scores(model, rows).tolist()[:20],
            "names": model.coef_names_.tolist(),
            "passes": model.n_iter_,
            "continued": weights(model.partial_fit(*data)).tolist(),
        }
    for name, (model, data) in CHECKPOINTS.items():
        expected[f"checkpoint-{name}"] = weights(model.fit(*data)).tolist()
        Path(path := f"checkpoint-{name}.fp").unlink(missing_ok=True)
        model.set_params(checkpoint=path).fit(*data, callback=lambda row: row["pass"] == 2)
        (FOLDER / path).write_bytes(Path(path).read_bytes())
        Path(path).unlink()
    (FOLDER / "released.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    _write()
