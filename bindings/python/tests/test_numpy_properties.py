"""Random operands, keys and axes: values, dtypes and shapes must be NumPy's."""

import operator

import jitfuse
import numpy as np
import pytest
import scipy.special
from agreement import DTYPES, arrays, assert_agrees, dtypes, shapes, small_numbers
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = """add subtract multiply divide floor_divide remainder fmod divmod negative positive conjugate sign sqrt square
    absolute fabs floor ceil trunc rint isnan isinf isfinite signbit copysign nextafter maximum minimum fmax fmin
    heaviside logical_not logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor invert left_shift
    right_shift equal not_equal less less_equal greater greater_equal"""
ROUNDED = """reciprocal exp exp2 expm1 log log1p log2 log10 logaddexp sin cos tan sinh cosh tanh arcsin arccos arctan
    arctan2 arcsinh arccosh arctanh hypot power float_power degrees rad2deg radians deg2rad"""
UFUNCS = [getattr(np, name) for name in f"{EXACT} {ROUNDED}".split()]
UFUNCS += [scipy.special.erf, scipy.special.expit, scipy.special.log_expit]
OPERATORS = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift lt le eq ne gt ge"

python_numbers = st.booleans() | st.integers(-300, 300) | st.integers(-(2**65), 2**65) | st.floats()
slices = st.builds(slice, *[st.none() | st.integers(-7, 7)] * 2, st.sampled_from([None, 1, 2, 3, -1, -2]))
basic_keys = st.lists(slices | st.integers(-3, 3) | st.sampled_from([None, ...]), max_size=3).map(tuple)


def tolerance(ufunc):
    return 0 if ufunc.__name__ in EXACT.split() else 8


def is_comparable(ufunc, operands):
    """All but the differences that docs/python.md lists."""
    first, last = np.asarray(operands[0]), np.asarray(operands[-1])
    if ufunc in (np.signbit, np.copysign):
        return not np.isnan(last).any()
    if ufunc in (scipy.special.expit, scipy.special.log_expit):  # SciPy's gives up on subnormal results
        return not (abs(first.astype(float)) > 80).any()
    return (
        ufunc is not np.logaddexp or not (np.minimum(first, last) < 0).any()
    )  # near 0, only the absolute error is small


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_every_ufunc_in_every_dtype(ufunc):
    def apply_to_all(*operands):
        return [ufunc(*group) for group in operands]

    def is_defined(dtype):
        return any(np.can_cast(dtype, loop[0]) and loop[0] in "?bBhHiIlLefd" for loop in ufunc.types) and not (
            dtype.kind == "b" and ufunc in (np.subtract, np.negative, np.positive, np.sign)
        )

    first, second = np.array([1, 2, 3, 7, 100, 0.25, 0.75, 1.5]), np.array([3, 2, 1, 2, 5, 1, 1.25, 0.5])
    groups = [[np.maximum(x, d.kind != "f").astype(d) for x in (first, second)[: ufunc.nin]] for d in DTYPES]
    groups = [group for group in groups if is_defined(group[0].dtype)]
    assert_agrees(apply_to_all, *groups, ulps=tolerance(ufunc))


@pytest.mark.parametrize("arity", [1, 2])
@given(data=st.data())
def test_ufuncs_on_any_elements(arity, data):
    ufunc = data.draw(st.sampled_from([ufunc for ufunc in UFUNCS if ufunc.nin == arity]))
    broadcastable = data.draw(hnp.mutually_broadcastable_shapes(num_shapes=arity, max_dims=3, min_side=0, max_side=5))
    operands = [data.draw(arrays(dtypes, shape)) for shape in broadcastable.input_shapes]
    assume(is_comparable(ufunc, operands))
    assert_agrees(ufunc, *operands, ulps=tolerance(ufunc))


@given(
    st.sampled_from(OPERATORS.split()),
    arrays(dtypes, shapes()),
    python_numbers | dtypes.flatmap(hnp.from_dtype),
    st.booleans(),
)
def test_promotion_with_scalars(name, array, number, is_reflected):
    function = getattr(operator, name)
    assert_agrees(lambda x, y: function(y, x) if is_reflected else function(x, y), array, number)


@given(small_numbers(dtypes, shapes()), st.sampled_from([2, 3, 0, -1, 0.5, 2.0, -1.0, 1.5]))
def test_powers(array, exponent):
    assume(array.size)
    assert_agrees(lambda x: x**exponent, array, ulps=8)


@given(st.data(), shapes())
def test_where_and_clip(data, shape):
    operands = small_numbers(dtypes, shape) | st.integers(0, 100) | st.sampled_from([True, 0.5, -1.25])
    first, second, third = data.draw(small_numbers(dtypes, shape)), data.draw(operands), data.draw(operands)
    assert_agrees(lambda *xs: (np.where(*xs), np.clip(*xs), np.clip(xs[0], None, xs[2])), first, second, third)


@given(small_numbers(dtypes, shapes()), dtypes)
def test_astype(array, dtype):
    assert_agrees(lambda x: (x.astype(dtype), np.zeros_like(x, dtype), np.full_like(x, 1.5)), array)


