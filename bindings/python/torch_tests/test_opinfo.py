"""PyTorch's own samples for the ops that we lower, against eager mode: values, dtypes and gradients.

By default each op gets a seeded share. `--samples N` takes up to N for each op and dtype.
"""

import random

import jitfuse.torch
import pytest
import torch
from jitfuse.torch._prepare import decompositions
from jitfuse.torch._rules import RULES
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

# The public functions that reach our rules under another name.
FUNCTIONS = """__getitem__ __rsub__ __rpow__ __rdiv__ __rmod__ T bool byte chunk contiguous double einsum flatten half
    int log_softmax matmul movedim narrow native_batch_norm reshape softmax square where linalg.vector_norm
    adaptive_avg_pool2d avg_pool1d batch_norm conv1d conv2d conv3d conv_transpose1d conv_transpose2d cosine_similarity
    cross_entropy group_norm instance_norm kl_div l1_loss layer_norm linear logsigmoid max_pool1d max_pool2d nll_loss
    normalize pad prelu relu6 rms_norm scaled_dot_product_attention selu upsample_nearest"""
NAMES = {*FUNCTIONS.split(), *(op._opname for op in [*RULES, *decompositions()])}
NAMES -= {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}  # any values are right
NAMES -= {"max_pool2d_with_indices_backward"}  # reached through max_pool2d; Dynamo cannot trace its samples' wrapper
OPS = [
    op for op in op_db if op.name.removeprefix("nn.functional.") in NAMES and op.supports_dtype(torch.float32, "cpu")
] + [op for op in op_db if op.name in NAMES and op.name.startswith("bitwise")]
OTHER_DTYPES = [torch.float64, torch.bfloat16, torch.float16, torch.int64, torch.uint8, torch.bool]
EAGER_IS_LESS_ACCURATE = {
    ("nn.functional.soft_margin_loss", torch.float16),  # its e^x overflows
    ("nn.functional.hardsigmoid", torch.float64),  # its gradient is 1/6 in f32
}
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def with_gradients(function, sample, differentiates):
    def leaf(x):
        return x.detach().requires_grad_(x.requires_grad and differentiates)

    args, kwargs = tree_map_only(torch.Tensor, leaf, ((sample.input, *sample.args), sample.kwargs))
    torch.manual_seed(1)
    results = tree_leaves(function(*args, **kwargs))
    outputs = [y for y in results if isinstance(y, torch.Tensor) and y.requires_grad]
    inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.requires_grad]
    weights = [torch.rand(y.shape).to(y.dtype) for y in outputs]
    return [*results, *(torch.autograd.grad(outputs, inputs, weights, materialize_grads=True) if outputs else ())]


def check(op, sample, differentiates, dynamic):
    def function(*args, **kwargs):
        return op.op(*args, **kwargs)

    torch.compiler.reset()
    expected = with_gradients(function, sample, differentiates)
    actual = with_gradients(torch.compile(function, backend="jitfuse", dynamic=dynamic), sample, differentiates)
    for ours, theirs in zip(actual, expected, strict=True):
        tolerance = TOLERANCES.get(getattr(theirs, "dtype", None), 0)
        scale = theirs.nan_to_num(0, 0, 0).abs().max().item() if tolerance and theirs.numel() else 0
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance * max(scale, 1), equal_nan=True)
    assert "could not be compiled" not in jitfuse.torch.explain()


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_samples(op, request):
    draw, count = random.Random(op.full_name), request.config.getoption("samples")
    dtypes = [dtype for dtype in [torch.float32, *OTHER_DTYPES] if op.supports_dtype(dtype, "cpu")]
    dtypes, failures = [dtype for dtype in dtypes if (op.name, dtype) not in EAGER_IS_LESS_ACCURATE], []
    for dtype in dtypes if count else [draw.choice([dtypes[0], draw.choice(dtypes)])]:
        differentiates = op.supports_autograd and dtype in (torch.float32, torch.float64)
        samples = list(op.sample_inputs("cpu", dtype, requires_grad=differentiates))
        for sample in draw.sample(samples, min(len(samples), count or 1)):
            dynamic = draw.random() < 0.15
            try:
                check(op, sample, differentiates, dynamic)
            except Exception as error:
                failures.append(f"{dtype}, dynamic={dynamic}, {sample.summary()}: {error!r}")
    assert not failures, "\n".join(failures)
