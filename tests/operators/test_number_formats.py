"""Casts and quantization, which must be exact."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from single_node import SingleNode, f32, i32, integers, normal

import camshaft

FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]


def cast(x, dtype, device, **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return SingleNode("Cast", [x], opset=25, to=to, **attributes).run(device)[0]


def assert_same_floats(got, want):
    got, want = got.astype(np.float32), want.astype(np.float32)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


def every_half_and_its_neighbours():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    with np.errstate(invalid="ignore"):
        return np.concatenate([halves, np.nextafter(halves, np.inf), np.nextafter(halves, -np.inf), f32([1e30, 1e-30])])


@pytest.mark.parametrize("dtype", [*FLOAT8, ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn, ml_dtypes.int4])
def test_every_code_decodes(dtype, device):
    bits = 4 if "4_" in dtype.__name__ or dtype is ml_dtypes.int4 else 8
    codes = np.arange(1 << bits, dtype=np.uint8).view(dtype)
    assert_same_floats(cast(codes, np.float32, device), codes)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", FLOAT8)
def test_float8_rounds_to_nearest_even(dtype, source, device):
    with np.errstate(invalid="ignore"):
        x = every_half_and_its_neighbours().astype(source)
        assert_same_floats(cast(x, dtype, device, saturate=0), x.astype(dtype))
        assert_same_floats(cast(x, dtype, device), numpy_helper.saturate_cast(x, np.dtype(dtype)))


def test_float4_rounds_to_nearest_even(device):
    x = every_half_and_its_neighbours()
    x = x[~np.isnan(x)]
    assert_same_floats(cast(x, ml_dtypes.float4_e2m1fn, device), x.astype(ml_dtypes.float4_e2m1fn))


@pytest.mark.parametrize(
    ("mode", "saturate", "codes"),
    [
        ("up", 1, [0, 0, 127, 128, 128, 254, 254, 255]),
        ("down", 1, [0, 0, 127, 127, 127, 254, 254, 255]),
        ("nearest", 0, [255, 0, 127, 127, 128, 255, 255, 255]),
    ],
)
def test_powers_of_two(mode, saturate, codes, device):
    x = f32([0, 2.0**-127, 1, 1.4, 1.5, 3e38, np.inf, np.nan])
    got = cast(x, ml_dtypes.float8_e8m0fnu, device, round_mode=mode, saturate=saturate)
    assert got.view(np.uint8).tolist() == codes


def test_strings(device):
    assert cast(f32([0.1, -2, np.inf, np.nan]), object, device).tolist() == ["0.1", "-2", "INF", "NaN"]
    words = np.array(["1e-5", " +INF", "-inf", "nan"], object)
    np.testing.assert_array_equal(cast(words, np.float32, device), f32([1e-5, np.inf, -np.inf, np.nan]))
    assert cast(np.array(["9007199254740993", "100.5"], object), np.int64, device).tolist() == [2**53 + 1, 100]
    with pytest.raises(camshaft.Error, match=r'under_test.*"twelve" is not a number'):
        cast(np.array(["twelve"], object), np.float32, device)


def u8(*shape):
    return integers(0, 256, *shape, dtype=np.uint8)


def s8(*shape):
    return integers(-128, 128, *shape, dtype=np.int8)


def scales(*shape):
    return f32(np.abs(normal(*shape)) / 50 + 0.01)


TIES = f32((np.arange(-300, 300) + 0.5) * np.float32(0.3))
CONV = [u8(2, 4, 7, 6), scales(), u8(), s8(6, 2, 3, 3), scales(6), s8(6), f32(0.7), u8(), i32(integers(-99, 99, 6))]

CASES = {
    "ties": SingleNode("QuantizeLinear", [TIES, f32(0.3), np.array(-3, np.int8)]),
    "per_axis": SingleNode("QuantizeLinear", [normal(2, 3, 4), scales(4), u8(4)], axis=-1),
    "one_entry_vectors": SingleNode("QuantizeLinear", [normal(2, 3), scales(1), u8(1)]),
    "scalar_scale": SingleNode("DequantizeLinear", [u8(2, 3), scales(), u8(1)]),
    "sixteen_bits": SingleNode("QuantizeLinear", [normal(99), f32(3e-5)], output_dtype=TensorProto.INT16),
    "ragged_blocks": SingleNode("QuantizeLinear", [normal(3, 10, 2), scales(3, 3, 2), s8(3, 3, 2)], block_size=4),
    "dequantize_blocks": SingleNode("DequantizeLinear", [u8(10, 3), scales(3, 3), u8(3, 3)], block_size=4, axis=0),
    "dequantize_int32": SingleNode("DequantizeLinear", [i32([2**31 - 1, -5]), scales(2)], axis=0),
    "dynamic": SingleNode("DynamicQuantizeLinear", [normal(5, 77) + 1], 3),
    "dynamic_zeros": SingleNode("DynamicQuantizeLinear", [f32([0, 0])], 3),
    "matmul": SingleNode("MatMulInteger", [u8(2, 5, 300), s8(300, 7), u8(), s8(7)]),
    "matmul_extremes": SingleNode(
        "MatMulInteger", [np.full((3, 999), 255, np.uint8), np.zeros((999, 2), np.uint8) + 1]
    ),
    "matmul_vector": SingleNode("MatMulInteger", [u8(9), u8(2, 9, 4), u8(), u8()]),
    "conv": SingleNode("ConvInteger", [u8(2, 4, 7, 6), u8(6, 2, 3, 3), u8(), u8()], group=2, pads=[1, 2, 0, 1]),
    "qlinear_matmul": SingleNode(
        "QLinearMatMul", [u8(5, 30), scales(), u8(), s8(30, 7), scales(7), s8(7), f32(0.9), u8()]
    ),
    "qlinear_conv": SingleNode("QLinearConv", CONV, group=2, pads=[1] * 4, strides=[2, 1]),
}


@pytest.mark.parametrize("name", CASES)
def test_quantization_is_exact(name, device):
    # Without VNNI, onnxruntime's products of unsigned with signed bytes saturate.
    is_product = "matmul" in name or "conv" in name
    case = CASES[name]
    case.check(device, case.onnx_reference() if is_product else None, tolerance=0)


def test_zero_points_for_each_row(device):
    a, b, zeros = u8(3, 8), s8(8, 3), u8(3)
    expected = (i32(a) - zeros[:, None]) @ i32(b)
    SingleNode("MatMulInteger", [a, b, zeros]).check(device, [expected])
