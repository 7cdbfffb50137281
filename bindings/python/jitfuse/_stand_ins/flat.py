"""The `.flat` of a stand-in."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from .._values.trace import Trace


class Flat:
    """What `.flat` gives, for indexing."""

    def __init__(self, array: Any, trace: Trace) -> None:
        self._array, self._trace = array, trace

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        flat = self._array.flatten()
        if np.ndim(values):  # too few of them repeat
            part = flat[key]
            values = np.tile(np.ravel(values), -(-part.size // np.size(values)))[: part.size].reshape(part.shape)
        flat[key] = values
        self._array[...] = flat.reshape(self._array.shape)

    def __len__(self) -> int:
        return int(self._array.size)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._trace.refuse("a jitted function can only index or iterate over .flat; use .ravel()")

    __array__ = __array_ufunc__ = __array_function__ = __next__ = copy = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    base = coords = index = property(_refuse)
