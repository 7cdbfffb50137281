import io
import pickle
import platform
import sys

import jitfuse
import numpy as np
import onnx
import onnxruntime
import pytest
from agreement import assert_same, normal

MODEL = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
    model (float[batch, 3] x, int64[?] ids, float[3] bias) => (float[batch, 3] y, double[?, 3] out)
    <float[3] bias = {1, 2, 3}> {
        y = Add(x, bias)
        rows = Gather(y, ids)
        out = Cast<to = 11>(rows)
    }""")
X, IDS = normal(4, 3, dtype=np.float32), np.array([3, 0])
FEED = {"x": X, "ids": IDS}
EXPECTED = X + np.float32([1, 2, 3]), (X + np.float32([1, 2, 3]))[IDS].astype(float)
ROWS = b"def rows(x: f32[B, S]):\n    return softmax(x, axis=1)\n"


def test_prepared_sizes_compile_nothing_after_loading(tmp_path):
    program, path = jitfuse.load(ROWS), tmp_path / "rows é.jitfuse"
    program.prepare(B=[1, np.int64(3)], S=range(1, 40))
    program.save(path)
    inputs = [normal(rows, size, dtype=np.float32) for rows in (1, 3) for size in range(1, 40)]
    expected = list(map(program, inputs))
    del program  # or its kernels would still be in the process
    loaded = jitfuse.load(path)
    path.write_bytes(b"")
    for x, y in zip(inputs, expected, strict=True):
        assert loaded(x).tobytes() == y.tobytes()
    assert loaded.counter("kernels_compiled") == 0 < loaded.counter("kernels_from_disk")


def test_code_runs_only_from_a_file_that_is_named_for_it(tmp_path):
    program = jitfuse.load(b"def f(x: f32[5]):\n    return atanh(x) * 1.25 - erf(x)\n")
    program.save(tmp_path / "f.jitfuse")
    del program
    disguised = (tmp_path / "f.jitfuse").rename(tmp_path / "f.onnx")
    assert jitfuse.load(disguised).counter("kernels_from_disk") == 0
    assert jitfuse.load(disguised.read_bytes()).counter("kernels_from_disk") == 0


def test_a_loaded_program_keeps_its_defaults_and_pickles(tmp_path):
    jitfuse.load(MODEL).save(tmp_path / "model.jitfuse")
    program = jitfuse.load(tmp_path / "model.jitfuse")
    (tmp_path / "model.jitfuse").unlink()
    for copy in program, pickle.loads(pickle.dumps(program)):
        assert_same(copy(X, IDS), EXPECTED)
        assert_same(copy(X, IDS, bias=np.zeros(3, np.float32))[0], X)


def test_bad_preparing_and_saving(tmp_path):
    program = jitfuse.load(ROWS)
    for sizes, error, cause in [
        ({"B": 1}, ValueError, r"\(S\) has no size"),
        ({"B": 1, "S": 1, "T": 1}, ValueError, "no dim named 'T'"),
        ({"B": 1, "S": 1.5}, TypeError, "S takes a size"),
        ({"B": 1, "S": -1}, ValueError, "S is -1"),
        ({"B": 1, "S": range(0)}, ValueError, "S is given no size"),
        ({"B": range(2000), "S": range(2000)}, ValueError, "limit"),
    ]:
        with pytest.raises(error, match=cause):
            program.prepare(**sizes)
    with pytest.raises(ValueError, match=r"ends in \.jitfuse"):
        program.save(tmp_path / "rows.onnx")
    with pytest.raises(OSError, match="absent"):
        program.save(tmp_path / "absent" / "rows.jitfuse")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_only_on_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(jitfuse._progress, "_SECONDS_BETWEEN", 0)
    jitfuse.load(ROWS).prepare(B=1, S=[1, 2])
    assert ("[2/2] B=1 S=2" in screen.getvalue()) == bool(screen.getvalue()) == is_terminal


@pytest.mark.parametrize("model", [MODEL, MODEL.SerializeToString(), memoryview(MODEL.SerializeToString())])
def test_a_model_in_memory_takes_and_gives_dicts(model):
    program = jitfuse.load(model)
    assert_same(program(FEED), EXPECTED)
    results = program.run(FEED)
    assert list(results) == ["y", "out"]
    assert_same(tuple(results.values()), EXPECTED)
    with pytest.raises(TypeError, match="idz is unknown, ids is missing"):
        program.run({"x": X, "idz": IDS})
    with pytest.raises(TypeError, match="x is given twice"):
        program(FEED, x=X)


def test_a_session_behaves_as_onnx_runtimes():
    options = jitfuse.SessionOptions()
    options.intra_op_num_threads = 1
    options.execution_mode, options.enable_cpu_mem_arena = jitfuse.ExecutionMode.ORT_SEQUENTIAL, False
    assert jitfuse.get_device() == onnxruntime.get_device()
    options.graph_optimization_level = jitfuse.GraphOptimizationLevel.ORT_DISABLE_ALL
    ours, theirs = (
        jitfuse.InferenceSession(MODEL.SerializeToString(), options, providers=jitfuse.get_available_providers()),
        onnxruntime.InferenceSession(MODEL.SerializeToString()),
    )
    for names in None, [], ["out"], ["out", "y"]:
        for feed in FEED, {"x": X.tolist(), "ids": IDS}, FEED | {"bias": X[0]}:
            results = ours.run(names, feed)
            assert type(results) is list
            assert_same(tuple(results), tuple(theirs.run(names, feed)))
    for ports in "get_inputs", "get_outputs", "get_overridable_initializers":
        assert getattr(ours, ports)() == [(port.name, port.type, port.shape) for port in getattr(theirs, ports)()]


def test_metadata_is_onnx_runtimes_and_is_saved(tmp_path):
    described = onnx.ModelProto(producer_name="ours", domain="org.example", doc_string="é", model_version=-3)
    described.MergeFrom(MODEL)
    described.graph.doc_string = "of the graph"
    onnx.helper.set_model_props(described, {"names": "{0: 'chat',\r\n1: '犬'}", "empty": "", "metadata:fuse": "off"})
    for model in MODEL, described:
        theirs = onnxruntime.InferenceSession(model.SerializeToString()).get_modelmeta()
        jitfuse.load(model).save(tmp_path / "model.jitfuse")
        for source in model, tmp_path / "model.jitfuse":
            ours = jitfuse.InferenceSession(source).get_modelmeta()
            assert ours == tuple(getattr(theirs, field) for field in ours._fields)


def test_a_declared_shape_fills_in_what_is_not_inferred():
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        model (float[N, 4] x, int64[?] shape) => (float[batch, 8, ?] y, float[twice, 4] z) {
            y = Reshape(x, shape)
            z = Concat<axis = 0>(x, x)
        }""").SerializeToString()
    ours, theirs = (runtime.InferenceSession(model).get_outputs() for runtime in (jitfuse, onnxruntime))
    assert [port.shape for port in ours] == [port.shape for port in theirs]


