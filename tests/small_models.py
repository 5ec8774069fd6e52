"""Models for the tests of the API, the command line and the engine file."""

from pathlib import Path

import onnx.parser

EXAMPLE = Path(__file__).parent.parent / "examples/digits"
DIGITS = EXAMPLE / "digits.onnx"
IMAGES = EXAMPLE / "images.npy"


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]>\n{graph}')


def identity(type_text):
    return parse(f"g ({type_text} x) => ({type_text} y) {{ y = Identity(x) }}")


ARITHMETIC = parse(
    """g (float[n, 3] a, float[n, 3] b) => (float[n, 3] sum, float[n, 3] difference) {
        sum = Add(a, b)
        difference = Sub(a, b)
    }"""
)
LOOKUP = parse("g (float[4] table, int64[n] index) => (float[n] y) { y = Gather(table, index) }")
