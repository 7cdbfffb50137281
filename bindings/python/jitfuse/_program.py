"""jitfuse.load: a program from an .onnx or .jit file."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, DType, as_input
from ._compiled import Compiled, Guard, GuardKind, Options, Variant, bind, spell_options

_PICKLED_TEXT = "pickled.jit"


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


class Program(Compiled):
    """A compiled model. Call it with its inputs by position or by name; several outputs come as a tuple."""

    def __init__(self, name: str, graph: "_native.Graph", options: Options) -> None:
        self._name, self._graph, self._options = name, graph, options
        program = _native.compile_graph(graph, options)
        inputs, outputs = _native.program_ports(program)
        self.inputs = tuple(_port(*port) for port in inputs)
        self.outputs = tuple(_port(*port) for port in outputs)
        self._names = tuple(port.name for port in self.inputs)
        self._latest = Variant(None, (Guard(GuardKind.ARRAY),) * len(inputs), program)
        self._has_own_out = "out" in self._names
        self._keep(self._latest)

    def _select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, tuple[Any, ...]]:
        variant, arguments = self._latest_variant(), bind(self._name, self._names, args, kwargs)
        if self._find(None, arguments):
            return variant, arguments
        return variant, tuple(map(_convert, arguments, self.inputs))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(port.name for port in ports) for ports in (self.inputs, self.outputs))
        return f"<jitfuse.Program {self._name}: ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Saves the graph that is in memory, weights and all, since the model's files may have changed or gone."""
        with TemporaryDirectory() as folder:
            _native.graph_save(self._graph, os.fsencode(Path(folder, _PICKLED_TEXT)))
            files = {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}
        return _restore, (self._name, files, self._options)


def _restore(name: str, files: dict[str, bytes], options: Options) -> Program:
    with TemporaryDirectory() as folder:
        for file_name, contents in files.items():
            Path(folder, file_name).write_bytes(contents)
        graph = _native.graph_read(os.fsencode(Path(folder, _PICKLED_TEXT)))
    return Program(name, graph, options)


def load(path: str | os.PathLike[str], **options: Any) -> Program:
    """Compiles an ONNX or .jit file. Keywords are the library's options, such as threads=1 or fuse=False."""
    file = Path(path)
    file.stat()  # raises FileNotFoundError or its kin, which are more exact than the library's error
    return Program(file.name, _native.graph_read(os.fsencode(file)), spell_options(options))
