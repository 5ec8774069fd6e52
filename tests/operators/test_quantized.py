"""The operators that ONNX Runtime's quantizers and Model Optimizer write."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from single_node import MICROSOFT, SingleNode, f32, i32, integers, normal

import camshaft


def microsoft(op_type, inputs, outputs=1, **attributes):
    return SingleNode(op_type, inputs, outputs, domain=MICROSOFT, **attributes)


def levels(*shape, dtype=np.uint8):
    return integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def small_weights(*shape):
    """With seven bits, onnxruntime's products do not saturate on any processor."""
    return integers(-64, 64, *shape, dtype=np.int8)


def quantized(*shape, scale=0.0213, zero_point=120, dtype=np.uint8):
    return [levels(*shape, dtype=dtype), f32(scale), dtype(zero_point)]


def scales(*shape):
    return np.abs(normal(*shape)) / 100 + np.float32(0.003)


OUT = [f32(0.0371), np.uint8(101)]
GIVE_LEVELS = {
    "add": microsoft("QLinearAdd", [*quantized(2, 3, 40), *quantized(3, 1, scale=0.031), *OUT]),
    "add_signed": microsoft(
        "QLinearAdd", [*quantized(50, dtype=np.int8), *quantized(50, scale=0.029, dtype=np.int8), OUT[0], np.int8(-5)]
    ),
    "mul": microsoft("QLinearMul", [*quantized(4, 30), *quantized(30), *OUT]),
    "sigmoid": microsoft("QLinearSigmoid", [*quantized(300), f32(1 / 256), np.uint8(0)]),
    "leaky_relu": microsoft("QLinearLeakyRelu", [*quantized(300), *OUT], alpha=0.2),
    "softmax": microsoft("QLinearSoftmax", [*quantized(2, 5, 7), f32(1 / 256), np.uint8(0)], axis=1, opset=1),
    "global_pool": microsoft("QLinearGlobalAveragePool", [*quantized(2, 9, 4, 5), f32(0.003), OUT[1]]),
    "global_pool_channels_last": microsoft(
        "QLinearGlobalAveragePool", [*quantized(2, 4, 5, 9), f32(0.003), OUT[1]], channels_last=1
    ),
    "average_pool": microsoft(
        "QLinearAveragePool", [*quantized(1, 3, 8, 9), *OUT], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    ),
    "concat": microsoft("QLinearConcat", [*OUT, *quantized(2, 3, 9), *quantized(2, 5, 9, scale=0.05)], axis=1),
    "where": microsoft("QLinearWhere", [normal(60) > 0, *quantized(60), *quantized(60, scale=0.05), *OUT]),
    "gemm": microsoft(
        "QGemm",
        [
            *quantized(5, 40),
            small_weights(33, 40),
            scales(33),
            np.zeros(33, np.int8),
            i32(integers(-999, 999, 33)),
            *OUT,
        ],
        transB=1,
        alpha=0.5,
    ),
    "conv_channels_last": microsoft(
        "QLinearConv",
        [*quantized(1, 6, 7, 8), small_weights(9, 8, 3, 3), scales(9), np.int8(0), *OUT, i32(integers(-99, 99, 9))],
        channels_last=1,
        pads=[1] * 4,
    ),
}
# SingleNode takes `opset` for the model's own.
GIVE_LEVELS["softmax"].node.attribute.append(helper.make_attribute("opset", 13))


