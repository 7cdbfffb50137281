"""Random programs whose sizes depend on data, against NumPy. Every value is a list of small whole numbers."""

import random

import jitfuse
import numpy as np
import pytest
from numpy.testing import assert_array_equal

BODIES = """
def odd(a, b):
  return take(a, nonzero((a + sum(b)) % 2 == 1)[0])
def both(a, b):
  return concat(a, b)
def turn(i, total, a):
  return total + sum(take(a, nonzero(a > i)[0]))
"""

# An operation in .jit text, and in NumPy.
OPERATIONS = [
    ("({a} * 3 + size({b})) % 7", lambda a, b: (a * 3 + b.size) % 7),
    ("({a} + sum({b})) % 5", lambda a, b: (a + b.sum()) % 5),
    ("take({a}, nonzero({a} > 1)[0])", lambda a, b: a[a > 1]),
    ("arange(stop=sum({a}) % 9)", lambda a, b: np.arange(a.sum() % 9)),
    ("arange(stop=size({a}) + 1)", lambda a, b: np.arange(a.size + 1)),
    ("{a}[:sum({b}) % 6]", lambda a, b: a[: b.sum() % 6]),
    ("sort(concat({a}, {b}))", lambda a, b: np.sort(np.concat([a, b]))),
    ("if_(odd, both, sum({b}) % 2 == 0, {a}, {b})", lambda a, b: np.concat([a, b]) if b.sum() % 2 else a[a % 2 == 1]),
    (
        "concat(loop(turn, size({b}) % 3, size({a}), {a})[None], {a})",
        lambda a, b: np.r_[a.size + sum(a[a > i].sum() for i in range(b.size % 3)), a],
    ),
]


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(tmp_path, seed):
    draw = random.Random(seed)
    steps = [(draw.choice(OPERATIONS), draw.randrange(i // 2, i), draw.randrange(i)) for i in range(2, 10)]
    lines = [f"  v{2 + i} = " + text.format(a=f"v{a}", b=f"v{b}") for i, ((text, _), a, b) in enumerate(steps)]
    results = [9, draw.randrange(10), draw.randrange(10)]
    ending = "  return " + ", ".join(f"v{i}" for i in results)
    (tmp_path / "f.jit").write_text("\n".join([BODIES, "def f(v0: i64[N], v1: i64[4]):", *lines, ending]))
    program = jitfuse.load(tmp_path / "f.jit", fuse=seed % 4 > 0)
    for size in (6, 0, 6):
        values = [np.array(draw.choices(range(5), k=count), np.int64) for count in (size, 4)]
        for (_, function), a, b in steps:
            values.append(function(values[a], values[b]))
        for result, i in zip(program(*values[:2]), results, strict=True):
            assert_array_equal(result, values[i], strict=True)
