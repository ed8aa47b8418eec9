"""Two columns at once: pairs of their values, a slope for each value, or a product.

A cross is made once its columns have terms. It holds those of the categories as its factors.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from .. import limits
from ..errors import CellError, DataError
from ..kernels.hashing import hash_pairs
from ..layouts.storage import as_sparse
from ..runtime.threads import Totals
from . import arrays, sql
from .category import Category
from .hashed import Hashed, factor_from_record
from .number import Number
from .spline import Spline
from .term import Column, Features, LeftOut, Look, Rules, Section, Surveyed, Term
from .text_index import HashIndex

_TOO_MANY = f"it has more pairs of values than the limit of {limits.MAX_CATEGORIES}. Use hash_bits="


def _values(factor: Term, array: pa.Array, rules: Rules) -> ndarray:
    """Return a number's values, with the mean for its nulls."""
    values = factor.encode(array, rules._replace(seeks_nan=True)).dense
    return (arrays.view(values) if isinstance(values, pa.Array) else values[:, 0]).astype(float)


def _hashes(first: ndarray, second: ndarray, seed: int = 0) -> ndarray:
    hash_pairs(first, second, seed, hashes := np.empty(len(first), np.uint64))
    return hashes


@dataclass(frozen=True, eq=False)
class Cross(Term):
    factors: tuple[Any, Any]

    @classmethod
    def accepts(cls, column: Column) -> bool:
        return False

    @classmethod
    def look(cls, array: pa.Array, look: Look) -> Totals:
        raise TypeError("a cross is made by `cross_of`, and then grown")

    @classmethod
    def conclude(cls, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        raise TypeError("a cross is made by `cross_of`, and then grown")

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(factor.column for factor in self.factors)

    def following(self, terms: Mapping[str, Term | LeftOut]) -> "Cross":
        """Take over the categories that have grown."""
        factors: Any = tuple(terms.get(f.column, f) if f.grows else f for f in self.factors)
        return self if factors == self.factors else replace(self, factors=factors)

    @property
    def grows(self) -> bool:
        return any(factor.lacks_means for factor in self.factors)

    def look_further(self, array: pa.Array, look: Look) -> Totals:
        pairs = enumerate(zip(self.factors, array.flatten(), strict=True))
        return Totals(
            {k: f.look_further(own, look)["sums"] for k, (f, own) in pairs if f.lacks_means}
        )

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        factors: Any = tuple(
            factor.with_means(np.array(found[k].means())) if k in found else factor
            for k, factor in enumerate(self.factors)
        )
        return replace(self, factors=factors)

    def _levels(self, array: pa.Array, rules: Rules) -> tuple[ndarray, ndarray]:
        pairs = zip(self.factors, array.flatten(), strict=True)
        first, second = (factor.encode(own, rules).of_rows() for factor, own in pairs)
        return first, second

    def record(self) -> dict[str, Any]:
        return {"factors": [factor.whole_record() for factor in self.factors]}

    @classmethod
    def _factors(cls, record: dict[str, Any], *kinds: Any) -> Any:
        factors = tuple(map(factor_from_record, record["factors"]))
        if not all(
            isinstance(f, kind) and not f.lacks_means
            for f, kind in zip(factors, kinds, strict=True)
        ):
            raise ValueError("a cross is malformed")
        return factors


class _Keys(NamedTuple):
    """The pairs of levels that occur, each as one number."""

    keys: ndarray

    @classmethod
    def of(cls, keys: ndarray) -> "_Keys":
        keys = np.sort(keys)
        if len(keys := keys[np.diff(keys, prepend=-1) != 0]) > limits.MAX_CATEGORIES:
            raise CellError(_TOO_MANY)
        return cls(keys)

    def __add__(self, other: "_Keys") -> "_Keys":  # type: ignore[override]
        return _Keys.of(np.append(self.keys, other.keys))


@dataclass(frozen=True, eq=False)
class Pairs(Cross):
    """A feature for each pair of levels that training met."""

    kind = "pairs"
    section = Section.LEVELS

    pairs: ndarray  # (2, features): the levels' numbers

    @property
    def grows(self) -> bool:
        return True

    @cached_property
    def _index(self) -> HashIndex:
        return HashIndex(_hashes(*np.ascontiguousarray(self.pairs)))

    def look_further(self, array: pa.Array, look: Look) -> Totals:
        first, second = self._levels(array, Rules(look.nan_is_null))
        keys = first << 32 | second
        return Totals(keys=_Keys.of(keys[look.weights > 0] if len(look.weights) else keys))

    def grown(self, column: Column, found: Totals, surveyed: Surveyed) -> Term:
        met = np.array(np.divmod(found["keys"].keys, 2**32))
        new = met[:, self._index.find(_hashes(*met)) < 0]
        if self.n_features + new.shape[1] > limits.MAX_CATEGORIES:
            raise DataError(f"the cross {self.column!r}: {_TOO_MANY}")
        return replace(self, pairs=np.hstack([self.pairs, new])) if new.size else self

    @property
    def n_features(self) -> int:
        return self.pairs.shape[1]

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        found = self._index.find(_hashes(*self._levels(array, rules)))
        unseen = int(np.count_nonzero(found < 0))
        return Features(codes=np.arange(len(found)), by_code=found, unseen=unseen)

    def feature_name(self, feature: int) -> str:
        levels = zip(self.factors, self.pairs[:, feature].tolist(), strict=True)
        return " × ".join(factor.feature_name(level) for factor, level in levels)

    def describe(self) -> str:
        return f"one-hot, {self.n_features} pairs of values"

    def sql(self, weights: list[float], context: sql.Context) -> str:
        # Each factor gives its part of a pair's number, or if it is unseen, one far below any.
        first, second = (factor.n_features for factor in self.factors)
        parts = np.arange(first) * second, np.arange(second)
        numbers = (
            factor.sql([*own.tolist(), -first * second], context)
            for factor, own in zip(self.factors, parts, strict=True)
        )
        keys = (self.pairs[0] * second + self.pairs[1]).tolist()
        cases = zip(map(sql.number, keys), map(sql.number, weights), strict=False)
        return sql.lookup(f"({' + '.join(numbers)})", cases, sql.number(weights[-1]))

    def record(self) -> dict[str, Any]:
        return super().record() | {"pairs": self.pairs.tolist()}

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        factors = cls._factors(record, Category, Category)
        pairs = np.array(record["pairs"], np.int64).reshape(2, -1)
        if pairs.min() < 0 or (pairs.max(axis=1) >= [f.n_features for f in factors]).any():
            raise ValueError(f"the pairs of {column!r} are malformed")
        return cls(column, null_share, factors, pairs)


@dataclass(frozen=True, eq=False)
class HashedPairs(Cross):
    kind = "hashed pairs"
    section = Section.BUCKETS

    @property
    def n_features(self) -> int:
        return self.factors[0].n_features

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        first, second = self._levels(array, rules)
        hashes = _hashes(first, second, zlib.crc32(self.column.encode()))
        return Features(codes=np.arange(len(array)), by_code=hashes % np.uint64(self.n_features))

    def feature_name(self, feature: int) -> str:
        return self.factors[0].feature_name(feature)

    def describe(self) -> str:
        return f"pairs of values, {self.factors[0].describe()}"

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        return cls(column, null_share, cls._factors(record, Hashed, Hashed))


@dataclass(frozen=True, eq=False)
class Slopes(Cross):
    """For each level, a number less its mean. Raw, its offset would pass for the level's weight."""

    kind = "slopes"
    section = Section.SPARSE

    @property
    def n_features(self) -> int:
        return self.factors[1].n_features

    def unit_scales(self, means: ndarray, variances: ndarray) -> ndarray:
        return np.full(len(means), np.sqrt((variances + means**2).sum()))

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        (number, category), (values, levels) = self.factors, array.flatten()
        gaps = _values(number, values, rules) - number.means[0]
        is_known = (features := category.encode(levels, rules).of_rows()) >= 0
        starts = np.append(0, is_known.cumsum()).astype("u4")
        return Features(sparse=as_sparse(starts, features[is_known].astype("u4"), gaps[is_known]))

    def feature_name(self, feature: int) -> str:
        return f"{self.factors[0].column} × {self.factors[1].feature_name(feature)}"

    def describe(self) -> str:
        return f"{self.n_features} slopes, about the mean, {self.factors[0].means[0]:.6g}"

    def sql(self, weights: list[float], context: sql.Context) -> str:
        number, category = self.factors
        gap = f"({number.sql([1.0], context)} - {sql.number(number.means[0])})"
        return f"{gap} * {category.sql([*weights, 0.0], context)}"

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        return cls(column, null_share, cls._factors(record, Number, Category | Hashed))


@dataclass(frozen=True, eq=False)
class Product(Cross):
    kind = "product"
    section = Section.DENSE

    @property
    def n_features(self) -> int:
        return 1

    def encode(self, array: pa.Array, rules: Rules) -> Features:
        pairs = zip(self.factors, array.flatten(), strict=True)
        first, second = (_values(factor, own, rules) for factor, own in pairs)
        return Features((first * second)[:, None])

    def feature_name(self, feature: int) -> str:
        return self.column

    def describe(self) -> str:
        return "product"

    def sql(self, weights: list[float], context: sql.Context) -> str:
        return f"{self.factors[0].sql(weights, context)} * {self.factors[1].sql([1.0], context)}"

    @classmethod
    def from_record(cls, column: str, null_share: float, record: dict[str, Any]) -> Term:
        return cls(column, null_share, cls._factors(record, Number, Number))


def _factor(name: str, term: Term | LeftOut) -> Term:
    if isinstance(term, Category | Hashed):
        return term
    if (
        isinstance(term, Number | Spline)
        and term.null_share < 1
        and not getattr(term, "is_list", False)
    ):
        may_be_bool = isinstance(term, Number) and term.may_be_bool
        return Number(name, term.null_share, is_time=term.is_time, may_be_bool=may_be_bool)
    what = (
        term.reason
        if isinstance(term, LeftOut)
        else "only nulls"
        if term.null_share == 1
        else term.describe()
    )
    raise DataError(f"a cross takes numbers and categories, and cannot take {name!r} ({what})")


def cross_of(pair: tuple[str, str], terms: Mapping[str, Term | LeftOut]) -> Cross:
    """Return a cross that has yet to see the rows."""
    first, second = (_factor(name, terms[name]) for name in pair)
    if (name := " × ".join(pair)) in terms:
        raise DataError(f"the cross {name!r} has the name of a column: rename that")
    if isinstance(first, Number) and isinstance(second, Number):
        return Product(name, 0.0, (first, second))
    if isinstance(first, Number) or isinstance(second, Number):
        return Slopes(name, 0.0, (first, second) if isinstance(first, Number) else (second, first))
    if first is second:
        raise DataError(f"the category {pair[0]!r} cannot be crossed with itself")
    if isinstance(first, Hashed):
        return HashedPairs(name, 0.0, (first, second))
    return Pairs(name, 0.0, (first, second), np.empty((2, 0), np.int64))
