"""Operators whose meaning differs between opsets, exporters and runtimes."""

import numpy as np
import pytest
from single_node import MICROSOFT, SingleNode, f32, i32, i64, normal, random

import camshaft
from small_models import parse


def batch_normalization(x, shape, outputs=1):
    parameters = [normal(*shape), normal(*shape), normal(*shape), np.abs(normal(*shape)) + 0.5]
    return SingleNode("BatchNormalization", [x, *parameters], outputs, opset=8, spatial=0)


@pytest.mark.parametrize(
    ("x_shape", "given", "meant"),
    [
        ((2, 4, 4, 4), (4,), (4, 1, 1)),
        ((2, 3, 5, 4), (3,), (3, 1, 1)),
        ((2, 3, 3), (3,), (3, 1)),
        ((2, 3), (3,), (3,)),
        ((2, 3, 3, 3), (3, 1, 1), (3, 1, 1)),
        ((2, 3, 3, 3), (3, 3), (3, 3, 1)),
        ((2, 3, 5, 4), (3, 5, 4), (3, 5, 4)),
    ],
)
def test_batch_normalization_that_is_not_spatial(x_shape, given, meant, device):
    node = batch_normalization(normal(*x_shape), given)
    x, *parameters = node.inputs.values()
    scale, bias, mean, variance = (parameter.reshape(meant) for parameter in parameters)
    node.check(device, [(x - mean) / np.sqrt(variance + 1e-5) * scale + bias])


def test_batch_normalization_with_flat_parameters_for_each_element(device):
    node = batch_normalization(normal(2, 3, 2, 2), (12,))
    x, scale, bias, mean, variance = node.inputs.values()
    want = (x.reshape(2, 12) - mean) / np.sqrt(variance + 1e-5) * scale + bias
    np.testing.assert_allclose(node.run(device)[0], want.reshape(x.shape), atol=1e-5)


def test_batch_normalization_does_not_lay_a_vector_along_the_width():
    with pytest.raises(camshaft.Error, match="must be a vector of 60 elements"):
        batch_normalization(normal(2, 3, 5, 4), (4,)).run("cpu")


@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 3, 5, 7), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ((1, 1, 4, 5), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ((2, 2, 4, 6), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ((2, 2, 8, 6), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((2, 3, 11), {"kernel_shape": [3], "strides": [3]}),
        ((1, 2, 5, 3, 5), {"kernel_shape": [2, 2, 2], "strides": [2, 2, 2]}),
    ],
)
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_max_unpool_puts_each_maximum_back(shape, window, ceil_mode, device):
    x = normal(*shape)
    maxima, indices = SingleNode("MaxPool", [x], 2, ceil_mode=ceil_mode, **window).onnxruntime()
    want = np.zeros_like(x)
    want.flat[indices] = x.flat[indices]
    SingleNode("MaxUnpool", [maxima, indices, i64(shape)], **window).check(device, [want], tolerance=0)


def test_max_unpool_of_indices_that_no_pool_gave(device):
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    anywhere = random.permutation(50)[:8].reshape(1, 2, 2, 2)
    SingleNode("MaxUnpool", [normal(1, 2, 2, 2), anywhere, i64([1, 2, 5, 5])], **window).check(device)
    in_default_shape = i64([[[[5, 7], [13, 15]], [[16, 19], [28, 26]]]])
    node = SingleNode("MaxUnpool", [normal(1, 2, 2, 2), in_default_shape, i64([1, 2, 5, 5])], **window)
    node.check(device, node.onnx_reference())


@pytest.mark.parametrize("op_type", ["LayerNormalization", "SimplifiedLayerNormalization"])
@pytest.mark.parametrize("x_type", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("scale_type", [np.float16, np.float32, np.float64])
def test_onnxruntimes_own_normalizations_give_the_scales_type(op_type, x_type, scale_type, device):
    x, scale = normal(3, 8, dtype=x_type), normal(8, dtype=scale_type)
    is_centered = op_type == "LayerNormalization"
    mean = x.mean(-1, float, keepdims=True) * is_centered
    inverse = 1 / np.sqrt(((x - mean) ** 2).mean(-1, keepdims=True) + 1e-5)
    want = [((x - mean) * inverse * scale).astype(scale_type), *[f32(mean)] * is_centered, f32(inverse)]
    node = SingleNode(op_type, [x, scale], len(want), opset=16)
    node.check(device, want, tolerance=1e-3 if scale_type == np.float16 else 1e-5)


def test_layer_normalization_17_gives_the_inputs_type(device):
    inputs = [normal(3, 8, dtype=np.float16), normal(8)]
    assert SingleNode("LayerNormalization", inputs, opset=17).run(device)[0].dtype == np.float16


# The second box overlaps the first by exactly a half, and the third overlaps neither.
BOXES = f32([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]])
SCORES = f32([0.9, 0.8, 0.7])


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("threshold", "kept"), [(np.nextafter(f32(0.5), f32(1)), [0, 1, 2]), (0.5, [0, 2]), (0.0, [0])]
)
def test_efficient_nms_suppresses_at_the_threshold(threshold, kept, precision, device):
    inputs = [BOXES, SCORES.reshape(1, 3, 1)]
    node = SingleNode("EfficientNMS_TRT", inputs, 4, domain="TRT", max_output_boxes=3, iou_threshold=float(threshold))
    count, boxes, _, _ = camshaft.build(node.model(), device=device, precision=precision).run(inputs).values()
    assert count.item() == len(kept)
    np.testing.assert_array_equal(boxes[0, : len(kept)], BOXES[0, kept])


