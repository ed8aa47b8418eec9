import math
import os
import threading
import time

import joblib
import pytest

import fastperceptron as fp
from fastperceptron.runtime import resources
from fastperceptron.runtime.threads import chain_in_order, sum_in_order


def _most_new_threads(n_jobs=None):
    X, y = fp.make_separable(200_000, 8, noise=0.1)
    before, seen = set(threading.enumerate()), set()
    model = fp.LogisticPerceptron(solver="gd", learning_rate=1, max_iter=3, n_jobs=n_jobs)
    model.fit(X, y, callback=lambda _: seen.update(threading.enumerate()))
    return sum(thread.name.startswith("ThreadPoolExecutor") for thread in seen - before)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers_start_no_threads_of_their_own(backend):
    workers = max(os.cpu_count(), 2)
    jobs = (joblib.delayed(_most_new_threads)() for _ in range(2))
    assert joblib.Parallel(workers, backend)(jobs) == [0, 0]
    assert joblib.Parallel(workers, backend)([joblib.delayed(_most_new_threads)(2)]) == [1]


@pytest.mark.parametrize(
    "groups, files, quota",
    [
        ("0::/a/b", {"a/cpu.max": "150000 100000", "a/b/cpu.max": "max 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        (
            "2:cpu,cpuacct:/docker/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_a_containers_cpu_quota_bounds_the_threads(groups, files, quota, tmp_path, monkeypatch):
    for name, text in {
        "proc/self/cgroup": groups,
        **{f"sys/fs/cgroup/{k}": v for k, v in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert resources.cpu_quota(tmp_path) == quota
    monkeypatch.setattr(resources, "cpu_quota", lambda: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert resources.thread_count(None) == math.ceil(min(quota, 64))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_results_and_errors_come_in_order(threads):
    def produce(item):
        for k in range(item % 3 + 1):
            time.sleep(0.001 * (item % 4))
            if item in (17, 18):
                raise KeyError(item)
            yield [(item, k)]

    expected = [part for item in range(17) for part in produce(item)]
    assert list(chain_in_order(produce, range(17), threads)) == expected
    assert sum_in_order(produce, range(17), threads) == [pair for (pair,) in expected]
    with pytest.raises(KeyError, match="17"):
        sum_in_order(produce, range(30), threads)
