"""A kernel is a plain NumPy function, with a way to make its arguments and to compare what it did with NumPy."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])

FIELDS = ("stencils", "fluids", "particles", "solvers", "sequences", "finance", "images", "networks", "signals")
TOLERANCES = {2: 2e-2, 4: 1e-3, 8: 1e-7}  # of the largest element, by the bytes in a real number


class Kernel(NamedTuple):
    function: Callable[..., Any]
    make: Callable[[np.random.Generator, int], tuple[Any, ...]]
    size: int  # for the benchmark
    small: int  # for the test

    def arguments(self, size: int) -> tuple[Any, ...]:
        return self.make(np.random.default_rng(0), size)


_KERNELS: dict[str, Kernel] = {}


def kernel(make: Callable[[Any, int], tuple[Any, ...]], size: int, small: int) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        _KERNELS[function.__name__] = Kernel(function, make, size, small)
        return function

    return register


def all_kernels() -> dict[str, Kernel]:
    for field in FIELDS:
        importlib.import_module(f"bench.kernels.{field}")
    return _KERNELS


def outcome(result: Any, arguments: tuple[Any, ...]) -> list[Array]:
    """All that a call leaves behind: its results and its arguments."""
    results = () if result is None else result if isinstance(result, tuple) else (result,)
    return [np.asarray(thing) for thing in (*results, *arguments)]


def require_same(actual: list[Array], expected: list[Array]) -> None:
    for ours, numpys in zip(actual, expected, strict=True):
        if ours.shape != numpys.shape:
            raise ValueError(f"gave the shape {ours.shape}, not {numpys.shape}")
        if not np.isfinite(numpys).all():
            raise ValueError("NumPy's own result is not finite")
        tolerance = TOLERANCES[numpys.real.itemsize] * np.abs(numpys).max(initial=0) if numpys.dtype.kind in "fc" else 0
        if wrong := np.count_nonzero(~np.isclose(ours, numpys, rtol=0, atol=tolerance)):
            raise ValueError(f"{wrong} of {numpys.size} elements are wrong")
