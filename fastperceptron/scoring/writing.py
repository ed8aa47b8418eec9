"""Streaming scores to Parquet."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy import ndarray

from ..atomic import replacing
from ..data.block import Block
from ..data.buffers import from_numpy
from ..data.names import listing
from ..data.reader import Plan, Reader
from ..data.sources.base import Batch, Source, rebatch
from ..errors import DataError
from ..functions import sigmoid
from .model import LOGISTIC, Model, winners
from .predict import map_scores

_ROW_GROUP_BYTES = 2**23


def refuse_input(path: str | os.PathLike[str], source: Source) -> None:
    target = Path(path).expanduser().resolve()
    if not target.exists():
        return
    files = (Path(file).resolve() for file in source.local_paths)
    is_read = any(file.samefile(target) or target in file.parents for file in files)
    if is_read or (source.query and target.name in source.query()):
        raise DataError(f"{os.fspath(path)!r} is an input, and will not be overwritten")


def _writable(kind: pa.DataType) -> pa.DataType:
    """The Parquet writer cannot take polars' dictionaries of string views."""
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return pa.dictionary(kind.index_type, pa.large_string(), kind.ordered)
    return kind


class ScoreWriter:
    """Writes the kept columns, then prediction, score and the logistic model's probabilities."""

    def __init__(self, model: Model, source: Source, kept: list[str]) -> None:
        self.model, self.kept = model, kept
        self._labels = None if model.classes is None else from_numpy(model.classes)
        names = ["score"]
        if model.kind == LOGISTIC and model.classes is not None:
            names += ["probability"]
            names += [f"probability_{c}" for c in model.classes.tolist() if len(model.classes) > 2]
        if clash := {"prediction", *names}.intersection(kept):
            raise DataError(f"keep has {listing(clash)}, which is also a column of the scores")
        self.schema = pa.schema(
            [(name, _writable(source.schema.field(name).type)) for name in kept]
            + [("prediction", pa.float64() if self._labels is None else self._labels.type)]
            + [(name, pa.float64()) for name in names]
        )

    def _batch(self, batch: Batch, block: Block, scores: ndarray) -> pa.RecordBatch:
        start, count = block.first_row - batch.first_row, block.rows.count
        arrays = [
            batch.data.column(name).slice(start, count).cast(self.schema.field(name).type)
            for name in self.kept
        ]
        values = [scores[0] if len(scores) == 1 else scores.max(axis=0)]
        if self._labels is None:
            values *= 2
        else:
            arrays.append(self._labels.take(from_numpy(winners(scores))))
        if self.model.kind == LOGISTIC and len(scores) == 1:
            values.append(sigmoid(scores[0]))
        elif self.model.kind == LOGISTIC:
            shares = np.empty(scores.shape)
            self.model.write_probabilities(scores, shares.T)
            values += [shares.max(axis=0), *shares]
        return pa.record_batch([*arrays, *map(from_numpy, values)], self.schema)

    def write(
        self,
        path: str | os.PathLike[str],
        source: Source,
        plan: Plan,
        partitions: Sequence[int] | None = None,
    ) -> int:
        """Return the number of rows written."""
        # Scores neither repeat nor compress, and trying costs more than writing them.
        repeating = [f.name for f in self.schema if not pa.types.is_floating(f.type)]
        options = {"use_dictionary": repeating, "write_page_checksum": True}
        batches = map_scores(self.model.weights, source, plan, self._batch, partitions)
        rows = 0
        with (
            replacing(path) as draft,
            pq.ParquetWriter(draft, self.schema, **options) as writer,
            closing(batches),
        ):
            for batch in rebatch(batches, _ROW_GROUP_BYTES):
                writer.write_batch(batch)
                rows += batch.num_rows
        return rows

    def write_parts(self, folder: Path, reader: Reader, shard: int, plan: Plan) -> int:
        """Write a file for each of a shard's partitions. The names sort in row order."""
        return sum(
            self.write(folder / f"part-{shard:06}-{k:06}.parquet", reader.source, plan, [partition])
            for k, partition in enumerate(reader.partitions)
        )
