"""From the arguments of `fit` to a dataset."""

import dataclasses
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import DataError
from . import limits
from .arrow import Kind
from .dataset import Dataset
from .encoder import Encoder
from .encoding import Encoding, NumberColumn
from .labels import Tally
from .matching import as_table, match
from .names import Names
from .planning import ColumnOptions, Planner, with_new_levels
from .reader import Executor, Plan, Reader
from .sources.base import Batch, Source
from .sources.matrix import MatrixSource
from .supervision import Supervision
from .survey import FIRST_LOOK_LEVELS, Request, Shape, Survey

Connect = Callable[[Source, list[str]], Executor]

_MOST_IN_ONE_BLOCK = 2**23  # entries. The sequential solvers may copy such a block whole


class Known(NamedTuple):
    """What a fitted model fixes about further data."""

    encoding: Encoding
    model_name: str
    grows: bool  # new categories get features


def supervise(source: Source, supervision: Supervision) -> None:
    """Resolve the names of the label and weight columns, or check their arrays."""
    if supervision.y is None:
        raise DataError("this call requires y to be passed, but the target y is None")
    for name, role in (("y", "the label"), ("sample_weight", "the sample weight")):
        given = getattr(supervision, name)
        if name == "sample_weight" and isinstance(given, float | int) and source.n_rows:
            supervision.sample_weight = np.full(source.n_rows, float(given))
        elif isinstance(given, str | int):
            if isinstance(source, MatrixSource):
                raise DataError(f"{name}={given!r} names a column, but X is a matrix with no names")
            setattr(supervision, name, Names(source.schema.names).find(given, role))
    supervision.check_arrays(source.resources)
    if source.n_rows is not None:
        supervision.check_length(source.n_rows)


def require_rows(n_rows: int | None) -> None:
    if n_rows == 0:
        raise DataError("the data has no rows: found 0 sample(s), and at least 1 is required")


def prepare(
    source: Source,
    supervision: Supervision,
    options: ColumnOptions,
    class_factors: Callable[[Tally], ndarray] | None,
    cleanup: ExitStack,
    known: Known | None = None,
    connect: Connect = Reader,
) -> tuple[Dataset, Encoding]:
    """Survey the source. Temporary files last until `cleanup` closes."""
    require_rows(source.n_rows)
    if not known and isinstance(source, MatrixSource) and options.needs_table:
        source = as_table(source)
    supervise(source, supervision)
    planner = None
    if known:
        source, encoder = match(known.encoding, source, supervision.columns, known.model_name)
    elif isinstance(source, MatrixSource):
        encoder = Encoder(Encoding(source.width, missing=options.missing), {}, nan_is_null=False)
    else:
        planner = Planner(source, options, supervision.columns)
    if isinstance(source, MatrixSource):
        dataset = _matrix_dataset(source, encoder, supervision, connect)
        encoding = encoder.encoding
    else:
        features = planner.columns if planner else list(encoder.spelling.values())
        columns = list(dict.fromkeys([*features, *supervision.columns]))
        source.select(columns)
        source = source.replayable(columns)
        cleanup.callback(source.close)
        executor = connect(source, columns)
        require_rows(source.n_rows)
        supervision.check_length(source.n_rows or 0)
        if planner:
            encoder, survey = _first_survey(source, planner, supervision, executor)
        else:
            encoder, survey = _later_survey(
                encoder, bool(known and known.grows), supervision, executor
            )
        dataset = _table_dataset(source, encoder, survey, supervision, executor)
        encoding = known.encoding if known and known.encoding.is_matrix else encoder.encoding
    _weigh_classes(dataset, supervision, class_factors)
    _settle_small(dataset)
    return dataset, encoding


def _matrix_dataset(
    source: MatrixSource, encoder: Encoder, supervision: Supervision, connect: Connect
) -> Dataset:
    n_rows, width = source.n_rows, source.width
    n_dense, entries = (0, source.matrix.nnz / n_rows) if source.is_sparse else (width, width)
    tally, plan = supervision.tally(None, slice(0, n_rows)), Plan(encoder, supervision)
    return Dataset(n_rows, width, n_dense, width, entries, tally, [], connect(source, []), plan)


def _survey(
    kinds: dict[str, Kind],
    nan_is_null: bool,
    supervision: Supervision,
    executor: Executor,
    most_levels: int = FIRST_LOOK_LEVELS,
) -> Survey:
    labels = supervision if supervision.columns else None
    request = Request(kinds, nan_is_null, labels, most_levels=most_levels)
    survey = executor.survey(request) if request.columns else Survey()
    if not supervision.columns:
        survey.tally = supervision.tally(None, slice(0, len(supervision.y)))
    return survey


