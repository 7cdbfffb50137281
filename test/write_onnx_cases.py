"""Writes the node cases that the onnx package generates into a folder, in the layout that `jitfuse check` reads."""

import sys
import warnings
from pathlib import Path

import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_node_model_tests

ENCODERS = {
    "tensor_type": numpy_helper.from_array,
    "sequence_type": numpy_helper.from_list,
    "optional_type": numpy_helper.from_optional,
    "map_type": numpy_helper.from_dict,
}


def write_values(folder, role, values, declarations):
    for number, (value, declared) in enumerate(zip(values, declarations, strict=False)):
        if not isinstance(value, onnx.TensorProto):
            value = ENCODERS[declared.type.WhichOneof("value")](value, declared.name)
        (folder / f"{role}_{number}.pb").write_bytes(value.SerializeToString())


def write_case(folder, case):
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(parents=True)
        write_values(data_set, "input", inputs, case.model.graph.input)
        write_values(data_set, "output", outputs, case.model.graph.output)
    onnx.save(case.model, folder / "model.onnx")


if __name__ == "__main__":
    root = Path(sys.argv[1])
    warnings.simplefilter("ignore")  # cases overflow and divide by zero on purpose
    for case in load_node_model_tests():
        write_case(root / case.name, case)
