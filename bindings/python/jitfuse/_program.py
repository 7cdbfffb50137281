"""jitfuse.load: a program from an ONNX model, .jit text or a saved program."""

import itertools
import math
import operator
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol, SupportsIndex, TypeAlias, runtime_checkable

import numpy as np

from . import _native
from ._calls.arrays import Array, DType, as_input
from ._calls.compiled import Compiled, Guard, GuardKind, Options, Variant, bind, spell_options
from ._calls.conditions import Step
from ._progress import progress

_SAVED_SUFFIX = ".jitfuse"
_MAX_COMBINATIONS = 1 << 20  # of sizes to prepare
_MAX_REPLACING = 8  # programs for different sets of replaced defaults


@runtime_checkable
class _ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | _ModelProto


class Port(NamedTuple):
    """An input or output as the model declares it. What is unknown until run time is None."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...] | None


def _port(name: str, spec: tuple[DType, tuple[int, ...] | None], _dim_names: object) -> Port:
    dtype, shape = spec
    return Port(name, dtype, shape and tuple(None if dim < 0 else dim for dim in shape))


def _convert(thing: Any, port: Port) -> Array:
    """Python's own numbers have no width, so they take the port's, unless that would drop a fraction."""
    array = as_input(thing, f"input {port.name}")
    if type(thing) in (int, float, list, tuple) and (
        array.dtype.kind != "f" or not array.size or port.dtype.kind not in "biu"
    ):
        return np.asarray(thing, port.dtype)
    return array


def _names_in(options: Options, option: str) -> list[str]:
    listed = dict(options).get(option)
    return os.fsdecode(listed).split(",") if listed else []


def _list_sizes(dim: str, sizes: SupportsIndex | Iterable[SupportsIndex]) -> Collection[int]:
    try:
        given = itertools.islice(sizes, _MAX_COMBINATIONS + 1) if isinstance(sizes, Iterable) else [sizes]
        listed = [operator.index(size) for size in given]
    except TypeError:
        raise TypeError(f"{dim} takes a size or several, such as range(1, 513), not {sizes!r:.60}") from None
    if not listed:
        raise ValueError(f"{dim} is given no size")
    return listed


class Program(Compiled):
    """A compiled model. Call it with its inputs by position, by name or in a dict; several outputs come as a tuple.

    A call may also give any of `defaults` by name.
    """

    def __init__(self, name: str, source: "_native.Graph | Path", options: Options) -> None:
        """A path is that of a saved program."""
        self._name, self._options = name, options
        self._graph = None if isinstance(source, Path) else source
        program = _native.compile_graph(os.fsencode(source) if isinstance(source, Path) else source, options)
        (inputs, outputs), defaults = _native.program_ports(program), _native.program_defaults(program)
        self.inputs = tuple(_port(*port) for port in inputs)
        self.outputs = tuple(_port(*port) for port in outputs)
        self.defaults = tuple(_port(*port) for port in defaults)
        self.dim_names = {port: names for port, _, names in (*outputs, *defaults, *inputs)}
        self.metadata = dict(_native.program_metadata(program))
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
        if len(args) == 1 and isinstance(named := args[0], Mapping):
            if repeated := kwargs.keys() & named.keys():
                raise TypeError(f"the input {min(repeated)} is given twice")
            args, kwargs = (), {**named, **kwargs}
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
                options = (*self._options, ("replace_defaults", listed))
                if self._graph is None:
                    program = _restore(self._name, self._saved_bytes(), options)
                else:
                    program = Program(self._name, self._graph, options)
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

    def run(self, inputs: Mapping[str, Any], /) -> dict[str, Array]:
        """Takes the inputs by name, and gives the outputs by name."""
        try:
            arguments = [inputs[name] for name in self._names] if len(inputs) == len(self._names) else [inputs]
        except KeyError:
            arguments = [inputs]  # the slow path says what is wrong
        results = self(*arguments)
        outputs = [results] if len(self.outputs) == 1 else results
        return {port.name: output for port, output in zip(self.outputs, outputs, strict=True)}

    def prepare(self, /, **sizes: SupportsIndex | Iterable[SupportsIndex]) -> None:
        """Compiles ahead for every combination of sizes of the named dims, as in prepare(B=1, S=range(1, 513))."""
        choices = [[(dim, size) for size in _list_sizes(dim, given)] for dim, given in sizes.items()]
        count = math.prod(map(len, choices))
        if count > _MAX_COMBINATIONS:
            raise ValueError(f"that is past the limit of {_MAX_COMBINATIONS} combinations of sizes")
        with progress(count) as show:
            for index, chosen in enumerate(itertools.product(*choices)):
                show(index, " ".join(f"{dim}={size}" for dim, size in chosen))
                _native.program_prepare(self._latest_variant().program, chosen)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the graph, its weights, and the machine code of all that has been prepared or run so far."""
        if not _is_saved(Path(path)):
            raise ValueError(f"{path}: the name of a saved program ends in {_SAVED_SUFFIX}")
        _native.program_save(self._latest_variant().program, os.fsencode(path))

    def _saved_bytes(self) -> bytes:
        with TemporaryDirectory() as folder:
            file = Path(folder, f"program{_SAVED_SUFFIX}")
            self.save(file)
            return file.read_bytes()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(port.name for port in ports) for ports in (self.inputs, self.outputs))
        return f"<jitfuse.Program {self._name}: ({inputs}) -> ({outputs})>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Saves the program that is in memory, weights and all, since the model's files may have changed or gone."""
        target = {} if self._graph is None else {"target": b"host"}  # only one that was loaded keeps the saved target
        return _restore, (self._name, self._saved_bytes(), tuple((target | dict(self._options)).items()))


def _restore(name: str, contents: bytes, options: Options) -> Program:
    with TemporaryDirectory() as folder:
        file = Path(folder, f"program{_SAVED_SUFFIX}")
        file.write_bytes(contents)
        return Program(name, file, options)


def _is_saved(file: Path) -> bool:
    return file.name.lower().endswith(_SAVED_SUFFIX)


def load(path: Model, **options: Any) -> Program:
    """Compiles a model: an ONNX, .jit or .jitfuse file, the bytes of one, or a ModelProto.

    Keywords are the library's options, such as threads=1 or fuse=False. A saved program's machine code is used only if
    the file's name ends in .jitfuse, and such a file must be trusted as a shared library is.
    """
    spelled = spell_options(options, is_model=True)
    model = path.SerializeToString() if isinstance(path, _ModelProto) else path
    if isinstance(model, bytes | bytearray | memoryview):
        return Program("model", _native.graph_parse("model.onnx", bytes(model)), spelled)
    file = Path(model)
    file.stat()  # raises FileNotFoundError or its kin, which are more exact than the library's error
    return Program(file.name, file if _is_saved(file) else _native.graph_read(os.fsencode(file)), spelled)
