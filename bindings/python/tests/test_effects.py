"""A function that does more than compute is refused, and one that only looks so is not."""

import collections
import copy
import cProfile
import dataclasses
import datetime
import enum
import functools
import gc
import io
import itertools
import logging
import queue
import random
import re
import sys
import time
import types
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor

import jitfuse
import numpy as np
import pytest
import scipy.signal
import scipy.stats
from agreement import assert_agrees, assert_same, normal
from numpy.random import rand

X = normal(3)
CALLS = 0
RNG, LEGACY, PYTHONS = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
COUNT, CYCLE, PAIRS = itertools.count(), itertools.cycle([1, 2]), enumerate([1, 2, 3, 4])
SQUARES, QUEUE = (n * n for n in itertools.count()), queue.Queue()
LINES = io.StringIO("a\nbb\n")
LOG = logging.getLogger(__name__)


def count_in_a_global(x):
    global CALLS
    CALLS += 1
    return x


def count_on_itself(x):
    count_on_itself.calls = getattr(count_on_itself, "calls", 0) + 1
    return x


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x + RNG.normal(), "random generator RNG"),
        (lambda x: x + RNG.spawn(1)[0].normal(), "random generator RNG"),
        (lambda x: x + LEGACY.randn(), "random generator LEGACY"),
        (lambda x: x + PYTHONS.random(), "random generator PYTHONS"),
        (lambda x: x + np.random.rand(), "random generator np.random"),
        (lambda x: x + rand(), "random generator rand"),
        (lambda x: x + random.gauss(), "random generator random"),
        (lambda x: x + scipy.stats.norm.rvs(), "random generator"),
        (lambda x: x + np.random.default_rng().normal(), "unseeded.*test_effects.py"),
        (lambda x: x + np.random.RandomState().rand(), "unseeded"),
        (lambda x, seed=None: x + np.random.RandomState(seed).rand(), "unseeded"),
        (lambda x: x + random.Random().random(), "unseeded"),
        (lambda x: x + uuid.uuid4().int % 7, "unseeded"),
        (lambda x: x + time.time(), "clock.*test_effects.py"),
        (lambda x: x + datetime.datetime.now().second, "clock"),
        (lambda x: x + len(np.fromfile(__file__, np.uint8)), "file"),
        (lambda x: x + np.datetime64("now").astype(int), "clock"),
        (lambda x: x + len(LINES.readline()), "file"),
        (lambda x: x + next(COUNT), "iterator COUNT"),
        (lambda x: x + next(CYCLE), "iterator CYCLE"),
        (lambda x: x + next(PAIRS)[1], "iterator PAIRS"),
        (lambda x: x + next(SQUARES), "generator SQUARES"),
        (lambda x: QUEUE.put(1) or x, "QUEUE"),
        (lambda x, calls=[]: calls.append(1) or x, "changes"),
        (lambda x: np.seterr(all="ignore") and x, "np.seterr"),
        (count_in_a_global, "changes CALLS"),
        (count_on_itself, "calls"),
    ],
)
def test_state_that_moves_is_refused(function, cause):
    jitted = jitfuse.jit(function)
    for _ in range(2):
        with pytest.raises(TypeError, match=cause):
            jitted(X)


def test_a_generator_argument_is_refused():
    with pytest.raises(TypeError, match="random generator rng"):
        jitfuse.jit(lambda x, rng: x + rng.normal())(X, RNG)


@dataclasses.dataclass(slots=True)
class Slotted:
    total: object = 0
    last: object = dataclasses.field(init=False, compare=False, repr=False)


def store_once(x, state):
    if state.total is None:
        state.total = x
    return x


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: types.SimpleNamespace(total=0), lambda x, s: setattr(s, "total", s.total + x)),
        (lambda: types.SimpleNamespace(total=None), store_once),
        (types.SimpleNamespace, lambda x, s: setattr(s, "last", x)),
        (Slotted, lambda x, s: setattr(s, "total", x)),
        (Slotted, lambda x, s: setattr(s, "last", x)),
        (collections.OrderedDict, lambda x, s: s.update(last=x)),
        (collections.deque, lambda x, s: s.append(x)),
        (lambda: {"u": 1}, lambda x, s: s.update(u=x)),
        (lambda: {"u": 1}, lambda x, s: s.pop("u")),
        (lambda: [[1]], lambda x, s: s[0].append(x)),
    ],
)
@pytest.mark.parametrize("is_captured", [False, True])
def test_a_refused_store_leaves_the_state_as_it_was(make, change, is_captured):
    state = make()
    with pytest.raises(TypeError, match=r"keeps a traced value|change"):
        if is_captured:
            jitfuse.jit(lambda x: (change(x, state), x)[1])(X)
        else:
            jitfuse.jit(lambda x, given: (change(x, given), x)[1])(X, state)
    if "pop" not in change.__code__.co_names:
        assert state == make()
    assert not hasattr(state, "last")


