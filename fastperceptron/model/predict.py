"""Scoring any source, a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.encoder import Encoded, Encoder
from ..data.matching import is_the_matrix, match, with_targets
from ..data.reader import Executor, Reader
from ..data.rows import Rows, score_rounding
from ..data.session import Session
from ..errors import CellError, DataError
from ..features.parsing import Reading
from ..features.targets import Targets
from ..layouts.products import TILE_ROWS
from ..names import Names, as_list
from ..runtime.resources import Resources
from ..runtime.threads import Totals, chain_in_order
from ..sources.base import Batch, Partition, Source
from ..sources.matrix import MatrixSource, is_frame, plain_matrix
from .drift import warn_of_drift
from .linear import LinearModel

Result = TypeVar("Result")
Write = Callable[[ndarray, ndarray], None]

_SCORES_AT_ONCE = 2**16  # they stay in the cache until they are used
_FEW_VALUES = 2**16  # for which setting up a source would outlast the work


class Scored(NamedTuple):
    """Some rows of a batch, with their scores as (outputs, rows)."""

    batch: Batch
    encoded: Encoded  # the whole batch
    block: Block
    scores: ndarray

    @property
    def span(self) -> slice:
        start = self.block.first_row - self.batch.first_row
        return slice(start, start + self.block.rows.count)


class Scoring(NamedTuple):
    """A source that has been matched to a model."""

    source: Source
    executor: Executor
    encoder: Encoder


def open_for_scoring(
    session: Session, model: LinearModel, X: Any, targets: Targets | None = None, keep: Any = None
) -> Scoring:
    labels = (targets.y, targets.sample_weight) if targets else ()
    names = [*model.schema.expected_names, *(n for n in as_list(keep) if isinstance(n, str))]
    source, kept = session.open(X, names, labels), []
    if as_list(keep):
        if isinstance(source, MatrixSource):
            if source.frame is None:
                raise DataError("keep= names columns, but X is a matrix with no names")
            source = source.as_table()
        kept = Names(source.schema.names).find_all(keep, "in keep")
    if targets:
        source, targets = with_targets(source, targets)
    source, schema, spelling = match(
        model.schema, source, targets.columns if targets else [], model.kind, kept
    )
    readings = dict.fromkeys(kept, Reading.VALUE)
    for term in schema.column_terms if spelling else ():
        if spelling[term.column] not in kept or term.holds_text:
            readings[spelling[term.column]] = term.reading
    source = source.typed(readings | (targets.readings if targets else {}), spelling.values())
    encoder = Encoder(schema, spelling, schema.rules(source.nan_is_null), targets, True, kept)
    return Scoring(source, session.connect(source, encoder.columns), encoder)


def _score_batch(
    weights: ndarray, rounding: float, encoder: Encoder, source: Source, size: int, batch: Batch
) -> Iterator[Scored]:
    """A NaN that stands for a null is sought only once it has spoilt a score."""
    has_sought = not encoder.rules.nan_is_null
    encoded = encoder._replace(rules=encoder.rules._replace(seeks_nan=False)).encode(batch, source)
    for start in range(0, encoded.block.rows.count, size):
        piece = encoded.block.slice(start, start + size)
        if (scores := piece.rows.defined_scores(weights, rounding)) is None and not has_sought:
            has_sought, encoded = True, encoder.encode(batch, source)
            piece = encoded.block.slice(start, start + size)
            scores = piece.rows.defined_scores(weights, rounding)
        if scores is None:
            encoder.require_finite(piece, source)
            row = np.isfinite(piece.rows.scores(weights)).all(axis=0).argmin()
            raise source.locate(CellError("the score overflows float64", row), piece.first_row)
        yield Scored(batch, encoded, piece, scores)


def for_each_score(
    reader: Reader,
    encoder: Encoder,
    weights: ndarray,
    finish: Callable[[Scored], Result],
    consume: Callable[[Iterator[Result]], Any],
    result_columns: int = 1,
    partitions: Sequence[Partition] | None = None,
) -> tuple[Any, Totals]:
    """Give `consume` each result of `finish`, in row order.

    Returns its result, and the counts of rows and of null and unseen values.
    """
    source, counts, rounding = reader.source, Totals(), score_rounding(weights)
    most_rows = max(2 * source.resources.batch_bytes // (8 * result_columns), 16)
    size = min(max(_SCORES_AT_ONCE // len(weights), TILE_ROWS), most_rows)

    def score(partition: Partition) -> Iterator[tuple[list[Result], Totals]]:
        for whole in source.read(partition, encoder.columns, in_order=True):
            for batch in encoder.pieces(whole, source.resources.batch_bytes):
                results: list[Result] = []
                rows = 0
                for scored in _score_batch(weights, rounding, encoder, source, size, batch):
                    if rows >= most_rows:
                        yield results, Totals()
                        results, rows = [], 0
                    results.append(finish(scored))
                    rows += scored.block.rows.count
                yield results, scored.encoded.counts + Totals(rows=scored.encoded.block.rows.count)

    def counted(results: list[Result], own: Totals) -> list[Result]:
        nonlocal counts
        counts += own
        return results

    with closing(chain_in_order(score, partitions or reader.partitions, reader.threads)) as batches:
        return consume(chain.from_iterable(counted(*batch) for batch in batches)), counts


def _few_scores(model: LinearModel, X: Any) -> ndarray | None:
    """Score a small, clean matrix directly. None leaves it to the general path, which explains."""
    matrix = plain_matrix(X)
    if type(matrix) is not ndarray or not 0 < matrix.size <= _FEW_VALUES:
        return None
    if not is_the_matrix(model.schema, matrix.shape[1], X.columns.tolist() if is_frame(X) else ()):
        return None
    return Rows.of_matrix(matrix).defined_scores(
        model.scoring_weights, score_rounding(model.weights)
    )


def collect(
    model: LinearModel,
    X: Any,
    resources: Callable[[], Resources],
    write: Write,
    shape: tuple[int, ...] = (),
    dtype: Any = float,
) -> ndarray:
    """Return what `write` makes of the scores, as one array with `shape` for each row."""
    if (scores := _few_scores(model, X)) is not None:
        write(scores, out := np.empty((scores.shape[1], *shape), dtype))
        return out
    with Session(resources()) as session:
        source, reader, encoder = open_for_scoring(session, model, X)
        whole = np.empty((source.n_rows or 0, *shape), dtype)

        def finish(scored: Scored) -> ndarray:
            start, count = scored.block.first_row, scored.block.rows.count
            out = (
                whole[start : start + count] if source.n_rows else np.empty((count, *shape), dtype)
            )
            write(scored.scores, out)
            return out

        assert isinstance(reader, Reader)
        parts, counts = for_each_score(reader, encoder, model.scoring_weights, finish, list)
    warn_of_drift(encoder.schema, counts)
    return whole if source.n_rows else np.concatenate([whole, *parts])
