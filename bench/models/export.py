"""Makes the benchmarks' ONNX files: python -m bench.models.export FOLDER NAME..."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoModelForImageClassification, LlamaConfig, WhisperModel

from bench.models.networks import NETWORKS, UNet, calibrated
from bench.models.quantize import quantize_statically

TIMM_WEIGHTS = {
    "resnet18": "a1_in1k",
    "resnet50": "a1_in1k",
    "mobilenetv3_small_100": "lamb_in1k",
    "efficientnet_b0": "ra_in1k",
    "convnext_tiny": "in12k_ft_in1k",
}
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


def export_logits(model: Any, path: Path) -> None:
    ids, dims = torch.ones(2, 7, dtype=torch.int64), {0: "batch", 1: "length"}
    mask = ids.triu()  # padded, so that masking is traced
    torch.onnx.export(
        Logits(model).eval(), (ids, mask), path, output_names=["logits"], dynamic_shapes=(dims, dims), verbose=False
    )


def export_fixed(model: Any, path: Path, shape: tuple[int, ...] = (1, 3, 224, 224)) -> None:
    torch.onnx.export(model.eval(), (torch.zeros(shape),), path, external_data=False, verbose=False)


def export_dynamic(model: Any, path: Path, *, dynamo: bool) -> None:
    """PyTorch's two exporters spell the same network with different ops."""
    dims = {0: "batch", 2: "height", 3: "width"}
    options: dict[str, Any] = {"dynamic_shapes": (dims,)} if dynamo else {"dynamic_axes": {"image": dims}}
    example = (torch.zeros(2, 3, 224, 224),)
    torch.onnx.export(
        model.eval(), example, path, input_names=["image"], dynamo=dynamo, external_data=False, verbose=False, **options
    )


def make(name: str, path: Path) -> None:
    torch.manual_seed(0)
    match name:
        case "minilm":
            shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        case "minilm_int8":
            shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), path)
        case "resnet50_int8":
            with tempfile.TemporaryDirectory() as folder:
                make("resnet50", source := Path(folder) / "resnet50.onnx")
                quantize_statically(source, path)
        case "distilgpt2":
            export_logits(AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), path)
        case "llama":
            export_logits(AutoModelForCausalLM.from_config(LlamaConfig(**SMALL_LLAMA)), path)
        case "microsoft_resnet50":
            model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
            example = (torch.zeros(2, 3, 224, 224),)
            torch.onnx.export(model, example, path, dynamic_shapes=({0: "batch"},), verbose=False)
        case "whisper_tiny_encoder":
            export_fixed(WhisperModel.from_pretrained("openai/whisper-tiny").encoder, path, (1, 80, 3000))
        case _ if name in TIMM_WEIGHTS:
            export_fixed(timm.create_model(f"{name}.{TIMM_WEIGHTS[name]}", pretrained=True), path)
        case "mobilenetv2_100" | "regnety_004":
            export_dynamic(calibrated(timm.create_model(name)), path, dynamo=True)
        case "densenet121" | "vgg11_bn":
            export_dynamic(calibrated(timm.create_model(name)), path, dynamo=False)
        case "unet":
            export_dynamic(calibrated(UNet()), path, dynamo=False)
        case _ if name in NETWORKS:
            module, inputs, dynamo = NETWORKS[name]()
            torch.onnx.export(module.eval(), inputs, path, dynamo=dynamo, external_data=False, verbose=False)
        case _:
            sys.exit(f"no model is named {name}")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:]:
        # An interrupted export must leave nothing that looks like a model. Weights move first, for the same reason.
        with tempfile.TemporaryDirectory(dir=folder) as draft:
            make(name, Path(draft) / f"{name}.onnx")
            for file in sorted(Path(draft).iterdir(), reverse=True):
                file.replace(folder / file.name)
