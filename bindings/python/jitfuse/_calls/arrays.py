"""Turns what users pass into arrays that kernels can use, copying only when they cannot use the memory as it is."""

import sys
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .. import _native

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]

_PROTOCOLS = ["__array_ufunc__", "__array_function__"]
_METHODS = [
    *(name for name, item in vars(NDArrayOperatorsMixin).items() if callable(item)),
    *(name for name, item in vars(np.ndarray).items() if callable(item) and name[0] != "_"),
    "__getitem__",
]


def supported_dtype(dtype: Any, what: str) -> DType:
    checked: DType = np.dtype(dtype)
    if not _native.dtype_code(checked):
        raise TypeError(
            f"{what} has dtype {checked}, but jitfuse takes only bools, integers and floats of up to 64 bits"
        )
    if not checked.isnative:
        raise TypeError(f"{what} has dtype {checked}, but jitfuse computes only in this machine's byte order")
    return checked


def is_array_like(thing: object) -> bool:
    kind = type(thing)
    return not issubclass(kind, np.generic) and (hasattr(kind, "__dlpack__") or hasattr(kind, "__array__"))


def _from_dlpack(tensor: Any) -> Array:
    if hasattr(tensor, "is_neg") and tensor.is_neg():  # PyTorch would export it without its sign
        raise BufferError("its negation is pending; pass its .resolve_neg()")
    if getattr(tensor, "requires_grad", False):  # a view as integers would hide that from DLPack
        raise BufferError("it requires a gradient; pass its .detach()")
    if not str(getattr(tensor, "dtype", "")).endswith("bfloat16"):
        return np.from_dlpack(tensor)
    # NumPy's DLPack reader knows no bfloat16, so the bits travel as int16.
    import ml_dtypes

    int16 = sys.modules["torch"].int16 if str(tensor.dtype).startswith("torch.") else np.int16
    array: Array = np.from_dlpack(tensor.view(int16)).view(ml_dtypes.bfloat16)
    return array


def view_as_array(thing: Any, what: str) -> Array:
    """A plain ndarray over the same memory, where there is any."""
    if issubclass(type(thing), np.ndarray):
        if type(thing) is not np.ndarray and isinstance(thing, np.ma.MaskedArray):
            raise TypeError(f"{what} is a masked array, whose mask jitfuse would lose; pass its .filled() values")
        if isinstance(thing, np.matrix):
            raise TypeError(f"{what} is an np.matrix, whose operators differ from an array's; pass np.asarray of it")
        if type(thing).__array_ufunc__ is not np.ndarray.__array_ufunc__:
            raise TypeError(f"{what} is a {type(thing).__name__}, with its own arithmetic; pass np.asarray of it")
    elif hasattr(thing, "__dlpack__"):
        try:
            return _from_dlpack(thing)
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"{what} cannot be shared as a CPU tensor: {error}") from error
    return np.asarray(thing)


def direct(array: Array, what: str) -> Array:
    """The array itself, or a copy if it is byte-swapped or unaligned."""
    dtype = supported_dtype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder(), what)
    if array.ndim > _native.MAX_RANK:
        raise ValueError(f"{what} has rank {array.ndim}, past the limit of {_native.MAX_RANK}")
    return array if array.flags.aligned and array.dtype.isnative else array.astype(dtype)


def as_input(thing: Any, what: str) -> Array:
    return direct(view_as_array(thing, what), what)


@lru_cache(maxsize=64)
def _own_behaviour(kind: type) -> str | None:
    """Something that makes the same code mean another thing on this type than on an ndarray."""
    if issubclass(kind, np.ndarray):
        return None if kind in (np.ndarray, np.memmap) else "is a subclass of ndarray"
    is_tensor = hasattr(kind, "__dlpack__") and (
        hasattr(kind, "__array_namespace__") or kind.__module__.startswith("torch")
    )
    names = _PROTOCOLS if is_tensor else _PROTOCOLS + _METHODS
    own = (name for name in names if any(vars(cls).get(name) for cls in kind.__mro__[:-1]))
    return next((f"has its own {name}" for name in own), None)


def as_plain_input(thing: Any, what: str) -> Array:
    """For an array that traced code will treat as an ndarray."""
    if type(thing) is np.ndarray or not is_array_like(thing):
        return as_input(thing, what)
    kind: type = type(thing)
    if behaviour := _own_behaviour(kind):
        if isinstance(thing, np.ndarray):
            view_as_array(thing, what)  # which has more to say of some
        raise TypeError(
            f"{what} is a {kind.__name__}, which {behaviour}, and jitfuse would drop its labels and methods; "
            "pass np.asarray of it"
        )
    return as_input(thing, what)


def as_output(thing: Any) -> Array:
    if not (isinstance(thing, np.ndarray) or hasattr(thing, "__dlpack__")):
        raise TypeError(f"out must be an array or a tuple of arrays, not {type(thing).__name__}")
    array = view_as_array(thing, "out")
    if not array.flags.writeable:
        raise ValueError("out is read-only")
    return array
