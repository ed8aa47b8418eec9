"""Whole fits on wide, many-class and badly conditioned data, public and generated."""

from functools import partial
from itertools import combinations
from types import SimpleNamespace

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

import fastperceptron as fp

from .. import hard
from ..contest import REAL, Case, Peer
from ..datasets import Data, error_rate, excess, scores
from ..peers import fit_logistic

MADE = ("wide",)


def _sklearn(solver, C, **params):
    return lambda data, tol=1e-4: fit_logistic(
        data.X64, data.y, C=C, solver=solver, tol=tol, **params
    )


def logistic(name, data, sets, peers, C=1.0, l1=0):
    def ours(data):
        return fp.LogisticPerceptron(C=C, l1_ratio=l1).fit(data.X, data.y)

    return Case(f"Logistic, {name}", data, ours, peers, partial(excess, C=C, l1=l1), 1e-8, sets)


def _smooth(solver, tolerances, target, C=1.0, default=False):
    peers = {f"scikit-learn {solver}": Peer(_sklearn(solver, C), target, tolerances)}
    if default:
        stops_short = _sklearn("lbfgs", C, max_iter=100)
        peers["its defaults, which stop short"] = Peer(stops_short, target=1, judged=False)
    return peers


def _lasso(C):
    def skglm(data, tol):
        from skglm import SparseLogisticRegression

        model = SparseLogisticRegression(alpha=1 / C / len(data.y), tol=tol, max_iter=100)
        return model.fit(data.X, data.y)

    liblinear = _sklearn("liblinear", C, l1_ratio=1, intercept_scaling=1e4, max_iter=100)
    return {
        "LIBLINEAR": Peer(liblinear, 2, (1e-5, 1e-6, 1e-7)),
        "skglm": Peer(skglm, 2, (1e-5, 1e-6, 1e-7, 1e-8, 1e-9), "skglm"),
    }


def _encoded(frame, crosses):
    frame = frame.assign(**{f"{a} × {b}": frame[a] + "\0" + frame[b] for a, b in crosses})
    text = list(frame.select_dtypes(exclude="number"))
    encoder = make_column_transformer(
        (OneHotEncoder(), text), remainder="passthrough", sparse_threshold=1
    )
    return encoder.fit_transform(frame)


def from_frame(name, make, sets, is_numeric, crosses=()):
    """Both sides get standardised numbers, which the peer's solvers need."""

    def data(*args):
        made = make(*args)
        numbers = list(made.X.select_dtypes("number"))
        made.X[numbers] = (made.X[numbers] - made.X[numbers].mean()) / made.X[numbers].std()
        made.extra["encoded"] = Data(_encoded(made.X, crosses), made.y)
        return made

    def ours(data):
        model = (fp.PerceptronRegressor if is_numeric else fp.LogisticPerceptron)(
            crosses=crosses
        ).fit(data.X, data.y)
        count = len(data.X.select_dtypes("number").columns)  # which come last for the peer
        return SimpleNamespace(coef_=np.roll(model.coef_, -count, -1), intercept_=model.intercept_)

    def peer(data, tol):
        encoded = Data(_encoded(data.X, crosses), data.y)
        if is_numeric:
            return linear_model.LinearRegression(tol=tol).fit(encoded.X, encoded.y)
        return _sklearn("newton-cg", 1.0)(encoded, tol)

    def squared_excess(data, model):
        """Further steps of LSQR, on scaled columns, show what is left to gain."""
        design = sparse.hstack([data.extra["encoded"].X, np.ones((len(data.y), 1))]).tocsr()
        residuals = data.y - scores(data.extra["encoded"], model)[:, 0]
        scaled = design @ sparse.diags_array(1 / sparse.linalg.norm(design, axis=0))
        least = sparse.linalg.lsqr(scaled, residuals, atol=0, btol=0, iter_lim=300)[3]
        return (residuals @ residuals) / least**2 - 1

    def error(data, model):
        return squared_excess(data, model) if is_numeric else excess(data.extra["encoded"], model)

    peers = {
        f"OneHotEncoder + {'LinearRegression' if is_numeric else 'newton-cg'}": Peer(
            peer, 10, (1e-7, 1e-8)
        )
    }
    kind = "Least squares" if is_numeric else "Logistic"
    return Case(f"{kind}, {name}", data, ours, peers, error, 1e-8, sets)


