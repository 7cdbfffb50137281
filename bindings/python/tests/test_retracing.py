"""A trace is never stale, and is made again only when it must be."""

import argparse
import array
import collections
import configparser
import contextvars
import copy
import ctypes
import dataclasses
import functools
import math
import operator
import os
import threading
import types
import weakref

import jitfuse
import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
import scipy.sparse
from agreement import assert_agrees, assert_same, normal

SCALE = 2.0
X = normal(9, dtype=np.float32)


def count_traces(function, calls):
    jitted = jitfuse.jit(function)
    for args in calls:
        assert_agrees(function, *args, jitted=jitted, ulps=4)
    return jitted.counter("traces")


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


def test_bools_strings_and_huge_ints_are_static():
    values = [1, 2, True, False, 1, np.int64(1), np.int64(1), np.float32(1), 10**10, 10**10]
    assert count_traces(lambda x, n: x * n, [(X, n) for n in values]) == 6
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


def set_item(key):
    return lambda holder: operator.setitem(holder, key, 5)


def set_scale(holder):
    holder.scale = 5.0


def with_scale(holder):
    holder.scale = 2.0
    return holder


def parse_config():
    parser = configparser.ConfigParser()
    parser.read_string("[model]\nscale = 2")
    return parser


KEPT = Settings()
HOLDERS = {
    "masked elements": (lambda: np.ma.array([1.0, 1.0], mask=[0, 1]), lambda h: h.sum(), set_item(0)),
    "mask": (lambda: np.ma.array([1.0, 1.0], mask=[0, 1]), lambda h: h.sum(), lambda h: h.mask.fill(False)),
    "record": (lambda: np.ones(1, [("gain", float)])[0], lambda h: h["gain"], set_item("gain")),
    "padded records": (lambda: np.ones(2, np.dtype("u1,f8", align=True)), lambda h: h["f1"][0], set_item("f1")),
    "strings": (lambda: np.array(["2" * 20], "T"), lambda h: float(h[0]), set_item(0)),
    "objects": (lambda: np.array([Settings()]), lambda h: h[0].scale, lambda h: set_scale(h[0])),
    "ChainMap": (lambda: collections.ChainMap({"gain": 1}), lambda h: h["gain"], set_item("gain")),
    "UserDict": (lambda: collections.UserDict(gain=1), lambda h: h["gain"], set_item("gain")),
    "OrderedDict": (
        lambda: collections.OrderedDict(a=1, b=2),
        lambda h: next(iter(h.values())),
        lambda h: h.move_to_end("a"),
    ),
    "view of a dict": (lambda: (d := {"a": 1}, d.values()), lambda h: sum(h[1]), lambda h: h[0].update(a=5)),
    "array.array": (lambda: array.array("d", [1]), sum, lambda h: h.append(5)),
    "ctypes": (lambda: ctypes.c_double(1), lambda h: h.value, lambda h: setattr(h, "value", 5)),
    "thread-local": (lambda: with_scale(threading.local()), lambda h: h.scale, set_scale),
    "ContextVar": (lambda: contextvars.ContextVar("gain", default=1), lambda h: h.get(), lambda h: h.set(5)),
    "weak reference": (lambda: weakref.ref(KEPT), lambda h: h().scale, lambda h: setattr(h(), "scale", h().scale + 1)),
    "argparse": (lambda: argparse.Namespace(scale=2), lambda h: h.scale, set_scale),
    "configparser": (parse_config, lambda h: h.getfloat("model", "scale"), lambda h: h.set("model", "scale", "5")),
    "computed name": (Settings, lambda h: getattr(h, "ELACS"[::-1].lower()), set_scale),
    "computed name of a slot": (Slotted, lambda h: getattr(h, "SCALE".lower()), set_scale),
    "computed name in a module": (
        lambda: with_scale(types.ModuleType("settings")),
        lambda h: getattr(h, "SCALE".lower()),
        set_scale,
    ),
    "attrgetter": (Settings, lambda h: operator.attrgetter("SCALE".lower())(h), set_scale),
    "vars": (Settings, lambda h: sum(vars(h).values()), set_scale),
    "__dict__": (Settings, lambda h: sum(h.__dict__.values()), set_scale),
    "astuple": (Slotted, lambda h: dataclasses.astuple(h)[0], set_scale),
    "copy": (Settings, lambda h: copy.deepcopy(h).scale, set_scale),
    "new attribute": (types.SimpleNamespace, lambda h: getattr(h, "scale", 1), set_scale),
    "cached object": (lambda: functools.cache(lambda: Settings()), lambda h: h().scale, lambda h: set_scale(h())),
    "cleared cache": (
        lambda: functools.lru_cache(iter([2, 5]).__next__),
        lambda h: h(),
        lambda h: (h.cache_clear(), h()),
    ),
    "column": (lambda: pd.DataFrame({"w": [1.0, 2.0]}), lambda h: h["w"].to_numpy()[0], set_item("w")),
    "cell": (lambda: pd.DataFrame({"w": [1.0, 2.0]}), lambda h: h.w.sum(), lambda h: set_item((0, "w"))(h.loc)),
    "index": (lambda: pd.DataFrame({"w": [1.0]}), lambda h: h.index[0], lambda h: setattr(h, "index", [5])),
    "format": (Settings, lambda h: float("{0.scale}".format(h)), set_scale),  # noqa: UP030, UP032
    "Series": (lambda: pd.Series({"a": 1.0, "b": 2.0}), lambda h: h["b"], set_item("b")),
    "sparse matrix": (lambda: scipy.sparse.csr_array(np.eye(2)), lambda h: h.toarray().sum(), set_item((0, 0))),
    "spline": (
        lambda: scipy.interpolate.CubicSpline([0, 1, 2], [1, 2, 4]),
        lambda h: h(0.5),
        lambda h: h.c.fill(5),
    ),
}


