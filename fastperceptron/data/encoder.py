"""Applying a schema to batches. Numeric columns with no nulls are not copied."""

from collections.abc import Mapping, Sequence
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
from ..layouts.storage import (
    COLUMN_KINDS,
    EMPTY,
    Sparse,
    as_columns,
    as_sparse,
    from_scipy,
    in_row_order,
    to_scipy,
)
from ..runtime.threads import Totals
from ..sources.base import Batch, Source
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


def _sparse(schema: Schema, encoded: Sequence[Features], scores: bool) -> Sparse | None:
    parts, slots, unseen = [], [], schema.width
    for term, place, features in zip(schema.terms, schema.places, encoded, strict=True):
        if term.section is Section.SPARSE:
            starts, indices, values = features.sparse
            parts.append(as_sparse(starts, indices + place.features.start, values))
        elif term.section is Section.BUCKETS:
            slots.append(
                (features.by_code + place.features.start).astype("u4").take(features.codes)
            )
        elif term.section is Section.LEVELS:
            positions = place.features.take(features.by_code).astype("u4")
            # In training only a row of no weight can be unseen, and any feature will do for it.
            positions[features.by_code < 0] = unseen if scores else place.features[0]
            slots.append(positions.take(features.codes))
            unseen += 1
    if slots:
        table = np.stack(slots, axis=1)
        starts = np.arange(0, table.size + 1, len(slots), dtype=np.uint32)
        parts.append(as_sparse(starts, table.ravel(), None))
    if len(parts) <= 1:
        return parts[0] if parts else None
    matrices = [to_scipy(part, unseen) for part in parts]
    return from_scipy(sum(matrices[1:], matrices[0]).sorted_indices())


class Encoder(NamedTuple):
    """Everything that turns a batch into a block."""

    schema: Schema
    spelling: Mapping[str, str]  # the source's name for each of the schema's columns
    rules: Rules
    targets: Targets | None = None
    scores: bool = False  # give each category's unseen values a feature, after all the others
    kept: Sequence[str] = ()  # further columns for the batches to hold

    @property
    def columns(self) -> list[str]:
        labels = self.targets.columns if self.targets else []
        return list(dict.fromkeys([*self.spelling.values(), *labels, *self.kept]))

    def _features(self, data: pa.RecordBatch) -> list[Features]:
        by_name, encoded = dict(zip(data.schema.names, data.columns, strict=True)), []
        for term in self.schema.terms:
            name = self.spelling.get(term.column, term.column)
            try:
                encoded.append(term.encode(by_name[name], self.rules))
            except CellError as error:
                raise error.in_column(name) from None
        return encoded

    def _rows(self, batch: Batch) -> tuple[Rows, int, Totals]:
        """Also returns the bytes that are ours, and the counts of null and unseen values."""
        data, schema = batch.data, self.schema
        if isinstance(data, Sparse):
            rows = Rows(None, data, len(data.starts) - 1, schema.width)
            return rows, _bytes_of(data) if batch.is_ours else 0, Totals()
        if isinstance(data, ndarray):
            fills = self.rules.nan_is_null and self.rules.seeks_nan
            if not (fills and len(schema.terms) == schema.width and arrays.has_nan(data)):
                return Rows.of_matrix(data), 0, Totals()
            data = columns_of(data, schema.columns)
        encoded, counts = self._features(data), Totals()
        parts = [features.dense for features in encoded if features.dense is not None]
        parts += [features.indicators for features in encoded if features.indicators is not None]
        dense, owners, own_bytes = _dense(parts, data.num_rows, batch.is_ours)
        sparse = _sparse(schema, encoded, self.scores) if schema.width > schema.n_dense else None
        for column, features in zip(schema.columns, encoded, strict=True):
            if features.nulls or features.unseen:
                counts.update(
                    {(column, "null"): features.nulls, (column, "unseen"): features.unseen}
                )
        width = schema.width + len(schema.level_terms) * self.scores
        rows = Rows(dense, sparse, data.num_rows, width, owners)
        return rows, own_bytes + _bytes_of(sparse), counts

    def labels(self, data: Any, span: slice) -> tuple[ndarray, ndarray]:
        return self.targets.read(data, span) if self.targets else (EMPTY, EMPTY)

    def encode(self, batch: Batch, source: Source) -> tuple[Block, Totals]:
        """Also returns how many values of each column are "null" and "unseen"."""
        try:
            rows, own_bytes, counts = self._rows(batch)
            span = slice(batch.first_row, batch.first_row + rows.count)
            targets, weights = self.labels(batch.data, span)
        except CellError as error:
            raise source.locate(error, batch.first_row) from None
        if self.targets and (self.targets.columns or self.targets.class_factors is not None):
            own_bytes += targets.nbytes + weights.nbytes
        return Block(rows, targets, weights, batch.first_row, own_bytes), counts

    def require_finite(self, block: Block, source: Source) -> None:
        """Raise for the first NaN or inf in the block, by its place."""
        if found := block.rows.first_non_finite():
            row, feature, value = found
            labels, name = getattr(source, "labels", None), self.schema.feature_name(feature)
            name = str(labels[feature]) if labels else self.spelling.get(name, name)
            raise source.locate(CellError(non_finite_problem(value), row, name), block.first_row)
