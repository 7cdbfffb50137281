"""Runs peers against each other: one process each, on the same cores, in turns."""

import os
import platform
import re
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from bench.peers.adapters import RIVALS, Settings

ROOT = Path(__file__).parents[2]
SECONDS_A_TURN = 0.03
HOPELESS = 2  # a rival that takes this many times as long as another gets no more turns

# Freed pages stay in one heap, on huge pages as NumPy's arrays are, so a peer that allocates results pays no faults.
KEEP_PAGES = ":".join(
    f"glibc.malloc.{setting}" for setting in ("mmap_max=0", f"trim_threshold={1 << 40}", "arena_max=1", "hugetlb=1")
)
HELD_TO_AVX2 = {
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}

Record = dict[str, Any]


class PeerError(Exception):
    pass


class Peer:
    """A worker process. It is stopped between requests, or its idle threads would spin through another's turn."""

    def __init__(self, name: str, worker: str, environment: Mapping[str, str]) -> None:
        self.name, self.worker, self.environment = name, worker, environment
        self.start()

    def start(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-m", self.worker, self.name, str(theirs.fileno())]
            self.process = subprocess.Popen(command, cwd=ROOT, env=self.environment, pass_fds=[theirs.fileno()])

    def ask(self, method: str, *arguments: Any) -> Any:
        self.process.send_signal(signal.SIGCONT)
        try:
            self.connection.send((method, arguments))
            value, error = self.connection.recv()
        except (EOFError, ConnectionError):
            value, error = None, f"the process ended with status {self.process.wait()}"
            self.start()
        self.process.send_signal(signal.SIGSTOP)
        if error:
            raise PeerError(error)
        return value

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def pinned(threads: int) -> Iterator[None]:
    """Holds this process, and so those that it starts, to as many cores as threads."""
    allowed = sorted(os.sched_getaffinity(0))
    if not 0 < threads <= len(allowed):
        sys.exit(f"cannot give {threads} threads a core each: there are {len(allowed)}")
    os.sched_setaffinity(0, allowed[-threads:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextmanager
def start_peers(
    names: Sequence[str], settings: Settings, worker: str = "bench.peers.worker", **variables: str
) -> Iterator[list[Peer]]:
    environment = {
        **os.environ,
        "GLIBC_TUNABLES": KEEP_PAGES,
        "JAX_PLATFORMS": "cpu",
        "OMP_NUM_THREADS": str(settings.threads),
        "OMP_PROC_BIND": "true",  # or two spinning threads may wake on one core
        "TORCHINDUCTOR_COMPILE_THREADS": "1",  # a pool of compilers would start up during the others' turns
        **(HELD_TO_AVX2 if settings.target else {}),
        **variables,
    }
    with pinned(settings.threads), ExitStack() as stack:
        peers = []
        for name in names:
            peers.append(Peer(name, worker, environment))
            stack.callback(peers[-1].close)
        yield peers


def describe(peers: Sequence[Peer]) -> Record:
    """The machine and the peers' versions. A peer that cannot start ends the run."""
    versions = {}
    for peer in peers:
        try:
            versions[peer.name] = peer.ask("version")
        except PeerError as error:
            sys.exit(f"{peer.name}: {error}")
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {"cpu": model[1] if model else platform.machine(), "python": platform.python_version(), "versions": versions}


def contenders(peers: Sequence[Peer], records: Mapping[str, Record]) -> list[Peer]:
    """Leaves out the rivals that two rounds have shown cannot be the fastest: they would take most of the run."""
    best = {
        name: min(record["rounds"])
        for name, record in records.items()
        if name in RIVALS and "error" not in record and len(record["rounds"]) >= 2
    }
    return [peer for peer in peers if peer.name not in best or best[peer.name] < HOPELESS * min(best.values())]


def race(peers: Sequence[Peer], case: object, settings: Settings, rounds: int) -> dict[str, Record]:
    """Each peer's `seconds` a call and `first_result`, or its `error`. Taking turns cancels the machine's drift."""
    records: dict[str, Record] = {peer.name: {"rounds": []} for peer in peers}

    def ask(peer: Peer, method: str, *arguments: Any) -> Any:
        try:
            return None if "error" in records[peer.name] else peer.ask(method, *arguments)
        except PeerError as error:
            records[peer.name]["error"] = str(error)

    for peer in peers:
        records[peer.name]["first_result"] = ask(peer, "prepare", case, settings)
    for _ in range(rounds):
        for peer in contenders(peers, records):
            records[peer.name]["rounds"].append(ask(peer, "measure", SECONDS_A_TURN))
    return {
        name: {"error": record["error"]}
        if "error" in record
        else {**record, "seconds": statistics.median(record["rounds"])}
        for name, record in records.items()
    }
