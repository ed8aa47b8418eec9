"""The survey: from a source and the user's options to a schema, and a tally of the labels."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .. import limits
from ..errors import CellError, DataError
from ..features import arrays, choosing, class_weights, growth
from ..features.category import NumericTextError
from ..features.choosing import ColumnOptions
from ..features.cross import Cross, cross_of
from ..features.kinds import kind_for
from ..features.labels import Tally, warn_of_lookalikes
from ..features.schema import Schema
from ..features.targets import Targets
from ..features.term import Column, LeftOut, Rules, Surveyed, Term
from ..runtime.threads import Totals
from ..sources.base import INDEX_PREFIX, Readings, Source
from ..sources.matrix import MatrixSource
from .encoder import Encoder
from .matching import match, with_targets
from .profile import profiled_share
from .reader import Executor, Reader
from .request import Findings, Request
from .session import Session

_FINDINGS_SHARE = 1 / 64  # of the memory limit, for the distinct values that one thread counts


class Survey(NamedTuple):
    source: Source
    executor: Executor
    encoder: Encoder
    tally: Tally
    schema: Schema  # for the model. A matrix's stays so, whatever it then reads
    moves: growth.Moves | None = None  # of the features that an earlier fit knew
    class_totals: ndarray | None = None  # the weight of each class so far, where they are balanced

    @property
    def label(self) -> str | None:
        """The column that holds the labels."""
        y = self.encoder.targets and self.encoder.targets.y
        return y if isinstance(y, str) else None

    def weighing_classes(self, class_weight: Any, earlier_totals: ndarray | None) -> "Survey":
        """Apply `class_weight`. `earlier_totals` are those of a stream's earlier batches."""
        if not (class_weight and self.encoder.targets):
            return self
        (classes, weights, counts, _), totals = self.tally, None
        if isinstance(class_weight, str):
            totals = weights if earlier_totals is None else weights + earlier_totals
            factors = class_weights.balanced(totals)
        else:
            factors = class_weights.from_mapping(class_weight, classes)
        return self._replace(
            encoder=self.encoder._replace(
                targets=self.encoder.targets._replace(class_factors=factors)
            ),
            tally=Tally(classes, weights * factors, counts * (factors > 0)),
            class_totals=totals,
        )


def require_rows(n_rows: int | None) -> int:
    if not n_rows:
        raise DataError("the data has no rows: found 0 sample(s), and at least 1 is required")
    return n_rows


def _connect(
    session: Session, source: Source, readings: Readings, targets: Targets
) -> tuple[Source, Executor]:
    source = source.replayable(every := {**readings, **targets.readings}, readings)
    session.callback(source.close)
    executor = session.connect(source, list(every))
    targets.check_length(require_rows(executor.n_rows))
    return source, executor


def _look(executor: Executor, request: Request) -> tuple[Findings, Tally]:
    found = executor.run(Reader.look, request) if request.columns else Findings()
    targets = request.targets
    return found, found[None] if targets.columns else targets.tally(None, slice(0, len(targets.y)))


def _concluded(columns: Sequence[Column], conclude: Callable[[Column], Any]) -> dict[str, Any]:
    outcomes, ambiguous = {}, []
    for column in columns:
        try:
            outcomes[column.name] = conclude(column)
        except NumericTextError as error:
            ambiguous.append(str(error))
        except CellError as error:
            raise DataError(f"column {column.name!r}: {error.problem}") from None
    if ambiguous:
        raise DataError(
            f"text that is nearly all numbers is ambiguous: {', '.join(ambiguous)}. Convert such a "
            "column to numbers (with nulls for missing values), or name it in categorical= to "
            "treat its values as categories, or in exclude= to leave it out"
        )
    return outcomes


def _reasons(outcomes: Mapping[str, Any]) -> dict[str, str]:
    return {name: why.reason for name, why in outcomes.items() if isinstance(why, LeftOut)}


def _may_count_rows(column: ndarray) -> bool:
    steps = np.diff(column[:16].astype(np.float64))
    return bool((steps >= 1).all() or (steps <= -1).all())


