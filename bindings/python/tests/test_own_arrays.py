"""Arrays that a function makes or captures: they are constants until a traced value is written to them."""

import functools
import math
import sys
import types
from math import atan2

import jitfuse
import numpy
import numpy as np
import pytest
from agreement import assert_agrees, assert_same, normal
from numpy import ndarray, zeros

MAKERS = {
    "zeros": lambda: np.zeros((3, 4)),
    "ones": lambda: np.ones((3, 4), dtype=np.float32),
    "full": lambda: np.full((3, 4), 7, np.int32),
    "eye": lambda: np.eye(3, 4),
    "arange": lambda: np.arange(12.0).reshape(3, 4),
    "linspace": lambda: np.linspace(0, 1, 12).reshape(4, 3).T,
    "array": lambda: np.array([[1.0, 2, 3, 4]] * 3),
    "asarray": lambda: np.asarray([[1.0, 2, 3, 4]] * 3),
    "arithmetic": lambda: 2 * np.cos(np.ones((3, 4))) - 1,
    "mgrid": lambda: np.mgrid[0:3, 0:4][1],
    "meshgrid": lambda: np.meshgrid(np.arange(4.0), np.arange(3.0))[0],
    "fromfunction": lambda: np.fromfunction(lambda i, j: i * j, (3, 4)),
    "like": lambda: np.zeros_like(np.eye(3, 4)),
    "fortran": lambda: np.ones((3, 4), order="F"),
    "seeded": lambda: np.random.default_rng(1).normal(size=(3, 4)),
    "full name": lambda: numpy.zeros((3, 4)),
    "imported name": lambda: zeros((3, 4)),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_new_array_can_be_filled(name):
    make = MAKERS[name]

    def fill(x):
        z = make()
        z[0, 0] = 5
        z[1] = x
        z[2, 1] = x[0]
        z[:, 3] *= 2
        return z

    assert_agrees(fill, normal(4))


def test_empty_arrays_and_local_imports():
    def fill(x):
        import numpy as xp
        from numpy import empty

        a, b, c = xp.empty(3), empty(3, xp.float32), ndarray((3,), dtype=x.dtype)
        a[:], b[:], c[:] = x, x + 1, x + 2
        return a, b, c, isinstance(a, ndarray), b.dtype == xp.float32

    assert_agrees(fill, normal(3))


def test_random_numbers_need_a_seed_in_a_copy_too():
    assert_agrees(lambda x: padded(x) + np.random.RandomState(1).rand(5), normal(3))
    for draw in lambda: np.random.rand(5), lambda: np.random.default_rng().random(5):
        with pytest.raises(TypeError, match="random"):
            jitfuse.jit(lambda x, draw=draw: padded(x) + draw())(normal(3))


def test_views_made_before_the_first_traced_write_see_it():
    def fill(x):
        z = np.zeros((3, 4))
        row, flat, turned, copied = z[1], z.reshape(-1), z.T[::-1], z.copy()
        halves = np.split(z, 2, axis=1)
        row += x
        turned[0] -= 1
        halves[0][2] = x[:2]
        return z, row + 0, flat + 0, turned + 0, copied, halves[1] + 0

    assert_agrees(fill, normal(4))


def test_arrays_that_no_traced_value_reaches_stay_constants():
    def fill(x):
        shape, order, weights = np.array([2, 2]) + 1, np.arange(3)[::-1], np.linspace(0, 1, 3)
        z = np.zeros(shape)
        for i in order:
            if weights[i] > 0 and weights.any():
                z[i, order] = x * float(weights[i]) + len(weights.tolist())
        return z

    assert_agrees(fill, normal(3))


def test_attributes_that_write():
    def fill(x):
        z, c = np.arange(9.0), np.zeros(3, complex)
        early = z[:4]
        z.shape = 3, 3
        z.flat[::4] = x
        z.flat[1:4] = x[:2]
        z[2, :2] = [x[0], 1]
        c.real, c.imag = x, x * [x[1], 2, 3]
        return z, early + 0, c, z.flat[5], np.dot(z, x, np.empty(3)), z.T.astype(int, order="C").ravel()

    assert_agrees(fill, normal(3), ulps=4)


def test_in_place_operators_and_out():
    def total(x):
        a, b, c = np.zeros(3), np.ones(3), np.zeros(3)
        a += x
        np.multiply(b, x, out=b)
        np.add(x, 1, c)
        return a, b, c

    assert_agrees(total, normal(3))


def test_arrays_from_traced_values():
    def build(x):
        c, s = x[0], x[1]
        matrix = np.array([[c, -s], [s, 1]])
        whole = np.asarray(x)
        return (
            *(matrix, np.array(x, np.float32), np.array([x, 2 * x], ndmin=3), whole + 0, np.float32(c), np.int64(x)),
            *(np.full(2, c), np.linspace(c, s, 5), np.linspace(0, x, 4, endpoint=False), np.sum([c, s])),
            np.ascontiguousarray(matrix.T),
        )

    assert_agrees(build, normal(3))


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x: np.asarray(x), lambda x: np.array(x), lambda x: np.asarray(x, np.float32), lambda x: np.diag(x, 1)),
        *(lambda x: np.ascontiguousarray(x), lambda x: np.ascontiguousarray(x.T), lambda x: np.asfortranarray(x)),
    ],
)
def test_a_result_shares_the_arguments_memory_where_numpys_does(function):
    x = normal(3, 4)
    ours, numpys = jitfuse.jit(function)(x), function(x)
    assert_same(ours, numpys)
    assert np.shares_memory(ours, x) == np.shares_memory(numpys, x)


