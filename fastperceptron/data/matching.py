"""Finding a model's columns in new data: by name where both have names, and else by position."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import DataError
from ..features import arrays, indexed
from ..features.number import Number
from ..features.schema import Schema
from ..features.targets import Targets
from ..features.vector import SparkVector, is_vector
from ..names import Names, listing
from ..sources.base import Source
from ..sources.matrix import MatrixSource


class Match(NamedTuple):
    source: Source
    schema: Schema  # the model's, or if that is a matrix's, one that reads a table as such
    spelling: dict[str, str]


def with_targets(source: Source, targets: Targets) -> tuple[Source, Targets]:
    """Resolve the names of the label and weight columns, or check their arrays."""
    if isinstance(source, MatrixSource) and source.frame is not None and targets.names_columns:
        source = source.as_table()

    def find(name: Any, role: str) -> str:
        if isinstance(source, MatrixSource):
            raise DataError(f"{name!r} names a column ({role}), but X is a matrix with no names")
        return Names(source.schema.names).find(name, role)

    return source, targets.checked(find, source.n_rows, source.resources)


def _require_width(found: int, wanted: Sequence[int], model: str, detail: str = "") -> None:
    if found not in wanted:
        raise DataError(
            f"X has {found} features, but {model} is expecting {wanted[0]} features "
            f"as input{detail}"
        )


def is_the_matrix(schema: Schema, width: int, labels: Sequence[Any] = ()) -> bool:
    """Say whether a matrix holds the features as they stand. `labels` are a frame's columns."""
    if not schema.is_plain or width != schema.width:
        return False
    if not labels:
        return not schema.is_reordered
    if (names := list(map(str, labels))) == (wanted := schema.columns or schema.feature_names()):
        return len(schema.terms) in (0, width)
    by_name = schema.named and all(isinstance(label, str) for label in labels)
    return not (by_name or schema.is_reordered or set(names) == set(wanted))


def match(
    schema: Schema, source: Source, reserved: Sequence[str], model: str, kept: Sequence[str] = ()
) -> Match:
    """`reserved` columns are never features. `kept` ones are features only if they are needed."""
    if isinstance(source, MatrixSource):
        cannot_fill = source.is_sparse and schema.missing == "impute"
        if is_the_matrix(schema, source.width, source.labels) and not cannot_fill:
            return Match(source, schema, {})
        if source.frame is None:
            widths = [len(schema.inputs), len(schema.columns)] if schema.terms else [schema.width]
            _require_width(source.width, widths, model)
        source = source.as_table()
    names = Names(source.schema.names)
    offered = [n for n in names.all if n not in reserved and n not in source.index_columns]
    if schema.is_matrix:
        schema = _as_columns(schema, source, offered, kept, model)
    wanted = schema.columns
    if schema.named and (source.named or set(wanted) <= set(names.all)):
        role = f"the model needs {listing(name for name in wanted if names.get(name) is None)}"
        return Match(source, schema, {name: names.find(name, role) for name in wanted})
    _require_width(len(offered), [len(schema.inputs), *[len(wanted)] * schema.named], model)
    if schema.is_reordered:
        raise DataError(
            "X has no column names, and features= put the model's columns in another order than "
            "its training data's: pass a table with names"
        )
    expected = schema.inputs if len(offered) == len(schema.inputs) else wanted
    by_position = dict(zip(expected, offered, strict=True))
    return Match(source, schema, {name: by_position[name] for name in wanted})


def _as_columns(
    schema: Schema, source: Source, offered: list[str], kept: Sequence[str], model: str
) -> Schema:
    """Read a table as the matrix that the model was trained on."""
    width = schema.width
    if len(offered) >= width and set(own := schema.feature_names()) <= set(offered):
        offered = own
    elif len(offered) != width:
        offered = [name for name in offered if name not in kept]
    kind = source.schema.field(offered[0]).type if len(offered) == 1 else None
    if kind is not None and is_vector(kind):
        return Schema([SparkVector(offered[0], 0.0, width)], offered, True, schema.missing)
    if kind is not None and kind == indexed.TYPE:
        return Schema([indexed.Indexed(offered[0], 0.0, width)], offered, True, schema.missing)
    if kind is not None and arrays.is_list(kind):
        term = Number(offered[0], 0.0, (None,) * width, is_list=True)
        return Schema([term], offered, True, schema.missing)
    detail = f". It was trained without names, so columns match by position: {listing(offered)}"
    _require_width(len(offered), [width], model, detail)
    return Schema.of_numbers(offered, missing=schema.missing)
