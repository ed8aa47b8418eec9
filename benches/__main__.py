"""Run a set of benchmarks, and print each ratio beside its target."""

import argparse
import os
import re
import subprocess
import sys

from . import baseline, hard, report
from .contest import NEED_DATA, ROOT, SETS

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
    command += [f"--benchmark-json={output}", *options]
    if status := subprocess.call(command, cwd=ROOT, env=environment):
        sys.exit(status)


def write_docs(found, environment):
    """The table keeps the cases that the page names already. The chart has them all."""
    page = ROOT / "docs" / "performance.md"
    before, old, after = re.split(
        r"(?<=<!-- page -->\n)(.*?)(?=<!-- end -->)", page.read_text(), flags=re.S
    )
    firsts = {ratio.case: ratio for ratio in sorted(found, key=lambda ratio: ratio.peer["target"])}
    shown = [firsts[name] for name in re.findall(r"^\| (.+?) \|", old, re.M) if name in firsts]
    page.write_text(f"{before}{report.table(shown, True)}\n\n{environment}\n{after}")
    report.chart(found, page.with_suffix(".png"))


def folder_name(text):
    if not re.fullmatch(r"\w[\w.-]*", text):
        raise ValueError(text)
    return text


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benches", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("set", nargs="?", choices=SETS, default="quick")
    parser.add_argument(
        "--save",
        metavar="NAME",
        type=folder_name,
        help="keep the package as it is now as a baseline",
    )
    parser.add_argument(
        "--compare",
        metavar="NAME",
        type=folder_name,
        help="fail if a case is slower than this baseline",
    )
    parser.add_argument("-k", metavar="WORDS", default="", help="time only the matching cases")
    parser.add_argument("--data", metavar="FOLDER", help="the public files, for the real set")
    parser.add_argument("--tolerance", type=float, default=1.25, help="the slowdown that fails")
    parser.add_argument(
        "--docs", action="store_true", help="with the page set, rewrite docs/performance.md"
    )
    parser.add_argument(
        "--again", action="store_true", help="report the last run of this set again"
    )
    args, pytest_options = parser.parse_known_args()
    if args.data:
        os.environ[hard.FOLDER] = os.path.abspath(args.data)
    elif args.set in NEED_DATA and not args.again:
        parser.error("this set needs --data; docs/performance.md lists its files")
    RESULTS.mkdir(exist_ok=True)
    if args.save:
        return baseline.save(RESULTS / args.save)
    if args.compare:
        return baseline.compare(RESULTS / args.compare, args.tolerance)
    output = RESULTS / f"last-{args.set}.json"
    if not args.again:
        run(args.set, output, "-k", args.k, *pytest_options)
    found, environment = list(report.ratios(output)), report.environment(output)
    # Targets are set at full size.
    print(f"\n{environment}\n\n{report.table(found, args.set != 'quick')}\n")
    if args.docs and args.set == "page":
        write_docs(found, environment)


if __name__ == "__main__":
    main()
