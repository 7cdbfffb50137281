"""Writes to arguments have NumPy's meaning, whatever memory those share."""

import signal
import tracemalloc

import jitfuse
import numpy as np
import pytest
from agreement import assert_same, normal


def assert_writes_agree(function, make, jitted=None):
    """`make` gives an array and the arguments, which may be views of it."""
    (expected_base, expected_args), (base, args) = make(), make()
    expected = function(*expected_args)
    result = (jitted or jitfuse.jit(function))(*args)
    if expected is None:
        assert result is None
    else:
        assert_same(result, expected, ulps=8)
    assert_same([base, *args], [expected_base, *expected_args], ulps=8)


def statement(text):
    namespace = {"np": np, "__name__": __name__}
    exec(f"def f(a, b):\n    {text}", namespace)
    return namespace["f"]


STATEMENTS = [
    "a += b",
    "a[1:] = a[:-1] + b[1:]",
    "a[:-1] -= a[1:]; b[0] = a[2]",
    "a[1:-1, 1:-1] = 0.5 * (a[:-2, 1:-1] + b[2:, 1:-1]); return a.sum(0) + b[0]",
    "a[...] = a.T",
    "a.T[1][2:] = b[3, :2]",
    "a[::-1, 1::2] = b[:, :2]; b[::3] *= 2",
    "a[None, 2, ..., None] = 7",
    "a[[0, 2]] = b[[3, 1]]",
    "a[a > b] = 0; b[b[:, 0] > 0] = 1",
    "a[1, a[2] > 0] = 0; b[b[:, 0] > 0, 1:] = 1; a[::2, b[1] > 0] = 2",
    "np.multiply(a[0], b[1], out=a[3]); np.add(a, 1, b)",
    "np.matmul(a, b, out=a)",
    "old = a.copy(); a[:] = b; b[:] = old",
    "a[9:] = 1; a[-9:1] = 2; a[3:1] = 3",
    "x = a[0, 0]; a[0, 0] = 5; return x + b[0, 0]",
]
LAYOUTS = {
    "apart": lambda m: (m[:4, :4].copy(), m[4:, 4:].copy()),
    "fortran": lambda m: (m[:4, :4].copy("F"), m[4:, 4:].copy()),
    "interleaved": lambda m: (m[::2, ::2], m[1::2, ::-2]),
    "twice": lambda m: (m[:4, :4],) * 2,
    "shifted": lambda m: (m[:4, :4], m[1:5, 2:6]),
    "transposed": lambda m: (m[:4, :4], m[:4, :4].T),
    "rows": lambda m: (m.ravel()[:16].reshape(4, 4), m.ravel()[4:20].reshape(4, 4)),
}


@pytest.mark.parametrize("text", STATEMENTS)
def test_one_function_serves_every_layout_in_turn(text):
    function = statement(text)
    jitted = jitfuse.jit(function)
    for layout in (*LAYOUTS.values(), LAYOUTS["apart"]):
        assert_writes_agree(function, lambda: (m := np.round(8 * normal(8, 8)), layout(m)), jitted)  # noqa: B023


def test_a_write_needs_no_trace_for_other_sizes():
    function = statement("a[1:-1] = a[2:] + b[:-2]; a[-1] = 0")
    jitted = jitfuse.jit(function)
    for n in 9, 2, 40, 1:
        assert_writes_agree(function, lambda: (0, (normal(n), normal(n, seed=1))), jitted)  # noqa: B023
    assert jitted.counter("traces") == 1


def test_results_are_the_arguments_and_their_views():
    jitted = jitfuse.jit(statement("a += 1; t = b * 2; return a, a[1:].T, b.reshape(-1), t, t"))
    for _ in range(2):
        a, b = np.zeros((3, 2)), np.ones((3, 2))
        same, view, flat, first, second = jitted(a, b)
        assert same is a and first is second and flat.base is b
        view[...] = 5
        assert a.tolist() == [[1, 1], [5, 5], [5, 5]]
    assert jitfuse.jit(lambda x: x)(a) is a


def test_a_read_only_argument_raises_where_numpy_does():
    jitted = jitfuse.jit(statement("a += 1; b += 1"))
    a, b = np.zeros(3), np.zeros(3)
    jitted(a, b)
    b.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        jitted(a, b)
    assert a.tolist() == [2, 2, 2] and b.tolist() == [1, 1, 1]


def test_sizes_that_do_not_fit_stop_where_numpy_does():
    jitted = jitfuse.jit(statement("a += 1; a += b"))
    jitted(np.zeros(3), np.zeros(3))
    with pytest.raises(ValueError):
        jitted(a := np.zeros(3), np.zeros(4))
    assert a.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("text", "fine", "bad", "error"),
    [
        ("for i in range(b): a[i] = a[i + 1] + 1", 99, 100, IndexError),
        ("for i in range(100): a[i] += 1 / (b - i)", 100, 70, ZeroDivisionError),
        ("k = np.zeros_like(a, 'i1'); k[0] = b[0]; a += k", np.array([-128]), np.array([128]), OverflowError),
        ("a += 1; assert b < 5", 4, 5, AssertionError),
        ("a += 1; a += a[a < b].max()", 9.0, 0.0, ValueError),
        ("a += 1; a[:2] = np.linalg.solve(b, a[:2])", np.eye(2), np.zeros((2, 2)), np.linalg.LinAlgError),
        ("a += 1; k = np.zeros_like(a, int); k[0] = b[0]; a += k", np.array([-2.5]), np.array([np.nan]), ValueError),
    ],
)
def test_an_error_leaves_what_numpy_had_written(text, fine, bad, error):
    function = statement(text)
    jitted, expected, actual = jitfuse.jit(function), np.ones(100), np.ones(100)
    for callee, a in (function, expected), (jitted, actual):
        callee(a, fine)
        with pytest.raises(error):
            callee(a, bad)
    assert_same(actual, expected)


