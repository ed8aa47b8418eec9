"""Saving a fit after each pass, and resuming it only on the same data and settings."""

import hashlib
import json
import os
import zlib
from typing import Any

import numpy as np

from ..data.block import Block
from ..data.dataset import Dataset
from ..errors import ModelFileError
from ..features.schema import Schema
from ..solvers.monitor import Run
from . import container, file, format1
from .fitted import Fitted

_FREE_TO_CHANGE = ("max_iter", "n_jobs", "verbose", "checkpoint", "warm_start")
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


class Checkpoint:
    def __init__(
        self,
        kind: str,
        params: dict[str, Any],
        start: tuple[Any, Any],
        dataset: Dataset,
        schema: Schema,
        validation: Dataset | None,
    ) -> None:
        self.path, self.params, self._schema = params["checkpoint"], params, schema
        settings = {k: container.plain(v) for k, v in params.items() if k not in _FREE_TO_CHANGE}
        starts = [None if given is None else np.asarray(given).tolist() for given in start]
        self._settings = kind, settings, starts
        self._rows, self._classes = dataset.map(_checksums), dataset.tally.classes.tolist()
        self._validation = validation and validation.map(_checksums)
        self._fingerprint = self._digests(schema.record())

    def _digests(self, columns: dict[str, Any]) -> list[str]:
        parts = self._settings, (self._rows, columns, self._classes), self._validation
        return list(map(_digest, parts))

    def resume(self, max_passes: float) -> tuple[Run, int] | None:
        """Return the run so far, and its seed."""
        if not os.path.exists(os.path.expanduser(self.path)):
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
                f"the checkpoint {os.fspath(self.path)!r} comes from a fit with other "
                f"{[*changed, 'data'][0]}: delete it, or choose another path"
            )
        run = fitted.run
        if run.stop_reason in (None, "max_iter"):
            run = run._replace(stop_reason="max_iter" if len(run.history) >= max_passes else None)
        return run, fitted.seed

    def save(self, fitted: Fitted) -> None:
        file.write(self.path, file.Saved(fitted, self.params), " ".join(self._fingerprint))
