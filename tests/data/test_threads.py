import os
import threading

import joblib
import pytest

import fastperceptron as fp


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
