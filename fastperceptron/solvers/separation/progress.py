"""The model so far, between the search's coordinates and the user's, and the rule's epochs."""

import math

import numpy as np
from numpy import ndarray

from ...data.block import Block
from ...data.dataset import Dataset
from ...data.scaling import Scaling
from ...data.shuffle import RowForm, subseed
from ...kernels import joint
from ..driver import Epoch, Report, Steps
from ..state import Settings, State
from .rule import LONGEST_ROW, Rule
from .scan import as_outputs
from .working_set import WorkingSet

EPOCHS = 5  # that are averaged for the model


def _is_falling(mistakes: list[int]) -> bool:
    return len(mistakes) < EPOCHS or 0 < mistakes[-1] <= max(0.8 * mistakes[-4], 5)


class Progress:
    def __init__(
        self, settings: Settings, dataset: Dataset, state: State, scaling: Scaling
    ) -> None:
        self.settings, self.dataset, self.state, self.scaling = settings, dataset, state, scaling
        self.average: ndarray | None = None  # of the rule's first epochs over all the rows
        # A margin of 1 as the model has it: the size at which `partial_fit`'s steps fit in.
        self.unit = 2.0 ** round(math.log2(scaling.mean_norm))

    def start(self) -> ndarray:
        """Return the model's weights, with a row for each class."""
        weights = np.zeros((len(self.dataset.tally.classes), self.dataset.width + 1), order="F")
        if (own := self.state.weights).any():
            weights[-len(own) :] = self.scaling.from_raw(own) / self.unit
        return weights

    def raw(self, weights: ndarray) -> ndarray:
        raw = self.scaling.to_raw(as_outputs(weights))
        raw *= self.unit
        return raw

    def report(self, raw: ndarray, mistakes: int | None, verdict: str | None = None) -> Report:
        self.state = self.state._replace(weights=raw)
        return Report(self.state, {"mistakes": mistakes}, verdict)

    def _rule(self, weights: ndarray, mean_weight: float) -> Rule:
        length, bias_input = self.scaling.mean_norm, float(self.settings.fit_intercept)
        steps = joint.Steps(1 / length / mean_weight, 1.0, bias_input, LONGEST_ROW * length)
        return Rule(weights, self.dataset.n_dense, steps)

    def _count(self, rule: Rule) -> None:
        self.state = self.state._replace(updates=self.state.updates + rule.updates)
        rule.updates = 0

    def warm_up(self, working: WorkingSet, is_whole: bool) -> ndarray:
        """Return the rule's average on a first set."""
        row_weights = working.picked.block.weights
        block = Block(working.rows, working.targets, row_weights)
        rule = self._rule(self.start(), block.total_weight / block.rows.count)
        for _ in range(EPOCHS if is_whole else 1):
            rule.cycle(block, working.rng.permutation(block.rows.count))
        self._count(rule)
        average = rule.average
        self.average = average if is_whole else None
        return average

    def epochs(self, weights: ndarray, most: int) -> Steps[ndarray]:
        """Run the rule over all the rows while its mistakes fall, and return its last weights."""
        dataset, form = self.dataset, RowForm(self.scaling, per_sample=False)
        rule = self._rule(weights, dataset.total_weight / dataset.counted_rows)
        counts: list[int] = []
        while len(counts) < most and _is_falling(counts):
            counts.append((yield Epoch(rule.cycle, form, subseed(self.settings.seed, len(counts)))))
            self._count(rule)
            average = rule.average
            if len(counts) <= EPOCHS:
                self.average = average
            yield self.report(self.raw(average), counts[-1])
        return rule.current
