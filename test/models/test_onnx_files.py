"""The ways in which exporters lay out a file, and files that are wrong."""

import mmap
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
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
def test_external_data_is_read_at_any_offset(load, tmp_path, offset):
    weights = tmp_path / "model/sub folder/weights"
    weights.parent.mkdir(parents=True)
    weights.write_bytes(bytes(offset) + (10 * X).tobytes())
    program = load(with_external_weight("sub folder/weights", offset))
    assert_array_equal(program(X), 11 * X)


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


def test_an_initializer_listed_as_an_input_is_a_default(load):
    model = parse("(float[K] w, float[2, 3] x) => (float[2, 3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }")
    program = load(model)
    assert [port.name for port in program.inputs] == ["x"]
    assert program.defaults == (("w", np.float32, (None,)),)
    for each in program, pickle.loads(pickle.dumps(program)):
        assert_array_equal(each(X, w=X[1]), X * X[1])
        assert_array_equal(each(w=[5], x=X), X * 5)
        assert_array_equal(each(X), X * [1, 2, 3])

    model.ir_version = 3
    with pytest.raises(TypeError, match="w is unknown"):
        load(model)(X, w=X[1])


def test_a_default_may_decide_a_shape(load):
    program = load("(float[2, 3] x, int64[2] to = {3, 2}) => (float[A, B] y) { y = Reshape(x, to) }")
    assert program.outputs[0].shape == (3, 2)
    assert_array_equal(program(X, to=[1, 6]), X.reshape(1, 6))


def test_a_default_that_the_importer_has_read_is_final(load):
    program = load("(float[2, 3] x, bool training = {0}) => (float[2, 3] y) { y = Dropout(x, , training) }")
    assert program.defaults == ()
    assert_array_equal(program(X), X)


def test_a_constant_input_follows_the_array_that_is_passed(tmp_path):
    path = tmp_path / "layer.jit"
    path.write_text("def f(x: f32[2, 3], w: f32[3, 40]):\n  return x @ w")
    program = jitfuse.load(path, constant_inputs=["w"])
    for number in range(6):  # NumPy would give these temporaries the same few addresses
        assert_array_equal(program(X, np.full((3, 40), number, np.float32)), X @ np.full((3, 40), number))
    w = np.ones((3, 40), np.float32)
    program(X, w)
    plans = program.counter("plans_made")
    program(X, w[:])
    assert program.counter("plans_made") == plans
    w[0] = 7
    program.inputs_changed()
    assert_array_equal(program(X, w), X @ w)
    with pytest.raises(ValueError, match="only load"):
        jitfuse.jit(np.dot, constant_inputs=["w"])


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


@pytest.mark.parametrize("declared", ["float[N, 3]", "float[7, 4]", "float[?, other]", "float[6]", "float[]"])
def test_the_declared_shape_of_an_output_binds_nothing(load, declared):
    assert_array_equal(load(f"(float[2, 3] x) => ({declared} y) {{ y = Neg(x) }}")(X), -X)


def test_an_output_of_another_dtype_is_refused(load):
    with pytest.raises(TypeError, match=r"output 'y' is declared as f64, but is f32\[\?, 3]"):
        load("(float[N, 3] x) => (double[N, 3] y) { y = Neg(x) }")


def test_dims_of_one_name_may_differ(load):
    program = load("(float[N, N] a, float[N, N] b) => (float[N, N] y) { y = Add(a, b) }")
    assert_array_equal(program(X[:1], X), X[:1] + X)
    with pytest.raises(ValueError, match="y = Add"):
        program(X, X.T)


def test_what_nothing_uses_may_be_unsupported(load):
    program = load("""(float[2, 3] x) => (float[2, 3] y) <string[1] labels = {"cat"}> { y = Neg(x) }
        <domain: "local", opset_import: ["": 20, "local": 1]>
        Unused(a) => (c) { b = StringNormalizer(a) c = local.Unused(b) }""")
    assert_array_equal(program(X), -X)


def test_nodes_may_come_in_any_order(load):
    program = load("(float[2, 3] x) => (float[2, 3] y) { y = Add(a, b) b = Mul(a, a) a = Neg(x) }")
    assert_array_equal(program(X), X * X - X)


def test_a_subgraph_may_use_a_later_node_and_reuse_a_later_name(load):
    program = load("""(float[2, 3] x, bool p) => (float[2, 3] y) {
        picked = If(p) <then_branch = t () => (u) { own = Add(a, a) u = Identity(own) }, else_branch = e () => (v) {
            v = If(p) <then_branch = tt () => (w) { w = Neg(x) }, else_branch = ee () => (w) { w = Identity(b) }> }>
        own = Neg(picked)  y = Neg(own)  b = Mul(a, a)  a = Neg(x) }""")
    assert_array_equal(program(X, np.array(True)), -2 * X)
    assert_array_equal(program(X, np.array(False)), X * X)


