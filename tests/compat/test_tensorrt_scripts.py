"""Whole scripts, written for TensorRT, run unedited through `python -m camshaft.compat`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

SCRIPTS = Path(__file__).parent / "tensorrt_scripts"
CASE = Path(__file__).parent.parent / "cases/groupnorm_stacked_dynamic"
# Version 7 has no way to turn TF32 off.
MAX_RELATIVE_L2 = {("version7", "fp32"): 5e-3, ("version10", "fp32"): 1e-4}


def launch(*arguments, hide_gpu=False):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""} if hide_gpu else None
    command = [sys.executable, "-m", "camshaft.compat", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def check_script(script, model, images, expected, buffers, precision, folder):
    np.save(folder / "in.npy", images)
    files = [model, folder / "in.npy", folder / "out.npy"]
    result = launch(SCRIPTS / f"{script}.py", *files, buffers, precision, hide_gpu=buffers == "Host")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("engines run on the CPU") == (buffers == "Host")
    got = np.load(folder / "out.npy")
    assert got.shape == expected.shape
    for got_row, expected_row in zip(got, expected, strict=True):
        error = np.linalg.norm(got_row - expected_row) / np.linalg.norm(expected_row)
        assert error < MAX_RELATIVE_L2.get((script, precision), 1e-2)


@pytest.mark.parametrize("script", ["version7", "version10"])
def test_stacked_group_norms_with_no_gpu(script, tmp_path):
    images, expected = (
        numpy_helper.to_array(onnx.load_tensor(str(CASE / f"test_data_set_1/{name}_0.pb")))
        for name in ["input", "output"]
    )
    check_script(script, CASE / "model.onnx", images, expected, "Host", "fp32", tmp_path)


@pytest.fixture(scope="module", params=["group_norms", "resnet50_batchnorm1d"])
def exported(request, tmp_path_factory):
    """A model with a dynamic batch, five images, and PyTorch's result."""
    torch = pytest.importorskip("torch")
    nn = torch.nn
    torch.manual_seed(0)
    if request.param == "group_norms":
        blocks = [
            [nn.Conv2d(inputs, 32, 3), nn.GroupNorm(groups, 32), nn.ReLU()] for inputs, groups in [(3, 8), (32, 4)]
        ]
        module = nn.Sequential(*blocks[0], *blocks[1])
    else:
        module = nn.Sequential(
            pytest.importorskip("timm").create_model("resnet50", num_classes=512), nn.BatchNorm1d(512)
        )
    images = torch.randn(5, 3, 112, 112)
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    with torch.no_grad():
        module(images)  # In training mode, so that the batch norms get statistics.
        expected = module.eval()(images)
    torch.onnx.export(module, (images[:2],), path, input_names=["x"], dynamic_axes={"x": {0: "n"}}, dynamo=False)
    return path, images.numpy(), expected.numpy()


@pytest.mark.filterwarnings("ignore:Converting a tensor", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("script", "buffers", "precision"),
    [
        ("version7", "Host", "fp32"),
        pytest.param("version7", "OwnContext", "fp16", marks=pytest.mark.gpu),
        pytest.param("version7", "Torch", "fp32", marks=pytest.mark.gpu),
        pytest.param("version10", "Cupy", "fp32", marks=pytest.mark.gpu),
    ],
)
def test_matches_pytorch(exported, script, buffers, precision, tmp_path):
    if buffers == "Cupy":
        pytest.importorskip("cupy")
    check_script(script, *exported, buffers, precision, tmp_path)


def test_the_script_gets_its_arguments_and_gives_its_status(tmp_path):
    script = """import sys, tensorrt, camshaft.compat.tensorrt as ours
print(__name__, tensorrt is ours, sys.argv[1:])
sys.exit(3)"""
    (tmp_path / "script.py").write_text(script)
    result = launch(tmp_path / "script.py", "-m", "--x")
    assert (result.returncode, result.stdout) == (3, "__main__ True ['-m', '--x']\n")


def test_importing_the_stand_in_shadows_nothing():
    script = "import sys, camshaft.compat.tensorrt; assert 'tensorrt' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


CHILDREN = """import multiprocessing, subprocess, sys, tensorrt
def work():
    import onnxruntime
    print(tensorrt.__version__, "TensorrtExecutionProvider" in onnxruntime.get_available_providers(), flush=True)
if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
    subprocess.run([sys.executable, "-c", "import tensorrt, sitecustomize; print(sitecustomize.MINE)"], check=True)
    subprocess.run([sys.executable, "-m", "onnxsim", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
"""


def test_child_processes_get_the_stand_ins_and_keep_their_own_startup(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(CHILDREN)
    (tmp_path / "sitecustomize.py").write_text("MINE = 'mine'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    result = launch(tmp_path / "script.py", CASE / "model.onnx", tmp_path / "simple.onnx")
    assert (result.returncode, result.stdout) == (0, "10.16.0 True\nmine\n"), result.stderr
    onnx.checker.check_model(tmp_path / "simple.onnx")
