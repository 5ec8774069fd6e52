"""The kernels that sampling takes on a GPU. These need NVRTC, but no card."""

import pytest

import camshaft
from backends.operator_cases import CASES


def kernels_of(name):
    (case,) = (case for case in CASES if case.name == name)
    engine = camshaft.build(case.model("fp32", case.sizes[-1]), device="sm_90")
    return [step for step in engine.steps() if step.kind == "kernel"]


@pytest.mark.parametrize("name", ["sample_grid_picture", "sample_grid_cubic_picture"])
def test_grid_sample_stores_only_its_image_and_its_result(name):
    assert [step.results for step in kernels_of(name)] == ["f32[2, 9, 8, 4]", "f32[286, 1, 1, 4]", "f32[2, 3, 11, 13]"]


@pytest.mark.parametrize("name", [case.name for case in CASES if case.name.startswith("sample_largest")])
def test_max_roi_pool_is_a_sample(name):
    assert [step.tactic for step in kernels_of(name)].count("sample") == 1