def _of_frame(source: MatrixSource, targets: Targets, missing: str) -> Survey | None:
    """Return what a survey of the frame's columns would give, if they are finite and no ids."""
    names = list(map(str, source.labels))
    if len(set(names)) < len(names) or any(name.startswith(INDEX_PREFIX) for name in names):
        return None
    if any(_may_count_rows(source.matrix[:, j]) for j in np.flatnonzero(source.matrix[0] % 1 == 0)):
        return None
    found = _of_matrix(
        source, Encoder(Schema.of_numbers(names, source.named, missing), {}, Rules(), targets)
    )
    means = found.executor.run(Reader.describe, found.encoder, None).moments.mean
    if not np.isfinite(means).all():
        return None
    schema = found.schema.with_means(means)
    return found._replace(encoder=found.encoder._replace(schema=schema), schema=schema)


def _for_training(encoder: Encoder, executor: Executor) -> Encoder:
    if encoder.scores:
        return encoder
    return encoder._replace(profiled_share=profiled_share(encoder.schema, executor.n_rows or 0))


def _of_matrix(source: Source, encoder: Encoder) -> Survey:
    assert encoder.targets is not None
    tally = encoder.targets.tally(None, slice(0, require_rows(source.n_rows)))
    reader = Reader(source, [])
    return Survey(source, reader, _for_training(encoder, reader), tally, encoder.schema)


def _grown_crosses(
    executor: Executor,
    crosses: Sequence[Cross],
    spelling: Mapping[str, str],
    request: Request,
    surveyed: Surveyed,
) -> dict[str, Any]:
    """Crosses look at the rows last, because they need their columns' terms."""
    grown: dict[str, Any] = {cross.column: cross for cross in crosses}
    if growing := [cross for cross in crosses if cross.grows]:
        looks = {cross.column: cross.look_further for cross in growing}
        inputs = {c.column: [spelling.get(name, name) for name in c.inputs] for c in growing}
        found = executor.run(
            Reader.look, request._replace(looks=looks, crosses=inputs, is_second=True)
        )
        for cross in growing:
            grown[cross.column] = cross.grown(
                Column(cross.column, None), found[cross.column], surveyed
            )
    return grown


def _of_table(
    session: Session, source: Source, targets: Targets, options: ColumnOptions, is_stream: bool
) -> Survey:
    inputs, columns = choosing.choose_columns(
        source.schema, options, targets.columns, source.index_columns
    )
    kinds: dict[str, Any] = {column.name: kind_for(column) for column in columns}
    readings = {
        c.name: choosing.reading_for(c) for c in columns if not isinstance(kinds[c.name], LeftOut)
    }
    choosing.require_some(len(readings), _reasons(kinds))
    untyped, (source, executor) = source.schema, _connect(session, source, readings, targets)
    if source.schema is not untyped:  # it was text
        columns = [
            column._replace(type=source.schema.field(column.name).type) for column in columns
        ]
        kinds = {column.name: kind_for(column) for column in columns}
    columns = [column for column in columns if not isinstance(kinds[column.name], LeftOut)]

    choosing.require_fitting_types(columns, options)
    surveyed = Surveyed(executor.n_rows or 0, is_stream)
    nan_is_null = source.nan_is_null or options.missing == "impute"
    plain = set() if nan_is_null else source.plain_numbers(list(readings))
    looks = {
        c.name: look for c in columns if (look := kinds[c.name].first_look(c, c.name in plain))
    }
    n_counted = sum(
        not arrays.is_number(column.type) or column.is_categorical for column in columns
    )
    most_bytes = max(_FINDINGS_SHARE * source.resources.limit / (n_counted or 1), 2**16)
    request = Request(looks, targets, nan_is_null, most_bytes, surveyed.n_rows)
    found, tally = _look(executor, request)
    request = request._replace(most_bytes=math.inf, is_second=True)

    def second_look(column: Column) -> Any:
        return kinds[column.name].second_look(column, found.get(column.name, Totals()), surveyed)

    if again := {name: look for name, look in _concluded(columns, second_look).items() if look}:
        found.update(executor.run(Reader.look, request._replace(looks=again)))
    outcomes = kinds | _concluded(
        columns, lambda c: kinds[c.name].conclude(c, found.get(c.name, Totals()), surveyed)
    )
    crosses = [cross_of(pair, outcomes) for pair in choosing.crossed_pairs(source.schema, options)]
    outcomes |= _grown_crosses(executor, crosses, {}, request, surveyed)
    terms = [term for term in outcomes.values() if isinstance(term, Term)]
    left_out = _reasons(outcomes)
    choosing.require_some(sum(term.n_features for term in terms), left_out)
    schema = Schema(
        terms, inputs, source.named, options.missing, left_out, 0, source.is_text, surveyed.n_rows
    )
    limits.refuse_above(limits.MAX_DENSE_FEATURES, schema.n_dense, "dense features")
    choosing.warn_of(left_out)
    spelling, rules = {name: name for name in schema.columns}, schema.rules(nan_is_null)
    encoder = Encoder(
        schema, spelling, rules._replace(seeks_nan=False), _with_classes(targets, tally)
    )
    return Survey(source, executor, _for_training(encoder, executor), tally, schema)


