"""What the CUDA back end promises beyond right results: plans for every architecture, tuning, and graph replay."""

import re
import subprocess
import sys

import numpy as np
import pytest

import camshaft
from backends.offline import compile_for
from backends.operator_cases import CASES
from backends.operator_cases.case import case as make_case
from backends.operator_cases.case import weight
from backends.test_operators import assert_close
from camshaft import _core

BY_NAME = {case.name: case for case in CASES}
# Between them, these use every kind of tactic for products, windows, rows and reductions.
SAMPLE = ("normalized_pointwise", "excited_any_image", "random_product_0", "attention_padded_keys")
ALL_PRECISIONS = ("fp32", "tf32", "fp16", "bf16")
AWKWARD_PRODUCTS = ("normalized_odd_groups", "random_product_3", "random_conv_5", "deep_conv", "gated_any_rows")


@pytest.mark.parametrize("architecture", [75, 80, 86, 87, 89, 100, 103, 110, 120, 121])
def test_other_gpus_get_plans_without_the_hopper_kernels(architecture, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_DUMP_KERNELS", str(tmp_path))
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", str(tmp_path / "plans"))
    for name in SAMPLE:
        assert compile_for(BY_NAME[name].model("fp16"), "fp16", architecture) > 0
    sources = [path.read_text() for path in tmp_path.glob("*.cu")]
    assert sources
    assert not any("hopper" in source for source in sources)


@pytest.mark.parametrize("name", ["grouped_narrow", "grouped_prime_count", "phased_uneven"])
def test_grouped_and_transposed_convolutions_reach_the_hopper_kernel(name, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_DUMP_KERNELS", str(tmp_path))
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", "")
    compile_for(BY_NAME[name].model("fp16"), "fp16")
    source = "".join(path.read_text() for path in tmp_path.glob("*.cu"))
    assert f"kIsGrouped = {int(name.startswith('grouped'))};" in source


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name",
    [
        *SAMPLE,
        "excited_large",
        "conv_3x3_residual",
        "activated_eleven_taps",
        "activated_dilated_image",
        "grouped_in_24s",
        "grouped_wider_than_a_tile",
        "mask_causal_many_heads",
        "mask_over_a_bias",
        "mask_none_many_tiles",
        "mask_capped_causal",
        "mask_causal_head_256",
        "gated_any_rows",
        "routed_wide",
        "float8_conv",
        "float8_gemm_deep",
    ],
)
def test_every_tactic_agrees_with_the_general_path(name, capfd, tmp_path, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", str(tmp_path))
    case = BY_NAME[name]
    model = case.model("fp16", case.sizes[-1])
    engine = camshaft.build(model, device="cuda", precision="fp16", effort=3, tuning_limit_seconds=300)
    feeds = case.feeds(case.sizes[-1], "fp16")
    for output, want in _core.interpret(model, feeds).items():
        assert_close(engine.run(feeds)[output], want, case, "fp16", output)
    assert "warning" not in capfd.readouterr().err


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["normalized_pointwise", "conv_3x3_residual", "attention_padded_keys"])
def test_the_path_that_other_gpus_take(name, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_SKIP_TACTICS", "Hopper")
    case = BY_NAME[name]
    model, feeds = case.model("fp16", case.sizes[-1]), case.feeds(case.sizes[-1], "fp16")
    engine = camshaft.build(model, device="cuda", precision="fp16")
    assert not any("Hopper" in step.tactic for step in engine.profile(feeds, repeats=1))
    for output, want in _core.interpret(model, feeds).items():
        assert_close(engine.run(feeds)[output], want, case, "fp16", output)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("precision", "skipped"),
    [("fp32", "cuBLAS,cuDNN"), ("tf32", "cuBLAS,cuDNN"), *((each, "Hopper,cuBLAS,cuDNN") for each in ALL_PRECISIONS)],
)
@pytest.mark.parametrize("name", AWKWARD_PRODUCTS)
def test_our_own_product_kernels_agree_with_the_interpreter(name, precision, skipped, capfd, monkeypatch):
    """Tuning checks ten settings against the general path, and warns of any that differ."""
    monkeypatch.setenv("CAMSHAFT_SKIP_TACTICS", skipped)
    case, like = BY_NAME[name], "fp16" if precision == "tf32" else precision
    model, feeds = case.model(like, case.sizes[-1]), case.feeds(case.sizes[-1], like)
    engine = camshaft.build(model, device="cuda", precision=precision, effort=3, tuning_limit_seconds=300)
    for output, want in _core.interpret(model, feeds).items():
        assert_close(engine.run(feeds)[output], want, case, like, output)
    assert "warning" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("architecture", "precision", "kind"),
    [(90, "fp32", "Hopper"), (90, "tf32", "Hopper"), (80, "fp32", "mma"), (86, "tf32", "mma"), (120, "fp16", "mma")],
)
def test_our_own_kernels_take_the_moments_of_floats(architecture, precision, kind):
    engine = camshaft.build(BY_NAME["normalized_odd_groups"].model(), device=f"sm_{architecture}", precision=precision)
    assert sum(step.tactic.startswith(f"{kind}-moments") for step in engine.steps()) == 2


