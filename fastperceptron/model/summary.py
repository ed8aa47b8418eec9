"""A fitted model, described for people and for programs."""

import math
from typing import Any

import numpy as np

from ..features.schema import Schema
from ..features.term import Section
from ..names import printable
from ..solvers.selection.search import Selection
from .effects import importances
from .fitted import Fitted
from .inference import coef_table
from .linear import LinearModel

_MOST_TESTS = 50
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
    return {name: done[name] for name in [*schema.inputs, *done] if name in done}


def largest_weights(fitted: Fitted, top: int) -> list[dict[str, Any]]:
    model = fitted.model
    coef, found = model.weights[:, :-1], []
    for place in np.argsort(-np.abs(coef), axis=None, kind="stable")[:top].tolist():
        found.append(_weight(model, *divmod(place, coef.shape[1])))
    return found


def _weight(model: LinearModel, output: int, feature: int) -> dict[str, Any]:
    found = {
        "name": model.schema.feature_name(feature),
        "weight": float(model.weights[output, feature]),
    }
    if len(model.weights) > 1 and model.classes is not None:
        found["class"] = model.classes.tolist()[output]
    return found


def _extreme_weights(model: LinearModel, position: int) -> list[dict[str, Any]]:
    """Return the highest and the lowest weight of a column's own term."""
    features = np.array([position])
    if not model.schema.is_matrix:
        term = model.schema.terms[own := model.schema.terms_of[model.schema.columns[position]][0]]
        features = np.array(model.schema.places[own].features)
        if term.section is Section.BUCKETS or not len(features):  # which other columns share
            return []
    weights = model.weights[:, features]
    ends = (
        divmod(int(at), len(features)) for at in dict.fromkeys([weights.argmax(), weights.argmin()])
    )
    return [_weight(model, output, int(features[k])) for output, k in ends]


def largest_effects(fitted: Fitted, top: int) -> list[dict[str, Any]] | None:
    """Return None for a model that holds no record of its training rows."""
    if fitted.effects is None:
        return None
    model, effects = fitted.model, importances(fitted.model, fitted.effects)
    return [
        {
            "column": f"x{k}" if model.schema.is_matrix else model.schema.columns[k],
            "effect": float(effects[k]),
            "weights": _extreme_weights(model, k),
        }
        for k in np.argsort(-effects, kind="stable")[:top].tolist()
    ]


def _choice(selection: Selection | None) -> dict[str, Any] | None:
    return selection and {
        "C": selection.best,
        "held_out_loss": float(selection.losses.min()),
        "tried": len(selection.losses),
    }


def describe(fitted: Fitted, top: int, has_intercept: bool) -> dict[str, Any]:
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
        "penalty": _choice(fitted.selection),
        "largest_effects": largest_effects(fitted, top),
        "largest_weights": largest_weights(fitted, top),
        "coef_table": fitted.errors and coef_table(fitted, has_intercept).to_pylist(),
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


def _signed(weight: dict[str, Any]) -> str:
    return f"{weight['weight']:+.6g}" + (f" for {weight['class']}" if "class" in weight else "")


def _effect_line(effect: dict[str, Any]) -> str:
    weights = (
        _signed(w) if w["name"] == effect["column"] else f"{_signed(w)} ({w['name']})"
        for w in effect["weights"]
    )
    return f"{effect['effect']:<10.4g}{' to '.join(weights)}".rstrip()


def _test_line(row: dict[str, Any]) -> str:
    weight = _signed({"weight": row["coef"], **row})
    if math.isfinite(row["std_error"]):
        return f"{weight:<13} ± {row['std_error']:<10.4g} p = {row['p_value']:.2g}"
    return f"{weight:<13} {'not determined by the data' if row['std_error'] > 0 else 'held at 0'}"


def as_text(facts: dict[str, Any]) -> str:
    classes = f", classes {_shortened(facts['classes'])}" if facts["classes"] else ""
    reason = facts["stop_reason"]
    lines = [
        f"{facts['model']}: {facts['features']} features{classes}",
        f"Verdict: {printable(reason)} ({_VERDICTS.get(reason)}); passes: {facts['passes']}",
    ]
    if facts["witness"]:
        lines.append(f"Witness: rows {_shortened(facts['witness'])}")
    if choice := facts["penalty"]:
        figures = (
            f"the best of {choice['tried']}, with a held-out loss of {choice['held_out_loss']:.6g}"
        )
        lines.append(f"Penalty: C = {choice['C']:g}, {figures}")
    if facts["largest_effects"] is None:
        title = "Largest weights, in the columns' own units:"
        ranked = [(w["name"], _signed(w)) for w in facts["largest_weights"]]
    else:
        title = "Largest effects (the standard deviation of each share of the score), and weights:"
        ranked = [(e["column"], _effect_line(e)) for e in facts["largest_effects"]]
    lines += [
        "",
        title,
        *_aligned([*ranked, ("(intercept)", _shortened(facts["intercept"], "+.6g"))]),
    ]
    if rows := facts["coef_table"]:
        lines += ["", "Weights, with their standard errors and p-values:"]
        lines += _aligned([(row["name"], _test_line(row)) for row in rows[:_MOST_TESTS]])
        lines += [f"  … and {len(rows) - _MOST_TESTS} more, in coef_table()"] * (
            len(rows) > _MOST_TESTS
        )
    columns = list(facts["columns"].items())
    plain = [name for name, done in columns if done == "number"]
    if len(plain) > 20:
        columns = [(f"{len(plain)} columns", "number"), *(c for c in columns if c[1] != "number")]
    return "\n".join(lines + (["", "Columns:", *_aligned(columns)] if columns else []))
