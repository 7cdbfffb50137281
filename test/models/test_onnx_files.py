"""The ways in which exporters lay out a file, and files that are wrong."""

import mmap
from pathlib import Path

import jitfuse
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "local": 1]> model {text}')


@pytest.fixture
def load(tmp_path):
    def load(model):
        path = tmp_path / "model" / "model.onnx"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes((parse(model) if isinstance(model, str) else model).SerializeToString())
        return jitfuse.load(path)

    return load


def with_external_weight(location, offset=0):
    model = parse("(float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    weight = numpy_helper.from_array(X, "w")
    onnx.external_data_helper.set_external_data(weight, str(location), offset, X.nbytes)
    weight.ClearField("raw_data")
    model.graph.initializer.append(weight)
    return model


@pytest.mark.parametrize("offset", [0, 3, 5000])
def test_external_data_is_mapped(load, tmp_path, offset):
    weights = tmp_path / "model/sub folder/weights"
    weights.parent.mkdir(parents=True)
    weights.write_bytes(bytes(offset) + (10 * X).tobytes())
    program = load(with_external_weight("sub folder/weights", offset))
    assert_array_equal(program(X), 11 * X)
    assert str(weights) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("location", "offset", "cause"),
    [
        ("missing", 0, "No such file"),
        ("short", 0, "too short for tensor 'w'"),
        ("whole", 4, "too short"),
        ("whole", 2**63, "too short"),
        ("../outside", 0, "outside the model's folder"),
        ("../model_2/outside", 0, "outside the model's folder"),
        ("{root}/outside", 0, "outside the model's folder"),
        ("link", 0, "outside the model's folder"),
    ],
)
def test_bad_external_data_names_the_file(load, tmp_path, location, offset, cause):
    for name in ("model/whole", "model/short", "outside", "model_2/outside"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(X.tobytes()[: -1 if "short" in name else None])
    (tmp_path / "model/link").symlink_to(tmp_path / "outside")
    location = location.format(root=tmp_path)
    with pytest.raises((OSError, ValueError), match=cause) as caught:
        load(with_external_weight(location, offset))
    assert f"'{location}'" in str(caught.value)


def test_a_model_and_its_data_may_be_links_into_one_store(tmp_path):
    """As in the Hugging Face hub's cache."""
    files = {"model.onnx": with_external_weight("weights").SerializeToString(), "weights": X.tobytes()}
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    for number, (name, contents) in enumerate(files.items()):
        (tmp_path / f"blobs/{number}").write_bytes(contents)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{number}")
    assert_array_equal(jitfuse.load(tmp_path / "snapshot/model.onnx")(X), 2 * X)


def test_functions_nest_and_pass_on_attributes_and_omitted_inputs(load):
    program = load("""(float[N, 3] x) => (float[N, 3] y) <float one = {1}> {
            a = local.Outer<slope = 0.5>(x, one)
            b = local.Outer(x)
            y = Add(a, b)
        }
        <domain: "local", opset_import: ["": 20, "local": 1]>
        Outer<slope: float = 0.25>(x, high) => (y) { a = local.Inner<alpha: float = @slope>(x) y = Clip(a, , high) }
        <domain: "local", opset_import: ["": 20]>
        Inner<alpha>(x) => (a) { a = LeakyRelu<alpha: float = @alpha>(x) }""")
    x = X - 2
    assert_array_equal(program(x), np.clip(x, 0.5 * x, 1).clip(max=1) + np.maximum(x, 0.25 * x))


def test_an_initializer_listed_as_an_input_is_a_constant(load):
    program = load("(float[3] w, float[2, 3] x) => (float[2, 3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }")
    assert [port.name for port in program.inputs] == ["x"]
    assert_array_equal(program(X), X * [1, 2, 3])


def test_optional_inputs_and_outputs_may_be_omitted(load):
    program = load("""(float[2, 3] x) => (float[2, 2] y, float[2, 1] r)
        <float high = {4}, int64[2] starts = {0, 0}, int64[2] ends = {9, 9}, int64[2] steps = {1, 2},
         float[3] gain = {1, 1, 1}> {
            clipped = Clip(x, , high)
            kept = Dropout(clipped, , )
            y = Slice(kept, starts, ends, , steps)
            unused, , r = LayerNormalization(x, gain)
        }""")
    y, r = program(X)
    assert_array_equal(y, X.clip(max=4)[:, ::2])
    assert_allclose(r, (X.var(1, keepdims=True) + 1e-5) ** -0.5, rtol=1e-6)


@pytest.mark.parametrize("declared", ["float[N, 3]", "float[7, 3]", "float[?, other]", "float[]"])
def test_a_declared_output_need_only_be_possible(load, declared):
    assert_array_equal(load(f"(float[N, 3] x) => ({declared} y) {{ y = Neg(x) }}")(X), -X)


@pytest.mark.parametrize(
    ("declared", "shown"), [("double[N, 3]", r"f64\[\?, 3]"), ("float[N, 4]", r"f32\[\?, 4]"), ("float[3]", r"f32\[3]")]
)
def test_a_wrongly_declared_output_is_refused(load, declared, shown):
    with pytest.raises((TypeError, ValueError), match=rf"output 'y' is declared as {shown}, but is f32\[\?, 3]"):
        load(f"(float[N, 3] x) => ({declared} y) {{ y = Neg(x) }}")


def test_missing_ops_are_listed_once_each(load):
    with pytest.raises(NotImplementedError, match=r"model.onnx: unsupported ops: Conv, MaxPool;.*ONNX Runtime plugin"):
        load("""(float[1, 1, 9] x, float[1, 1, 3] w) => (float[1, 1, 4] y) {
            a = Conv(x, w) b = Relu(a) c = Conv(b, w) y = MaxPool<kernel_shape = [2]>(c) }""")


@pytest.mark.parametrize("index", [2, -3, 2**62, -(2**63)])
@pytest.mark.parametrize("call", ["Gather(x, i)", "GatherElements(x, i)", "GatherND(x, i)", "ScatterND(x, i, x)"])
def test_an_index_out_of_range_names_the_op_and_the_index(load, call, index):
    program = load(f"(float[2, 3] x, int64[2, 1] i) => (float[] y) {{ y = {call} }}")
    with pytest.raises(IndexError, match=rf"y = {call.split('(')[0]}: .*{index}\b"):
        program(X, np.array([[-2], [index]]))


def test_scatter_in_place_touches_only_the_updated_rows(load):
    program = load("""(float[N, 1024] cache, int64[1, 1] i, float[1, 1024] row) => (float[N, 1024] y) {
        y = ScatterND(cache, i, row) }""")
    memory = mmap.mmap(-1, 4096 * 4096)  # shared, so that even a read makes its page resident
    cache, row = np.frombuffer(memory, np.float32).reshape(-1, 1024), np.ones((1, 1024), np.float32)
    program(cache, np.array([[77]]), row, out=(cache,))
    mapping = Path("/proc/self/smaps").read_text().split(f"{cache.ctypes.data:x}-")[1]
    assert int(mapping.split("Rss:")[1].split()[0]) * 1024 < cache.nbytes / 4
    assert cache[77].sum() == cache.sum() == 1024
