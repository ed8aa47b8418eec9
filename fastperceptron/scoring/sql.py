"""A model as one SQL expression, in what DuckDB and SQLite have in common."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from ..data.encoding import CategoryColumn, Encoding, NumberColumn
from ..data.names import listing
from ..data.sources.stream import quoted
from ..errors import DataError
from .model import LOGISTIC, Model

_TERMS_IN_GROUP = 32  # both engines limit an expression's depth to 1,000
_MOST_TERMS = 200_000
_LARGEST_FLOAT = "1.7976931348623157e308"


def _number(value: float) -> str:
    # With an exponent, so that it is read as a double and not as a decimal.
    text = repr(float(value))
    return text if "e" in text else text + "e0"


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bool | int):
        return str(value).upper()
    if isinstance(value, float):
        return _number(value)
    raise DataError(f"the class {value!r} cannot be written in SQL")


def _sum(terms: list[str]) -> str:
    while len(terms) > _TERMS_IN_GROUP:
        starts = range(0, len(terms), _TERMS_IN_GROUP)
        terms = [_sum(terms[start : start + _TERMS_IN_GROUP]) for start in starts]
    return "(" + " + ".join(terms) + ")"


def _number_term(column: NumberColumn, weight: float, indicator: float, missing: str) -> str:
    value, mean = f"CAST({quoted(column.name)} AS DOUBLE)", column.means[0]
    product = f"{_number(weight)} * {value}"
    if mean is None or missing == "error":
        return product
    absent = _number(weight * mean + indicator)
    # NaN fails this test as NULL does, since DuckDB ranks it above every number.
    return f"CASE WHEN {value} <= {_LARGEST_FLOAT} THEN {product} ELSE {absent} END"


def _category_term(column: CategoryColumn, w: ndarray, missing: str) -> str:
    name = quoted(column.name)
    weights = dict(zip(column.levels, w[column.slots].tolist(), strict=True))
    if_null = "NULL" if missing == "error" else _number(weights.pop(None, 0.0))
    subject = f"CAST({name} AS TEXT)" if column.kind == "text" else name
    cases = " ".join(
        f"WHEN {_level(level, column.kind)} THEN {_number(x)}" for level, x in weights.items()
    )
    present = f"CASE {subject} {cases} ELSE 0e0 END" if cases else "0e0"
    return f"CASE WHEN {name} IS NULL THEN {if_null} ELSE {present} END"


def _level(text: Any, kind: str) -> str:
    """Undo the spelling of a category as text."""
    if kind == "number":
        return _literal(int(text) if text.lstrip("-").isdigit() else float(text))
    return _literal(text == "true" if kind == "bool" else text)


def _score(encoding: Encoding, numbers: Sequence[NumberColumn], w: ndarray) -> str:
    indicators = iter(w[len(numbers) :])
    terms = [
        _number_term(column, weight, next(indicators) if column.flagged else 0.0, encoding.missing)
        for column, weight in zip(numbers, w, strict=False)
    ]
    terms += [_category_term(column, w, encoding.missing) for column in encoding.categories]
    return _sum([*terms, _number(w[-1])])


def _refuse_inexpressible(model: Model) -> None:
    encoding, outputs = model.encoding, len(model.weights)
    lists = [column.name for column in encoding.numbers if column.width is not None]
    times = [column.name for column in encoding.numbers if column.is_time]
    times += [column.name for column in encoding.categories if column.kind == "other"]
    vectors = [column.name for column in encoding.vectors]
    for names, what in (
        (encoding.hashed, "hashed"),
        (lists + vectors, "list or vector"),
        (times, "time or binary"),
    ):
        if names:
            raise DataError(f"SQL cannot express {what} columns: {listing(names)}")
    if (terms := model.weights.size * max(outputs - 1, 1)) > _MOST_TERMS:
        raise DataError(f"the SQL would have {terms} terms, more than the limit of {_MOST_TERMS}")


def to_sql(model: Model) -> str:
    _refuse_inexpressible(model)
    encoding, numbers = model.encoding, model.encoding.numbers
    if encoding.is_matrix:
        numbers = [NumberColumn(name, None, [None], []) for name in encoding.feature_names()]
    scores = [_score(encoding, numbers, w) for w in model.weights]
    if model.classes is None:
        expression = scores[0]
    elif len(scores) == 1 and model.kind == LOGISTIC:
        expression = f"1e0 / (1e0 + EXP(-{scores[0]}))"
    elif len(scores) == 1:
        negative, positive = map(_literal, model.classes.tolist())
        expression = (
            f"CASE {scores[0]} > 0 WHEN TRUE THEN {positive} WHEN FALSE THEN {negative} END"
        )
    else:
        cases = []
        for k, label in enumerate(model.classes.tolist()):
            wins = " AND ".join(f"{scores[k]} >= {other}" for other in scores[k + 1 :])
            cases.append(f"WHEN {wins or scores[k] + ' IS NOT NULL'} THEN {_literal(label)}")
        expression = f"CASE {' '.join(cases)} END"
    if "\0" in expression:
        raise DataError("a name or value holds a NUL character, which SQL cannot express")
    return f"({expression})"
