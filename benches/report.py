"""From pytest-benchmark's JSON to the ratio table, the chart and a comparison with a baseline."""

import json
from collections import defaultdict
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from .contest import OURS

_PACKAGES = "numba numpy pyarrow scipy scikit-learn pandas scikit-learn-intelex glum dask-ml"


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
            if name != OURS and "good" in record:
                rivals[record["target"], name.startswith(("scikit-learn-", "glum"))].append(record)
        for group in rivals.values() if OURS in records else ():
            best = min(group, key=lambda r: (0, r["seconds"]) if r["good"] else (1, r["error"]))
            yield Ratio(case, records[OURS], best)


def _time(seconds):
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 0)) if seconds >= s)
    return f"{seconds / (size or 1e-6):.3g} {unit}"


def _memory(record):
    if "peak_mb" in record:
        return f"{record['peak_mb']:,.0f}"
    return f"+{max(record['added_mb'], 0):,.0f}" if "added_mb" in record else ""


def table(found):
    lines = [
        "| Case | Ours | Against | Its time | Ratio | Target | MB: ours / its |",
        "| --- | ---: | --- | ---: | ---: | ---: | ---: |",
    ]
    for ratio in found:
        case, ours, peer = ratio
        short = "" if peer["good"] else f" (stops at error {peer['error']:.0e})"
        cells = [case, _time(ours["seconds"]), peer["contender"] + short, _time(peer["seconds"])]
        cells += [
            f"{ratio.value:.3g}×",
            f"{peer['target']:.2g}×" + ("" if ratio.is_met else " **missed**"),
        ]
        lines.append(f"| {' | '.join(cells)} | {_memory(ours)} / {_memory(peer)} |")
    return "\n".join(lines)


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


def slowdowns(cases, baseline):
    """Return how much slower each case is, with times taken relative to each run's reference."""

    def relative(records):
        return records[OURS]["seconds"] / records[OURS]["reference_seconds"]

    return {
        case: relative(records) / relative(baseline[case])
        for case, records in cases.items()
        if case in baseline
    }
