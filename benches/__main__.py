"""Run a set of benchmarks, and print each ratio beside its target."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from . import report
from .contest import SCALES

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / ".benchmarks"


def run(chosen, output, *options):
    # These pin OpenBLAS to old kernels, which would slow the peers.
    environment = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "benches",
        "-q",
        f"--set={chosen}",
        "--benchmark-quiet",
    ]
    with tempfile.TemporaryDirectory() as empty:
        if chosen == "full":  # it reports the time spent compiling
            environment["NUMBA_CACHE_DIR"] = empty
        command += [f"--benchmark-json={output}", *options]
        if status := subprocess.call(command, cwd=ROOT, env=environment):
            sys.exit(status)


def compare(chosen, output, baseline, tolerance):
    """A case fails only if it is slow again when it is timed a second and a third time."""
    saved = report.read(baseline)
    found = report.slowdowns(report.read(output), saved)
    if not found:
        sys.exit(f"{baseline} has none of these cases")
    for _ in range(2):
        if slow := [case for case, factor in found.items() if factor > tolerance]:
            run(chosen, RESULTS / "again.json", "--ours-only", *(f"--case={case}" for case in slow))
            again = report.slowdowns(report.read(RESULTS / "again.json"), saved)
            found |= {case: min(found[case], factor) for case, factor in again.items()}
    for case, factor in found.items():
        print(f"{'SLOWER' if factor > tolerance else 'ok':<7}{factor:5.2f}× the time  {case}")
    if max(found.values()) > tolerance:
        sys.exit(1)


def write_docs(chosen, text):
    page = ROOT / "docs" / "performance.md"
    pattern = re.compile(rf"(?<=<!-- {chosen} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(pattern.sub(lambda _: text + "\n", page.read_text(), count=1))


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benches", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("set", nargs="?", choices=list(SCALES), default="quick")
    parser.add_argument("--save", metavar="NAME", help="keep this run as a baseline")
    parser.add_argument(
        "--compare", metavar="NAME", help="fail if a case is slower than this baseline"
    )
    parser.add_argument("--tolerance", type=float, default=1.5, help="the slowdown that fails")
    parser.add_argument(
        "--docs", action="store_true", help="rewrite this set's part of docs/performance.md"
    )
    parser.add_argument(
        "--again", action="store_true", help="report the last run of this set again"
    )
    args, pytest_options = parser.parse_known_args()
    if args.set != "quick" and (args.save or args.compare):
        parser.error("baselines are for the quick set")
    RESULTS.mkdir(exist_ok=True)
    output = RESULTS / f"last-{args.set}.json"
    baseline = RESULTS / f"{args.compare}.json"
    if args.compare and not baseline.exists():
        sys.exit(f"there is no baseline {args.compare!r}: make one with --save")
    if not args.again:
        run(args.set, output, *pytest_options)
    found = list(report.ratios(report.read(output)))
    text = report.sweep_summary(found) if args.set == "sweep" else report.table(found, args.set)
    if args.set == "sweep":
        print(report.table(sorted(found, key=lambda ratio: -ratio.value), args.set))
    print(f"\n{report.environment(output)}\n\n{text}\n")
    if args.docs:
        write_docs(args.set, f"{report.environment(output)}\n\n{text}")
        if args.set == "full":
            report.chart(found, ROOT / "docs" / "performance.png")
    if args.save:
        shutil.copy(output, RESULTS / f"{args.save}.json")
    if args.compare:
        compare(args.set, output, baseline, args.tolerance)


if __name__ == "__main__":
    main()
