"""Trains a small network to tell two spirals apart: with jitfuse.grad, and with PyTorch if that is installed.

python examples/train.py

Every way starts from the same weights and takes the same steps, so the columns of losses agree.
"""

import importlib.util
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import jitfuse
import numpy as np

STEPS, RATE = 600, 0.3


def make_spirals(count: int = 512) -> tuple[Any, Any]:
    labels, radius = np.arange(count) % 2, np.linspace(0.2, 2, count)
    angle = 3 * radius + np.pi * labels
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).astype(np.float32), labels


def make_layers() -> list[tuple[Any, Any]]:
    random = np.random.default_rng(0)
    return [
        ((random.standard_normal((inputs, outputs)) / inputs**0.5).astype(np.float32), np.zeros(outputs, np.float32))
        for inputs, outputs in pairwise([2, 32, 32, 2])
    ]


def loss(layers: Any, x: Any, labels: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = np.tanh(x @ weight + bias)
    scores = x @ layers[-1][0] + layers[-1][1]
    scores = scores - scores.max(axis=1, keepdims=True)
    return (np.log(np.exp(scores).sum(axis=1)) - np.take_along_axis(scores, labels[:, None], axis=1)[:, 0]).mean()


@jitfuse.jit  # the loss, its gradients and the update are one program
def step(layers: Any, x: Any, labels: Any) -> Any:
    value, gradients = jitfuse.value_and_grad(loss)(layers, x, labels)
    return value, [(w - RATE * dw, b - RATE * db) for (w, b), (dw, db) in zip(layers, gradients, strict=True)]


def train_with_grad() -> Iterator[float]:
    layers, (x, labels) = make_layers(), make_spirals()
    for _ in range(STEPS):
        value, layers = step(layers, x, labels)
        yield float(value)


def train_with_pytorch(is_compiled: bool) -> Iterator[float]:
    import torch

    network = torch.nn.Sequential()
    for weight, bias in make_layers():
        linear = torch.nn.Linear(*weight.shape)
        linear.load_state_dict({"weight": torch.from_numpy(weight.T), "bias": torch.from_numpy(bias)})
        network.extend([linear, torch.nn.Tanh()])
    network.pop(-1)
    model = torch.compile(network, backend="jitfuse") if is_compiled else network
    optimizer = torch.optim.SGD(network.parameters(), lr=RATE)
    x, labels = map(torch.from_numpy, make_spirals())
    for _ in range(STEPS):
        optimizer.zero_grad()
        value = torch.nn.functional.cross_entropy(model(x), labels)
        value.backward()
        optimizer.step()
        yield value.item()


def main() -> None:
    losses = {"jitfuse.grad": list(train_with_grad())}
    if importlib.util.find_spec("torch"):
        losses |= {"torch.compile": list(train_with_pytorch(True)), "PyTorch eager": list(train_with_pytorch(False))}
    print("step", *(f"{name:>15}" for name in losses))
    for i in [*range(0, STEPS, 100), STEPS - 1]:
        print(f"{i:4}", *(f"{column[i]:15.4f}" for column in losses.values()))


if __name__ == "__main__":
    main()
