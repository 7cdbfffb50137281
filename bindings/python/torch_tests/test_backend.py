"""torch.compile with our backend behaves as eager mode does."""

import copy
import gc
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from jitfuse import _native, jit
from jitfuse.torch import explain
from torch import nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

ATTENTION_BACKWARD = "aten._scaled_dot_product_flash_attention_for_cpu_backward.default"


def compiled(function, **settings):
    return torch.compile(function, backend="jitfuse", fullgraph=True, **settings)


def in_pytorch():
    return re.findall(r"PyTorch: (.*?), because", explain())


def value_and_gradients(function, *inputs, parameters=()):
    torch.manual_seed(5)
    y = function(*inputs)
    leaves = [x for x in (*inputs, *parameters) if isinstance(x, torch.Tensor) and x.requires_grad]
    return y, *torch.autograd.grad(y, leaves, torch.rand(y.shape).to(y.dtype))


def assert_trains_alike(ours, module, *inputs, tolerance=2e-4):
    parameters = [*module.parameters()] if isinstance(module, nn.Module) else []
    expected = value_and_gradients(module, *inputs, parameters=parameters)
    assert_close(value_and_gradients(ours, *inputs, parameters=parameters), expected, rtol=tolerance, atol=tolerance)


def run_python(script, folder=None):
    subprocess.run([sys.executable, "-c", script], cwd=folder, check=True, timeout=300)


def test_importing_jitfuse_leaves_torch_alone():
    run_python("import sys, jitfuse; assert 'torch' not in sys.modules")


def test_the_manual_runs_in_a_process_that_finds_the_entry_point(tmp_path):
    text = "".join((Path(__file__).parents[3] / page).read_text() for page in ("README.md", "docs/pytorch.md"))
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    run_python("".join(block for block in blocks if "torch" in block), tmp_path)


# ---- Models


def image_model():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(16, 16, 3, 2, 1, groups=16),
        nn.GroupNorm(4, 16),
        nn.SiLU(),
        nn.AvgPool2d(2),
    )


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_an_image_model_trains_and_updates_its_buffers(memory_format):
    theirs = image_model().to(memory_format=memory_format)
    ours = copy.deepcopy(theirs)
    x = torch.randn(4, 3, 18, 14).to(memory_format=memory_format).requires_grad_()
    results = [value_and_gradients(f, x, parameters=f.parameters()) for f in (compiled(ours), theirs)]
    assert_close(*results, rtol=1e-3, atol=1e-3)
    assert results[0][0].stride() == results[1][0].stride()
    assert_close(ours.state_dict(), theirs.state_dict())
    assert not in_pytorch()


def test_one_graph_trains_a_transformer_at_every_size():
    layer = nn.TransformerEncoderLayer(32, 4, 48, dropout=0, batch_first=True, activation="gelu")
    ours = compiled(layer, dynamic=True)
    for batch, length in (3, 7), (2, 19), (5, 5):
        assert_trains_alike(ours, layer, torch.randn(batch, length, 32, requires_grad=True))
    assert explain().count(", forward") == 1 and in_pytorch() == [ATTENTION_BACKWARD]


@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_with_shared_heads_and_a_row_that_sees_nothing(dynamic):
    def attend(q, k, v, mask):
        return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)

    q, k, v = (torch.randn(2, heads, 9, 8, requires_grad=True) for heads in (6, 3, 3))
    mask = torch.rand(9, 9) < 0.6
    mask[4] = False
    assert_trains_alike(compiled(attend, dynamic=dynamic), attend, q, k, v, mask)
    assert in_pytorch() == [ATTENTION_BACKWARD] * dynamic


