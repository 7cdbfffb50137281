"""Exports a Hugging Face language model to ONNX, with its key and value caches as inputs and outputs.

pip install torch transformers onnxscript
python examples/export_decoder.py smollm2.onnx [MODEL]

The inputs are input_ids [1, length] and past_0, past_1, ... [1, heads, past, size]. The outputs are the last token's
logits [1, vocabulary] and present_0, present_1, ... [1, heads, past + length, size].
"""

import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Step(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, past: list[Any]) -> Any:
        cache = DynamicCache(config=self.model.config)
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, past_key_values=cache, logits_to_keep=1).logits
        return logits[:, -1], *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def export(path: Path, name: str = MODEL) -> None:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    caches = range(2 * config.num_hidden_layers)
    past = [torch.zeros(1, config.num_key_value_heads, 5, config.head_dim) for _ in caches]
    torch.onnx.export(
        Step(model).eval(),
        (torch.ones(1, 3, dtype=torch.int64), past),
        path,
        input_names=["input_ids", *(f"past_{i}" for i in caches)],
        output_names=["logits", *(f"present_{i}" for i in caches)],
        dynamic_shapes=({1: "length"}, [{2: "past"} for _ in caches]),
        verbose=False,
    )


if __name__ == "__main__":
    export(Path(sys.argv[1]), *sys.argv[2:])
