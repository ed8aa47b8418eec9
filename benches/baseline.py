"""Comparing the quick cases with a saved copy of the package.

Saved times go stale within seconds on a shared machine, and no fixed reference slows down quite as
each case does. So the old code is the reference: it takes turns with the new, each in its process.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from .contest import QUICK_SCALE, ROOT

_TURN_SECONDS = 0.02
_CASE_SECONDS = 1.2
_LEAST_TURNS = 7
_TRIES = 3


def _quick_cases():
    from .cases import CASES

    return {case.name: case for case in CASES if "quick" in case.sets}


def save(folder):
    copy = folder / "fastperceptron"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(ROOT / "fastperceptron", copy)
    print(f"saved the package in {folder}")


def _serve():
    """A case's name prepares it and warms it up. An empty line times a turn."""
    warnings.simplefilter("ignore")
    cases = _quick_cases()
    with ExitStack() as cleanup:
        for line in sys.stdin:
            if name := line.strip():
                cleanup.close()
                case, folder = cases[name], cleanup.enter_context(tempfile.TemporaryDirectory())
                data = case.data(QUICK_SCALE, Path(folder))
                call = partial(case.ours, data)
                call()
                count = int(_TURN_SECONDS / timeit.timeit(call, number=1)) + 1
            print(0 if name else min(timeit.repeat(call, number=1, repeat=count)), flush=True)


def _ask(workers, line=""):
    for worker in workers:
        print(line, file=worker.stdin, flush=True)
    answers = [worker.stdout.readline() for worker in workers]
    if not all(answers):
        sys.exit("a case failed: see the error above")
    return [float(answer) for answer in answers]


def _slowdowns(folder, names):
    """Yield each case with its new time over its old."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    options["env"] = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    # `-m` imports first from the working folder, which picks the package.
    start = partial(subprocess.Popen, [sys.executable, "-m", __name__], **options)
    with start(cwd=ROOT) as new, start(cwd=folder) as old:
        for name in names:
            _ask([new, old], name)
            pairs, end = [], time.perf_counter() + _CASE_SECONDS
            while len(pairs) < _LEAST_TURNS or time.perf_counter() < end:
                pairs.append((*_ask([new]), *_ask([old])))
            # The median withstands slow spells, and the best times a thread on the wrong core.
            # A real slowdown shows in both.
            best_new, best_old = map(min, zip(*pairs, strict=True))
            yield name, min(statistics.median(a / b for a, b in pairs), best_new / best_old)


def compare(folder, tolerance):
    """A case fails only if it is slow in several pairs of processes."""
    if not (folder / "fastperceptron").is_dir():
        sys.exit(f"there is no baseline {folder.name!r}: make one with --save")
    found, slow = {}, list(_quick_cases())
    for _ in range(_TRIES):
        found |= _slowdowns(folder, slow)
        if not (slow := [name for name in slow if found[name] > tolerance]):
            break
    for name, factor in found.items():
        print(f"{'SLOWER' if name in slow else 'ok':<7}{factor:5.2f}× the time  {name}")
    sys.exit(bool(slow))


if __name__ == "__main__":
    _serve()
