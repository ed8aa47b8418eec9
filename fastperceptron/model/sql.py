"""A model as one SQL expression."""

from ..errors import DataError, ParameterError
from ..features.schema import Schema
from ..features.sql import DIALECTS, Context, Dialect, number
from ..features.term import Section, Term
from ..names import listing
from .linear import LinearModel

_TERMS_IN_GROUP = 32  # DuckDB and SQLite limit an expression's depth to 1,000
_MOST_TERMS = 200_000


def _sum(terms: list[str]) -> str:
    while len(terms) > _TERMS_IN_GROUP:
        starts = range(0, len(terms), _TERMS_IN_GROUP)
        terms = [_sum(terms[start : start + _TERMS_IN_GROUP]) for start in starts]
    return "(" + " + ".join(terms) + ")"


def _score(schema: Schema, w: list[float], context: Context) -> str:
    terms, unseen = [], iter(w[schema.width :])
    for term, place in zip(schema.terms, schema.places, strict=True):
        own = [w[position] for position in place]
        own += [next(unseen)] if term.section is Section.LEVELS else []
        terms.append(term.sql(own, context))
    return _sum([*terms, number(w[-1])])


def _refuse_lookalikes(schema: Schema, label: str | None) -> None:
    """SQL ignores the case of names, even in quotes."""
    by_folded: dict[str, list[str]] = {}
    for name in [*schema.inputs, *filter(None, [label])]:
        by_folded.setdefault(name.lower(), []).append(name)
    for name in schema.columns:
        if len(alike := by_folded[name.lower()]) > 1:
            raise DataError(f"SQL cannot tell the columns {listing(alike)} apart: rename one")


def to_sql(model: LinearModel, label: str | None, name: str | None) -> str:
    schema, outputs = model.schema, len(model.weights)
    if not (name is None or (isinstance(name, str) and name in DIALECTS)):
        raise ParameterError(f"dialect must be one of {listing(DIALECTS)}, or None: {name!r}")
    dialect = Dialect() if name is None else DIALECTS[name]
    context, literal = Context(dialect, *schema.rules()[:2], schema.from_text), dialect.literal
    for term in schema.terms:
        if type(term).sql is Term.sql:  # name this cause before the size that it brings
            term.sql([], context)
    if (terms := model.weights.size * max(outputs - 1, 1)) > _MOST_TERMS:
        raise DataError(f"the SQL would have {terms} terms, more than the limit of {_MOST_TERMS}")
    if schema.is_matrix:
        schema = Schema.of_numbers(schema.feature_names())
    if not dialect.tells_case_apart:
        _refuse_lookalikes(schema, label)
    scores = [_score(schema, w, context) for w in model.scoring_weights.tolist()]
    classes = [] if model.classes is None else model.classes.tolist()
    if outputs == 1 and model.loss is not None:
        expression = model.loss.sql_link(dialect.score(scores[0], model.has_probabilities))
    elif outputs == 1:
        negative, positive = map(literal, classes)
        expression = (
            f"CASE {scores[0]} > 0 WHEN TRUE THEN {positive} WHEN FALSE THEN {negative} END"
        )
    else:
        cases = []
        for k, name in enumerate(classes):
            wins = " AND ".join(f"{scores[k]} >= {other}" for other in scores[k + 1 :])
            cases.append(f"WHEN {wins or scores[k] + ' IS NOT NULL'} THEN {literal(name)}")
        expression = f"CASE {' '.join(cases)} END"
    if "\0" in expression:
        raise DataError("a name or value holds a NUL character, which SQL cannot express")
    return f"({expression})"
