"""Races everyday NumPy functions, at sizes drawn from a seed, on one thread. docs/performance.md has the method."""

import argparse
import json
import statistics
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from bench.everyday.draw import Case, draw_cases
from bench.everyday.worker import PEERS
from bench.peers import report
from bench.peers.adapters import Settings
from bench.peers.race import ROOT, Peer, Record, describe, race, start_peers

RIVALS = ("numpy", "xla", "inductor")
ONE_THREAD = Settings(threads=1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --everyday", description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("cases", nargs="*", default=["*"], metavar="CASE", help="names or patterns; all by default")
    parser.add_argument("--peer", action="append", choices=PEERS, help="run only this beside jitfuse; may be repeated")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="FILE", help="save rivals' times here, and reuse those it has")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every round's time")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be positive")
    return arguments


def save_arrays(case: Case, folder: Path) -> None:
    """The expected result is NumPy's on float64 inputs, since its long sums in float32 are the least accurate."""
    inputs = case.make_inputs()
    for i, array in enumerate(inputs):
        np.save(folder / f"{i}.npy", array)
    widened = [
        array.astype(np.float64) if inputs[0].dtype.kind == array.dtype.kind == "f" else array for array in inputs
    ]
    np.save(folder / "expected.npy", case.function()(*widened))


def run_case(case: Case, peers: list[Peer], known: Record, rounds: int) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        save_arrays(case, Path(folder))
        return known | race(
            [peer for peer in peers if peer.name not in known], (case, Path(folder)), ONE_THREAD, rounds
        )


def summarize(run: Record) -> None:
    speedups = report.ratios(run, RIVALS)
    if speedups:
        mean = statistics.geometric_mean(speedups.values())
        print(f"\nOver the fastest peer of each of {len(speedups)} cases, as a geometric mean: {mean:.2f}x")
    for peer in PEERS:
        if peer != "jitfuse" and (mean_over_peer := report.mean_speedup(run, [peer])):
            print(f"Over {peer}: {mean_over_peer:.2f}x")
    if firsts := report.ratios(run, ["xla"], "first_result").values():
        print(f"The first result comes {statistics.median(firsts):.2f}x as soon as XLA's, as a median")
    for case in sorted(speedups, key=speedups.__getitem__):
        if speedups[case] < 1:
            print(f"Slower than a peer: {speedups[case]:.2f}x {case}")
    for case, peer, error in report.failures(run):
        print(f"{peer} failed on {case}: {error}")


def main() -> None:
    arguments = parse_arguments()
    cases = [case for case in draw_cases(arguments.seed) if any(fnmatch(case.name, name) for name in arguments.cases)]
    if not cases:
        sys.exit(f"no case matches {' '.join(arguments.cases)}")
    names = list(dict.fromkeys(["jitfuse", *(arguments.peer or RIVALS)]))
    kept = json.loads(arguments.keep.read_text()) if arguments.keep and arguments.keep.exists() else {}
    shown = [name for name in PEERS if name in names or any(name in known for known in kept.values())]
    cache = str(ROOT / ".inductor_cache/native")
    with start_peers(names, ONE_THREAD, "bench.everyday.worker", TORCHINDUCTOR_CACHE_DIR=cache) as peers:
        run = {**describe(peers), "seed": arguments.seed, "workloads": {}}
        print(f"Microseconds a call. {run['cpu']}; {'; '.join(map(' '.join, run['versions'].items()))}\n")
        print(" " * 7, *(f"{name:>9}" for name in [*shown, "speedup"]))
        for index, case in enumerate(cases, 1):
            title = str(case)
            records = run_case(case, peers, kept.get(title, {}), arguments.rounds)
            run["workloads"][title] = {"peers": records}
            cells = [report.number(report.figures(run, title).get(name), 1e-6) for name in shown]
            cells.append(report.times(report.ratios(run, RIVALS).get(title)))
            print(f"{index:3}/{len(cases):<3}", *(f"{cell:>9}" for cell in cells), "", title, flush=True)
            if arguments.keep:
                kept[title] = {name: record for name, record in records.items() if name in RIVALS}
                arguments.keep.write_text(json.dumps(kept))
    summarize(run)
    if arguments.json:
        arguments.json.write_text(json.dumps(run, indent=1))
    sys.exit(any(peer == "jitfuse" for _, peer, _ in report.failures(run)))


if __name__ == "__main__":
    main()
