"""The demonstration: generate points, and train both perceptrons from the file."""

import tempfile
import time
from pathlib import Path
from typing import Any

from numba.core.event import install_timer

from ..estimators.models import LogisticPerceptron, Perceptron
from ..synthetic import write_separable
from .output import per_second, progress, training_progress


def _train(model: Any, path: Path, rows: int) -> dict[str, Any]:
    name, compiling = type(model).__name__, [0.0]
    started = time.perf_counter()
    # Kernels compile, or load from the disk cache, one at a time under this lock.
    timer = install_timer("numba:compiler_lock", compiling.append)
    with timer, training_progress(f"Training {name}") as show:
        model.fit(path, "label", callback=show)
    seconds = time.perf_counter() - started - compiling[-1]
    with progress("Scoring"):
        accuracy = model.score(path, "label")
    return {
        "model": name,
        "verdict": model.stop_reason_,
        "accuracy": accuracy,
        "passes": model.n_iter_,
        "seconds": seconds,
        "rows_per_second": rows * model.n_iter_ / seconds,
        "compile_seconds": compiling[-1],
    }


def run_demo(rows: int, features: int) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory(prefix="fastperceptron-") as folder:
        path = Path(folder, "points.parquet")
        with progress(f"Writing {rows:,} points", rows) as update:
            write_separable(path, rows, features, progress=lambda count: update(advance=count))
        return [_train(model, path, rows) for model in (Perceptron(), LogisticPerceptron())]


def as_table(results: list[dict[str, Any]], rows: int, features: int) -> str:
    line = "{:<20}{:<11}{:>9}{:>8}{:>9}{:>16}{:>11}"
    lines = [
        f"{rows:,} separable points with {features} features, read from Parquet\n",
        line.format("model", "verdict", "accuracy", "passes", "seconds", "speed", "compiling"),
    ]
    for r in results:
        figures = f"{r['accuracy']:.6f}", r["passes"], f"{r['seconds']:.2f}"
        timing = per_second(r["rows_per_second"]), f"{r['compile_seconds']:.2f} s"
        lines.append(line.format(r["model"], r["verdict"], *figures, *timing))
    note = "\nSpeed is rows × passes / seconds. Compiling is timed apart, and cached on disk."
    return "\n".join([*lines, note])
