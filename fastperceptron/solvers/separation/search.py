"""Settle the rows nearest the boundary, and scan all to check."""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy import ndarray

from ...data.dataset import Dataset
from ...data.reader import Reader
from ...data.sampling import Picked, join_picked, sample
from ...data.shuffle import RowForm, subseed
from ...layouts.storage import EMPTY
from ..driver import Epoch, Pass, Report, Steps
from ..state import Settings, State, Witness
from .exact import MAX_EXACT_SIZE, can_decide, decide
from .rule import Rule
from .scan import Scanner, as_outputs
from .working_set import Answer, WorkingSet, coordinates, rule_steps

EPOCHS = 5  # that are averaged for the model
_MOST_EPOCHS = 100  # over data that is too wide for any working set
_MOST_WORK = 2**36  # multiplications in the rule's last turn on a set: a few seconds
_MOST_PAIRS = 6  # of classes to search for a witness, each time that the rule stalls
_FEW_SUSPECTS = 400


def _set_size(dataset: Dataset, n_rows: int, n_classes: int) -> int:
    wanted, room = max(2**14, 24 * dataset.width * (n_classes - 1)), dataset.rows_in_room
    return n_rows if n_rows <= min(2 * wanted, room) else min(wanted, room // 2)


def _is_falling(mistakes: list[int]) -> bool:
    return len(mistakes) < EPOCHS or 0 < mistakes[-1] <= max(0.8 * mistakes[-4], 5)


class Search:
    """For all the classes, or for a witness between a pair of them."""

    def __init__(
        self,
        settings: Settings,
        dataset: Dataset,
        state: State,
        pair: tuple[int, int] | None = None,
    ) -> None:
        self.settings, self.dataset, self.state, self.pair = settings, dataset, state, pair
        self.classes = np.arange(len(dataset.tally.classes)) if pair is None else np.array(pair)
        self.n_rows = int(dataset.tally.counts[self.classes].sum()) if pair else dataset.n_rows
        self.size = _set_size(dataset, self.n_rows, len(self.classes))
        self.is_whole = self.size == self.n_rows
        self.tried: set[tuple[int, int]] = set()
        self.average: ndarray | None = None  # of the first epochs over all the rows
        self.is_spent = False

    def _working_set(self, picked: Picked, number: int) -> WorkingSet:
        return WorkingSet(
            picked,
            self.scaling,
            self.settings.fit_intercept,
            subseed(self.settings.seed, number),
            self.dataset.threads,
        )

    def _rule(self, weights: ndarray) -> Rule:
        return Rule(
            weights, self.dataset.n_dense, rule_steps(self.scaling, self.settings.fit_intercept)
        )

    @property
    def _unit(self) -> float:
        """A margin of 1 as the model has it: the size at which `partial_fit`'s steps fit in."""
        return 2.0 ** round(math.log2(self.scaling.mean_norm))

    def raw(self, weights: ndarray) -> ndarray:
        raw = self.scaling.to_raw(as_outputs(weights[self.classes] if self.pair else weights))
        raw *= self._unit
        return raw

    def report(self, weights: ndarray, mistakes: int | None, verdict: str | None = None) -> Report:
        if not self.pair:
            self.state = self.state._replace(weights=weights)
        return Report(self.state, {"mistakes": None if self.pair else mistakes}, verdict)

    def _count(self, rule: Rule) -> None:
        self.state, rule.updates = self.state._replace(updates=self.state.updates + rule.updates), 0

    def epochs(self, weights: ndarray, most: int) -> Steps[Rule]:
        """Run the rule over all the rows, while its mistakes fall."""
        rule, form = self._rule(weights), RowForm(self.scaling, per_sample=False)
        counts: list[int] = []
        rule.steps = rule.steps._replace(
            rate=rule.steps.rate * self.dataset.counted_rows / self.dataset.total_weight
        )
        while len(counts) < most and _is_falling(counts):
            counts.append((yield Epoch(rule.cycle, form, subseed(self.settings.seed, len(counts)))))
            self._count(rule)
            average = rule.average
            if len(counts) <= EPOCHS:
                self.average = average
            yield self.report(self.raw(average), counts[-1])
        return rule

    def _pair_witness(
        self, working: WorkingSet, weights: ndarray, reads_all: bool
    ) -> Steps[Witness | None]:
        """Search the classes that are confused most."""
        (margins, rivals), targets = working.leads(weights), working.block.targets
        pairs = np.sort(np.c_[targets, rivals][margins < 1], axis=1)
        votes: Counter[Any] = Counter()
        for pair, vote in zip(
            map(tuple, pairs.tolist()), 1 - margins[margins < 1].clip(-1), strict=True
        ):
            votes[pair] += vote * (pair not in self.tried)
        for pair, vote in votes.most_common(_MOST_PAIRS):
            if not vote:
                break
            self.tried.add(pair)
            if reads_all:
                self.state = self.state._replace(weights=self.raw(weights))
                answer = yield from Search(self.settings, self.dataset, self.state, pair).run()
            elif can_decide(part := working.part(np.flatnonzero(np.isin(targets, pair))), 2):
                answer = decide(part, weights, np.array(pair))
            else:
                answer = Answer(weights, False, _among_suspects(working, weights, pair))
            if answer.witness:
                return answer.witness
        return None

    def _cycle(self, working: WorkingSet, rule: Rule, preferred: ndarray) -> Steps[Answer]:
        """With too many weights to decide, run the rule while it gains, and seek few conflicts."""
        rounds, before = 4, working.block.rows.count
        while fewest := working.cycle(rule, rounds):
            if fewest > min(0.5 * before, 0.02 * working.block.rows.count):
                if len(self.classes) == 2:
                    witness = _among_suspects(working, preferred, tuple(self.classes))
                else:
                    witness = yield from self._pair_witness(
                        working, rule.average, not self.is_whole
                    )
                if witness or (fewest > 0.8 * before and rounds > 4 * (1 + 8 // fewest)):
                    return Answer(preferred, False, witness)
            if (rounds := 2 * rounds) * _round_cost(working, len(self.classes)) > _MOST_WORK:
                self.is_spent = True
                return Answer(preferred)
            before = fewest
        return Answer(working.nearest_separator(preferred, rule.current), True)

    def _settle(self, working: WorkingSet, rule: Rule, weights: ndarray) -> Steps[Answer]:
        if not can_decide(working, len(self.classes)):
            if witness := working.repeats():
                return Answer(weights, False, witness)
            return (yield from self._cycle(working, rule, weights))
        # On wide rows, the rule gets a part of the time that deciding would take.
        if rounds := working.block.rows.width // 100:
            if not working.cycle(rule, rounds):
                return Answer(working.nearest_separator(weights, rule.current), True)
            weights = rule.average
        if len(self.classes) > 2 and (
            witness := (yield from self._pair_witness(working, weights, False))
        ):
            return Answer(weights, False, witness)
        return decide(working, weights, self.classes)

    def _first_rows(self) -> Steps[Picked]:
        dataset, block = self.dataset, self.dataset.block
        if self.is_whole and not self.pair and block and dataset.is_at_hand and block.weights.all():
            return Picked(block, np.arange(dataset.n_rows))
        classes = self.classes if self.pair else None
        return join_picked((yield Pass(sample(dataset, self.size, self.settings.seed, classes))))

    def _scanner(self, sampled: WorkingSet, weights: ndarray) -> Scanner:
        """The first sample shows how wide a band must be to hold about `size` of all the rows."""
        if self.is_whole:
            return Scanner(self.raw(weights))
        margins = sampled.leads(weights)[0]
        rank = min(max(self.size**2 // self.n_rows, 8), len(margins) - 1)
        share = min(2 * self.size, self.dataset.rows_in_room // 2) / self.n_rows
        return Scanner(
            self.raw(weights),
            self._unit * max(np.partition(margins, rank)[rank], 0.0),
            share,
            self.pair,
        )

    def run(self) -> Steps[Answer]:
        dataset, picked = self.dataset, (yield from self._first_rows())
        self.scaling = coordinates(picked.block, dataset.n_numeric, self.settings.fit_intercept)
        working = sampled = self._working_set(picked, 0)
        weights = np.zeros((len(dataset.tally.classes), dataset.width + 1), order="F")
        if not self.pair and self.state.weights.any():
            weights[-len(self.state.weights) :] = (
                self.scaling.from_raw(self.state.weights) / self._unit
            )
        is_too_wide = not self.is_whole and self.size < 4 * dataset.width > 4 * MAX_EXACT_SIZE
        if is_too_wide and not self.pair and isinstance(dataset.executor, Reader):
            rule = yield from self.epochs(weights, _MOST_EPOCHS)
            answer = Answer(rule.current, True)
        else:
            working.warm_up(rule := self._rule(weights), EPOCHS if self.is_whole else 1)
            weights = rule.average
            self.average = weights if self.is_whole else None
            answer = yield from self._settle(working, rule, weights)
        counts: list[int] = []
        while True:
            self._count(rule)
            if not answer.is_separated or (self.pair and self.is_whole):
                return answer
            scan = yield Pass(scanner := self._scanner(sampled, answer.weights))
            is_done = not (scan.mistakes or self.pair)
            yield self.report(scanner.weights, scan.mistakes, "separated" if is_done else None)
            counts.append(scan.mistakes)
            has_stalled = len(counts) > 20 and min(counts[-10:]) > 0.9 * min(counts[:-10])
            if not scan.mistakes or self.is_whole or has_stalled:
                return answer._replace(is_separated=not scan.mistakes)
            picked = _renewed(
                working, answer.weights, scan.near, min(3 * self.size, dataset.rows_in_room)
            )
            working, rule = self._working_set(picked, len(counts)), self._rule(answer.weights)
            answer = yield from self._settle(working, rule, answer.weights)


def _round_cost(working: WorkingSet, n_classes: int) -> float:
    rows = working.block.rows
    dense = rows.count * rows.n_dense
    return dense * (n_classes + 10) + (rows.entries - dense) * (8 * n_classes + 200)


def _among_suspects(working: WorkingSet, weights: ndarray, pair: tuple[int, ...]) -> Witness | None:
    """Rows that conflict are updated again and again."""
    updates = working.updates * np.isin(working.block.targets, pair)
    suspects = np.argsort(-updates, kind="stable")[: min(_FEW_SUSPECTS, np.count_nonzero(updates))]
    if len(set(working.block.targets[suspects])) < 2:
        return None
    return decide(working.part(suspects), weights, np.array(pair)).witness


def _renewed(working: WorkingSet, weights: ndarray, near: list[Picked], room: int) -> Picked:
    """Old members stay while there is room, or the weights would swing back to old mistakes."""
    keep = max(room - sum(len(part.numbers) for part in near), room // 2)
    old = working.picked
    if len(old.numbers) > keep:
        old = old.take(np.argpartition(working.leads(weights)[0], keep)[:keep])
    return join_picked(
        [Picked(block._replace(weights=EMPTY), rows) for block, rows in [old, *near]]
    )
