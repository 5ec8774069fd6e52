"""Plugin libraries and the C API. A plugin stays loaded for good, so each use of one is a process of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import camshaft
from small_models import parse

HERE = Path(__file__).parent
EXAMPLE = HERE.parent.parent / "examples/plugin"
MODEL = EXAMPLE / "smooth.onnx"
INCLUDE = f"-I{HERE.parent.parent / 'include'}"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
PACKAGE = Path(camshaft.__file__).parent


def run(*command):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)


def succeed(*command):
    result = run(*command)
    assert result.returncode == 0, result.stderr
    return result.stdout


def command_line(*words):
    return PACKAGE / "bin/camshaft", *words


def refusal(*words):
    result = run(*command_line(*words, "--device", "cpu"))
    assert result.returncode == 1
    return result.stderr


def compile_c_library(path, source, *flags):
    succeed("cc", "-std=c99", "-shared", "-fPIC", *STRICT, INCLUDE, source, *flags, "-o", path)
    return path


@pytest.fixture(scope="module")
def host_plugin(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "host.so"
    succeed("c++", "-std=c++17", "-shared", "-fPIC", *STRICT, INCLUDE, EXAMPLE / "moving_average.cpp", "-o", path)
    return path


@pytest.fixture(scope="module")
def cuda_plugin(tmp_path_factory):
    nvcc = shutil.which("nvcc") or pytest.skip("needs nvcc")
    path = tmp_path_factory.mktemp("plugin") / "cuda.so"
    sources = [EXAMPLE / "moving_average.cpp", EXAMPLE / "moving_average_cuda.cu"]
    succeed(nvcc, "-shared", "-Xcompiler=-fPIC", "-DWITH_CUDA", INCLUDE, *sources, "-o", path)
    return path


LOAD_AND_RUN = """
import sys, numpy as np, camshaft
plugin, engine, device, kind = sys.argv[1:]
camshaft.load_plugin(plugin)
camshaft.load_plugin(plugin)
engine = camshaft.load(engine, device=device)
assert [step.kind for step in engine.steps() if step.operation == "example::MovingAverage"] == [kind]
for shape in [(1, 3), (5, 17), (300, 1000), (0, 4)] * 3:
    x = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    expected = np.sqrt(np.lib.stride_tricks.sliding_window_view(x * x, 3, axis=1).mean(axis=2))
    np.testing.assert_allclose(engine.run({"x": x})["y"], expected, rtol=1e-5, strict=True)