def kernel_count(name, architecture):
    return compile_for(BY_NAME[name].model("fp16", BY_NAME[name].sizes[-1]), "fp16", architecture)


@pytest.mark.parametrize("architecture", [86, 90])
def test_a_norm_takes_the_shift_of_windows(architecture):
    assert kernel_count("shifted_windows_any_batch", architecture) == 2


@pytest.mark.parametrize("architecture", [86, 90])
def test_a_product_also_writes_the_activation_of_its_result(architecture):
    engine = camshaft.build(BY_NAME["activated_dilated_image"].model(), device=f"sm_{architecture}", precision="fp16")
    kernels = [step for step in engine.steps() if step.kind == "kernel"]
    first = next(number for number, step in enumerate(kernels) if "conv" in step.operation)
    assert kernels[first].results.count("[") == 2
    assert "conv" in kernels[first + 1].operation


def test_fp32_is_not_split_where_three_tf32_products_are_slower():
    engine = camshaft.build(BY_NAME["normalized_odd_groups"].model(), device="sm_86")
    assert not any("mma" in step.tactic for step in engine.steps())


@pytest.mark.gpu
def test_a_saved_engine_compiles_and_times_nothing(tmp_path, monkeypatch):
    case = BY_NAME["normalized_pointwise"]
    camshaft.build(case.model("fp16"), device="cuda", precision="fp16").save(tmp_path / "model.engine")
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("CAMSHAFT_DUMP_KERNELS", str(tmp_path))
    monkeypatch.setenv("CAMSHAFT_LOG", "debug")
    command = [sys.executable, "-m", "camshaft", "run", tmp_path / "model.engine", "--device", "cuda"]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    assert not re.search("timed|planning", log)
    assert not list(tmp_path.glob("*.cu"))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16"])
def test_a_replayed_graph_follows_the_callers_tensors(precision, capfd, monkeypatch):
    """In fp32 the products are the libraries', and the first and last of them stay outside the graph."""
    monkeypatch.setenv("CAMSHAFT_SKIP_TACTICS", "" if precision == "fp16" else "Hopper,mma")
    torch = pytest.importorskip("torch")
    layers = make_case(
        "layers",
        "a = MatMul(x, w) b = Softmax(a) c = MatMul(b, w) d = Softmax(c) y = MatMul(d, w)",
        x="f32[40,64]",
        w=weight("f32[64,64]"),
    )
    engine = camshaft.build(layers.model(), device="cuda", precision=precision)
    feeds = [layers.feeds({}, seed=seed) for seed in range(8)]
    inputs = [torch.from_numpy(feed["x"]).cuda() for feed in feeds]
    outputs = [engine.run({"x": x})["y"] for x in inputs]
    for feed, got in zip(feeds, outputs, strict=True):
        want = _core.interpret(layers.model(), feed)["y"]
        assert np.linalg.norm(got.cpu().numpy() - want) / np.linalg.norm(want) < (1e-6 if precision == "fp32" else 2e-3)
    assert "warning" not in capfd.readouterr().err


@pytest.mark.gpu
def test_weights_beyond_the_cache_are_taken_in_bands(capfd):
    layer = make_case("wide", "y = MatMul(x, w)", x="f32[700,2048]", w=weight("f32[2048,10600]"))
    model, feeds = layer.model("fp16"), layer.feeds({}, "fp16")
    got = camshaft.build(model, device="cuda", precision="fp16").run(feeds)["y"]
    assert_close(got, camshaft.build(model, device="cpu").run(feeds)["y"], layer, "fp16", "y")
    assert "warning" not in capfd.readouterr().err
