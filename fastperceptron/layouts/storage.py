"""NumPy and SciPy arrays in the forms that the layouts take."""

from typing import Any

import numpy as np
from numpy import ndarray

from ..errors import CellError
from ..simd.lanes import COLUMN_DTYPES
from .columns import Columns
from .sparse import MALFORMED, UNSORTED, Sparse, inspect

EMPTY = np.empty(0)
ROW_DTYPES = frozenset(np.dtype(code) for code in "fdbBhHiIlLqQ")
COLUMN_KINDS = {dtype: kind for kind, dtype in enumerate(COLUMN_DTYPES)}
_ITEM_SIZES = np.array([dtype.itemsize for dtype in COLUMN_DTYPES])


def frozen(array: ndarray) -> ndarray:
    """Return a read-only view. Writable and read-only arrays would each compile a kernel."""
    if not array.flags.writeable:
        return array
    view: Any = array.view()
    view.setflags(False)  # by keyword, this takes three times as long
    return view


def in_row_order(matrix: ndarray) -> ndarray:
    """Return the matrix as the dense layout needs it, copying only if it is not."""
    dtype = matrix.dtype
    if dtype not in ROW_DTYPES:
        dtype = np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)
    return frozen(np.ascontiguousarray(matrix, dtype))


def as_columns(addresses: Any, kinds: Any, length: int) -> Columns:
    kinds = np.asarray(kinds, np.int64)
    return Columns(np.asarray(addresses, np.int64), kinds, _ITEM_SIZES[kinds], length)


def lies_by_columns(matrix: ndarray) -> bool:
    is_turned = not matrix.flags.c_contiguous and matrix.strides[0] == matrix.itemsize
    return is_turned and matrix.dtype in COLUMN_KINDS


def as_sparse(starts: ndarray, indices: ndarray, values: ndarray | None) -> Sparse:
    starts, indices = (frozen(part.view(f"u{part.itemsize}")) for part in (starts, indices))
    return Sparse(starts, indices, None if values is None else in_row_order(values))


def from_scipy(matrix: Any) -> Sparse:
    return as_sparse(matrix.indptr, matrix.indices, matrix.data)


def to_scipy(entries: Sparse, width: int) -> Any:
    """Copy compressed rows to a float64 CSR array."""
    from scipy.sparse import csr_array

    used = slice(entries.starts[0], entries.starts[-1])
    indices = entries.indices[used].astype(np.int32)
    values = np.ones(len(indices)) if entries.values is None else entries.values[used].astype(float)
    starts = (entries.starts - entries.starts[0]).astype(np.int32)
    return csr_array((values, indices, starts), shape=(len(starts) - 1, width))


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
