"""An array's methods and attributes, which lead to the traced versions of NumPy's functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._calls.arrays import supported_dtype
from .._stand_ins.flat import Flat
from .._stand_ins.tracer import METHODS, Tracer
from .._values.views import Reinterpreted
from .common import traces
from .creation import copy_of, laid_out
from .shapes import transpose


def _method(function: Any) -> Callable[..., Any]:
    def method(self: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        name = function.__name__
        if (name in ("std", "var") and "ddof" not in kwargs) or name in ("repeat", "transpose", "sort", "nonzero"):
            self.require_numpys(name)  # PyTorch's take the same arguments, and give other results
        return self.__array_function__(function, (), (self, *args), kwargs)

    return method


def _copy_in_c_order(self: Tracer, order: str = "C") -> Tracer:
    """Unlike np.copy."""
    return Tracer(laid_out(self.traced, order), is_numpy_scalar=self.is_numpy_scalar)


def _astype_method(
    self: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    dtype = np.empty(0, self.dtype).astype(dtype, order, casting).dtype
    if casting == "same_value" or (order in ("A", "a") and not copy):
        raise self.traced.trace.refuse("jitfuse cannot trace astype with same_value, or with order A and no copy")
    if order == "K":
        return _method(np.astype)(self, dtype, copy=copy)
    return self.__array_function__(np.array, (), (self, dtype), {"order": order, "copy": copy or None})


def view(array: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy has only the method."""
    return array.view(*args, **kwargs)


view.__module__ = "numpy.ndarray"  # for messages


@traces(view)
def _view(self: Tracer, dtype: Any = ...) -> Tracer:
    trace = self.traced.trace
    if dtype is ... or dtype is np.ndarray:
        viewed = self.viewed()
    elif trace.copied or trace.has_swapped_constant:
        raise TypeError("an array is byte-swapped or unaligned, and was copied; convert it before the call")
    else:
        viewed = self.viewed(Reinterpreted(supported_dtype(dtype, "a view")))
    return Tracer(viewed.traced, is_numpy_scalar=True) if self.is_numpy_scalar else viewed


def _packing(function: Any) -> Callable[..., Any]:
    """For a method that takes its numbers in one tuple or one by one."""
    return lambda self, *args, **kwargs: _method(function)(self, *(args if len(args) < 2 else [args]), **kwargs)


def _rearranging(function: Any) -> Callable[..., Any]:
    """For a method that does in place what the function does to a copy."""
    return lambda self, *args, **kwargs: self.__setitem__(..., _method(function)(self, *args, **kwargs))


for _name, _attribute in {
    **{name: _method(getattr(np, name)) for name in METHODS.split()},
    "reshape": _packing(np.reshape),
    "transpose": _packing(np.transpose),
    "astype": _astype_method,
    "flat": property(lambda self: Flat(self, self.traced.trace)),
    "copy": _copy_in_c_order,
    "view": _method(view),
    "flatten": lambda self, order="C": copy_of(np.ravel(self, order)),  # type: ignore[arg-type]
    "fill": lambda self, value: self.__setitem__(..., value),
    "conj": lambda self: self,
    "conjugate": lambda self: self,
    "sort": _rearranging(np.sort),
    "partition": _rearranging(np.partition),
    "compress": lambda self, condition, *args, **kwargs: np.compress(condition, self, *args, **kwargs),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.dtype.itemsize),
    "T": property(transpose),
    "mT": property(np.matrix_transpose),
    "real": property(np.real),
    "imag": property(np.imag),
    "__copy__": copy_of,
    "__deepcopy__": lambda self, memo: copy_of(self),
}.items():
    setattr(Tracer, _name, _attribute)
