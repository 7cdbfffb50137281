"""Quantizes a model with ONNX Runtime's tools: python -m bench.decode.quantize MODEL int8|q4 OUTPUT"""

import logging
import sys
from pathlib import Path

import onnx
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer


def fold_transposed_weights(graph: onnx.GraphProto) -> None:
    """The quantizers take only initializers, and would miss an output layer that is the embedding's transpose."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Transpose" and node.input[0] in weights]:
        axes = node.attribute[0].ints if node.attribute else None
        folded = numpy_helper.to_array(weights[node.input[0]]).transpose(axes)
        graph.initializer.append(numpy_helper.from_array(folded, node.output[0]))
        graph.node.remove(node)


def to_int8(model: onnx.ModelProto, path: Path) -> None:
    """Weights use 7 of their bits, since without VNNI ONNX Runtime's products of all 8 saturate."""
    quantize_dynamic(model, path, per_channel=True, reduce_range=True)


def to_q4(model: onnx.ModelProto, path: Path) -> None:
    quantizer = MatMulNBitsQuantizer(model, bits=4, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def main(source: str, form: str, target: str) -> None:
    logging.disable(logging.WARNING)
    model = onnx.load(source)
    del model.graph.value_info[:]  # the exporter's disagree with what the quantizer infers
    fold_transposed_weights(model.graph)
    {"int8": to_int8, "q4": to_q4}[form](model, Path(target))


if __name__ == "__main__":
    main(*sys.argv[1:])
