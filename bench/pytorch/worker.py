"""The process of one way to run a module: eager mode, or torch.compile with a backend.

python -m bench.pytorch.worker PEER SOCKET
"""

import importlib
import sys
import time
from functools import partial
from multiprocessing.connection import Connection

import torch

from bench.peers.adapters import Settings
from bench.peers.timing import median_seconds
from bench.peers.worker import SETTLING_CALLS, serve
from bench.pytorch import modules

TOLERANCE = 1e-3  # of a result's norm. A ReLU whose input rounds to the other side of 0 moves a gradient a little.


def check(results: list[torch.Tensor], expected: list[torch.Tensor]) -> None:
    least = 1e-3 * max(x.norm() for x in expected)  # some gradients are 0 but for rounding
    for index, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
        if not (ours - theirs).norm() <= TOLERANCE * max(theirs.norm(), least):
            raise ValueError(f"result {index} differs from eager mode's")


class Worker:
    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.step: modules.Step = list

    def version(self) -> str:
        if self.peer == "eager":
            return str(torch.__version__)
        return str(importlib.import_module(f"bench.peers.adapters.{self.peer}").version())

    def prepare(self, workload: str, _: Settings) -> float:
        """Returns the seconds that the first step took. Inductor draws other dropout masks, so it is not checked."""
        torch.compiler.reset()
        compiler = modules.uncompiled if self.peer == "eager" else partial(torch.compile, backend=self.peer)
        self.step = modules.prepare(workload, compiler)
        start = time.perf_counter()
        results = self.step()
        seconds = time.perf_counter() - start
        if self.peer == "jitfuse":
            check(results, modules.prepare(workload, modules.uncompiled)())
        del results
        for _call in range(SETTLING_CALLS):
            self.step()
        return seconds

    def measure(self, budget: float) -> float:
        return median_seconds(self.step, budget)


if __name__ == "__main__":
    serve(Worker(sys.argv[1]), Connection(int(sys.argv[2])))
