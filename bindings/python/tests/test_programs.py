"""Random programs with views, writes, aliases and loops agree with NumPy, in their results and in their arguments.

The elements are integers, whose arithmetic wraps and so is exact in any order.
"""

import os
import random

import jitfuse
import numpy as np
import pytest
from agreement import assert_same

N = 19  # more iterations than are ever unrolled by choice
PROGRAMS = int(os.environ.get("EXAMPLES", 21))


class Writer:
    """a and b are N by N, v has N elements, and n is an int of at most N. Every index is from 0 to N - 1."""

    def __init__(self, seed):
        self.random, self.lines, self.indices = random.Random(seed), [], []

    def pick(self, *options):
        """Only the chosen function is called."""
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def index(self):
        if not self.indices or self.random.random() < 0.15:
            return self.pick(lambda: str(self.random.randrange(-N, N)), "n - 1")
        i, j = self.random.choice(self.indices), self.random.choice(self.indices)
        return self.pick(
            i, i, i, i, f"{i} - 1", f"{i} - {j}", f"-1 - {i}", f"({i} + 2) % {N}", f"{i} // 2", f"v[{i}] % {N}"
        )

    def matrix(self):
        return self.pick("a", "a", "b", "t", "a.T", "b[::-1]", "t[:, ::-1]", "a.T[::-1]")

    def row(self):
        matrix, index = self.matrix(), self.index()
        return self.pick("v", "u", "w", f"{matrix}[{index}]", f"{matrix}[:, {index}]", "v[::-1]")

    def scalar(self):
        return self.pick(
            "s",
            "3",
            self.index,
            lambda: f"{self.row()}[{self.index()}]",
            lambda: f"{self.matrix()}[{self.index()}, {self.index()}]",
            lambda: "({} @ {})".format(*self.pieces(2)),
            lambda: f"{self.pieces(1)[0]}.sum()",
        )

    def pieces(self, count):
        """Vectors of one length."""
        i = self.random.choice(self.indices or ["4"])
        cuts = self.pick(
            ["[:]"],
            ["[1:-1]", "[2:]", "[:-2]"],
            ["[1::2]", "[:-1:2]", "[:0:-2]"],
            [f"[:{i}]", f"[{N} - {i}:]", f"[:{i}][::-1]", f"[1:{i} + 1]"],
            [f"[{i} + 1:]", f"[{i}:-1]", f"[:{i}:-1]"],
            [f"[{i}:{i} + 3]"],
            [f"[max({i} - 2, 0):{i} + 2]"],
            [f"[v[{i}] % {N}:]"],
        )
        return [self.row() + self.random.choice(cuts) for _ in range(count)]

    def statement(self):
        assign, i = self.pick("=", "+=", "-=", "*="), self.random.choice(self.indices or ["5"])
        return self.pick(
            lambda: "{} {assign} {} + {} * {factor}".format(
                *self.pieces(3), assign=assign, factor=f"({self.scalar()})"
            ),
            lambda: "{} {assign} {}".format(*self.pieces(2), assign=assign),
            lambda: "np.subtract({}, {}, out={})".format(*self.pieces(3)),
            lambda: f"{self.row()}[{self.index()}] {assign} {self.scalar()}",
            lambda: f"{self.matrix()}[{self.index()}, {self.index()}] {assign} {self.scalar()} + 1",
            lambda: f"{self.matrix()}[{i}:, {i}:] -= np.outer({self.row()}[{i}:], {self.row()}[{i}:])",
            lambda: f"{self.row()}[{i}:] += {self.row()}[:{i}] @ {self.matrix()}[:{i}, {i}:]",
            lambda: f"{self.matrix()}[1:, :-1] {assign} {self.matrix()}[:-1, 1:] + 1",
            lambda: f"s = s * 3 + {self.scalar()}",
            lambda: f"u = {self.row()} + {self.row()}",
            lambda: f"u = {self.row()}",
            lambda: f"old = u; u = u * 2 + {self.row()}; old[{self.index()}] += 1",
            lambda: f"r = {self.pieces(1)[0]} * 2; r[:1] += 5; s += r[::-1][:2].sum()",
            lambda: f"{self.row()}[{self.row()} % 3 == 0] = {self.scalar()}",
            lambda: f"{self.matrix()}[{self.index()}, {self.row()} % 3 == 0] = {self.scalar()}",
            lambda: f"{self.matrix()}[[{self.index()}, 2], [3, {self.index()}]] {assign} {self.scalar()}",
            lambda: (
                f"{self.row()}[{self.pick('1::2', '::-2', '3:-4')}][{i} % 7] {assign} {self.row()}[-2::-2][{i} // 3]"
            ),
            lambda: f"np.add.at({self.row()}, {self.row()} % {N}, {self.scalar()})",
            self.pick("u, w = w, u", "a, b = b, a", "count += 1", "kept = u", "w = old"),
        )

    def block(self, depth):
        for _ in range(self.random.randint(1, 3)):
            indent, kind = "    " * depth, self.random.random()
            if kind < 0.1 and not self.indices:
                self.lines.append(f"{indent}for i, w in enumerate({self.matrix()}):")
                self.indices.append("i")
                self.block(depth + 1)
                self.indices.pop()
            elif kind < (0.7, 0.25, 0)[len(self.indices)] and depth < 4:
                name, outer = "ij"[len(self.indices)], self.random.choice(self.indices or ["1"])
                over = self.pick(
                    f"({N})", "(n)", f"({outer})", f"({outer} + 1, {N})", f"({N - 1}, {outer}, -1)", "(0, n, 2)"
                )
                self.lines.append(f"{indent}for {name} in {self.pick('range', 'range', 'backwards')}{over}:")
                self.indices.append(name)
                self.block(depth + 1)
                self.indices.pop()
            elif kind > 0.88 and self.indices and depth < 4:
                test = self.pick("> 6", "== 0", "!= n - 2", f"< {self.indices[0]}", "% 8 == 0")
                self.lines.append(f"{indent}if {self.indices[-1]} {test}:")
                self.lines.append(f"{indent}    {self.pick(self.statement, self.statement, 'continue', 'break')}")
            else:
                self.lines.append(indent + self.statement())

    def source(self):
        self.block(1)
        self.block(1)
        lines = [
            line.replace("backwards", "reversed(range")[:-1] + "):" if "backwards" in line else line
            for line in self.lines
        ]
        start = f"    t, u, w, s, count, i = a * 2, v + 1, np.zeros({N}, int), np.int64(0), 0, 0\n    old = kept = u"
        return "\n".join(
            ["def f(a, b, v, n):", start, *lines, "    return t, u, w, old, kept, v[0] * 0 + s + count + i"]
        )


LAYOUTS = [
    *[lambda m: (m[:N, :N].copy(), m[N:, N:].copy(), m[0, N:].copy())] * 4,
    lambda m: (m[:N, :N].copy("F"), m[N:, ::-2], m[0, N:]),
    lambda m: (m[:N, :N], m[:N, :N], m[N, N:]),
    lambda m: (m[:N, :N], m[3 : N + 3, 1 : N + 1].T, m[5, 2 : N + 2]),
]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_program(seed):
    source, namespace = Writer(seed).source(), {"np": np, "__name__": __name__}
    print(source)
    exec(source, namespace)
    function, layout = namespace["f"], LAYOUTS[seed % len(LAYOUTS)]
    jitted = jitfuse.jit(function, threads=1)
    for n in N, N - 1 - seed % N:
        outcomes = []
        for callee in function, jitted:
            memory = np.random.default_rng(n).integers(-9, 10, (2 * N, 2 * N))
            arguments = layout(memory)
            with np.errstate(all="ignore"):
                outcomes.append([*callee(*arguments, n), *arguments, memory])
        assert_same(*outcomes[::-1])
