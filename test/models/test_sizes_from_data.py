"""ONNX models whose sizes depend on data, against ONNX Runtime and NumPy."""

import jitfuse
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def agreeing_program(path, cases):
    session, program = onnxruntime.InferenceSession(path), jitfuse.load(path)
    for inputs in cases:
        expected = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})
        results = program(*inputs)
        for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
            assert_allclose(result, wanted, rtol=1e-5, atol=1e-6, strict=True)
    return program


def uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape, np.float32)


COUNTED = """
g (float[R, C] x) => (float[?] range, float[?, ?] folded, float[?, ?] spread, float[?] zeros, float[?, ?] cut,
                      float[?, ?] padded, float[?, ?] tiled, float[R, C] early) {
  one = Constant<value_ints = [1]>()
  zero = Constant<value_ints = [0]>()
  open = Constant<value_ints = [-1]>()
  start = Constant<value_float = 0.0>()
  step = Constant<value_float = 0.5>()
  early = Round(x)
  total = ReduceSum<keepdims = 0>(early)
  range = Range(start, total, step)
  whole = Cast<to = 7>(total)
  n = Reshape(whole, one)
  zeros = ConstantOfShape(n)
  cut = Slice(x, zero, n, one)
  widths = Concat<axis = 0>(zero, n, one, zero)
  padded = Pad(x, widths)
  more = Add(n, one)
  repeats = Concat<axis = 0>(more, one)
  tiled = Tile(x, repeats)
  rows = Concat<axis = 0>(more, open)
  folded = Reshape(tiled, rows)
  spread = Expand(total, repeats)
}"""


def test_a_computed_count_sizes_any_op(model):
    cases = [[uniform(2, 5, seed=seed)] for seed in range(3)] + [[uniform(3, 2) / 4]]
    agreeing_program(model(COUNTED), cases)


CHAINED = """
g (float[N] x) => (float[?] y, int64[1, ?] places) {
  half = Constant<value_float = 0.5>()
  high = Greater(x, half)
  some = Compress(x, high)
  total = ReduceSum<keepdims = 0>(some)
  count = Size(some)
  divisor = Cast<to = 1>(count)
  mean = Div(total, divisor)
  higher = Greater(some, mean)
  y = Compress(some, higher)
  places = NonZero(high)
}"""


def test_new_counts_need_new_plans_but_no_passes(model):
    program = agreeing_program(model(CHAINED), [[uniform(n)] for n in (0, 1, 200)])
    fused = program.counter("graphs_fused")
    for seed in range(1, 5):
        x = uniform(200, seed=seed)
        assert_array_equal(program(x)[0], x[x > x[x > 0.5].mean()])
    assert program.counter("graphs_fused") == fused


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(model, axis, is_sorted):
    attributes = f"sorted = {is_sorted}" + ("" if axis is None else f", axis = {axis}")
    path = model(f"g (float[A, B, C] x) => (y, a, b, c) {{ y, a, b, c = Unique<{attributes}>(x) }}")
    x = np.round(2 * uniform(3, 4, 3))[:, [0, 1, 0, 2, 1, 3]][[2, 0, 2, 1]][..., [1, 1, 0, 2]]
    agreeing_program(path, [[x]])


def test_unique_counts_every_nan_as_one_and_takes_no_elements(model):
    program = jitfuse.load(model("g (float[N] x) => (y, a, b, c) { y, a, b, c = Unique(x) }"))
    for x in (np.float32([np.nan, 0, -np.nan, -0.0, -1]), np.float32([])):
        for result, expected in zip(program(x), np.unique(x, True, True, True), strict=True):
            assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(model, centred):
    path = model(f"""g (float[B, N, 4] boxes, float[B, C, N] scores, int64[1] k, float[1] iou, float[1] low) => (y) {{
      y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, k, iou, low)
    }}""")
    cases = [
        [uniform(2, n, 4), np.round(uniform(2, 3, n) - 0.3, 2), np.int64([most]), np.float32([iou]), np.float32([low])]
        for n, most, iou, low in [(300, 2**62, 0.3, -1), (300, 9, 0.5, 0.2), (300, 0, 0.5, 0), (5, 9, 0, 2)]
    ]
    agreeing_program(path, cases)


BRANCHING = """
g (float[N] x, float[1] least) => (float[?] y, float total) {
  count = Size(x)
  zero = Constant<value_int = 0>()
  scale = Constant<value_float = 3.0>()
  is_empty = Equal(count, zero)
  picked = If(is_empty) <then_branch = t () => (float[?] a) { a = Identity(least) },
                         else_branch = e () => (float[?] b) {
    high = Greater(x, least)
    some = Compress(x, high)
    b = Mul(some, scale)
  }>
  y = Exp(picked)
  total = ReduceSum<keepdims = 0>(y)
}"""


def test_a_branch_may_hold_sizes_from_data(model):
    half = np.float32([0.5])
    program = agreeing_program(model(BRANCHING), [[uniform(n), half] for n in (0, 100)])
    fused = program.counter("graphs_fused")
    x = uniform(100, seed=1)
    assert_allclose(program(x, half)[0], np.exp(3 * x[x > half]), rtol=1e-5)
    assert program.counter("graphs_fused") == fused


HALVING = """
g (float[N] x, int64 most, bool starts) => (float[N] last, float[?, N] all, float[?] sums) {
  last, all, sums = Loop(most, starts, x) <body = b (int64 i, bool c, float[N] a) => (bool d, next, row, sum) {
    half = Constant<value_float = 0.5>()
    next = Mul(a, half)
    row = Identity(a)
    high = Greater(next, half)
    some = Compress(next, high)
    sum = ReduceSum<keepdims = 0>(some)
    d = Greater(sum, half)
  }>
}"""


def test_a_condition_may_end_a_loop_that_stacks(model):
    path, x = model(HALVING), 1000 * uniform(70)
    program = agreeing_program(path, [[x, np.array(most), np.array(True)] for most in (1, 4, 99)])
    last, history, sums = program(x, 5, False)
    assert_array_equal(last, x)
    assert len(history) == len(sums) == 0


def test_phases_draw_different_numbers_from_one_seed(model):
    path = model("""g (float[N] x) => (a, b) {
      a = RandomUniformLike<seed = 1.0>(x)
      low = Less(a, x)
      some = Compress(x, low)
      b = RandomUniformLike<seed = 1.0>(some)
    }""")
    a, b = jitfuse.load(path)(np.ones(8, np.float32))
    assert a.shape == b.shape
    assert not np.isin(a, b).any()


APPENDING = """
g (float[N, 2] x, int64 turns) => (float[?, 2] y) {
  first = Constant<value_ints = [0]>()
  y = Loop(turns, "", x) <body = b (int64 i, bool c, float[?, 2] rows) => (bool d, more) {
    d = Identity(c)
    mean = ReduceMean(rows, first)
    row = Sin(mean)
    more = Concat<axis = 0>(rows, row)
  }>
}"""


def test_a_loop_may_append_to_a_carried_value(model):
    agreeing_program(model(APPENDING), [[uniform(3, 2), np.array(turns)] for turns in (0, 1, 6)])
