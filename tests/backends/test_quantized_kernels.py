"""That both devices run quantized layers in integer and packed kernels. test_operators.py checks their numbers."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import camshaft
from backends.operator_cases import quantized
from backends.operator_cases.case import case, integers, weight
from backends.test_operators import assert_close
from camshaft import _core

CASES = {each.name: each for each in quantized.CASES}


def kernels_of(name, precision="fp32"):
    layers = CASES[name]
    engine = camshaft.build(layers.model(), device="cpu", precision=precision)
    return [step for step in engine.profile(layers.feeds(layers.sizes[-1]), repeats=1) if step.kind == "kernel"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("name", "tactic"),
    [
        ("quantized_gemm", "8-bit matrix product"),
        ("quantized_gemm_signed", "8-bit matrix product"),
        ("quantized_gemm_zero_points", "8-bit matrix product"),
        ("quantized_conv_padded", "8-bit convolution"),
        ("quantized_conv_stem", "8-bit convolution"),
        ("quantized_conv_dilated", "8-bit convolution"),
        ("integer_products_do_not_saturate", "8-bit"),
        ("weights_of_eight_bits", "matrix product with 8-bit weights"),
        ("float8_weights", "matrix product with 8-bit weights"),
        ("weights_of_four_bits", "matrix product with 4-bit weights"),
    ],
)
def test_products_are_absorbed(name, tactic, precision):
    products = [step for step in kernels_of(name, precision) if step.flops]
    assert products
    assert all(step.tactic.startswith(tactic) for step in products)


@pytest.mark.parametrize(
    ("name", "architecture", "tactic"),
    [
        ("quantized_gemm_packs", 90, "Hopper"),
        ("quantized_conv_chain", 90, "Hopper"),
        ("quantized_conv_stem", 90, "Hopper"),
        ("quantized_conv_patches", 86, "mma-int8"),
        ("quantized_conv_volume", 90, "mma-int8"),
        ("quantized_conv_borders", 86, "mma-int8"),
        ("quantized_gemm_packs_zero_points", 75, "mma-int8"),
        ("weights_of_four_bits", 86, "packed-int4"),
        ("weights_of_eight_bits_in_words", 75, "packed-int8"),
    ],
)
def test_gpus_absorb_products(name, architecture, tactic):
    engine = camshaft.build(CASES[name].model(), device=f"sm_{architecture}", effort=0)
    products = [step for step in engine.steps() if "matmul" in step.operation or "conv" in step.operation]
    assert products
    assert all(step.tactic.startswith(tactic) for step in products)
    assert tactic.startswith("packed") or all("integer_" in step.operation for step in products)


@pytest.mark.parametrize(
    ("architecture", "precision", "expected"),
    [
        (90, "fp8", "float8_conv"),
        (89, "fp16", "float8_conv"),
        (120, "bf16", "float8_conv"),
        (86, "fp8", "the device has no FP8 kernel"),
        (90, "fp32", "too few bits for fp32"),
    ],
)
def test_fp8_reaches_the_tensor_cores_that_have_it(architecture, precision, expected):
    engine = camshaft.build(CASES["float8_conv"].model(), device=f"sm_{architecture}", precision=precision, effort=0)
    assert any(expected in step.operation for step in engine.steps())


def test_fp8_rounds_as_ml_dtypes_does(device):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    halves = halves[np.isfinite(halves)]
    numbers = np.concatenate([halves, np.nextafter(halves, np.float32(0)), np.nextafter(halves, np.float32(np.inf))])
    engine = camshaft.build(CASES["float8_ties_and_limits"].model(), device=device)
    expected = np.clip(numbers, -448, 448).astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
    np.testing.assert_array_equal(engine.run({"x": numbers / 2})["y"], expected * 2)


@pytest.mark.parametrize("device", ["cpu", "sm_90"])
def test_a_split_and_its_concat_stay_in_the_convolutions(device):
    engine = camshaft.build(CASES["quantized_split_and_joined_again"].model(), device=device, effort=0)
    assert all(step.results.startswith("u8[") for step in engine.steps())
    assert sum(step.kind == "kernel" for step in engine.steps()) == 4  # With the two changes of layout.


def test_a_norm_writes_both_its_floats_and_their_levels():
    (step,) = camshaft.build(CASES["quantized_beside_its_floats"].model(), device="sm_86", effort=0).steps()
    assert step.results == "f32[n, 3, 200], u8[n, 3, 200]"


def test_layers_that_differ_only_in_scales_share_a_gpu_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_DUMP_KERNELS", str(tmp_path))
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", "")
    nodes = "w = DequantizeLinear<axis=0>(q, ws, wz)" + "".join(
        f" a{i} = DequantizeLinear(x{i}, ${i + 1.3}, z)  y{i} = Gemm<transB=1>(a{i}, w)"
        f" x{i + 1} = QuantizeLinear(y{i}, ${i + 2.3}, z)"
        for i in range(4)
    )
    layers = case("layers", nodes, x0="u8[64,64]", z=weight("u8[]", integers(7, 7)), **quantized.filters("64,64"))
    assert len(camshaft.build(layers.model(), device="sm_86", effort=0).steps()) == 4
    assert sum("mma_product" in path.read_text() for path in tmp_path.glob("*.cu")) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("skipped", ["", "Hopper"])
@pytest.mark.parametrize(
    "name",
    ["quantized_gemm_packs_deep", "quantized_conv_borders", "quantized_conv_chain", "weights_of_eight_bits_in_words"],
)
def test_every_gpu_tactic_is_right(name, skipped, capfd, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_SKIP_TACTICS", skipped)
    layers = CASES[name]
    model, feeds = layers.model("fp32", layers.sizes[-1]), layers.feeds(layers.sizes[-1])
    engine = camshaft.build(model, device="cuda", effort=2 if skipped else 3, tuning_limit_seconds=300)
    for output, want in _core.interpret(model, feeds).items():
        assert_close(engine.run(feeds)[output], want, layers, "fp32", output)
    assert "warning" not in capfd.readouterr().err


def test_only_bytes_pass_between_kernels():
    assert all(step.results.startswith(("u8[", "i8[")) for step in kernels_of("quantized_residual_pool_and_concat"))


def test_packed_siblings_become_one_product():
    assert sum(step.flops > 0 for step in kernels_of("weights_of_four_bits_side_by_side")) == 1


def test_a_layer_that_stays_in_floats_says_why():
    (conv,) = (step for step in kernels_of("quantized_conv_grouped") if step.flops)
    assert "in floats because the device has no integer kernel" in conv.operation


def test_four_bit_weights_stay_packed_in_the_file():
    weights = 590 * 83
    assert len(camshaft.build(CASES["weights_of_four_bits"].model(), device="cpu").to_bytes()) < 0.85 * weights


@pytest.mark.parametrize("isa", ["avx512_no_vnni", "avx2_vnni", "avx2", "sse2"])
def test_older_instruction_set(isa):
    selection = f"test_matches_reference and cpu and fp32 and ({' or '.join(CASES)})"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", selection]
    command.append(Path(__file__).with_name("test_operators.py"))
    run = subprocess.run(command, env={**os.environ, "CAMSHAFT_CPU_ISA": isa}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
