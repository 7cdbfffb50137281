"""Races scientific kernels, written in plain NumPy, on one thread. docs/performance.md has the method."""

import argparse
import json
import sys
from fnmatch import fnmatch
from pathlib import Path

from bench.kernels import report
from bench.kernels.kernel import all_kernels
from bench.peers.adapters import Settings
from bench.peers.race import describe, race, start_peers
from bench.peers.report import failures

ONE_THREAD = Settings(threads=1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --kernels", description=__doc__)
    parser.add_argument("kernels", nargs="*", default=["*"], metavar="KERNEL", help="names or patterns; all by default")
    parser.add_argument("--peer", action="append", choices=report.TITLES, help="run only this beside jitfuse and NumPy")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every round's time, for bench.publish")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be positive")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    names = [name for name in all_kernels() if any(fnmatch(name, pattern) for pattern in arguments.kernels)]
    if not names:
        sys.exit(f"no kernel matches {' '.join(arguments.kernels)}")
    chosen = list(dict.fromkeys(["jitfuse", "numpy", *(arguments.peer or report.TITLES)]))
    with start_peers(chosen, ONE_THREAD, "bench.kernels.worker") as peers:
        run = {**describe(peers), "workloads": {}}
        print(report.heading(run))
        for name in names:
            run["workloads"][name] = {"peers": race(peers, name, ONE_THREAD, arguments.rounds)}
            print(report.row(run, name), flush=True)
    print(f"\n{report.summary(run)}")
    if arguments.json:
        arguments.json.write_text(json.dumps({"kernels": run}, indent=1))
    sys.exit(any(peer == "jitfuse" for _, peer, _ in failures(run)))


if __name__ == "__main__":
    main()
