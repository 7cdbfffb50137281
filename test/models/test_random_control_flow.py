"""Random nests of loops, branches and updates. The text of each is also Python, which NumPy runs."""

import random

import jitfuse
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def loop(body, count, a, b, w):
    for i in range(count):
        a, b = body(np.int64(i), a, b, w)
    return a, b


def update_slice(x, update, offset):
    return np.concatenate([x[:offset], update, x[offset + len(update) :]])


OPS = {
    "loop": loop,
    "if_": lambda then, otherwise, condition, *values: (then if condition else otherwise)(*values),
    "update_slice": update_slice,
    "dynamic_slice": lambda x, offset, sizes: x[offset : offset + sizes],
    "flip": np.flip,
    "sum": np.sum,
}
FORMULAS = [
    "{} + {}",
    "flip({}) - {}",
    "{} * 3 + sum({})",
    "update_slice({}, dynamic_slice({}, (i + 1) % 3, sizes=2), i % 3)",
    "update_slice({}, {}[1:2] + 1, i % 4)",
    "dynamic_slice({}, i * 0, sizes=4)",
]


def add_function(choose, functions, depth):
    """Each takes (i, a, b, w) and returns two values, so it can be a branch or a body."""
    values, lines = ["a", "b", "w"], []
    for line in range(choose(range(5))):
        kind, names = choose(range(4 if depth else 2)), [f"v{line}"]
        operands = [choose(values[-2:] + values) for _ in range(3)]
        if kind < 2:
            call = choose(FORMULAS).format(*operands)
        else:
            names.append(f"u{line}")
            bodies = ", ".join(add_function(choose, functions, depth - 1) for _ in range(kind - 1))
            condition = choose(["i % 2 == 0", f"sum({choose(values)}) % 2 == 0"])
            head = f"loop({bodies}, {choose(['i % 3', '2', '3'])}" if kind == 2 else f"if_({bodies}, {condition}, i"
            call = f"{head}, {', '.join(operands)})"
        lines.append(f"  {', '.join(names)} = {call}\n")
        values += names
    results = ", ".join(choose(values[-2:] * 2 + values) for _ in range(2))
    functions.append(f"def f{len(functions)}(i, a, b, w):\n{''.join(lines)}  return {results}\n")
    return f"f{len(functions) - 1}"


@pytest.mark.parametrize("seed", range(60))
def test_results_are_numpys(tmp_path, seed):
    functions = []
    body = add_function(random.Random(seed).choice, functions, 2)
    text = "".join(functions) + "def f(a%s, b%s, w%s):\n" + f"  return loop({body}, 3, a, b, w)\n"
    (tmp_path / "f.jit").write_text(text.replace("%s", ": i64[N]" if seed % 2 else ": i64[4]"))
    scope = dict(OPS)
    exec(text.replace("%s", ""), scope)
    inputs = np.random.default_rng(seed).integers(-99, 99, (3, 4))
    assert_array_equal(jitfuse.load(tmp_path / "f.jit")(*inputs), scope["f"](*inputs))
