"""The modules of the benchmark, as people write them, with random weights and inputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Example = tuple[nn.Module, tuple[torch.Tensor, ...]]


def mlp() -> Example:
    layers = nn.Linear(784, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 10)
    return nn.Sequential(*layers), (torch.randn(128, 784),)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*layer(channels, channels), *layer(channels, channels)[:2])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.relu(x + self.body(x))


def layer(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


def cnn() -> Example:
    body = *layer(3, 32), nn.MaxPool2d(2), Residual(32), *layer(32, 64, 2), Residual(64)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    return nn.Sequential(*body, *head), (torch.randn(16, 3, 32, 32),)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.before, self.after = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = (t.unflatten(2, (self.heads, -1)).transpose(1, 2) for t in self.qkv(self.before(x)).chunk(3, 2))
        x = x + self.out(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(self.after(x))


def transformer() -> Example:
    return Block(256, 4), (torch.randn(4, 128, 256),)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(128, 256)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        state = None
        for x in steps:
            state = self.cell(x, state)
        return state and state[0]


def recurrent() -> Example:
    return Recurrent(), (torch.randn(8, 32, 128),)


class Recommender(nn.Module):
    """A factorization machine beside a small network, on the same embeddings."""

    def __init__(self, rows: int, fields: int, width: int) -> None:
        super().__init__()
        self.table = nn.Embedding(rows, width)
        self.network = nn.Sequential(nn.Flatten(), nn.Linear(fields * width, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        vectors = self.table(ids) * 0.1
        pairs = 0.5 * (vectors.sum(1).square() - vectors.square().sum(1)).sum(1, keepdim=True)
        return torch.sigmoid(pairs + self.network(vectors))


def embedding() -> Example:
    return Recommender(50_000, 26, 16), (torch.randint(50_000, (1024, 26)),)


def loss() -> Example:
    return nn.CrossEntropyLoss(label_smoothing=0.1), (torch.randn(256, 8000), torch.randint(8000, (256,)))


class HiddenStates(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.model(ids).last_hidden_state


def bert() -> Example:
    """MiniLM's layers, with its dropout."""
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=3, num_attention_heads=12, intermediate_size=1536)
    return HiddenStates(BertModel(config, add_pooling_layer=False)), (torch.randint(config.vocab_size, (2, 128)),)


def tiny() -> Example:
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh()), (torch.randn(4, 4),)


MEASURED = mlp, cnn, transformer, recurrent, embedding, loss, bert
MODULES = {make.__name__: make for make in (*MEASURED, tiny)}
WORKLOADS = [f"{make.__name__} {kind}" for make in MEASURED for kind in ("inference", "training")] + ["adamw step"]
WARM_UP = "tiny training"
Compiler = Callable[[Any], Any]
Step = Callable[[], list[torch.Tensor]]


def uncompiled(module: Any) -> Any:
    return module


def inference(make: Callable[[], Example], compiler: Compiler) -> Step:
    module, inputs = make()
    compiled = compiler(module.eval())

    def step() -> list[torch.Tensor]:
        with torch.no_grad():
            return [compiled(*inputs)]

    return step


def training(make: Callable[[], Example], compiler: Compiler) -> Step:
    """Forward and backward. A module with no parameters gives the gradient of its first input."""
    module, inputs = make()
    leaves = [*module.parameters()] or [inputs[0].requires_grad_()]
    compiled = compiler(module.train())
    with torch.no_grad():
        direction = torch.randn_like(module(*inputs))

    def step() -> list[torch.Tensor]:
        result = compiled(*inputs)
        return [result, *torch.autograd.grad(result, leaves, direction)]

    return step


def adamw(compiler: Compiler) -> Step:
    parameters = [*transformer()[0].parameters()]
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    update = compiler(torch.optim.AdamW(parameters).step)

    def step() -> list[torch.Tensor]:
        update()
        return parameters

    return step


def prepare(workload: str, compiler: Compiler) -> Step:
    torch.manual_seed(0)
    name, kind = workload.split()
    if kind == "step":
        return adamw(compiler)
    return (inference if kind == "inference" else training)(MODULES[name], compiler)
