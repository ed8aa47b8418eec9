"""Applying a schema to batches. Numeric columns with no nulls are not copied."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import ndarray

from ..errors import CellError
from ..features import arrays
from ..features.numeric import non_finite_problem
from ..features.schema import Schema
from ..features.targets import Targets
from ..features.term import Features, Rules, Section
from ..layouts.sparse import append_rows
from ..layouts.storage import (
    COLUMN_KINDS,
    EMPTY,
    Sparse,
    as_columns,
    as_sparse,
    in_row_order,
)
from ..runtime.threads import Totals
from ..sources.base import Batch, Source, even_ranges
from ..sources.memory import columns_of
from .block import Block
from .rows import Rows

_KINDS_AND_SIZES = {
    type_id: (COLUMN_KINDS[dtype], dtype.itemsize)
    for type_id, dtype in arrays.DTYPES.items()
    if dtype in COLUMN_KINDS
}


def _bytes_of(entries: Sparse | None) -> int:
    return sum(part.nbytes for part in entries or () if part is not None)


def _dense(parts: Sequence[Any], count: int, is_ours: bool) -> tuple[Any, list[Any], int]:
    """Return the dense part, what keeps its buffers alive, and how many bytes of those are ours."""
    if len(parts) == 1 and isinstance(parts[0], ndarray) and parts[0].shape[1] > 1:
        matrix = in_row_order(parts[0])  # a lone list column, whose rows lie together already
        is_copy = parts[0].flags.writeable or not np.may_share_memory(matrix, parts[0])
        return matrix, [], matrix.nbytes * (is_ours or is_copy)
    addresses: list[int] = []
    kinds: list[int] = []
    owners, own_bytes = [], 0
    for part in parts:
        if isinstance(part, pa.Array):
            kind, size = _KINDS_AND_SIZES[part.type.id]
            addresses.append(part.buffers()[1].address + part.offset * size)
            kinds.append(kind)
            own_bytes += count * size * is_ours
        else:
            dtype = part.dtype if part.dtype in COLUMN_KINDS else np.dtype(np.float64)
            part = np.ascontiguousarray(part.T, dtype)
            addresses += range(part.ctypes.data, part.ctypes.data + part.nbytes, part[0].nbytes)
            kinds += [COLUMN_KINDS[dtype]] * len(part)
            own_bytes += part.nbytes
        owners.append(part)
    return as_columns(addresses, kinds, count) if kinds else None, owners, own_bytes


def _coded(slots: Sequence[ndarray]) -> Sparse:
    """Make rows that have one feature from each array."""
    table = np.stack(slots, axis=1)
    return as_sparse(np.arange(0, table.size + 1, len(slots), dtype=np.uint32), table.ravel(), None)


def _joined(parts: Sequence[tuple[Sparse, int]]) -> Sparse:
    """Lay rows side by side. Each part comes with the position of its first feature."""
    if len(parts) == 1:
        entries, first = parts[0]
        return (
            as_sparse(entries.starts, entries.indices + first, entries.values) if first else entries
        )
    starts = np.zeros(len(parts[0][0].starts), np.uint32)
    for entries, _ in parts:
        starts += entries.starts
    indices = np.empty(starts[-1], np.uint32)
    values = np.empty(starts[-1])
    ends = starts[:-1].copy()
    for entries, first in parts:
        append_rows(entries, first, ends, indices, values)
    return as_sparse(starts, indices, values)


class Encoded(NamedTuple):
    block: Block
    counts: Totals  # how many values of each column are "null" and "unseen"
    features: Sequence[Features]  # of each term, unless the batch was a matrix


class Encoder(NamedTuple):
    """Everything that turns a batch into a block."""

    schema: Schema
    spelling: Mapping[str, str]  # the source's name for each of the schema's columns
    rules: Rules
    targets: Targets | None = None
    scores: bool = False  # give each category's unseen values a feature, after all the others
    kept: Sequence[str] = ()  # further columns for the batches to hold
    profiled_share: float | None = None  # of the training rows; see `Profile`

    @property
    def columns(self) -> list[str]:
        labels = self.targets.columns if self.targets else []
        return list(dict.fromkeys([*self.spelling.values(), *labels, *self.kept]))

    def pieces(self, batch: Batch, most_bytes: int) -> Iterator[Batch]:
        """Cut a batch whose features would take far more room than it does."""
        growing = [term for term in self.schema.terms if term.expansion]
        if not growing or not isinstance(data := batch.data, pa.RecordBatch):
            yield batch
            return
        columns = (data.column(self.spelling[term.column]) for term in growing)
        size = sum(
            t.expansion * arrays.decoded_bytes(c) for t, c in zip(growing, columns, strict=True)
        )
        for start, stop in even_ranges(len(data), int(len(data) * 2 * most_bytes / (size + 1)) + 1):
            yield batch._replace(data=data[start:stop], first_row=batch.first_row + start)

    def _features(self, data: pa.RecordBatch) -> list[Features]:
        by_name, encoded = dict(zip(data.schema.names, data.columns, strict=True)), []
        for term in self.schema.terms:
            if (name := self.spelling.get(term.column, term.column)) in by_name:
                array = by_name[name]
            else:
                array = arrays.side_by_side([by_name[self.spelling[own]] for own in term.inputs])
            try:
                encoded.append(term.encode(array, self.rules))
            except CellError as error:
                raise error.in_column(name) from None
        return encoded

    def _slots(self, position: int, features: Features) -> ndarray:
        """Return the one feature that each row has of a term."""
        schema = self.schema
        term, own = schema.terms[position], schema.places[position].features
        if term.section is Section.BUCKETS:
            return (features.by_code + own.start).astype("u4").take(features.codes)
        slots = own.take(features.by_code).astype("u4")
        # In training only a row of no weight can be unseen, and any feature will do for it.
        unseen = schema.width + schema.level_terms.index(term) if self.scores else own[0]
        slots[features.by_code < 0] = unseen
        return slots.take(features.codes)

    def sparse_part(self, encoded: Mapping[int, Features]) -> Sparse | None:
        """Join the features of some terms, given by their positions."""
        places = self.schema.places
        parts = [(f.sparse, places[k].features.start) for k, f in encoded.items() if f.sparse]
        parts.sort(key=lambda part: part[1])
        if slots := [self._slots(k, f) for k, f in encoded.items() if f.codes is not None]:
            parts.append((_coded(slots), 0))
        return _joined(parts) if parts else None

    def _rows(self, batch: Batch) -> tuple[Rows, int, Sequence[Features]]:
        """Also returns the bytes that are ours."""
        data, schema = batch.data, self.schema
        if isinstance(data, Sparse):
            rows = Rows(None, data, len(data.starts) - 1, schema.width)
            return rows, _bytes_of(data) if batch.is_ours else 0, ()
        if isinstance(data, ndarray):
            fills = self.rules.nan_is_null and self.rules.seeks_nan
            if not (fills and len(schema.terms) == schema.width and arrays.has_nan(data)):
                return Rows.of_matrix(data), 0, ()
            data = columns_of(data, schema.columns)
        encoded = self._features(data)
        parts = [features.dense for features in encoded if features.dense is not None]
        parts += [features.indicators for features in encoded if features.indicators is not None]
        dense, owners, own_bytes = _dense(parts, data.num_rows, batch.is_ours)
        sparse = (
            self.sparse_part(dict(enumerate(encoded))) if schema.width > schema.n_dense else None
        )
        width = schema.width + len(schema.level_terms) * self.scores
        rows = Rows(dense, sparse, data.num_rows, width, owners)
        return rows, own_bytes + _bytes_of(sparse), encoded

    def labels(self, data: Any, span: slice) -> tuple[ndarray, ndarray]:
        return self.targets.read(data, span) if self.targets else (EMPTY, EMPTY)

    def encode(self, batch: Batch, source: Source) -> Encoded:
        try:
            rows, own_bytes, encoded = self._rows(batch)
            span = slice(batch.first_row, batch.first_row + rows.count)
            targets, weights = self.labels(batch.data, span)
            groups = self.targets.read_groups(batch.data) if self.targets else None
        except CellError as error:
            raise source.locate(error, batch.first_row) from None
        if self.targets and (self.targets.columns or self.targets.class_factors is not None):
            own_bytes += targets.nbytes + weights.nbytes + (0 if groups is None else groups.nbytes)
        counts = Totals()
        for term, features in zip(self.schema.terms, encoded, strict=False):
            if features.nulls or features.unseen:
                counts[term.column, "null"] = features.nulls
                counts[term.column, "unseen"] = features.unseen
        block = Block(rows, targets, weights, batch.first_row, own_bytes, groups)
        return Encoded(block, counts, encoded)

    def require_finite(self, block: Block, source: Source) -> None:
        """Raise for the first NaN or inf in the block, by its place."""
        if found := block.rows.first_non_finite():
            row, feature, value = found
            labels, name = getattr(source, "labels", None), self.schema.feature_name(feature)
            name = str(labels[feature]) if labels else self.spelling.get(name, name)
            raise source.locate(CellError(non_finite_problem(value), row, name), block.first_row)
