"""Building and inspecting for a card that is not here, and loading the engine on one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import camshaft
from backends.operator_cases import CASES
from backends.test_operators import assert_close
from camshaft import _core
from compatibility.fake_driver import build_fake_driver
from small_models import DIGITS, IMAGES

BY_NAME = {case.name: case for case in CASES}


def python(folder, *arguments, status=0, **variables):
    """In a new process with no plan cache, so that whatever it compiles shows as a source in `folder`."""
    environment = {"PYTHONPATH": ":".join(sys.path), "CAMSHAFT_CACHE_DIR": "", "CAMSHAFT_DUMP_KERNELS": str(folder)}
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, cwd=folder, env={**os.environ, **environment, **variables}, capture_output=True, text=True
    )
    assert result.returncode == status, result.stderr
    return result


def tactics_of(engine):
    return [step.tactic for step in engine.steps() if step.kind == "kernel"]


@pytest.fixture
def load_on(tmp_path):
    """Loads an engine beside a stand-in for the driver, whose card has 80 multiprocessors. Saves it again in place."""
    script = (
        "import camshaft, json, sys; engine = camshaft.load(sys.argv[1], device='cuda'); engine.save(sys.argv[1]);"
        "print(json.dumps([step.tactic for step in engine.steps() if step.kind == 'kernel']))"
    )

    def load(path, architecture, cuda=13000):
        driver = tmp_path / "driver"
        driver.mkdir(exist_ok=True)
        build_fake_driver(driver, Path(camshaft.__file__).parent, ("Some Card", architecture), cuda)
        folders = f"{driver}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        result = python(tmp_path, "-c", script, path, LD_LIBRARY_PATH=folders)
        return json.loads(result.stdout), result.stderr, list(tmp_path.glob("*.cu"))

    return load


@pytest.mark.parametrize(("architecture", "family"), [(86, "cuDNN"), (90, "Hopper")])
def test_inspect_shows_the_fusions_and_kernels(architecture, family, tmp_path):
    onnx.save(BY_NAME["conv_3x3_residual"].model("fp16"), tmp_path / "model.onnx")
    options = ["--device", f"sm_{architecture}", "--precision", "fp16", "--json", "model.json", "--html", "model.html"]
    text = python(tmp_path, "-m", "camshaft", "inspect", "model.onnx", *options).stdout
    report = json.loads((tmp_path / "model.json").read_text())
    assert report["device"] == f"sm_{architecture}"
    (convolution,) = (step for step in report["steps"] if "conv" in step["operation"])
    assert "add" in convolution["operation"]
    assert convolution["tactic"].startswith(family)
    assert f"[{convolution['tactic']}]" in text
    assert convolution["tactic"] in (tmp_path / "model.html").read_text()

    inspection = camshaft.inspect(tmp_path / "model.onnx", device=f"sm_{architecture}", precision="fp16")
    assert inspection.report["steps"] == report["steps"]
    assert inspection.engine.device == f"sm_{architecture}"


@pytest.mark.parametrize(
    ("architecture", "name"), [(86, "reduce_any_shape_axis_0"), (86, "conv_any_image"), (90, "normalized_pointwise")]
)
def test_a_card_of_another_size_finds_every_plan(architecture, name, load_on, tmp_path):
    """The reduction's source holds the number of multiprocessors, and Hopper's tiles follow it."""
    engine = camshaft.build(BY_NAME[name].model("fp16"), device=f"sm_{architecture}", precision="fp16")
    engine.save(tmp_path / "model.engine")
    for _ in range(2):  # The second time, it is the file that the card saved.
        tactics, log, compiled = load_on(tmp_path / "model.engine", architecture)
        assert (tactics, compiled) == (tactics_of(engine), [])
        assert "planning" not in log


def test_a_card_of_another_architecture_plans_again(load_on, tmp_path):
    camshaft.build(BY_NAME["reduce_any_shape_axis_0"].model(), device="sm_86").save(tmp_path / "model.engine")
    _, log, compiled = load_on(tmp_path / "model.engine", 89)
    assert compiled
    assert "it was built for any sm_86 card, and this is Some Card" in log


def test_the_engine_runs_once_it_is_loaded_on_a_device():
    engine = camshaft.build(DIGITS, device="sm_86")
    feeds = {"image": np.load(IMAGES)}
    for attempt in (engine.run, engine.profile, lambda feeds: camshaft.inspect(engine, inputs=feeds)):
        with pytest.raises(camshaft.Error, match=r"(?s)cannot run on sm_86.*load it on such a card"):
            attempt(feeds)
    loaded = camshaft.load(engine.to_bytes(), device="cpu")
    for name, want in _core.interpret(DIGITS, feeds).items():
        np.testing.assert_allclose(loaded.run(feeds)[name], want, atol=1e-4)


@pytest.mark.parametrize("command", [["run"], ["bench"], ["verify"], ["inspect", "--profile"]])
def test_commands_that_run_need_a_device(command, tmp_path):
    onnx.save(BY_NAME["any_length"].model(), tmp_path / "model.onnx")
    result = python(tmp_path, "-m", "camshaft", *command, "model.onnx", "--device", "sm_86", status=1)
    assert "cannot run on sm_86" in result.stderr


def test_sample_inputs_are_tried_on_a_device_that_is_here():
    samples = {"image": np.load(IMAGES)}
    engine = camshaft.build(DIGITS, device="sm_86", precision="fp16", sample_inputs=samples)
    assert engine.device == "sm_86"
    assert "float16" in {step.precision for step in engine.steps()}


@pytest.mark.parametrize(
    ("device", "message"),
    [
        *[(name, f"(?s){name} is not an architecture.*sm_75, sm_80, sm_86") for name in ("sm_0", "sm_52", "sm_999")],
        *[(name, "(?s)is not a device.*such as sm_86") for name in ("sm_", "sm86", "sm_90a", "sm_-86", "sm_8.6")],
    ],
)
def test_an_unknown_architecture_is_refused(device, message):
    with pytest.raises(camshaft.Error, match=message):
        camshaft.build(DIGITS, device=device)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["normalized_pointwise", "excited_any_image", "attention_padded_keys"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_an_engine_built_with_no_gpu_runs_without_compiling(name, precision, tmp_path):
    if "(sm_90," not in python(tmp_path, "-m", "camshaft", "doctor").stdout:
        pytest.skip("needs an sm_90 card")
    case, builder = BY_NAME[name], tmp_path / "builder"
    model, feeds = case.model(precision), case.feeds(case.sizes[-1], precision)
    builder.mkdir()
    onnx.save(model, builder / "model.onnx")
    options = ["--device", "sm_90", "--precision", precision]
    python(builder, "-m", "camshaft", "build", "model.onnx", *options, CUDA_VISIBLE_DEVICES="")

    np.savez(tmp_path / "inputs.npz", **feeds)
    options = ["--device", "cuda", "--inputs", "inputs.npz", "-o", "outputs.npz"]
    log = python(tmp_path, "-m", "camshaft", "run", builder / "model.engine", *options, CAMSHAFT_LOG="debug").stderr
    assert "timed" not in log
    assert "warning" not in log
    assert not list(tmp_path.glob("*.cu"))
    outputs = np.load(tmp_path / "outputs.npz")
    for output, want in _core.interpret(model, feeds).items():
        assert_close(outputs[output], want, case, precision, output)
