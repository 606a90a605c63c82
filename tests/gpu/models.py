"""Models whose right results on a GPU are known."""

import onnx
import onnx.parser

# The large product is eight times the work of the small one, and the rest is next to none.
PRODUCTS = """
<ir_version: 9, opset_import: ["" : 17]>
products (float[4096, 4096] a, float[8192, 8192] b) => (float[4096, 4096] y, float[8192, 8192] z) {
    [small] p = MatMul(a, a)
    [softmax] y = Softmax(p)
    [large] z = MatMul(b, b)
}
"""
# No GPU provider has Det, and this one takes the CPU far longer than the product takes a GPU.
# Beside an unsupported node, MIGraphX's provider takes a product only of up to 300 elements.
PARTLY_ON_THE_CPU = """
<ir_version: 9, opset_import: ["" : 17]>
partly (float[16, 16] a, float[32, 256, 256] b) => (float[16, 16] y, float[32] z) {
    y = MatMul(a, a)
    z = Det(b)
}
"""
ONLY_ON_THE_CPU = """
<ir_version: 9, opset_import: ["" : 17]>
only (float[32, 8, 8] b) => (float[32] z) { z = Det(b) }
"""


def saved(folder, text):
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return str(folder / "model.onnx")