def probabilities(name, make, sets):
    def data(*args):
        made = make(*args)
        ours, peer = fp.LogisticPerceptron().fit(made.X, made.y), linear_model.LogisticRegression()
        peer.classes_, peer.coef_, peer.intercept_ = ours.classes_, ours.coef_, ours.intercept_
        made.extra.update(ours=ours, peer=peer)
        return made

    def error(data, found):
        return np.abs(found - softmax(scores(data, data.extra["ours"]), axis=1)).max()

    peers = {
        "scikit-learn": Peer(lambda data: data.extra["peer"].predict_proba(data.X), target=1.5)
    }
    return Case(
        f"predict_proba, {name}",
        data,
        lambda data: data.extra["ours"].predict_proba(data.X),
        peers,
        error,
        1e-12,
        sets,
    )


def perceptron(name, data, sets, target, accuracy):
    def ours(data):
        model = fp.Perceptron().fit(data.X, data.y)
        assert model.stop_reason_ in ("separated", "not_separable")
        return model

    def peer(data):
        return linear_model.Perceptron(n_jobs=-1).fit(data.X, data.y)

    def held_out_error(data, model):
        return error_rate(data.extra["test"], model)

    peers = {"scikit-learn Perceptron, until it stops": Peer(peer, target=target)}
    return Case(f"Perceptron, {name}", data, ours, peers, held_out_error, 1 - accuracy, sets)


def _highs(X, y):
    """Is there a w with y·(w·x + b) ≥ 1? Its simplex method takes over 1.5 times as long."""
    signed = sparse.csr_array(np.c_[X, np.ones(len(y))] * np.where(y == y[0], -1, 1)[:, None])
    costs, bounds = np.zeros(signed.shape[1]), -np.ones(len(y))
    found = linprog(costs, signed, bounds, bounds=(None, None), method="highs-ipm")
    return {0: True, 2: False}.get(found.status)


def _is_separable(X, y):
    return {"separated": True, "not_separable": False}[fp.Perceptron().fit(X, y).stop_reason_]


def verdicts(name, data, sets, inseparable):
    def each_pair(decide):
        def run(data):
            pairs = combinations(np.unique(data.y).tolist(), 2)
            return {
                pair: decide(data.X[kept := np.isin(data.y, pair)], data.y[kept]) for pair in pairs
            }

        return run

    def wrong(_, found):
        return sum(verdict != (pair not in inseparable) for pair, verdict in found.items())

    peers = {"HiGHS, interior point": Peer(each_pair(_highs), target=10)}
    return Case(f"Verdicts, {name}", data, each_pair(_is_separable), peers, wrong, 0, sets)


def _text_cases(name, words, two_classes, sets, accuracy):
    return [
        logistic(
            f"{name}, 2 classes", two_classes, sets, _smooth("newton-cg", (1e-5, 1e-6, 1e-7), 2)
        ),
        logistic(f"{name}, 77 classes", words, sets, _smooth("newton-cg", (1e-5, 1e-6), 3)),
        *(logistic(f"{name}, L1, C = {C}", two_classes, sets, _lasso(C), C, 1) for C in (1, 10)),
        perceptron(name, words, sets, 2, accuracy),
    ]


def _embedding_cases(name, data, sets, accuracy):
    return [
        logistic(f"{name}, C = 1", data, sets, _smooth("lbfgs", (1e-6, 1e-7), 5, default=True)),
        logistic(f"{name}, C = 30", data, sets, _smooth("lbfgs", (1e-7, 1e-8), 5, 30, True), 30),
        probabilities(name, data, sets),
        perceptron(name, data, sets, 3, accuracy),
    ]


_HARD_DIGITS = [(2, 3), (2, 8), (3, 5), (3, 8), (4, 9), (5, 8), (7, 9)]
CASES = [
    *_embedding_cases("banking77 embeddings", hard.banking_embeddings, REAL, 0.91),
    *_text_cases("banking77 TF-IDF", hard.banking_words, hard.banking_cards, REAL, 0.875),
    from_frame("flights", hard.flights("late"), REAL, False),
    from_frame("flights", hard.flights("arr_delay"), REAL, True),
    logistic("MNIST", hard.mnist, REAL, _smooth("newton-cg", (1e-7,), 5, default=True)),
    perceptron("MNIST", hard.mnist, REAL, 3, 0.925),
    verdicts("MNIST's 45 pairs", hard.mnist, ("pairs",), _HARD_DIGITS),
    *_embedding_cases("power-law embeddings", hard.embeddings, MADE, 0.9),
    *_text_cases("Zipf words", hard.words, hard.two_classes(hard.words), MADE, 0.85),
    from_frame("nested categories", hard.nested(False), MADE, False),
    from_frame("nested categories", hard.nested(True), MADE, True),
    logistic("wide and dense, L1", hard.genes, (*MADE, "full"), _lasso(1), 1, 1),
    verdicts("700 features, 10% flipped", hard.noisy_wide, MADE, [(False, True)]),
]
