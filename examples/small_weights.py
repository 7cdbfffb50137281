"""Products with weights in ggml's Q8_0 and Q4_0, and in NF4. docs/weights.md explains them.

`blocks` is a uint8 array of [outputs, blocks of a row, bytes of a block]. Each function is plain NumPy, which would
widen the whole matrix. Under jitfuse.jit it is one kernel that decodes in registers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# fmt: off
NF4_LEVELS = np.array([
    -1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
], np.float32)
# fmt: on


def linear(x: Array, weights: Array) -> Array:
    return x @ weights.reshape(len(weights), -1).T


def q8_0(x: Array, blocks: Array) -> Array:
    scale, codes = blocks[..., :2].view(np.float16), blocks[..., 2:34].view(np.int8)
    return linear(x, codes.astype(np.float32) * scale)


def q4_0(x: Array, blocks: Array) -> Array:
    scale, pairs = blocks[..., :2].view(np.float16), blocks[..., 2:18]
    codes = np.concatenate([pairs & 15, pairs >> 4], axis=-1)
    return linear(x, (codes.astype(np.float32) - 8) * scale)


def nf4(x: Array, blocks: Array, levels: Array) -> Array:
    scale, pairs = blocks[..., :4].view(np.float32), blocks[..., 4:36]
    codes = np.stack([pairs >> 4, pairs & 15], axis=-1)
    return linear(x, levels[:16][codes] * scale[..., None])


def q4_0_by_integers(x: Array, blocks: Array) -> Array:
    scale, pairs = blocks[..., :2].view(np.float16)[..., 0], blocks[..., 2:18]
    codes = np.stack([pairs & 15, pairs >> 4], axis=2).astype(np.int32)
    x = x.reshape(len(x), -1, 2, 16)
    step = np.maximum(np.abs(x).max(axis=(2, 3)) / 127, 1e-37)  # a block of zeros must not divide by zero
    rounded = np.round(x / step[..., None, None]).astype(np.int8).astype(np.int32)
    sums = np.einsum("rbhk,nbhk->rbn", rounded, codes) - 8 * rounded.sum(axis=(2, 3), dtype=np.int32)[..., None]
    y: Array = (sums.astype(np.float32) * step[..., None] * scale.T).sum(axis=1)
    return y
