"""Other sizes of a workload, made by rewriting the extents in its text."""

import math
import re

import onnx

from bench.peers.source import parameters
from bench.peers.to_onnx import to_onnx

SMALLEST_FREE_EXTENT = 16  # smaller ones are structure: colours, corners, gates
MOST_BYTES = 1 << 30  # every peer holds its own copy at once


def free_extents(text: str) -> list[int]:
    extents = (extent for parameter in parameters(text) for extent in parameter.shape)
    return list(dict.fromkeys(extent for extent in extents if extent >= SMALLEST_FREE_EXTENT))


def replace_extent(text: str, old: int, new: int) -> str:
    return re.sub(rf"(?<![\w.]){old}(?![\w.])", str(new), text)


def is_valid(text: str) -> bool:
    try:
        to_onnx(text)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def size_in_bytes(value: onnx.ValueInfoProto) -> int:
    tensor = value.type.tensor_type
    itemsize: int = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).itemsize
    return itemsize * math.prod(int(dim.dim_value) for dim in tensor.shape.dim)


def scaled(text: str, factor: float) -> str:
    """About `factor` times the work, by changing the first free extent. It may occur twice, as in a square matrix."""
    graph = to_onnx(text).graph
    values = [*graph.input, *graph.output]
    factor = min(factor, MOST_BYTES / sum(map(size_in_bytes, values)))
    if not free_extents(text):
        return text
    extent = free_extents(text)[0]
    power = max([dim.dim_value for dim in value.type.tensor_type.shape.dim].count(extent) for value in values)
    wanted = max(1, round(extent * factor ** (1 / power)))
    return next(filter(is_valid, (replace_extent(text, extent, new) for new in range(wanted, wanted + extent + 1))))


def with_odd_extents(text: str) -> str:
    """Adds one to each even, free extent that the graph's other shapes allow to change."""
    for extent in free_extents(text):
        candidate = replace_extent(text, extent, extent | 1)
        text = candidate if is_valid(candidate) else text
    return text
