"""Times the workloads on jitfuse and on its peers. docs/performance.md describes the method."""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from bench.peers import report
from bench.peers.adapters import OURS, RIVALS, Settings
from bench.peers.chart import draw_chart
from bench.peers.race import ROOT, Record, describe, race, start_peers
from bench.peers.resize import scaled, with_odd_extents
from bench.peers.source import parameters
from bench.peers.to_onnx import to_onnx
from bench.peers.workload import WORKLOADS, make_case

PEERS = ("floor", *OURS, *RIVALS)
WARM_UP = "def warm_up(x: f32[64, 64]):\n    return sum(x * x, axis=1)\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --peers", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="a name, a pattern such as '*norm*', or a .jit file")
    add("--peer", action="append", choices=PEERS, help="run only this one; may be repeated")
    add("--threads", type=int, default=1)
    add("--scale", type=float, default=1, help="times the work, such as 0.1 or 10")
    add("--odd", action="store_true", help="make the extents odd")
    add("--target", choices=["x86-64-v3"], help="compile for AVX2, and hold the peers to it")
    add("--first-result", action="store_true", help="empty Inductor's cache, so that its compiles are timed too")
    add("--rounds", type=int, default=7)
    add("--json", type=Path, metavar="FILE")
    add("--chart", type=Path, metavar="FILE.svg")
    arguments = parser.parse_args()
    if not (arguments.rounds > 0 and arguments.scale > 0):
        parser.error("--rounds and --scale must be positive")
    return arguments


def find_workloads(patterns: list[str]) -> list[Path]:
    found = []
    for pattern in patterns or ["*"]:
        matches = [path for path in sorted(WORKLOADS.glob("*.jit")) if fnmatch(path.stem, pattern)]
        if not matches and not Path(pattern).is_file():
            sys.exit(f"{pattern} is neither a file nor the name of a workload in {WORKLOADS}")
        found += matches or [Path(pattern)]
    return found


def read_workload(path: Path, arguments: argparse.Namespace) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
        to_onnx(text)
    except Exception as error:  # the file runs as Python, so it may raise anything
        sys.exit(f"{path}: the peers need static shapes, and ops that their adapters know: {error}")
    text = scaled(text, arguments.scale) if arguments.scale != 1 else text
    return with_odd_extents(text) if arguments.odd else text


def measure(arguments: argparse.Namespace, folder: Path) -> Record:
    texts = {path.stem: read_workload(path, arguments) for path in find_workloads(arguments.workloads)}
    settings = Settings(arguments.threads, arguments.target)
    wanted = arguments.peer or [name for name in PEERS if name != "serial" or settings.threads > 1]
    names = [name for name in PEERS if name in wanted]
    cache = folder if arguments.first_result else ROOT / f".inductor_cache/{arguments.target or 'native'}"
    with start_peers(names, settings, TORCHINDUCTOR_CACHE_DIR=str(cache)) as peers:
        run = {**describe(peers), **asdict(settings), "scale": arguments.scale, "odd": arguments.odd, "workloads": {}}
        race(peers, make_case(WARM_UP, folder), settings, 1)  # so that no first result includes a library's start-up
        print(report.heading(run), flush=True)
        for name, text in texts.items():
            records = race(peers, make_case(text, folder), settings, arguments.rounds)
            if not arguments.first_result:
                records.get("inductor", {}).pop("first_result", None)
            run["workloads"][name] = {"shapes": [x.shape for x in parameters(text)], "peers": records}
            print(report.row(run, name), flush=True)
    return run


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        run = measure(arguments, Path(folder))
    print(f"\n{report.summary(run)}")
    if arguments.json:
        arguments.json.write_text(json.dumps(run, indent=1) + "\n")
    if arguments.chart:
        arguments.chart.write_text(draw_chart(run))
    return any(peer in OURS for _, peer, _ in report.failures(run))


if __name__ == "__main__":
    sys.exit(main())
