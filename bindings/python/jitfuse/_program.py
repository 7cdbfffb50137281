"""jitfuse.load: a program from an .onnx or .jit file."""

import operator
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Array, DType, as_input
from ._compiled import Compiled, Guard, GuardKind, Options, Variant, bind, spell_options
from ._conditions import Step

_PICKLED_TEXT = "pickled.jit"
_MAX_REPLACING = 8  # programs for different sets of replaced defaults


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


def _names_in(options: Options, option: str) -> list[str]:
    listed = dict(options).get(option)
    return os.fsdecode(listed).split(",") if listed else []


class Program(Compiled):
    """A compiled model. Call it with its inputs by position or by name; several outputs come as a tuple.

    A call may also give any of `defaults` by name.
    """

    def __init__(self, name: str, graph: "_native.Graph", options: Options) -> None:
        self._name, self._graph, self._options = name, graph, options
        program = _native.compile_graph(graph, options)
        inputs, outputs = _native.program_ports(program)
        self.inputs = tuple(_port(*port) for port in inputs)
        self.outputs = tuple(_port(*port) for port in outputs)
        self.defaults = tuple(_port(*port) for port in _native.program_defaults(program))
        self._names = tuple(port.name for port in self.inputs)
        self._default_names = frozenset(port.name for port in self.defaults)
        self._replacing: dict[frozenset[str], Program] = {}
        self._constants: dict[int, Array | None] = {
            self._names.index(name): None for name in _names_in(options, "constant_inputs")
        }
        self._latest = Variant(None, (Guard(GuardKind.ARRAY),) * len(inputs), program)
        self._has_own_out = "out" in self._names or "out" in self._default_names
        if not self._constants:  # or else a call with other arrays than the last must go through _select
            self._keep(self._latest)

    def _select(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, tuple[Any, ...]]:
        if replaced := self._default_names.intersection(kwargs):
            return self._program_replacing(replaced)._select(args, kwargs)
        variant, arguments = self._latest_variant(), bind(self._name, self._names, args, kwargs)
        if self._find(None, arguments):
            return variant, arguments
        arrays = tuple(map(_convert, arguments, self.inputs))
        self._hold_constants(arrays)
        return variant, arrays

    def _program_replacing(self, names: frozenset[str]) -> "Program":
        with self._compiling():
            if names not in self._replacing:
                listed = os.fsencode(",".join([*_names_in(self._options, "replace_defaults"), *sorted(names)]))
                program = Program(self._name, self._graph, (*self._options, ("replace_defaults", listed)))
                self._replacing = dict([*self._replacing.items(), (names, program)][-_MAX_REPLACING:])
            return self._replacing[names]

    def _hold_constants(self, arrays: tuple[Array, ...]) -> None:
        """The library knows a constant input by its address, which a new array could take once the old one is freed."""
        for index, held in self._constants.items():
            if held is not None and held.ctypes.data != arrays[index].ctypes.data:
                _native.inputs_changed(self._latest_variant().program)
            self._constants[index] = arrays[index]
        are_held = tuple(Step(operator.is_, True, (index, (held,))) for index, held in self._constants.items())
        self._variants = (self._latest_variant()._replace(conditions=are_held),)

    def inputs_changed(self) -> None:
        """Call this after writing to an array that is passed as one of `constant_inputs`."""
        _native.inputs_changed(self._latest_variant().program)
        for program in self._replacing.values():
            program.inputs_changed()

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
    return Program(file.name, _native.graph_read(os.fsencode(file)), spell_options(options, is_model=True))
