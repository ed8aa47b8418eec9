"""Reading Arrow arrays: what each type is good for, and its values as NumPy views."""

import enum
import math
from typing import Any, SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ..kernels.sparse import MALFORMED, UNSORTED, Sparse, inspect
from .buffers import DTYPES
from .rows import COLUMN_KINDS, as_sparse, from_scipy, to_scipy

# The types that kernels read straight from Arrow's buffer: their kind and item size.
NATIVE = {
    type_id: (COLUMN_KINDS[dtype], dtype.itemsize)
    for type_id, dtype in DTYPES.items()
    if dtype in COLUMN_KINDS
}
_VECTOR_FIELDS = "type", "size", "indices", "values"
_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


class CellError(Exception):
    """A bad value, at a row of the batch in hand. The reader adds the file and the row number."""

    def __init__(self, problem: str, row: SupportsInt = 0, column: str | None = None) -> None:
        super().__init__(problem, row, column)
        self.problem, self.row, self.column = problem, int(row), column


class Kind(enum.Enum):
    NUMBER = "numbers"
    TEXT = "text"
    LIST = "lists of numbers"
    VECTOR = "Spark ML vectors"
    TIME = "dates or times"
    BYTES = "bytes"
    OTHER = "nested values"


def _is_list(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def kind_of(kind: pa.DataType) -> Kind:
    types = pa.types
    if kind.id in DTYPES or types.is_boolean(kind) or types.is_decimal(kind) or types.is_null(kind):
        return Kind.NUMBER
    if isinstance(kind, pa.BaseExtensionType):
        stored = kind_of(kind.storage_type)
        return Kind.TIME if kind.extension_name == "pandas.period" else stored
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return Kind.TEXT
    if types.is_dictionary(kind):
        return Kind.TEXT
    if _is_list(kind):
        return Kind.LIST if kind_of(kind.value_type) is Kind.NUMBER else Kind.OTHER
    if types.is_struct(kind) and sorted(f.name for f in kind) == sorted(_VECTOR_FIELDS):
        return Kind.VECTOR
    if types.is_temporal(kind) and not types.is_interval(kind):
        return Kind.TIME
    return Kind.OTHER if types.is_nested(kind) or types.is_interval(kind) else Kind.BYTES


def _plain(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _bits(buffer: pa.Buffer, offset: int, length: int) -> ndarray:
    packed = np.frombuffer(buffer, np.uint8)[offset // 8 : (offset + length + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[offset % 8 : offset % 8 + length]


def null_mask(array: pa.Array) -> ndarray | None:
    if not array.null_count:
        return None
    if array.null_count == len(array):
        return np.ones(len(array), bool)
    return _bits(array.buffers()[0], array.offset, len(array)) == 0


def view(array: pa.Array) -> ndarray:
    """Return the values of a primitive array without a copy. Nulls hold junk."""
    dtype = DTYPES[array.type.id]
    return np.frombuffer(
        array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize
    )


def numbers(array: pa.Array) -> tuple[ndarray, ndarray | None]:
    """Return the values, and where the nulls are. Times become seconds."""
    if array.type.id in DTYPES:
        return view(array), null_mask(array)
    array = _plain(array)
    kind = array.type
    if array.null_count == len(array):
        return np.zeros(len(array), np.float32), null_mask(array)
    if pa.types.is_boolean(kind):
        return _bits(array.buffers()[1], array.offset, len(array)), null_mask(array)
    if pa.types.is_dictionary(kind) and kind_of(kind.value_type) is Kind.NUMBER:
        return numbers(array.dictionary_decode())
    if kind_of(kind) is Kind.NUMBER:
        return numbers(array if kind.id in DTYPES else array.cast(pa.float64()))
    if kind_of(kind) is Kind.TIME:
        if pa.types.is_date(kind):
            return numbers(array.cast(pa.timestamp("ms")))
        ticks, nulls = numbers(array.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
        return ticks / _TICKS_PER_SECOND[kind.unit], nulls
    raise _not_numbers(array)


def shares_values(array: pa.Array) -> bool:
    """Say whether kernels can read the numbers of this column, or of its lists, where they lie."""
    kind = _plain(array).type
    return (kind.value_type if _is_list(kind) else kind).id in NATIVE


def has_nan(values: ndarray) -> bool:
    # max() is the fastest scan that NaN spoils.
    return (
        values.dtype.kind == "f" and values.size > 0 and math.isnan(np.maximum.reduce(values, None))
    )


def with_nan_as_null(values: ndarray, nulls: ndarray | None) -> ndarray | None:
    if not has_nan(values):
        return nulls
    return np.isnan(values) if nulls is None else nulls | np.isnan(values)


def checked_numbers(
    values: ndarray, nulls: ndarray | None, nan_is_null: bool
) -> tuple[ndarray, ndarray | None]:
    """Refuse the first value that is neither finite nor missing."""
    nulls = with_nan_as_null(values, nulls) if nan_is_null else nulls
    fine = np.isfinite(values) if nulls is None else np.isfinite(values) | nulls
    if not fine.all():
        place = tuple(np.argwhere(~fine)[0])
        raise CellError(non_finite_problem(values[place]), place[0])
    return values, nulls


def non_finite_problem(value: float) -> str:
    if math.isnan(value):
        return 'the value is NaN (missing="impute" treats NaN as a missing value)'
    return f"the value is {value}, and must be finite"


def _not_numbers(array: pa.Array) -> CellError:
    values = array.slice(0, 100_000).to_pylist()
    present = [row for row, value in enumerate(values) if value is not None] or [0]
    row = next((row for row in present if not _parses(values[row])), present[0])
    return CellError(
        f"expected a number, found the {kind_of(array.type).value} {values[row]!r:.60}", row
    )


def _parses(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except (TypeError, ValueError):
        return False


def lists(array: pa.Array, width: int | None) -> tuple[ndarray, ndarray | None]:
    """Return a list column as a matrix, and its nulls. None takes the first row's width."""
    array = _plain(array)
    absent = null_mask(array)
    if array.null_count == len(array):
        shape = len(array), width or 0
        return np.zeros(shape, np.float32), np.ones(shape, bool)
    if not _is_list(array.type):
        raise CellError(f"expected a list of numbers, found {array.type}")
    present = np.arange(len(array)) if absent is None else np.flatnonzero(~absent)
    lengths = view(pc.list_value_length(array))[present]
    width = int(lengths[0]) if width is None else width
    if (odd := np.flatnonzero(lengths != width)).size:
        raise CellError(f"the list has {lengths[odd[0]]} values, not {width}", present[odd[0]])
    flat, flat_nulls = numbers(array.flatten())
    values = flat.reshape(len(present), width)
    nulls = None if flat_nulls is None else flat_nulls.reshape(values.shape)
    if absent is None:
        return values, nulls
    spread, missing = (
        np.zeros((len(array), width), values.dtype),
        np.ones((len(array), width), bool),
    )
    spread[present], missing[present] = values, False if nulls is None else nulls
    return spread, missing


def categories(array: pa.Array, nan_is_null: bool) -> tuple[pa.Array, ndarray]:
    """Return distinct values as text, and each row's place in them. Null is one past the end."""
    array = _plain(array)
    if array.null_count == len(array):
        return pa.nulls(0, pa.large_string()), np.zeros(len(array), np.int32)
    if pa.types.is_floating(array.type):
        values, nulls = checked_numbers(*numbers(array), nan_is_null)
        array = pa.array(values, mask=nulls)
    try:
        if not pa.types.is_dictionary(array.type):
            array = pc.dictionary_encode(array)
        if array.dictionary.null_count:
            array = pc.dictionary_encode(array.dictionary_decode())
        texts = _spelled(array.dictionary)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise CellError(f"{array.type} values cannot be categories ({error})") from None
    codes, nulls = numbers(array.indices)
    if nulls is not None:
        codes = np.where(nulls, np.intp(len(texts)), codes)
    if len(codes) and not 0 <= codes.min() <= codes.max() <= len(texts):
        raise CellError("a dictionary code is out of range", np.argmax(codes > len(texts)))
    return texts, codes


def _spelled(values: pa.Array) -> pa.Array:
    """Spell whole numbers alike in every type: a null turns a pandas integer column into floats."""
    if pa.types.is_decimal(values.type) or pa.types.is_float16(values.type):
        values = values.cast(pa.float64())
    texts = values.cast(pa.large_string())
    if not pa.types.is_floating(values.type):
        return texts
    whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**63))
    digits = values.cast(pa.int64(), safe=False).cast(pa.large_string())
    return pc.if_else(whole, digits, texts)


def vectors(array: pa.Array, width: int | None) -> tuple[Sparse, int]:
    """Return Spark ML vectors, dense or sparse, as compressed rows, and their size."""
    if kind_of(array.type) is not Kind.VECTOR:
        raise CellError(f"expected a Spark ML vector, found {array.type}")
    array = _plain(array)
    fields = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    tags, sizes, indices, values = map(fields.__getitem__, _VECTOR_FIELDS)
    if (absent := null_mask(values)) is not None:
        raise CellError("the vector is null", absent.argmax())
    is_dense = view(tags) == 1
    lengths = view(pc.list_value_length(values)).astype(np.int64)
    widths = np.where(is_dense, lengths, view(sizes))
    width = int(widths[0]) if width is None else width
    if (odd := widths != width).any():
        raise CellError(f"the vector has size {widths[odd.argmax()]}, not {width}", odd.argmax())
    index_counts = view(pc.list_value_length(indices).fill_null(0))
    if (odd := index_counts != np.where(is_dense, 0, lengths)).any():
        raise CellError("the vector's indices and values differ in number", odd.argmax())
    starts = np.concatenate([[0], np.cumsum(lengths)])
    positions = np.empty(starts[-1], np.int32)
    in_dense = np.repeat(is_dense, lengths)
    positions[in_dense] = np.arange(np.count_nonzero(in_dense)) % max(width, 1)
    positions[~in_dense] = numbers(indices.flatten())[0]
    flat, nulls = numbers(values.flatten())
    flat = flat if nulls is None else np.where(nulls, np.nan, flat)
    return canonical(as_sparse(starts.astype(np.int32), positions, flat), width), width


def canonical(entries: Sparse, width: int) -> Sparse:
    """Check every index. Rows that are unsorted or repeat a column are put right in a copy."""
    state, row = inspect(entries.starts, entries.indices, width)
    if state == MALFORMED:
        raise CellError(f"the sparse indices are malformed, or outside 0 to {width - 1}", row)
    if state != UNSORTED:
        return entries
    matrix = to_scipy(entries, width)
    if entries.values is not None and entries.values.dtype == np.float32:
        matrix.data = matrix.data.astype(np.float32)  # duplicates then add up as in `toarray`
    matrix.sum_duplicates()
    return from_scipy(matrix)
