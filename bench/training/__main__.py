"""Races the loss and gradients of small networks against jax.jit(jax.value_and_grad), on one core.

./dev bench --training [CASE...] [--profile]
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jitfuse
import numpy as np

from bench.peers.timing import median_seconds
from bench.training.losses import CASES, Case

Step = Callable[[], list[Any]]  # gives the gradients, and then the loss


def with_jitfuse(case: Case, **options: Any) -> tuple[Step, jitfuse.Compiled]:
    if case.text is None:
        function = jitfuse.value_and_grad(partial(case.loss, np), threads=1, **options)

        def step() -> list[Any]:
            loss, gradients = function(case.weights, *case.data)
            return [*gradients, loss]

        return step, function
    arrays = {f"w{i}": w for i, w in enumerate(case.weights)} | dict(zip("xy", case.data, strict=True))
    typed = ", ".join(f"{name}: {x.dtype.kind}{8 * x.itemsize}{list(x.shape)}" for name, x in arrays.items())
    names = ", ".join(arrays)
    text = f"def loss({names}):\n    {case.text}\n"
    text += f"def step({typed}): return gradient(loss, {names}, variables={len(case.weights)})\n"
    program = jitfuse.load(text.encode(), threads=1, **options)
    return partial(program, *arrays.values()), program


def with_jax(case: Case) -> Step:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    function = jax.jit(jax.value_and_grad(partial(case.loss, jax.numpy)))
    arguments = jax.device_put((case.weights, *case.data))

    def step() -> list[Any]:
        loss, gradients = jax.block_until_ready(function(*arguments))
        return [*gradients, loss]

    return step


def begin(make: Callable[[], Step]) -> tuple[Step, list[Any], float]:
    """The step, its first results, and how long those took."""
    start = time.perf_counter()
    step = make()
    return step, step(), time.perf_counter() - start


def race(name: str, seconds: float) -> float:
    case = CASES[name]()
    our_step, ours, our_start = begin(lambda: with_jitfuse(case)[0])
    their_step, theirs, their_start = begin(partial(with_jax, case))
    steps = our_step, their_step
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max(), err_msg=name)
    our_time, their_time = np.min([[median_seconds(step, seconds / 3) for step in steps] for _ in range(3)], axis=0)
    print(
        f"{name:20}{our_time * 1e3:10.3f}{their_time * 1e3:10.3f}{their_time / our_time:8.2f}x"
        f"{our_start * 1e3:14.0f}{their_start * 1e3:10.0f}",
        flush=True,
    )
    return float(their_time / our_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=0.5, help="spent on timing each side of each case")
    parser.add_argument("--profile", action="store_true", help="print the time of each of our kernels instead")
    arguments = parser.parse_args()
    names = arguments.cases or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"there is no case named {min(unknown)}")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # XLA's pool follows it
    if arguments.profile:
        for name in names:
            step, compiled = with_jitfuse(CASES[name](), profile=True)
            median_seconds(step, arguments.seconds)
            print(name, compiled.dump("profile"), sep="\n")
        return
    with_jax(CASES["regression"]())  # importing and starting JAX is no part of a first call
    print(f"{'ms':20}{'jitfuse':>10}{'JAX':>10}{'gain':>9}{'first call':>14}{'JAX':>10}")
    gains = [race(name, arguments.seconds) for name in names]
    print(f"{'geometric mean':40}{statistics.geometric_mean(gains):8.2f}x")


if __name__ == "__main__":
    main()