@pytest.mark.parametrize(("queries", "keys"), [(150, 150), (140, 70), (70, 140)])
def test_causal_attention_in_bands(queries, keys):
    def attend(q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    operands = [torch.randn(1, 2, length, 8, requires_grad=True) for length in (queries, keys, keys)]
    assert_trains_alike(compiled(attend), attend, *operands)
    assert not in_pytorch()


def test_autocast():
    model = nn.Sequential(nn.Linear(24, 40), nn.LayerNorm(40), nn.GELU(), nn.Linear(40, 8))
    with torch.autocast("cpu"):
        assert_trains_alike(compiled(model), model, torch.randn(6, 24), tolerance=5e-2)
    assert not in_pytorch()


@pytest.mark.parametrize("foreach", [False, True])
def test_an_optimizer_steps_in_place(foreach):
    def trained(compiler):
        torch.manual_seed(3)
        weights = [torch.randn(17, 5, requires_grad=True), torch.randn(9, requires_grad=True)]
        step = compiler(torch.optim.AdamW(weights, lr=0.1, foreach=foreach).step)
        for _ in range(3):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            step()
        return weights, step

    ours, _step = trained(torch.compile(backend="jitfuse"))  # its graph lives as long as the optimizer
    assert_close(ours, trained(lambda step: step)[0])
    assert "jitfuse:" in explain() and not in_pytorch()


def test_backward_runs_twice_on_a_retained_graph():
    x = torch.randn(5, 5, requires_grad=True)
    y = compiled(lambda x: (x @ x).tanh().matmul(x).sum())(x)
    assert_close(torch.autograd.grad(y, x, retain_graph=True), torch.autograd.grad(y, x))


# ---- Memory


def test_results_have_the_strides_and_the_sharing_of_eager_mode():
    def views(x):
        y = x.t().exp()
        return y, y[1:, ::2], x[2], x.clone(), x + 0, torch.zeros_like(x), torch.zeros_like(x)

    def sharing(x, results):
        addresses = [tensor.untyped_storage().data_ptr() for tensor in (x, *results)]
        return [*map(addresses.index, addresses)]

    ours, base = compiled(views), torch.randn(40)
    for offset in 0, 7:
        x = base[offset : offset + 30].view(5, 6)
        assert_close(ours(x), views(x), check_stride=True)
        assert sharing(x, ours(x)) == sharing(x, views(x))


def test_writes_reach_the_inputs_even_when_those_come_to_overlap():
    def update(a, b):
        a.mul_(2)
        a[1:3] = b[:2]
        return a + b

    ours = compiled(update)
    for start in 8, 2:
        mine, theirs = torch.arange(16.0), torch.arange(16.0)
        assert_close(ours(mine[:6], mine[start + 1 : start + 7]), update(theirs[:6], theirs[start + 1 : start + 7]))
        assert_close(mine, theirs)


def test_a_cache_is_written_at_a_position_that_changes():
    def append(cache, row, position):
        cache[:, position] = row.tanh()
        return cache[:, : position + 1].sum(1)

    ours, mine, theirs = compiled(append), torch.zeros(2, 9, 4), torch.zeros(2, 9, 4)
    for position in range(8):
        row = torch.randn(2, 4)
        assert_close(ours(mine, row, position), append(theirs, row, position))
    assert_close(mine, theirs)
    assert not in_pytorch()


def test_weights_are_read_anew_unless_they_are_frozen():
    model, x = nn.Linear(32, 48).requires_grad_(False), torch.randn(8, 32)
    live, frozen, before = compiled(model), compiled(model, options={"frozen": True}), model(x)
    assert_close((live(x), frozen(x)), (before, before))
    model.weight.numpy()[:] *= -1
    assert_close((live(x), frozen(x)), (model(x), before))


def test_a_frozen_model_does_not_get_the_weights_of_one_that_had_its_address():
    x, memory = torch.randn(8, 32), torch.empty(48, 32).numpy()
    for _ in range(3):
        model = nn.Linear(32, 48, bias=False).requires_grad_(False)
        model.weight.data = torch.from_numpy(memory).normal_()
        assert_close(compiled(model, options={"frozen": True})(x), model(x))
        del model
        gc.collect()


# ---- Numbers


def test_scalars_that_change_are_seen():
    def scale(x, gain, count):
        return (x * gain + count).clamp(max=gain) / x.shape[0] + x.roll(count, 0)

    ours = compiled(scale)
    for size, gain, count in (4, 0.5, 2), (5, 1.5, 3), (6, 2.5, -4), (7, -3.5, 0):
        assert_trains_alike(ours, scale, torch.randn(size, requires_grad=True), gain, count)


def test_promotion():
    def mix(half, whole, byte, scalar):
        return half * scalar, whole / 3, byte + 200, byte > whole, half > 0.1, (byte > 9) + (whole < 0), byte.sum()

    arguments = torch.tensor([0.1, 3]).half(), torch.tensor([-7, 2**40]), torch.tensor([9, 99]).byte()
    arguments += (torch.tensor(0.3, dtype=torch.float64),)
    assert_close(compiled(mix)(*arguments), mix(*arguments))
    assert not in_pytorch()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_only_the_number_that_a_half_is_scaled_by_is_not_rounded(dtype):
    def mix(x, s):
        return (
            x * s,
            s * x,
            x / s,
            s / x,
            x + s,
            x % s,
            x // s,
            x % 0.1,
            0.1 // x,
            torch.div(x, 0.01, rounding_mode="trunc"),
        )

    x, ours = torch.randn(1000).to(dtype), compiled(mix)
    for s in torch.tensor(70000), torch.tensor(2051), torch.tensor([2051]), torch.tensor(0.1):
        assert_close(ours(x, s), mix(x, s), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_seed_gives_the_dropout_masks_of_eager_mode(is_checkpointed):
    def noisy(x):
        return functional.dropout(x.t().sin(), 0.3) + torch.rand(x.shape[::-1]) * functional.dropout(x.t(), 0.5)

    def function(x):
        return checkpoint(noisy, x, use_reentrant=False) if is_checkpointed else noisy(x)

    assert_trains_alike(compiled(function), function, torch.randn(30, 20, requires_grad=True))


@pytest.mark.parametrize("index", [-1, 5])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: functional.embedding(i, x),
        lambda x, i: x.gather(0, i[:, None]),
        lambda x, i: x.index_select(0, i),
        lambda x, i: x[i * 6],
        lambda x, i: x.index_put((i * 6,), x[0]),
        lambda x, i: functional.cross_entropy(x[:2], i),
        lambda x, i: i // (i - i[1]),
    ],
)
def test_bad_data_raises_the_error_of_eager_mode(function, index):
    x, ours = torch.randn(5, 5), compiled(function)
    with pytest.raises((IndexError, RuntimeError)) as expected:
        function(x, torch.tensor([0, index]))
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        ours(x, torch.tensor([0, index]))