def test_a_contiguous_array_is_a_copy_only_where_numpys_is():
    def double(x):
        own = x + 0
        for array in x, x[::-1], own, own[::2], own[1:]:
            np.ascontiguousarray(array)[0] *= 2
        return own

    jitted = jitfuse.jit(double)
    for step in 1, 2:
        ours, numpys = normal(8)[::step][:4], normal(8)[::step][:4]
        assert_same((jitted(ours), ours), (double(numpys), numpys))


def test_builtin_max_and_min():
    assert_agrees(lambda x: (max(x[0], x[1]), min(x[0], x[1], x[2]), max(x), max(2, 3) * x), normal(3))
    assert_agrees(lambda x: (max(x[0], x[1]), max(x[1], x[0])), np.array([np.nan, 1.0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_taken_from_an_array(dtype):
    def scale(x):
        norm = math.sqrt((x * x).sum())
        angle = atan2(x[0], 2) + float(x[1]) ** 2
        return (
            x / norm * x.max().item(),
            np.cos(angle) * x,
            angle,
            float(x[2]),
            max(norm, 9.0),
            float("2"),
            x.astype(float),
        )

    assert_agrees(scale, normal(3, dtype=dtype), ulps=8)


def test_math_raises_as_it_does_without_jit():
    jitted = jitfuse.jit(lambda x: x * (math.log(x[0]) + math.exp(x[1]) + 1 / float(x[2])))
    for x, error in ([0.0, 1, 1], ValueError), ([-1.0, 1, 1], ValueError), ([1.0, 999, 1], OverflowError):
        with pytest.raises(error):
            jitted(np.array(x))
    with pytest.raises(ZeroDivisionError):
        jitted(np.array([1.0, 1, 0]))
    with pytest.raises(TypeError, match="cannot branch"):
        jitfuse.jit(lambda x: x if float(x[0]) > 0 else -x)(normal(3))


def test_math_of_a_loops_index_leaves_the_loop_rolled():
    def drive(x):
        for t in range(500):
            x = 0.5 * x + math.sin(0.1 * t) * math.exp(-float(t) / 99)
        return x

    jitted = jitfuse.jit(drive)
    assert_agrees(drive, normal(3), ulps=1000, jitted=jitted)
    assert jitted.dump("graph").count("sin(") in range(1, 30)


def padded(x):
    z = np.zeros(len(x) + 2)
    z[1:-1] = x
    return z


def doubled(function):
    @functools.wraps(function)
    def wrapper(x):
        return 2 * function(x)

    return wrapper


class Grid:
    def __init__(self):
        self.table = np.arange(10.0)

    def pad(self, x):
        return padded(x)

    def __call__(self, x):
        return self.pad(x) + self.table[(x > 0).sum()]


class Smoother(Grid):
    def __init__(self, n):
        super().__init__()
        self.state, self.history = np.zeros(n), []

    @staticmethod
    def widen(x):
        return padded(x)

    @classmethod
    def of(cls, x):
        return cls(len(x))

    def run(self, x, steps):
        for _ in range(steps):
            self.state[1:] += x[1:]
            self.state = self.state / 2
        self.history.append(self.state)
        return self.history[0] * isinstance(self, Smoother)


STAGES, TABLES = [padded, Grid()], {"first": (np.arange(4.0),), "named": types.SimpleNamespace(table=np.ones(4))}
library = types.ModuleType("library")
exec("import numpy\ndef pad(x):\n z = numpy.ones(9)\n z[:3] = x\n return z", vars(library))
grid, jitted_helper, decorated, bound = Grid(), jitfuse.jit(padded), doubled(padded), functools.partial(padded)


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x: padded(x), lambda x: library.pad(x), lambda x: grid.pad(x), lambda x: grid(x), grid, grid.pad),
        *(lambda x: jitted_helper(x), lambda x: decorated(x), lambda x: bound(x), lambda x, pad=padded: pad(x)),
        *(lambda x: Smoother.widen(x), lambda x: Smoother(3).run(x, 2), lambda x: Smoother.of(x).run(x, 300)),
        lambda x: [stage(x) for stage in STAGES],
        lambda x: TABLES["first"][0][x.argmax()] + TABLES["named"].table[x.argmin()],
    ],
)
def test_helpers_however_they_are_reached(function):
    assert_agrees(function, normal(3))