def _first_survey(
    source: Source, planner: Planner, supervision: Supervision, executor: Executor
) -> tuple[Encoder, Survey]:
    nan_is_null = source.nan_is_null or planner.options.missing == "impute"
    kinds = planner.kinds
    if not nan_is_null:
        numbers = [name for name, kind in kinds.items() if kind is Kind.NUMBER]
        plain = set(numbers) - set(source.worth_surveying(numbers))
        kinds = {name: kind for name, kind in kinds.items() if name not in plain}
    survey = _survey(kinds, nan_is_null, supervision, executor)
    encoding = planner.encoding(survey, source.n_rows or 0, nan_is_null, executor.survey)
    spelling = {name: name for name in encoding.columns}
    return Encoder(encoding, spelling, nan_is_null, surveyed=True), survey


def _later_survey(
    encoder: Encoder, grows: bool, supervision: Supervision, executor: Executor
) -> tuple[Encoder, Survey]:
    encoding, spelling = encoder.encoding, encoder.spelling
    kinds = {spelling[column.name]: Kind.TEXT for column in encoding.categories if grows}
    survey = _survey(kinds, encoder.nan_is_null, supervision, executor, limits.MAX_CATEGORIES)
    if kinds:
        encoder = Encoder(
            with_new_levels(encoding, survey, spelling), spelling, encoder.nan_is_null
        )
    return encoder, survey


def _table_dataset(
    source: Source, encoder: Encoder, survey: Survey, supervision: Supervision, executor: Executor
) -> Dataset:
    encoding, n_rows = encoder.encoding, source.n_rows or 0
    assert survey.tally is not None
    if supervision.classifies:
        supervision.classes = survey.tally.classes
    entries: float = encoding.n_dense + len(encoding.categories) + len(encoding.hashed)
    for vector in encoding.vectors:
        shape = survey.findings.get((Shape, vector.name))
        entries += shape.entries / n_rows if shape else min(vector.width, 64)
    first_levels = [column.slots[0] for column in encoding.categories]
    plan = Plan(encoder, supervision, encoding.lacks_means)
    sizes = n_rows, encoding.width, encoding.n_dense, encoding.n_numeric, entries
    return Dataset(*sizes, survey.tally, first_levels, executor, plan)


def _weigh_classes(
    dataset: Dataset, supervision: Supervision, class_factors: Callable[[Tally], ndarray] | None
) -> None:
    classes, weights, counts, _ = dataset.tally
    if class_factors is not None:
        factors = supervision.class_weights = class_factors(dataset.tally)
        dataset.tally = Tally(classes, weights * factors, counts * (factors > 0))
    if not 0 < dataset.total_weight < np.inf:
        raise DataError("the sample weights are all zero, or too large to add up")


def _settle_small(dataset: Dataset) -> None:
    """Data that is one block skips the machinery of reading on every pass."""
    reader = dataset.executor
    if not isinstance(reader, Reader):
        return
    if dataset.n_rows * (dataset.row_entries + 4) >= 2**17:
        dataset.threads = reader.source.resources.threads
    room = min(max(reader.source.resources.capacity // 16, 2**19), _MOST_IN_ONE_BLOCK)
    if dataset.n_rows * dataset.row_entries > room:
        return
    assert dataset.plan is not None
    source = reader.source
    rows = source.whole() if isinstance(source, MatrixSource) else None
    if rows and rows.by_columns:  # so that epochs turn the columns into rows only once
        dataset.block = dataset.plan.block(Batch(rows, 0), source)
    elif len(reader.partitions) == 1:
        blocks = list(reader.blocks(dataset.plan, 0))
        dataset.block = None if blocks[1:] else blocks[0]


def with_means(encoding: Encoding, dataset: Dataset) -> Encoding:
    """Fill in the means of columns that had no nulls, for the nulls that scoring may meet."""
    if encoding.is_matrix or not (dataset.executor and dataset.plan and dataset.plan.sums_columns):
        return encoding
    means = iter((dataset.executor.column_sums(dataset.plan) / dataset.n_rows).tolist())
    numbers = []
    for column in encoding.numbers:
        pairs = [(known, next(means)) for known in column.means]
        filled = [mean if known is None and math.isfinite(mean) else known for known, mean in pairs]
        numbers.append(
            NumberColumn(column.name, column.width, filled, column.flagged, column.is_time)
        )
    return dataclasses.replace(encoding, numbers=numbers)