@pytest.mark.parametrize("name", GIVE_LEVELS)
def test_levels_match_onnxruntime(name, device):
    """onnxruntime multiplies by ratios of scales, and so may round a near tie the other way."""
    node = GIVE_LEVELS[name]
    (want,) = node.onnxruntime()
    for (got,) in (node.run(device, weights=list(node.inputs)[1:]), node.run(device, symbolic=True)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        steps = np.abs(got.astype(int) - want)
        assert steps.max() <= 1
        assert steps.mean() < 0.02


def embedding_tables():
    tables = [levels(20, 16), levels(9, 16), levels(2, 16), levels(16), levels(16)]
    ids = [i32(integers(0, 20, 2, 5)), i32(integers(0, 2, 2, 5))]
    mask = i32([[1, 1, 1, 1, 0], [1, 1, 0, 0, 0]])
    return [*ids, *tables, mask, *map(f32, scales(5)), *map(np.uint8, levels(5))]


def blocks(bits, zero_points, rows=50, width=96):
    data, count = levels(rows, width * bits // 8), width // 32
    zeros = levels(rows, -(-count * bits // 8)) if zero_points else None
    return microsoft(
        "GatherBlockQuantized",
        [data, integers(-rows, rows, 2, 7), scales(rows, count), zeros],
        bits=bits,
        block_size=32,
    )


GIVE_FLOATS = {
    "gemm": microsoft("QGemm", [*quantized(40, 5), small_weights(40, 33), f32(0.01), np.int8(3)], transA=1),
    "matmul_to_float": microsoft(
        "MatMulIntegerToFloat",
        [
            levels(2, 5, 40),
            small_weights(40, 33),
            f32([0.02]),
            scales(33),
            np.uint8([7]),
            small_weights(33),
            normal(33),
        ],
    ),
    "dynamic_matmul": microsoft(
        "DynamicQuantizeMatMul", [normal(2, 5, 40), levels(40, 33), scales(33), levels(33), normal(33)]
    ),
    "attention": microsoft(
        "QAttention",
        [levels(2, 5, 32), small_weights(32, 96), normal(96), f32(0.01), scales(96), i32([5, 3]), np.uint8(128)],
        num_heads=4,
    ),
    "embedding": microsoft("QEmbedLayerNormalization", embedding_tables(), 2, epsilon=1e-5),
    **{f"blocks_of_{bits}_{zeros}": blocks(bits, zeros) for bits in (2, 4, 8) for zeros in (False, True)},
}


@pytest.mark.parametrize("name", GIVE_FLOATS)
def test_floats_match_onnxruntime(name, device):
    GIVE_FLOATS[name].check(device)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (0, 0)])
def test_gathers_blocks_of_narrow_types(dtype, gather_axis, quantize_axis, device):
    numbers, indices = integers(0, 8, 40, 48), integers(0, 40, 6)
    scale = scales(*((3, 48) if quantize_axis == 0 else (40, 3)))
    spread = np.repeat(scale, 16, quantize_axis)[:40]
    attributes = {"block_size": 16, "gather_axis": gather_axis, "quantize_axis": quantize_axis}
    node = microsoft("GatherBlockQuantized", [numbers.astype(dtype), indices, scale], **attributes)
    for weights in (["in0", "in2"], []):
        (got,) = node.run(device, weights=weights)
        np.testing.assert_allclose(got, np.take(numbers * spread, indices, gather_axis), rtol=1e-6)


def test_model_optimizer_four_bits(device):
    x, scale = normal(6, 8), f32(0.25)
    rounded = np.clip(np.round(x / scale), -8, 7).astype(ml_dtypes.int4)
    (got,) = SingleNode("TRT_INT4QuantizeLinear", [x, scale], domain="trt").run(device)
    np.testing.assert_array_equal(got, rounded, strict=True)
    SingleNode("TRT_INT4DequantizeLinear", [rounded, scale], domain="trt").check(
        device, [rounded.astype(np.float32) * scale]
    )


def test_weights_of_the_wrong_size_are_refused():
    node = microsoft("MatMulNBits", [normal(2, 64), levels(8, 2, 15), scales(16)], K=64, N=8, block_size=32)
    with pytest.raises(camshaft.Error, match=r"under_test.*cannot be reshaped"):
        node.run("cpu")


@pytest.mark.parametrize("depth", [1, 70])
def test_a_pruned_column_of_weights_gives_exactly_zero(depth, device):
    codes = levels(depth, 1200)
    codes[:, ::3] = 37
    nodes = [
        helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["w"]),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    weights = {"codes": codes, "scale": f32(0.02), "zero": np.uint8(37)}
    graph = helper.make_graph(
        nodes,
        "pruned",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, depth])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()],
    )
    x = normal(2, depth)
    y = camshaft.build(helper.make_model(graph), device=device).run({"x": x})["y"]
    assert not y[:, ::3].any()
    np.testing.assert_allclose(y, x @ (codes - 37.0) * 0.02, atol=1e-4)
