"""Compiled gradients of random graphs against PyTorch's autograd, in f64.

Each step of a graph is written as .jit text and run in PyTorch at once, which gives the next step its shapes.
JITFUSE_TEST_SEED and JITFUSE_TEST_COUNT choose other graphs.
"""

import os
import random
from typing import NamedTuple

import jitfuse
import pytest
import torch
from torch.nn import functional

FIRST = int(os.environ.get("JITFUSE_TEST_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("JITFUSE_TEST_COUNT", 24)))
BODIES = """
def turn(i, h, x, w): return tanh(h @ w + take(x, i)), h
def then(a, b): return sin(a) * b
def otherwise(a, b): return a + b * b
"""


class Term(NamedTuple):
    text: str
    tensor: torch.Tensor


class Graph(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.inputs, self.lines, self.terms = [], [], []

    def size(self):
        return self.choice([1, 2, 3, 4, 5, 8, 9, 17])

    def variable(self, *shape):
        self.inputs.append(Term(f"v{len(self.inputs)}", torch.randn(shape, dtype=torch.float64, requires_grad=True)))
        return self.inputs[-1]

    def partner(self, x):
        """An earlier value of the same shape, or a new variable that broadcasts to it."""
        if self.random() < 0.5:
            return self.choice([term for term in self.terms if term.tensor.shape == x.shape])
        return self.variable(*[self.choice([1, n, n]) for n in x.shape[self.randrange(x.ndim + 1) :]])

    def add(self, text, tensor):
        self.terms.append(Term(f"t{len(self.terms)}", tensor))
        self.lines.append(f"{self.terms[-1].text} = {text}")


def unary(g, name, x):
    op = g.choice(["tanh", "sin", "sigmoid", "gelu", "silu", "softplus", "relu", "elu", "mish", "atan", "asinh", "erf"])
    return f"{op}({name})", (getattr(functional, op, None) or getattr(torch, op))(x)


def binary(g, name, x):
    op, y = g.choice(["add", "subtract", "multiply", "maximum", "minimum", "logaddexp"]), g.partner(x)
    return f"{op}({name}, {y.text})", getattr(torch, op)(x, y.tensor)


def select(g, name, x):
    y = g.partner(x)
    return f"where({name} > 0.1, {y.text}, {name})", torch.where(x > 0.1, y.tensor, x)


def reduce(g, name, x):
    ours, theirs = g.choice([("sum", "sum"), ("mean", "mean"), ("max", "amax"), ("logsumexp", "logsumexp")])
    axes = g.sample(range(x.ndim), g.randint(1, x.ndim))
    return f"{name} * {ours}({name}, {axes}, keepdims=True)", x * getattr(torch, theirs)(x, axes, keepdim=True)


def along_axis(g, name, x):
    ours, theirs = g.choice([("softmax", "softmax"), ("log_softmax", "log_softmax"), ("cumulative_sum", "cumsum")])
    axis = g.randrange(x.ndim)
    return f"{ours}({name}, {axis})", getattr(torch, theirs)(x, axis)


def norm(g, name, x):
    w, b = g.variable(x.shape[-1]), g.variable(x.shape[-1])
    text = f"layer_norm({name}, {w.text}, {b.text}, eps=0.1)"
    return text, functional.layer_norm(x, x.shape[-1:], w.tensor, b.tensor, 0.1)


def permute(g, name, x):
    axes = g.sample(range(x.ndim), x.ndim)
    return f"permute_dims({name}, {axes})", x.permute(axes)


def cut_and_join(g, name, x):
    axis = g.randrange(x.ndim)
    starts, steps = zip(*[(g.randrange(x.shape[axis]), g.randint(1, 3)) for _ in range(2)], strict=True)
    parts = [f"{name}[{':, ' * axis}{start}::{step}]" for start, step in zip(starts, steps, strict=True)]
    tensors = [x[(slice(None),) * axis + (slice(a, None, b),)] for a, b in zip(starts, steps, strict=True)]
    return f"flip(concat([{', '.join(parts)}], axis={axis}), {axis})", torch.cat(tensors, axis).flip(axis)


def window(g, name, x):
    axis, stride = g.randrange(x.ndim), g.randint(1, 3)
    size = g.randint(1, x.shape[axis])
    text = f"sum(sin(window({name}, {size}, axes={axis}, strides={stride})), -1)"
    return text, x.unfold(axis, size, stride).sin().sum(-1)


def take(g, name, x):
    axis = g.randrange(x.ndim)
    indices = [g.randrange(x.shape[axis]) for _ in range(g.size())]
    return f"take({name}, {indices}, axis={axis})", x.index_select(axis, torch.tensor(indices))


def product(g, name, x):
    w = g.variable(*x.shape[:-2][g.randrange(2) * 9 :], x.shape[-1], g.size())
    return f"{name} @ {w.text}", x @ w.tensor


def attention(g, name, x):
    v, is_causal = g.variable(*x.shape), g.random() < 0.5
    text = f"attention({name}, {name}, {v.text}, is_causal={is_causal})"
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # the others have no second gradient
        return text, functional.scaled_dot_product_attention(x, x, v.tensor, is_causal=is_causal)


def convolution(g, name, x):
    groups, kernel = g.choice([1, 1, x.shape[1]]), g.choice([1, 2, 3, 3])
    stride, dilation, outputs = g.choice([1, 1, 2]), g.choice([1, 1, 2]), g.size() if groups == 1 else 1
    op = g.choice(["conv", "conv", "conv_transpose"])
    pads = (kernel - (op != "conv")) // 2 * dilation
    channels = (outputs * groups, x.shape[1] // groups) if op == "conv" else (x.shape[1], outputs)
    w, b = g.variable(*channels, kernel, kernel), g.variable(outputs * groups)
    text = f"{op}({name}, {w.text}, {b.text}, strides={stride}, pads={pads}, dilations={dilation}, groups={groups})"
    function = getattr(functional, f"{op}2d")
    return text, function(x, w.tensor, b.tensor, stride=stride, padding=pads, dilation=dilation, groups=groups)


def pool(g, name, x):
    kernel, stride, noise = g.randint(2, 3), g.randint(1, 3), g.variable(*x.shape)  # the noise breaks ties
    ours, theirs = g.choice([("max_pool", functional.max_pool2d), ("average_pool", functional.avg_pool2d)])
    more = ", count_include_pad=True" if ours == "average_pool" else ""
    text = f"{ours}({name} + {noise.text}, {kernel}, strides={stride}, pads=1{more})"
    return text, theirs(x + noise.tensor, kernel, stride, 1)


def branch(g, name, x):
    y = g.partner(x)
    text = f"if_(then, otherwise, sum({name}) > 0.1, {name}, {y.text})"
    return text, x.sin() * y.tensor if x.sum() > 0.1 else x + y.tensor**2


def loop(g, name, x):
    first, w = g.variable(*x.shape[1:]), g.variable(x.shape[-1], x.shape[-1])
    states = [first.tensor]
    for row in x[:-1]:
        states.append(torch.tanh(states[-1] @ (w.tensor / 4) + row))
    return f"loop(turn, {len(x)}, {first.text}, {name}, {w.text} / 4.0, stacked=1)[1]", torch.stack(states)


STEPS = [unary, binary, select, reduce, along_axis, norm, permute, cut_and_join, window, take, product, attention]
STEPS += [branch, loop]


def slopes(y, inputs):
    tensors = [term.tensor for term in inputs]
    return torch.autograd.grad(y, tensors, create_graph=True, materialize_grads=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed):
    g = Graph(seed)
    g.add(*g.variable(*[g.size() for _ in range(g.choice([2, 3, 4, 4]))]))
    for _ in range(g.randint(2, 7)):
        term = g.choice(g.terms[-2:])
        g.add(*g.choice(STEPS + [convolution, convolution, pool] * (term.tensor.ndim == 4))(g, *term))
    names = ", ".join(term.text for term in g.inputs)
    lines = "\n    ".join([*g.lines, f"return mean(sin({g.terms[-1].text})) + mean(sin({g.terms[-2].text}))"])
    text, function = f"{BODIES}def f({names}):\n    {lines}\n", "f"
    y = g.terms[-1].tensor.sin().mean() + g.terms[-2].tensor.sin().mean()
    if seed % 4 == 3:
        text, function = f"{text}def steepness({names}): return sum(gradient(f, {names})[0] * v0)\n", "steepness"
        y = (slopes(y, g.inputs)[0] * g.inputs[0].tensor).sum()
    typed = ", ".join(
        f"{name}: f64[{', '.join(g.choice(['None', str(n)]) for n in x.shape) or '()'}]" for name, x in g.inputs
    )
    text += f"def main({typed}): return gradient({function}, {names}, variables={len(g.inputs)})\n"

    print(text)
    found = jitfuse.load(text.encode())(*[term.tensor.detach().numpy() for term in g.inputs])
    for ours, theirs in zip(found, [*slopes(y, g.inputs), y], strict=True):
        scale = max(theirs.abs().max().item(), 1e-3)
        torch.testing.assert_close(torch.from_numpy(ours), theirs.detach(), rtol=0, atol=1e-8 * scale)
