"""Solvers ask for passes, and the driver runs them, so that one read can serve many models.

A solver is a generator. It yields a `Pass` or an `Epoch` and is sent the result. After each pass
that counts as one of the fit's, it yields a `Report`.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..data.block import Block
from ..data.dataset import Dataset
from ..data.shuffle import Epochs, RowForm
from ..runtime.threads import Totals
from .state import State

Result = TypeVar("Result")


class Pass(NamedTuple):
    """Add up a task's results over all the blocks, on any threads or workers."""

    task: Callable[[Block], Any]


class Epoch(NamedTuple):
    """Add up a task's results over the rows one after another, on this thread."""

    task: Callable[[Block], Any]
    form: RowForm
    seed: int | None  # None: in the data's order


class Report(NamedTuple):
    state: State
    figures: dict[str, Any]  # a row of the history
    verdict: str | None = None  # set when the solver is done
    warning: str | None = None
    is_finite: bool = False  # the solver has checked the weights


Steps = Generator[Any, Any, Result]  # a part of a solver, for `yield from`
Solver = Steps[Any]
Tasks = dict[int, Callable[[Block], Any]]  # by their solvers' places


def _each_task(tasks: Tasks, block: Block) -> Totals:
    return Totals({k: task(block) for k, task in tasks.items()})


def _one_by_one(tasks: Tasks) -> Callable[[Block], Totals]:
    return partial(_each_task, tasks)


def drive(
    solvers: Sequence[Solver],
    dataset: Dataset,
    combine: Callable[[Tasks], Callable[[Block], Totals]] = _one_by_one,
) -> Generator[tuple[int, Any], None, None]:
    """Yield each report with its solver's place. Closing a solver stops it alone.

    `combine` makes one task of those that share a read.
    """
    answers: dict[int, Any] = dict.fromkeys(range(len(solvers)))
    epochs: dict[RowForm, Epochs] = {}
    try:
        while answers:
            tasks = {}
            for k, answer in answers.items():
                while (message := _next_message(solvers[k], answer)) is not None:
                    if isinstance(message, Pass):
                        tasks[k] = message.task
                        break
                    if isinstance(message, Epoch):
                        if message.form not in epochs:
                            epochs[message.form] = Epochs(dataset, message.form)
                        answer = epochs[message.form].run(message.task, message.seed)
                    else:
                        answer = yield k, message
            answers = dataset.map(combine(tasks), len(tasks)) if tasks else {}
    finally:
        for rows in epochs.values():
            rows.close()


def _next_message(solver: Solver, answer: Any) -> Any:
    try:
        return solver.send(answer)
    except StopIteration:
        return None


def reports_of(solver: Solver, dataset: Dataset) -> Iterator[Any]:
    """Run one solver, as another does on rows that it holds in memory."""
    return (report for _, report in drive([solver], dataset))


def relay(solver: Solver, translate: Callable[[Any], Any], most: float = math.inf) -> Steps[Any]:
    """Run a solver inside another, for up to `most` reports. Returns the last, untranslated."""
    answer = last = None
    while most > 0 and (message := _next_message(solver, answer)) is not None:
        if isinstance(message, Pass | Epoch):
            answer = yield message
        else:
            answer, last, most = None, message, most - 1
            yield translate(message)
    return last
