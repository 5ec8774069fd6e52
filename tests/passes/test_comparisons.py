"""A value must still equal its own maximum, whichever storage types the precision pass chooses."""

import numpy as np
import onnx
import pytest

import camshaft
from camshaft import _core

# Each leaves in `peak` numbers that were selected from `heat`.
SELECTIONS = {
    "pool": "peak = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(heat)",
    "two_pools": """rows = MaxPool<kernel_shape=[3, 1], pads=[1, 0, 1, 0]>(heat)
                    peak = MaxPool<kernel_shape=[1, 3], pads=[0, 1, 0, 1]>(rows)""",
    "reduction": "peak = ReduceMax<axes=[1]>(heat)",
    "clamp": "clamped = Relu(heat) peak = ReduceMax<axes=[3]>(clamped)",
    "top_k": "peak, position = TopK(heat, one)",
}


@pytest.mark.parametrize(("stored", "precision"), [("float", "fp16"), ("float", "bf16"), ("float16", "fp32")])
@pytest.mark.parametrize("selection", SELECTIONS)
def test_peaks_are_found(selection, stored, precision, device):
    """As a keypoint detector ends. The scores are also a result, so they are not narrowed."""
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 17]>
        g ({stored}[1, 8, 9, 9] x, {stored}[8, 8, 1, 1] w) => (heat, count) <int64[1] one = {{1}}> {{
            logits = Conv(x, w)
            heat = Sigmoid(logits)
            {SELECTIONS[selection]}
            is_peak = Equal(heat, peak)
            mask = CastLike(is_peak, heat)
            count = ReduceSum<keepdims=0>(mask)
            }}""")
    engine = camshaft.build(model, device=device, precision=precision, effort=0)
    random = np.random.default_rng(0)
    feeds = [random.normal(0, 0.5, port.shape).astype(port.dtype) for port in engine.inputs]
    # Rounding makes or breaks a few ties, but every maximum is still found.
    assert engine.run(feeds)["count"] == pytest.approx(float(_core.interpret(model, feeds)["count"]), rel=0.1)
