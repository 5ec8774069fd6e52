"""An installed wheel, with nothing of the checkout in reach. Only scripts/check-package runs this."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compatibility.fake_driver import build_fake_driver

EXAMPLES = Path(__file__).parents[2] / "examples"
DIGITS = "0 1 2 3 4 5 6 7 8 9"
HINTS_TO_LOADERS = ("PYTHONPATH", "LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CMAKE_PREFIX_PATH")

MAIN_JOB = """
camshaft.build("digits/digits.onnx", precision="fp16").save("job.engine")
print(*camshaft.load("job.engine").run({"image": numpy.load("digits/images.npy")})["digit"])
"""
NEIGHBORS_JOB = """
model, images = onnx.load("digits/digits.onnx"), numpy.load("digits/images.npy")
onnx.checker.check_model(model)
print(*onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": images})[0])
print(*camshaft.build(model).run({"image": torch.from_numpy(images)})["digit"].tolist())
assert torch.nn.functional.conv2d(torch.ones(1, 8, 64, 64), torch.ones(8, 8, 3, 3)).eq(72).all()
"""


class Installation:
    """A new virtual environment, beside a copy of the examples."""

    def __init__(self, folder, extra=""):
        self.folder = folder
        shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
        self.variables = {name: value for name, value in os.environ.items() if name not in HINTS_TO_LOADERS}
        self.variables["CAMSHAFT_CACHE_DIR"] = ""
        self.run(sys.executable, "-m", "venv", "venv")
        (self.packages,) = folder.glob("venv/lib/python*/site-packages")
        self.install(os.environ["WHEEL"] + extra)

    def run(self, *command):
        return subprocess.check_output(command, cwd=self.folder, env=self.variables, text=True)

    def install(self, *requirements):
        self.run("venv/bin/pip", "install", "--quiet", "--no-compile", *requirements)

    def python(self, script):
        return self.run("venv/bin/python", "-c", script)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="module")
def with_neighbors(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("neighbors"))
    if "NEIGHBORS" in os.environ:
        (installation.packages / "neighbors.pth").write_text(os.environ["NEIGHBORS"])
    else:
        installation.install("torch", "onnx", "onnxruntime")
    yield installation
    shutil.rmtree(installation.folder)


def test_the_command(plain):
    plain.run("venv/bin/camshaft", "build", "digits/digits.onnx", "--precision", "fp16", "--shape", "image=8x1x8x8")
    assert DIGITS in plain.run("venv/bin/camshaft", "run", "digits/digits.engine", "--input", "digits/images.npy")


def test_python(plain):
    assert plain.python("import camshaft, numpy" + MAIN_JOB).splitlines() == [DIGITS]


def test_it_needs_only_the_systems_basic_libraries(plain):
    package = plain.packages / "camshaft"
    listing = plain.run("ldd", *package.glob("*.so"), *package.glob("lib/libcamshaft*.so"), package / "bin/camshaft")
    outside = {name for name, path in re.findall(r"(\S+)\.so\S* => (.*)", listing) if not path.startswith(str(package))}
    assert outside <= {"libc", "libm", "libdl", "librt", "libpthread", "libstdc++", "libgcc_s", "libgomp", "libz"}


def test_the_cpp_example_finds_the_package(plain):
    plain.run("cmake", "-S", "cpp", "-B", "built", f"-DCMAKE_PREFIX_PATH={plain.packages}/camshaft")
    plain.run("cmake", "--build", "built")
    assert plain.run("built/classify", "digits/digits.onnx").startswith("a 7,")


@pytest.mark.parametrize("version", ["8", "10"])
def test_a_tensorrt_program_builds_against_the_package(plain, version):
    root = plain.python(f"from camshaft.compat.__main__ import main; main(['--tensorrt-root', '{version}'])").strip()
    source = Path(__file__).parents[1] / "compat/nvinfer_programs/plugins.cpp"
    flags = [f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lnvinfer", "-lnvonnxparser"]
    plain.run("c++", "-std=c++11", "-shared", "-fPIC", source, *flags, "-o", "libplugins.so")
    script = "import camshaft.compat.tensorrt as trt; r = trt.get_plugin_registry(); r.load_library('./libplugins.so')"
    assert plain.python(f"{script}; print(len(r.all_creators))").strip() == "3"


@pytest.mark.parametrize("order", ["camshaft, torch, onnx, onnxruntime", "torch, onnx, onnxruntime, camshaft"])
def test_beside_torch_onnx_and_onnxruntime(with_neighbors, order):
    assert with_neighbors.python(f"import {order}, numpy" + MAIN_JOB + NEIGHBORS_JOB).splitlines() == [DIGITS] * 3


@pytest.mark.parametrize(("extra", "architecture"), [("cuda", 90), ("cuda12", 70)])
def test_an_extra_brings_nvidias_libraries(extra, architecture, tmp_path):
    installation = Installation(tmp_path, f"[{extra}]")
    if extra == "cuda12":  # It takes an old card or driver for them to be preferred to a CUDA 13 toolkit's.
        driver = tmp_path / "driver"  # Not the working folder, from which NVRTC 12 would load it too.
        driver.mkdir()
        build_fake_driver(driver, installation.packages / "camshaft", ("Tesla V100", 70), 12040)
        installation.variables["LD_LIBRARY_PATH"] = str(driver)
    report = installation.run("venv/bin/camshaft", "doctor")
    for library in ("NVRTC", "cuBLASLt", "cuDNN"):
        path = re.search(rf"^{library} +[\d.]+ \((.*)\)$", report, re.MULTILINE)
        assert path and Path(path[1]).resolve().is_relative_to(installation.packages / "nvidia"), report

    installation.variables.pop("LD_LIBRARY_PATH", None)
    engine = f"camshaft.build('digits/digits.onnx', precision='fp16', device='sm_{architecture}')"
    script = f"import camshaft; print(sum(step.kind == 'kernel' for step in {engine}.steps()))"
    assert int(installation.python(script)) > 0
    shutil.rmtree(installation.packages)
