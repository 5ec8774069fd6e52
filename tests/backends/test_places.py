"""Which copies the planner saves. test_operators.py checks the same cases' numbers."""

import pytest

import camshaft
from backends.operator_cases.case import case as make_case
from backends.operator_cases.case import weight
from backends.operator_cases.places import JOINED


def kernels_of(case, device, precision, fixed_size=None):
    engine = camshaft.build(case.model(precision, fixed_size), device=device, precision=precision, effort=0)
    return [step.operation.split(" + ") for step in engine.steps() if step.kind == "kernel"]


@pytest.mark.parametrize("is_fixed", [False, True], ids=["dynamic", "fixed"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("case", JOINED, ids=lambda case: case.name)
def test_no_kernel_copies_a_concat_or_a_slice(case, precision, is_fixed, device):
    kernels = kernels_of(case, device, precision, case.sizes[-1] if is_fixed else None)
    assert not [kernel for kernel in kernels if "concat" in kernel or kernel == ["slice"]]


def test_small_parts_are_not_worth_a_copying_kernel_each(device):
    case = make_case(
        "mostly_inputs",
        "a = MatMul(x, w)  y = Concat<axis=1>(x, a, z, x)",
        x="f32[4,16]",
        z="f32[4,16]",
        w=weight("f32[16,16]"),
    )
    assert kernels_of(case, device, "fp32") == [["matmul"], ["concat"]]