def _with_classes(targets: Targets, tally: Tally) -> Targets:
    return targets._replace(classes=tally.classes) if targets.classifies else targets


def survey(
    session: Session, source: Source, targets: Targets, options: ColumnOptions, is_stream: bool
) -> Survey:
    """Survey the data of a first fit."""
    if source.n_rows is not None:
        require_rows(source.n_rows)
    if isinstance(source, MatrixSource) and options.needs_table:
        source = source.as_table()
    source, targets = with_targets(source, targets)
    found = None
    if isinstance(source, MatrixSource) and source.frame is None:
        schema = Schema(missing=options.missing, matrix_width=source.width)
        found = _of_matrix(source, Encoder(schema, {}, Rules(), targets))
    elif isinstance(source, MatrixSource) and not (
        found := _of_frame(source, targets, options.missing)
    ):
        source = source.as_table()
    found = found or _of_table(session, source, targets, options, is_stream)
    warn_of_lookalikes(found.tally.classes)
    return found


def survey_further(
    session: Session,
    source: Source,
    targets: Targets,
    known: Schema,
    model: str,
    options: ColumnOptions | None,
) -> Survey:
    """Survey data for a schema that exists. With `options` it may grow, and with None it scores."""
    if source.n_rows is not None:
        require_rows(source.n_rows)
    source, targets = with_targets(source, targets)
    source, schema, spelling = match(known, source, targets.columns, model)
    encoder = Encoder(schema, spelling, schema.rules(source.nan_is_null), targets, options is None)
    if isinstance(source, MatrixSource):
        return _of_matrix(source, encoder)
    readings = {spelling[term.column]: term.reading for term in schema.column_terms}
    if options is None:
        source, executor = _connect(session, source, readings, targets)
        tally = _look(executor, Request({}, targets, False, 0, 0))[1]
        return Survey(source, executor, encoder, tally, known)

    # A column that has held only nulls gets its kind when its values come.
    open_terms = [term for term in schema.column_terms if term.grows]
    said = choosing.said_of(schema.inputs, options, [term.column for term in open_terms])
    readings |= {
        spelling[t.column]: choosing.reading_for(said[t.column])
        for t in open_terms
        if t.null_share == 1
    }
    source, executor = _connect(session, source, readings, targets)
    surveyed = Surveyed(executor.n_rows or 0, is_stream=True, earlier_rows=schema.n_rows)
    columns = [
        said[t.column]._replace(type=source.schema.field(spelling[t.column]).type)
        for t in open_terms
    ]
    terms = {c.name: growth.retyped(t, c) for t, c in zip(open_terms, columns, strict=True)}
    looks = {spelling[name]: term.look_further for name, term in terms.items()}
    request = Request(looks, targets, encoder.rules.nan_is_null, math.inf, surveyed.n_rows)
    found, tally = _look(executor, request)
    changes = _concluded(
        columns, lambda c: terms[c.name].grown(c, found.get(spelling[c.name], Totals()), surveyed)
    )
    crosses = [term.following(changes) for term in schema.terms if isinstance(term, Cross)]
    changes |= _grown_crosses(executor, crosses, spelling, request, surveyed)
    schema, moves = growth.grow(schema, changes, surveyed.n_rows) if changes else (schema, None)
    choosing.require_some(len(schema.terms), schema.left_out)
    choosing.warn_of(_reasons(changes))
    encoder = encoder._replace(
        schema=schema, spelling={name: spelling[name] for name in schema.columns}
    )
    encoder = _for_training(encoder, executor)
    return Survey(source, executor, encoder, tally, known if known.is_matrix else schema, moves)
