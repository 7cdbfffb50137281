"""The backend: Dynamo's graph goes through AOTAutograd, and each ATen graph that comes out is partitioned."""

import weakref
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.autograd import forward_ad
from torch.fx import GraphModule, Interpreter

from .. import _native
from .._calls.compiled import Options, spell_options
from ._lowering import is_plain
from ._partition import Partition
from ._prepare import CHANNELS_LAST, decompositions, drop_empty_parts, split_joint_graph
from ._region import EXCHANGE, Region
from ._rules import FREE, RULES

_OPTIONS = "frozen", "fuse", "target", "cache_dir", "cache_bytes", "max_plans", "profile"

_numbers = count()
compiled_graphs: "weakref.WeakValueDictionary[int, CompiledGraph]" = weakref.WeakValueDictionary()


class CompiledGraph:
    """One ATen graph, as AOTAutograd calls it: with a list that we may empty, so that saved tensors are freed early."""

    def __init__(self, title: str, options: Options, is_frozen: bool, module: GraphModule, _: object) -> None:
        inputs = module.graph.find_nodes(op="placeholder")
        frozen = set()
        if is_frozen:
            metadata = TracingContext.get().fw_metadata
            frozen = {inputs[i] for i in metadata.static_input_indices if not metadata.input_info[i].mutates_data}
        drop_empty_parts(module.graph)
        try:
            partition = Partition(module, options, frozen)
        except Exception as error:  # a limit that only a whole region reaches, or a fault of ours
            partition = Partition(module, options, frozen, f"its graph could not be compiled: {error}")
        partition.module.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
        partition.module.recompile()
        self.title, self.steps, self._run = title, partition.steps, partition.module.forward
        self._module, self._inputs = module, inputs
        self._gradients = [i for i, node in enumerate(inputs) if node.name.startswith("tangents")]
        self._boxed_call = True  # on the instance, since wrappers copy only its dict
        compiled_graphs[next(_numbers)] = self

    def __call__(self, inputs: list[Any]) -> Any:
        for i in self._gradients:  # which no guard has seen: one may be batched by vmap, or have a pending negation
            if isinstance(x := inputs[i], torch.Tensor) and (x.is_neg() or not torch._C._has_storage(x)):
                return self._run_in_pytorch(inputs)
        return self._run(inputs)

    def _run_in_pytorch(self, inputs: list[Any]) -> Any:
        pairs = zip(inputs, self._inputs, strict=True)
        arguments = [x.contiguous() if node.meta.get(CHANNELS_LAST) else x for x, node in pairs]
        return Interpreter(self._module).run(*arguments, enable_io_processing=False)


def _read_options(mode: str | None, options: Mapping[str, Any]) -> tuple[Options, bool]:
    if mode not in (None, "default"):
        raise ValueError(f"the jitfuse backend has no mode {mode!r}: leave mode out")
    for name in options:
        if name not in _OPTIONS:
            raise ValueError(f"the jitfuse backend has no option {name!r}; it has {', '.join(_OPTIONS)}")
    is_frozen = options.get("frozen", False)
    if not isinstance(is_frozen, bool):
        raise TypeError(f"the option frozen must be True or False, not {is_frozen!r}")
    spelled = spell_options({name: value for name, value in options.items() if name != "frozen"})
    # A bad value is the user's error, and no reason to run in PyTorch.
    _native.compile_graph(_identity(), (*spelled, ("threads", b"1")))
    return spelled, is_frozen


def _identity() -> "_native.Graph":
    graph = _native.graph_create()
    _native.graph_output(graph, "y", _native.graph_input(graph, "x", "f32", (-1,)))
    return graph


def backend(
    module: GraphModule, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="jitfuse")` calls for each graph that Dynamo captures."""
    spelled, is_frozen = _read_options(mode, options or {})
    traced = TracingContext.get().traced_code
    code = next((code for code in traced if "_dynamo" not in code.co_filename and code.co_name[:2] != "__"), traced[0])
    place = f"{code.co_name} ({code.co_filename}:{code.co_firstlineno})"
    written: list[int] = []

    def compile_graph(kind: str, graph: GraphModule, examples: object) -> CompiledGraph:
        if kind != "backward":
            infos = TracingContext.get().fw_metadata.input_info
            written.extend(index for index, info in enumerate(infos) if info.mutates_data)
        return CompiledGraph(f"{place}, {kind}", spelled, is_frozen and kind == "inference", graph, examples)

    compiled = aot_autograd(
        fw_compiler=partial(compile_graph, "forward"),
        bw_compiler=partial(compile_graph, "backward"),
        inference_compiler=partial(compile_graph, "inference"),
        partition_fn=split_joint_graph,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, inputs)
    return _or_eager(compiled, module, inputs, written)


def _or_eager(
    compiled: Callable[..., Any], module: GraphModule, inputs: Sequence[Any], written: list[int]
) -> Callable[..., Any]:
    """AOTAutograd takes separate inputs to stay separate, and to have no forward-mode tangents.

    No guard checks either, so eager mode runs a call that differs.
    """
    roles = "".join(
        "-" if type(x) not in (torch.Tensor, torch.nn.Parameter) or not is_plain(x) else "w" if i in written else "r"
        for i, x in enumerate(inputs)
    )

    def run(*arguments: Any) -> Any:
        differs = forward_ad._current_level >= 0 or (written and _native.writes_overlap(EXCHANGE, roles, arguments))
        return (module if differs else compiled)(*arguments)

    return run


def explain(stage: str | None = None) -> str:
    """What runs where, in each graph that torch.compile holds. A stage, such as "profile", adds each region's dump."""
    lines = []
    for graph in list(compiled_graphs.values()):
        lines.append(graph.title)
        for step in graph.steps:
            if not isinstance(step, Region):
                lines.append("  PyTorch: {}, because {}".format(*step))
                continue
            names = Counter(x.target._opname for x in step.nodes if x.target in RULES and x.target not in FREE)
            ops = ", ".join(name if n == 1 else f"{name} x{n}" for name, n in names.items())
            if step.failure:
                lines.append(f"  PyTorch: {ops}, because they could not be compiled: {step.failure}")
                continue
            lines.append(f"  jitfuse: {ops}, in {step.launches()} launches")
            if stage:
                lines.append(step.dump(stage))
    return "\n".join(lines)
