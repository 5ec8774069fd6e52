"""No output of a command or function replaces a file that it reads."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import camshaft
from small_models import save_with_data, store_beside

NATIVE = Path(camshaft.__file__).absolute().parent / "bin/camshaft"
X = np.ones((1, 256), np.float32)
# Each ends with an option for an output.
ONNX_COMMANDS = [
    "build m.onnx -o ",
    "build m.onnx --json ",
    "run m.onnx -o ",
    "bench m.onnx --duration 0 --json ",
    "verify m.onnx --json ",
    "verify m.onnx --reduce ",
    "inspect m.onnx --json ",
    "inspect m.onnx --html ",
    "simplify m.onnx small.onnx --json ",
    "simplify m.onnx ",
]
TRTEXEC_OUTPUTS = ["saveEngine", "exportOutput", "exportTimes", "exportProfile", "exportLayerInfo"]


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(map(os.path.abspath, sys.path)))
    monkeypatch.chdir(tmp_path)
    camshaft.build(save_with_data(tmp_path / "m.onnx"), device="cpu").save("m.engine")
    os.symlink("inner.data", "symbolic")
    os.link("constant.data", "hard")
    for folder in ("npy", "pb"):
        os.mkdir(folder)
    np.save("npy/x.npy", X)
    np.save("npy/y.npy", X + 3)
    np.savez("small.inputs.npz", x=X)
    tensor = onnx.TensorProto()
    store_beside(Path("pb/input_0.pb"), tensor, "x", X)
    onnx.save_tensor(tensor, "pb/input_0.pb")


def assert_refused(line, program=(NATIVE,), message="would overwrite"):
    before = contents()
    result = subprocess.run([*program, *line.split()], capture_output=True, text=True)
    assert result.returncode != 0, line
    assert message in result.stdout + result.stderr, line
    assert contents() == before, line


@pytest.mark.parametrize(
    "command", [*ONNX_COMMANDS, "onnx2trt m.onnx -o ", *(f"trtexec --onnx=m.onnx --{f}=" for f in TRTEXEC_OUTPUTS)]
)
def test_the_model_and_its_weights(command):
    for output in ("m.onnx", "w.data", "symbolic", "hard"):
        assert_refused(command + output)


@pytest.mark.parametrize("command", ONNX_COMMANDS)
def test_inputs(command):
    assert_refused(command + "npy/x.npy --input x=npy/x.npy")
    assert_refused(command + "small.inputs.npz --inputs small.inputs.npz")
    assert_refused(command + "npy/x.npy --inputs npy")
    assert_refused(command + "pb/x.data --inputs pb")


@pytest.mark.parametrize(
    "line",
    [
        "run m.engine -o m.engine",
        "verify m.onnx --engine m.engine --reduce m.engine",
        "verify m.onnx --inputs npy --expected npy --json npy/y.npy",
        "verify m.onnx --inputs small.inputs.npz --reduce small.onnx",
        "inspect m.onnx --verification npy/y.npy --html npy/y.npy",
        "simplify m.onnx pb/x --input pb/input_0.pb",
        "trtexec --loadEngine=m.engine --saveEngine=./m.engine",
        "trtexec --loadEngine=m.engine --loadInputs=x:pb/x.data --exportLayerInfo=pb/x.data",
    ],
)
def test_other_sources(line):
    assert_refused(line)


def test_a_file_that_trtexec_names_itself():
    shutil.copy("pb/x.data", "y.output.1.256.Float.raw")
    line = "trtexec --onnx=m.onnx --duration=0 --loadInputs=x:y.output.1.256.Float.raw --dumpRawBindingsToFile"
    assert subprocess.run([NATIVE, *line.split()], capture_output=True).returncode == 1
    assert Path("y.output.1.256.Float.raw").read_bytes() == X.tobytes()


def test_two_outputs_do_not_share_a_file():
    assert_refused("build m.onnx -o new --json ./new", message="two outputs")


def test_an_earlier_output_beside_the_sources_is_replaced():
    line = "run m.onnx --inputs npy -o npy/out.npz"
    Path("npy/out.npz").write_text("old")
    subprocess.run([NATIVE, *line.split()], check=True)
    np.testing.assert_array_equal(np.load("npy/out.npz")["y"], X + 3)


@pytest.mark.parametrize(
    "arguments", ["symbolic", "hard", "npy/x.npy 1 --input-data-path x:npy/x.npy", "inner --save-as"]
)
def test_onnxsim(arguments):
    assert_refused(f"m.onnx {arguments}", [sys.executable, "-m", "camshaft.compat.onnxsim"])


def test_one_path_given_twice_is_rewritten_in_place():
    def assert_whole(engine):
        np.testing.assert_array_equal(engine.run({"x": X})["y"], X + 3)

    camshaft.simplify("m.onnx", "m.onnx")
    assert_whole(camshaft.build("m.onnx", device="cpu"))
    subprocess.run([sys.executable, "-m", "camshaft.compat.onnxsim", "m.onnx", "m.onnx"], check=True)
    assert_whole(camshaft.build("m.onnx", device="cpu"))
    subprocess.run([NATIVE, "trtexec", "--loadEngine=m.engine", "--saveEngine=m.engine", "--skipInference"], check=True)
    assert_whole(camshaft.load("m.engine", device="cpu"))


def test_python_functions():
    before = contents()
    calls = [
        lambda: camshaft.simplify("m.onnx", "symbolic"),
        lambda: camshaft.simplify("m.onnx", "hard"),
        lambda: camshaft.simplify("m.onnx", "inner"),
        lambda: camshaft.simplify(Path("m.onnx").read_bytes(), "symbolic", data_folder="."),
        lambda: camshaft.verify("m.onnx", reduce="m.onnx"),
        lambda: camshaft.verify("m.onnx", reduce="symbolic"),
        lambda: camshaft.verify("m.onnx", "m.engine", reduce="m.engine"),
    ]
    for call in calls:
        with pytest.raises(camshaft.Error, match="would overwrite"):
            call()
    assert contents() == before
