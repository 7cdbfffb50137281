"""A trace is never stale, and is made again only when it must be."""

import dataclasses
import functools
import math
import types

import jitfuse
import numpy as np
import pytest
from agreement import assert_agrees, assert_same, normal

SCALE = 2.0
X = normal(9, dtype=np.float32)


def count_traces(function, calls):
    traces = []

    @jitfuse.jit
    def jitted(*args):
        traces.append(None)
        return function(*args)

    for args in calls:
        assert_agrees(function, *args, jitted=jitted, ulps=4)
    return len(traces)


def test_new_sizes_and_floats_neither_trace_nor_compile():
    def function(x, rate):
        return np.diff(x) * (1 - rate) / np.sqrt(rate) + 2**rate

    jitted = jitfuse.jit(function)
    jitted(normal(100), 0.5)
    before = jitfuse.counter("kernels_compiled")
    assert count_traces(function, [(normal(n), rate) for n, rate in [(100, 0.5), (37, 0.999), (5000, 1.0)]]) == 1
    assert jitfuse.counter("kernels_compiled") == before


@pytest.mark.parametrize("read", [len, np.size, lambda x: x.shape[0], lambda x: (x + 1)[1:].size, lambda x: len([*x])])
def test_reading_a_shape_pins_it(read):
    assert count_traces(lambda x: x / read(x), [(normal(n),) for n in (5, 6, 5, 6)]) == 2


def test_reading_one_shape_leaves_the_others_free():
    assert count_traces(lambda x, y: x / len(y), [(normal(n), X) for n in (5, 6, 7)]) == 1


def test_ints_bools_and_strings_are_static():
    values = [1, 2, True, False, 1, np.int64(1), np.int64(1), np.float32(1), 10**10, 10**10]
    assert count_traces(lambda x, n: x * n, [(X, n) for n in values]) == 7
    assert count_traces(lambda x, name: getattr(np, name)(x), [(X, name) for name in ("sin", "cos", "sin")]) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: x if a > 1 else -x,
        lambda x, a: x if a - 0.5 else -x,
        lambda x, a: x if np.sqrt(a) > 1 else -x,
        lambda x, a: x * math.sqrt(a),
        lambda x, a: x * max(a, 1),
        lambda x, a: x[: int(a)],
        lambda x, a: x * np.float32(a),
        lambda x, a: x * np.linspace(0, a, 9),
        lambda x, a: x * a.is_integer(),
        lambda x, a: x * {0.5: 1, 2.0: 7}[a],
        lambda x, a: x[:2] * np.array([a, 1]),
    ],
)
def test_reading_a_float_pins_it(function):
    assert count_traces(function, [(X, a) for a in (0.5, 2.0, 0.5, 2.0)]) == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: (x * a, a * x, a - 1, np.exp(a), x * np.exp(a), -a),
        lambda x, a: X * a + x,
        lambda x, a: (np.where(x > a, a, x), np.clip(x, -a, a), np.full_like(x, a)),
        lambda x, a: x + isinstance(a, float),
    ],
)
@pytest.mark.parametrize("kind", [float, np.float32])
def test_arithmetic_leaves_a_float_free(function, kind):
    assert count_traces(function, [(X, kind(a)) for a in (0.5, 2.0, -0.0)]) == 1


@dataclasses.dataclass
class Settings:
    scale: float = 2.0

    @property
    def doubled(self):
        return self.scale * 2

    def __call__(self, x):
        return x * self.scale

    @jitfuse.jit
    def method(self, x):
        return x * self.scale


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 2.0


def scale_by_global(x):
    return x * SCALE


def assert_follows(function, change, *args):
    jitted = jitfuse.jit(function)
    before = jitted(X, *args)
    change()
    assert_agrees(function, X, *args, jitted=jitted)
    assert not np.array_equal(before, function(X, *args))


@pytest.mark.parametrize(
    "function",
    [
        scale_by_global,
        lambda x: scale_by_global(x),
        lambda x: sum([x * SCALE for _ in range(2)]),
        functools.partial(lambda x, f: f(x), f=jitfuse.jit(scale_by_global)),
    ],
)
def test_a_global_is_watched(function, monkeypatch):
    assert_follows(function, lambda: monkeypatch.setitem(globals(), "SCALE", 3.0))


def test_a_shadowed_builtin_is_watched(monkeypatch):
    assert_follows(lambda x: abs(x), lambda: monkeypatch.setitem(globals(), "abs", np.negative))


def test_a_closure_is_watched():
    scale = 0.0

    def change():
        nonlocal scale
        scale = -0.0

    assert_follows(lambda x: np.copysign(x, scale), change)


@pytest.mark.parametrize("make", [Settings, Slotted, types.SimpleNamespace, lambda: types.ModuleType("settings")])
def test_an_attribute_is_watched(make):
    holder = make()
    holder.scale = 2.0
    assert_follows(lambda x: x * holder.scale, lambda: setattr(holder, "scale", 3.0))
    assert_follows(lambda x, given: x * given.scale, lambda: setattr(holder, "scale", 4.0), holder)
    assert_follows(lambda x, name: x * getattr(holder, name), lambda: setattr(holder, "scale", 5.0), "scale")


def test_properties_methods_and_classes_are_watched():
    class Base:
        offset = 1

    class Derived(Base):
        pass

    settings, derived = Settings(), Derived()
    assert_follows(lambda x: x * settings.doubled, lambda: setattr(settings, "scale", 3.0))
    assert_follows(settings, lambda: setattr(settings, "scale", 4.0))
    for holder, offset in (Base, 2), (Derived, 3), (derived, 4):
        assert_follows(lambda x: x + derived.offset, functools.partial(setattr, holder, "offset", offset))
    for scale in 5.0, 6.0:
        settings.scale = scale
        assert_same(settings.method(X), X * scale)


def test_containers_and_arrays_are_watched():
    table, array = {"terms": [1.0]}, normal(18)[::2]
    assert_follows(lambda x: x * sum(table["terms"]), lambda: table["terms"].append(2.0))
    assert_follows(lambda x: x * sum(table["terms"]), lambda: table.update(terms=[5.0]))
    assert_follows(lambda x: x * array, lambda: array.fill(3))
    assert_follows(lambda x, weights=array: x * weights.sum(), lambda: array.fill(4))
