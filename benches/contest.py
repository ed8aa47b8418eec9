"""What a benchmark case is."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
OURS = "fastperceptron"
LIMIT = "reading alone"  # the contender that shows what memory or the decoder can deliver
SCALES = {
    "full": 1.0,
    "quick": 0.1,
    "sweep": 1.0,
    "wide": 1.0,
    "real": 1.0,
    "pairs": 1.0,
    "long": 1.0,
}
UNTIMED_SCALE = 0.01


@dataclass
class Peer:
    """`run(data)` is timed. With `settings`, it is `run(data, setting)` for the first of them,
    loosest first, whose result is good enough."""

    run: Callable
    settings: tuple = ()
    needs: str | None = None  # a module that may not be installed
    target: float | None = None  # peer's time / ours; the fastest peer with each target is reported
    judged: bool = True  # False: it does other work, and its result has no quality


@dataclass
class Case:
    """`error(data, result)` must be at most `bound` for us, and for a peer to count."""

    name: str
    data: Callable  # of a scale and a scratch folder
    ours: Callable
    peers: dict[str, Peer]
    error: Callable
    bound: float
    sets: tuple[str, ...] = ("full",)
    rounds: int = 5
    peer_rounds: int = 2
    any_target: bool = False  # meeting one of its peers' targets is enough


QUICK_TOO = ("full", "quick")
