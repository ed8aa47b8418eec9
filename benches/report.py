"""From pytest-benchmark's JSON to the tables of ratios and the chart."""

import json
import statistics
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from .contest import LIMIT, OURS

_PACKAGES = "numba numpy pyarrow scipy scikit-learn pandas scikit-learn-intelex glum dask-ml skglm"


class Ratio(NamedTuple):
    case: str
    ours: dict
    peer: dict
    limit: dict | None
    is_excused: bool = False  # the case needs only one of its targets, and meets another

    @property
    def value(self):
        return self.peer["seconds"] / self.ours["seconds"]

    @property
    def is_met(self):
        return self.is_excused or self.value >= self.peer["target"]

    @property
    def reads(self):
        """Our time, in single reads of the data."""
        return self.limit and self.ours["seconds"] / self.limit["seconds"]


def read(path):
    """Return {case: {contender: its record}}. A contender's time is its best round."""
    cases = defaultdict(dict)
    for entry in json.loads(Path(path).read_text())["benchmarks"]:
        record = entry["extra_info"] | {"seconds": entry["stats"]["min"]}
        cases[entry["group"]][record["contender"]] = record
    return cases


def ratios(cases):
    """Of peers with the same target, take the fastest that was good enough, or else the closest."""
    for case, records in cases.items():
        rivals = defaultdict(list)
        for name, record in records.items():
            if name not in (OURS, LIMIT) and "good" in record:
                rivals[record["target"], name.startswith(("scikit-learn-", "glum"))].append(record)
        found = [
            Ratio(case, records[OURS], min(group, key=_rank), records.get(LIMIT))
            for group in rivals.values()
            if OURS in records
        ]
        is_excused = any(ratio.is_met and ratio.ours["any_target"] for ratio in found)
        yield from (ratio._replace(is_excused=is_excused) for ratio in found)


def _rank(record):
    return (0, record["seconds"]) if record["good"] else (1, record["error"])


def _time(seconds):
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= s)
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def _target(ratio):
    missed = " (or the other)" if ratio.is_excused else " **missed**"
    return f"{ratio.peer['target']:.2g}×" + missed * (ratio.value < ratio.peer["target"])


def _peer(ratio):
    peer = ratio.peer
    return peer["contender"] + ("" if peer["good"] else f" (its error: {peer['error']:.2g})")


_CELLS = {
    "Case": lambda ratio: ratio.case,
    "Ours": lambda ratio: _time(ratio.ours["seconds"]),
    "Against": _peer,
    "Its time": lambda ratio: _time(ratio.peer["seconds"]),
    "Ratio": lambda ratio: f"{ratio.value:.3g}×",
    "Target": _target,
    "Reads": lambda ratio: f"{ratio.reads:,.1f}" if ratio.reads else "",
}
# Targets are set at full size, so the quick set shows none.
_COLUMNS = {"sweep": list(_CELLS)[:7], "quick": list(_CELLS)[:5]}


def table(found, chosen):
    names = _COLUMNS.get(chosen, list(_CELLS)[:6])
    rules = ["---" if name in ("Case", "Against") else "---:" for name in names]
    rows = [names, rules, *([_CELLS[name](ratio) for name in names] for ratio in found)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def sweep_summary(found):
    """Count the targets met by kind of call, and list the worst by both rankings."""
    kinds = defaultdict(list)
    for ratio in found:
        if ratio.case.startswith("fastperceptron "):
            kinds["the command line"].append(ratio)
        elif ratio.peer["contender"].endswith("any quality"):
            kinds["fit perceptron, against Perceptron at any quality"].append(ratio)
        else:
            kinds[ratio.case.partition(",")[0]].append(ratio)
    lines = [
        "| Call | Cases | Meet their target | Least | Median | Most |",
        "| --- |" + " ---: |" * 5,
    ]
    for kind, group in sorted(kinds.items()):
        values = [ratio.value for ratio in group]
        spread = (f"{pick(values):.3g}×" for pick in (min, statistics.median, max))
        met = sum(ratio.is_met for ratio in group)
        lines.append(f"| {kind} | {len(group)} | {met} | {' | '.join(spread)} |")
    ranked = sorted(found, key=lambda ratio: ratio.value / ratio.peer["target"])
    short = max(sum(not ratio.is_met for ratio in found), 12)
    # Small inputs measure the call's fixed cost, not the pass.
    passes = [r for r in found if r.case.startswith("predict") and "_to" not in r.case and r.reads]
    slowest = sorted((r for r in passes if r.limit["seconds"] > 1e-4), key=lambda r: -r.reads)
    return "\n\n".join(
        [
            "\n".join(lines),
            "The smallest leads, with every miss:",
            table(ranked[:short], "sweep"),
            "The scoring passes that are furthest from a single read:",
            table(slowest[:6], "sweep"),
        ]
    )


def environment(path):
    machine = json.loads(Path(path).read_text())["machine_info"]
    installed = {
        d.metadata["Name"].lower().replace("_", "-"): d.version for d in metadata.distributions()
    }
    versions = ", ".join(
        f"{name} {installed[name]}" for name in _PACKAGES.split() if name in installed
    )
    cpu = machine["cpu"]
    hardware = f"{cpu['brand_raw']}, {cpu['count']} cores, {machine['system']}"
    return f"{hardware}. Python {machine['python_version']}, {versions}."


def chart(found, path):
    from matplotlib.figure import Figure

    shown = {}
    for ratio in found:
        if ratio.peer["target"] >= 2:  # the others are limits to stay near, not peers
            shown.setdefault(ratio.case, ratio)
    ranked = sorted(shown.values(), key=lambda ratio: ratio.value)
    figure = Figure(figsize=(8, 1 + 0.24 * len(ranked)), layout="constrained")
    ax, places = figure.subplots(), range(len(ranked))
    colours = ["#0072B2" if ratio.is_met else "#E69F00" for ratio in ranked]
    bars = ax.barh(places, [ratio.value - 1 for ratio in ranked], left=1, color=colours)
    ax.scatter(
        [ratio.peer["target"] for ratio in ranked],
        places,
        marker="|",
        color="black",
        label="target",
    )
    for bar, ratio in zip(bars, ranked, strict=True):
        ax.text(
            1.06 * max(ratio.value, ratio.peer["target"]),
            bar.get_center()[1],
            f"{ratio.value:.3g}×",
            va="center",
            size=8,
        )
    ax.set(
        xscale="log",
        xlabel="times as fast as the peer (orange: short of the target)",
        xlim=(1, 1.6 * ranked[-1].value),
    )
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.set_yticks(places, [ratio.case for ratio in ranked], size=8)
    ax.margins(y=0.01)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)
