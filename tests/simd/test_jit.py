"""The disk cache and the behaviour under threads, forks and Ctrl-C, in real processes."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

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


@pytest.mark.parametrize("name", ["simd/lanes.py", "losses/squared.py"])
def test_an_edit_in_another_file_is_noticed(name, tmp_path):
    kernels, variables = _copy_package(tmp_path)
    assert [run_python(SIGMOID, "d", **variables) for _ in range(2)] == ["0.7311 0", "0.7311 1"]
    with open(kernels.parent / name, "a") as file:
        file.write("# edited\n")
    assert run_python(SIGMOID, "d", **variables) == "0.7311 0"


def test_works_with_nowhere_to_cache(tmp_path):
    kernels, variables = _copy_package(tmp_path)
    for folder in ("simd", "layouts", "losses", "kernels"):  # a file in the way stops even root
        (blocked := kernels.parent / folder / "__pycache__").touch()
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


def test_a_child_forked_while_a_thread_compiles_can_compile(tmp_path):
    script = """
        import multiprocessing, threading, time, numpy as np, fastperceptron as fp
        from numba.core import event
        compiling = threading.Event()
        class Slow(event.Listener):
            def on_start(self, _):
                if not compiling.is_set():
                    compiling.set()
                    time.sleep(1)  # with the compiler's lock held
            def on_end(self, _):
                pass
        event.register("numba:compile", Slow())
        threading.Thread(target=fp.sigmoid, args=[np.ones(3)]).start()
        compiling.wait()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(fp.log_sigmoid, [np.zeros(1)]).get(timeout=60).round(4))
    """
    assert run_python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "[-0.6931]"


def test_a_missing_private_name_costs_only_the_cache(tmp_path):
    script = """
        import numba.core.caching, numba.core.cpu, numba.core.registry, numpy as np
        numba.njit(lambda: 0)()  # Numba's own modules need these names
        del numba.core.caching.FunctionCache, numba.core.cpu.CPUTargetOptions
        import fastperceptron as fp
        print(fp.sigmoid(np.zeros(1)))
    """
    assert run_python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "[0.5]"
    assert not list(tmp_path.rglob("*.nbc"))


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
