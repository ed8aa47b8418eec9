"""Wide, many-class and badly conditioned data: public files, or made with the same structure."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import scipy.sparse as sp
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from .datasets import Data, rows

FOLDER = "FASTPERCEPTRON_BENCH_DATA"  # names the variable that names the public files' folder


def _public(name):
    return pq.read_table(Path(os.environ[FOLDER]) / f"{name}.parquet")


def _matrix(column):
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def _with_test(read, name):
    (X, y), test = (read(_public(f"{name}-{part}")) for part in ("train", "test"))
    return Data(X, y, {"test": Data(*test)})


def _split(X, y):
    cut = len(y) * 3 // 4
    return Data(X[:cut], y[:cut], {"test": Data(X[cut:], y[cut:])})


def banking_embeddings(*_):
    return _with_test(lambda t: (_matrix(t["embedding"]), t["intent"].to_numpy()), "banking77")


def banking_text(*_):
    return _with_test(
        lambda t: (t.select(["text"]).to_pandas(), t["intent"].to_numpy()), "banking77"
    )


def banking_words(*_):
    words = TfidfVectorizer(ngram_range=(1, 2)).fit(_public("banking77-train")["text"].to_numpy())

    def read(table):
        return words.transform(table["text"].to_numpy()), table["intent"].to_numpy()

    return _with_test(read, "banking77")


def banking_cards(*_):
    data = banking_words()
    return Data(data.X, np.array(["card" in intent for intent in data.y]))


def mnist(*_):
    return _with_test(
        lambda t: (_matrix(t["pixels"]) / np.float32(255), t["digit"].to_numpy()), "mnist"
    )


def flights(label):
    def make(*_):
        frame = _public("flights").to_pandas()
        return Data(frame.drop(columns=["late", "arr_delay"]), frame[label].to_numpy())

    return make


def embeddings(scale, _):
    """77 clusters of unit vectors, with a power-law spectrum."""
    rng, n = np.random.default_rng(1), rows(13_000, scale)
    y, spectrum = rng.integers(77, size=n), np.arange(1, 385) ** -0.7
    X = (0.8 * rng.normal(size=(77, 384))[y] + rng.normal(size=(n, 384))) * spectrum
    X = (X + 0.05) @ np.linalg.qr(rng.normal(size=(384, 384)))[0]
    return _split((X / np.linalg.norm(X, axis=1)[:, None]).astype(np.float32), y)


def words(scale, _):
    """Zipf's law, with some words that are each class's own."""
    rng, n = np.random.default_rng(2), rows(13_000, scale)
    y, ranks = rng.integers(77, size=n), (30_000 ** rng.random((n, 22))).astype(int)
    ranks[:, :4] = (200 ** rng.random((n, 4))).astype(int) + 100 * y[:, None] + 50
    counts = sp.csr_matrix((np.ones(ranks.size), (np.arange(n).repeat(22), ranks.ravel())))
    return _split(TfidfTransformer().fit_transform(counts), y)


def two_classes(make):
    return lambda *args: Data((data := make(*args)).X, data.y < 20)


def nested(is_numeric):
    """Trips by carrier, with vehicles and services nested in it, and routes over the services."""

    def make(scale, _):
        rng, n = np.random.default_rng(4), max(rows(300_000, scale), 100_000)
        carrier = (16 * rng.random(n) ** 2).astype(int)
        vehicle, service = (carrier * k + (k * rng.random(n) ** 2).astype(int) for k in (250, 350))
        codes = {"carrier": carrier, "vehicle": vehicle, "service": service, "route": service % 223}
        codes["day"] = rng.integers(365, size=n)
        z = sum(rng.normal(0, 0.4, own.max() + 1)[own] for own in codes.values())
        frame = pd.DataFrame(
            {name: np.char.add("v", own.astype(str)) for name, own in codes.items()}
        )
        frame["minute"] = rng.integers(1440, size=n)
        z += frame["minute"].to_numpy() / 700 - 2
        return Data(frame, z + rng.normal(size=n) if is_numeric else rng.random(n) < expit(z))

    return make


def genes(*_):
    """400 rows of 10,000 columns, each correlated with the next, of which 20 matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 10_000))
    X[:, 1:] += 0.6 * X[:, :-1]
    y = X[:, :2000:100].sum(axis=1) + rng.logistic(size=len(X)) > 0
    return Data(X[:400].copy(), y[:400], {"test": Data(X[400:], y[400:])})


def noisy_wide(*_):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 700))
    return Data(X, (X @ rng.normal(size=700) > 0) ^ (rng.random(6000) < 0.1))
