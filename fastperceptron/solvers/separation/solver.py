"""Cycle on the rows nearest the boundary, and scan all to check."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.moments import block_moments
from ...data.reader import Reader
from ...data.rows import score_rounding
from ...data.sampling import Picked, join_picked, pick, sample
from ...data.scaling import Scaling
from ...data.shuffle import subseed
from ...errors import NonFiniteError
from ...kernels.perceptron import rank_margins
from ...layouts.storage import EMPTY
from ...losses.logistic import LogLoss
from ..driver import Pass, Report, Solver, Steps, relay, reports_of
from ..objective import Objective
from ..optimum.solver import minimise
from ..state import Settings, State, Witness
from ..textbook import rosenblatt
from ..textbook.rosenblatt import positives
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
        margins = block.rows.defined_scores(self.weights, score_rounding(self.weights))
        if margins is None:
            raise NonFiniteError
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
) -> Pass:
    classes = positives(len(dataset.tally.classes))
    bands = np.full(len(classes), -np.inf) if bands is None else bands
    return Pass(_Scanner(classes, weights, bands, share))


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
) -> Steps[State]:
    """Report after each scan, and return once every search has its verdict."""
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
        state = state._replace(
            weights=scaling.to_raw(np.array([search.w for search in searches])),
            updates=sum(search.updates for search in searches),
            witness=next(
                (Witness(s.witness, s.positive) for s in searches if s.witness is not None), None
            ),
        )
        if not (undecided := [search for search in searches if not search.verdict]):
            return state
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
        scan = yield _scan(
            dataset, state.weights, np.array(bands), 4 * size / dataset.n_rows / len(undecided)
        )
        for search, mistakes in zip(searches, scan.mistakes, strict=True):
            search.verdict = search.verdict or (None if mistakes else "separated")
        is_done = all(search.verdict == "separated" for search in searches)
        yield Report(
            state, {"mistakes": int(scan.mistakes.sum())}, "separated" if is_done else None
        )
        if budget <= 0 or all(search.verdict for search in searches) or (is_whole and number >= 8):
            break
        if not is_whole:
            picked = _renewed(working, undecided, scan.near, 3 * size)
    # With all the rows in the set and budget to spare, only rounding can be in the way.
    for search in searches:
        search.verdict = search.verdict or ("plateau" if is_whole and budget > 0 else "max_iter")
    return state


def _stream_epochs(dataset: Dataset, settings: Settings, state: State) -> Steps[State]:
    """Too wide for any working set: plain epochs over all the rows, while their mistakes fall."""
    plain = settings._replace(learning_rate=None, shuffle=True, average=False)
    epochs, counts = rosenblatt.solve(plain, dataset, state), []
    for _ in range(_BUDGET_IN_PASSES):
        state, figures, *_ = yield from relay(
            epochs, lambda report: report._replace(verdict=None), 1
        )
        counts.append(figures["mistakes"])
        if not counts[-1] or (len(counts) > 3 and counts[-1] > max(0.8 * counts[-4], 5)):
            break
    return state


def _fit_log_loss(
    dataset: Dataset,
    settings: Settings,
    state: State,
    outputs: list[int],
    first: Picked,
    scaling: Scaling,
) -> Steps[State]:
    """Where no weights are free of mistakes, minimise the smooth bound on their number."""
    classes = positives(len(dataset.tally.classes))[outputs]
    mean_weight = dataset.total_weight / dataset.counted_rows
    ridge = mean_weight * (1.0 if dataset.width > MAX_PROOF_SIZE else 0.02) / scaling.scale**2
    objective = Objective(LogLoss(classes), settings.fit_intercept, 0.0, ridge)
    start = np.zeros((dataset.width + 1, len(outputs)))

    def report(progress: Any) -> Report:
        weights = state.weights.copy()
        if progress.weights[:-1].any() or progress.verdict:
            weights[outputs] = progress.weights.T
        mistakes = progress.point.found.n_unsure if len(weights) == 1 else None
        return Report(state._replace(weights=weights), {"mistakes": mistakes})

    if dataset.n_rows <= _set_size(dataset):
        rows = dataset.of_block(first.block)
        steps = reports_of(minimise(objective, rows, start, _LOSS_TOL, settings.seed), rows)
        last = deque(islice(steps, _MOST_SCANS), maxlen=1)[0]
    else:
        steps = minimise(objective, dataset, start, _LOSS_TOL, settings.seed)
        last = yield from relay(steps, report, _MOST_SCANS)
    return report(last).state


def _set_size(dataset: Dataset) -> int:
    wanted = max(2**14, 48 * dataset.width)
    room = int(_SET_ENTRIES / (dataset.row_entries + 1)) + 1
    return dataset.n_rows if dataset.n_rows <= min(2 * wanted, 4 * room) else min(wanted, room)


def solve(settings: Settings, dataset: Dataset, state: State) -> Solver:
    size, whole = _set_size(dataset), dataset.block
    if dataset.n_rows <= size and whole and not dataset.holdout and whole.weights.all():
        first = Picked(whole, np.arange(dataset.n_rows))
    else:
        first = join_picked((yield Pass(sample(dataset, size, settings.seed))))
    center = settings.fit_intercept
    scaling = block_moments(first.block).scaling(
        dataset.n_numeric, center=center, n_dense=dataset.n_dense
    )
    classes = positives(len(dataset.tally.classes)).tolist()
    searches = [
        Search(*pair) for pair in zip(classes, scaling.from_raw(state.weights), strict=True)
    ]
    state = State(state.weights, state.passes, state.steps, state.updates)
    if size < min(dataset.n_rows, 8 * dataset.width) and isinstance(dataset.executor, Reader):
        state = yield from _stream_epochs(dataset, settings, state)
        mistakes = (yield _scan(dataset, state.weights)).mistakes
        for search, count in zip(searches, mistakes, strict=True):
            search.verdict = "plateau" if count else "separated"
        yield Report(
            state, {"mistakes": int(mistakes.sum())}, None if mistakes.any() else "separated"
        )
    else:
        state = yield from _search(dataset, settings, state, searches, first, scaling)
    state = state._replace(steps=dataset.n_rows)

    failed = [output for output, search in enumerate(searches) if search.verdict != "separated"]
    if len(failed) < len(searches):
        # A class that is separated should outvote the others, and a power of two changes no sign.
        sizes = np.abs(first.block.rows.scores(state.weights)).mean(axis=1, keepdims=True)
        state = state._replace(weights=np.ldexp(state.weights, 8 - np.frexp(sizes)[1]))
    state = yield from _fit_log_loss(dataset, settings, state, failed, first, scaling)
    wrong = int((yield _scan(dataset, state.weights)).mistakes.sum())
    verdicts = {search.verdict for search in searches}
    verdict = next(v for v in ("not_separable", "max_iter", "plateau") if v in verdicts)
    yield Report(state, {"mistakes": wrong}, verdict if wrong else "separated")
