"""Times each contender, and checks the quality of its result. Speed is never asserted here."""

import importlib.util
import inspect
import tempfile
import time
import timeit
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest
from numba.core.event import install_timer

from .contest import OURS, QUICK_SCALE, UNTIMED_SCALE

_GIVE_UP_SECONDS = 30
_SETTLE_SECONDS = 0.15  # BLAS threads go on spinning after a call
_LEAST_ROUNDS, _MOST_ROUNDS = 3, 5000
_LONG_CALL_SECONDS = 8  # which averages the noise out by itself


class Stage:
    """Holds the data of one case at a time."""

    def __init__(self, scale):
        self.scale, self.make, self.data, self.cleanup = scale, None, None, ExitStack()

    def data_for(self, case):
        if case.data is not self.make:
            self.make = self.data = None
            self.cleanup.close()
            folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
            made = case.data(self.scale, folder)
            if inspect.isgenerator(made):
                made = self.cleanup.enter_context(contextmanager(lambda: made)())
            self.make, self.data = case.data, made
        return self.data


@pytest.fixture(scope="module")
def stage(request):
    is_untimed, chosen = map(request.config.getoption, ("benchmark_disable", "--set"))
    stage = Stage(UNTIMED_SCALE if is_untimed else QUICK_SCALE if chosen == "quick" else 1)
    with stage.cleanup:
        yield stage


def _loosest_setting(case, peer, data):
    """Return the first setting that is good enough, or else the one that came closest."""
    errors, started = [], time.perf_counter()
    for setting in peer.settings[:-1]:
        errors.append(case.error(data, peer.run(data, setting)))
        is_stuck = len(errors) > 2 and errors[-1] > 0.9 * errors[-3]
        if errors[-1] <= case.bound or is_stuck or time.perf_counter() - started > _GIVE_UP_SECONDS:
            return peer.settings[errors.index(min(errors))]
    return peer.settings[-1]


def _timed(benchmark, call, seconds):
    """One rule for every contender: a call to warm up, then rounds that fill some time."""
    if benchmark.disabled:
        return benchmark(call)
    time.sleep(_SETTLE_SECONDS)
    compiling = [0.0]
    with install_timer("numba:compiler_lock", compiling.append):
        first = timeit.timeit(call, number=1)
    if (first := max(first - compiling[-1], 1e-6)) > _LONG_CALL_SECONDS:
        return benchmark.pedantic(call, rounds=1)
    if first < seconds:  # one call tells little of a short one's time
        first = timeit.timeit(call, number=1)
    return benchmark.pedantic(
        call, rounds=min(max(int(seconds / first), _LEAST_ROUNDS), _MOST_ROUNDS)
    )


@pytest.mark.filterwarnings("ignore")
def test_case(benchmark, stage, case, contender):
    peer = case.peers.get(contender)
    if peer and peer.needs and not importlib.util.find_spec(peer.needs):
        pytest.skip(f"{peer.needs} is not installed")
    data, record, benchmark.group = stage.data_for(case), benchmark.extra_info, case.name
    record.update(contender=contender, shape=data.shape, is_real=case.sets == ("real",))
    call = partial(case.ours, data)
    if peer:
        setting = [_loosest_setting(case, peer, data)] if peer.settings else []
        record.update(target=peer.target, is_limit=peer.is_limit, setting=setting)
        call = partial(peer.run, data, *setting)
    result = _timed(benchmark, call, 1.0 if stage.scale == 1 else 0.4)
    record["error"] = float(case.error(data, result)) if contender == OURS or peer.judged else None
    record["good"] = record["error"] is None or record["error"] <= case.bound
    assert record["good"] or peer, f"the error is {record['error']}, above {case.bound}"
