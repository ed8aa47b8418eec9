"""Random rows from all over the data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..kernels.hashing import draw_rows
from .block import Block, join_blocks
from .dataset import Dataset


def draw(block: Block, chances: ndarray, seed: int) -> ndarray:
    picks = np.empty(len(chances), np.int64)
    return picks[: draw_rows(chances, block.first_row, seed, picks)]


class Picked(NamedTuple):
    """Some rows, with their numbers in the source."""

    block: Block
    numbers: ndarray

    def take(self, picks: ndarray) -> "Picked":
        return Picked(self.block.take(picks), self.numbers[picks])


def pick(block: Block, picks: ndarray) -> Picked:
    return Picked(block.take(picks), block.first_row + picks)


def join_picked(parts: list[Picked]) -> Picked:
    return Picked(join_blocks([p.block for p in parts]), np.concatenate([p.numbers for p in parts]))


@dataclass
class _Draw:
    chances: ndarray  # for each class
    seed: int

    def __call__(self, block: Block) -> list[Picked]:
        likeliest = float(self.chances.max())
        if likeliest >= 1 and self.chances.min() >= 1:
            picks = np.arange(block.rows.count)
        elif likeliest < 0.25:
            # Draw places first and thin them by class, which spares a look at every row.
            generator = np.random.default_rng([self.seed, block.first_row])
            count = generator.poisson(likeliest * block.rows.count)
            picks = np.sort(generator.integers(block.rows.count, size=count))
            picks = picks[
                generator.random(count) * likeliest < self._chances_of(block.targets[picks])
            ]
        else:
            picks = draw(block, self._chances_of(block.targets), self.seed)
        if len(block.weights):
            picks = picks[block.weights[picks] > 0]
        taken, numbers = pick(block, picks)
        weights = taken.full_weights() / self._chances_of(taken.targets)
        return [Picked(taken._replace(weights=weights), numbers)]

    def _chances_of(self, targets: ndarray) -> ndarray:
        if len(self.chances) == 1:
            return np.full(len(targets), self.chances[0])
        return self.chances.take(targets)


def sample(
    dataset: Dataset, size: int, seed: int, classes: ndarray | None = None
) -> Callable[[Block], list[Picked]]:
    """Return a task that draws about `size` rows, weighted to stand for all.

    They come evenly by class, so that rare ones appear, and one may be drawn twice. If there are no
    more than `size`, each is taken once. `classes` are the only ones to draw.
    """
    counts = np.maximum(dataset.tally.counts, 1)
    is_wanted = np.full(len(counts), classes is None)
    is_wanted[classes if classes is not None else []] = True
    n_rows = dataset.n_rows if classes is None else int(dataset.tally.counts[classes].sum())
    chances = np.minimum(size / is_wanted.sum() / counts, 1.0)
    return _Draw(is_wanted * (1.0 if n_rows <= size else chances), seed)
