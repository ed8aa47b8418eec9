"""Saving a fit after each pass, and resuming it only on the same data and settings."""

import dataclasses
import hashlib
import json
import os
import zlib
from typing import Any

import numpy as np

from ..data.block import Block
from ..data.dataset import Dataset
from ..data.encoding import Encoding
from ..errors import ModelFileError
from . import model_file
from .fitted import Fitted
from .parameters import Parameters

_FREE_TO_CHANGE = ("max_iter", "n_jobs", "verbose", "checkpoint", "warm_start")


def _checksums(block: Block) -> list[int]:
    sums = []
    for piece in block.pieces(2**20 * block.rows.count // (block.rows.entries + 1) + 1):
        copy = piece.take(np.arange(piece.rows.count))
        arrays = [copy.rows.dense, *(copy.rows.sparse or ()), copy.targets, copy.weights]
        sums += [zlib.crc32(array.data) for array in arrays if array is not None and array.size]
    return sums


class Checkpoint:
    def __init__(
        self, estimator: Parameters, dataset: Dataset, encoding: Encoding, start: tuple[Any, Any]
    ) -> None:
        assert estimator.checkpoint is not None
        self.path, self.estimator = estimator.checkpoint, estimator
        params = model_file.plain_params(estimator.get_params())
        settings = {k: v for k, v in params.items() if k not in _FREE_TO_CHANGE}
        data = dataset.map(_checksums), dataclasses.asdict(encoding), dataset.tally.classes.tolist()
        starts = [None if given is None else np.asarray(given).tolist() for given in start]
        parts = [type(estimator).__name__, settings, starts], data
        texts = (json.dumps(part, default=repr).encode() for part in parts)
        self.fingerprint = " ".join(hashlib.sha256(text).hexdigest() for text in texts)

    def resume(self, max_passes: float) -> Fitted | None:
        if not os.path.exists(os.path.expanduser(self.path)):
            return None
        saved, _ = model_file.read(self.path)
        if saved.fingerprint != self.fingerprint:
            same_settings = (saved.fingerprint or "")[:64] == self.fingerprint[:64]
            raise ModelFileError(
                f"the checkpoint {os.fspath(self.path)!r} comes from a fit with other "
                f"{'data' if same_settings else 'settings'}: delete it, or choose another path"
            )
        if saved.run.stop_reason in (None, "max_iter"):
            saved.run.stop_reason = "max_iter" if len(saved.run.history) >= max_passes else None
        return saved

    def save(self, fitted: Fitted) -> None:
        fitted.fingerprint = self.fingerprint
        model_file.write(self.path, fitted, self.estimator.get_params())
