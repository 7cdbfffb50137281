"""The plugin in stock ONNX Runtime. What ran is read from ONNX Runtime's own profiler."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from bench.peers.adapters import onnxruntime as stock
from bench.peers.adapters.plugin import LIBRARY, open_session, run_and_count
from bench.peers.case import require_close
from bench.peers.race import ROOT
from bench.peers.resize import scaled
from bench.peers.source import make_inputs
from bench.peers.to_onnx import to_onnx
from bench.peers.workload import TOLERANCE, WORKLOADS


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def model_of(text, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]>\n{text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    return model.SerializeToString()


def assert_like_stock(model, inputs, outputs):
    for ours, theirs in zip(outputs, stock.open_session(model, 1).run(None, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


def what_runs(model, **inputs):
    outputs, nodes = run_and_count(model, inputs)
    assert_like_stock(model, inputs, outputs)
    return nodes


GATE = model_of("f (float[N, M] x, float[M] b) => (float[N, M] y) { s = Add(x, b)  t = Tanh(s)  y = Mul(s, t) }")


@pytest.mark.parametrize("path", sorted(WORKLOADS.glob("*.jit")), ids=lambda path: path.stem)
def test_a_workload_runs_as_one_region(path):
    text = scaled(path.read_text(), 0.02)
    model, inputs = to_onnx(text), make_inputs(text)
    outputs, nodes = run_and_count(model.SerializeToString(), inputs, threads=2)
    assert nodes == {"jitfuse": 1}
    for ours, expected in zip(outputs, ReferenceEvaluator(model).run(None, inputs), strict=True):
        require_close(ours, expected, TOLERANCE)


def test_regions_on_both_sides_of_an_op_that_we_leave():
    model = model_of("""f (float[N, 8] x) => (float[N, 8] y, float[N, 8] e) {
        e = Exp(x)  h = EyeLike(e)  m = Mul(h, e)  y = Add(m, x) }""")
    assert what_runs(model, x=normal(5, 8)) == {"jitfuse": 2, "EyeLike": 1}


def test_convolutions_are_taken_with_what_follows():
    text = """f (float[1, 16, 8, 8] x) => (float[1, 1024] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w)  r = Relu(c)  d = Conv<pads = [1, 1, 1, 1]>(r, w)  a = Add(d, r)
        s = Relu(a)  e = Conv<pads = [1, 1, 1, 1]>(s, w)  v = Flatten(e)  y = Softmax(v) }"""
    nodes = what_runs(model_of(text, w=normal(16, 16, 3, 3) / 12), x=normal(1, 16, 8, 8))
    assert nodes == {"jitfuse": 1}


@pytest.mark.parametrize(
    "node",
    [
        "Conv(x, w)",
        "ConvTranspose(x, w)",
        "MaxPool<kernel_shape = [2, 2]>(x)",
        "AveragePool<kernel_shape = [2, 2]>(x)",
        'Resize(x, "", s)',
    ],
)
def test_windows_and_resizes_are_taken(node):
    text = f"f (float[1, 2, 8, 8] x) => (float[1, 2, H, W] y) {{ y = {node} }}"
    model = model_of(text, w=normal(2, 2, 1, 1), s=np.float32([1, 1, 2, 2]))
    assert what_runs(model, x=normal(1, 2, 8, 8)) == {"jitfuse": 1}


def test_a_resize_of_integers_is_left():
    text = 'f (uint8[1, 1, 2, 2] x) => (uint8[1, 1, H, W] y) { y = Resize<mode = "linear">(x, "", s) }'
    model = model_of(text, s=np.float32([1, 1, 2, 2]))
    assert what_runs(model, x=np.uint8([[[[0, 3], [5, 10]]]])) == {"Resize": 1}


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        ("RandomNormalLike", "r = RandomNormalLike<seed = 1.0>(e)"),
        ("Dropout", "d, mask = Dropout<seed = 1>(e, half, yes)  r = Where(mask, d, half)"),
    ],
)
def test_random_numbers_are_those_of_stock(op, nodes):
    text = f"f (float[N] x) => (float[N] y) {{ e = Exp(x)  {nodes}  y = Tanh(r) }}"
    assert what_runs(model_of(text, half=np.float32(0.5), yes=True), x=normal(50)) == {"jitfuse": 2, op: 1}


def test_sizes_from_data_are_left():
    text = """f (float[N] x) => (int64[1, M] y) { e = Relu(x)  n = NonZero(e)  s = Shape(n)  z = Expand(one, s)
        y = Add(n, z) }"""
    assert what_runs(model_of(text, one=1), x=normal(50)) == {"jitfuse": 2, "NonZero": 1}


def test_a_quantized_convolution_stays_an_integer_one():
    text = """f (uint8[1, 2, 4, 4] x) => (uint8[1, 2, 4, 4] y) {
        a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, s, z)  p = Conv(a, b)  y = QuantizeLinear(p, s, z) }"""
    codes = np.arange(32, dtype=np.uint8).reshape(1, 2, 4, 4)
    model = model_of(text, w=np.full((2, 2, 1, 1), 99, np.uint8), s=np.float32(0.01), z=np.uint8(3))
    assert "jitfuse" not in what_runs(model, x=codes)


def test_a_quantized_product_stays_an_integer_product():
    text = """f (uint8[4, 8] x) => (uint8[4, 8] y) {
        a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, s, z)  p = MatMul(a, b)  y = QuantizeLinear(p, s, z) }"""
    codes = np.arange(64, dtype=np.uint8).reshape(8, 8)
    model = model_of(text, w=codes, s=np.float32(0.01), z=np.uint8(3))
    assert what_runs(model, x=codes[:4]) == {"QLinearMatMul": 1}


def test_views_that_would_be_copies_are_left():
    model = model_of(
        """f (float[N, 2, 4] x) => (float[N, 8, 1] y) {
        e = Exp(x)  v = Flatten(e)  h = EyeLike(v)  y = Unsqueeze(h, last) }""",
        last=[2],
    )
    assert what_runs(model, x=normal(3, 2, 4)) == {"jitfuse": 1, "Flatten": 1, "EyeLike": 1, "Unsqueeze": 1}


@pytest.mark.parametrize(
    ("bound", "nodes"),
    [("Shape<end = 1>(k)", {"jitfuse": 1}), ("Abs(k)", {"jitfuse": 2, "Slice": 1})],
    ids=["from a shape", "from values"],
)
def test_a_computed_bound(bound, nodes):
    text = f"f (float[N] x, int64[K] k) => (float[M] y) {{ n = {bound}  s = Slice(x, zero, n)  y = Exp(s) }}"
    assert what_runs(model_of(text, zero=[0]), x=normal(9), k=np.array([4])) == nodes


def test_a_node_that_the_importer_refuses_is_left():
    text = "f (float[4, 3, 3] x) => (float[4] y) { e = Exp(x)  d = Det(e)  y = Tanh(d) }"
    assert what_runs(model_of(text), x=normal(4, 3, 3)) == {"jitfuse": 2, "Det": 1}


def test_types_that_we_lack_are_left():
    model = model_of("""f (float[N] x) => (float[N] y) {
        e = Floor(x)  text = Cast<to = 8>(e)  n = Cast<to = 1>(text)  list = SequenceConstruct(n)
        c = ConcatFromSequence<axis = 0>(list)  y = Exp(c) }""")
    assert what_runs(model, x=normal(6)) == {"jitfuse": 2, "Cast": 2, "SequenceConstruct": 1, "ConcatFromSequence": 1}


@pytest.mark.parametrize("which", [False, True])
def test_a_branch_is_left_and_reads_our_values(which):
    text = """f (float[N] x, bool c) => (float[N] y) {
        e = Exp(x)
        r = If(c) <then_branch = a () => (float[N] p) { t = Mul(e, w)  p = Tanh(t) },
                   else_branch = b () => (float[N] q) { u = Sub(e, w)  q = Tanh(u) }>
        y = Add(r, e) }"""
    assert what_runs(model_of(text, w=normal(7)), x=normal(7), c=np.array(which)) == {
        "jitfuse": 2,
        "If": 1,
        "Mul" if which else "Sub": 1,
        "Tanh": 1,
    }


def test_a_models_own_function_is_taken_with_the_rest():
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21, "mine" : 1]>
        f (float[N] x) => (float[N] y) { e = Exp(x)  y = mine.Gate(e) }
        <domain: "mine", opset_import: ["" : 21]> Gate (a) => (b) { t = Tanh(a)  b = Mul(a, t) }""")
    assert what_runs(model.SerializeToString(), x=normal(7)) == {"jitfuse": 1}


