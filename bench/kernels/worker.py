"""The process of one peer. Each runs the kernel as it is written, or fails.

python -m bench.kernels.worker PEER SOCKET
"""

import copy
import importlib
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from types import FunctionType
from typing import Any

from bench.kernels.kernel import all_kernels, outcome, require_same
from bench.peers.adapters import Settings
from bench.peers.worker import serve

Function = Callable[..., Any]


def copy_with_helpers(function: Any, wrap: Callable[[Function], Function], **replacements: Any) -> Function:
    """The function as it would be if every function of its module were wrapped."""
    namespace = function.__globals__ | replacements
    for name, thing in function.__globals__.items():
        if isinstance(thing, FunctionType) and thing.__module__ == function.__module__:
            namespace[name] = wrap(FunctionType(thing.__code__, namespace))
    copied: Function = namespace[function.__name__]
    return copied


def with_jitfuse(function: Function, _arguments: tuple[Any, ...]) -> Function:
    import jitfuse

    return jitfuse.jit(function, threads=1)


def with_numba(function: Function, _arguments: tuple[Any, ...]) -> Function:
    import numba

    return copy_with_helpers(function, numba.njit)


def with_jax(function: Function, arguments: tuple[Any, ...]) -> Function:
    """jax.numpy takes NumPy's place. It cannot assign to an array, and unrolls loops."""
    import jax

    import bench.peers.adapters.xla  # noqa: F401  (for its settings)

    counts = [i for i, argument in enumerate(arguments) if type(argument) is int]
    compiled = jax.jit(copy_with_helpers(function, lambda helper: helper, np=jax.numpy), static_argnums=counts)
    return lambda *arguments: jax.block_until_ready(compiled(*arguments))


PEERS: dict[str, Callable[[Function, tuple[Any, ...]], Function]] = {
    "jitfuse": with_jitfuse,
    "numpy": lambda function, _arguments: function,
    "numba": with_numba,
    "jax": with_jax,
}


class Worker:
    def __init__(self, peer: str) -> None:
        self.peer = peer
        self.function: Function = tuple
        self.arguments: tuple[Any, ...] = ()

    def version(self) -> str:
        return str(importlib.import_module(self.peer).__version__)

    def call(self) -> tuple[float, list[Any]]:
        """Every call starts from the same arguments, since most kernels write to theirs."""
        arguments = copy.deepcopy(self.arguments)
        start = time.process_time()
        result = self.function(*arguments)
        return time.process_time() - start, outcome(result, arguments)

    def prepare(self, name: str, _settings: Settings) -> float:
        """Returns the CPU seconds of the first call, whose outcome must be NumPy's."""
        kernel = all_kernels()[name]
        self.function, self.arguments = kernel.function, kernel.arguments(kernel.size)
        expected = self.call()[1]
        self.function = PEERS[self.peer](kernel.function, self.arguments)
        seconds, actual = self.call()
        require_same(actual, expected)
        return seconds

    def measure(self, budget: float) -> float:
        """The best call, in the process's CPU time, which other work on the machine disturbs least."""
        samples = [self.call()[0]]
        while sum(samples) < budget:
            samples.append(self.call()[0])
        return min(samples)


if __name__ == "__main__":
    serve(Worker(sys.argv[1]), Connection(int(sys.argv[2])))
