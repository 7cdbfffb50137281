"""PyTorch, one native op at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from bench.peers.adapters import Settings
from bench.peers.case import Call, Case
from bench.peers.source import DTYPES, Array, bind


def reduction(function: Any) -> Any:
    return lambda x, axis=None, keepdims=False: function(x, dim=axis, keepdim=keepdims)


def depth_to_space(x: Any, block_size: int, mode: str) -> Any:
    assert mode == "CRD"
    return functional.pixel_shuffle(x, block_size)


SAME_NAME = "abs asin cos erf exp log reciprocal relu round sigmoid sin sqrt tanh where clip reshape"
OPS = {
    **{name: getattr(torch, dtype) for name, dtype in DTYPES.items()},
    **{name: getattr(torch, name) for name in SAME_NAME.split()},
    **{name: getattr(functional, name) for name in ("gelu", "silu", "softplus")},
    "sum": reduction(torch.sum),
    "mean": reduction(torch.mean),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "argmax": reduction(torch.argmax),
    "astype": lambda x, dtype: x.to(dtype),
    "concat": lambda parts, axis: torch.cat(parts, axis),
    "cumulative_sum": lambda x, axis: torch.cumsum(x, axis),
    "depth_to_space": depth_to_space,
    "group_norm": lambda x, weight, bias, num_groups: functional.group_norm(x, num_groups, weight, bias),
    "layer_norm": lambda x, weight, bias: functional.layer_norm(x, x.shape[-1:], weight, bias),
    "log_softmax": lambda x, axis: torch.log_softmax(x, axis),
    "maximum": torch.clamp_min,  # unlike torch.maximum, it takes a number too
    "minimum": torch.clamp_max,
    "permute_dims": torch.permute,
    "softmax": lambda x, axis: torch.softmax(x, axis),
    "split": lambda x, sections, axis: torch.chunk(x, sections, axis),
    "stack": lambda parts, axis: torch.stack(parts, axis),
    "take": lambda table, indices: functional.embedding(indices, table),
    "take_along_axis": lambda x, indices, axis: torch.gather(x, axis, indices),
}


def version() -> str:
    return f"{torch.__version__} ({torch.backends.cpu.get_cpu_capability()})"


def make_function(case: Case, settings: Settings) -> Callable[..., Any]:
    """The results are row-major, as every other peer's are: PyTorch would otherwise skip a final transpose."""
    torch.set_num_threads(settings.threads)
    torch.set_grad_enabled(False)
    graph = bind(case.source.read_text(), OPS, torch.from_numpy)

    def function(*tensors: Any) -> Any:
        results = graph(*tensors)
        return tuple(y.contiguous() for y in results) if isinstance(results, tuple) else results.contiguous()

    return function


def prepare(case: Case, inputs: dict[str, Array], _outputs: tuple[Array, ...], settings: Settings) -> Call:
    return partial(make_function(case, settings), *map(torch.from_numpy, inputs.values()))
