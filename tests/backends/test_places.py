"""Which copies the planner saves. test_operators.py checks the same cases' numbers."""

import pytest

import camshaft
from backends.operator_cases.case import case as make_case
from backends.operator_cases.case import weight
from backends.operator_cases.places import JOINED


def kernels_of(case, device, precision, fixed_size=None):
    engine = camshaft.build(case.model(precision, fixed_size), device=device, precision=precision, effort=0)
    return [step.operation.split(" + ") for step in engine.steps() if step.kind == "kernel"]


def copies_among(kernels):
    return [kernel for kernel in kernels if "concat" in kernel or kernel == ["slice"]]


@pytest.mark.parametrize("is_fixed", [False, True], ids=["dynamic", "fixed"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("case", JOINED, ids=lambda case: case.name)
def test_no_kernel_copies_a_concat_or_a_slice(case, precision, is_fixed, device):
    assert not copies_among(kernels_of(case, device, precision, case.sizes[-1] if is_fixed else None))


def test_nor_does_one_on_a_card_without_the_hopper_kernels():
    assert not copies_among(kernels_of(JOINED[0], "sm_86", "fp16"))


def test_a_gpu_resizes_bilinearly_in_one_kernel():
    nodes = 'y = Resize<mode="linear">(x, "", $[1.0, 2.0, 2.0, 1.0])'
    assert len(kernels_of(make_case("bilinear", nodes, x="f32[2,6,6,16]"), "sm_86", "fp32")) == 1


def test_small_parts_are_not_worth_a_copying_kernel_each(device):
    case = make_case(
        "mostly_inputs",
        "a = MatMul(x, w)  y = Concat<axis=1>(x, a, z, x)",
        x="f32[4,16]",
        z="f32[4,16]",
        w=weight("f32[16,16]"),
    )
    assert kernels_of(case, device, "fp32") == [["matmul"], ["concat"]]
