"""Makes the benchmarks' ONNX files: python -m bench.models.export FOLDER minilm|distilgpt2|llama|resnet50..."""

import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoModelForImageClassification, LlamaConfig

SMALL_LLAMA = {
    "vocab_size": 8000,
    "num_hidden_layers": 6,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "hidden_size": 512,
    "intermediate_size": 1408,
}


class Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.model(input_ids, attention_mask=attention_mask, use_cache=False).logits


def export(model: Any, path: Path) -> None:
    ids, dims = torch.ones(2, 7, dtype=torch.int64), {0: "batch", 1: "length"}
    mask = ids.triu()  # padded, so that masking is traced
    torch.onnx.export(
        Logits(model).eval(), (ids, mask), path, output_names=["logits"], dynamic_shapes=(dims, dims), verbose=False
    )


def make(name: str, path: Path) -> None:
    if name == "minilm":
        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    elif name == "resnet50":
        model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
        torch.onnx.export(model, (torch.zeros(2, 3, 224, 224),), path, dynamic_shapes=({0: "batch"},), verbose=False)
    elif name == "llama":
        torch.manual_seed(0)
        export(AutoModelForCausalLM.from_config(LlamaConfig(**SMALL_LLAMA)), path)
    else:
        export(AutoModelForCausalLM.from_pretrained(f"distilbert/{name}"), path)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:]:
        make(name, folder / f"{name}.onnx")
