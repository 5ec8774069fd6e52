"""Convolutions that count are exact, at sizes where trained ones take Winograd's method."""

import numpy as np
import pytest

import camshaft
from camshaft import _core
from small_models import parse

RANDOM = np.random.default_rng(0)
FILTERS = (32, 32, 3, 3)
TRAINED = RANDOM.normal(0, 0.06, FILTERS)
WHOLE = RANDOM.integers(-3, 4, FILTERS).astype(float)
MASK = (RANDOM.random((1, 32, 24, 24)) < 0.5).astype(np.float32)
MASK[..., 5:18, 5:18] = 0
CONV = "c = Conv<pads = [1, 1, 1, 1]>(x, w)"


def model_of(nodes, more_inputs="", **weights):
    return parse(f"g (float[1, 32, h, v] x {more_inputs}) => (y) {{ {nodes} }}", zero=0.0, **weights)


def outputs(model, device, **feeds):
    feeds = {"x": MASK, **feeds}
    return camshaft.build(model, device=device).run(feeds)["y"], _core.interpret(model, feeds)["y"]


@pytest.mark.parametrize(
    "weights",
    [np.ones(FILTERS), WHOLE, WHOLE / 64, WHOLE * 1777, np.sign(TRAINED)],
    ids=["ones", "whole", "fixed point", "large", "binary"],
)
def test_sums_of_few_bits_are_exact(device, weights):
    np.testing.assert_array_equal(*outputs(model_of(f"{CONV} y = Identity(c)", w=weights), device))


def test_one_filter_that_counts_among_trained_ones_is_exact(device):
    got, want = outputs(model_of(f"{CONV} y = Identity(c)", w=np.concatenate([TRAINED[:31], WHOLE[:1]])), device)
    np.testing.assert_array_equal(got[:, 31], want[:, 31])


@pytest.mark.parametrize(
    "tail",
    [
        "y = Floor(c)",
        "h = Mul(c, half) y = Round(h)",
        "y = ArgMax<axis = 1>(c)",
        "y = NonZero(c)",
        "p = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(c) y = Equal(c, p)",
        "m = Mul(c, third) y = Floor(m)",
        "d = Conv<pads = [1, 1, 1, 1]>(c, w) y = Cast<to = 7>(d)",
    ],
)
def test_decisions_on_counts_are_the_models(device, tail):
    np.testing.assert_array_equal(*outputs(model_of(f"{CONV} {tail}", w=WHOLE, half=0.5, third=1 / 3), device))


def test_weights_that_are_given_at_run_time_are_examined_in_each_run(device):
    model = model_of(f"{CONV} y = Identity(c)", ", float[32, 32, 3, 3] w")
    engine = camshaft.build(model, device=device)
    for weights, tolerance in [(TRAINED, 1e-4), (WHOLE, 0), (TRAINED, 1e-4)]:
        feeds = {"x": MASK, "w": weights.astype(np.float32)}
        np.testing.assert_allclose(engine.run(feeds)["y"], _core.interpret(model, feeds)["y"], 0, tolerance)


def test_weights_quantized_by_a_power_of_two_are_exact(device):
    codes = RANDOM.integers(-127, 128, FILTERS, np.int8)
    model = model_of(f"w = DequantizeLinear(q, scale) {CONV} y = Identity(c)", q=codes, scale=1 / 128)
    np.testing.assert_array_equal(*outputs(model, device))


def test_a_blur_of_nothing_is_zero(device):
    got, want = outputs(model_of(f"{CONV} y = Sqrt(c)", w=np.abs(TRAINED)), device)
    np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("tail", ["y = Equal(c, zero)", "r = Relu(c) y = Cast<to = 9>(r)", "y = Sign(c)"])
def test_any_filters_leave_a_hole_empty_where_that_is_tested(device, tail):
    got, want = outputs(model_of(f"{CONV} {tail}", w=TRAINED), device)
    np.testing.assert_array_equal(got[..., 6:17, 6:17], want[..., 6:17, 6:17])


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize(
    "tail",
    [
        "y = Relu(c)",
        "y = LeakyRelu(c)",
        "y = Selu(c)",
        "y = HardSwish(c)",
        "y = ArgMax<axis = 1>(c)",
        "y, i = MaxPool<kernel_shape = [2, 2]>(c)",
        "y = QuantizeLinear(c, step)",
    ],
)
def test_trained_filters_keep_winograds_method(precision, tail):
    pruned = TRAINED * (np.arange(32) > 0)[:, None, None, None]
    engine = camshaft.build(model_of(f"{CONV} {tail}", w=pruned, step=0.03), device="cpu", precision=precision)
    assert "Winograd convolution" in [step.tactic for step in engine.profile({"x": MASK}, repeats=1)]
