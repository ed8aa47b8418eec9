"""The model file's records. Every name is written out here, or in a term's own file."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .. import __version__, limits
from ..features.schema import Schema
from ..features.term import checked_count
from ..losses.base import Loss
from ..solvers.monitor import Run
from ..solvers.state import Averaged, Lagged, LastDescent, Plateau, RunningMoments, State, Witness
from . import container, format1
from .container import Content, Path
from .fitted import Fitted
from .linear import LinearModel, count_outputs

LossOf = Callable[[str, ndarray | None], Loss | None]  # of an estimator's name and its classes

# Each kind of iterates: its name in the file, and the names of its arrays and numbers, in order.
_ITERATES: dict[Any, tuple[str, list[str], list[str]]] = {
    Lagged: ("lagged", ["current", "lag"], []),
    Averaged: ("averaged", ["current", "average"], []),
    LastDescent: ("descent", ["origin", "gradient"], ["rate", "max_rate", "loss", "objective"]),
}


class Saved(NamedTuple):
    fitted: Fitted
    params: dict[str, Any]


def _state_content(state: State) -> Content:
    arrays = {"weights": state.weights}
    record: dict[str, Any] = {
        "passes": state.passes,
        "steps": state.steps,
        "updates": state.updates,
    }
    record["plateau"] = {"best": state.plateau.best, "stalls": state.plateau.stalls}
    if state.iterates:
        kind, array_names, number_names = _ITERATES[type(state.iterates)]
        fields: dict[str, Any] = dict(
            zip([*array_names, *number_names], state.iterates, strict=True)
        )
        arrays |= {f"iterate:{name}": fields.pop(name) for name in array_names}
        record["iterates"] = {"kind": kind, **fields}
    if state.moments:
        arrays["columns"] = state.moments.table
        record["moments"] = {"weight": state.moments.weight, "rows": state.moments.rows}
    if state.witness:
        arrays["witness"], record["witness_class"] = state.witness.rows, state.witness.positive
    return Content(record, arrays)


def _state(record: dict[str, Any], arrays: dict[str, ndarray]) -> State:
    counters = (checked_count(record[name], 2**62) for name in ("passes", "steps", "updates"))
    iterates = moments = witness = None
    for make, (kind, array_names, number_names) in _ITERATES.items():
        if record.get("iterates", {}).get("kind") == kind:
            numbers = (float(record["iterates"][name]) for name in number_names)
            iterates = make(*(arrays[f"iterate:{name}"] for name in array_names), *numbers)
    if "moments" in record:
        totals = (float(record["moments"][name]) for name in ("weight", "rows"))
        moments = RunningMoments(arrays["columns"], *totals)
    if "witness" in arrays:
        if (positive := record["witness_class"]) is not None:
            positive = checked_count(positive, limits.MAX_CLASSES)
        witness = Witness(arrays["witness"], positive)
    plateau = Plateau(float(record["plateau"]["best"]), int(record["plateau"]["stalls"]))
    return State(arrays["weights"], *counters, iterates, moments, plateau, witness)  # type: ignore[call-arg,arg-type]


def write(path: Path, saved: Saved, fingerprint: str | None = None) -> None:
    model, run, seed, class_totals, label = saved.fitted
    state, arrays, _ = _state_content(run.state)
    has_text = model.classes is not None and model.classes.dtype == object
    optional = {
        "classes": None if has_text else model.classes,
        "class_totals": class_totals,
        "best_weights": run.best_weights,
        "unseen_weights": model.unseen_weights,
    }
    header = {
        "written_by": __version__,
        "kind": model.kind,
        "params": {name: container.plain(value) for name, value in saved.params.items()},
        "schema": model.schema.record(),
        "label": label,
        "text_classes": model.classes if has_text else None,
        "history": run.history,
        "stop_reason": run.stop_reason,
        "seed": seed,
        "state": state,
        "fingerprint": fingerprint,
    }
    arrays |= {name: array for name, array in optional.items() if array is not None}
    container.write(path, Content(header, arrays))


def interpret(content: Content, loss_of: LossOf) -> Saved:
    header, arrays, _ = format1.upgraded(content) if content.version == 1 else content
    texts, state = header["text_classes"], _state(header["state"], arrays)
    classes = arrays.get("classes") if texts is None else np.array(texts, object)
    if classes is not None and not (classes.ndim == 1 and 2 <= len(classes) <= limits.MAX_CLASSES):
        raise ValueError("its classes are malformed")
    kind, schema = header["kind"], Schema.from_record(header["schema"])
    unseen = arrays.get("unseen_weights")
    model = LinearModel(kind, loss_of(kind, classes), classes, schema, state.weights, unseen)
    history = [dict(row) for row in header["history"]]
    run = Run(state, history, header["stop_reason"], arrays.get("best_weights"))
    fitted = Fitted(model, run, int(header["seed"]), arrays.get("class_totals"), header["label"])
    _check_sizes(fitted)
    params = header["params"].items()
    return Saved(fitted, {k: dict(v["items"]) if isinstance(v, dict) else v for k, v in params})


def read(path: Path, loss_of: LossOf) -> Saved:
    content = container.read(path)
    with container.blaming(path):
        return interpret(content, loss_of)


def _check_sizes(fitted: Fitted) -> None:
    """Kernels check no bounds, so every size is checked here, whatever the checksum says."""
    model, state, width = fitted.model, fitted.run.state, fitted.model.schema.width
    outputs = count_outputs(model.classes)
    like_weights = [model.weights, fitted.run.best_weights, *(state.iterates or ())]
    expected: list[tuple[Any, Any]] = [(array, (outputs, width + 1)) for array in like_weights]
    expected.append((state.moments and state.moments.table, (4, width)))
    expected.append((fitted.class_totals, np.shape(model.classes)))  # type: ignore[arg-type]
    expected.append((model.unseen_weights, (outputs, len(model.schema.level_terms))))
    if any(isinstance(array, ndarray) and array.shape != shape for array, shape in expected):
        raise ValueError("its arrays do not match its features and classes")
    if not np.isfinite(model.scoring_weights).all():
        raise ValueError("its weights are not finite")
