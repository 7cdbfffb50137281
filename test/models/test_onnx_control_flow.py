"""If, Loop, Scan and the recurrent layers, against ONNX Runtime."""

import jitfuse
import numpy as np
import onnx
import onnxruntime
import pytest
from builder import Builder
from numpy.testing import assert_allclose


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_agrees(path, *inputs):
    session = onnxruntime.InferenceSession(path)
    expected = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)})
    results = jitfuse.load(path)(*inputs)
    for result, wanted in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert_allclose(result, wanted, rtol=1e-4, atol=1e-5, strict=True)


NESTED = """
g (float[N] x, int64 n) => (float[N] y, float[?, N] all) {
  limit = ReduceMax<keepdims = 0>(x)
  y, all = Loop(n, "", x) <body = b (int64 i, bool c, float[N] a) => (bool d, float[N] next, float[N] row) {
    d = Identity(c)
    total = ReduceSum<keepdims = 0>(a)
    small = Less(total, limit)
    next = If(small) <then_branch = t () => (float[N] u) { e = Exp(x) u = Add(a, e) },
                      else_branch = f () => (float[N] v) { v = Sub(a, limit) }>
    row = Neg(next)
  }>
}"""


@pytest.mark.parametrize(("size", "turns"), [(1, 1), (5, 7), (300, 4)])
def test_a_subgraph_reads_the_graphs_around_it(model, size, turns):
    assert_agrees(model(NESTED), normal(size), np.array(turns))


# As in a decoder that is exported with and without its cache in one file.
MERGED = """
g (float[N, 2] x, float[P, Q] past, bool[1] has_past) => (float[?, 2] y, float[?, ?] z) {
  y = If(has_past) <then_branch = t () => (float[?, 2] u) { u = Concat<axis = 0>(past, x) },
                    else_branch = f () => (float[?, 2] v) { v = Neg(x) }>
  total = ReduceSum(y)
  zero = Constant<value_float = 0.0>()
  is_positive = Greater(total, zero)
  z = If(is_positive) <then_branch = p () => (float[?, ?] a) { a = Transpose(y) },
                       else_branch = q () => (float[?, ?] b) { b = Concat<axis = 1>(y, y) }>
}"""


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("past", "has_past"), [((4, 2), True), ((1, 1), False)])
def test_branches_may_give_different_shapes(model, sign, past, has_past):
    assert_agrees(model(MERGED), sign * normal(3, 2), sign * normal(*past), np.array([has_past]))


def test_a_condition_of_several_elements_is_refused(model):
    with pytest.raises(ValueError, match="If"):
        jitfuse.load(model(MERGED.replace("bool[1]", "bool[K]")))(normal(3, 2), normal(4, 2), np.array([False, True]))


def test_a_condition_has_only_two_plans_whatever_it_is_computed_from(model):
    program = jitfuse.load(
        model("""
    g (float[N] x, float t) => (float[?] y) {
      zero = Constant<value_float = 0.0>()
      p = Greater(t, zero)
      y = If(p) <then_branch = t () => (float[?] u) { u = Concat<axis = 0>(x, x) },
                 else_branch = f () => (float[?] v) { v = Neg(x) }>
    }""")
    )
    assert [len(program(normal(3), t)) for t in (1.0, -1.0)] == [6, 3]
    plans = program.counter("plans_made")
    assert [len(program(normal(3), t)) for t in (2.0, -3.0)] == [6, 3]
    assert program.counter("plans_made") == plans


WHILE = """
g (float[3] x, bool go) => (float[3] y%s) {
  y%s = Loop("", go, x) <body = b (int64 i, bool c, float[3] a) => (bool d, float[3] next%s) {
    next = Add(a, a)
    row = Neg(a)
    total = ReduceL1<keepdims = 0>(next)
    limit = Constant<value_float = 100.0>()
    d = Less(total, limit)
  }>
}"""


@pytest.mark.parametrize("go", [False, True])
def test_a_condition_ends_a_loop(model, go):
    assert_agrees(model(WHILE % ("", "", "")), normal(3), np.array(go))


@pytest.mark.parametrize("go", [False, True])
def test_the_data_may_decide_how_many_rows_are_stacked(model, go):
    assert_agrees(model(WHILE % (", float[?, 3] all", ", all", ", float[3] row")), normal(3), np.array(go))


SCAN = """
g (float[2] s, float[2, T] x, float[U, 2] w) => (float[2] y, float[2, T] all) {
  y, all = Scan(s, x, w) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                          scan_output_axes = [1], scan_output_directions = [1],
    body = b (float[2] a, float[2] p, float[2] q) => (float[2] next, float[2] row) {
      product = Mul(p, q)
      next = Add(a, product)
      row = Mul(next, s)
    }>
}"""


def test_a_scan_takes_axes_and_directions(model):
    assert_agrees(model(SCAN), normal(2), normal(2, 5), normal(5, 2))
    with pytest.raises(ValueError, match="Scan"):
        jitfuse.load(model(SCAN))(normal(2), normal(2, 5), normal(6, 2))


def test_nesting_has_a_limit(model):
    nodes = "y9 = Neg(x)"
    for level in reversed(range(9)):
        nodes = f"""y{level} = If(p) <then_branch = t () => (float y{level + 1}) {{ {nodes} }},
                                      else_branch = f () => (float z{level}) {{ z{level} = Abs(x) }}>"""
    with pytest.raises(ValueError, match="nested past the limit of 8"):
        jitfuse.load(model(f"g (bool p, float x) => (float y0) {{ {nodes} }}"))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {}),
        ("RNN", {"activations": ["LeakyRelu"], "activation_alpha": [0.3], "clip": 0.5}),
        ("GRU", {"clip": 0.7}),
        ("GRU", {"linear_before_reset": 1, "activations": ["Sigmoid", "Softsign"]}),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "ScaledTanh", "Affine"],
                "activation_alpha": [0.3, 1.5, 0.7],
                "activation_beta": [0.4, 0.6, 0.1],
            },
        ),
    ],
)
def test_recurrent_layers(tmp_path, op, attributes, has_lengths, direction):
    ways, hidden = 1 + (direction == "bidirectional"), 5
    gates = hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    attributes = {name: value * ways if isinstance(value, list) else value for name, value in attributes.items()}
    lengths = np.array([6, int(op == "RNN"), 2], np.int32)  # ONNX Runtime's RNN leaves an empty entry's state unset
    g = Builder(14)
    operands = [
        g.input("x", onnx.TensorProto.FLOAT, "T", 3, 4),
        g.weight(ways, gates, 4),
        g.weight(ways, gates, hidden),
    ]
    operands += [g.weight(ways, 2 * gates), lengths if has_lengths else ""]
    operands += [g.weight(ways, 3, hidden)]
    if op == "LSTM":
        operands += [g.weight(ways, 3, hidden), g.weight(ways, 3 * hidden)]
    outputs = g.node(op, *operands, outputs=2 + (op == "LSTM"), hidden_size=hidden, direction=direction, **attributes)
    g.save(tmp_path / "model.onnx", *outputs)
    assert_agrees(tmp_path / "model.onnx", normal(6, 3, 4))