@pytest.mark.parametrize(
    "names", ["sum mean any all count_nonzero nansum", "max min ptp argmax argmin", "var std prod"]
)
@given(data=st.data(), array=small_numbers(dtypes, shapes()), keepdims=st.booleans())
def test_reductions(names, data, array, keepdims):
    function = getattr(np, data.draw(st.sampled_from(names.split())))
    assume(array.ndim and not (function is np.prod and array.dtype.kind == "f" and array.size > 15))
    axis = data.draw(st.none() | st.integers(-array.ndim, array.ndim) | hnp.valid_tuple_axes(array.ndim))
    assert_agrees(lambda x: function(x, axis=axis, keepdims=keepdims), array, ulps=8)


def counted(shape, start=0):
    return np.arange(start, start + np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


def assert_agrees_at_each_size(function, shape, data):
    """The trace of the first size must be right for the next."""
    jitted = jitfuse.jit(function)
    for sizes in shape, data.draw(st.tuples(*[st.integers(0, 6)] * len(shape))):
        assert_agrees(function, counted(sizes), jitted=jitted)


@given(st.data(), shapes(1, 1), basic_keys)
def test_basic_indexing(data, shape, key):
    assert_agrees_at_each_size(lambda x: x[key], shape, data)


@given(st.data(), shapes(1, 1), basic_keys, basic_keys, st.sampled_from(["assign", "add", "view", "transposed"]))
def test_writing_to_a_temporary(data, shape, key, inner_key, how):
    def function(x):
        t = x + 1
        early_view, early_copy = t[...], t * 1
        if how == "assign":
            t[key] = -x[key]
        elif how == "add":
            t[key] += 100
        elif how == "view":
            t[key][inner_key] = 7
        else:
            view = t.T[key]
            view *= 2
        return t, early_view, early_copy

    assert_agrees_at_each_size(function, shape, data)


@given(st.data(), st.tuples(*[st.integers(2, 4)] * 3), st.booleans())
def test_indexing_by_arrays(data, shape, is_writing):
    indices = st.sampled_from([(), (1,), (3,), (2, 1)]).flatmap(lambda s: arrays(np.int32, s, st.integers(-2, 1)))
    others = st.sampled_from([slice(None), slice(1, None), 1, -1, None, ...])
    key = tuple(data.draw(st.lists(indices | others, min_size=1, max_size=3)))

    def write(x, key):
        t = x.copy()
        t[key] -= 50
        return t

    assert_agrees(write if is_writing else operator.getitem, counted(shape), key)


REARRANGEMENTS = {
    "roll": lambda x, axis, n: np.roll(x, n, axis),
    "roll flat": lambda x, axis, n: np.roll(x, n),
    "roll twice": lambda x, axis, n: np.roll(x, (n, 1), (axis, 0)),
    "diff": lambda x, axis, n: np.diff(x * x, n, axis),
    "diff with ends": lambda x, axis, n: np.diff(x, axis=axis, prepend=n, append=x),
    "concatenate": lambda x, axis, n: np.concatenate([x, (x > n), x.astype(np.int32)], axis),
    "stack": lambda x, axis, n: (np.stack([x, -x], axis), np.hstack([x, x]), np.vstack([x, x])),
    "reshape": lambda x, axis, n: (x.reshape(-1, abs(n) + 1), x.T.ravel()),
    "move": lambda x, axis, n: (np.moveaxis(x, axis, n), x.swapaxes(axis, n), np.expand_dims(x, n)),
    "squeeze": lambda x, axis, n: (x.squeeze(), x[None].squeeze(0)),
    "flip": lambda x, axis, n: (np.flip(x, axis), np.flip(x)),
    "split": lambda x, axis, n: np.split(x, [n, 3], axis),
    "tile": lambda x, axis, n: (np.tile(x, (abs(n), 2)), np.repeat(x, abs(n), axis)),
    "cumsum": lambda x, axis, n: (np.cumsum(x, axis), (x > 2).cumsum()),
    "max of a slice": lambda x, axis, n: x[n:].max(axis),
}


@pytest.mark.parametrize("half", [0, 1])
@given(data=st.data(), shape=shapes(1, 1), axis=st.integers(-2, 2), n=st.integers(-2, 4))
def test_rearranging(half, data, shape, axis, n):
    function = REARRANGEMENTS[data.draw(st.sampled_from(list(REARRANGEMENTS)[half::2]))]
    assert_agrees_at_each_size(lambda x: function(x, axis, n), shape, data)


@given(st.data(), hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=5))
def test_matmul(data, broadcastable):
    assert_agrees(operator.matmul, *(data.draw(small_numbers(dtypes, shape)) for shape in broadcastable.input_shapes))


@given(
    small_numbers(dtypes, shapes(1, 1)),
    arrays(np.int16, shapes(min_side=1), st.integers(-3, 3)),
    st.sampled_from([None, 0, -1]),
)
def test_take(array, indices, axis):
    assert_agrees(lambda x, i: np.take(x, i, axis), array, indices)
