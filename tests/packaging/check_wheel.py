"""An installed wheel, with nothing of the checkout in reach. Only scripts/check-package runs this."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compatibility.fake_driver import build_fake_driver

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = CHECKOUT / "examples"
WHEEL = os.environ["WHEEL"]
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

# Each library's folder of licences, by the start of its file's name.
BUNDLED = {
    "absl": "libabseil",
    "dnnl": "onednn",
    "fmt": "fmt",
    "gomp": "libgomp",
    "hwy": "libhwy",
    "miniz": "miniz",
    "onnx": "libonnx",
    "png": "libpng",
    "protobuf": "libprotobuf",
    "re2": "re2",
    "turbojpeg": "libjpeg-turbo",
    "utf8": "utf8_range",
    "webp": "libwebp-base",
}
COMPILED_IN = "cli11 dagre dlpack flatbuffers nanobind nlohmann_json onnxruntime-cpp robin_map xxhash"

manylinux_only = pytest.mark.skipif("manylinux" not in WHEEL, reason="the wheel is for this machine alone")


class Installation:
    """A new virtual environment, beside a copy of the examples."""

    def __init__(self, folder, requirement=WHEEL):
        self.folder = folder
        shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
        self.variables = {name: value for name, value in os.environ.items() if name not in HINTS_TO_LOADERS}
        self.variables["CAMSHAFT_CACHE_DIR"] = ""
        self.variables["SKBUILD_BUILD_DIR"] = "build"  # Inside the source, so that ccache knows the paths.
        self.run(sys.executable, "-m", "venv", "venv")
        (self.packages,) = folder.glob("venv/lib/python*/site-packages")
        self.install(requirement)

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


def test_every_library_has_its_licence(plain):
    files = [path.name for path in plain.packages.glob("camshaft/lib/*.so*") if not path.name.startswith("libcamshaft")]
    stems = {re.sub("^(camshaft-)?lib", "", name) for name in files}
    bundled = {next((folder for start, folder in BUNDLED.items() if stem.startswith(start)), stem) for stem in stems}
    (licences,) = plain.packages.glob("camshaft-*.dist-info/licenses/third-party")
    assert {*bundled, *COMPILED_IN.split()} <= {
        text.parent.name for text in licences.glob("*/*") if text.stat().st_size
    }


def binaries_of(package):
    return [*package.rglob("*.so"), *package.rglob("*.so.*"), package / "bin/camshaft"]


def test_no_library_is_looked_for_on_the_build_machine(plain):
    paths = re.findall(r"R(?:UN)?PATH +(.*)", plain.run("objdump", "-p", *binaries_of(plain.packages / "camshaft")))
    assert {folder.split("/")[0] for path in paths for folder in path.split(":")} == {"$ORIGIN"}


@manylinux_only
def test_on_the_oldest_system_that_the_tag_allows(plain, tmp_path):
    """glibc 2.28 with GCC 7's runtime, and no library of this machine."""
    version = ".".join(map(str, sys.version_info[:2]))
    for name, specs, *options in [
        ("python", f"python {version}.*"),
        ("glibc", "sysroot_linux-64 ==2.28", "--no-deps"),
        ("gcc", (CHECKOUT / "cmake/manylinux/oldest-runtime.txt").read_text(), "--no-deps"),
    ]:
        (tmp_path / "specs.txt").write_text(specs)
        plain.run(sys.executable, CHECKOUT / "cmake/provision.py", tmp_path / "specs.txt", tmp_path / name, *options)
    for stem in ("libstdc++", "libgcc_s", "libgomp"):  # Python brings newer ones, and the tag promises no libgomp.
        for library in [*tmp_path.glob(f"python/lib/{stem}.*"), *tmp_path.glob("gcc/**/libgomp.*")]:
            library.unlink()
    glibc = tmp_path / "glibc/x86_64-conda-linux-gnu/sysroot/lib64"
    folders = f"{glibc}:{tmp_path}/gcc/lib:{tmp_path}/python/lib"
    loader = [glibc / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path", folders]
    old = ["env", "LD_BIND_NOW=1", f"PYTHONPATH={plain.packages}", *loader]

    package = plain.packages / "camshaft"
    assert DIGITS in plain.run(
        *old, package / "bin/camshaft", "run", "digits/digits.onnx", "--device", "cpu", "--input", "digits/images.npy"
    )
    for root in ("tensorrt-8", "tensorrt-10"):  # Their libraries have the same names, so a process takes only one.
        modules = [str(path) for path in (*package.glob("lib/lib*.so"), *package.glob(f"lib/camshaft/{root}/lib/*.so"))]
        script = f"import camshaft, ctypes, numpy{MAIN_JOB}[ctypes.CDLL(path) for path in {modules}]"
        digits, *maps = plain.run(
            *old, tmp_path / "python/bin/python", "-c", f"{script}; print(open('/proc/self/maps').read())"
        ).splitlines()
        assert digits == DIGITS
        loaded = {line.split()[-1] for line in maps if ".so" in line}
        assert not {path for path in loaded if not path.startswith((str(tmp_path), str(plain.folder)))}
        assert {"libc-2.28.so", "libstdc++.so.6.0.24"} <= {Path(path).name for path in loaded}

    # An exception passes through both the old runtime and the parts of the new one that are linked in.
    refusal = "import camshaft\ntry: camshaft.build('digits/images.npy')\nexcept camshaft.Error as error: print(error)"
    assert "images.npy" in plain.run(*old, tmp_path / "python/bin/python", "-c", refusal)


@pytest.mark.skipif("FROM_GIT" not in os.environ, reason="it compiles everything again, so it needs FROM_GIT=1")
def test_an_install_from_a_git_url(tmp_path):
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=CHECKOUT, text=True).strip()
    installation = Installation(tmp_path, f"git+{CHECKOUT.as_uri()}@{commit}")
    assert installation.python("import camshaft, numpy" + MAIN_JOB).splitlines() == [DIGITS]
    assert DIGITS in installation.run("venv/bin/camshaft", "run", "job.engine", "--input", "digits/images.npy")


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
    installation = Installation(tmp_path, f"{WHEEL}[{extra}]")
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


def test_doctor_mends_a_cudnn_that_another_has_overwritten(tmp_path):
    installation = Installation(tmp_path)
    for name in ("nvidia-cudnn-cu13", "nvidia-cudnn-cu12"):
        installation.install("--no-deps", name)
    report = installation.run("venv/bin/camshaft", "doctor")
    remedy = re.search(r"install the same files.*\n +remedy: (.*)", report)
    assert remedy, report
    installation.run("sh", "-c", f". venv/bin/activate && {remedy[1]}")
    assert "pip uninstall" not in installation.run("venv/bin/camshaft", "doctor")
    assert (installation.packages / "nvidia/cudnn/lib/libcudnn.so.9").exists()
    shutil.rmtree(installation.packages)
