"""The disk cache and the behaviour under threads, forks and Ctrl-C, in real processes."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import fastperceptron as fp

from ..samples import finish, noisy, run_python, start_python, weights

SIGMOID = """
    import sys, numpy as np, fastperceptron as fp
    from fastperceptron.simd.sigmoids import map_sigmoid
    values = [fp.sigmoid(np.ones(9, dtype))[0] for dtype in sys.argv[1]]
    print(*(f"{value:.4f}" for value in values), sum(map_sigmoid.stats.cache_hits.values()))
"""


def test_concurrent_cold_starts_keep_their_variants_apart(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    for process in [start_python(SIGMOID, order, **cache) for order in ("fd", "df")]:
        assert finish(process).startswith("0.7311 0.7311")
    assert run_python(SIGMOID, "fd", **cache) == "0.7311 0.7311 2"
    for file in tmp_path.rglob("*.nbc"):
        file.write_bytes(b"damaged")
    assert run_python(SIGMOID, "fd", **cache) == "0.7311 0.7311 0"


def _copy_package(folder):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(fp.__file__).parent, folder / "fastperceptron", ignore=ignore)
    return folder / "fastperceptron" / "simd", {"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}


def test_an_edit_in_another_file_is_noticed(tmp_path):
    kernels, variables = _copy_package(tmp_path)
    assert [run_python(SIGMOID, "d", **variables) for _ in range(2)] == ["0.7311 0", "0.7311 1"]
    with open(kernels / "lanes.py", "a") as file:
        file.write("# edited\n")
    assert run_python(SIGMOID, "d", **variables) == "0.7311 0"


def test_works_with_nowhere_to_cache(tmp_path):
    kernels, variables = _copy_package(tmp_path)
    (blocked := kernels / "__pycache__").touch()  # a file in the way stops even root
    variables |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    script = """
        import fastperceptron as fp
        print(fp.Perceptron(solver="rosenblatt").fit([[0.0], [1.0]], [0, 1]).n_iter_)
    """
    assert int(run_python(script, **variables)) > 1


def test_fits_on_several_threads_agree():
    X, y = noisy(60_000, 6)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: weights(fp.LogisticPerceptron().fit(X, y)), range(8)))
    assert all(np.array_equal(found[0], other) for other in found)


def test_a_forked_child_can_fit():
    script = """
        import multiprocessing, fastperceptron as fp
        X, y = fp.make_separable(100_000, 8, dtype="f8")
        def fit(_):
            return fp.LogisticPerceptron().fit(X, y).coef_.tobytes()
        first = fit(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(fit, range(2)) == [first] * 2)
    """
    assert run_python(script) == "True"


def test_interrupt_is_prompt_and_leaves_no_thread():
    script = """
        import os, signal, threading, time, fastperceptron as fp
        X, y = fp.make_separable(500_000, 8, noise=0.2, dtype="f8")
        descent = fp.LogisticPerceptron(solver="gd", tol=None)
        for model in fp.Perceptron(solver="rosenblatt"), descent:
            model.set_params(max_iter=1).fit(X, y)
            timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
            started = time.time()
            timer.start()
            try:
                model.set_params(max_iter=10**9).fit(X, y)
            except KeyboardInterrupt:
                timer.join()
                while threading.active_count() > 1 and time.time() - started < 1.3:
                    time.sleep(0.001)
                print(time.time() - started < 1.3, threading.active_count(), model.n_iter_)
    """
    assert run_python(script).splitlines() == ["True 1 1"] * 2
