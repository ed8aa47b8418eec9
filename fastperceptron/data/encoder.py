"""Applying an encoding to record batches. Numeric columns with no nulls are not copied."""

import zlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy import ndarray

from ..kernels.hashing import hash_texts
from ..kernels.sparse import Sparse
from . import arrow
from .arrow import CellError
from .encoding import UNSEEN, CategoryColumn, Encoding, NumberColumn
from .rows import COLUMN_KINDS, Rows, as_columns, as_sparse, from_scipy, in_row_order, to_scipy


def text_hashes(texts: pa.Array, seed: int) -> ndarray:
    """Hash an array of large strings."""
    out = np.empty(len(texts), np.uint64)
    if len(texts):
        _, offsets, utf8 = texts.buffers()
        starts = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
        hash_texts(starts, np.frombuffer(utf8 or b"", np.uint8), seed, out)
    return out


def number_table(
    array: pa.Array, width: int | None, is_list: bool
) -> tuple[ndarray, ndarray | None]:
    """Return a number or list column, and its nulls, as (rows, positions)."""
    if is_list:
        return arrow.lists(array, width)
    values, nulls = arrow.numbers(array)
    return values[:, None], None if nulls is None else nulls[:, None]


class Encoder:
    """`spelling` maps the encoding's column names to the source's.

    `nan_is_null` says what NaN means. With `surveyed`, NaN is sought only where it is flagged.
    """

    def __init__(
        self,
        encoding: Encoding,
        spelling: dict[str, str],
        nan_is_null: bool,
        surveyed: bool = False,
    ) -> None:
        self.encoding, self.spelling = encoding, spelling
        self.nan_is_null = nan_is_null or encoding.missing == "impute"
        self._seeks_nan = self.nan_is_null and not surveyed

    def rows(self, data: Any) -> tuple[Rows, int, int]:
        """Return the rows, the bytes that they share with `data`, and the bytes that are new."""
        if isinstance(data, Rows):
            tidied = data.owners if isinstance(data.owners, Sparse) else ()
            return data, 0, sum(part.nbytes for part in tidied if part is not None)
        arrays = dict(zip(data.schema.names, data.columns, strict=True))
        dense, owners, shared, fresh = self._dense(arrays, data.num_rows)
        sparse = self._sparse(arrays, data.num_rows)
        fresh += sum(part.nbytes for part in sparse or () if part is not None)
        return Rows(dense, sparse, data.num_rows, self.encoding.width, owners), shared, fresh

    def _read(self, arrays: dict[str, pa.Array], name: str, read: Any, *args: Any) -> Any:
        try:
            return read(arrays[self.spelling[name]], *args)
        except CellError as error:
            error.column = self.spelling[name]
            raise

    def _dense(self, arrays: dict[str, pa.Array], count: int) -> tuple[Any, list[Any], int, int]:
        addresses: list[int] = []
        kinds: list[int] = []
        owners: list[Any] = []
        indicators = []
        shared = fresh = 0

        def add(table: ndarray) -> int:
            dtype = table.dtype if table.dtype in COLUMN_KINDS else np.dtype(np.float64)
            by_column = np.ascontiguousarray(table.T, dtype)
            start, step = by_column.ctypes.data, count * dtype.itemsize
            addresses.extend(range(start, start + len(by_column) * step, step))
            kinds.extend([COLUMN_KINDS[dtype]] * len(by_column))
            owners.append(by_column)
            return by_column.nbytes

        for column in self.encoding.numbers:
            array = arrays[self.spelling[column.name]]
            native = arrow.NATIVE.get(array.type.id)
            needs_care = array.null_count or column.flagged or column.width is not None
            if (
                native
                and not needs_care
                and not (self._seeks_nan and arrow.has_nan(arrow.view(array)))
            ):
                addresses.append(array.buffers()[1].address + array.offset * native[1])
                kinds.append(native[0])
                owners.append(array)
                shared += count * native[1]
                continue
            table, nulls = self._read(arrays, column.name, self._filled, column)
            if column.flagged:
                shape = count, len(column.flagged)
                flags = np.zeros(shape, bool) if nulls is None else nulls[:, column.flagged]
                indicators.append(flags.view(np.uint8))
            elif column.width and len(self.encoding.numbers) == 1:  # its rows lie together already
                matrix = in_row_order(table)
                is_shared = nulls is None and arrow.shares_values(array)
                return matrix, [], matrix.nbytes * is_shared, matrix.nbytes * (not is_shared)
            fresh += add(table)
        fresh += sum(map(add, indicators))
        return as_columns(addresses, kinds, count) if kinds else None, owners, shared, fresh

    def _filled(self, array: pa.Array, column: NumberColumn) -> tuple[ndarray, ndarray | None]:
        table, nulls = number_table(array, column.width, column.width is not None)
        if self._seeks_nan or (self.nan_is_null and column.flagged):
            nulls = arrow.with_nan_as_null(table, nulls)
        if nulls is None:
            return table, None
        self._allow_nulls(nulls)
        means = np.array(column.means, float)
        if (unknown := nulls & np.isnan(means)).any():
            problem = "the value is null or NaN, and the model has no training mean to put there"
            raise CellError(problem, np.argwhere(unknown)[0, 0])
        return np.where(nulls, means, table), nulls

    def _allow_nulls(self, nulls: ndarray) -> None:
        if self.encoding.missing == "error" and nulls.any():
            raise CellError('the value is null, and missing="error"', np.argwhere(nulls)[0, 0])

    def _categories(self, array: pa.Array) -> tuple[pa.Array, ndarray]:
        texts, codes = arrow.categories(array, self.nan_is_null)
        if self.encoding.missing == "error":
            self._allow_nulls(codes == len(texts))
        return texts, codes

    def _slots(self, array: pa.Array, column: CategoryColumn) -> ndarray:
        texts, codes = self._categories(array)
        texts = pa.concat_arrays([texts, pa.nulls(1, texts.type)])
        found, unseen = arrow.numbers(pc.index_in(texts, column.level_array, skip_nulls=False))
        slots = column.slot_array[found if unseen is None else np.where(unseen, -1, found)]
        return slots.take(codes)

    def _buckets(self, array: pa.Array, name: str) -> ndarray:
        texts, codes = self._categories(array)
        seed = zlib.crc32(name.encode())
        hashes = np.append(text_hashes(texts, seed), np.uint64(seed))  # the last is for null
        buckets = hashes % np.uint64(self.encoding.n_buckets) + np.uint64(self.encoding.n_numeric)
        return buckets.astype(np.uint32).take(codes)

    def _codes(self, arrays: dict[str, pa.Array], count: int) -> Sparse | None:
        encoding = self.encoding
        slots = [self._read(arrays, name, self._buckets, name) for name in encoding.hashed]
        slots += [self._read(arrays, c.name, self._slots, c) for c in encoding.categories]
        if not slots:
            return None
        table = np.stack(slots, axis=1)
        if table.max() < UNSEEN:
            starts = np.arange(0, table.size + 1, len(slots), dtype=np.uint32)
            return as_sparse(starts, table.ravel(), None)
        seen = table != UNSEEN  # an unseen category adds nothing
        return as_sparse(
            np.append(0, seen.sum(axis=1).cumsum()).astype(np.uint32), table[seen], None
        )

    def _sparse(self, arrays: dict[str, pa.Array], count: int) -> Sparse | None:
        parts, start = [], self.encoding.n_dense if self.encoding.vectors else 0
        for vector in self.encoding.vectors:
            entries, _ = self._read(arrays, vector.name, arrow.vectors, vector.width)
            parts.append(as_sparse(entries.starts, entries.indices + start, entries.values))
            start += vector.width
        if codes := self._codes(arrays, count):
            parts.append(codes)
        if len(parts) <= 1:
            return parts[0] if parts else None
        matrices = [to_scipy(part, self.encoding.width) for part in parts]
        return from_scipy(sum(matrices[1:], matrices[0]).sorted_indices())
