"""Fixed work that no change to the package can touch.

Timed between our rounds, it slows down with them when the machine does. A busy neighbour may take
the core, the other cores or the memory bus, so there is work for each.
"""

import os
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

_PAUSE_SECONDS = 0.05


@cache
def _ones(count):
    return np.ones(count)


def _arithmetic(_=None):
    for _ in range(20):
        np.exp(_ones(2**15)[:15_000])


def _on_all_cores(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        list(pool.map(function, items))


_WORK = {
    "interpreter": lambda: sum(range(40_000)),
    "arithmetic": _arithmetic,
    "arithmetic on all cores": lambda: _on_all_cores(_arithmetic, range(os.cpu_count())),
    "memory": lambda: _ones(2**23).max(),
    "memory on all cores": lambda: _on_all_cores(
        np.max, np.array_split(_ones(2**23), os.cpu_count())
    ),
}


class References:
    def __init__(self):
        self.seconds, self._last = {}, -np.inf

    def measure(self):
        if time.perf_counter() - self._last > _PAUSE_SECONDS:
            for name, work in _WORK.items():
                taken = timeit.timeit(work, number=1)
                self.seconds[name] = min(self.seconds.get(name, taken), taken)
            self._last = time.perf_counter()
