"""A fitted model, described for people and for programs."""

from typing import Any

import numpy as np

from ..features.schema import Schema
from ..names import printable
from .fitted import Fitted

_VERDICTS = {
    "separated": "a pass over the training rows found no mistake",
    "not_separable": "no hyperplane separates the rows in witness_",
    "optimum": "the objective is at its minimum",
    "stalled": "rounding stopped it short of the optimum",
    "plateau": "further passes stopped helping",
    "early_stopping": "these are the weights that did best on the validation rows",
    "callback": "the callback stopped the fit",
    "max_iter": "the budget of passes ran out",
    None: "the weights were given, or the fit is unfinished",
}


def _treatments(schema: Schema) -> dict[str, str]:
    done = {term.column: term.describe() for term in schema.terms}
    done |= {name: f"left out ({reason})" for name, reason in schema.left_out.items()}
    return {name: done[name] for name in schema.inputs if name in done}


def largest_weights(fitted: Fitted, top: int) -> list[dict[str, Any]]:
    model = fitted.model
    coef, names = model.weights[:, :-1], model.schema.feature_names()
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
        "features": model.schema.width,
        "stop_reason": run.stop_reason,
        "passes": len(run.history),
        "last_pass": run.history[-1] if run.history else None,
        "witness": None if run.state.witness is None else run.state.witness.rows.tolist(),
        "intercept": model.weights[:, -1].tolist(),
        "largest_weights": largest_weights(fitted, top),
        "columns": _treatments(model.schema),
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
