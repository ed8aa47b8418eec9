"""What a benchmark case is."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
OURS = "fastperceptron"
SETS = "quick", "full", "real", "page", "wide", "writers", "long", "pairs"
QUICK_TOO, REAL = ("full", "quick"), ("real",)
NEED_DATA = "real", "page", "pairs"
QUICK_SCALE, UNTIMED_SCALE = 0.1, 0.01


@dataclass
class Peer:
    """`run(data)` is timed. With `settings`, it is `run(data, setting)` for the first of them,
    loosest first, whose result is good enough."""

    run: Callable
    target: float  # peer's time / ours. Of the peers with one target, the fastest is reported
    settings: tuple = ()
    needs: str | None = None  # a module that may not be installed
    judged: bool = True  # False: it does other work, and its result has no quality
    is_limit: bool = False  # no rival, but a floor to stay near


def limit(run, factor):
    """We should take at most `factor` times as long as `run`."""
    return Peer(run, 1 / factor, judged=False, is_limit=True)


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

    def is_in(self, chosen):
        """The page shows the full set and the real one."""
        return bool({*self.sets} & ({"full", "real"} if chosen == "page" else {chosen}))
