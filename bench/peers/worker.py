"""The process of one peer: it answers each request with a value or an error.

python -m bench.peers.worker PEER SOCKET
"""

import importlib
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

from bench.peers.adapters import Settings
from bench.peers.case import Call, Case
from bench.peers.source import as_tuple
from bench.peers.timing import median_seconds

SETTLING_CALLS = 3  # a peer that allocates its results grows its heap over the first few


class Worker:
    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.call: Call = tuple
        self.arrays: object = None

    @property
    def adapter(self) -> Any:
        return importlib.import_module(f"bench.peers.adapters.{self.peer}")

    def version(self) -> str:
        return str(self.adapter.version())

    def prepare(self, case: Case, settings: Settings) -> float:
        """Returns the seconds from the graph to its first result, which must be right."""
        self.call, self.arrays = tuple, None
        inputs, outputs = self.arrays = case.load_inputs(), case.make_outputs()  # some calls hold only addresses
        adapter = self.adapter
        start = time.perf_counter()
        self.call = adapter.prepare(case, inputs, outputs, settings)
        results = self.call()
        seconds = time.perf_counter() - start
        if self.peer != "floor":
            case.check(as_tuple(results))
        del results
        for _ in range(SETTLING_CALLS):
            self.call()
        return seconds

    def measure(self, budget: float) -> float:
        return median_seconds(self.call, budget)


def serve(worker: object, connection: Connection) -> None:
    while True:
        method, arguments = connection.recv()
        try:
            connection.send((getattr(worker, method)(*arguments), None))
        except Exception as error:  # a peer that cannot run one workload still runs the others
            connection.send((None, f"{type(error).__name__}: {error}"))


if __name__ == "__main__":
    serve(Worker(sys.argv[1]), Connection(int(sys.argv[2])))