def test_a_session_takes_empty_lists_and_gives_c_order():
    session = jitfuse.InferenceSession(MODEL)
    y, out = session.run(iter(["y", "out"]), {"x": np.asfortranarray(X), "ids": []})
    assert (y.flags.c_contiguous, out.shape) == (True, (0, 3))


def test_a_copy_of_a_loaded_program_keeps_its_target(tmp_path):
    target = "aarch64" if platform.machine() == "aarch64" else "x86-64-v2"
    x, path = normal(6, 300, dtype=np.float32), tmp_path / "rows.jitfuse"
    program = jitfuse.load(ROWS, target=target)
    expected = program(x)
    program.save(path)
    assert pickle.loads(pickle.dumps(jitfuse.load(path)))(x).tobytes() == expected.tobytes()


def test_metadata_has_a_limit():
    model = onnx.ModelProto()
    model.CopyFrom(MODEL)
    onnx.helper.set_model_props(model, {str(i): "" for i in range(65537)})
    with pytest.raises(ValueError, match="metadata is past the limit of 65536"):
        jitfuse.load(model)


def test_the_logger_takes_onnx_runtimes_severities():
    for runtime in jitfuse, onnxruntime:
        runtime.set_default_logger_severity(2)
        with pytest.raises((ValueError, RuntimeError), match="severity"):
            runtime.set_default_logger_severity(5)


def test_a_session_refuses_by_name_what_it_does_not_understand():
    session = jitfuse.InferenceSession(MODEL)
    for attempt, name in [
        (lambda: jitfuse.InferenceSession(MODEL, onnxruntime.SessionOptions()), "must be a jitfuse.SessionOptions"),
        (lambda: jitfuse.SessionOptions().add_session_config_entry("session.set_denormal_as_zero", "1"), "denormal"),
        (lambda: jitfuse.SessionOptions().add_initializer("bias", X), "add_initializer"),
        (lambda: setattr(jitfuse.SessionOptions(), "enable_profiling", True), "enable_profiling"),
        (lambda: jitfuse.InferenceSession(MODEL, providers=["CUDAExecutionProvider"]), "CUDAExecutionProvider"),
        (lambda: jitfuse.InferenceSession(MODEL, providers=[("CPUExecutionProvider", {"arena": 1})]), "arena"),
        (lambda: jitfuse.InferenceSession(MODEL, disabled_optimizers=["a"]), "disabled_optimizers"),
        (lambda: session.run(["z"], FEED), "'z'"),
        (lambda: session.run(None, FEED, onnxruntime.RunOptions()), "run_options"),
    ]:
        with pytest.raises((NotImplementedError, ValueError, TypeError, AttributeError), match=name):
            attempt()
