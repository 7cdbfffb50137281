"""Complex arrays, as pairs of real tracers.

Kernels see two real arrays, so their vectors need no shuffles, and a part that nothing reads is never computed. The
parts are interleaved, as NumPy holds them, only in arguments, in results and for host ops.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._calls.arrays import DType
from .._calls.nesting import flatten, leaves_of, rebuild
from .._values.trace import Trace, Value
from .._values.views import OnePart
from .tracer import METHODS, StandIn, Tracer, record_call, spare_scalars, value_of


class Complex(StandIn, NDArrayOperatorsMixin):
    traced_parts: tuple[Any, Any]
    of_pairs: Any  # the array whose last axis holds the parts, if they are views of one
    __hash__: Any = None

    def __init__(self, real: Any, imag: Any, of_pairs: Any = None) -> None:
        vars(self).update(traced_parts=(real, imag), of_pairs=of_pairs)

    @property
    def is_interleaved(self) -> bool:
        """Whether the parts are views of one memory."""
        return self.traced_parts[0].traced_memory is self.traced_parts[1].traced_memory

    def _part(self, side: int) -> Any:
        part = self.traced_parts[side]
        return part if self.is_interleaved or not part.ndim else part.viewed(OnePart())

    real = property(lambda self: self._part(0))
    imag = property(lambda self: self._part(1))

    @property
    def traced(self) -> Value:  # type: ignore[override]
        """Enough to find the trace, and to pin the shape."""
        value: Value = self.traced_parts[0].traced
        return value

    def as_operand(self, trace: Trace, dtype: DType | None = None) -> NoReturn:
        raise TypeError("a complex array cannot be used here")

    as_value = as_operand

    def as_sample(self) -> Any:
        return self.real.as_sample().astype(self.dtype)

    def pairs(self) -> Any:
        return np.stack([self.real, self.imag], -1) if self.of_pairs is None else self.of_pairs

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # for isinstance
        return self.dtype.type if self.is_numpy_scalar else np.ndarray

    @property
    def dtype(self) -> DType:
        return np.result_type(self.traced_parts[0].dtype, np.complex64)

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "mT"):
            return self._map(operator.attrgetter(name))
        if name in ("reshape", "transpose", "copy", "flatten"):
            return lambda *args, **kwargs: self._map(operator.methodcaller(name, *args, **kwargs))
        if name == "astype":
            return partial(getattr(Tracer, name), self)
        if name in (*METHODS.split(), "conj", "conjugate"):
            return partial(getattr(np, name), self)
        if name in ("shape", "ndim", "size", "is_numpy_scalar"):
            return getattr(self.traced_parts[0], name)
        if name.startswith("_") or not hasattr(self.__class__, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        raise self.traced.trace.refuse(f"a jitted function cannot use the attribute {name!r} of a complex array")

    def __setattr__(self, name: str, thing: Any) -> None:
        if name in ("real", "imag"):
            getattr(self, name)[...] = thing
        else:
            setattr(self.real, name, thing)  # which refuses

    def _map(self, function: Callable[[Any], Any]) -> Any:
        return paired(*map(function, self.traced_parts))

    def fill(self, value: Any) -> None:
        self[...] = value

    def __copy__(self, memo: Any = None) -> Any:
        return self._map(np.copy)

    __deepcopy__ = __copy__

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Any]:
        rolling = self.ndim and self.traced.trace.loops.iterate(self, sys._getframe(1))
        return rolling or map(Complex, *self.traced_parts)

    def __getitem__(self, key: Any) -> Any:
        return Complex(*(part[key] for part in self.traced_parts))

    def __setitem__(self, key: Any, thing: Any) -> None:
        real, imag = split(self.traced.trace, thing, self.dtype)
        self.real[key], self.imag[key] = real, imag.copy()  # the first write may change what the second reads

    def __pow__(self, other: Any) -> Any:
        return np.square(self) if type(other) is int and other == 2 else np.power(self, other)

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of rank {self.ndim}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return self.__array_function__(ufunc if method == "__call__" else getattr(ufunc, method), (), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return record_call(self.traced.trace, function.__name__, self._decline, function, *args, **kwargs)

    def _decline(self, *args: Any, **kwargs: Any) -> NoReturn:
        """A real tracer fails on a complex operand too, so both come to _numpy/complex.py by the same way."""
        raise TypeError("they are complex")


def _delegated(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self.real, name)(*args, **kwargs)


for _name in "bool", "int", "float", "complex", "array", "reduce_ex", "format":  # which a tracer refuses
    setattr(Complex, f"__{_name}__", _delegated(f"__{_name}__"))
spare_scalars(Complex)


class _Pairs(NamedTuple):
    pairs: Any


class Interleaved(_Pairs):
    """Carries a complex array through a call as a real one, with a last axis of 2. Rebuilding it gives the array."""

    _unpacks = True

    def __new__(cls, pairs: Any) -> Any:
        if isinstance(pairs, Tracer):
            return Complex(pairs[..., 0], pairs[..., 1], pairs)
        adjacent = pairs if pairs.strides[-1] == pairs.itemsize else np.ascontiguousarray(pairs)
        return adjacent.view(np.complex64 if pairs.itemsize == 4 else np.complex128)[..., 0]


class InterleavedScalar(_Pairs):
    _unpacks = True

    def __new__(cls, pairs: Any) -> Any:
        return Interleaved(pairs)[()]


def is_complex_array(thing: Any) -> bool:
    return type(thing) is np.ndarray and thing.dtype.char in "FD" and thing.dtype.isnative


def interleaved(leaf: Any) -> Any:
    if type(leaf) is Complex:
        return (InterleavedScalar if leaf.is_numpy_scalar else Interleaved)._make([leaf.pairs()])
    return Interleaved._make([leaf[..., None].view(leaf.real.dtype)]) if is_complex_array(leaf) else leaf


# ---- Parts


def _part_dtype(dtype: Any) -> DType:
    if np.dtype(dtype) not in (np.complex64, np.complex128):
        raise TypeError(f"complex numbers cannot be held as {dtype}")
    return np.finfo(dtype).dtype


def split(trace: Trace, thing: Any, dtype: DType) -> tuple[Any, Any]:
    """The two parts, as tracers of one shape and of this complex dtype's width."""
    part = _part_dtype(dtype)
    if type(thing) is Complex:
        real, imag = thing.traced_parts
        return real.astype(part, copy=False), imag.astype(part, copy=False)
    if isinstance(thing, list | tuple) and any(isinstance(leaf, StandIn) for leaf in leaves_of(thing)):
        real, imag = zip(*(split(trace, item, dtype) for item in thing), strict=True)
        return np.stack(real), np.stack(imag)
    if isinstance(thing, StandIn):
        value = thing.as_value(trace, part)
        is_scalar = thing.is_numpy_scalar if isinstance(thing, Tracer) else not value.ndim
        zeros = value.scalar(0).broadcast_like(value).in_order(value.order)
        return Tracer(value, is_scalar), Tracer(zeros, is_scalar)
    array = np.asarray(thing, dtype)
    real, imag = (Tracer.of_result(value_of(trace, part.copy("K"))) for part in (array.real, array.imag))
    return real, imag


def paired(real: Any, imag: Any) -> Any:
    (reals, structure), imags = flatten(real), leaves_of(imag)
    return rebuild(structure, map(Complex, reals, imags))
