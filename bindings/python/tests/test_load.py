import gzip
import pickle
from copy import deepcopy
from pathlib import Path

import jitfuse
import numpy as np
import onnx
import pytest
from agreement import assert_same, normal

TEXT = "def pair(x: f32[N, 3], bias: f32[3]):\n    y = x + bias\n    top = max(y, axis=1)\n    return y, top\n"
X, BIAS = normal(4, 3, dtype=np.float32), np.float32([1, 2, 3])
EXPECTED = X + BIAS, (X + BIAS).max(1)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "pair é.jit"
    path.write_text(TEXT)
    return path


def test_inputs_by_position_or_name(path):
    program = jitfuse.load(path, threads=1)
    assert program.inputs == (("x", np.float32, (None, 3)), ("bias", np.float32, (3,)))
    assert [port.name for port in program.outputs] == ["y", "top"]
    for result in program(X, BIAS), program(bias=BIAS, x=X), program(X, bias=[1, 2, 3]):
        assert_same(result, EXPECTED)
    out = np.empty_like(X), np.empty(4, np.float32)
    program(X, BIAS, out=out)
    assert_same(out, EXPECTED)
    assert "kernel 0" in program.explain()


def test_options(path):
    assert_same(jitfuse.load(path, outputs=["top"], fuse=False)(X, BIAS), EXPECTED[1])
    with pytest.raises(ValueError, match="threads"):
        jitfuse.load(path, threads="many")


def test_onnx(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        model (float[N, 3] x) => (float[N, 3] y) <float[3] bias = {1, 2, 3}> { y = Add(x, bias) }""")
    onnx.save(model, tmp_path / "model.onnx")
    assert_same(jitfuse.load(str(tmp_path / "model.onnx"))(x=X), EXPECTED[0])


def test_bad_calls(path):
    program = jitfuse.load(path)
    for args, kwargs, error, cause in [
        ((X,), {}, TypeError, "bias is missing"),
        ((X, BIAS, X), {}, TypeError, "3 were given"),
        ((X, BIAS), {"x": X}, TypeError, "x is given twice"),
        ((X,), {"bais": BIAS}, TypeError, "bais is unknown"),
        ((X.astype(float), BIAS), {}, TypeError, "x.*f64"),
        ((X.T, BIAS), {}, ValueError, "'x': dim 1 must be 3, not 4"),
    ]:
        with pytest.raises(error, match=cause):
            program(*args, **kwargs)


def test_bad_files(path):
    with pytest.raises(FileNotFoundError, match="absent"):
        jitfuse.load(path.with_name("absent.onnx"))
    path.write_text("def f(x: f32[3]):\n    return x +\n")
    with pytest.raises(ValueError, match=r"pair é\.jit:2:"):
        jitfuse.load(path)


def test_a_pickle_needs_no_file(path):
    pickled = pickle.dumps(jitfuse.load(path, outputs="y"))
    path.unlink()
    assert_same(pickle.loads(pickled)(X, BIAS), EXPECTED[0])


def save_product(path, weight, is_external):
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", 256]) for name in ("in/x", "out:0"))
    nodes = [onnx.helper.make_node("MatMul", ["in/x", "w"], ["out:0"])]
    graph = onnx.helper.make_graph(nodes, "product", [x], [y], [onnx.numpy_helper.from_array(weight, "w")])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    onnx.save(model, path, format="protobuf", save_as_external_data=is_external, location="weights")


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize(
    "spoil",
    [lambda file: file.write_bytes(bytes(file.stat().st_size)), lambda file: file.write_bytes(b""), Path.unlink],
    ids=["overwritten", "truncated", "deleted"],
)
def test_a_model_and_its_pickles_outlive_the_files(tmp_path, is_external, spoil):
    weight, identity = normal(256, 256, dtype=np.float32), np.eye(256, dtype=np.float32)
    save_product(tmp_path / "no suffix", weight, is_external)
    program = jitfuse.load(tmp_path / "no suffix")
    before = pickle.dumps(program)
    for file in tmp_path.iterdir():
        spoil(file)
    for copy in program, pickle.loads(before), pickle.loads(pickle.dumps(program)), deepcopy(pickle.loads(before)):
        assert (copy.inputs, copy.outputs, repr(copy)) == (program.inputs, program.outputs, repr(program))
        assert_same(copy(identity), weight)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
        (b"<!DOCTYPE html>\n<html></html>", "web page"),
        (gzip.compress(b"anything", mtime=0), "gzip"),
        (b"PK\x03\x04\x00\x00archive/data.pkl", "zip archive"),
        (b"\x14\x00\x00\x00ORTM\x00\x00", "ONNX Runtime's own format"),
    ],
)
def test_what_is_often_taken_for_a_model_is_named(tmp_path, contents, cause):
    (tmp_path / "model.onnx").write_bytes(contents)
    for model in tmp_path / "model.onnx", contents:
        with pytest.raises(ValueError, match=cause):
            jitfuse.load(model)
