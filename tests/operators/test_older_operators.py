"""Operators that ONNX has since standardized or dropped, and Microsoft's matrix operators, against onnxruntime."""

import numpy as np
import pytest
from single_node import MICROSOFT, SingleNode, f32, i64, normal

import camshaft


def microsoft(op_type, *inputs, **attributes):
    return SingleNode(op_type, inputs, domain=MICROSOFT, **attributes)


def experimental(op_type, x, **attributes):
    return SingleNode(op_type, [x], opset=8, **attributes)


def gemm(activation, **attributes):
    return microsoft("FusedGemm", normal(3, 5), normal(4, 5), normal(4), transB=1, activation=activation, **attributes)


CASES = {
    "inverse": microsoft("Inverse", normal(2, 3, 5, 5) + 4 * np.eye(5, dtype=np.float32)[::-1]),
    "inverse_of_many": microsoft("Inverse", normal(70, 19, 19) + 14 * np.eye(19, dtype=np.float32)[::-1]),
    "inverse_of_two": microsoft("Inverse", f32([[1, 2], [3, 5]])),
    "inverse_by_cofactors": microsoft("Inverse", normal(3, 70, 4, 4) + 6 * np.eye(4, dtype=np.float32)[::-1]),
    "inverse_of_one": microsoft("Inverse", f32([[4]])),
    "inverse_needs_pivots": microsoft("Inverse", f32([[0, 2, 0], [0, 1e-9, 3], [1, 1, 0]])),
    "inverse_float64": microsoft("Inverse", normal(20, 20, dtype=np.float64)),
    "grid_sample": microsoft("GridSample", normal(2, 3, 4, 5), normal(2, 6, 3, 2)),
    "grid_sample_bicubic": microsoft(
        "GridSample", normal(1, 2, 4, 5), normal(1, 6, 3, 2), mode="bicubic", padding_mode="reflection", align_corners=1
    ),
    "trilu": microsoft("Trilu", normal(2, 4, 5), i64(-1), upper=0),
    "gemm_relu": gemm("Relu", alpha=0.5, beta=2.0),
    "gemm_leaky_relu": gemm("LeakyRelu", activation_alpha=0.3),
    "gemm_hard_sigmoid": gemm("HardSigmoid", activation_alpha=0.3, activation_beta=0.4),
    "gemm_selu": gemm("Selu", activation_alpha=1.5, activation_gamma=0.7),
    "image_scaler": experimental("ImageScaler", normal(2, 3, 4, 5), scale=0.25, bias=[1.0, -2.0, 3.0]),
    "crop": experimental("Crop", normal(2, 3, 8, 9), border=[1, 2, 3, 0]),
    "crop_to_size": experimental("Crop", normal(2, 3, 8, 9), border=[1, 2, 0, 0], scale=[3, 5]),
    "affine": experimental("Affine", normal(3, 4), alpha=2.0, beta=-1.0),
    "scaled_tanh": experimental("ScaledTanh", normal(3, 4), alpha=2.0, beta=0.3),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(name, device):
    CASES[name].check(device)


def test_inverse_of_no_matrices(device):
    microsoft("Inverse", normal(0, 3, 3)).check(device, [normal(0, 3, 3)])


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("node", "message"),
    [
        (microsoft("Inverse", normal(3, 4)), "not square"),
        (gemm("Swirl"), "no activation named"),
        (experimental("ImageScaler", normal(1, 3, 2, 2), bias=[1.0, 2.0]), "one number for each channel"),
        (experimental("Crop", normal(1, 1, 4, 4), border=[3, 0, 2, 0]), "does not fit"),
        (experimental("Crop", normal(1, 1, 4, 4), border=[1, 1, 0, 0], scale=[4, 1]), "does not fit"),
        (experimental("Crop", normal(1, 1, 4, 4), border=[1, -1, 0, 0]), "not a size"),
        (experimental("Crop", normal(1, 1, 4, 4), border=[1, 1]), "border"),
    ],
)
def test_refusals(node, message, symbolic):
    with pytest.raises(camshaft.Error, match=message):
        node.run("cpu", symbolic=symbolic)
