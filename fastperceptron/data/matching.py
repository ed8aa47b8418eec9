"""Finding a fitted model's columns in new data: by name where both have names, else by position."""

from ..errors import DataError
from .arrow import Kind, kind_of
from .encoder import Encoder
from .encoding import Encoding, NumberColumn, VectorColumn
from .names import Names, listing
from .sources import memory
from .sources.base import Source
from .sources.matrix import MatrixSource


def as_table(source: MatrixSource) -> Source:
    if source.is_sparse:
        raise DataError(
            "a sparse matrix is used as it is: it cannot go with features=, exclude=, categorical= "
            'or missing="impute", nor with a model that has categories or missing values'
        )
    return memory.from_matrix(source.matrix, source.resources)


def _require_width(found: int, wanted: int, model: str, detail: str = "") -> None:
    if found != wanted:
        raise DataError(
            f"X has {found} features, but {model} is expecting {wanted} features as input{detail}"
        )


def match(
    encoding: Encoding,
    source: Source,
    reserved: list[str],
    model: str,
    kept: list[str] | None = None,
) -> tuple[Source, Encoder]:
    """`reserved` columns are never features. `kept` ones are features only if they are needed."""
    if isinstance(source, MatrixSource):
        _require_width(source.width, encoding.n_inputs, model)
        if encoding.is_matrix or (encoding.is_plain and encoding.missing != "impute"):
            return source, Encoder(encoding, {}, nan_is_null=False)
        source = as_table(source)
    names = Names(source.schema.names)
    offered = [n for n in names.all if n not in reserved and n not in source.index_columns]
    if encoding.is_matrix:
        encoding = _columns_for_matrix(encoding, source, offered, kept or [], model)
    wanted = encoding.columns
    if encoding.named and (source.named or set(wanted) <= set(names.all)):
        absent = [name for name in wanted if names.get(name) is None]
        role = f"the model needs {listing(absent)}"
        spelling = {name: names.find(name, role) for name in wanted}
    else:
        expected = wanted if encoding.named else encoding.offered
        _require_width(len(offered), len(expected), model)
        spelling = {a: b for a, b in zip(expected, offered, strict=True) if a in wanted}
    return source, Encoder(encoding, spelling, source.nan_is_null)


def _columns_for_matrix(
    encoding: Encoding, source: Source, offered: list[str], kept: list[str], model: str
) -> Encoding:
    """Read a table as the matrix that the model was trained on."""
    width = encoding.width
    if len(offered) != width:
        offered = [name for name in offered if name not in kept]
        if len(offered) > width and set(encoding.feature_names()) <= set(offered):
            offered = encoding.feature_names()
    result = Encoding(width, True, encoding.missing, offered)
    kinds = [kind_of(source.schema.field(name).type) for name in offered[:2]]
    if kinds == [Kind.VECTOR]:
        result.vectors = [VectorColumn(offered[0], width)]
    elif kinds == [Kind.LIST]:
        result.numbers = [NumberColumn(offered[0], width, [None] * width, [])]
    else:
        detail = f". It was trained without names, so columns match by position: {listing(offered)}"
        _require_width(len(offered), width, model, detail)
        result.numbers = [NumberColumn(name, None, [None], []) for name in offered]
    return result
