"""The sigmoid and the log loss on arrays: stable everywhere, and never clipped."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from .errors import DataError, ParameterError
from .layouts.storage import frozen
from .simd import sigmoids


def _floats(values: ArrayLike, name: str) -> ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    is_narrow = array.dtype.kind == "f" and array.itemsize <= 4
    return array.astype(np.float32 if is_narrow else np.float64, copy=False)


def _apply(kernel: Callable[..., None], z: ArrayLike) -> Any:
    values = _floats(z, "z")
    out = np.empty(values.shape, values.dtype)
    kernel(frozen(values.ravel()), out.reshape(-1))
    return out[()]


def sigmoid(z: ArrayLike) -> Any:
    """Return 1 / (1 + exp(−z)), elementwise. float32 stays float32."""
    return _apply(sigmoids.map_sigmoid, z)


def sigmoid_derivative(z: ArrayLike) -> Any:
    """Return σ(z)·σ(−z), elementwise. float32 stays float32."""
    return _apply(sigmoids.map_sigmoid_derivative, z)


def log_sigmoid(z: ArrayLike) -> Any:
    """Return log σ(z), elementwise. float32 stays float32."""
    return _apply(sigmoids.map_log_sigmoid, z)


def _positives(y: ArrayLike, other: ndarray, name: str) -> ndarray:
    labels = np.asarray(y)
    if labels.ndim and other.ndim and labels.shape != other.shape:
        raise DataError(f"y has the shape {labels.shape}, but {name} has {other.shape}")
    positive = labels == 1
    fine = positive | (labels == (-1 if (labels == -1).any() else 0))
    if not fine.all():
        row = int(fine.argmin())
        raise DataError(f"y must be all 0/1 or all ±1, but row {row} is {labels.item(row)!r}")
    return positive


def _reduce(losses: Any, reduction: str) -> Any:
    if reduction == "none":
        return losses
    if reduction not in ("mean", "sum"):
        raise ParameterError(f'reduction must be "mean", "sum" or "none": {reduction!r}')
    if not losses.size:
        raise DataError("there are no rows to take the loss of")
    return float(getattr(np, reduction)(losses, dtype=np.float64))


def log_loss(y: ArrayLike, p: ArrayLike, *, reduction: str = "mean") -> Any:
    """Return −log p where y is 1 and −log(1 − p) elsewhere. y is 0/1 or ±1."""
    given = _floats(p, "p")
    positive = _positives(y, given, "p")
    if (outside := (given < 0) | (given > 1)).any():
        row = int(outside.argmax())
        raise DataError(f"p must lie between 0 and 1, but row {row} is {given.item(row)!r}")
    wide = given.astype(np.float64, copy=False)
    with np.errstate(divide="ignore"):
        losses = 0.0 - np.where(positive, np.log(wide), np.log1p(-wide))
    return _reduce(losses.astype(given.dtype, copy=False), reduction)


def log_loss_from_logits(y: ArrayLike, z: ArrayLike, *, reduction: str = "mean") -> Any:
    """Return the log loss of σ(z) without forming it, so that large scores lose nothing."""
    scores = _floats(z, "z")
    signs = _positives(y, scores, "z") * np.int8(2) - np.int8(1)
    return _reduce(0.0 - log_sigmoid(scores * signs), reduction)
