"""From pytest-benchmark's JSON to the table of ratios and the chart."""

import json
from collections import Counter, defaultdict
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from .contest import OURS

_PACKAGES = "numba numpy pyarrow scipy scikit-learn pandas scikit-learn-intelex glum skglm adelie"


class Ratio(NamedTuple):
    case: str
    ours: dict
    peer: dict

    @property
    def value(self):
        return self.peer["seconds"] / self.ours["seconds"]

    @property
    def is_met(self):
        return self.value >= self.peer["target"]

    def shown(self, value):
        """A limit is shown the other way round, as our time over its."""
        return 1 / value if self.peer["is_limit"] else value


def ratios(path):
    """Of peers with the same target, take the fastest that was good enough, or else the closest."""
    cases = defaultdict(dict)
    for entry in json.loads(Path(path).read_text())["benchmarks"]:
        # Unlike the best round, the median does not favour whoever has more of them.
        record = entry["extra_info"] | {"seconds": entry["stats"]["median"]}
        cases[entry["group"]][record["contender"]] = record
    for case, records in cases.items():
        rivals = defaultdict(list)
        for name, record in records.items():
            if name != OURS and "good" in record:
                rivals[record["target"], record["is_limit"]].append(record)
        for group in rivals.values() if OURS in records else ():
            yield Ratio(case, records[OURS], min(group, key=_rank))


def _rank(record):
    return (0, record["seconds"]) if record["good"] else (1, record["error"])


def _time(seconds):
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= s)
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def _factor(value):
    return f"{value:.0f}×" if value >= 10 else f"{value:.2g}×"


def _peer(ratio):
    peer = ratio.peer
    return peer["contender"] + ("" if peer["good"] else f" (its error: {peer['error']:.2g})")


_CELLS = {
    "Case": lambda r: r.case,
    "Size": lambda r: " × ".join(f"{count:,}" for count in r.ours["shape"]),
    "Ours": lambda r: _time(r.ours["seconds"]),
    "Against": _peer,
    "Ratio": lambda r: (
        _factor(r.shown(r.value)) + (" as long" if r.peer["is_limit"] else " as fast")
    ),
    "Target": lambda r: f"{r.shown(r.peer['target']):.3g}×" + ("" if r.is_met else " **missed**"),
}


def table(found, with_targets):
    names = list(_CELLS)[: 5 + with_targets]
    rules = ["---" if name in ("Case", "Against") else "---:" for name in names]
    rows = [names, rules, *([_CELLS[name](ratio) for name in names] for ratio in found)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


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


def _panel(ax, found, title):
    ranked, counts = sorted(found, key=lambda r: r.value), Counter(r.case for r in found)
    values, targets = (
        [r.shown(v) for r, v in zip(ranked, own, strict=True)]
        for own in ([r.value for r in ranked], [r.peer["target"] for r in ranked])
    )
    places, colours = range(len(ranked)), ["#0072B2" if r.is_met else "#E69F00" for r in ranked]
    ax.barh(places, [value - 1 for value in values], left=1, color=colours)
    ax.scatter(targets, places, marker="|", color="black")
    for place, value, target in zip(places, values, targets, strict=True):
        ax.text(1.06 * max(value, target, 1), place, _factor(value), va="center", size=8)
    names = [r.case + f" ({r.peer['contender']})" * (counts[r.case] > 1) for r in ranked]
    ax.set(xscale="log", xlim=(min(0.8 * min(values), 1), 1.8 * max(values + targets)))
    ax.set_title(title, size=10, loc="right")
    ax.set_yticks(places, names, size=8)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.xaxis.set_minor_formatter("")
    ax.margins(y=0.01)
    ax.spines[["top", "right"]].set_visible(False)


def chart(found, path):
    """Every ratio is in one of the three panels."""
    from matplotlib.figure import Figure

    rivals = [r for r in found if not r.peer["is_limit"]]
    real, made = ([r for r in rivals if r.ours["is_real"] == side] for side in (True, False))
    limits = [r for r in found if r.peer["is_limit"]]
    height = max(len(made), len(real) + len(limits) + 4)
    figure = Figure(figsize=(14, 1 + 0.21 * height), layout="constrained")
    axes = figure.subplot_mosaic("AB;CB", height_ratios=[len(real), len(limits)])
    _panel(axes["A"], real, "Public data: times as fast as the peer")
    _panel(axes["B"], made, "Generated data: times as fast as the peer")
    _panel(axes["C"], limits, "Times as long as a limit: shorter is better")
    figure.supxlabel("A stroke marks the target, and orange falls short of it", size=9)
    figure.savefig(path, dpi=100)
