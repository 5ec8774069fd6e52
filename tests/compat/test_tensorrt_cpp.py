"""Programs written to TensorRT's C++ headers, compiled as C++11 against each folder that --tensorrt-root prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import camshaft.compat.tensorrt as trt
from small_models import parse

PROGRAMS = Path(__file__).with_name("nvinfer_programs")
ON_THE_CPU = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}


def root_of(*version):
    command = [sys.executable, "-m", "camshaft.compat", "--tensorrt-root", *version]
    return Path(subprocess.check_output(command, text=True).strip())


def compile_program(name, root, output, *flags):
    libraries = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lnvinfer", "-lnvonnxparser", "-lnvinfer_plugin"]
    command = ["c++", "-std=c++11", "-pedantic-errors", f"-I{root}/include", *flags, PROGRAMS / f"{name}.cpp"]
    subprocess.run([*command, *libraries, "-o", output], check=True)


def repeating_model():
    nodes = """twice = example.Repeat<count=2, plugin_version="2">(x)
        y = example.Repeat<count=3, plugin_version="3">(twice)"""
    model = parse(f"g (float[n, 2] x) => (float[m, 2] y) {{ {nodes} }}")
    model.opset_import.append(onnx.helper.make_opsetid("example", 1))
    return model


MODELS = {
    "deploy": parse(
        "g (float[n, 2] x) => (float[n, 2] y) { product = Mul(x, w) y = Relu(product) }", w=np.float32([1, -1])
    ),
    "plugins": repeating_model(),
}


@pytest.mark.parametrize("version", ["8", "10"])
@pytest.mark.parametrize("name", MODELS)
def test_program(name, version, tmp_path):
    compile_program(name, root_of(version), tmp_path / name)
    onnx.save(MODELS[name], tmp_path / "model.onnx")
    result = subprocess.run([tmp_path / name, tmp_path / "model.onnx"], env=ON_THE_CPU, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


WITH_A_COMPILED_PLUGIN = """import ctypes, sys, numpy as np, tensorrt as trt
ctypes.CDLL(sys.argv[1])
builder = trt.Builder(trt.Logger())
network = builder.create_network()
fields = trt.PluginFieldCollection([trt.PluginField("count", np.int32([2]), trt.PluginFieldType.INT32)])
plugin = trt.get_plugin_registry().get_plugin_creator("Repeat", "2").create_plugin("repeat", fields)
network.mark_output(network.add_plugin_v2([network.add_input("x", trt.float32, (1, 2))], plugin).get_output(0))
x, y = np.float32([1, 2]), np.zeros(4, np.float32)
builder.build_cuda_engine(network).create_execution_context().execute_v2([x.ctypes.data, y.ctypes.data])
print(y.tolist())
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "libplugins.so"
    compile_program("plugins", root_of(), path, "-shared", "-fPIC")
    return path


def test_trtexec_builds_with_a_compiled_plugin_and_other_commands_run_it(library, tmp_path):
    def command(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "camshaft", *arguments], cwd=tmp_path, env=ON_THE_CPU, capture_output=True, text=True
        )

    onnx.save(MODELS["plugins"], tmp_path / "m.onnx")
    built = command(
        "trtexec", "--onnx=m.onnx", f"--plugins={library}", "--shapes=x:1x2", "--saveEngine=m.plan", "--skipInference"
    )
    assert built.returncode == 0, built.stderr
    np.save(tmp_path / "x.npy", np.float32([[1, 2]]))
    assert "first load its plugin" in command("run", "m.plan", "--input", "x=x.npy").stderr
    ran = command("run", "m.plan", "--plugin", library, "--input", "x=x.npy", "--output", "y.npz")
    assert ran.returncode == 0, ran.stderr
    assert np.load(tmp_path / "y.npz")["y"].tolist() == [[1, 2]] * 6


def test_python_finds_a_compiled_plugin(library, tmp_path):
    (tmp_path / "script.py").write_text(WITH_A_COMPILED_PLUGIN)
    command = [sys.executable, "-m", "camshaft.compat", tmp_path / "script.py", library]
    assert subprocess.check_output(command, env=ON_THE_CPU, text=True) == "[1.0, 2.0, 1.0, 2.0]\n"


def test_the_version_macros_can_be_chosen():
    source = '#include <NvInfer.h>\nstatic_assert(NV_TENSORRT_VERSION == 8201, "");'
    chosen = ["-DNV_TENSORRT_MAJOR=8", "-DNV_TENSORRT_MINOR=2"]
    command = [
        "c++",
        "-std=c++11",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        f"-I{root_of('8')}/include",
        *chosen,
    ]
    subprocess.run([*command, "-xc++", "-"], input=source, text=True, check=True)


def test_python_numbers_its_enumerations_as_the_library_does():
    headers = "".join(path.read_text() for path in root_of().glob("include/nvinfer/*enums.h"))
    compared = 0
    for name, body in re.findall(r"enum class (\w+) : int32_t \{(.*?)\}", headers, re.DOTALL):
        members, value = {}, -1
        for member, given in re.findall(r"\bk(\w+)(?: = k?(\w+))?", body):
            value = members[member] = members[given] if given in members else int(given or value + 1)
        if name not in ("ErrorCode", "OptProfileSelector", "APILanguage"):
            assert members.items() <= getattr(trt, name).__members__.items(), name
            compared += 1
    assert compared > 50
