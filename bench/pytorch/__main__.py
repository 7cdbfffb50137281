"""Times PyTorch modules under our backend, Inductor and eager mode. docs/performance.md describes the method."""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from bench.peers.adapters import Settings
from bench.peers.race import Peer, Record, describe, race, start_peers
from bench.peers.report import failures
from bench.pytorch import report
from bench.pytorch.modules import WARM_UP, WORKLOADS

PEERS = "jitfuse", "inductor", "eager"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench --torch", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="WORKLOAD", default=["*"], help="a pattern such as 'cnn*' or '*training'")
    add("--peer", action="append", choices=PEERS, help="run only this one; may be repeated")
    add("--threads", type=int, default=1)
    add("--cold", action="store_true", help="start new processes for each workload, so first results include start-up")
    add("--rounds", type=int, default=5)
    add("--json", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be positive")
    for pattern in arguments.patterns:
        if not any(fnmatch(name, pattern) for name in WORKLOADS):
            parser.error(f"{pattern} matches none of: {', '.join(WORKLOADS)}")
    return arguments


@contextmanager
def with_empty_caches(names: list[str], settings: Settings) -> Iterator[list[Peer]]:
    """Inductor keeps its precompiled headers in TMPDIR, whatever the folder of its cache."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {"TORCHINDUCTOR_CACHE_DIR": folder, "TMPDIR": folder, "JITFUSE_CACHE_DIR": ""}
        with start_peers(names, settings, "bench.pytorch.worker", **variables) as peers:
            yield peers


def measure(arguments: argparse.Namespace) -> Record:
    settings = Settings(arguments.threads)
    names = [name for name in PEERS if name in (arguments.peer or PEERS)]
    with with_empty_caches(names, settings) as peers:
        run = {**describe(peers), **asdict(settings), "cold": arguments.cold, "workloads": {}}
        if not arguments.cold:
            race(peers, WARM_UP, settings, 1)
        print(report.heading(run), flush=True)
        for name in WORKLOADS:
            if not any(fnmatch(name, pattern) for pattern in arguments.patterns):
                continue
            with with_empty_caches(names, settings) if arguments.cold else nullcontext(peers) as racers:
                run["workloads"][name] = {"peers": race(racers, name, settings, arguments.rounds)}
            print(report.row(run, name), flush=True)
    return run


def main() -> int:
    arguments = parse_arguments()
    run = measure(arguments)
    print(f"\n{report.summary(run)}")
    if arguments.json:
        arguments.json.write_text(json.dumps({"torch": run}, indent=1) + "\n")
    return any(peer == "jitfuse" for _, peer, _ in failures(run))


if __name__ == "__main__":
    sys.exit(main())
