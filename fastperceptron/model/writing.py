"""Streaming scores to a file, in the format that its name gives."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..data.encoder import Encoder
from ..data.reader import Reader
from ..data.session import Session
from ..errors import DataError
from ..features import arrays
from ..features.arrays import from_numpy
from ..names import listing
from ..runtime.atomic import new_folder, replacing
from ..runtime.locations import Location, file_name, inside, shown, size_of
from ..runtime.threads import Totals
from ..sources import formats
from ..sources.base import Partition, Source, even_ranges, rebatch
from ..sources.guard import refuse_to_replace
from ..sources.opening import open_files
from .drift import warn_of_drift
from .explanation import BASELINE, Explainer
from .fitted import Fitted
from .linear import LinearModel, winners
from .predict import Scored, for_each_score, open_for_scoring

_SCORE_COLUMNS = "prediction", "score"


def _holds_scores(schema: pa.Schema) -> bool:
    names = [name for name in schema.names if not name.startswith("probability")]
    if names[-1:] == [BASELINE] and "score" in names:  # the shares follow
        names = names[: names.index("score") + 1]
    return tuple(names[-2:]) == _SCORE_COLUMNS


def _refuse_to_lose_data(path: Location, source: Source) -> None:
    refuse_to_replace(path, source.addresses or ())
    if source.addresses is not None or not size_of(path):
        return
    with suppress(DataError):  # it is no table, so it is no file of scores either
        could_be_input = set(_SCORE_COLUMNS) <= set(source.schema.names)
        if not could_be_input and _holds_scores(
            open_files([path], source.resources, _SCORE_COLUMNS).schema
        ):
            return
    raise DataError(
        f"{shown(path)} exists, and nothing shows whether it is an input of this query or "
        "stream, so it will not be overwritten: delete it, or choose another path"
    )


def _writable(kind: pa.DataType, file_format: str) -> pa.DataType:
    if pa.types.is_null(kind) or pa.types.is_string_view(arrays.value_type(kind)):
        is_coded = pa.types.is_dictionary(kind) and file_format == formats.PARQUET
        return pa.dictionary(kind.index_type, pa.large_string()) if is_coded else pa.large_string()
    # Only Parquet lets each batch have a dictionary of its own.
    return (
        kind.value_type if pa.types.is_dictionary(kind) and file_format != formats.PARQUET else kind
    )


@contextmanager
def _writer(draft: Path, name: str, schema: pa.Schema) -> Iterator[Any]:
    with ExitStack() as files:
        if formats.by_name(name) == formats.CSV:
            from pyarrow import csv

            sink = files.enter_context(pa.output_stream(draft, compression=formats.codec_of(name)))
            options = csv.WriteOptions(delimiter="," if formats.ending(name) == "csv" else "\t")
            yield files.enter_context(csv.CSVWriter(sink, schema, write_options=options))
        elif formats.by_name(name) == formats.IPC:
            start = pa.ipc.new_stream if formats.ending(name) == "arrows" else pa.ipc.new_file
            yield files.enter_context(start(os.fspath(draft), schema))
        else:
            import pyarrow.parquet as pq

            # Scores neither repeat nor compress, and trying costs more than writing them.
            repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
            options = {"use_dictionary": repeating, "write_page_checksum": True}
            yield files.enter_context(pq.ParquetWriter(draft, schema, **options))


class _Output(NamedTuple):
    """The kept columns, then prediction, score, the logistic model's probabilities and shares."""

    model: LinearModel
    kept: Sequence[str]
    schema: pa.Schema
    explainer: Explainer | None

    @classmethod
    def of(
        cls, fitted: Fitted, source: Source, encoder: Encoder, name: str, explains: bool
    ) -> "_Output":
        model, kept, explainer = fitted.model, encoder.kept, None
        classes = [] if model.classes is None else model.classes.tolist()
        names = ["score", *["probability"] * model.has_probabilities]
        names += [
            f"probability_{c}" for c in classes if model.has_probabilities and len(classes) > 2
        ]
        if explains:
            explainer = Explainer.of(fitted, encoder, {*kept, "prediction", *names})
            names += explainer.names
        if clash := {"prediction", *names}.intersection(kept):
            raise DataError(f"keep has {listing(clash)}, which is also a column of the scores")
        file_format = formats.by_name(name) or formats.PARQUET
        types = {own: _writable(source.schema.field(own).type, file_format) for own in kept}
        if file_format == formats.CSV and (nested := [n for n, t in types.items() if t.num_fields]):
            raise DataError(f"a CSV file cannot hold the nested column {listing(nested)}")
        types["prediction"] = (
            pa.float64() if model.classes is None else from_numpy(model.classes).type
        )
        return cls(model, kept, pa.schema(types | dict.fromkeys(names, pa.float64())), explainer)

    def _batch(self, scored: Scored) -> pa.RecordBatch:
        model, scores, count = self.model, scored.scores, scored.block.rows.count
        columns = [scored.batch.data.column(name)[scored.span] for name in self.kept]
        values = [scores[0] if len(scores) == 1 else scores.max(axis=0)]
        if model.classes is None:
            model.write_predictions(scores, predicted := np.empty(count))
            values.insert(0, predicted)
        else:
            columns.append(from_numpy(model.classes).take(from_numpy(winners(scores))))
        if model.classes is not None and model.loss is not None:
            model.loss.link(scores, shares := np.empty((count, len(model.classes))))
            values += [shares[:, 1]] if len(scores) == 1 else [shares.max(axis=1), *shares.T]
        columns += map(from_numpy, values)
        columns += self.explainer.columns(scored) if self.explainer else []
        return pa.record_batch(columns, self.schema.names)

    def _cast(self, batch: pa.RecordBatch, most_bytes: int) -> Iterator[pa.RecordBatch]:
        """Repeated text comes as a dictionary, and is spelled out only a row group at a time."""
        size = sum(map(arrays.decoded_bytes, batch.columns[: len(self.kept)]))
        for start, stop in even_ranges(len(batch), len(batch) * most_bytes // (size + 1) + 1):
            piece = batch[start:stop]
            yield piece if piece.schema.equals(self.schema) else piece.cast(self.schema)

    def write(
        self,
        reader: Reader,
        encoder: Encoder,
        path: Location,
        partitions: Sequence[Partition] | None = None,
    ) -> Totals:
        def consume(batches: Iterator[pa.RecordBatch]) -> None:
            size = reader.source.resources.batch_bytes
            pieces = (piece for batch in batches for piece in self._cast(batch, size))
            for batch in rebatch(pieces, size):
                writer.write_batch(batch)

        weights = self.model.scoring_weights
        with replacing(path) as draft, _writer(draft, file_name(path), self.schema) as writer:
            given = weights, self._batch, consume, len(self.schema), partitions
            return for_each_score(reader, encoder, *given)[1]


def _write_parts(
    reader: Reader, encoder: Encoder, output: _Output, folder: Location, ending: str
) -> Totals:
    """Write a file for each of a shard's partitions. The names sort in row order."""
    counts = Totals()
    for part in reader.partitions:
        counts += output.write(
            reader, encoder, inside(folder, f"part-{part.first_row:015}.{ending}"), [part]
        )
    return counts


def write_scores(
    session: Session, fitted: Fitted, X: Any, path: Any, keep: Any, explains: bool
) -> int:
    """Return the number of rows written."""
    name = file_name(path)
    source, executor, encoder = open_for_scoring(session, fitted.model, X, keep=keep)
    _refuse_to_lose_data(path, source)
    output = _Output.of(fitted, source, encoder, name, explains)
    if isinstance(executor, Reader):
        counts = output.write(executor, encoder, path)
    else:
        ending = formats.ending(name) if formats.by_name(name) else "parquet"
        with new_folder(path) as folder:
            counts = (
                executor.run(_write_parts, encoder, output, folder, ending)
                if executor.n_rows
                else Totals()
            )
    warn_of_drift(encoder.schema, counts)
    return counts.get("rows", 0)
