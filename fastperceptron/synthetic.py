"""Linearly separable points, in memory or streamed to Parquet."""

import os
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ndarray
from numpy.typing import DTypeLike

from . import limits
from .errors import ParameterError
from .features.arrays import from_numpy
from .runtime.atomic import replacing
from .runtime.resources import thread_count
from .runtime.threads import map_in_order, sum_in_order

_CHUNK_VALUES = 2**21


class _Points:
    """Standard normal points, each pushed away from a hyperplane by the margin.

    Every chunk has its own seed, so the rows depend on neither threads nor destination.
    """

    def __init__(
        self,
        n_samples: int,
        n_features: int,
        margin: float,
        noise: float,
        dtype: DTypeLike,
        seed: Any,
    ) -> None:
        for name, count in (("n_samples", n_samples), ("n_features", n_features)):
            if not isinstance(count, int | np.integer) or count < 1:
                raise ParameterError(f"{name} must be a positive whole number: {count!r}")
        limits.refuse_above(limits.MAX_DENSE_FEATURES, n_features, "n_features")
        if not (0 <= margin <= 1e30):
            raise ParameterError(f"margin must be between 0 and 1e30: {margin!r}")
        if not (0 <= noise <= 1):
            raise ParameterError(f"noise must be between 0 and 1: {noise!r}")
        self.dtype: Any = np.dtype(dtype)
        if self.dtype not in (np.float32, np.float64):
            raise ParameterError(f"dtype must be float32 or float64: {self.dtype}")
        generator = np.random.default_rng(seed)
        self.normal = generator.standard_normal(n_features)
        self.normal /= np.sqrt((self.normal**2).sum())
        self.offset = float(generator.uniform(0.25, 0.5) * generator.choice([-1, 1]))
        self._seed = int(generator.integers(2**63))
        self.n_samples, self.margin, self.noise = n_samples, margin, noise
        self.starts = range(0, n_samples, max(_CHUNK_VALUES // max(n_features, 8), 1))

    def chunk(self, start: int) -> tuple[ndarray, ndarray]:
        """Return the points as (features, rows), and their labels."""
        stop = min(start + self.starts.step, self.n_samples)
        generator = np.random.default_rng([self._seed, start])
        x = generator.standard_normal((len(self.normal), stop - start), self.dtype)
        distances = np.einsum("j,ji->i", self.normal, x) + self.offset
        labels = np.where(distances > 0, np.int8(1), np.int8(-1))
        if start == 0 and stop > 1 and (labels == labels[0]).all():  # a few rows get both classes
            x[:, 0] -= 2 * distances[0] * self.normal
            labels[0] *= -1
        # Rounding moves a point by less than this, so the margin holds for the stored values.
        size = np.sqrt(len(x)) * float(max(x.max(), -x.min())) + self.margin + 1
        push = labels * self.dtype.type(self.margin + 8 * float(np.finfo(self.dtype).eps) * size)
        for column, component in zip(x, self.normal.astype(self.dtype), strict=True):
            column += component * push
        flips = round(self.noise * stop) - round(self.noise * start)
        labels[generator.choice(len(labels), flips, replace=False)] *= -1
        return x, labels


def make_separable(
    n_samples: int,
    n_features: int,
    *,
    margin: float = 0.1,
    noise: float = 0.0,
    dtype: DTypeLike = np.float32,
    random_state: Any = 0,
    return_hyperplane: bool = False,
) -> tuple[Any, ...]:
    """Return `(X, y)`, with y in {−1, +1} and every point at least `margin` from a hyperplane.

    `noise` is the share of labels then flipped. `return_hyperplane` adds the hyperplane's unit
    normal and its offset, which is never zero.
    """
    points = _Points(n_samples, n_features, margin, noise, dtype, random_state)
    X, y = np.empty((n_samples, n_features), points.dtype), np.empty(n_samples, np.int8)

    def fill(start: int) -> int:
        x, labels = points.chunk(start)
        y[start : start + len(labels)] = labels
        for at in range(0, len(labels), 512):  # transposed a cache's worth at a time
            part = x[:, at : at + 512]
            X[start + at : start + at + part.shape[1]] = part.T
        return len(labels)

    sum_in_order(lambda start: [fill(start)], points.starts, thread_count(None))
    return (X, y, points.normal, points.offset) if return_hyperplane else (X, y)


def write_separable(
    path: str | os.PathLike[str],
    n_samples: int,
    n_features: int,
    *,
    margin: float = 0.1,
    noise: float = 0.0,
    dtype: DTypeLike = np.float32,
    random_state: Any = 0,
    progress: Callable[[int], Any] | None = None,
) -> None:
    """Stream the rows of `make_separable` to Parquet, as columns x0, x1, … and label.

    `progress` is called with the number of rows in each row group as it is written.
    """
    import pyarrow.parquet as pq

    points = _Points(n_samples, n_features, margin, noise, dtype, random_state)
    fields = [(f"x{j}", pa.from_numpy_dtype(points.dtype)) for j in range(n_features)]
    schema = pa.schema([*fields, ("label", pa.int8())])
    # Random floats do not compress.
    options = {"compression": "none", "use_dictionary": ["label"], "write_page_checksum": True}
    chunks = map_in_order(points.chunk, points.starts, min(thread_count(None), 4))
    with (
        replacing(path) as draft,
        pq.ParquetWriter(draft, schema, **options) as writer,
        closing(chunks),
    ):
        for x, labels in chunks:
            writer.write_batch(pa.record_batch([from_numpy(c) for c in (*x, labels)], schema))
            if progress:
                progress(len(labels))
