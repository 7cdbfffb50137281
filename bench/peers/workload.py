"""Makes a case of a workload's text. The expected outputs come from ONNX's reference evaluator, which is NumPy."""

from pathlib import Path

import onnx
from onnx.reference import ReferenceEvaluator

from bench.peers.case import Case, save_arrays
from bench.peers.resize import size_in_bytes
from bench.peers.source import make_inputs
from bench.peers.to_onnx import to_onnx

WORKLOADS = Path(__file__).parents[1] / "workloads"
TOLERANCE = 1e-3


def bytes_gathered(graph: onnx.GraphProto) -> dict[str, int]:
    """Of a table, only the rows that are looked up need be read."""
    values = {value.name: value for value in [*graph.value_info, *graph.output]}
    return {node.input[0]: size_in_bytes(values[node.output[0]]) for node in graph.node if node.op_type == "Gather"}


def make_case(text: str, folder: Path) -> Case:
    model, inputs = to_onnx(text), make_inputs(text)
    source, converted = folder / "workload.jit", folder / "workload.onnx"
    source.write_text(text)
    onnx.save(model, converted)
    evaluator = ReferenceEvaluator(model)
    expected = dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))
    return Case(
        source,
        converted,
        save_arrays(folder, "input", inputs),
        list(save_arrays(folder, "expected", expected).values()),
        bytes_gathered(model.graph),
        TOLERANCE,
    )