def test_an_attribute_cannot_ask_for_any_number_of_operators(load):
    text = """(int64[1, %s] x) => (y) { y = TfIdfVectorizer<mode = "TF", min_gram_length = 2, max_gram_length = 2,
        max_skip_count = 2000000000, ngram_counts = [0, 0], ngram_indexes = [0], pool_int64s = [1, 2]>(x) }"""
    assert_array_equal(load(text % 4)(np.array([[1, 2, 0, 2]])), [[2]])
    with pytest.raises(ValueError, match="y = TfIdfVectorizer: it expands past the limit of 1000000 operators"):
        load(text % "N")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Neg(a) a = Neg(y)", "'y' is computed from itself"),
        ("y = If(x) <then_branch = t () => (u) { u = Neg(y) }>", "'y' is computed from itself"),
        ("y = Neg(x) y = Abs(x)", "'y' is defined twice"),
        ("y = Clip(x, low)", "'low' is used but never defined"),
        ("y = local.Typo(x)", "'lwo' is used but never defined"),
        ("y = local.Same<gain = 2.0>(x)", "y = Same: the function has no attribute 'gain'"),
        ("y = local.Same(x, x)", "y = Same: input 2, 'x', is not supported"),
        ("y, z = local.Same(x)", "y = Same: it has more outputs than the function"),
        ("y = Elu<alpha = 1.0, alpha = 2.0>(x)", "attribute 'alpha' is given twice"),
    ],
)
def test_names_that_do_not_add_up_are_refused(load, nodes, cause):
    with pytest.raises(ValueError, match=cause):
        load(f"""(float[2, 3] x) => (float[2, 3] y) {{ {nodes} }}
            <domain: "local", opset_import: ["": 20]> Same(a) => (b) {{ b = Identity(a) }}
            <domain: "local", opset_import: ["": 20]> Typo(a, low) => (b) {{ b = Clip(a, lwo) }}""")


def test_depth_takes_no_stack(load):
    calls = "".join(f'<domain: "local"> F{i + 1}(a) => (b) {{ b = local.F{i}(a) }}' for i in range(255))
    backwards = " ".join(f"t{i} = Neg(t{i + 1})" for i in range(5000))
    model = parse(f"""(float[2, 3] t5000) => (float[2, 3] y) {{ y = local.F255(t0) {backwards} }}
        <domain: "local"> F0(a) => (b) {{ b = Neg(a) }} {calls}""")
    usual = threading.stack_size(128 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool:
            program = pool.submit(load, model).result()
    finally:
        threading.stack_size(usual)
    assert_array_equal(program(X), -X)


def with_sparse_weight(indices, as_node=False):
    model = parse("(float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([7, 9][: len(indices)]), "w")
    weight = onnx.helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), X.shape)
    if as_node:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], sparse_value=weight))
    else:
        model.graph.sparse_initializer.append(weight)
    return model


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]], []])
def test_a_sparse_tensor_is_zero_elsewhere(load, indices, as_node):
    dense = [[0, 7, 0], [0, 0, 9]] if indices else 0
    assert_array_equal(load(with_sparse_weight(indices, as_node))(X), X + dense)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [[0], [1]], [[[0, 1]], [[1, 2]]]])
def test_a_sparse_tensor_with_bad_indices_is_refused(load, indices):
    with pytest.raises(ValueError, match="sparse tensor 'w'"):
        load(with_sparse_weight(indices))


def test_external_data_of_length_zero_is_the_whole_tensor(load, tmp_path):
    model = with_external_weight("weights")
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == "length").value = "0"
    (tmp_path / "model").mkdir()
    (tmp_path / "model/weights").write_bytes(X.tobytes())
    assert_array_equal(load(model)(X), 2 * X)


def test_an_external_offset_must_be_a_number(load):
    model = with_external_weight("weights")
    next(entry for entry in model.graph.initializer[0].external_data if entry.key == "offset").value = "0x10"
    with pytest.raises(ValueError, match="the offset of tensor 'w' is '0x10'"):
        load(model)


def test_missing_ops_are_listed_once_each(load):
    with pytest.raises(NotImplementedError, match=r"model.onnx: unsupported ops: Det, DeformConv;.*Runtime plugin"):
        load("""(float[1, 1, 9] x, float[1, 1, 3] w) => (float[1, 1, 4] y) {
            a = Det(x) b = Relu(a) c = Det(b) y = DeformConv(c, w, w) }""")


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
