"""NumPy and SciPy matrices, and frames that are one: their columns are features as they stand."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ndarray

from .. import limits
from ..errors import CellError, DataError
from ..layouts.storage import ROW_DTYPES, canonical, from_scipy, lies_by_columns
from ..runtime.resources import MEGABYTE, Resources
from . import memory
from .base import Batch, Partition, Source, even_ranges

_PARTITION_BYTES = 16 * MEGABYTE
_PARTITION_ROWS = 2**18
_LEAST_SHARED_BYTES = 3 * MEGABYTE  # less is not worth a second thread
# A frame within both is copied to one matrix, which costs less than pandas' work on each column.
_MOST_COPIED_ROWS, _MOST_COPIED_VALUES = 2**13, 2**23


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


def _frame_matrix(frame: Any) -> ndarray | None:
    if not frame.size:
        return None
    if len(frame) > _MOST_COPIED_ROWS or frame.size > _MOST_COPIED_VALUES:
        head = frame.iloc[:1]
        if not np.may_share_memory(head.to_numpy(), head.to_numpy()):  # it is not one array
            return None
    elif len(frame) > 16 and not set(frame.dtypes) <= ROW_DTYPES:  # spares a useless copy
        return None
    matrix = frame.to_numpy()
    return as_matrix(matrix) if matrix.dtype in ROW_DTYPES else None


def is_frame(data: Any) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def plain_matrix(data: Any) -> Any:
    """Return the array or CSR matrix if the data is just a matrix of numbers, or else None."""
    if is_frame(data):
        return _frame_matrix(data)
    is_nested = (
        isinstance(data, list | tuple) and data and isinstance(data[0], list | tuple | ndarray)
    )
    if isinstance(data, ndarray) or is_nested or is_sparse(data):
        matrix = as_matrix(data)
        return matrix if matrix.dtype.kind in "fiub" else None
    return None


class MatrixSource(Source):
    """Its batches are slices of an array, or checked `Sparse` rows."""

    n_rows: int

    def __init__(self, matrix: Any, resources: Resources, frame: Any = None) -> None:
        """`frame` is the pandas frame that the matrix came from."""
        super().__init__(resources)
        self.matrix, self.frame = matrix, frame
        self.n_rows, self.width = matrix.shape
        self.is_sparse = not isinstance(matrix, ndarray)
        self.nan_is_null = frame is not None
        self.labels = [] if frame is None else frame.columns.tolist()
        self.named = frame is not None and all(isinstance(label, str) for label in self.labels)
        if mapped := getattr(getattr(matrix, "base", None), "filename", None):
            self.addresses = [mapped]

    @property
    def is_worth_keeping(self) -> bool:  # type: ignore[override]
        """Large copies of a matrix that kernels cannot read in place are too cheap to keep."""
        matrix = self.matrix
        if self.is_sparse or matrix.nbytes <= 2 * _PARTITION_BYTES or lies_by_columns(matrix):
            return True
        return matrix.flags.c_contiguous and matrix.dtype in ROW_DTYPES

    def as_table(self) -> Source:
        if self.frame is not None:
            return memory.from_pandas(self.frame, self.resources)
        if self.is_sparse:
            raise DataError(
                "a sparse matrix is used as it is: it cannot go with features=, exclude=, "
                'categorical=, splines=, crosses= or missing="impute", nor with a model that has '
                "categories or missing values"
            )
        return memory.from_matrix(self.matrix, self.resources)

    def partitions(self, columns: list[str]) -> list[Partition]:
        n_rows, matrix = self.n_rows, self.matrix
        if self.is_sparse:
            # Each partition returns a dense gradient, which its own work must outweigh.
            size, most_bytes = 12 * matrix.nnz, max(_PARTITION_BYTES, 192 * self.width)
        else:
            size, most_bytes = max(matrix.nbytes, 4 * matrix.size), _PARTITION_BYTES
        if size + 32 * n_rows <= _LEAST_SHARED_BYTES:
            return [Partition(0, n_rows)] if n_rows else []
        count = max(size // most_bytes, n_rows // _PARTITION_ROWS, 1)
        ranges = even_ranges(n_rows, -(-n_rows // (count + count % 2)))
        return [Partition(start, stop - start) for start, stop in ranges]

    @cached_property
    def entries(self) -> Any:
        """A sparse matrix's rows, whose indices are not yet checked."""
        return from_scipy(self.matrix)

    def read(
        self, partition: Partition, columns: list[str], in_order: bool = False
    ) -> Iterator[Batch]:
        start, stop = partition.first_row, partition.first_row + partition.n_rows
        if not self.is_sparse:
            yield Batch(self.matrix[start:stop], start)
            return
        entries = self.entries._replace(starts=self.entries.starts[start : stop + 1])
        try:
            checked = canonical(entries, self.width)
        except CellError as error:
            raise self.locate(error, start) from None
        yield Batch(checked, start, is_ours=checked is not entries)
