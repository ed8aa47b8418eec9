"""NumPy's numbers as Arrow arrays. This imports no kernel, so writing data needs no Numba."""

import numpy as np
import pyarrow as pa
from numpy import ndarray

DTYPES = {
    pa.from_numpy_dtype(dtype).id: dtype
    for dtype in map(np.dtype, ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"))
}
_ARROW_TYPES = {dtype: pa.from_numpy_dtype(dtype) for dtype in DTYPES.values()}


def from_numpy(values: ndarray) -> pa.Array:
    """Like `pa.array`, which imports pandas where it is installed."""
    if (kind := _ARROW_TYPES.get(values.dtype)) is None:
        return pa.array(values, from_pandas=values.dtype == object)
    return pa.Array.from_buffers(
        kind, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))]
    )
