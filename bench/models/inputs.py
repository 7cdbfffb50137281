"""Inputs for a transformer, by the names that exporters give them."""

from pathlib import Path

import numpy as np
import onnx

from bench.peers.source import Array

TOKENS = 50  # every model's vocabulary has at least as many


def tokens(batch: int, length: int, past: int = 0) -> dict[str, Array]:
    """Each sequence has one more masked position at its end than the one before."""
    random = np.random.default_rng([batch, length, past])
    kept = np.maximum(past + length - np.arange(batch), 1)
    return {
        "input_ids": random.integers(0, TOKENS, (batch, length)),
        "attention_mask": (np.arange(past + length) < kept[:, None]).astype(np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        "token_type_ids": random.integers(0, 2, (batch, length)),
    }


def model_inputs(path: Path, batch: int, length: int, past: int = 0) -> dict[str, Array]:
    """In the model's order. An input that is not about the tokens is a cache, of [batch, heads, past, size]."""
    known, random = tokens(batch, length, past), np.random.default_rng(0)

    def make(value: onnx.ValueInfoProto) -> Array:
        if value.name in known:
            return known[value.name]
        _, heads, _, size = (dim.dim_value for dim in value.type.tensor_type.shape.dim)
        return random.standard_normal((batch, heads, past, size), np.float32)

    return {value.name: make(value) for value in onnx.load(path, load_external_data=False).graph.input}