def test_a_loop_of_no_turns_writes_nothing():
    assert_writes_agree(statement("for i in range(b): a[i] = i"), lambda: (a := normal(3), (a, 0)))


def test_a_bad_index_stops_where_numpy_does():
    with pytest.raises(IndexError):
        jitfuse.jit(statement("a += 1; a[b] = 7; a += 1"))(a := np.zeros(3), np.array([5]))
    assert a.tolist() == [1, 1, 1]


def test_memory_that_no_write_would_reach_is_refused():
    table = np.zeros(3)

    @jitfuse.jit
    def bump(x):
        x += 1
        return x + table

    bump(np.zeros(3))
    with pytest.raises(TypeError, match="shares memory with table"):
        bump(table)
    with pytest.raises(TypeError, match="byte-swapped"):
        bump(np.zeros(3, ">f8"))


THIN_WRITES = [
    "t = a[3].copy(); a[3] = a[5] * 2; return t + a[3]",
    "np.fill_diagonal(a, 2)",
    "np.fill_diagonal(a[1:, ::-1], b)",
    "a.ravel()[5:50] = 1",
    "a.reshape(-1)[::201] += 1",
    "a.reshape(100, -1)[3] *= 0.5",
    "a[::50, 3::-9] = 4",
    "a[[3, 5]] = a[[5, 3]]",
    "a[b] = b[:, None]",
    "a[b, b[::-1]] += 1; return a[0] * 2",
    "a[::-2, b] = 0",
    "a.T[5:, None][b[:, None], 0, b] = 7",
    "a[None][b * 0, 2:9, b] = 7",
    "a.ravel()[b * 100] = b",
    "a[b[:0]] = 1",
    "a[1:][b[:, None] % 3 + b % 2] *= 2",
    "np.fill_diagonal(a, 1); b += 1",
    "np.add.at(a, (b, b), 1.5)",
    "np.maximum.at(a[1:], b, 0)",
]


def large_matrix_and_indices(order="C", last=3):
    return (a := normal(200, 200).copy(order)), (a, np.array([3, -1, 0, 70, last]))


@pytest.mark.parametrize("text", THIN_WRITES)
def test_a_thin_write_copies_no_argument(text):
    function = statement(text)
    if "ravel" not in text and "reshape" not in text:
        assert_writes_agree(function, lambda: large_matrix_and_indices("F"))
    jitted = jitfuse.jit(function, threads=1)
    assert_writes_agree(function, large_matrix_and_indices, jitted)
    a, arguments = large_matrix_and_indices()
    tracemalloc.start()
    jitted(*arguments)
    _, allocated = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert allocated + jitted.counter("intermediate_bytes") + jitted.counter("precomputed_bytes") < a.nbytes / 4


@pytest.mark.parametrize(
    "text",
    [
        "a[b] += 1",
        "a[b, 0] = 1",
        "a[:, b] = 1",
        "np.add.at(a, b, 1)",
        "a[b[:2], 0] += a[b, 1][3:]",
        "t = a[b]; a[b[:2]] += t[:2]; return t",
        "a[b[:2]] += 1; return a[b]",
        "a[b[:2]] += 1; a[b] += 1",
        "a[0] += 1; a[b] += 1",
    ],
)
@pytest.mark.parametrize("bad", [200, -201])
def test_a_bad_index_leaves_a_large_argument_as_numpy_does(text, bad):
    outcomes = []
    for callee in statement(text), jitfuse.jit(statement(text)):
        a, arguments = large_matrix_and_indices(last=bad)
        with pytest.raises(IndexError):
            callee(*arguments)
        outcomes.append(a)
    np.testing.assert_array_equal(*outcomes)


def test_an_out_that_does_not_fit_does_not_repeat_the_writes():
    def bump(x):
        x += 1
        return x * 2

    jitted, x = jitfuse.jit(bump), np.zeros(3)
    jitted(x)
    with pytest.raises(ValueError, match="out has shape"):
        jitted(x, out=np.zeros(2))
    assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize("by_name", [False, True])
def test_an_error_from_a_signals_handler_does_not_start_the_call_again(by_name):
    def count(u, n):
        for _ in range(n):
            u += 1

    def interrupt(number, frame):
        raise ValueError("from the handler")

    jitted, u = jitfuse.jit(count, threads=1), np.zeros(100_000)
    call = (lambda n: jitted(u, n=n)) if by_name else lambda n: jitted(u, n)
    call(100)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(ValueError, match="from the handler"):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            call(1_000_000)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert jitted.counter("traces") == 1


def test_a_function_that_raises_after_a_write_has_no_effect_twice():
    items = iter(range(9))

    def fail(x):
        x += next(items)
        raise ValueError("its own")

    with pytest.raises(TypeError, match="changes the iterator items"):
        jitfuse.jit(fail)(np.zeros(2))
    assert next(items) == 1


@pytest.mark.parametrize(("order", "other"), ["CF", "FC"])
def test_a_returned_reshape_that_numpy_copies_never_shows_a_later_write(order, other):
    def flat_before(a):
        flat = a.ravel(order)
        a += 1
        return flat

    with pytest.raises(TypeError, match="may or may not share memory"):
        jitfuse.jit(flat_before)(np.zeros((2, 3), order=other))