def test_an_initializer_that_is_an_input_can_be_overridden():
    model = model_of("f (float[3] x, float[3] w) => (float[3] y) { p = Mul(x, w)  y = Exp(p) }", w=normal(3))
    assert what_runs(model, x=normal(3)) == what_runs(model, x=normal(3), w=-normal(3)) == {"jitfuse": 1}


def test_weights_in_a_file_of_their_own(tmp_path):
    text = "f (float[N, 64] x) => (float[N, 32] y) { p = MatMul(x, w)  y = Relu(p) }"
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(model_of(text, w=normal(64, 32))), path, save_as_external_data=True)
    assert what_runs(path, x=normal(5, 64)) == {"jitfuse": 1}


def test_declared_dims_bind_no_more_than_in_stock():
    model = model_of("f (float[N] a, float[N] b) => (float[N] y) <float[1] h> { h = Unique(a)  y = Add(h, b) }")
    assert what_runs(model, a=normal(4), b=normal(1)) == {"jitfuse": 1, "Unique": 1}


def test_threads_share_a_session_and_bring_new_shapes():
    session = open_session(GATE, stock.session_options(threads=2))

    def run(rows):
        x, b = normal(rows, 777), normal(777)
        np.testing.assert_allclose(session.run(None, {"x": x, "b": b})[0], (x + b) * np.tanh(x + b), rtol=1e-5)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, [0, 1, 2, 3, 500, 31, 400] * 8))


