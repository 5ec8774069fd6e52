"""That what a decoder's speed stands on is found in it. test_operators.py checks the numbers."""

import numpy as np
import pytest

import camshaft
from backends.operator_cases import CASES

BY_NAME = {case.name: case for case in CASES}


def kernels_of(name, device):
    engine = camshaft.build(
        BY_NAME[name].model("fp16"), device=device, precision="fp16", effort=0, check_overflow=False
    )
    return [step.operation for step in engine.steps() if step.kind == "kernel"]


@pytest.mark.parametrize("device", ["cpu", "sm_86", "sm_90"])
@pytest.mark.parametrize("name", ["mask_causal", "mask_capped_causal", "attention_capped_by_hand_in_a_constant_window"])
def test_a_causal_mask_or_window_is_never_stored(name, device):
    operations = " ".join(kernels_of(name, device))
    assert "attention" in operations
    assert not any(word in operations for word in ("select", "iota", "mask_spans", "tanh", "softmax"))


@pytest.mark.parametrize("device", ["sm_86", "sm_90"])
def test_a_row_is_normed_multiplied_and_gated_in_one_kernel(device):
    (kernel,) = kernels_of("normed_gated_rows", device)
    assert "normed_matmul" in kernel
    assert "sigmoid" in kernel


def test_a_norm_that_was_exported_in_half_joins_its_product_too():
    (kernel,) = kernels_of("normed_in_half", "sm_86")
    assert "normed_matmul" in kernel


def test_experts_take_memory_for_their_tokens_alone(device):
    case = BY_NAME["routed_wide"]
    engine, tokens = camshaft.build(case.model("fp32"), device=device, effort=0), 333
    engine.run({"x": np.ones((1, 328), np.float32), "experts": np.zeros(1, np.int64)})
    for_one = engine.peak_memory_bytes()
    engine.run({"x": np.ones((tokens, 328), np.float32), "experts": np.arange(tokens) % 3})
    assert engine.peak_memory_bytes() - for_one < tokens * (328 + 520) * 4 * 8
