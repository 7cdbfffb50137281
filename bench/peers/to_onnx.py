"""Converts a workload to an ONNX model, by running it on values that record ONNX's own operators.

python -m bench.peers.to_onnx WORKLOAD.jit MODEL.onnx
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.peers.source import DTYPES, Array, as_tuple, bind, definition, parameters

OPSET = 21
IR_VERSION = 10


@dataclass
class Value:
    recorder: "Recorder"
    name: str
    type: onnx.TypeProto

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type))

    @property
    def shape(self) -> list[int]:
        return [dim.dim_value for dim in self.type.tensor_type.shape.dim]

    @property
    def T(self) -> "Value":
        return node("Transpose", self)

    def __neg__(self) -> "Value":
        return node("Neg", self)

    def __getitem__(self, index: Any) -> "Value":
        slices = list(as_tuple(index))
        if ... in slices:
            at = slices.index(...)
            slices[at : at + 1] = [slice(None)] * (len(self.shape) - len(slices) + 1)
        bounds = [(*part.indices(self.shape[axis]), axis) for axis, part in enumerate(slices) if part != slice(None)]
        starts, ends, steps, axes = map(integers, zip(*bounds, strict=True))
        return node("Slice", self, starts, ends, axes, steps)


class Recorder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, onnx.TensorProto] = {}

    def leaf(self, name: str, dtype: Any, shape: Sequence[int]) -> Value:
        return Value(self, name, helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))

    def constant(self, array: Array) -> Value:
        name = f"constant.{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(array, name)
        return self.leaf(name, array.dtype, array.shape)

    def add(self, op: str, operands: Sequence[Any], count: int, attributes: dict[str, Any]) -> list[Value]:
        """A Python number takes the dtype of the last operand that is a tensor."""
        dtype = [operand for operand in operands if isinstance(operand, Value)][-1].dtype
        inputs = [
            x if isinstance(x, Value) else self.constant(np.asarray(x, getattr(x, "dtype", dtype))) for x in operands
        ]
        names = [f"{op}.{len(self.nodes)}.{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, [x.name for x in inputs], names, **attributes))
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(op, OPSET),
            self.nodes[-1],
            {x.name: x.type for x in inputs},
            self.constants,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        return [Value(self, name, types[name]) for name in names]


def node(op: str, *operands: Any, **attributes: Any) -> Value:
    recorder = next(operand.recorder for operand in operands if isinstance(operand, Value))
    return recorder.add(op, operands, 1, attributes)[0]


def integers(values: Any) -> Array:
    return np.array(values, np.int64).reshape(-1)


def define_operator(method: str, op: str) -> None:
    setattr(Value, f"__{method}__", lambda x, y: node(op, x, y))
    setattr(Value, f"__r{method}__", lambda x, y: node(op, y, x))


for _pair in {"add": "Add", "sub": "Sub", "mul": "Mul", "truediv": "Div", "pow": "Pow", "matmul": "MatMul"}.items():
    define_operator(*_pair)


def reduce(op: str, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    return node(op, x, *([] if axis is None else [integers(axis)]), keepdims=keepdims)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    return node("Reshape", x, integers(shape))


def require_equal_parts(size: int, parts: int) -> None:
    """ONNX allows a shorter last part, but the other peers do not."""
    if size % parts:
        raise onnx.shape_inference.InferenceError(f"{size} does not split into {parts} equal parts")


def split(x: Value, sections: int, axis: int) -> list[Value]:
    require_equal_parts(x.shape[axis], sections)
    return x.recorder.add("Split", [x], sections, {"axis": axis, "num_outputs": sections})


def group_norm(x: Value, weight: Value, bias: Value, num_groups: int) -> Value:
    """As PyTorch exports it: ONNX Runtime has a kernel for InstanceNormalization, but expands GroupNormalization."""
    require_equal_parts(x.shape[1], num_groups)
    ones = np.ones(num_groups, x.dtype)
    normal = node("InstanceNormalization", reshape(x, [x.shape[0], num_groups, -1]), ones, 0 * ones)
    per_channel = [-1] + [1] * (len(x.shape) - 2)
    return node("Add", node("Mul", reshape(normal, x.shape), reshape(weight, per_channel)), reshape(bias, per_channel))


SAME_NAME = "abs asin cos erf exp gelu log reciprocal relu round sigmoid sin softmax softplus sqrt tanh where clip"
OTHER_NAME = {
    "maximum": "Max",
    "minimum": "Min",
    "log_softmax": "LogSoftmax",
    "layer_norm": "LayerNormalization",
    "take": "Gather",
    "take_along_axis": "GatherElements",
}
OPS: dict[str, Callable[..., Any]] = {
    **{name: partial(node, name.capitalize()) for name in SAME_NAME.split()},
    **{name: partial(node, op) for name, op in OTHER_NAME.items()},
    **{name: partial(reduce, f"Reduce{name.capitalize()}") for name in ("sum", "mean", "max", "min")},
    "argmax": lambda x, axis: node("ArgMax", x, axis=axis, keepdims=False),
    "astype": lambda x, dtype: node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))),
    "concat": lambda parts, axis: node("Concat", *parts, axis=axis),
    "cumulative_sum": lambda x, axis: node("CumSum", x, np.array(axis)),
    "depth_to_space": lambda x, block_size, mode: node("DepthToSpace", x, blocksize=block_size, mode=mode),
    "group_norm": group_norm,
    "permute_dims": lambda x, axes: node("Transpose", x, perm=axes),
    "reshape": reshape,
    "silu": lambda x: node("Mul", x, node("Sigmoid", x)),
    "split": split,
    "stack": lambda parts, axis: node("Concat", *(node("Unsqueeze", x, integers(axis)) for x in parts), axis=axis),
}


def to_onnx(text: str) -> onnx.ModelProto:
    """The model of a .jit file's text, with the type of every value. Shapes that disagree raise InferenceError."""
    recorder = Recorder()
    inputs = [recorder.leaf(parameter.name, parameter.dtype, parameter.shape) for parameter in parameters(text)]
    outputs = as_tuple(bind(text, {**OPS, **DTYPES}, recorder.constant)(*inputs))
    graph = helper.make_graph(
        recorder.nodes,
        definition(text).name,
        [helper.make_value_info(value.name, value.type) for value in inputs],
        [helper.make_value_info(value.name, value.type) for value in outputs],
        list(recorder.constants.values()),
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


if __name__ == "__main__":
    onnx.save(to_onnx(Path(sys.argv[1]).read_text()), sys.argv[2])
