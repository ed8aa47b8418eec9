"""Any Arrow array as numbers."""

import math

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import CellError
from . import arrays
from .parsing import to_numbers

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def numbers(array: pa.Array, as_time: bool = False) -> tuple[ndarray, ndarray | None]:
    """Return the values, and where the nulls are. Times become seconds, and text is parsed."""
    if array.type.id in arrays.DTYPES:
        return arrays.view(array), arrays.null_mask(array)
    array = arrays.stored(array)
    kind = array.type
    if array.null_count == len(array):
        return np.zeros(len(array), np.float32), arrays.null_mask(array)
    if pa.types.is_boolean(kind):
        return arrays.bits(array.buffers()[1], array.offset, len(array)), arrays.null_mask(array)
    if arrays.is_text(kind):
        return numbers(to_numbers(array, as_time=as_time))
    if pa.types.is_dictionary(kind):
        return numbers(array.dictionary_decode())
    if arrays.is_number(kind):
        return numbers(array if kind.id in arrays.DTYPES else array.cast(pa.float64()))
    if pa.types.is_date(kind):
        return numbers(array.cast(pa.timestamp("ms")))
    if arrays.is_time(kind):
        ticks, nulls = numbers(array.view(pa.int64() if kind.bit_width == 64 else pa.int32()))
        seconds, rest = np.divmod(ticks, _TICKS_PER_SECOND[kind.unit])  # alike in every unit
        return seconds + rest / _TICKS_PER_SECOND[kind.unit], nulls
    raise CellError(f"expected a number, found {kind}")


def non_finite_problem(value: float) -> str:
    if math.isnan(value):
        return 'the value is NaN (missing="impute" treats NaN as a missing value)'
    return f"the value is {value}, and must be finite"


def require_finite(values: ndarray, nulls: ndarray | None) -> None:
    """Refuse the first value that is neither finite nor missing."""
    fine = np.isfinite(values) if nulls is None else np.isfinite(values) | nulls
    if not fine.all():
        place = tuple(np.argwhere(~fine)[0])
        raise CellError(non_finite_problem(values[place]), place[0])
