"""Which columns a first fit reads, and what the user said of each."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import limits
from ..errors import ColumnWarning, DataError, ParameterError, warn
from ..names import Names, as_list, listing
from . import arrays
from .kinds import kind_for
from .number import Number
from .parsing import Reading
from .tags import Tags
from .term import Column, LeftOut
from .words import Words


class ColumnOptions(NamedTuple):
    features: Any = None
    exclude: Any = None
    categorical: Any = None
    hash_bits: int | None = None
    missing: str = "auto"
    text: Any = None
    splines: Any = None  # also True, for every number
    crosses: Any = None

    @property
    def named_splines(self) -> list[Any]:
        return [] if isinstance(self.splines, bool | np.bool_) else as_list(self.splines)

    @property
    def crossed(self) -> list[Any]:
        return [name for pair in as_list(self.crosses) for name in pair]

    @property
    def names(self) -> list[str]:
        """The columns that are mentioned by name."""
        given = (
            self.features,
            self.exclude,
            self.categorical,
            self.text,
            self.named_splines,
            self.crossed,
        )
        return [name for names in given for name in as_list(names) if isinstance(name, str)]

    @property
    def splines_every_number(self) -> bool:
        return isinstance(self.splines, bool | np.bool_) and bool(self.splines)

    @property
    def needs_table(self) -> bool:
        chosen = self.features, self.exclude, self.categorical, self.text
        has_terms = self.splines_every_number or bool(self.named_splines or self.crossed)
        return self.missing == "impute" or has_terms or any(names is not None for names in chosen)


class _Said(NamedTuple):
    """The columns that each option names."""

    features: list[str]
    categorical: list[str]
    text: list[str]
    splines: list[str]
    crosses: list[str]

    @classmethod
    def of(cls, options: ColumnOptions, find: Callable[[Any, str], list[str]]) -> "_Said":
        given = (
            options.features,
            options.categorical,
            options.text,
            options.named_splines,
            options.crossed,
        )
        return cls(
            *(find(names, f"in {role}") for names, role in zip(given, cls._fields, strict=True))
        )

    def columns(self, types: Mapping[str, pa.DataType], options: ColumnOptions) -> list[Column]:
        requested, (_, categorical, text, splines, crossed) = set().union(*self), map(set, self)
        return [
            Column(
                name,
                kind,
                is_requested=name in requested,
                is_categorical=name in categorical,
                hash_bits=options.hash_bits,
                is_text=name in text,
                is_spline=options.splines_every_number or name in splines,
                is_crossed=name in crossed,
            )
            for name, kind in types.items()
        ]


def choose_columns(
    schema: pa.Schema, options: ColumnOptions, reserved: Sequence[str], index: Sequence[str]
) -> tuple[list[str], list[Column]]:
    """Return the names of all the inputs, and the columns to make features of."""
    names = Names(schema.names)
    said = _Said.of(options, names.find_all)
    excluded = set(names.find_all(options.exclude, "in exclude"))
    requested, with_terms = set().union(*said), [*said.text, *said.splines, *said.crosses]
    for first, second in combinations(("categorical", "text", "splines"), 2):
        if clash := set(getattr(said, first)).intersection(getattr(said, second)):
            raise ParameterError(f"{listing(clash)} cannot be in both {first} and {second}")
    if clash := excluded.intersection(with_terms):
        raise ParameterError(
            f"{listing(clash)} is in exclude, and also in text, splines or crosses"
        )
    if clash := requested.intersection(reserved):
        raise ParameterError(f"the label, weight or cv column {listing(clash)} cannot be a feature")
    unwanted = {*reserved, *index} - requested
    inputs = [name for name in names.all if name not in unwanted]
    chosen = inputs if options.features is None else dict.fromkeys([*said.features, *with_terms])
    limits.refuse_above(limits.MAX_DENSE_FEATURES, len(chosen), "columns")
    types = dict(zip(names.all, schema.types, strict=True))
    # `get` refuses a repeated name.
    kept = {
        name: types[name] for name in chosen if name not in excluded and names.get(name) is not None
    }
    columns = said.columns(kept, options)
    for column in columns:
        if column.is_requested and isinstance(kind_for(column), LeftOut):
            raise _unfit(column, "categorical" if column.is_categorical else "a feature")
    return inputs, columns


def _unfit(column: Column, role: str) -> DataError:
    return DataError(f"column {column.name!r} has the type {column.type}, and cannot be {role}")


def require_fitting_types(columns: Sequence[Column], options: ColumnOptions) -> None:
    """A text file's columns can be judged only once it has been read."""
    for column in columns:
        if column.is_text and not (Words.accepts(column) or Tags.accepts(column)):
            raise _unfit(column, "text")
        is_number = Number.accepts(column) and not arrays.is_list(column.type)
        if column.is_spline and not (is_number or options.splines_every_number):
            raise _unfit(column, "a spline")


def crossed_pairs(schema: pa.Schema, options: ColumnOptions) -> list[tuple[str, str]]:
    names, pairs = Names(schema.names), {}
    for given in as_list(options.crosses):
        first, second = (names.find(name, "in crosses") for name in given)
        pairs[frozenset((first, second))] = first, second
    return list(pairs.values())


def said_of(
    inputs: Sequence[str], options: ColumnOptions, wanted: Sequence[str]
) -> dict[str, Column]:
    """Return what the user said of some of a fitted model's columns, whose types are not known."""
    names = Names(inputs)

    def find(given: Any, role: str) -> list[str]:
        named = (
            inputs[n] if isinstance(n, int) and n < len(inputs) else str(n) for n in as_list(given)
        )
        return [name for name in map(names.get, named) if name is not None]

    columns = _Said.of(options, find).columns(dict.fromkeys(wanted, pa.null()), options)
    return dict(zip(wanted, columns, strict=True))


def reading_for(column: Column) -> Reading:
    if column.is_text:
        return Reading.TEXT
    return Reading.CODE if column.is_categorical else Reading.FEATURE


def _reasons(left_out: Mapping[str, str]) -> str:
    return ", ".join(f"{name!r} ({reason})" for name, reason in left_out.items())


def require_some(used: int, left_out: Mapping[str, str]) -> None:
    if not used:
        reasons = f". Left out: {_reasons(left_out)}" if left_out else ""
        raise DataError(f"no column is left to use as a feature{reasons}")


def warn_of(left_out: Mapping[str, str]) -> None:
    if left_out:
        advice = "Name a column in features= to use it, or in exclude= to silence this"
        warn(f"left out of the model: {_reasons(left_out)}. {advice}", ColumnWarning)
