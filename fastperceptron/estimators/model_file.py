"""The model file: a JSON header and raw arrays under a checksum. See docs/model-file.md."""

import dataclasses
import hashlib
import json
import math
import os
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from .. import __version__
from ..atomic import replacing
from ..data import limits
from ..data.encoding import Encoding
from ..errors import ModelFileError
from ..scoring.model import LOGISTIC, PERCEPTRON, REGRESSOR, Model, count_outputs
from ..solvers.state import State
from ..solvers.training import Run
from .fitted import Fitted

FORMAT_VERSION = 1
_MAGIC = b"\x89FASTPERCEPTRON\n"
_PREFIX = struct.Struct("<16sIQ")  # the magic, the format's version, the header's length
_DIGEST_SIZE = 32
Path = str | os.PathLike[str]


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):  # JSON's keys are text, and class labels need not be
        return {"items": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    return [_plain(item) for item in value] if hasattr(value, "__len__") else None


def plain_params(params: dict[str, Any]) -> dict[str, Any]:
    """A random generator becomes None: the seed that was drawn from it is saved apart."""
    return {name: _plain(value) for name, value in params.items()}


def write(path: Path, fitted: Fitted, params: dict[str, Any]) -> None:
    model, run, state = fitted.model, fitted.run, fitted.run.state
    is_text = model.classes is not None and model.classes.dtype == object
    optional = {
        "classes": None if is_text else model.classes,
        "class_totals": fitted.class_totals,
        "best_weights": run.best_weights,
        "columns": state.columns,
        "witness": state.witness,
    }
    given = {
        "weights": model.weights,
        **optional,
        **{f"iterate:{k}": v for k, v in state.iterates.items()},
    }
    arrays = {
        name: np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        for name, array in given.items()
        if array is not None
    }
    header = {
        "written_by": __version__,
        "kind": model.kind,
        "params": plain_params(params),
        "encoding": dataclasses.asdict(model.encoding),
        "text_classes": model.classes.tolist() if is_text and model.classes is not None else None,
        "seed": fitted.seed,
        "label": fitted.label,
        "fingerprint": fitted.fingerprint,
        "stop_reason": run.stop_reason,
        "history": run.history,
        "counters": [state.passes, state.steps, state.updates],
        "scalars": state.scalars,
        "witness_class": state.witness_class,
        "arrays": [[name, array.dtype.str, array.shape] for name, array in arrays.items()],
    }
    text = json.dumps(header, default=_plain).encode()
    digest = hashlib.sha256()
    with replacing(path) as draft, open(draft, "wb") as file:
        for part in (
            _PREFIX.pack(_MAGIC, FORMAT_VERSION, len(text)),
            text,
            *map(ndarray.tobytes, arrays.values()),
        ):
            digest.update(part)
            file.write(part)
        file.write(digest.digest())
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> tuple[Fitted, dict[str, Any]]:
    """Return the fit and the estimator's parameters."""
    name = repr(os.fspath(path))
    with open(os.path.expanduser(path), "rb") as file:
        prefix = file.read(_PREFIX.size)
        if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
            raise ModelFileError(f"{name} is not a fastperceptron model file")
        _, version, header_size = _PREFIX.unpack(prefix)
        if version > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} has format version {version}, newer than the {FORMAT_VERSION} that this "
                "fastperceptron reads: upgrade it"
            )
        rest = memoryview(file.read())
    body, digest = rest[:-_DIGEST_SIZE], hashlib.sha256(prefix)
    digest.update(body)
    if digest.digest() != rest[-_DIGEST_SIZE:]:
        raise ModelFileError(f"{name} is damaged: its checksum does not match")
    try:
        header = json.loads(bytes(body[:header_size]))
        fitted = _rebuild(header, _arrays(header["arrays"], body[header_size:]))
        _check(fitted)
        params = header["params"].items()
        return fitted, {k: dict(v["items"]) if isinstance(v, dict) else v for k, v in params}
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise ModelFileError(f"{name} is damaged: {error}") from None


def _arrays(entries: list[Any], data: memoryview) -> dict[str, ndarray]:
    arrays, at = {}, 0
    for name, code, shape in entries:
        dtype = np.dtype(code)
        if name != "classes" and code != ("<i8" if name == "witness" else "<f8"):
            raise ValueError(f"the array {name!r} has the type {code!r}")
        stored = np.frombuffer(data, dtype, math.prod(shape), at).reshape(shape)
        arrays[name], at = stored.astype(dtype.newbyteorder("=")), at + stored.nbytes
    return arrays


def _rebuild(header: dict[str, Any], arrays: dict[str, ndarray]) -> Fitted:
    texts = header["text_classes"]
    classes = arrays.get("classes") if texts is None else np.array(texts, object)
    iterates = {
        k.removeprefix("iterate:"): v for k, v in arrays.items() if k.startswith("iterate:")
    }
    passes, steps, updates = map(int, header["counters"])
    scalars = {name: float(value) for name, value in header["scalars"].items()}
    extras = arrays.get("columns"), scalars, arrays.get("witness"), header["witness_class"]
    state = State(arrays["weights"], passes, steps, updates, iterates, *extras)
    run = Run(
        state,
        [dict(row) for row in header["history"]],
        header["stop_reason"],
        arrays.get("best_weights"),
    )
    model = Model(header["kind"], state.weights, classes, Encoding.from_dict(header["encoding"]))
    return Fitted(
        model,
        run,
        int(header["seed"]),
        arrays.get("class_totals"),
        header["label"],
        header["fingerprint"],
    )


def _check(fitted: Fitted) -> None:
    """Kernels check no bounds, so every size is checked here, whatever the checksum says."""
    model, state, classes = fitted.model, fitted.run.state, fitted.model.classes
    if model.kind not in (PERCEPTRON, LOGISTIC, REGRESSOR) or (classes is None) != (
        model.kind == REGRESSOR
    ):
        raise ValueError(f"unknown kind of model {model.kind!r}")
    if classes is not None and not (classes.ndim == 1 and 2 <= len(classes) <= limits.MAX_CLASSES):
        raise ValueError("its classes are malformed")
    width = model.encoding.width
    shape = count_outputs(classes), width + 1
    like_weights = [model.weights, fitted.run.best_weights, *state.iterates.values()]
    expected = [(array, shape) for array in like_weights]
    expected += [(state.columns, (4, width)), (fitted.class_totals, np.shape(classes))]  # type: ignore[arg-type]
    if any(array is not None and array.shape != wanted for array, wanted in expected):
        raise ValueError("its arrays do not match its features and classes")
    if not (
        0 <= model.encoding.hash_bits <= limits.MAX_HASH_BITS and model.encoding.is_consistent()
    ):
        raise ValueError("its columns do not match its weights")
    if not np.isfinite(model.weights).all() or not 0 <= state.steps < 2**62:
        raise ValueError("its weights or counters are out of range")
