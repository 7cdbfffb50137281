"""An ONNX file to measure, and inputs of any size for it."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import onnx

from bench.models.inputs import model_inputs
from bench.peers.source import Array

Inputs = dict[str, Array]

# Where a model quantizes, a last bit decides some roundings, and each of those moves a value by a whole step.
TOLERANCE, QUANTIZED_TOLERANCE = 1e-4, 0.1


class Model:
    """A dynamic dim is the batch if it comes first, and otherwise the size: a length, or an image's side.

    `dims` fixes dynamic dims by name.
    """

    def __init__(self, path: Path, dims: Mapping[str, int]) -> None:
        self.path, self.name, self.dims = path, path.stem, dims
        graph = onnx.load(path, load_external_data=False).graph
        quantizes = any(node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") for node in graph.node)
        self.tolerance = QUANTIZED_TOLERANCE if quantizes else TOLERANCE
        weights = {tensor.name for tensor in graph.initializer}
        types = {value.name: value.type.tensor_type for value in graph.input if value.name not in weights}
        self.dtypes = {name: onnx.helper.tensor_dtype_to_np_dtype(each.elem_type) for name, each in types.items()}
        self.shapes: dict[str, list[int | str]] = {
            name: [dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in each.shape.dim]
            for name, each in types.items()
        }
        self.dim_names = {dim for shape in self.shapes.values() for dim in shape if isinstance(dim, str)}
        ids = self.shapes.get("input_ids", [])
        self.takes_tokens = len(ids) == 2 and all(isinstance(dim, str) and dim not in dims for dim in ids)

    def inputs(self, batch: int, size: int) -> Inputs:
        if self.takes_tokens:
            made = model_inputs(self.path, batch, size)
            return {name: array.astype(self.dtypes[name]) for name, array in made.items()}
        random = np.random.default_rng([batch, size])

        def make(name: str) -> Array:
            shape = [
                dim if isinstance(dim, int) else self.dims.get(dim, size if axis else batch)
                for axis, dim in enumerate(self.shapes[name])
            ]
            is_integer = self.dtypes[name].kind in "biu"  # 0 and 1 serve as indices and as masks
            return (random.integers(0, 2, shape) if is_integer else random.normal(size=shape)).astype(self.dtypes[name])

        return {name: make(name) for name in self.shapes}

    def distinct_inputs(self, sizes: Iterable[tuple[int, int]]) -> Iterator[tuple[str, Inputs]]:
        """For each batch and size that gives new shapes, the inputs and the shape of the first."""
        seen = set()
        for batch, size in sizes:
            inputs = self.inputs(batch, size)
            label = "x".join(str(dim) for array in list(inputs.values())[:1] for dim in array.shape)
            if label not in seen:
                seen.add(label)
                yield label, inputs
