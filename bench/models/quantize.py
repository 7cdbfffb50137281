"""Quantizes a vision model with ONNX Runtime's own tool, as its users do."""

from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from bench.peers.source import Array

CALIBRATION_IMAGES = 4


class RandomImages(quantization.CalibrationDataReader):
    def __init__(self, path: Path) -> None:
        image = onnx.load(path).graph.input[0]
        shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
        random = np.random.default_rng(0)
        self.feeds = iter([{image.name: random.standard_normal(shape, np.float32)} for _ in range(CALIBRATION_IMAGES)])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def quantize_statically(source: Path, path: Path) -> None:
    """Weights get 7 bits, since ONNX Runtime's products of 8 saturate on a CPU without VNNI."""
    quantization.quantize_static(
        source,
        path,
        RandomImages(source),
        quant_format=quantization.QuantFormat.QDQ,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,
    )
