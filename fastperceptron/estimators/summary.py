"""A fitted model, described for people and for programs."""

from typing import Any

import numpy as np

from ..data.encoding import Encoding, NumberColumn
from .fitted import Fitted

_VERDICTS = {
    "separated": "a pass over the training rows found no mistake",
    "not_separable": "no hyperplane separates the rows in witness_",
    "optimum": "the objective is at its minimum",
    "plateau": "further passes stopped helping",
    "early_stopping": "these are the weights that did best on the validation rows",
    "callback": "the callback stopped the fit",
    "max_iter": "the budget of passes ran out",
    None: "the weights were given, or the fit is unfinished",
}


def printable(text: Any) -> str:
    """Escape control characters, so that a column's name cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def _number_treatment(column: NumberColumn) -> str:
    if column.width is not None:
        filled = "; nulls get the mean and an indicator" if column.flagged else ""
        return f"list of {column.width} numbers{filled}"
    filled = (
        f"; nulls get the mean, {column.means[0]:.6g}, and an indicator" if column.flagged else ""
    )
    return ("time, in seconds" if column.is_time else "number") + filled


def _treatments(encoding: Encoding) -> dict[str, str]:
    done = {column.name: _number_treatment(column) for column in encoding.numbers}
    done |= {vector.name: f"vector of size {vector.width}" for vector in encoding.vectors}
    done |= dict.fromkeys(encoding.hashed, f"hashed into {encoding.n_buckets} shared features")
    for column in encoding.categories:
        with_null = ", null among them" if None in column.levels else ""
        done[column.name] = f"one-hot, {len(column.levels)} categories{with_null}"
    done |= {name: f"left out ({reason})" for name, reason in encoding.left_out.items()}
    return {name: done[name] for name in encoding.offered if name in done}


def largest_weights(fitted: Fitted, top: int) -> list[dict[str, Any]]:
    model = fitted.model
    coef, names = model.weights[:, :-1], model.encoding.feature_names()
    found = []
    for place in np.argsort(-np.abs(coef), axis=None, kind="stable")[:top].tolist():
        output, feature = divmod(place, coef.shape[1])
        found.append({"name": names[feature], "weight": float(coef[output, feature])})
        if len(coef) > 1 and model.classes is not None:
            found[-1]["class"] = model.classes.tolist()[output]
    return found


def describe(fitted: Fitted, top: int) -> dict[str, Any]:
    model, run = fitted.model, fitted.run
    return {
        "model": model.kind,
        "classes": None if model.classes is None else model.classes.tolist(),
        "label": fitted.label,
        "features": model.encoding.width,
        "stop_reason": run.stop_reason,
        "passes": len(run.history),
        "last_pass": run.history[-1] if run.history else None,
        "witness": None if run.state.witness is None else run.state.witness.tolist(),
        "intercept": model.weights[:, -1].tolist(),
        "largest_weights": largest_weights(fitted, top),
        "columns": _treatments(model.encoding),
    }


def _aligned(pairs: list[tuple[str, str]]) -> list[str]:
    names = [printable(name) for name, _ in pairs]
    width = min(max(map(len, names)), 40)
    return [
        f"  {name:<{width}}  {printable(text)}"
        for name, (_, text) in zip(names, pairs, strict=True)
    ]


def _shortened(values: list[Any], form: str = "") -> str:
    return ", ".join(printable(format(value, form)) for value in values[:12]) + ", …" * (
        len(values) > 12
    )


def as_text(facts: dict[str, Any]) -> str:
    classes = f", classes {_shortened(facts['classes'])}" if facts["classes"] else ""
    reason = facts["stop_reason"]
    lines = [
        f"{facts['model']}: {facts['features']} features{classes}",
        f"Verdict: {printable(reason)} ({_VERDICTS.get(reason)}); passes: {facts['passes']}",
    ]
    if facts["witness"]:
        lines.append(f"Witness: rows {_shortened(facts['witness'])}")
    weights = [
        (w["name"], f"{w['weight']:+.6g}" + (f"  for {w['class']}" if "class" in w else ""))
        for w in facts["largest_weights"]
    ]
    weights.append(("(intercept)", _shortened(facts["intercept"], "+.6g")))
    lines += ["", "Largest weights, in the columns' own units:", *_aligned(weights)]
    columns = list(facts["columns"].items())
    plain = [name for name, done in columns if done == "number"]
    if len(plain) > 20:
        columns = [(f"{len(plain)} columns", "number"), *(c for c in columns if c[1] != "number")]
    return "\n".join(lines + (["", "Columns:", *_aligned(columns)] if columns else []))
