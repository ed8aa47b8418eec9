"""Settle the rows nearest the boundary, and scan all to check."""

import numpy as np
from numpy import ndarray

from ...data.dataset import Dataset
from ...data.reader import Reader
from ...data.sampling import Picked, join_picked, sample
from ...data.shuffle import subseed
from ...layouts.storage import EMPTY
from ..driver import Pass, Steps
from ..state import Settings, Witness
from .conflicts import FEW_PAIRS, Pair, confusions
from .exact import can_decide
from .progress import Progress
from .scan import Scanner
from .settle import settle
from .working_set import MAX_EXACT_SIZE, Answer, WorkingSet

_MOST_EPOCHS = 100  # over data that is too wide for any working set


class Scope:
    """The rows of some classes, and how many of them a working set holds."""

    def __init__(self, dataset: Dataset, pair: Pair | None = None) -> None:
        self.dataset, self.pair, tally = dataset, pair, dataset.tally
        self.classes = np.arange(len(tally.classes)) if pair is None else np.array(pair)
        self.n_rows = int(tally.counts[self.classes].sum()) if pair else dataset.n_rows
        # Each row also has a margin for each class. However tight the limit, a witness must fit.
        self.room = max(
            min(dataset.rows_in_room, dataset.room // len(self.classes)),
            6 * dataset.width if dataset.width < MAX_EXACT_SIZE else 0,
        )
        wanted = max(2**14, 24 * dataset.width * (len(self.classes) - 1))
        self.is_whole = self.n_rows <= min(2 * wanted, self.room)
        self.size = self.n_rows if self.is_whole else min(wanted, self.room // 2)

    def first_rows(self, settings: Settings) -> Steps[Picked]:
        dataset, block = self.dataset, self.dataset.block
        if self.is_whole and not self.pair and block and dataset.is_at_hand and block.weights.all():
            return Picked(block, np.arange(dataset.n_rows))
        classes = self.classes if self.pair else None
        return join_picked((yield Pass(sample(dataset, self.size, settings.seed, classes))))


def _working_set(progress: Progress, scope: Scope, picked: Picked, number: int) -> WorkingSet:
    settings, threads = progress.settings, progress.dataset.threads
    seed = subseed(settings.seed, number)
    return WorkingSet(
        picked, scope.classes, progress.scaling, settings.fit_intercept, seed, threads
    )


def _scanner(progress: Progress, scope: Scope, sampled: WorkingSet, weights: ndarray) -> Scanner:
    """The first sample shows how wide a band must be to hold about a set of all the rows."""
    if scope.is_whole:
        return Scanner(progress.raw(weights))
    leads = sampled.leads(weights)
    rank = min(max(scope.size**2 // scope.n_rows, 8), len(leads) - 1)
    band = progress.unit * max(np.partition(leads, rank)[rank], 0.0)
    share = min(2 * scope.size, scope.room // 2) / scope.n_rows
    return Scanner(progress.raw(weights), band, share, scope.pair)


def _renewed(working: WorkingSet, weights: ndarray, near: list[Picked], room: int) -> Picked:
    """Old members stay while there is room, or the weights would swing back to old mistakes."""
    keep = max(room - sum(len(part.numbers) for part in near), room // 2)
    old = working.picked
    if len(old.numbers) > keep:
        old = old.take(np.argpartition(working.leads(weights), keep)[:keep])
    return join_picked(
        [Picked(block._replace(weights=EMPTY), rows) for block, rows in [old, *near]]
    )


def _scan_and_settle(
    progress: Progress, scope: Scope, sampled: WorkingSet, answer: Answer
) -> Steps[Answer]:
    """Go on from an answer for the first set, until it holds for all the rows or there is none."""
    working, counts = sampled, list[int]()
    while answer.is_separated and not (scope.pair and scope.is_whole):
        scan = yield Pass(scanner := _scanner(progress, scope, sampled, answer.weights))
        if scope.pair:
            yield progress.report(progress.state.weights, None)
        else:
            verdict = None if scan.mistakes else "separated"
            yield progress.report(scanner.weights, scan.mistakes, verdict)
        counts.append(scan.mistakes)
        wait = 2 if sampled.is_wide else 10
        has_stalled = len(counts) > 2 * wait and min(counts[-wait:]) > 0.9 * min(counts[:-wait])
        if not scan.mistakes or scope.is_whole or has_stalled:
            return answer._replace(is_separated=not scan.mistakes)
        picked = _renewed(working, answer.weights, scan.near, min(3 * scope.size, scope.room))
        working = _working_set(progress, scope, picked, len(counts))
        answer = settle(working, answer.weights)
    return answer


def _search_pair(progress: Progress, pair: Pair, weights: ndarray) -> Steps[Witness | None]:
    """Search all the rows of two classes, which may conflict where a sample does not."""
    scope = Scope(progress.dataset, pair)
    progress.state = progress.state._replace(weights=progress.raw(weights))
    working = _working_set(progress, scope, (yield from scope.first_rows(progress.settings)), 0)
    answer = settle(working, weights[scope.classes])
    return (yield from _scan_and_settle(progress, scope, working, answer)).witness


def _likely_conflict(scope: Scope, sampled: WorkingSet, weights: ndarray) -> Pair | None:
    """Return the most confused pair, if it has more mistakes than its line could memorise."""
    pair, count = next(iter(confusions(sampled, weights).items()), (None, 0))
    return pair if count * scope.n_rows / sampled.rows.count > scope.dataset.width / 2 else None


def search(progress: Progress, scope: Scope, picked: Picked) -> Steps[Witness | None]:
    """Report "separated", or else return any witness. `picked` are the scope's first rows."""
    dataset, sampled = progress.dataset, _working_set(progress, scope, picked, 0)
    is_too_wide = not scope.is_whole and scope.size < 4 * dataset.width > 4 * MAX_EXACT_SIZE
    has_pairs = not (can_decide(sampled) or sampled.is_wide)
    if is_too_wide and isinstance(dataset.executor, Reader):
        answer = Answer((yield from progress.epochs(progress.start(), _MOST_EPOCHS)), True)
    else:
        weights = progress.warm_up(sampled, scope.is_whole)
        if progress.settings.stops_early:  # the average may generalise better than any separator
            yield progress.report(progress.raw(weights), None)
        pair = _likely_conflict(scope, sampled, weights) if has_pairs else None
        if pair and (witness := (yield from _search_pair(progress, pair, weights))):
            return witness
        answer = settle(sampled, weights)
    answer = yield from _scan_and_settle(progress, scope, sampled, answer)
    if answer.witness or answer.is_separated or scope.is_whole or not has_pairs:
        return answer.witness
    for pair in list(confusions(sampled, answer.weights))[:FEW_PAIRS]:
        if witness := (yield from _search_pair(progress, pair, answer.weights)):
            return witness
    return None
