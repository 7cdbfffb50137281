"""Generates graphs, as .jit text, on which the scheduler has something to choose."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

CHEAP = ["{} * 0.5 + 1.0", "abs({})", "{} - 2.0", "maximum({}, 0.0)"]
COSTLY = ["tanh({})", "sigmoid({})", "sqrt(abs({}))", "exp({} * 0.1)"]


@dataclass
class Graph:
    dtype: str
    inputs: dict[str, list[int]]
    lines: list[str]

    def text(self) -> str:
        parameters = ", ".join(f"{name}: {self.dtype}{shape}" for name, shape in self.inputs.items())
        return f"def f({parameters}):\n" + "".join(f"    {line}\n" for line in self.lines)


def draw_shape(random: Random, rank: int, least: int = 2) -> list[int]:
    """From 30 thousand to 4 million elements. One axis takes what short, odd and power-of-two axes leave."""
    elements = 2 ** random.uniform(15, 22)
    shape: list[int] = []
    for _ in range(rank - 1):
        kinds = [random.randint(2, 4), random.randint(5, 17), random.randint(18, 700), 2 ** random.randint(4, 10)]
        shape.append(max(least, min(random.choice(kinds), int(elements / math.prod(shape) / 8))))
    shape.insert(random.choice([0, random.randrange(rank)]), max(least, int(elements / math.prod(shape))))
    return shape


def work(random: Random, operand: str) -> str:
    return "(" + random.choice(random.choice([CHEAP, COSTLY])).format(operand) + ")"


def broadcast(random: Random, dtype: str) -> Graph:
    shape = draw_shape(random, random.randint(2, 3))
    ignored = random.randrange(len(shape))
    small = [1 if axis == ignored else size for axis, size in enumerate(shape)]
    return Graph(dtype, {"x": shape, "s": small}, [f"return {work(random, 'x')} * {work(random, 's')}"])


def reduction(random: Random, dtype: str) -> Graph:
    shape = draw_shape(random, random.randint(2, 4))
    axes = sorted(random.sample(range(len(shape)), random.randint(1, len(shape) // 2)))
    return Graph(dtype, {"x": shape}, [f"return {random.choice(['sum', 'max'])}({work(random, 'x')}, axis={axes})"])


def normalization(random: Random, dtype: str) -> Graph:
    shape = draw_shape(random, random.randint(2, 4))
    axes = sorted(random.sample(range(len(shape)), random.randint(1, len(shape) // 2)))
    over = f"axis={axes}, keepdims=True"
    forms = [
        [f"d = x - mean(x, {over})", f"return d / sqrt(mean(d * d, {over}) + 0.1)"],
        [f"e = exp(x - max(x, {over}))", f"return e / sum(e, {over})"],
        [f"t = {work(random, 'x')}", f"return t - mean(t, {over})"],
    ]
    return Graph(dtype, {"x": shape}, random.choice(forms))


def transpose(random: Random, dtype: str) -> Graph:
    shape = draw_shape(random, random.randint(2, 3))
    order = list(range(len(shape)))
    while order == sorted(order):
        random.shuffle(order)
    moved = f"permute_dims({work(random, 'x')}, {order})"
    forms = [
        Graph(dtype, {"x": shape}, [f"return {moved}"]),
        Graph(dtype, {"x": shape, "y": shape}, [f"return {moved} * permute_dims(y, {order})"]),
        Graph(dtype, {"x": shape, "y": [shape[axis] for axis in order]}, [f"return {moved} + y"]),
    ]
    return random.choice(forms)


def stencil(random: Random, dtype: str) -> Graph:
    shape = draw_shape(random, random.randint(2, 3), least=6)
    lines = [f"t0 = {work(random, 'x')}"]
    for step in range(random.randint(1, 2)):
        axis = random.randrange(len(shape))
        taps = [f"t{step}[{':, ' * axis}{part}]" for part in (":-2", "1:-1", "2:")]
        lines.append(f"t{step + 1} = {taps[0]} + {taps[1]} * 2.0 + {taps[2]}")
    return Graph(dtype, {"x": shape}, [*lines, f"return t{len(lines) - 1}"])


def scan(random: Random, dtype: str) -> Graph:
    shape = draw_shape(random, random.randint(2, 3))
    return Graph(
        dtype, {"x": shape}, [f"return cumulative_sum({work(random, 'x')}, axis={random.randrange(len(shape))})"]
    )


def pairs(random: Random, dtype: str) -> Graph:
    depth, columns = random.choice([2, 3, random.randint(4, 70)]), int(2 ** random.uniform(2, 9))
    rows = max(8, int(2 ** random.uniform(17, 22) / depth / columns))
    return Graph(dtype, {"a": [rows, 1, depth], "b": [columns, depth]}, ["d = a - b", "return sum(d * d, axis=2)"])


def product(random: Random, dtype: str) -> Graph:
    rows, depth, columns = (int(2 ** random.uniform(low, 9)) for low in (1, 5, 3))
    if random.random() < 0.5:
        return Graph(dtype, {"x": [rows, depth], "w": [columns, depth]}, ["return x @ w.T"])
    return Graph(dtype, {"x": [rows, depth], "w": [depth, columns]}, [f"return {work(random, '(x @ w)')}"])


KINDS: list[Callable[[Random, str], Graph]] = [
    broadcast,
    reduction,
    normalization,
    transpose,
    stencil,
    scan,
    normalization,
    pairs,
    product,
]


def draw_graph(seed: int, index: int) -> Graph:
    random = Random(f"{seed} {index}")
    return KINDS[index % len(KINDS)](random, random.choice(["f32", "f32", "f64"]))
