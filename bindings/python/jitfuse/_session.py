"""jitfuse.InferenceSession: a Program behind the interface of ONNX Runtime, so that one changed import is enough."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ._calls.arrays import Array
from ._program import Model, Port, load

_PROVIDER = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1  # what ONNX Runtime gives for a model that has none
_ONNX_TYPES = {"float32": "float", "float64": "double"}  # the other dtypes have NumPy's names


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    """Those of ONNX Runtime's options that have a meaning here. Setting any other is an AttributeError."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0  # always met, since ops run one after another
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL  # the lowest fuses nothing
    log_severity_level: int = -1  # always met, since nothing is logged
    # These only tune ONNX Runtime's executor, and change no result. A program plans its own order and memory.
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True

    def add_session_config_entry(self, key: str, value: str) -> NoReturn:
        raise NotImplementedError(f"jitfuse has nothing like the session config entry {key}")


class NodeArg(NamedTuple):
    """An input or output. A dim is its size, its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Every level is met, since nothing is logged."""
    if severity not in range(5):
        raise ValueError(f"the severity must be from 0 to 4, not {severity!r}")


def _read_options(given: SessionOptions) -> dict[str, Any]:
    """ONNX Runtime's own cannot list the config entries and initializers that it was given, so they would be lost."""
    if not isinstance(given, SessionOptions):
        kind = type(given)
        raise TypeError(f"sess_options must be a jitfuse.SessionOptions, not {kind.__module__}.{kind.__name__}")
    fuses = int(given.graph_optimization_level) != GraphOptimizationLevel.ORT_DISABLE_ALL
    return {"threads": given.intra_op_num_threads, "fuse": None if fuses else False}


def _check_providers(providers: Sequence[Any], options: Sequence[Mapping[str, Any]]) -> None:
    """As in ONNX Runtime, the list is an order of preference, from which those that are not available drop out."""
    if options and len(options) != len(providers):
        raise ValueError(f"provider_options needs an entry for each of the {len(providers)} providers")
    entries: list[tuple[str, Mapping[str, Any]]] = [
        (entry, {}) if isinstance(entry, str) else entry for entry in providers
    ]
    names = [name for name, _ in entries]
    if names and _PROVIDER not in names:
        raise NotImplementedError(f"jitfuse has no {', '.join(names)}; put {_PROVIDER} among the providers")
    for index, (name, settings) in enumerate(entries):
        if name == _PROVIDER and (unknown := [*settings, *(options[index] if options else ())]):
            raise NotImplementedError(f"jitfuse has nothing like the provider option {unknown[0]}")


class InferenceSession:
    """Compiles a model. Further keywords are jitfuse's own options, as for `load`."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        _check_providers([providers] if isinstance(providers, str) else providers or (), provider_options or ())
        session_options = {} if sess_options is None else _read_options(sess_options)
        self.program = load(path_or_bytes, **session_options | options)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: None = None
    ) -> list[Array]:
        """The named outputs, or all of them for None."""
        if run_options is not None:
            raise NotImplementedError("jitfuse has nothing like run_options")
        if isinstance(output_names, str):
            raise TypeError(f"output_names is a list of names, such as [{output_names!r}]")
        names = [port.name for port in self.program.outputs]
        wanted = list(output_names or names)
        if unknown := [name for name in wanted if name not in names]:
            raise ValueError(f"no output is named {unknown[0]!r}; there are {', '.join(names)}")
        results = self.program.run(input_feed)
        return [np.asarray(results[name], order="C") for name in wanted]

    def io_binding(self) -> NoReturn:
        raise NotImplementedError("jitfuse has no io_binding; session.program(*inputs, out=outputs) uses your buffers")

    def _shape_of(self, port: Port) -> list[int | str | None]:
        """What the model declares fills in what cannot be inferred."""
        names = self.program.dim_names[port.name]
        inferred = [name or size for name, size in zip(names, port.shape or (), strict=True)]
        lines = self.program.metadata.get(f"onnx:shape:{port.name}", "").split("\n")[:-1]
        declared = [int(line) if line.isdecimal() else line or None for line in lines]
        if len(declared) != len(inferred):
            return declared if port.shape is None else inferred
        return [
            ours if isinstance(ours, int) else theirs or ours for ours, theirs in zip(inferred, declared, strict=True)
        ]

    def _describe(self, ports: tuple[Port, ...]) -> list[NodeArg]:
        return [
            NodeArg(port.name, f"tensor({_ONNX_TYPES.get(port.dtype.name, port.dtype.name)})", self._shape_of(port))
            for port in ports
        ]

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self.program.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self.program.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._describe(self.program.defaults)

    def get_modelmeta(self) -> ModelMetadata:
        metadata = self.program.metadata
        texts = {field: metadata.get(f"onnx:{field}", "") for field in ModelMetadata._fields[:-2]}
        version = int(metadata.get("onnx:version", _NO_VERSION))
        custom = {key: value for key, value in metadata.items() if not key.startswith("onnx:")}
        return ModelMetadata(**texts, version=version, custom_metadata_map=custom)

    def get_providers(self) -> list[str]:
        return get_available_providers()