@pytest.mark.parametrize(("threshold", "kept"), [(0.5, [0, 1, 2]), (0, [0, 2])])
def test_non_max_suppression_keeps_a_box_at_the_threshold(threshold, kept, device):
    node = SingleNode("NonMaxSuppression", [BOXES, SCORES.reshape(1, 1, 3), i64([3]), f32([threshold])])
    node.check(device, [i64([[0, 0, box] for box in kept])])


X = normal(2, 3)
IN_THE_OTHER_RANK = {
    "clip": SingleNode("Clip", [X, f32([0]), f32([1])]),
    "cum_sum": SingleNode("CumSum", [X, i64([1])]),
    "range": SingleNode("Range", [i64([1]), i64([7]), i64([2])]),
    "one_hot": SingleNode("OneHot", [i64([0, 2]), i64([3]), f32([0, 1])]),
    "pad": SingleNode("Pad", [X, i64([0, 1, 1, 0]), f32([5])]),
    "trilu": SingleNode("Trilu", [X, i64([1])]),
    "window": SingleNode("HannWindow", [i32([8])]),
    "quantize": SingleNode("QuantizeLinear", [X, f32([0.1]), np.array(3, np.uint8)]),
    "unsqueeze": SingleNode("Unsqueeze", [X, i64(1)]),
    "compress": SingleNode("Compress", [X, np.array(True)], axis=0),
    "resize": SingleNode("Resize", [X[0], None, f32(2)]),
    "nms": SingleNode("NonMaxSuppression", [BOXES, SCORES.reshape(1, 1, 3), i64(2), f32(0.3), f32(0)]),
    "rotary": SingleNode("RotaryEmbedding", [normal(1, 2, 8), i64(1), normal(6, 4), normal(6, 4)], domain=MICROSOFT),
}


@pytest.mark.parametrize("name", IN_THE_OTHER_RANK)
def test_a_scalar_and_a_vector_of_one_stand_for_each_other(name, device):
    IN_THE_OTHER_RANK[name].check(device)


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
@pytest.mark.parametrize(("declared", "read"), [("int64", "Identity"), ("optional(int64)", "OptionalGetElement")])
def test_a_scalar_input_takes_one_element_in_any_shape(declared, read, shape, device):
    model = parse(f"g (int64[2] x, {declared} n) => (y) {{ m = {read}(n) y = Add(x, m) }}")
    engine = camshaft.build(model, device=device)
    assert engine.run({"x": i64([1, 2]), "n": np.full(shape, 5)})["y"].tolist() == [6, 7]
    assert engine.output_shapes([(2,), shape]) == [(2,)]
    with pytest.raises(camshaft.Error, match='input "n" has rank 1, not 0'):
        engine.run({"x": i64([1, 2]), "n": i64([5, 5])})
