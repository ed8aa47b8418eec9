"""Which columns a first fit reads, and what the user said of each."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from .. import limits
from ..errors import ColumnWarning, DataError, ParameterError, warn
from ..names import Names, as_list, listing
from .kinds import kind_for
from .parsing import Reading
from .term import Column, LeftOut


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
    def names(self) -> list[str]:
        """The columns that are mentioned by name."""
        given = (as_list(names) for names in (self.features, self.exclude, self.categorical))
        return [name for names in given for name in names if isinstance(name, str)]

    @property
    def needs_table(self) -> bool:
        chosen = self.features, self.exclude, self.categorical
        return self.missing == "impute" or any(names is not None for names in chosen)


def choose_columns(
    schema: pa.Schema, options: ColumnOptions, reserved: Sequence[str], index: Sequence[str]
) -> tuple[list[str], list[Column]]:
    """Return the names of all the inputs, and the columns to make features of."""
    names = Names(schema.names)
    features = names.find_all(options.features, "in features")
    categorical = set(names.find_all(options.categorical, "in categorical"))
    excluded, requested = (
        set(names.find_all(options.exclude, "in exclude")),
        {*features, *categorical},
    )
    if clash := requested.intersection(reserved):
        raise ParameterError(f"the label, weight or cv column {listing(clash)} cannot be a feature")
    unwanted = {*reserved, *index} - requested
    inputs = [name for name in names.all if name not in unwanted]
    chosen = inputs if options.features is None else features
    limits.refuse_above(limits.MAX_DENSE_FEATURES, len(chosen), "columns")
    types = dict(zip(names.all, schema.types, strict=True))
    columns = [
        Column(name, types[name], name in requested, name in categorical, options.hash_bits)
        for name in chosen
        if name not in excluded and names.get(name) is not None  # which refuses a repeated name
    ]
    for column in columns:
        if column.is_requested and isinstance(kind_for(column), LeftOut):
            role = "categorical" if column.is_categorical else "a feature"
            raise DataError(
                f"column {column.name!r} has the type {column.type}, and cannot be {role}"
            )
    return inputs, columns


def said_of(inputs: Sequence[str], options: ColumnOptions, name: str) -> Column:
    """Return what the user said of one of a fitted model's columns. Its type is not yet known."""
    names = Names(inputs)

    def is_in(given: Any) -> bool:
        named = (
            inputs[n] if isinstance(n, int) and n < len(inputs) else str(n) for n in as_list(given)
        )
        return name in map(names.get, named)

    is_categorical = is_in(options.categorical)
    return Column(
        name,
        pa.null(),
        is_categorical or is_in(options.features),
        is_categorical,
        options.hash_bits,
    )


def reading_for(column: Column) -> Reading:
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
