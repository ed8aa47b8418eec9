"""Saving a fit after each pass, and resuming it only on the same data and settings."""

import hashlib
import json
import zlib
from typing import Any

import numpy as np

from ..data.block import Block
from ..data.dataset import Dataset
from ..errors import ModelFileError
from ..features.schema import Schema
from ..features.term import checked_count
from ..runtime.locations import Location, shown, size_of
from ..runtime.resources import Resources
from . import container, file, format1
from .fitted import Fitted

_FREE_TO_CHANGE = ("max_iter", "n_jobs", "verbose", "checkpoint", "warm_start", "covariance")
# Format 1 knew none of these, so they count only where they are set.
_LATER_DEFAULTS = {"cv": 5, "standardize": "auto", "text": None, "splines": None, "crosses": None}
_PARTS = "settings", "data", "validation data"


def _checksums(block: Block) -> list[int]:
    sums = []
    for piece in block.pieces(2**20 * block.rows.count // (block.rows.entries + 1) + 1):
        copy = piece.take(np.arange(piece.rows.count))
        arrays = [copy.rows.dense, *(copy.rows.sparse or ()), copy.targets, copy.weights]
        sums += [zlib.crc32(array.data) for array in arrays if array is not None and array.size]
    return sums


def _digest(part: Any) -> str:
    return hashlib.sha256(json.dumps(part, default=repr).encode()).hexdigest()


def batch_bytes_of(path: Location | None, resources: Resources) -> int:
    """A checkpoint's digest of the data, and its bits, hold only for one size of batches."""
    if path is None or size_of(path) is None:
        return resources.number_batch_bytes
    header = container.read(path).header
    with container.blaming(path):
        return checked_count(
            header.get("batch_bytes") or format1.batch_bytes(resources.limit), 2**30
        )


class Checkpoint:
    def __init__(
        self,
        kind: str,
        params: dict[str, Any],
        start: tuple[Any, Any],
        dataset: Dataset,
        schema: Schema,
        validation: Dataset | None,
        batch_bytes: int,
    ) -> None:
        self._batch_bytes = batch_bytes
        self.path, self.params, self._schema = params["checkpoint"], params, schema
        settings = {k: container.plain(v) for k, v in params.items() if k not in _FREE_TO_CHANGE}
        settings = {k: v for k, v in settings.items() if (k, v) not in _LATER_DEFAULTS.items()}
        starts = [None if given is None else np.asarray(given).tolist() for given in start]
        self._settings = kind, settings, starts
        self._rows, self._classes = dataset.map(_checksums), dataset.tally.classes.tolist()
        self._validation = validation and validation.map(_checksums)
        self._fingerprint = self._digests(schema.record())

    def _digests(self, columns: dict[str, Any]) -> list[str]:
        parts = self._settings, (self._rows, columns, self._classes), self._validation
        return list(map(_digest, parts))

    def resume(self, max_passes: float) -> Fitted | None:
        """Return the fit so far."""
        if size_of(self.path) is None:
            return None
        content, own = container.read(self.path), self._fingerprint
        with container.blaming(self.path):
            fitted = file.interpret(content, lambda kind, classes: None).fitted
            saved = (content.header["fingerprint"] or "none").split()
            if content.version == 1:  # which did not digest the validation data
                own = self._digests(format1.as_fingerprinted(content, self._schema))
        changed = [part for part, a, b in zip(_PARTS, saved, own, strict=False) if a != b]
        if changed or fitted.model.schema.width != self._schema.width:
            raise ModelFileError(
                f"the checkpoint {shown(self.path)} comes from a fit with other "
                f"{[*changed, 'data'][0]}: delete it, or choose another path"
            )
        run = fitted.run
        if run.stop_reason in (None, "max_iter"):
            run = run._replace(stop_reason="max_iter" if len(run.history) >= max_passes else None)
        return fitted._replace(run=run)

    def save(self, fitted: Fitted) -> None:
        own = {"fingerprint": " ".join(self._fingerprint), "batch_bytes": self._batch_bytes}
        file.write(self.path, file.Saved(fitted, self.params), own)
