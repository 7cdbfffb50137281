"""Transformers with tiny random weights, spelled node for node as PyTorch's exporters spell the real ones.

BERT follows the TorchScript exporter. The decoders follow the default one, and take and return their caches.
"""

import numpy as np
from builder import Builder
from onnx import TensorProto

from bench.models.inputs import TOKENS

LAYERS, HEADS, SHARED_HEADS, HEAD, HIDDEN, POSITIONS = 2, 4, 2, 8, 40, 600
WIDTH = HEADS * HEAD
FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
LOWEST, END = float(np.finfo(np.float32).min), np.iinfo(np.int64).max
SWAP_HEADS = [0, 2, 1, 3]


def bert(path):
    g = Builder(opset=11)
    names = ("input_ids", "attention_mask", "token_type_ids")
    ids, mask, types = (g.input(name, INT64, "batch", "length") for name in names)

    def size(x, axis):
        return g.Unsqueeze(g.Gather(g.Shape(x), axis), axes=[0])

    def view(x, *inner):
        return g.Reshape(x, g.Concat(size(x, 0), size(x, 1), inner, axis=0))

    def linear(x, inputs, outputs):
        return g.Add(g.weight(outputs), g.MatMul(x, g.weight(inputs, outputs)))

    def norm(x):
        centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
        deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-12))
        return g.Add(g.Mul(g.Div(centred, deviation), g.weight(WIDTH, mean=1)), g.weight(WIDTH))

    wanted = g.Concat(size(ids, 0), [-1], [-1], size(ids, 1), axis=0)  # expand's -1 keeps a size
    mask = g.Expand(g.Unsqueeze(mask, axes=[1, 2]), g.Where(g.Equal(wanted, -1), [1] * 4, wanted))
    bias = g.Mul(g.Sub(1.0, g.Cast(mask, to=FLOAT)), LOWEST)
    positions = g.Slice(np.arange(POSITIONS)[None], [0], size(ids, 1), [1])
    x = g.Add(g.Gather(g.weight(TOKENS, WIDTH), ids), g.Gather(g.weight(2, WIDTH), types))
    x = norm(g.Add(x, g.Gather(g.weight(POSITIONS, WIDTH), positions)))
    for _ in range(LAYERS):
        q, k, v = (view(linear(x, WIDTH, WIDTH), HEADS, HEAD) for _ in "qkv")
        scores = g.MatMul(g.Transpose(q, perm=SWAP_HEADS), g.Transpose(k, perm=[0, 2, 3, 1]))
        weights = g.Softmax(g.Add(g.Div(scores, HEAD**0.5), bias), axis=3)
        heads = g.Transpose(g.MatMul(weights, g.Transpose(v, perm=SWAP_HEADS)), perm=SWAP_HEADS)
        x = norm(g.Add(linear(view(heads, WIDTH), WIDTH, WIDTH), x))
        y = linear(x, WIDTH, HIDDEN)
        y = g.Mul(g.Mul(y, g.Add(g.Erf(g.Div(y, 2**0.5)), 1.0)), 0.5)
        x = norm(g.Add(linear(y, HIDDEN, WIDTH), x))
    g.save(path, x)


class Decoder(Builder):
    """What GPT-2 and Llama share: inputs, positions, the causal mask, the cache and attention."""

    def __init__(self, heads):
        super().__init__(opset=20)
        self.ids = self.input("input_ids", INT64, "batch", "length")
        mask = self.input("attention_mask", INT64, "batch", "total")
        self.past = [self.input(f"past.{i}", FLOAT, "batch", heads, "past", HEAD) for i in range(2 * LAYERS)]
        self.present = []
        self.batch, self.length, self.total = self.size(self.ids, 0), self.size(self.ids, 1), self.size(mask, 1)
        self.positions = self.Add(self.count(self.length), self.Squeeze(self.size(self.past[0], 2)))
        self.bias = self.Where(self.visible(mask), 0.0, LOWEST)

    def size(self, x, axis):
        return self.Shape(x, start=axis, end=axis + 1)

    def count(self, size):
        return self.Range(0, self.Squeeze(size), 1)

    def view(self, x, *sizes):
        return self.Reshape(x, self.Concat(*sizes, axis=0))

    def visible(self, mask):
        rows, keys = (
            self.Unsqueeze(self.count(self.batch), [1, 2, 3]),
            self.Unsqueeze(self.count(self.total), [0, 1, 2]),
        )
        shape = self.Shape(self.Max(rows, keys))
        indices = self.Concat(*(self.Unsqueeze(self.Expand(x, shape), [-1]) for x in (rows, keys)), axis=-1)
        earlier = self.LessOrEqual(keys, self.Unsqueeze(self.positions, [0, 1, 3]))
        return self.And(self.And(True, earlier), self.GatherND(self.Cast(mask, to=BOOL), indices))

    def split_heads(self, x):
        return self.Transpose(self.view(x, self.batch, self.length, [-1, HEAD]), perm=SWAP_HEADS)

    def cached(self, x):
        self.present.append(self.Concat(self.past[len(self.present)], x, axis=-2))
        return self.present[-1]

    def attend(self, q, k, v):
        shape = self.Shape(k)
        outer, keys, size = (self.Slice(shape, [start], [end]) for start, end in [(-END, -2), (-2, -1), (-1, END)])
        k = self.view(self.Transpose(self.view(k, [-1], keys, size), perm=[0, 2, 1]), outer, size, keys)
        scores = self.MatMul(self.Mul(q, HEAD**-0.25), self.Mul(k, HEAD**-0.25))
        weights = self.Softmax(self.Add(scores, self.bias), axis=-1)
        heads = self.MatMul(self.Where(self.IsNaN(weights), 0.0, weights), v)
        return self.view(self.Transpose(heads, perm=SWAP_HEADS), self.batch, self.length, [-1])


