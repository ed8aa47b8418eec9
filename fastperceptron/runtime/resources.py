"""How many threads and how much memory a call may use."""

import functools
import math
import os
import re
import sys
import threading
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import ParameterError

MEGABYTE = 2**20
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


@functools.lru_cache(maxsize=8)
def _parse_text(size: str) -> int:
    if not (match := _SIZE.fullmatch(size)):
        return 0
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def parse_bytes(size: float | str) -> int:
    """Read bytes, or text such as "256MB" (10⁶ bytes each) or "2 GiB" (2³⁰)."""
    if isinstance(size, str):
        if count := _parse_text(size):
            return count
    elif hasattr(size, "__float__") and 1 <= size < 2**63:
        return int(size)
    raise ParameterError(f'memory_limit must be a number of bytes or text like "256MB": {size!r}')


def _is_joblib_worker() -> bool:
    parallel = sys.modules.get("joblib.parallel")
    return parallel is not None and bool(parallel.get_active_backend()[0].nesting_level)


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """Return the cores' worth of time that Linux's control groups allow, as in a container."""
    quota, mounts = math.inf, root / "sys/fs/cgroup"
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # Version 1 names its controllers, and keeps the two numbers in two files.
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            own = Path(group.lstrip("/"))
            for folder in (
                mounts / ("cpu" if controllers else "") / p for p in (own, *own.parents)
            ):
                with suppress(OSError, ValueError):  # no such group, or no quota: "max"
                    allowed, period = " ".join((folder / f).read_text() for f in files).split()
                    if int(allowed) > 0:
                        quota = min(quota, int(allowed) / int(period))
    return quota


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. A worker of a pool takes the share in its variables, or else one thread."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    cores = math.ceil(min(cores, cpu_quota()))
    if n_jobs is not None:
        return max(1, cores + 1 + int(n_jobs))
    given = (os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    if shares := [int(share) for share in given if share.isdigit()]:
        return max(1, min(cores, *shares))
    return 1 if _is_joblib_worker() else cores


class Resources:
    """The threads of one call, and the account of the decoded rows that it keeps."""

    def __init__(self, memory_limit: float | str, n_jobs: int | None) -> None:
        self.limit = parse_bytes(memory_limit)
        self.n_jobs = n_jobs
        # Batches in flight, the decoder and the allocator's slack need their part of the limit.
        self.capacity = self.limit - min(self.limit // 2, max(200 * MEGABYTE, self.limit // 3))
        self.batch_bytes = min(max(self.limit // 32, MEGABYTE), 8 * MEGABYTE)
        # Numbers are used as they are decoded, so their batches can be larger, which spares Python.
        self.number_batch_bytes = min(max(self.limit // 8, MEGABYTE), 8 * MEGABYTE)
        self._kept = 0.0
        self._lock = threading.RLock()  # the collector may release while a claim is made

    def __reduce__(self) -> tuple[Any, tuple[int, str]]:
        return _of_worker, (self.limit, vars(self).setdefault("_call", uuid.uuid4().hex))

    @functools.cached_property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def decoding_threads(self) -> int:
        return min(self.threads, max(2, self.limit // (10 * self.batch_bytes)))

    def claim(self, size: float) -> bool:
        """Book `size` bytes if they fit."""
        with self._lock:
            fits = self._kept + size <= self.capacity
            self._kept += size if fits else 0
            return fits

    def release(self, size: float) -> None:
        with self._lock:
            self._kept -= size


_on_this_worker: weakref.WeakValueDictionary[str, Resources] = weakref.WeakValueDictionary()


def _of_worker(limit: int, call: str) -> Resources:
    """A cluster's worker keeps one account for each call, however its shards came to it."""
    resources = Resources(limit, n_jobs=1)
    vars(resources)["_call"] = call
    return _on_this_worker.setdefault(call, resources)
