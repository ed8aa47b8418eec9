"""Work on several threads, with results in a fixed order and bounded read-ahead.

Threads live for one call, so a fork finds none and an interrupt leaves none.
"""

import contextvars
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_DEPTH = 2  # results that one item may have waiting


def chain_in_order(
    produce: Callable[[Item], Iterable[Result]], items: Sequence[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield everything from `produce(item)`, item after item, working ahead on other threads."""
    if threads <= 1:
        for item in items:
            yield from produce(item)
        return

    jobs: SimpleQueue[Any] = SimpleQueue()
    stopped = False

    def work() -> None:
        while (job := jobs.get()) is not None and not stopped:
            item, outbox, permits = job
            try:
                for sent, result in enumerate(produce(item), 1):
                    outbox.put((result,))
                    del result
                    if stopped or (sent >= _DEPTH and not permits.get()):
                        return
                outbox.put(None)
            except BaseException as error:
                outbox.put(error)

    mailboxes: dict[int, tuple[SimpleQueue[Any], SimpleQueue[bool]]] = {}

    def submit(position: int) -> None:
        if position < len(items):
            mailboxes[position] = SimpleQueue(), SimpleQueue()
            jobs.put((items[position], *mailboxes[position]))

    # The context carries NumPy's error state.
    workers = [
        threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        for _ in items[:threads]
    ]
    ahead = 2 * threads
    try:
        for position in range(ahead):
            submit(position)
        for worker in workers:
            worker.start()
        for position in range(len(items)):
            outbox, permits = mailboxes[position]
            while (message := outbox.get()) is not None:
                if isinstance(message, BaseException):
                    raise message
                permits.put(True)
                yield message[0]
            del mailboxes[position]
            submit(position + ahead)
    finally:
        stopped = True
        for _, permits in mailboxes.values():
            permits.put(False)
        for _ in workers:
            jobs.put(None)
        for worker in workers:
            # An interrupt can land while a thread is starting, and then it cannot be joined yet.
            while worker in threading.enumerate() and worker is not threading.current_thread():
                with suppress(RuntimeError):
                    worker.join()


def map_in_order(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Generator[Result, None, None]:
    return chain_in_order(lambda item: (function(item),), items, threads if len(items) > 1 else 1)


_crew: contextvars.ContextVar[ThreadPoolExecutor | None] = contextvars.ContextVar(
    "crew", default=None
)


@contextmanager
def crew(threads: int) -> Iterator[ThreadPoolExecutor]:
    """Keep helper threads from one `sum_in_order` to the next. Starting them can outlast a pass."""
    if (running := _crew.get()) is not None:
        yield running
        return
    with ThreadPoolExecutor(threads - 1) as helpers:
        token = _crew.set(helpers)
        try:
            yield helpers
        finally:
            _crew.reset(token)


class _OrderedSum:
    """Threads take items in turn. Whoever finishes the oldest one adds up what is ready."""

    def __init__(
        self, produce: Callable[[Any], Iterable[Any]], items: Sequence[Any], ahead: int
    ) -> None:
        self.produce, self.items, self.ahead = produce, items, ahead
        self.total: Any = None
        self.error: BaseException | None = None
        self._end = len(items)  # items from here on are not wanted
        self._taken = self._added = 0
        self._ready: dict[int, Any] = {}
        self._turn = threading.Condition()

    def stop(self, position: int, error: BaseException | None = None) -> None:
        """Earlier items go on, so the error that is kept is the first in the data."""
        with self._turn:
            if position < self._end:
                self._end, self.error = position, error
            self._turn.notify_all()

    def work(self) -> None:
        while True:
            with self._turn:
                while self._added + self.ahead <= self._taken < self._end:
                    self._turn.wait()
                if (position := self._taken) >= self._end:
                    return
                self._taken += 1
            try:
                self._sum_item(position)
            except Exception as error:
                self.stop(position, error)

    def _sum_item(self, position: int) -> None:
        part = None
        for result in self.produce(self.items[position]):
            part = result if part is None else part + result
            if position >= self._end:
                return
        with self._turn:
            self._ready[position] = part
            while self._added in self._ready:
                part = self._ready.pop(self._added)
                self.total = part if self.total is None else self.total + part
                self._added += 1
            self._turn.notify_all()


def sum_in_order(
    produce: Callable[[Item], Iterable[Result]], items: Sequence[Item], threads: int
) -> Result:
    """Add up each item's results, and then the items in order. The calling thread takes part."""
    threads = min(threads, len(items))
    summing = _OrderedSum(produce, items, 2 * threads)
    if threads == 1:
        summing.work()
    else:
        with crew(threads) as helpers:
            jobs = []
            try:
                for _ in range(threads - 1):
                    jobs.append(helpers.submit(contextvars.copy_context().run, summing.work))
                summing.work()
                for job in jobs:
                    if not job.cancel():
                        job.result()
            except BaseException:
                summing.stop(0)
                raise
    if summing.error:
        raise summing.error
    return summing.total
