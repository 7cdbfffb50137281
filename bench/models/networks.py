"""Networks for PyTorch to export: recurrent, speech, detection, segmentation and encoder-decoder ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import timm
import torch
import torchvision
import transformers
from torch import nn


class Network(NamedTuple):
    module: Any
    inputs: tuple[Any, ...]
    dynamo: bool  # which of PyTorch's two exporters writes it


class Call(nn.Module):
    """Gives a module the positional inputs and plain outputs that an exporter wants."""

    def __init__(self, module: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.module, *inputs)


def conv_block(inputs: int, outputs: int) -> Any:
    layers = nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Comes back up once by a transposed convolution and once by resizing. Image sizes must be multiples of 4."""

    def __init__(self) -> None:
        super().__init__()
        self.top, self.middle, self.bottom = conv_block(3, 16), conv_block(16, 32), conv_block(32, 64)
        self.transposed = nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1)
        self.resize = nn.Upsample(scale_factor=2, mode="bilinear")
        self.middle_up, self.top_up = conv_block(64, 32), conv_block(48, 16)
        self.pool, self.head = nn.MaxPool2d(2), nn.Conv2d(16, 2, 1)

    def forward(self, image: Any) -> Any:
        top = self.top(image)
        middle = self.middle(self.pool(top))
        bottom = self.bottom(self.pool(middle))
        middle = self.middle_up(torch.cat([middle, self.transposed(bottom)], 1))
        return self.head(self.top_up(torch.cat([top, self.resize(middle)], 1)))


def calibrated(model: Any) -> Any:
    """Gives a new network the scales of a trained one, so that every layer counts in its result.

    Fresh batch norms normalize nothing, and fresh residual branches are often scaled by about zero.
    """
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0  # keep the statistics of the one batch below
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter.add_(0.1 * torch.rand_like(parameter))
        model.train()(torch.randn(4, 3, 128, 128))
    return model


def ids(length: int) -> Any:
    return torch.ones(1, length, dtype=torch.int64)


def image(side: int) -> tuple[Any]:
    return (torch.zeros(1, 3, side, side),)


def bilstm() -> Network:
    lstm = nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
    return Network(Call(lstm, lambda lstm, x: lstm(x)[0]), (torch.zeros(1, 100, 128),), dynamo=False)


def gru_tagger() -> Network:
    layers = nn.ModuleList([nn.Embedding(5000, 96), nn.GRU(96, 192, 2, batch_first=True), nn.Linear(192, 17)])
    return Network(Call(layers, lambda m, x: m[2](m[1](m[0](x))[0]).log_softmax(-1)), (ids(60),), dynamo=False)


def crnn() -> Network:
    """Reads a line of text: convolutions, then an LSTM along the width."""
    widths = (1, 32, 64, 128, 128)
    blocks = [
        nn.Sequential(nn.Conv2d(widths[i], widths[i + 1], 3, padding=1), nn.ReLU(), nn.MaxPool2d((2, 2 - i // 2)))
        for i in range(4)
    ]
    layers = nn.ModuleList([nn.Sequential(*blocks), nn.LSTM(256, 128, bidirectional=True), nn.Linear(256, 37)])
    read = Call(layers, lambda m, x: m[2](m[1](m[0](x).flatten(1, 2).permute(2, 0, 1))[0]))
    return Network(read, (torch.zeros(1, 1, 32, 160),), dynamo=True)


def wav2vec2() -> Network:
    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return Network(Call(model, lambda m, audio: m(audio).logits), (torch.zeros(1, 32000),), dynamo=False)


def whisper_tiny_decoder() -> Network:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").decoder
    decode = Call(model, lambda m, tokens, audio: m(tokens, encoder_hidden_states=audio, use_cache=False)[0])
    return Network(decode, (ids(20), torch.zeros(1, 1500, 384)), dynamo=True)


def t5_small() -> Network:
    model = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small", attn_implementation="eager")
    translate = Call(model, lambda m, source, target: m(source, decoder_input_ids=target, use_cache=False).logits)
    return Network(translate, (ids(40), ids(24)), dynamo=True)


def seq2seq() -> Network:
    model = Call(nn.Transformer(256, 4, 3, 3, 1024), lambda m, source, target: m(source, target))
    return Network(model, (torch.zeros(50, 1, 256), torch.zeros(30, 1, 256)), dynamo=False)


def detr_resnet50() -> Network:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    return Network(Call(model, lambda m, pixels: m(pixels)[:2]), image(320), dynamo=True)


def dinov2_small() -> Network:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return Network(Call(model, lambda m, pixels: m(pixels)[0]), image(224), dynamo=False)


def lraspp() -> Network:
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)
    return Network(Call(calibrated(model), lambda m, pixels: m(pixels)["out"]), image(320), dynamo=False)


def swin_tiny() -> Network:
    return Network(timm.create_model("swin_tiny_patch4_window7_224"), image(224), dynamo=False)


NETWORKS = {
    make.__name__: make
    for make in (
        *(bilstm, gru_tagger, crnn, wav2vec2, whisper_tiny_decoder, t5_small, seq2seq),
        *(detr_resnet50, dinov2_small, lraspp, swin_tiny),
    )
}
