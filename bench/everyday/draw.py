"""Draws the cases of a seed: functions, compositions, sizes, dtypes and memory orders."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.everyday import functions
from bench.everyday.catalogue import CATALOGUE, Function

COMPOSITIONS = 12
FEWEST_BYTES, MOST_BYTES = 32_000, 100_000_000  # of all the arguments, or of the largest temporary
SHORT_SHARE = 0.3  # of the axes that could have any length
FORTRAN_SHARE = 0.2


@dataclass(frozen=True)
class Argument:
    shape: tuple[int, ...]
    dtype: str
    positive: bool
    below: int | None

    def make(self, rng: np.random.Generator) -> Any:
        if np.dtype(self.dtype).kind != "f":
            return rng.integers(0, self.below or 256, self.shape, np.dtype(self.dtype))
        if self.positive:
            return (0.1 + 1.8 * rng.random(self.shape, np.float32)).astype(self.dtype)
        return rng.standard_normal(self.shape, np.float32).astype(self.dtype)


@dataclass(frozen=True)
class Case:
    steps: tuple[str, ...]
    arguments: tuple[Argument, ...]
    order: str

    @property
    def name(self) -> str:
        return "+".join(self.steps)

    def __str__(self) -> str:
        shapes = dict.fromkeys("x".join(map(str, argument.shape)) for argument in self.arguments)
        return f"{self.name} {self.arguments[0].dtype} {','.join(shapes)} {self.order}"

    def function(self) -> Callable[..., Any]:
        first, *others = (getattr(functions, step) for step in self.steps)

        def composed(*arrays: Any) -> Any:
            result = first(*arrays)
            for step in others:
                result = step(result)
            return result

        return composed

    def make_inputs(self) -> list[Any]:
        rng = np.random.default_rng(0)
        arrays = [argument.make(rng) for argument in self.arguments]
        return [np.asfortranarray(array) for array in arrays] if self.order == "F" else arrays


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def prime_from(n: int) -> int:
    while any(n % divisor == 0 for divisor in range(2, math.isqrt(n) + 1)):
        n += 1
    return n


def draw_extent(rng: random.Random, low: int, high: int) -> int:
    """A prime, a power of two, a round number or any other."""
    n = round(log_uniform(rng, low, high))
    extent: int = rng.choice([prime_from(n), 1 << round(math.log2(n)), int(float(f"{n:.1g}")), n])
    return min(max(extent, low), high)


def axes_of(argument: str) -> str:
    return argument.lstrip("+").partition("<")[0].partition(":")[0]


def draw_arguments(rng: random.Random, function: Function, dtype: str) -> tuple[Argument, ...]:
    """Draws extents until they come near a size that is drawn first, so that all sizes are equally likely."""
    shapes = [axes_of(argument) for argument in function.arguments]
    letters = sorted(set(filter(str.isalpha, "".join(shapes))))
    free = [letter for letter in letters if letter not in function.ranges]
    while True:
        wanted = log_uniform(rng, FEWEST_BYTES, MOST_BYTES)
        ranges = {letter: (2, 17) if rng.random() < SHORT_SHARE else (18, int(wanted)) for letter in free}
        ranges |= function.ranges
        for _ in range(2000):
            extents = {digit: int(digit) for digit in "234"}
            extents |= {letter: draw_extent(rng, *ranges[letter]) for letter in letters}
            *sizes, work = (math.prod(extents[axis] for axis in axes) for axes in [*shapes, function.work])
            if wanted / 1.5 <= max(sum(sizes), work) * np.dtype(dtype).itemsize <= wanted:
                return tuple(
                    Argument(
                        shape=tuple(extents[axis] for axis in axes_of(argument)),
                        dtype="int64" if "<" in argument else argument.partition(":")[2] or dtype,
                        positive=argument.startswith("+"),
                        below=extents.get(argument.partition("<")[2]),
                    )
                    for argument in function.arguments
                )


def draw_case(rng: random.Random, steps: tuple[str, ...]) -> Case:
    dtypes = [dtype for dtype in CATALOGUE[steps[0]].dtypes if all(dtype in CATALOGUE[step].dtypes for step in steps)]
    arguments = draw_arguments(rng, CATALOGUE[steps[0]], rng.choice(dtypes))
    return Case(steps, arguments, "F" if rng.random() < FORTRAN_SHARE else "C")


def draw_cases(seed: int) -> Iterator[Case]:
    """Each function once, then compositions. A case has its own generator, so a new function changes no other."""
    for name in CATALOGUE:
        yield draw_case(random.Random(f"{seed} {name}"), (name,))
    links = [name for name, function in CATALOGUE.items() if function.chains]
    ends = [name for name, function in CATALOGUE.items() if function.arguments == ("nm",) and not function.ranges]
    for index in range(COMPOSITIONS):
        rng = random.Random(f"{seed} {index}")
        yield draw_case(rng, (*rng.sample(links, rng.randint(1, 3)), rng.choice(ends)))
