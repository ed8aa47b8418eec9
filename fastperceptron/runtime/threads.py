"""Work on several threads, with results in a fixed order and bounded read-ahead.

The calling thread takes part. Helpers live for one call, so a fork finds none and an interrupt
leaves none.
"""

import contextvars
import operator
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import reduce
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOBS_A_THREAD = 2  # more would even out uneven jobs, and hold more results in memory
_END: Any = object()
_lasting = contextvars.ContextVar[tuple[int, Any]]("lasting", default=(0, None))


@contextmanager
def lasting_threads(threads: int) -> Iterator[None]:
    """Keep the helpers from one pass to the next. Starting them can outlast a pass."""
    with ThreadPoolExecutor(threads - 1) as pool:
        token = _lasting.set((threads, pool))
        try:
            yield
        finally:
            _lasting.reset(token)


def _pool(threads: int) -> AbstractContextManager[ThreadPoolExecutor]:
    count, pool = _lasting.get()
    return nullcontext(pool) if count == threads else ThreadPoolExecutor(threads - 1)


class _Job:
    """A call for whichever thread gets to it first."""

    def __init__(self, pool: ThreadPoolExecutor, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args
        # The context carries NumPy's error state.
        self.future = pool.submit(contextvars.copy_context().run, function, *args)

    def run_here(self) -> bool:
        """Return False if it has been started already."""
        if not self.future.cancel():
            return False
        (function, args), outcome = self._call, Future[Any]()
        try:
            outcome.set_result(function(*args))
        except Exception as error:
            outcome.set_exception(error)
        self.future = outcome
        return True


def _oldest_result(jobs: deque[_Job]) -> Any:
    """Work on the jobs that wait, until the oldest is done."""
    while not jobs[0].future.done() and any(job.run_here() for job in jobs):
        pass
    result = jobs[0].future.result()
    jobs.popleft()
    return result


def _abandon(jobs: deque[_Job]) -> None:
    wait([job.future for job in jobs if not job.future.cancel()])


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    if threads <= 1:
        yield from map(function, items)
        return
    jobs: deque[_Job] = deque()
    with _pool(threads) as pool:
        try:
            for item in items:
                jobs.append(_Job(pool, function, item))
                if len(jobs) > _JOBS_A_THREAD * threads:
                    yield _oldest_result(jobs)
            while jobs:
                yield _oldest_result(jobs)
        finally:
            _abandon(jobs)


def chain_in_order(
    produce: Callable[[Item], Iterator[Result]], items: Sequence[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield everything from the generator `produce(item)`, item after item."""
    streams = map(produce, items)
    if threads <= 1:
        for stream in streams:
            yield from stream
        return

    def step(stream: Iterator[Result]) -> tuple[Iterator[Result], Result]:
        return stream, next(stream, _END)

    with _pool(threads) as pool:
        jobs = deque(_Job(pool, step, s) for s in islice(streams, _JOBS_A_THREAD * threads))
        try:
            while jobs:
                stream, result = _oldest_result(jobs)
                if result is _END:
                    jobs.extend(_Job(pool, step, later) for later in islice(streams, 1))
                else:
                    jobs.appendleft(_Job(pool, step, stream))
                    yield result
                del result
        finally:
            _abandon(jobs)


def sum_in_order(
    produce: Callable[[Item], Iterable[Result]], items: Sequence[Item], threads: int
) -> Result:
    """Add up each item's results, and then the items in order."""
    is_wanted = True

    def total(item: Item) -> Any:
        so_far: Any = None
        for result in produce(item):
            so_far = result if so_far is None else so_far + result
            if not is_wanted:
                break
        return so_far

    with closing(map_in_order(total, items, threads if len(items) > 1 else 1)) as totals:
        try:
            return reduce(operator.add, totals)
        finally:
            is_wanted = False


class Totals(dict[Any, Any]):
    """Named results that add up name by name. A name may be absent from either side."""

    def __add__(self, other: "Totals") -> "Totals":
        summed = Totals(self)
        for name, value in other.items():
            summed[name] = summed[name] + value if name in summed else value
        return summed
