"""Times calls from Python: tiny_gate, and expressions beside numexpr. docs/python.md describes the method."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jitfuse
import numexpr
import numpy as np

from bench.peers.timing import median_seconds

TINY_GATE = Path(__file__).parents[1] / "workloads/tiny_gate.jit"
EXPRESSIONS = {
    "2*a + 3*b": lambda a, b: 2 * a + 3 * b,
    "a*b - 4.1*a > 2.5*b": lambda a, b: a * b - 4.1 * a > 2.5 * b,
    "2*a + b**10": lambda a, b: 2 * a + b**10,
    "a**2 + b**2 + 2*a*b": lambda a, b: a**2 + b**2 + 2 * a * b,
    "sin(a) + arcsinh(a/b)": lambda a, b: np.sin(a) + np.arcsinh(a / b),
}
SIZES = 1_000, 1_000_000
SECONDS_A_TURN = 0.025


def race(calls: list[Callable[[], Any]], rounds: int, rtol: float) -> list[float]:
    """Each call's median microseconds. They take turns, so that drift falls on all alike."""
    for call in calls[1:]:
        np.testing.assert_allclose(call(), calls[0](), rtol=rtol, atol=rtol, strict=True)
    turns = [[median_seconds(call, SECONDS_A_TURN) for call in calls] for _ in range(rounds)]
    return [statistics.median(times) * 1e6 for times in zip(*turns, strict=True)]


def gate(x: Any, gate: Any, skip: Any) -> Any:
    return x * (1 / (1 + np.exp(-gate))) + skip


def time_tiny_gate(threads: int, rounds: int) -> None:
    program = jitfuse.load(TINY_GATE, threads=threads)
    *inputs, out = np.random.default_rng(0).standard_normal((4, 1, 256), np.float32)
    calls: dict[str, Callable[[], Any]] = {
        "NumPy": partial(gate, *inputs),
        "`load`": partial(program, *inputs),
        "`load`, with `out=`": partial(program, *inputs, out=out),
        "`jit`": partial(jitfuse.jit(gate, threads=threads), *inputs),
    }
    print("| tiny_gate | Microseconds |\n|---|--:|")
    for name, time in zip(calls, race(list(calls.values()), rounds, 1e-5), strict=True):
        print(f"| {name} | {time:.2f} |")


def time_expressions(threads: int, rounds: int) -> None:
    numexpr.set_num_threads(threads)
    print("\n| Expression | Elements | NumPy | numexpr | jitfuse | Against numexpr |\n|---|--:|--:|--:|--:|--:|")
    for size in SIZES:
        variables = {name: np.random.default_rng(seed).random(size) for seed, name in enumerate("ab")}
        for text, function in EXPRESSIONS.items():
            calls: list[Callable[[], Any]] = [
                partial(function, *variables.values()),
                partial(numexpr.evaluate, text, variables),
                partial(jitfuse.evaluate, text, variables, threads=threads),
            ]
            plain, theirs, ours = race(calls, rounds, 1e-13)
            print(f"| `{text}` | {size:,} | {plain:,.1f} | {theirs:,.1f} | {ours:,.1f} | {theirs / ours:.1f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench --numpy", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds must be positive")
    print(f"NumPy {np.__version__}, numexpr {numexpr.__version__}, threads: {arguments.threads}\n")
    time_tiny_gate(arguments.threads, arguments.rounds)
    time_expressions(arguments.threads, arguments.rounds)


if __name__ == "__main__":
    main()
