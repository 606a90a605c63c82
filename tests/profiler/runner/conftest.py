import onnx
import onnx.parser
import pytest


@pytest.fixture
def model_from(tmp_path):
    """Save a graph, given in ONNX's text syntax, and return its path."""

    def save(graph, opset=17, ir_version=9):
        header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>'
        path = tmp_path / "model.onnx"
        onnx.save(onnx.parser.parse_model(f"{header}\n{graph}"), path)
        return str(path)

    return save
