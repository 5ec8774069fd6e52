"""Runs every operator case on every back end, and compares with the reference interpreter on the unoptimized graph."""

import ml_dtypes
import numpy as np
import pytest

import camshaft
from backends.offline import compile_for
from backends.operator_cases import CASES
from backends.operator_cases.indexing import BAD_INDEX_CASES
from camshaft import _core

# For each type that a value passes through: some tens of roundings in single or double precision, and a few in half.
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 5e-3, "bfloat16": 4e-2}
STORAGE = {"fp32": "float64", "fp16": "float16", "fp8": "float16", "bf16": "bfloat16"}


def variants_of(case):
    """A model with symbols is also built with its last size fixed, which takes other kernels."""
    for precision in case.precisions:
        yield pytest.param(case, precision, None, id=f"{case.name}-{precision}")
        if case.sizes[-1] and precision != "bf16":
            yield pytest.param(case, precision, case.sizes[-1], id=f"{case.name}-{precision}-fixed")


def assert_close(got, want, case, precision, where):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), where
    if want.dtype.name not in TOLERANCES:
        np.testing.assert_array_equal(got, want, err_msg=where)
        return
    tolerance = max(TOLERANCES[want.dtype.name], TOLERANCES[STORAGE[precision]])
    smallest = float(ml_dtypes.finfo(want.dtype).smallest_subnormal)
    got, want = got.astype(float), want.astype(float)
    finite = want[np.isfinite(want)]
    # A sum's error follows the size of its terms, for which the other elements are the best guide.
    typical = 0.1 if case.pointwise or not finite.any() else np.sqrt(np.mean(finite**2))
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=max(tolerance * typical, smallest), err_msg=where)


@pytest.mark.parametrize(("case", "precision", "fixed_size"), [row for case in CASES for row in variants_of(case)])
def test_matches_reference(case, precision, fixed_size, device, capfd):
    model = case.model(precision, fixed_size)
    built = camshaft.build(model, device=device, precision=precision)
    engine = camshaft.load(built.to_bytes(), device=device, specialize_repeated_shapes=False)
    # The second round has new data, and runs on what the first one cached.
    for seed, size in enumerate(2 * ((fixed_size,) if fixed_size else case.sizes), start=1):
        feeds = case.feeds(size, precision, seed)
        expected = _core.interpret(model, feeds)
        outputs = engine.run(feeds)
        assert list(outputs) == list(expected)
        for name, want in expected.items():
            assert_close(outputs[name], want, case, precision, f"output {name} of run {seed}, at {size}")
    assert "warning" not in capfd.readouterr().err  # Such as that a tactic was dropped for giving wrong results.


@pytest.mark.parametrize("case", BAD_INDEX_CASES, ids=lambda case: case.name)
def test_bad_index_is_reported_and_harms_no_later_run(case, device):
    model = case.model()
    engine = camshaft.build(model, device=device)
    feeds = case.feeds({})
    expected = _core.interpret(model, feeds)["y"]
    for bad in (4, -5, 2**32, 2**63 - 1, -(2**63)):
        with pytest.raises(camshaft.Error, match="out of range"):
            engine.run({**feeds, "i": np.array([[0], [bad], [-4]])})
        assert_close(engine.run(feeds)["y"], expected, case, "fp32", f"after index {bad}")


# The tests below need NVRTC, but no GPU.

ONLY_VIEWS = {"size_from_float_arithmetic"}
# One case for each kind of kernel. Each has a symbol n that may be as large as it likes.
SCALABLE = {
    "any_length",
    "embedding",
    "reduce_any_shape_axis_0",
    "reduce_any_shape_axis_1",
    "running_sum_axis_1",
    "sort_f32",
    "nonzero_half",
    "nms_any_count",
    "scatter_last_write_wins",
    "softmax_rows",
    "layer_norm_rows",
    "matmul_batched",
    "conv_any_image",
    "conv_depthwise",
    "pool_any_image",
}


def one_variant_of_each_case():
    """Compiling is slow, so the cases take their variants in turn."""
    for number, case in enumerate(CASES):
        choices = list(variants_of(case))
        yield choices[number % len(choices)]


@pytest.mark.parametrize(("case", "precision", "fixed_size"), list(one_variant_of_each_case()))
def test_cuda_kernels_compile(case, precision, fixed_size):
    kernel_count = compile_for(case.model(precision, fixed_size), precision)
    assert kernel_count > 0 or case.name in ONLY_VIEWS


@pytest.mark.parametrize("name", sorted(SCALABLE))
def test_cuda_kernels_compile_for_huge_tensors_on_the_oldest_gpus(name):
    """Over 2^31 elements take 64-bit indices, and Turing lacks the newer instructions."""
    (case,) = (case for case in CASES if case.name == name)
    model = case.model("fp16", {**case.sizes[-1], "n": 2**31 + 8})
    assert compile_for(model, "fp16", architecture=75) > 0
