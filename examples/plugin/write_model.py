"""Writes smooth.onnx, a model with the example's operator between two standard ones."""

from pathlib import Path

import onnx

MODEL = """
<ir_version: 10, opset_import: ["": 21, "example": 1]>
smooth (float[rows, length] x) => (float[rows, places] y) {
    [square] power = Mul(x, x)
    [smooth] mean = example.MovingAverage<window = 3>(power)
    [root] y = Sqrt(mean)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("smooth.onnx"))
