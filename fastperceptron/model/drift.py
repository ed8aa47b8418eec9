"""Saying aloud that a column is no longer what training saw."""

from ..errors import ColumnWarning, warn
from ..features.schema import Schema
from ..runtime.threads import Totals

_LEAST_ROWS = 10  # fewer may be odd by chance
_UNLIKELY = 1e-3  # a chance of so many nulls in a row, at training's rate


def unseen_shares(schema: Schema, counts: Totals) -> dict[str, float]:
    columns = (term.column for term in schema.level_terms)
    return {name: counts.get((name, "unseen"), 0) / counts["rows"] for name in columns}


def warn_of_drift(schema: Schema, counts: Totals) -> None:
    """`counts` holds the "rows", and the encoder's counts of null and unseen values."""
    if (rows := counts.get("rows", 0)) < _LEAST_ROWS:
        return
    faults = []
    for term in schema.terms:
        nulls, unseen = (counts.get((term.column, what), 0) for what in ("null", "unseen"))
        if nulls == rows and term.null_share**rows < _UNLIKELY:
            faults.append(f"{term.column!r} is null in all {rows} rows, though training had values")
        elif 2 * unseen > rows:
            faults.append(
                f"in {term.column!r}, training never met {unseen / rows:.0%} of the values"
            )
    if faults:
        warn(f"{'; '.join(faults)}. The scores learn nothing from such values", ColumnWarning)
