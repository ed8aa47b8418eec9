"""Work on several threads, with results in a fixed order and bounded read-ahead.

Threads live for one call, so a fork finds none and an interrupt leaves none.
"""

import contextvars
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_DEPTH = 2  # results that one item may have waiting


def chain_in_order(
    produce: Callable[[Item], Iterable[Result | None]], items: Sequence[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield everything from `produce(item)`, item after item, working ahead on `threads` threads.

    A None is dropped: long work yields one now and then, so that it can be stopped.
    """
    if threads <= 1:
        for item in items:
            yield from (result for result in produce(item) if result is not None)
        return

    jobs: SimpleQueue[Any] = SimpleQueue()
    stopped = False

    def work() -> None:
        while (job := jobs.get()) is not None and not stopped:
            item, outbox, permits = job
            try:
                sent = 0
                for result in produce(item):
                    if result is not None:
                        outbox.put((result,))
                        sent, result = sent + 1, None
                        if sent >= _DEPTH and not permits.get():
                            return
                    if stopped:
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
            if worker.is_alive() and worker is not threading.current_thread():
                worker.join()


def map_in_order(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Generator[Result, None, None]:
    return chain_in_order(lambda item: (function(item),), items, threads if len(items) > 1 else 1)
