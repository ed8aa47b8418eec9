"""Times each contender, and checks the quality of its result. Speed is never asserted here."""

import importlib.util
import inspect
import re
import tempfile
import time
import timeit
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import pytest
from numba.core.event import install_timer

from .contest import LIMIT, OURS, SCALES, UNTIMED_SCALE

_GIVE_UP_SECONDS = 20
_FILL_SECONDS = {"quick": 0.5, "sweep": 0.5}
_SETTLE_SECONDS = 0.15  # BLAS threads go on spinning after they have made the data


class Stage:
    """Holds the data of one case at a time."""

    def __init__(self, scale):
        self.scale, self.case, self.data, self.cleanup = scale, None, None, ExitStack()

    def data_for(self, case):
        if case is not self.case:
            self.data = None
            self.cleanup.close()
            folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
            made = case.data(self.scale, folder)
            if inspect.isgenerator(made):
                made = self.cleanup.enter_context(contextmanager(lambda: made)())
            self.case, self.data = case, made
        return self.data


@pytest.fixture(scope="module")
def stage(request):
    is_untimed = request.config.getoption("benchmark_disable")
    stage = Stage(UNTIMED_SCALE if is_untimed else SCALES[request.config.getoption("--set")])
    with stage.cleanup:
        yield stage


def _rounds(benchmark, call, least, seconds):
    """The best of a few short rounds is noisy, so each contender fills some time."""
    if benchmark.disabled or least == 1:
        return least
    return max(least, min(int(seconds / timeit.timeit(call, number=1)), 20_000))


def _megabytes(name):
    return (
        int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    )


@contextmanager
def _added_memory(record):
    before = None
    with suppress(OSError):  # only Linux can reset its high-water mark
        Path("/proc/self/clear_refs").write_text("5")
        before = _megabytes("VmRSS")
    yield
    if before is not None:
        record["added_mb"] = _megabytes("VmHWM") - before


def _loosest_setting(case, peer, data, bound):
    """Return the first setting that is good enough, or else the one that came closest."""
    errors, started = [], time.perf_counter()
    for setting in peer.settings:
        errors.append(case.error(data, peer.run(data, setting)))
        is_stuck = len(errors) > 2 and errors[-1] > 0.9 * errors[-3]
        if errors[-1] <= bound or is_stuck or time.perf_counter() - started > _GIVE_UP_SECONDS:
            break
    return peer.settings[errors.index(min(errors))]


@pytest.mark.filterwarnings("ignore")
def test_case(benchmark, stage, case, contender, pytestconfig):
    peer = case.peers.get(contender)
    if peer and peer.needs and not importlib.util.find_spec(peer.needs):
        pytest.skip(f"{peer.needs} is not installed")
    data, record = stage.data_for(case), benchmark.extra_info
    bound = case.bound
    benchmark.group, seconds = case.name, _FILL_SECONDS.get(pytestconfig.getoption("--set"), 1.0)
    record.update(contender=contender, any_target=case.any_target)
    if contender == OURS:
        time.sleep(0 if benchmark.disabled else _SETTLE_SECONDS)
        with install_timer("numba:compiler_lock", partial(record.__setitem__, "compile_seconds")):
            case.ours(data)
        call = partial(case.ours, data)
        rounds = _rounds(benchmark, call, case.rounds, seconds)
        with _added_memory(record):
            result = benchmark.pedantic(call, rounds=rounds)
    else:
        setting = (
            peer.settings[:1]
            if len(peer.settings) < 2
            else [_loosest_setting(case, peer, data, bound)]
        )
        call = partial(peer.run, data, *setting)
        rounds = _rounds(
            benchmark, call, case.peer_rounds, seconds / (4 if contender == LIMIT else 1)
        )
        with _added_memory(record):
            result = benchmark.pedantic(call, rounds=rounds)
        record.update(target=peer.target, setting=setting)
    if isinstance(result, dict) and "peak_mb" in result:
        record["peak_mb"] = result["peak_mb"]
    record["error"] = float(case.error(data, result)) if contender == OURS or peer.judged else None
    record["good"] = record["error"] is None or record["error"] <= bound
    assert record["good"] or peer, f"the error is {record['error']}, above {case.bound}"
