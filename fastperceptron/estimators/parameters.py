"""The parameters that all estimators share, their checks, and scikit-learn's access to them."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache
from itertools import compress
from numbers import Integral, Real
from operator import attrgetter, is_not
from typing import Any, ClassVar, Self

import numpy as np

from ..data.dataset import Dataset
from ..data.session import Session
from ..errors import ParameterError
from ..features.choosing import ColumnOptions
from ..limits import MAX_FOLDS, MAX_HASH_BITS
from ..losses.base import Loss
from ..names import listing
from ..runtime.resources import Resources
from ..solvers.driver import Solver
from ..solvers.state import Settings, State
from .penalty import Penalty

_TEXTBOOK_PASSES = 1000
_AUTO_PASSES = 10_000
Rule = tuple[Callable[[Any], bool], str]


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_real(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _one_of(*choices: str) -> Rule:
    return lambda value: isinstance(value, str) and value in choices, f"one of {listing(choices)}"


def _or(rule: Rule, *others: Any) -> Rule:
    def holds(value: Any) -> bool:
        return value in others if value is None or isinstance(value, str) else rule[0](value)

    return holds, " or ".join([rule[1], *map(repr, others)])


def _is_class_weight(value: Any) -> bool:
    return isinstance(value, Mapping) and all(
        _is_real(w) and 0 <= w < math.inf for w in value.values()
    )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _are_strengths(value: Any) -> bool:
    values = value if _is_list(value) else [value]
    return len(values) > 0 and all(_is_real(v) and v >= 1e-300 for v in values)


def _is_cv(value: Any) -> bool:
    if _is_list(value):
        return _are_pairs(value) and 2 <= len(value) <= MAX_FOLDS
    return bool(value) if isinstance(value, str) else _is_whole(value) and 2 <= value <= MAX_FOLDS


def _are_pairs(value: Any) -> bool:
    return _is_list(value) and all(_is_list(pair) and len(pair) == 2 for pair in value)


def _is_seed(value: Any) -> bool:
    return (_is_whole(value) and value >= 0) or isinstance(
        value, np.random.Generator | np.random.RandomState
    )


_FLAG: Rule = lambda value: isinstance(value, bool | np.bool_), "True or False"
_COUNT: Rule = lambda value: _is_whole(value) and 0 < value < 2**62, "a positive whole number"
_COLUMNS: Rule = (
    lambda value: value is None or isinstance(value, str) or hasattr(value, "__len__"),
    "a list of columns",
)
_RULES: dict[str, Rule] = {
    "max_iter": _or(_COUNT, None),
    "learning_rate": _or((lambda v: _is_real(v) and 0 < v < math.inf, "a positive number"), "auto"),
    "random_state": _or((_is_seed, "a whole number from 0, a NumPy generator"), None),
    "init": _one_of("zeros", "random"),
    "class_weight": _or((_is_class_weight, "a dict of weights from 0"), "balanced", None),
    "n_jobs": _or((lambda v: _is_whole(v) and v != 0, "a whole number other than 0"), None),
    "C": _or((_are_strengths, "a positive number, inf, a list of such"), "auto", None),
    "cv": (
        _is_cv,
        f"a number of folds from 2 to {MAX_FOLDS}, a column's name, or a list of splits",
    ),
    "standardize": _or(_FLAG, "auto"),
    "covariance": (
        lambda v: v is None or _one_of("classic", "robust")[0](v),
        "'classic', 'robust' or None",
    ),
    "splines": (lambda v: _FLAG[0](v) or _COLUMNS[0](v), "True or a list of columns"),
    "crosses": _or((_are_pairs, "a list of pairs of columns"), None),
    "l1_ratio": (lambda v: _is_real(v) and 0 <= v <= 1, "between 0 and 1"),
    "tol": _or((lambda v: _is_real(v) and 0 <= v < math.inf, "a number from 0"), "auto", None),
    "hash_bits": _or(
        (lambda v: _is_whole(v) and 0 < v <= MAX_HASH_BITS, f"from 1 to {MAX_HASH_BITS}"), None
    ),
    "missing": _one_of("auto", "impute", "error"),
    "validation_fraction": (lambda v: _is_real(v) and 0 < v < 1, "above 0 and below 1"),
    "checkpoint": (lambda v: v is None or isinstance(v, str | os.PathLike), "a path or None"),
    **dict.fromkeys(["batch_size", "n_iter_no_change"], _COUNT),
    **dict.fromkeys(["features", "exclude", "categorical", "text"], _COLUMNS),
    **dict.fromkeys(["shuffle", "fit_intercept", "warm_start", "early_stopping", "average"], _FLAG),
}


@cache
def _fields_of(kind: Any) -> tuple[list[str], Callable[[Any], tuple[Any, ...]]]:
    names = [field.name for field in fields(kind)]
    return names, attrgetter(*names)


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """Parameters are stored as given, and checked when they are used."""

    _kind: ClassVar[str]  # its name in a model file, which a subclass keeps
    _classifies: ClassVar[bool] = False
    _solvers: ClassVar[tuple[str, ...]]

    solver: str = "auto"
    max_iter: int | None = None
    learning_rate: float | str = "auto"
    shuffle: bool = True
    random_state: Any = 0
    init: str = "zeros"
    fit_intercept: bool = True
    warm_start: bool = False
    features: Any = None
    exclude: Any = None
    categorical: Any = None
    text: Any = None
    splines: Any = None
    crosses: Any = None
    hash_bits: int | None = None
    missing: str = "auto"
    memory_limit: int | str = "1GB"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    checkpoint: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    verbose: int = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        if unknown := [name for name in params if name not in known]:
            raise ParameterError(
                f"Invalid parameter {listing(unknown)} for {type(self).__name__}. "
                f"Its parameters are {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def _changed_params(self) -> dict[str, Any]:
        # A dataclass keeps each default on the class, and hands out that very object.
        kind: Any = type(self)
        names, values_of = _fields_of(kind)
        values = values_of(self)
        return dict(compress(zip(names, values, strict=True), map(is_not, values, values_of(kind))))

    def __repr__(self) -> str:
        changed = self._changed_params().items()
        shown = (f"{k}={v!r}" for k, v in changed if repr(v) != repr(getattr(type(self), k)))
        return f"{type(self).__name__}({', '.join(shown)})"

    def _check_params(self, client: Any = None) -> None:
        for name, value in self._changed_params().items():
            rule = _one_of(*self._solvers) if name == "solver" else _RULES.get(name)
            if rule and not rule[0](value):
                raise ParameterError(f"{name} must be {rule[1]}: {value!r:.200}")
        if client is not None and self.solver in ("rosenblatt", "sgd"):
            raise ParameterError(
                f"solver={self.solver!r} is sequential: each step needs the one before, so it "
                'cannot be shared between workers. Use solver="auto" with a client'
            )

    def _resources(self) -> Resources:
        return Resources(self.memory_limit, self.n_jobs)

    def _session(self, client: Any = None) -> Session:
        if client is None:
            return Session(self._resources())
        from ..data.cluster import ClusterSession

        return ClusterSession(self._resources(), client)

    @classmethod
    def _loss(cls, classes: np.ndarray | None) -> Loss | None:
        raise NotImplementedError

    def _penalty(self) -> Penalty | None:
        """Return None for a model that minimises no objective."""
        return None

    def _solver(self, dataset: Dataset, state: State, settings: Settings, objective: Any) -> Solver:
        raise NotImplementedError

    def _settings(self, seed: int, is_stream: bool) -> Settings:
        rate = None if isinstance(self.learning_rate, str) else float(self.learning_rate)
        shuffle, fit_intercept = bool(self.shuffle), bool(self.fit_intercept)
        return Settings(seed, shuffle, fit_intercept, rate, is_stream, bool(self.early_stopping))

    @property
    def _max_passes(self) -> int:
        return self.max_iter or (_AUTO_PASSES if self.solver == "auto" else _TEXTBOOK_PASSES)

    @property
    def _asks_for_all_passes(self) -> bool:
        return self.solver != "auto" and bool(self.max_iter or getattr(self, "tol", 0) is None)

    def _column_options(self) -> ColumnOptions:
        bits = None if self.hash_bits is None else int(self.hash_bits)
        return ColumnOptions(
            self.features,
            self.exclude,
            self.categorical,
            bits,
            self.missing,
            self.text,
            self.splines,
            self.crosses,
        )

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31 - 1))
        return int(np.random.default_rng(self.random_state).integers(2**63))
