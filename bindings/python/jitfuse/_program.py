"""jitfuse.load: a program from an .onnx or .jit file."""

import os
import pickle
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, DType, as_input
from ._compiled import Cache, Compiled, Guard, GuardKind, Options, Variant, bind, spell_options

_KEPT_BYTES = 1 << 20  # a file up to this size is kept for pickling; a larger one is read again


class Port(NamedTuple):
    """An input or output as the model declares it. What is unknown until run time is None."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...] | None


def _port(name: str, spec: tuple[DType, tuple[int, ...] | None]) -> Port:
    dtype, shape = spec
    return Port(name, dtype, shape and tuple(None if dim < 0 else dim for dim in shape))


def _convert(thing: Any, port: Port) -> Array:
    """Python's own numbers have no width, so they take the port's, unless that would drop a fraction."""
    array = as_input(thing, f"input {port.name}")
    if type(thing) in (int, float, list, tuple) and (array.dtype.kind != "f" or port.dtype.kind not in "biu"):
        return np.asarray(thing, port.dtype)
    return array


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


class Program(Compiled):
    """A compiled model. Call it with its inputs by position or by name; several outputs come as a tuple."""

    def __init__(self, path: Path, options: Options, contents: bytes | None = None) -> None:
        name = os.fsencode(path)
        self._path, self._options, self._contents = path.absolute(), options, contents
        if contents is None:
            self._stamp = _stamp(path)
            graph = _native.graph_read(name)
            self._contents = path.read_bytes() if self._stamp[0] <= _KEPT_BYTES else None
        else:
            graph = _native.graph_read(name, contents)
        program = _native.compile_graph(graph, options)
        inputs, outputs = _native.program_ports(program)
        self.inputs = tuple(_port(*port) for port in inputs)
        self.outputs = tuple(_port(*port) for port in outputs)
        self._names = tuple(port.name for port in self.inputs)
        self._latest = Variant(None, (Guard(GuardKind.ARRAY),) * len(inputs), program)
        self._cache = Cache(variants=(self._latest,))

    def _select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, tuple[Any, ...]]:
        variant, arguments = self._latest_variant(), bind(self._path.name, self._names, args, kwargs)
        if self._find(None, arguments):
            return variant, arguments
        return variant, tuple(map(_convert, arguments, self.inputs))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(port.name for port in ports) for ports in (self.inputs, self.outputs))
        return f"<jitfuse.Program {self._path.name}: ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._contents is None and _stamp(self._path) != self._stamp:
            raise pickle.PicklingError(f"{self._path} has changed since it was loaded")
        return _restore, (self._path, self._options, self._contents or self._path.read_bytes())


@lru_cache(maxsize=4)
def _from_contents(path: Path, options: Options, contents: bytes) -> Program:
    return Program(path, options, contents)


def _restore(path: Path, options: Options, contents: bytes) -> Program:
    """Prefers the file, if this machine has the same one, since other files beside it may hold its weights."""
    if os.access(path, os.R_OK) and path.read_bytes() == contents:
        return Program(path, options)
    return _from_contents(path, options, contents)


def load(path: str | os.PathLike[str], **options: Any) -> Program:
    """Compiles an .onnx or .jit file. Keywords are the library's options, such as threads=1 or fuse=False."""
    return Program(Path(path), spell_options(options))
