"""NumPy and SciPy matrices, whose columns are features as they stand."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from ...errors import DataError
from .. import arrow, limits
from ..resources import MEGABYTE, Resources
from ..rows import COLUMN_KINDS, ROW_DTYPES, Rows, as_columns, from_scipy, frozen, in_row_order
from .base import Batch, Source, even_ranges

_PARTITION_BYTES = 16 * MEGABYTE
_PARTITION_ROWS = 2**18


def is_sparse(data: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and scipy_sparse.issparse(data)


def as_matrix(data: Any) -> Any:
    """Return a 2-D array or CSR matrix. An array of text or mixed objects is returned as it is."""
    if not is_sparse(data):
        data = _as_array(data)
    if data.ndim != 2:
        raise DataError(
            f"X must have 2 dimensions, rows and features, but its shape is {data.shape}. Reshape "
            "your data: X.reshape(-1, 1) for a single feature, X.reshape(1, -1) for a single row"
        )
    if data.dtype.kind == "c":
        raise DataError("X: Complex data not supported")
    if not data.shape[1]:
        raise DataError(
            f"X has 0 feature(s) (shape={data.shape}) while a minimum of 1 is required."
        )
    if isinstance(data, ndarray):
        limits.refuse_above(limits.MAX_DENSE_FEATURES, data.shape[1], "dense features")
        return data.view(np.uint8) if data.dtype == bool else data
    limits.refuse_above(limits.MAX_WEIGHTS, data.shape[1], "sparse features")
    if data.format == "csc":  # SciPy's conversion trusts the indices
        data.check_format(full_check=True)
    data = data.tocsr()
    if len(data.indptr) != data.shape[0] + 1 or len(data.data) < len(data.indices):
        raise DataError("X is a malformed CSR matrix: its arrays do not match its shape")
    return data


def _as_array(data: Any) -> ndarray:
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    try:
        array = np.asarray(data)
    except ValueError as error:
        lengths = [np.size(row) for row in data]
        row = next((k for k, length in enumerate(lengths) if length != lengths[0]), None)
        if row is None:
            raise DataError(f"X is not a matrix: {error}") from None
        raise DataError(
            f"row {row} has {lengths[row]} values, but row 0 has {lengths[0]}"
        ) from None
    if array.ndim == 0 and array.dtype == object:
        raise TypeError(f"cannot read rows from an object of type {type(data).__name__}")
    if array.dtype.kind in "US" and not isinstance(data, ndarray):
        array = np.asarray(data, object)  # NumPy turned the numbers beside the text into text
    if array.dtype == object:
        kinds = set(map(type, array.flat))
        if not any(issubclass(kind, str | None) for kind in kinds):
            return array.astype(np.float64)
    return array


def is_numeric(matrix: Any) -> bool:
    return matrix.dtype.kind in "fiub"


def matrix_rows(matrix: ndarray) -> Rows:
    """Wrap a dense matrix. It is copied only if neither its rows nor its columns are contiguous."""
    return _by_columns(matrix) or Rows(in_row_order(matrix), None, *matrix.shape)


def _by_columns(matrix: ndarray) -> Rows | None:
    if matrix.flags.c_contiguous or matrix.strides[0] != matrix.itemsize:
        return None
    if (kind := COLUMN_KINDS.get(matrix.dtype)) is None:
        return None
    count, width = matrix.shape
    addresses = matrix.ctypes.data + np.arange(width) * matrix.strides[1]
    return Rows(as_columns(addresses, np.full(width, kind), count), None, count, width, matrix)


class MatrixSource(Source):
    """Its batches are `Rows` already."""

    named = False
    n_rows: int

    def __init__(self, matrix: Any, resources: Resources) -> None:
        super().__init__(resources)
        self.matrix = matrix
        self.n_rows, self.width = matrix.shape
        self.is_sparse = not isinstance(matrix, ndarray)
        self._tidied = False
        self._entries: Any = None
        if self.is_sparse:
            self._entries = from_scipy(matrix)
            # Each partition returns a dense gradient, which its own work must outweigh.
            size, most_bytes = 12 * matrix.nnz, max(_PARTITION_BYTES, 192 * self.width)
        else:
            size, most_bytes = max(matrix.nbytes, 4 * matrix.size), _PARTITION_BYTES
        self._ranges = [(0, self.n_rows)] if self.n_rows else []
        if size + 32 * self.n_rows > 3 * MEGABYTE:  # less is not worth a second thread
            count = max(size // most_bytes, self.n_rows // _PARTITION_ROWS, 1)
            self._ranges = even_ranges(self.n_rows, -(-self.n_rows // (count + count % 2)))
        self.n_partitions = len(self._ranges)

    @property
    def converts(self) -> bool:
        """Say whether reading makes large copies. They are too cheap to be worth keeping."""
        matrix = self.matrix
        if self.is_sparse or self.n_partitions <= 2 or _by_columns(matrix):
            return False
        return not (matrix.flags.c_contiguous and matrix.dtype in ROW_DTYPES)

    def select(self, columns: list[str]) -> None:
        """A matrix is read whole."""

    def read(self, partition: int, columns: list[str]) -> Iterator[Batch]:
        start, stop = self._ranges[partition]
        if not self.is_sparse:
            yield Batch(matrix_rows(self.matrix[start:stop]), start)
            return
        entries = self._entries._replace(starts=self._entries.starts[start : stop + 1])
        try:
            checked = arrow.canonical(entries, self.width)
        except arrow.CellError as error:
            raise self.locate(error, start) from None
        self._tidied |= checked is not entries
        owners = checked if checked is not entries else ()
        yield Batch(Rows(None, checked, stop - start, self.width, owners), start)

    def whole(self) -> Rows | None:
        """Return all the rows as one piece to pick from. Sparse ones must have been read."""
        if self.is_sparse:
            return None if self._tidied else Rows(None, self._entries, self.n_rows, self.width)
        return _by_columns(self.matrix) or Rows(frozen(self.matrix), None, self.n_rows, self.width)