# ---- What runs in PyTorch


def test_an_op_with_no_rule_runs_between_regions():
    def function(x):
        return torch.linalg.inv(x.exp().t() + 9 * torch.eye(4)).tanh() + torch.fft.fft(x).abs()

    assert_trains_alike(compiled(function), function, torch.rand(4, 4, requires_grad=True))
    assert re.search(r"jitfuse: .*exp.*\n  PyTorch: aten.linalg_inv_ex.default, because there is no rule", explain())


def test_sizes_from_data():
    def function(x):
        kept = x[x > 0]
        return (kept * 2).cumsum(0) / kept.shape[0] + x.max().item()

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        ours = compiled(function)
        for x in torch.randn(20), torch.randn(20), -torch.rand(20), torch.eye(20)[3]:
            assert_close(ours(x), function(x))


def test_another_device_is_left_to_pytorch():
    y = compiled(lambda x: x.exp() + 1)(torch.empty(3, device="meta"))
    assert y.is_meta and "a tensor is on meta" in explain() and "jitfuse:" not in explain()


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"mode": "max-autotune"}, "max-autotune"),
        ({"options": {"threads": 2}}, "threads"),
        ({"options": {"target": "z80"}}, "z80"),
    ],
)
def test_unknown_settings_are_refused_by_name(settings, word):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=word):
        compiled(lambda x: x + 1, **settings)(torch.ones(2))