@pytest.mark.parametrize("name", HOLDERS)
def test_whatever_holds_a_value_is_watched(name):
    make, read, change = HOLDERS[name]
    holder = make()

    def function(x):
        return x * read(holder)

    assert count_traces(function, [(X,)] * 3) == 1
    assert_follows(function, lambda: change(holder))


def test_the_environment_is_watched(monkeypatch):
    assert_follows(lambda x: x * float(os.getenv("JITFUSE_GAIN", 1)), lambda: monkeypatch.setenv("JITFUSE_GAIN", "5"))


def test_what_the_function_does_not_read_may_change():
    settings = Settings()
    settings.step, settings.activation = 0, "tanh"
    jitted = jitfuse.jit(lambda x: getattr(np, settings.activation)(x) * settings.scale)
    for settings.step in range(3):
        jitted(X)
        np.random.rand()
    assert jitted.counter("traces") == 1


def with_own_array(x, rate):
    y = np.zeros(3)
    y[:] = x
    return rate * y + rate * np.arange(3) + np.multiply(rate, y)


@pytest.mark.parametrize("function", [with_own_array, lambda x, rate: rate * (x * 1j) + np.add(rate, x * 1j)])
def test_a_float_on_the_left_of_any_array_needs_no_new_trace(function):
    jitted = jitfuse.jit(function)
    for rate in 0.5, 2.0, 3.0:
        np.testing.assert_array_equal(jitted(np.ones(3), rate), function(np.ones(3), rate), strict=True)
    assert jitted.counter("traces") == 1


@pytest.mark.parametrize("scale", [lambda a, b: a * b, lambda a, b: b * a])
def test_a_float_times_a_constant_array_may_decide_a_branch(scale):
    jitted = jitfuse.jit(lambda x, rate: x if scale(rate, np.arange(3))[-1] > 1 else -x)
    assert [jitted(np.ones(1), rate)[0] for rate in (0.1, 2.0, 0.2)] == [-1, 1, -1]


@pytest.mark.parametrize("kind", [complex, np.complex64, np.complex128])
def test_equal_complex_numbers_share_a_trace(kind):
    jitted = jitfuse.jit(lambda x, z: x * z)
    for imag in 1, 1, 2, 1:
        assert jitted(np.ones(1), kind(imag * 1j)) == imag * 1j
    assert jitted.counter("traces") == 2


@pytest.mark.parametrize("kind", [float, np.float32])
def test_the_sign_of_a_zero_key_is_seen(kind):
    def signed(table):
        return [np.copysign(x, key) for key, x in table.items()]

    jitted = jitfuse.jit(signed)
    for zero in 0.0, -0.0, 0.0:
        np.testing.assert_array_equal(jitted({kind(zero): X}), signed({kind(zero): X}))
