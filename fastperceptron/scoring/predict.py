"""Scoring any source, a block at a time."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from ..data.arrow import CellError
from ..data.block import Block
from ..data.encoder import Encoder
from ..data.frames import matching_view
from ..data.matching import match
from ..data.names import Names
from ..data.prepare import supervise
from ..data.reader import Plan
from ..data.resources import Resources
from ..data.small import small_rows
from ..data.sources import open_source
from ..data.sources.base import Batch, Source
from ..data.sources.matrix import MatrixSource
from ..data.supervision import Supervision
from ..data.threads import chain_in_order
from ..errors import DataError
from .model import Model

Result = TypeVar("Result")
Write = Callable[[ndarray, ndarray], None]

_SCORES_AT_ONCE = 2**16


def plan_scoring(
    model: Model, source: Source, supervision: Supervision | None = None, keep: Any = None
) -> tuple[Source, Plan, list[str]]:
    """Match the model to the source, and select what is needed. Also returns the kept columns."""
    kept: list[str] = []
    if keep is not None and len(keep):
        if isinstance(source, MatrixSource):
            raise DataError("keep= names columns, but X is a matrix with no names")
        kept = Names(source.schema.names).find_all(keep, "in keep")
    if supervision:
        supervise(source, supervision)
    reserved = supervision.columns if supervision else []
    source, encoder = match(model.encoding, source, reserved, model.kind, kept)
    plan = Plan(encoder, supervision, extra_columns=kept)
    source.select(plan.columns)
    return source, plan, kept


def map_scores(
    weights: ndarray,
    source: Source,
    plan: Plan,
    finish: Callable[[Batch, Block, ndarray], Result],
    partitions: Sequence[int] | None = None,
) -> Generator[Result, None, None]:
    """Yield `finish(batch, block, scores)` in row order. The block may be a part of the batch."""

    # A NaN that stands for a null spoils its score. Only then is it worth a search.
    encoder, size = plan.encoder, _SCORES_AT_ONCE // len(weights)
    hopeful = plan._replace(
        encoder=Encoder(encoder.encoding, encoder.spelling, encoder.nan_is_null, True)
    )

    def score(partition: int) -> Iterator[Result]:
        for batch in source.read(partition, plan.columns):
            block, searched = hopeful.block(batch, source), not encoder.nan_is_null
            for start in range(0, block.rows.count, size):
                piece = block.slice(start, start + size)
                scores = piece.rows.finite_scores(weights)
                if scores is None and not searched:
                    block, searched = plan.block(batch, source), True
                    piece = block.slice(start, start + size)
                    scores = piece.rows.finite_scores(weights)
                if scores is None:
                    plan.require_finite(piece, source)
                    row = np.isfinite(piece.rows.scores(weights)).all(axis=0).argmin()
                    raise source.locate(
                        CellError("the score overflows float64", row), piece.first_row
                    )
                yield finish(batch, piece, scores)

    source.is_read_in_order = True
    every = range(source.n_partitions) if partitions is None else partitions
    return chain_in_order(score, every, source.threads)


def quick_scores(model: Model, data: Any) -> ndarray | None:
    """Score a small, clean batch directly. None means that it needs the full treatment."""
    rows = small_rows(data, model.encoding)
    return None if rows is None else rows.finite_scores(model.weights)


def collect(
    model: Model, data: Any, resources: Resources, write: Write, allocate: Callable[[int], ndarray]
) -> ndarray:
    if (matrix := matching_view(data, model.encoding)) is not None:
        with suppress(DataError):  # a frame's NaN is filled in, and its errors name columns
            return _collect(model, open_source(matrix, resources), write, allocate)
    return _collect(model, open_source(data, resources), write, allocate)


def _collect(
    model: Model, source: Source, write: Write, allocate: Callable[[int], ndarray]
) -> ndarray:
    source, plan, _ = plan_scoring(model, source)
    whole = None if source.n_rows is None else allocate(source.n_rows)

    def finish(batch: Batch, block: Block, scores: ndarray) -> ndarray:
        start, count = block.first_row, block.rows.count
        out = allocate(count) if whole is None else whole[start : start + count]
        write(scores, out)
        return out

    with closing(map_scores(model.weights, source, plan, finish)) as results:
        parts = list(results)
    return np.concatenate([allocate(0), *parts]) if whole is None else whole
