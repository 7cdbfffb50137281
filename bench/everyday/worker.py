"""The process of one peer.

python -m bench.everyday.worker PEER SOCKET
"""

import importlib
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from bench.everyday import functions
from bench.everyday.draw import Case
from bench.peers.adapters import Settings
from bench.peers.case import Call
from bench.peers.timing import SHORTEST_SAMPLE
from bench.peers.worker import serve

Function = Callable[..., Any]

TOLERANCES = {"float16": 2e-2, "float64": 1e-6}  # of the largest result
USUAL_TOLERANCE = 1e-3
STRAY_SHARE = 2e-3  # rounding moves a few elements across a threshold, or breaks a tie another way


def with_numpy(function: Function, inputs: list[Any], _expected: Any) -> Call:
    return partial(function, *inputs)


def with_jitfuse(function: Function, inputs: list[Any], _expected: Any, **options: Any) -> Call:
    import jitfuse

    return partial(jitfuse.jit(function, threads=1, **options), *inputs)


def with_xla(function: Function, inputs: list[Any], expected: Any) -> Call:
    """JAX's arrays are row-major, so an array in Fortran order travels as its transpose."""
    import jax

    import bench.peers.adapters.xla  # noqa: F401  (for its settings)

    vars(functions)["np"] = jax.numpy

    def like(array: Any, model: Any) -> Any:
        return array.T if np.isfortran(model) else array

    compiled = jax.jit(lambda *arrays: like(function(*map(like, arrays, inputs)), expected))
    arrays = [jax.device_put(like(array, array)) for array in inputs]
    return lambda: compiled(*arrays).block_until_ready()


def with_inductor(function: Function, inputs: list[Any], _expected: Any) -> Call:
    import torch

    torch.compiler.reset()
    compiled = torch.compile(torch.compiler.wrap_numpy(function), fullgraph=True, dynamic=False)
    return partial(compiled, *map(torch.from_numpy, inputs))


PEERS: dict[str, Callable[[Function, list[Any], Any], Call]] = {
    "jitfuse": with_jitfuse,
    "unfused": partial(with_jitfuse, fuse=False),
    "numpy": with_numpy,
    "xla": with_xla,
    "inductor": with_inductor,
}


def require_close(actual: Any, expected: Any, dtype: str) -> None:
    if actual.shape != expected.shape:
        raise ValueError(f"gave the shape {actual.shape}, not {expected.shape}")
    if expected.dtype.kind in "fi":  # a large count moves a little too
        tolerance = max(TOLERANCES.get(name, USUAL_TOLERANCE) for name in (dtype, actual.dtype.name))
        right = np.abs(actual - expected) <= tolerance * np.abs(expected).max()
    else:
        right = actual == expected
    wrong = right.size - np.count_nonzero(right)
    if wrong > STRAY_SHARE * right.size:
        raise ValueError(f"{wrong} of {right.size} elements are wrong")


class Worker:
    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.call: Call = tuple

    def version(self) -> str:
        if self.peer == "numpy":
            return np.__version__
        return str(importlib.import_module(f"bench.peers.adapters.{self.peer}").version())

    def prepare(self, job: tuple[Case, Path], _settings: Settings) -> float:
        """Returns the CPU seconds from the function to its first result, which must be right."""
        self.call = tuple
        case, folder = job
        inputs = [np.load(folder / f"{i}.npy") for i in range(len(case.arguments))]
        expected = np.load(folder / "expected.npy", mmap_mode="r")
        start = time.process_time()
        self.call = PEERS[self.peer](case.function(), inputs, expected)
        result = np.asarray(self.call())
        seconds = time.process_time() - start
        if self.peer != "numpy":
            transposed = self.peer == "xla" and np.isfortran(expected)
            require_close(result.T if transposed else result, expected, case.arguments[0].dtype)
        return seconds

    def measure(self, budget: float) -> float:
        """The best sample, in the process's CPU time, which other work on the machine disturbs least."""
        timer = timeit.Timer(self.call, timer=time.process_time)
        once = timer.timeit(1)
        calls = int(SHORTEST_SAMPLE / once) + 1
        return min([once, *(sample / calls for sample in timer.repeat(int(budget / (once * calls)), calls))])


if __name__ == "__main__":
    serve(Worker(sys.argv[1]), Connection(int(sys.argv[2])))