def test_kernels_run_on_the_threads_of_pytorch():
    run_python(  # where no other use of jitfuse has started its pool
        """
import pathlib, torch
function, x = torch.compile(lambda x: (x @ x).tanh().sum(1), backend="jitfuse"), torch.randn(400, 400)
results = []
for count in 1, 3:
    torch.set_num_threads(count)
    results += [function(x) for _ in range(20)]
assert all(torch.equal(result, results[0]) for result in results)
assert "jitfuse" not in [path.read_text().strip() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
"""
    )


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_layers_of_inference(norm_first):
    layer = nn.TransformerEncoderLayer(
        16, 2, 24, 0, "gelu" if norm_first else "relu", batch_first=True, norm_first=norm_first
    )
    attention, x = layer.eval().self_attn, torch.randn(3, 5, 16)
    padding, future = torch.arange(5) > torch.tensor([[4], [2], [3]]), torch.ones(5, 5, dtype=torch.bool).triu(1)
    weights = attention.in_proj_weight, torch.randn(48), attention.out_proj.weight, torch.randn(16)

    def run(x):
        heads = torch._native_multi_head_attention(x, x, x, 16, 2, *weights, padding, True, norm_first, 1)
        return layer(x), layer(x, future), layer(x, src_key_padding_mask=padding), heads

    with torch.no_grad():
        assert_close(compiled(run)(x), run(x))
    assert not in_pytorch()


def test_slices_and_resizing_at_every_size():
    def function(x):
        x = functional.interpolate(x, scale_factor=1.5, mode="linear")
        return torch.cat([x[..., 1:], x[..., -1:]], 2)[..., ::2] + x[..., :-3].sum()

    ours = compiled(function, dynamic=True)
    for length in 8, 13:
        assert_trains_alike(ours, function, torch.randn(2, 3, length, requires_grad=True))
    assert "could not be compiled" not in explain()


@pytest.mark.parametrize("function", ["graph_output", "compile_graph", "run_foreign"])
def test_what_the_compiler_refuses_runs_in_pytorch(function, monkeypatch):
    def refuse(*_):
        raise ValueError("past a limit")

    monkeypatch.setattr("jitfuse.torch._region._native", SimpleNamespace(**vars(_native) | {function: refuse}))
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Tanh(), nn.Flatten())
    ours = compiled(model, dynamic=True)
    assert_trains_alike(ours, model, torch.randn(4, 2, 6, 5))
    assert "past a limit" in explain() and "jitfuse:" not in explain()
    assert model[1].num_batches_tracked == 2


def test_jit_sends_a_module_to_the_backend():
    with pytest.raises(TypeError, match=r"torch\.compile"):
        jit(nn.Linear(4, 2))


def test_a_gradient_may_be_negated_lazily_or_batched():
    x, ours = torch.randn(4, requires_grad=True), compiled(lambda x: x.sin() * 2)
    assert_close(torch.autograd.grad(ours(x), x, torch._neg_view(torch.ones(4)))[0], -2 * x.cos())
    assert_close(torch.autograd.functional.jacobian(ours, x, vectorize=True), torch.diag(2 * x.cos()))


def test_a_lazily_negated_value_keeps_its_sign():
    def scale(z, w):
        return (z.conj().imag * w).sin()

    z, w = torch.randn(4, dtype=torch.complex64), torch.randn(4, requires_grad=True)
    assert_trains_alike(compiled(scale), scale, z, w)
    assert_trains_alike(compiled(lambda x, w: (x * w).sin()), lambda x, w: (x * w).sin(), z.conj().imag, w)


def test_a_forward_mode_tangent_is_kept():
    ours = compiled(lambda x: x.sin() * 2)
    ours(torch.zeros(2))
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.zeros(2), torch.ones(2))
        assert forward_ad.unpack_dual(x + ours(x)).tangent.tolist() == [3, 3]


def test_a_constant_row_has_no_variance():
    rows = torch.linspace(0.1, 10, 100)[:, None].repeat(1, 768)
    for result in compiled(lambda x: (x.std(1), functional.layer_norm(x, (768,), eps=1e-12)))(rows):
        assert not result.any()


def test_the_gradient_of_a_widely_dilated_pool_is_left_to_pytorch():
    pool = nn.MaxPool2d(3, stride=1, dilation=24)
    assert_trains_alike(compiled(pool), pool, torch.randn(1, 2, 64, 64, requires_grad=True))
    assert in_pytorch() == ["aten.max_pool2d_with_indices_backward.default"]
