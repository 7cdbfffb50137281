"""A region is a run of nodes that jitfuse compiles as one program. It writes into tensors that PyTorch allocates."""

import ctypes
import weakref
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .. import _native
from .._calls.compiled import ANY_SIZE, Options, Variant
from ._lowering import Lowering, is_write
from ._prepare import CHANNELS_LAST
from ._sizes import as_function

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"the jitfuse backend needs PyTorch 2.10 or later, not {torch.__version__}")

EXCHANGE = torch.Tensor.__dlpack_c_exchange_api__
REFUSALS = ValueError, TypeError, RuntimeError, OverflowError  # of a graph, or of tensors, before anything is written


@cache
def _gomp_parallel() -> int:
    """The entry to the OpenMP runtime that PyTorch uses. GNU's, LLVM's and Intel's all have it."""
    library = ctypes.CDLL(str(Path(torch._C.__file__)))
    return ctypes.cast(library.GOMP_parallel, ctypes.c_void_p).value or 0


class Region:
    """Call it with a value for each of `sources`, and then a tensor to fill for each of `outputs`."""

    __name__ = "region"  # FX names the call after it

    def __init__(self, nodes: list[Node], outputs: list[Node], options: Options, frozen: set[Node]) -> None:
        lowering = Lowering()
        for node in nodes:
            lowering.add(node)
        builder = lowering.builder
        for index, node in enumerate(outputs):
            _native.graph_output(builder.graph, f"y{index}", lowering.values[node].id)
        # PyTorch may have to run the nodes, and then needs every number that they name.
        numbers = [x for node in nodes for x in node.all_input_nodes if x not in lowering.values]
        for symbol in sorted({s for x in numbers for s in x.meta["val"].node.expr.free_symbols}, key=str):
            builder.value(symbol, torch.float64)
        # An open dim keeps the compiler from planning now, for row-major tensors. The first call has the true strides.
        builder.input(0, torch.uint8, (ANY_SIZE,))
        self.nodes, self.outputs, self.sources = nodes, outputs, builder.sources
        self.frozen = [index for index, source in enumerate(self.sources) if source in frozen]
        if self.frozen:
            options += (("constant_inputs", ",".join(f"x{index}" for index in self.frozen).encode()),)
        self.failure: str | None = None  # why PyTorch had to run it, if it ever had to
        self._plans, self._watched = 0, weakref.WeakSet[Any]()
        self._program: Any = None
        try:
            # Dynamo compiles again when the number of threads changes.
            self._program = _native.compile_graph(builder.graph, options, (_gomp_parallel(), torch.get_num_threads()))
        except REFUSALS as error:
            self.failure = str(error)

    def __call__(self, *ports: Any) -> None:
        if self._program is None:
            return self._run_in_pytorch(ports)
        try:
            _native.run_foreign(self._program, EXCHANGE, ports)
        except IndexError as error:
            failure: Exception = error
        except REFUSALS as error:
            self.failure, failure = str(error), error
        else:
            return self._watch_weights(ports) if self.frozen else None
        if isinstance(failure, IndexError):
            self._run_in_pytorch(ports, writes=False)  # raises the error that eager mode would
            raise failure
        return self._run_in_pytorch(ports)

    def _run_in_pytorch(self, ports: tuple[Any, ...], writes: bool = True) -> None:
        known = dict(zip(self.sources, ports, strict=False))

        def look_up(node: Node) -> Any:
            if node.op == "placeholder" and node.meta.get(CHANNELS_LAST):
                return known[node].contiguous()
            if node in known:
                return known[node]
            function, symbols = as_function(node.meta["val"].node.expr)
            return function(*[known[symbol] for symbol in symbols])

        for node in self.nodes:
            if writes or not is_write(node):
                known[node] = node.target(*map_arg(node.args, look_up), **map_arg(node.kwargs, look_up))
        for node, tensor in zip(self.outputs, ports[len(self.sources) :], strict=True):
            if writes and not is_write(node):
                tensor.copy_(known[node])

    def _watch_weights(self, ports: tuple[Any, ...]) -> None:
        """A packed weight is known by its address, which another model's weight may take once this one is freed."""
        plans = _native.program_counter(self._program, "plans_made")
        if plans == self._plans:
            return
        self._plans = plans
        for storage in (ports[index].untyped_storage() for index in self.frozen):
            if storage not in self._watched:
                self._watched.add(storage)
                weakref.finalize(storage, _forget_weights, weakref.ref(self)).atexit = False

    def launches(self) -> int:
        return _native.program_counter(self._program, "launches")

    def dump(self, stage: str) -> str:
        return _native.dump(Variant(None, (), self._program), stage)


def _forget_weights(reference: "weakref.ref[Region]") -> None:
    if region := reference():
        _native.inputs_changed(region._program)
