"""Times each contender, and checks the quality of its result. Speed is never asserted here."""

import importlib.util
import inspect
import re
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numba.core.event import install_timer

from .contest import OURS, SCALES, UNTIMED_SCALE

_GIVE_UP_SECONDS = 20
_SETTLE_SECONDS = 0.15  # BLAS threads spin for a while after the last contender or check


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
            self.case, self.data, self.our_error = case, made, case.bound
        return self.data


@pytest.fixture(scope="module")
def stage(request):
    is_untimed = request.config.getoption("benchmark_disable")
    stage = Stage(UNTIMED_SCALE if is_untimed else SCALES[request.config.getoption("--set")])
    with stage.cleanup:
        yield stage


class Reference:
    """Fixed work that no change to the package can touch. Timed between our rounds, it slows down
    with them when the machine does."""

    values = np.linspace(1, 2, 2**21)

    def __init__(self):
        self.seconds, self._last = np.inf, -np.inf

    def __call__(self):
        if (started := time.perf_counter()) - self._last > 0.02:
            for _ in range(3):
                self.values.sum(), np.exp(self.values[: 2**17]), sum(range(20_000))
            self._last = time.perf_counter()
            self.seconds = min(self.seconds, self._last - started)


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
def test_case(benchmark, stage, case, contender):
    peer = case.peers.get(contender)
    if peer and peer.needs and not importlib.util.find_spec(peer.needs):
        pytest.skip(f"{peer.needs} is not installed")
    data, record = stage.data_for(case), benchmark.extra_info
    bound = stage.our_error if peer and case.is_matched else case.bound
    benchmark.group = case.name
    record.update(contender=contender, any_target=case.any_target)
    if not benchmark.disabled:
        time.sleep(_SETTLE_SECONDS)
    if contender == OURS:
        with install_timer("numba:compiler_lock", partial(record.__setitem__, "compile_seconds")):
            case.ours(data)
        reference = Reference()
        with _added_memory(record):
            result = benchmark.pedantic(
                partial(case.ours, data), setup=reference, rounds=case.rounds
            )
        record["reference_seconds"] = reference.seconds
    else:
        setting = (
            peer.settings[:1]
            if len(peer.settings) < 2
            else [_loosest_setting(case, peer, data, bound)]
        )
        with _added_memory(record):
            result = benchmark.pedantic(partial(peer.run, data, *setting), rounds=case.peer_rounds)
        record.update(target=peer.target, setting=setting)
    if isinstance(result, dict) and "peak_mb" in result:
        record["peak_mb"] = result["peak_mb"]
    record["error"] = float(case.error(data, result)) if contender == OURS or peer.judged else None
    record["good"] = record["error"] is None or record["error"] <= bound
    if not peer:
        stage.our_error = record["error"]
    assert record["good"] or peer, f"the error is {record['error']}, above {case.bound}"