def test_no_thread_is_started():
    x = normal(1000, 1000)
    session = open_session(GATE, stock.session_options(threads=2))
    before = set(Path("/proc/self/task").iterdir())
    session.run(None, {"x": x, "b": x[0]})
    assert set(Path("/proc/self/task").iterdir()) <= before


def test_a_bad_run_is_an_error_and_the_session_goes_on():
    model = model_of("f (float[N] x, int64[K] i) => (float[K] y) { g = Gather(x, i)  y = Neg(g) }")
    session, x = open_session(model, stock.session_options(1)), normal(4)
    with pytest.raises(InvalidArgument, match="jitfuse: g = Gather"):
        session.run(None, {"x": x, "i": np.array([4])})
    assert session.run(None, {"x": x, "i": np.array([-1])})[0] == -x[-1]
    with pytest.raises(InvalidArgument, match=r"jitfuse: s = Add: .*\[2, ?3\]"):
        open_session(GATE, stock.session_options(1)).run(None, {"x": normal(2, 3), "b": normal(4)})


def test_options_reach_jitfuse(tmp_path):
    inputs = {"x": normal(3, 5), "b": normal(5)}
    session = open_session(GATE, stock.session_options(1), fuse="off", cache_dir=str(tmp_path))
    assert_like_stock(GATE, inputs, session.run(None, inputs))
    assert any(path.is_file() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(("name", "value"), [("fuse", "maybe"), ("fusion", "on"), ("threads", "2"), ("outputs", "s")])
def test_a_bad_option_is_named(name, value):
    with pytest.raises(Exception, match=f"jitfuse: .*{name}"):
        open_session(GATE, stock.session_options(1), **{name: value})


def test_the_log_says_why_a_node_is_left(capfd):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 0
    open_session(model_of("f (float[N, N] x) => (float y) { y = Det(x) }"), options)
    assert re.search("jitfuse leaves Det .* not supported", capfd.readouterr().err)


def test_the_documented_example(tmp_path):
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/onnxruntime.md").read_text(), re.DOTALL)[0]
    (tmp_path / "model.onnx").write_bytes(GATE)
    (tmp_path / "build").symlink_to(LIBRARY.parent)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert printed == "['JitfuseExecutionProvider', 'CPUExecutionProvider']\n"