TABLE, SCALE = np.arange(10.0), 1.0


def test_a_captured_table_is_indexed_and_watched(monkeypatch):
    enclosed = np.arange(20).reshape(10, 2)

    def look_up(i):
        return TABLE[i] * SCALE, enclosed[i, 1], enclosed[i[0]], TABLE.take(i)

    jitted, i = jitfuse.jit(look_up), np.array([3, -1, 0])
    assert_same(jitted(i), look_up(i))
    assert_same(jitted(i[:2]), look_up(i[:2]))
    assert jitted.counter("traces") == 1
    enclosed[3] = -1
    assert_same(jitted(i), look_up(i))
    for name, new in ("TABLE", -TABLE), ("SCALE", 3.0):
        monkeypatch.setattr(sys.modules[__name__], name, new)
        assert_same(jitted(i), look_up(i))
    with pytest.raises(IndexError):
        jitted(np.array([10]))


calls = 0


def counting(x):
    global calls
    calls += 1
    return padded(x)


def writing_to_table(x):
    TABLE[:3] = x
    return x


def asking_for_type(x):
    z = padded(x) if len(x) else x
    y = np.ones(2)
    return z if type(y) is np.ndarray else -z


def growing(x):
    STAGES.append(None)
    return padded(x)


def lending(x):
    z = np.zeros(3)
    memory = z.data
    z[:] = x
    return x * memory[0]


@pytest.mark.parametrize(
    "function", [counting, lambda x: padded(counting(x)), writing_to_table, asking_for_type, growing, lending]
)
def test_what_a_copy_would_get_wrong_is_refused(function):
    with pytest.raises(TypeError):
        jitfuse.jit(function)(normal(3))
    assert (calls, len(STAGES)) == (0, 2)
    assert_same(TABLE, np.arange(10.0))
    assert np is numpy and zeros is numpy.zeros
