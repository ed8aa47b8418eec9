"""Arrow arrays as NumPy views, and back. This imports no kernel, so writing data needs no Numba."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
from numpy import ndarray

DTYPES = {
    pa.from_numpy_dtype(dtype).id: dtype
    for dtype in map(np.dtype, ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
}
_ARROW_TYPES = {dtype: pa.from_numpy_dtype(dtype) for dtype in DTYPES.values()}
_TEXT_IDS = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def stored_type(kind: pa.DataType) -> pa.DataType:
    """Look through extension types and run-end encoding."""
    if isinstance(kind, pa.BaseExtensionType):
        return stored_type(kind.storage_type)
    return stored_type(kind.value_type) if isinstance(kind, pa.RunEndEncodedType) else kind


def stored(array: pa.Array) -> pa.Array:
    """Return the values in their `stored_type`."""
    if isinstance(array, pa.ExtensionArray):
        return stored(array.storage)
    if isinstance(array, pa.RunEndEncodedArray):
        import pyarrow.compute as pc

        return stored(pc.run_end_decode(array))
    return array


def value_type(kind: pa.DataType) -> pa.DataType:
    """Look through dictionaries too."""
    kind = stored_type(kind)
    return stored_type(kind.value_type) if isinstance(kind, pa.DictionaryType) else kind


def is_text(kind: pa.DataType) -> bool:
    return value_type(kind).id in _TEXT_IDS


def is_list(kind: pa.DataType) -> bool:
    return isinstance(stored_type(kind), _LISTS)


def is_time(kind: pa.DataType) -> bool:
    if getattr(kind, "extension_name", None) == "pandas.period":
        return True
    kind = stored_type(kind)
    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def is_number(kind: pa.DataType) -> bool:
    if kind.id in DTYPES:
        return True
    plain, types = stored_type(kind), pa.types
    is_other = types.is_boolean(plain) or types.is_decimal(plain) or types.is_null(plain)
    return (plain.id in DTYPES or is_other) and not is_time(kind)


def bits(buffer: pa.Buffer, offset: int, length: int) -> ndarray:
    packed = np.frombuffer(buffer, np.uint8)[offset // 8 : (offset + length + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[offset % 8 : offset % 8 + length]


def null_mask(array: pa.Array) -> ndarray | None:
    if not array.null_count:
        return None
    if array.null_count == len(array):
        return np.ones(len(array), bool)
    return bits(array.buffers()[0], array.offset, len(array)) == 0


def view(array: pa.Array) -> ndarray:
    """Return the values of a primitive array without a copy. Nulls hold junk."""
    dtype = DTYPES[array.type.id]
    buffer = array.buffers()[1] or b""
    return np.frombuffer(buffer, dtype, len(array), array.offset * dtype.itemsize)


def filled(array: pa.Array, filler: int) -> ndarray:
    """Return whole numbers with `filler` in place of the nulls."""
    nulls = null_mask(array)
    return view(array) if nulls is None else np.where(nulls, np.intp(filler), view(array))


def from_numpy(values: ndarray) -> pa.Array:
    """Like `pa.array`, which imports pandas where it is installed."""
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    if (kind := _ARROW_TYPES.get(values.dtype)) is None:
        if values.dtype.kind in "OU" and set(map(type, listed := values.tolist())) == {str}:
            return from_texts(listed).cast(pa.string())
        return pa.array(values, from_pandas=values.dtype == object)
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(kind, len(values), [None, buffer])


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    """Make large strings. `pa.array` and `pa.scalar` import pandas, which takes 60 MB."""
    encoded = [b"" if text is None else text.encode() for text in texts]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int64, len(texts) + 1)
    valid = (
        np.packbits([text is not None for text in texts], bitorder="little")
        if None in texts
        else None
    )
    buffers = [
        part if part is None else pa.py_buffer(part) for part in (valid, offsets, b"".join(encoded))
    ]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def without_nulls(texts: pa.Array) -> pa.Array:
    """Put empty text in their place."""
    return texts.fill_null(from_texts([""]).cast(texts.type)[0])


def has_nan(values: ndarray) -> bool:
    if values.dtype.kind != "f" or not values.size:
        return False
    return math.isnan(np.maximum.reduce(values, None))  # the fastest scan that NaN spoils


def with_nan_as_null(values: ndarray, nulls: ndarray | None) -> ndarray | None:
    if not has_nan(values):
        return nulls
    return np.isnan(values) if nulls is None else nulls | np.isnan(values)


def decoded_bytes(array: pa.Array) -> int:
    """Bound the size of an array once its dictionary is spelled out."""
    if not (isinstance(array, pa.DictionaryArray) and is_text(array.type) and array.dictionary):
        return array.nbytes
    import pyarrow.compute as pc

    lengths = pc.binary_length(array.dictionary.cast(pa.large_string()))
    return array.indices.nbytes + (pc.sum(lengths.take(array.indices)).as_py() or 0)


def side_by_side(columns: Sequence[pa.Array]) -> pa.Array:
    """Make one struct of some columns, without a copy."""
    return pa.StructArray.from_arrays(columns, [str(k) for k in range(len(columns))])


def recycled(count: int, dtype: str) -> ndarray:
    """Like `np.empty`. Arrow reuses what the last batch freed, where NumPy would fault in pages."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)
