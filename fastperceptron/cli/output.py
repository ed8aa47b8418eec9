"""What the command line shows. Results go to standard output, and progress only to a terminal."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import without_secrets
from ..names import printable


def say(kind: str, message: Any) -> None:
    """Write one line to standard error, with nothing in it that could steer a terminal."""
    print(f"{kind}: {printable(' '.join(without_secrets(message).split()))}", file=sys.stderr)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def report(facts: Any, text: str, as_json: bool) -> None:
    print(json.dumps(_strict(facts), default=str) if as_json else text)


def per_second(rows: float) -> str:
    return f"{rows / 1e6:,.1f}M rows/s" if rows >= 1e6 else f"{rows:,.0f} rows/s"


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `update(advance=, detail=)`. With no total, the bar only shows that work goes on."""
    if not sys.stderr.isatty():
        yield lambda **_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    detail = TextColumn("{task.fields[detail]}", markup=False)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        detail,
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total, detail="")
        yield lambda **changes: bar.update(task, **changes)


@contextmanager
def training_progress(title: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a callback for `fit`."""
    with progress(title) as update:

        def show(row: dict[str, Any]) -> None:
            figure = f"loss {row['loss']:.6g}" if "loss" in row else f"{row['mistakes']} mistakes"
            speed = per_second(row["rows"] / max(row["seconds"], 1e-9))
            update(detail=f"pass {row['pass']}, {figure}, {speed}")

        yield show
