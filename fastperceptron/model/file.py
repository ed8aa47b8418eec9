"""The model file's records. Every name is written out here, or in a term's own file."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from .. import __version__, limits
from ..data.moments import Variation
from ..errors import without_secrets
from ..features.schema import Schema
from ..features.term import checked_count
from ..losses.base import Loss
from ..runtime.locations import Location
from ..solvers.monitor import Run
from ..solvers.optimum.covariance import StandardErrors
from ..solvers.selection.search import Selection
from ..solvers.state import Averaged, Lagged, LastDescent, Plateau, RunningMoments, State, Witness
from . import container, format1
from .container import Content
from .effects import ColumnSums, Effects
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
        "is_unbounded": state.is_unbounded,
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
    rest = iterates, moments, plateau, witness, bool(record.get("is_unbounded"))
    return State(arrays["weights"], *counters, *rest)  # type: ignore[call-arg,arg-type]


def _findings_content(fitted: Fitted) -> Content:
    record: dict[str, Any] = {}
    arrays = {}
    if fitted.effects:
        sums, shares = fitted.effects
        arrays["column_sums"] = sums.table
        record["effects"] = {
            "weight": sums.weight,
            "has_pivots": sums.has_pivots,
            "shares": {name: [own.weight, own.mean, own.variance] for name, own in shares.items()},
        }
    if selection := fitted.selection:
        arrays["selection"] = np.array(
            [selection.strengths, selection.losses, selection.std_errors]
        )
    if fitted.errors:
        arrays["std_errors"], record["degrees_of_freedom"] = fitted.errors
    return Content(record, arrays)


def _findings(header: dict[str, Any], arrays: dict[str, ndarray]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if record := header.get("effects"):
        sums = ColumnSums(
            float(record["weight"]), arrays["column_sums"], bool(record["has_pivots"])
        )
        shares = {
            name: Variation(float(weight), np.array(mean, float), np.array(variance, float))
            for name, (weight, mean, variance) in record["shares"].items()
        }
        found["effects"] = Effects(sums, shares)
    if "selection" in arrays:
        found["selection"] = Selection(*arrays["selection"].reshape(3, -1))
    if "std_errors" in arrays:
        found["errors"] = StandardErrors(arrays["std_errors"], float(header["degrees_of_freedom"]))
    return found


def write(path: Location, saved: Saved, of_checkpoint: dict[str, Any] | None = None) -> None:
    model, run, seed, class_totals, label, *_ = saved.fitted
    (state, arrays, _), findings = _state_content(run.state), _findings_content(saved.fitted)
    has_text = model.classes is not None and model.classes.dtype == object
    optional = {
        "classes": None if has_text else model.classes,
        "class_totals": class_totals,
        "best_weights": run.best_weights,
        "unseen_weights": model.unseen_weights,
    }
    params = {name: container.plain(value) for name, value in saved.params.items()}
    params["checkpoint"] = params["checkpoint"] and without_secrets(params["checkpoint"])
    header = {
        "written_by": __version__,
        "kind": model.kind,
        "params": params,
        "schema": model.schema.record(),
        "label": label,
        "text_classes": model.classes if has_text else None,
        "history": run.history,
        "stop_reason": run.stop_reason,
        "seed": seed,
        "state": state,
        **findings.header,
        **(of_checkpoint or {"fingerprint": None}),
    }
    arrays |= findings.arrays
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
    _check_sizes(fitted := fitted._replace(**_findings(header, arrays)))
    params = header["params"].items()
    return Saved(fitted, {k: dict(v["items"]) if isinstance(v, dict) else v for k, v in params})


def read(path: Location, loss_of: LossOf) -> Saved:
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
    expected.append((fitted.errors and fitted.errors.values, (outputs, width + 1)))
    if fitted.effects:
        expected.append(
            (fitted.effects.sums.table, (3, model.schema.matrix_width or model.schema.n_dense))
        )
        expected += [
            (part, (outputs,)) for own in fitted.effects.shares.values() for part in own[1:]
        ]
    if any(isinstance(array, ndarray) and array.shape != shape for array, shape in expected):
        raise ValueError("its arrays do not match its features and classes")
    if not np.isfinite(model.scoring_weights).all():
        raise ValueError("its weights are not finite")
