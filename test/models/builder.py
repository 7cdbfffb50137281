"""Writes ONNX models: `g.Add(x, 1.0)` adds a node. An operand that is not a value's name becomes an initializer."""

from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Builder:
    def __init__(self, opset):
        self.opset, self.graph, self.random = opset, onnx.GraphProto(name="model"), np.random.default_rng(0)

    def __getattr__(self, op):
        return partial(self.node, op)

    def node(self, op, *operands, outputs=1, **attributes):
        names = [f"{op}_{len(self.graph.node)}_{i}" for i in range(outputs)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        self.graph.node.append(helper.make_node(op, inputs, names, **attributes))
        return names if outputs > 1 else names[0]

    def constant(self, value):
        array, name = np.asarray(value), f"constant_{len(self.graph.initializer)}"
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape, mean=0):
        return self.constant(self.random.normal(mean, 0.2, shape))

    def input(self, name, dtype, *shape):
        self.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def save(self, path, *outputs):
        self.graph.output.extend(helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for y in outputs)
        onnx.save(
            helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9), path
        )