def test_a_write_to_a_captured_array_is_refused():
    ticks = np.zeros(1)
    with pytest.raises(TypeError, match="changes ticks"):
        jitfuse.jit(lambda x: x + np.add(ticks, 1, out=ticks))(X)


def test_reading_on_in_a_file_is_refused():
    with open(__file__) as file, pytest.raises(TypeError, match="position in the file"):
        jitfuse.jit(lambda x: x * len(next(file)))(X)


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


class Filter:
    def __init__(self):
        self.mode, self.gain, self.memo, self.created = Mode.FAST, None, {}, time.time()

    @functools.cached_property
    def taps(self):
        return np.hanning(5)[1:-1]

    def __call__(self, x, width):
        if self.gain is None:
            self.gain = np.random.default_rng().integers(2, 3)
        if width not in self.memo:
            self.memo[width] = np.arange(3) * width
        self.last_shape = x.shape
        return x * self.taps * self.gain + self.memo[width] if self.mode is Mode.FAST else x


@functools.lru_cache(maxsize=2)
def window(width):
    return np.exp(-np.arange(3) / width)


@functools.cache
def size_of_this_file():
    with open(__file__) as file:
        return len(file.read())


def talkative(x, width):
    print("tracing", x, f"{x.shape} {type(x).__name__}", type(x), file=sys.stderr)
    LOG.warning("x is %s", x)
    warnings.warn("old", DeprecationWarning, stacklevel=1)
    if not isinstance(x, np.ndarray):
        raise TypeError("not an array: " + str(type(x)))
    return x * width


def with_local_state(x, width):
    import fractions

    rng, terms, numbers = np.random.default_rng(3), {}, itertools.count()
    for name in re.split(r"\W", "a b"):
        terms[name] = x * next(numbers) + rng.normal(size=3) + random.Random(1).random()
    return sum(terms.values()) * float(fractions.Fraction(1, 3))


def on_a_pool(x, width):
    with ThreadPoolExecutor(2) as pool:
        return x * sum(pool.map(abs, [1, -2]))


@pytest.mark.filterwarnings("ignore:old")
@pytest.mark.parametrize(
    "function",
    [
        *(Filter(), talkative, with_local_state, on_a_pool),
        lambda x, width: x * window(width) + window(3) + window(4) * window(5),
        lambda x, width: x * np.random.RandomState(len(x)).rand() + copy.deepcopy(RNG).normal(),
        lambda x, width: x * size_of_this_file(),
        lambda x, width: x * scipy.signal.get_window("hann", 3) * scipy.stats.norm.pdf(0.5),
        lambda x, width: x * scipy.stats.norm.rvs(random_state=1),
    ],
)
def test_a_function_that_only_sets_up_or_talks_is_traced(function):
    jitted = jitfuse.jit(function)
    for width in 1.5, 2.5:
        first = jitted(X, width)
        traces = jitted.counter("traces")
        assert_same(jitted(X, width), first)
        assert jitted.counter("traces") == traces
        assert_same(first, function(X, width), ulps=4)


def test_a_first_call_may_differ_from_the_rest():
    state = {"is_first": True}

    @jitfuse.jit
    def function(x):
        was_first, state["is_first"] = state["is_first"], False
        return x * was_first

    assert_same([function(X), function(X)], [X, X * 0])
    state["is_first"] = True
    assert_same([function(X), function(X)], [X, X * 0])


def test_a_function_that_seeds_a_generator_does_so_each_time():
    def function(x):
        np.random.seed(1)
        return x + np.random.rand()

    jitted = jitfuse.jit(function)
    draws = [(call(X), np.random.rand()) for call in (function, jitted, jitted)]
    assert_same(draws[1:], draws[:1] * 2)


def test_a_profiler_goes_on_after_a_trace():
    with cProfile.Profile() as profile:
        assert_agrees(lambda x: x + 1, X)
        assert sys.getprofile() is profile or sys.version_info >= (3, 12)
    assert sys.getprofile() is None


def test_what_the_garbage_collector_runs_is_not_the_functions_doing():
    class Timed:
        def __del__(self):
            times.append(time.perf_counter())

    def double(x):
        gc.collect()
        return x * 2

    times, garbage = [], Timed()
    garbage.itself = garbage
    gc.callbacks.append(callback := lambda phase, info: times.append(time.perf_counter()))
    try:
        del garbage
        assert jitfuse.jit(double)(np.ones(3)).tolist() == [2, 2, 2]
    finally:
        gc.callbacks.remove(callback)
    assert len(times) >= 3