assert "smooth" in [name for step in engine.profile({"x": np.ones((2, 9), "f")}) for name, _ in step.nodes]
"""


@pytest.mark.parametrize(("plugin", "kind"), [("host_plugin", "host"), ("cuda_plugin", "kernel")])
def test_a_saved_engine_runs_in_a_new_process(plugin, kind, device, request, tmp_path):
    library, engine = request.getfixturevalue(plugin), tmp_path / "smooth.engine"
    succeed(*command_line("build", MODEL, "-o", engine, "--plugin", library, "--device", device))
    succeed(sys.executable, "-c", LOAD_AND_RUN, library, engine, device, kind)


def compile_c(name, folder):
    program, lib = folder / name, PACKAGE / "lib"
    link = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-Wl,--allow-shlib-undefined", "-lcamshaft", "-lm"]
    succeed("cc", "-std=c99", *STRICT, INCLUDE, HERE / f"{name}.c", "-o", program, *link)
    return program


def test_the_c_api_calibrates_on_every_sample(tmp_path):
    model = parse("g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }", w=np.eye(64))
    onnx.save(model, tmp_path / "in.onnx")
    printed = succeed(compile_c("c_api_quantizer", tmp_path), tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert "int8 needs sample inputs" in printed
    numbers = {x.name: onnx.numpy_helper.to_array(x) for x in onnx.load(tmp_path / "out.onnx").graph.initializer}
    assert (numbers["x_scale"], numbers["x_zero_point"]) == (np.float32(3 / 190), 190)  # Zero points are even.


def test_the_c_api_carries_state(device, tmp_path):
    model = parse(
        "g (float[1] x, float[1] before) => (float[1] y, float[1] after) { after = Add(x, before) y = Relu(after) }"
    )
    onnx.save(model, tmp_path / "sum.onnx")
    assert succeed(compile_c("c_api_sequence", tmp_path), tmp_path / "sum.onnx", device).split() == ["3", "6", "9", "6"]


def test_the_c_api_refits(device, tmp_path):
    onnx.save(parse("g (float[1] x) => (float[1] y) { y = Add(x, w) }", w=[1.0]), tmp_path / "add.onnx")
    assert succeed(compile_c("c_api_refit", tmp_path), tmp_path / "add.onnx", device).split() == ["4", "6", "4"]


def test_the_c_api_loads_and_runs_without_leaks(device, request, tmp_path):
    program = compile_c("c_api_user", tmp_path)
    plugin, cycles = ("host_plugin", 1000) if device == "cpu" else ("cuda_plugin", 10)
    report = succeed(program, request.getfixturevalue(plugin), MODEL, tmp_path / "smooth.engine", device, cycles)
    if device == "cpu":  # The GPU's driver keeps caches of its own on the heap.
        grown_bytes, new_mappings = map(int, report.split())
        assert grown_bytes < 16 * cycles  # The smallest block that could leak in each cycle takes 32 bytes.
        assert new_mappings <= 0


def test_a_missing_plugin_is_named(host_plugin, tmp_path):
    assert "load a plugin" in refusal("inspect", MODEL)
    succeed(*command_line("build", MODEL, "-o", tmp_path / "smooth.engine", "--plugin", host_plugin, "--device", "cpu"))
    with pytest.raises(camshaft.Error, match=r'(?s)"smooth".*example::MovingAverage, which is not loaded.*--plugin'):
        camshaft.load(tmp_path / "smooth.engine", device="cpu")


def test_trtexec_loads_a_plugin(host_plugin):
    command = command_line("trtexec", f"--onnx={MODEL}", "--skipInference")
    assert "load a plugin" in run(*command).stderr
    assert "&&&& PASSED" in succeed(*command, f"--staticPlugins={host_plugin}")


def test_libraries_that_are_not_our_plugins(tmp_path):
    def refuses(library, message):
        with pytest.raises(camshaft.Error, match=f"(?s){message}"):
            camshaft.load_plugin(library)

    refuses(tmp_path / "absent.so", "absent.so cannot be loaded")
    refuses(PACKAGE / "lib/libcamshaft.so", "is not a Camshaft plugin")
    refuses(
        compile_c_library(tmp_path / "a.so", HERE / "faulty_plugin.c", "-DABI=99"), "version 99.*compile the plugin"
    )
    (tmp_path / "foreign.c").write_text("void getCreators(void) {}\n")
    refuses(compile_c_library(tmp_path / "b.so", tmp_path / "foreign.c"), "is a TensorRT plugin.*port its kernels")


def write_model(path, op_type):
    header = '<ir_version: 10, opset_import: ["": 21, "faulty": 1]>'
    onnx.save(onnx.parser.parse_model(f"{header} g (float[2] x) => (y) {{ [mine] y = faulty.{op_type}(x) }}"), path)
    return path


@pytest.mark.parametrize(
    ("op_type", "message"),
    [
        ("GivesUp", "the kernel gave up"),
        ("NoOutputs", "no type for output 0"),
        ("NumberAsDim", "a CamshaftDim that it was not given"),
        ("GpuOnly", "no kernel for the CPU"),
    ],
)
def test_a_plugins_fault_names_the_node(op_type, message, tmp_path):
    library = compile_c_library(tmp_path / "faulty.so", HERE / "faulty_plugin.c")
    np.save(tmp_path / "x.npy", np.ones(2, np.float32))
    model = write_model(tmp_path / "model.onnx", op_type)
    said = refusal("run", model, "--plugin", library, "--input", f"x={tmp_path / 'x.npy'}")
    assert f'node "mine" ({op_type}' in said
    assert message in said


def test_two_versions_of_an_operator_do_not_mix(tmp_path):
    old = compile_c_library(tmp_path / "old.so", HERE / "faulty_plugin.c")
    new = compile_c_library(tmp_path / "new.so", HERE / "faulty_plugin.c", "-DVERSION=2")
    model, engine = write_model(tmp_path / "model.onnx", "GivesUp"), tmp_path / "model.engine"
    succeed(*command_line("build", model, "-o", engine, "--plugin", old, "--device", "cpu"))
    assert "built with version 1 of faulty::GivesUp" in refusal("inspect", engine, "--plugin", new)
    assert "both" in refusal("inspect", engine, "--plugin", old, "--plugin", new)


@pytest.mark.parametrize("is_on_search_path", [False, True])
def test_an_output_never_replaces_a_plugin(is_on_search_path, host_plugin, tmp_path, monkeypatch):
    library = Path(shutil.copy(host_plugin, tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    result = run(
        *command_line("build", MODEL, "--plugin", library.name if is_on_search_path else library, "-o", library)
    )
    assert "would overwrite" in result.stderr
    assert library.read_bytes() == host_plugin.read_bytes()
