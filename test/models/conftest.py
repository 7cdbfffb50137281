import onnx
import pytest


@pytest.fixture
def model(tmp_path):
    """Saves a graph in ONNX's text form, and returns its path."""

    def model(text):
        onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]>' + text), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return model
