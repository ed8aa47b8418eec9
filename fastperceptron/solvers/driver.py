"""Solvers ask for passes, and the driver runs them, so that one read can serve many models.

A solver is a generator. It yields a `Pass` or an `Epoch` and is sent the result. After each pass
that counts as one of the fit's, it yields a `Report`.
"""

import math
import operator
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial, reduce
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


Steps = Generator[Any, Any, Result]  # a part of a solver, for `yield from`
Solver = Steps[Any]


def _each_task(tasks: dict[int, Callable[[Block], Any]], block: Block) -> Totals:
    return Totals({k: task(block) for k, task in tasks.items()})


def drive(solvers: Sequence[Solver], dataset: Dataset) -> Generator[tuple[int, Any], None, None]:
    """Yield each report with its solver's place. Closing a solver stops it alone."""
    answers: dict[int, Any] = dict.fromkeys(range(len(solvers)))
    epochs: dict[int, Epochs] = {}
    with ExitStack() as cleanup:
        while answers:
            tasks = {}
            for k, answer in answers.items():
                while (message := _next_message(solvers[k], answer)) is not None:
                    answer = None
                    if isinstance(message, Pass):
                        tasks[k] = message.task
                        break
                    if not isinstance(message, Epoch):
                        yield k, message
                        continue
                    if k not in epochs or epochs[k].form is not message.form:
                        epochs[k] = cleanup.enter_context(closing(Epochs(dataset, message.form)))
                    with epochs[k].start(message.seed) as blocks:
                        answer = reduce(operator.add, map(message.task, blocks))
            answers = dataset.map(partial(_each_task, tasks)) if tasks else {}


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
