"""Products that sum down the columns of both operands. Small integers make every order of summation exact."""

import jitfuse
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    ("batch", "depth", "rows", "columns", "choice"),
    [
        ((), 4096, 37, 50, "cut the depth of"),
        ((2,), 6144, 64, 21, "cut the depth of"),
        ((), 301, 4099, 130, "copy strips for"),
        ((), 260, 2100, 1152, "copy strips for"),
    ],
)
def test_it_agrees_with_numpy(dtype, batch, depth, rows, columns, choice):
    random = np.random.default_rng(0)
    x, g = (random.integers(-1, 2, (*batch, depth, width)).astype("f4") for width in (rows, columns))
    w = np.ones((rows, columns), dtype)
    update = jitfuse.jit(lambda w, x, g: w - x.swapaxes(-1, -2) @ g)
    np.testing.assert_array_equal(update(w, x.astype(dtype), g.astype(dtype)), w - x.swapaxes(-1, -2) @ g)
    assert dtype != "f8" or choice in update.explain()  # narrower ones may fit this machine's caches