def gpt2(path):
    g = Decoder(HEADS)

    def linear(x, inputs, outputs):
        y = g.Gemm(g.Reshape(x, [-1, inputs]), g.weight(inputs, outputs), g.weight(outputs))
        return g.view(y, g.batch, g.length, [outputs])

    def norm(x):
        return g.LayerNormalization(x, g.weight(WIDTH, mean=1), g.weight(WIDTH))

    table = g.weight(TOKENS, WIDTH)
    x = g.Add(g.Gather(table, g.ids), g.Gather(g.weight(POSITIONS, WIDTH), g.Unsqueeze(g.positions, [0])))
    for _ in range(LAYERS):
        q, k, v = map(g.split_heads, g.Split(linear(norm(x), WIDTH, 3 * WIDTH), axis=2, num_outputs=3, outputs=3))
        x = g.Add(linear(g.attend(q, g.cached(k), g.cached(v)), WIDTH, WIDTH), x)
        y = linear(norm(x), WIDTH, HIDDEN)
        gate = g.Tanh(g.Mul(g.Add(y, g.Mul(g.Pow(y, 3.0), 0.044715)), (2 / np.pi) ** 0.5))
        x = g.Add(x, linear(g.Mul(g.Mul(y, 0.5), g.Add(gate, 1.0)), HIDDEN, WIDTH))
    g.save(path, g.MatMul(norm(x), g.Transpose(table, perm=[1, 0])), *g.present)


def llama(path):
    g = Decoder(SHARED_HEADS)
    angles = g.Mul(g.Cast(g.Unsqueeze(g.positions, [0, 2]), to=FLOAT), 1e4 ** -(np.arange(0, HEAD, 2) / HEAD))
    angles = g.Concat(angles, angles, axis=-1)
    cos, sin = g.Unsqueeze(g.Cos(angles), [1]), g.Unsqueeze(g.Sin(angles), [1])

    def linear(x, inputs, outputs):
        return g.MatMul(x, g.weight(inputs, outputs))

    def norm(x):
        scale = g.Reciprocal(g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), [-1]), 1e-6)))
        return g.Mul(g.weight(WIDTH, mean=1), g.Mul(x, scale))

    def rotate(x):
        turned = g.Concat(g.Neg(g.Slice(x, [HEAD // 2], [END], [3])), g.Slice(x, [0], [HEAD // 2], [3]), axis=-1)
        return g.Add(g.Mul(x, cos), g.Mul(turned, sin))

    def repeat(x):
        shape = g.Concat(g.batch, [SHARED_HEADS, HEADS // SHARED_HEADS], g.total, [HEAD], axis=0)
        return g.view(g.Expand(g.Unsqueeze(x, [2]), shape), g.batch, [HEADS], g.total, [HEAD])

    x = g.Gather(g.weight(TOKENS, WIDTH), g.ids)
    for _ in range(LAYERS):
        y = norm(x)
        q, k, v = (g.split_heads(linear(y, WIDTH, heads * HEAD)) for heads in (HEADS, SHARED_HEADS, SHARED_HEADS))
        x = g.Add(x, linear(g.attend(rotate(q), repeat(g.cached(rotate(k))), repeat(g.cached(v))), WIDTH, WIDTH))
        y = norm(x)
        gate = linear(y, WIDTH, HIDDEN)
        x = g.Add(x, linear(g.Mul(g.Mul(gate, g.Sigmoid(gate)), linear(y, WIDTH, HIDDEN)), HIDDEN, WIDTH))
    g.save(path, linear(norm(x), WIDTH, TOKENS), *g.present)
