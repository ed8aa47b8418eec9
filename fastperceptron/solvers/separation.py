"""The perceptron's "auto" solver: cycle on the rows nearest the boundary, and scan all to check."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..data.block import Block
from ..data.dataset import Dataset
from ..data.moments import block_moments
from ..data.passes import subseed
from ..data.reader import Reader
from ..data.rows import EMPTY
from ..data.sampling import Picked, join_picked, pick, sample
from ..data.scaling import Scaling
from ..errors import NonFiniteError
from ..kernels.losses import LogLoss
from ..kernels.rosenblatt import rank_margins
from . import optimum, rosenblatt
from .objective import Objective, positives
from .state import Report, Reports, Settings, State
from .working_set import MAX_PROOF_SIZE, Search, WorkingSet

_SET_ENTRIES = 2**22
_LEAST_BUDGET = 2**32  # entries visited: a few seconds
_BUDGET_IN_PASSES = 100
_LOSS_TOL = 1e-3  # the loss only stands in for the mistakes, which settle long before it does
_MOST_SCANS = 200
_SCORES_AT_ONCE = 2**20


class Scan(NamedTuple):
    mistakes: ndarray  # for each output
    near: list[Picked]

    def __add__(self, other: "Scan") -> "Scan":  # type: ignore[override]
        return Scan(self.mistakes + other.mistakes, self.near + other.near)


@dataclass
class _Scanner:
    """Counts mistakes, and picks rows whose margin is within each output's band."""

    classes: ndarray
    weights: ndarray
    bands: ndarray  # −inf: pick nothing
    share: float  # the most that is picked from a block

    def __call__(self, block: Block) -> Scan:
        first, *others = map(self._scan, block.pieces(_SCORES_AT_ONCE // len(self.classes)))
        return sum(others, first)

    def _scan(self, block: Block) -> Scan:
        margins = block.rows.scores(self.weights)
        mistakes, picked = np.zeros(len(margins), np.int64), []
        picks = np.empty(block.rows.count, np.int64)
        for output, margin in enumerate(margins):
            positive, band = self.classes[output], self.bands[output]
            mistakes[output], count = rank_margins(
                margin, block.targets, block.weights, positive, band, picks
            )
            if mistakes[output] < 0:
                raise NonFiniteError
            near, most = picks[:count], int(self.share * block.rows.count) + 16
            picked.append(
                near[np.argpartition(margin[near], most)[:most]] if count > most else near.copy()
            )
        return Scan(
            mistakes,
            [pick(block, picked[0] if len(picked) == 1 else np.unique(np.concatenate(picked)))],
        )


def _scan(
    dataset: Dataset, weights: ndarray, bands: ndarray | None = None, share: float = 0.0
) -> Scan:
    classes = positives(len(dataset.tally.classes))
    bands = np.full(len(classes), -np.inf) if bands is None else bands
    return dataset.map(_Scanner(classes, weights, bands, share))


def _renewed(working: WorkingSet, searches: list[Search], near: list[Picked], room: int) -> Picked:
    """Old members stay while there is room, or the weights would swing back to old mistakes."""
    old = working.picked
    keep = max(room - sum(len(part.numbers) for part in near), room // 2)
    if len(old.numbers) > keep:
        closest = np.min([working.margins(s) / np.linalg.norm(s.w) for s in searches], axis=0)
        old = old.take(working.order[np.argpartition(closest, keep)[:keep]])
    return join_picked(
        [Picked(block._replace(weights=EMPTY), rows) for block, rows in [old, *near]]
    )


def _search(
    dataset: Dataset,
    settings: Settings,
    state: State,
    searches: list[Search],
    first: Picked,
    scaling: Scaling,
) -> Iterator[Report]:
    """Yield after each scan, and return once every search has its verdict."""
    is_whole = dataset.n_rows <= _set_size(dataset)
    budget = max(_LEAST_BUDGET, _BUDGET_IN_PASSES * dataset.n_rows * dataset.row_entries)
    picked, size = first, len(first.numbers)
    if (stride := size // (16 * dataset.width + 128)) >= 3:
        # Noise shows in a few rows, which spares the work on all the others.
        few = first.take(np.arange(0, size, stride))
        working = WorkingSet(few, scaling, settings.fit_intercept, settings.seed)
        searches[:] = map(working.refuted, searches)
    for number in range(_MOST_SCANS):
        if undecided := [search for search in searches if not search.verdict]:
            seed = subseed(settings.seed, number)
            working = WorkingSet(picked, scaling, settings.fit_intercept, seed)
            for search in undecided:
                working.advance(search, budget)
            budget -= working.work
        state.weights = scaling.to_raw(np.array([search.w for search in searches]))
        state.updates = sum(search.updates for search in searches)
        _note_witness(state, searches)
        if not (undecided := [search for search in searches if not search.verdict]):
            return
        if number == 0:
            sampled = working
        # The first sample shows how wide a band must be to hold about `size` of all the rows.
        rank = (
            0
            if is_whole
            else min(max(size * size // dataset.n_rows // len(undecided), 8), size - 1)
        )
        bands = [
            -np.inf if s.verdict else max(np.partition(sampled.margins(s), rank)[rank], 0.0)
            for s in searches
        ]
        scan = _scan(
            dataset, state.weights, np.array(bands), 4 * size / dataset.n_rows / len(undecided)
        )
        for search, mistakes in zip(searches, scan.mistakes, strict=True):
            search.verdict = search.verdict or (None if mistakes else "separated")
        is_done = all(search.verdict == "separated" for search in searches)
        yield Report({"mistakes": int(scan.mistakes.sum())}, "separated" if is_done else None)
        if budget <= 0 or all(search.verdict for search in searches) or (is_whole and number >= 8):
            break
        if not is_whole:
            picked = _renewed(working, undecided, scan.near, 3 * size)
    # With all the rows in the set and budget to spare, only rounding can be in the way.
    for search in searches:
        search.verdict = search.verdict or ("plateau" if is_whole and budget > 0 else "max_iter")


def _note_witness(state: State, searches: list[Search]) -> None:
    for search in reversed(searches):
        if search.witness is not None:
            state.witness, state.witness_class = search.witness, search.positive


def _stream_epochs(dataset: Dataset, settings: Settings, state: State) -> Iterator[Report]:
    """Too wide for any working set: plain epochs over all the rows, while their mistakes fall."""
    plain = settings._replace(learning_rate=None, shuffle=True, average=False)
    counts: list[int] = []
    with closing(rosenblatt.solve(plain, dataset, state)) as epochs:
        for report in islice(epochs, _BUDGET_IN_PASSES):
            counts.append(report.figures["mistakes"])
            yield Report(report.figures)
            if not counts[-1] or (len(counts) > 3 and counts[-1] > max(0.8 * counts[-4], 5)):
                return


def _fit_log_loss(
    dataset: Dataset,
    settings: Settings,
    state: State,
    outputs: list[int],
    first: Picked,
    scaling: Scaling,
) -> Iterator[Report]:
    """Where no weights are free of mistakes, minimise the smooth bound on their number."""
    classes = positives(len(dataset.tally.classes))[outputs]
    mean_weight = dataset.total_weight / dataset.counted_rows
    ridge = mean_weight * (1.0 if dataset.width > MAX_PROOF_SIZE else 0.02) / scaling.scale**2
    objective = Objective(LogLoss(classes), settings.fit_intercept, 0.0, ridge)
    start = np.zeros((len(outputs), dataset.width + 1))

    def adopt(weights: ndarray) -> None:
        state.weights = state.weights.copy()
        state.weights[outputs] = weights

    if dataset.n_rows <= _set_size(dataset):
        steps = optimum.descend(
            objective, dataset.of_block(first.block), start, _LOSS_TOL, settings.seed
        )
        adopt(deque(islice(steps, 1000), maxlen=1)[0].weights)
        return
    for weights, found, *_ in islice(
        optimum.descend(objective, dataset, start, _LOSS_TOL, settings.seed), 200
    ):
        if weights[:, :-1].any():
            adopt(weights)
        yield Report({"mistakes": found.doubtful if len(state.weights) == 1 else None})


def _set_size(dataset: Dataset) -> int:
    wanted = max(2**14, 48 * dataset.width)
    room = int(_SET_ENTRIES / (dataset.row_entries + 1)) + 1
    return dataset.n_rows if dataset.n_rows <= min(2 * wanted, 4 * room) else min(wanted, room)


def solve(settings: Settings, dataset: Dataset, state: State) -> Reports:
    size = _set_size(dataset)
    first = sample(dataset, size, settings.seed)
    center = settings.fit_intercept
    scaling = block_moments(first.block).scaling(
        dataset.n_numeric, center=center, n_dense=dataset.n_dense
    )
    classes = positives(len(dataset.tally.classes)).tolist()
    searches = [
        Search(*pair) for pair in zip(classes, scaling.from_raw(state.weights), strict=True)
    ]
    state.iterates, state.columns = {}, None
    if size < min(dataset.n_rows, 8 * dataset.width) and isinstance(dataset.executor, Reader):
        yield from _stream_epochs(dataset, settings, state)
        mistakes = _scan(dataset, state.weights).mistakes
        for search, count in zip(searches, mistakes, strict=True):
            search.verdict = "plateau" if count else "separated"
        yield Report({"mistakes": int(mistakes.sum())}, None if mistakes.any() else "separated")
    else:
        yield from _search(dataset, settings, state, searches, first, scaling)
    state.steps = dataset.n_rows

    failed = [output for output, search in enumerate(searches) if search.verdict != "separated"]
    if len(failed) < len(searches):
        # A class that is separated should outvote the others, and a power of two changes no sign.
        sizes = np.abs(first.block.rows.scores(state.weights)).mean(axis=1, keepdims=True)
        state.weights = np.ldexp(state.weights, 8 - np.frexp(sizes)[1])
    yield from _fit_log_loss(dataset, settings, state, failed, first, scaling)
    wrong = int(_scan(dataset, state.weights).mistakes.sum())
    verdicts = {search.verdict for search in searches}
    verdict = next(v for v in ("not_separable", "max_iter", "plateau") if v in verdicts)
    yield Report({"mistakes": wrong}, verdict if wrong else "separated")
