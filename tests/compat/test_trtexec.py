"""The trtexec and onnx2trt commands, on whichever device they take."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import camshaft
import camshaft.compat.tensorrt as trt
from quantizable_models import NETWORK, error_of, samples_for
from small_models import ARITHMETIC, DIGITS, IMAGES, LOUD, overflowing, parse

COMMAND = Path(camshaft.__file__).absolute().parent / "bin/camshaft"
BRIEFLY = ["--warmUp=0", "--duration=0", "--iterations=20"]
NUMBER = r"[0-9.e+-]+"


@pytest.fixture
def tool(tmp_path):
    """Runs a tool through a link of its name."""

    def run(name, *arguments, status=0, env=None):
        (tmp_path / name).unlink(missing_ok=True)
        (tmp_path / name).symlink_to(COMMAND)
        result = subprocess.run([f"./{name}", *arguments], cwd=tmp_path, capture_output=True, text=True, env=env)
        assert result.returncode == status, result.stderr
        return result

    return run


def test_build_then_load_measure_and_export(tool, device, tmp_path):
    if device == "cpu":
        tool = functools.partial(tool, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""})
    shapes = ["--minShapes=image:1x1x8x8", "--optShapes='image':4x1x8x8", "--maxShapes=im*:16x1x8x8"]
    old_flags = ["--explicitBatch", "--workspace=4096", "--buildOnly"]
    built = tool("trtexec", f"--onnx={DIGITS}", "--saveEngine=m.plan", "--fp16", *shapes, *old_flags)
    assert built.stdout.count("hints") == 1
    assert re.search(rf"\[\d\d/\d\d/\d{{4}}-\d\d:\d\d:\d\d\] \[I\] Engine built in {NUMBER} sec", built.stdout)
    assert built.stderr.count("runs on the CPU") == (device == "cpu")
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine((tmp_path / "m.plan").read_bytes())
    assert [shape[0] for shape in engine.get_tensor_profile_shape("image", 0)] == [1, 4, 16]
    assert engine.camshaft_engine.precision == "fp16"

    np.load(IMAGES).tofile(tmp_path / "images.raw")
    inputs = ["--shapes=image:10x1x8x8", "--loadInputs=image:images.raw"]
    exports = [f"--export{kind}={kind}.json" for kind in ["Output", "Times", "Profile", "LayerInfo"]]
    dumps = ["--dumpOutput", "--dumpProfile", "--dumpLayerInfo", "--dumpRawBindingsToFile"]
    log = tool("trtexec", "--loadEngine=m.plan", *inputs, *BRIEFLY, *exports, *dumps).stdout
    assert log.startswith("&&&& RUNNING TensorRT.trtexec")
    assert log.splitlines()[-1].startswith("&&&& PASSED TensorRT.trtexec")
    assert re.search(rf"Throughput: {NUMBER} qps", log)
    assert "[I] 0 1 2 3 4 5 6 7 8 9\n" in log

    output, times, profile, layers = (json.loads((tmp_path / flag.split("=")[1]).read_text()) for flag in exports)
    assert output[0] == {"name": "digit", "dimensions": "10", "values": list(range(10))}
    compute = sorted(run["computeMs"] for run in times)
    assert len(compute) == 20
    summary = re.search(rf"GPU Compute Time: min = ({NUMBER}) ms, .* percentile\(95%\) = ({NUMBER}) ms", log)
    assert [float(text) for text in summary.groups()] == pytest.approx([compute[0], compute[18]], rel=1e-5)
    assert sum(layer["percentage"] for layer in profile[1:]) == pytest.approx(100)
    assert layers["Bindings"] == ["image", "digit", "probabilities"]
    assert np.fromfile(tmp_path / "digit.output.10.int64.raw", np.int64).tolist() == list(range(10))


def test_a_name_with_a_colon_and_a_default_shape(tool, tmp_path):
    model = parse("g (float[n] x, float[m, 2] z) => (float[n] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "input:0"
    onnx.save(model, tmp_path / "model.onnx")
    result = tool("trtexec", "--onnx=model.onnx", "--shapes=input:0:7", "--dumpOutput", *BRIEFLY)
    assert "y: (7)" in result.stdout
    assert "Automatically overriding shape to: 1x2" in result.stderr


@pytest.mark.parametrize("flag", ["--stripWeights", "--markDebug=x"])
def test_what_would_change_results_is_never_silent(tool, flag):
    result = tool("trtexec", f"--onnx={DIGITS}", "--skipInference", "--builderOptimizationLevel=0", flag)
    assert f"[W] {flag.split('=')[0]} is not supported" in result.stderr


@pytest.mark.parametrize(
    ("flags", "precision", "warning"),
    [
        (["--int8", "--calib=cache", "--saveEngine=m.plan"], "int8", ""),
        (["--fp8", "--saveEngine=m.plan"], "tf32", "--fp8 has no effect on a model without Q/DQ nodes"),
        (["--best", "--loadInputs=x:x.raw", "--saveEngine=m.plan"], "int8", "the one set of --loadInputs"),
        (["--int8"], "int8", "serves only for timing"),
        (["--int8", "--saveEngine=m.plan"], "tf32", "the engine stays in floats"),
        (["--best", "--calib=absent", "--saveEngine=m.plan"], "fp16", "absent, which does not exist"),
        (["--calib=cache"], "tf32", "--calib has no effect"),
    ],
)
def test_int8(tool, flags, precision, warning, tmp_path):
    onnx.save(NETWORK, tmp_path / "model.onnx")
    samples = samples_for(NETWORK)
    samples[0]["x"].tofile(tmp_path / "x.raw")
    report = camshaft.quantize(NETWORK, tmp_path / "qdq.onnx", sample_inputs=samples, device="cpu")
    (tmp_path / "cache").write_bytes(report.cache)
    result = tool(
        "trtexec", "--onnx=model.onnx", "--shapes=x:4x16x8x8", "--builderOptimizationLevel=0", *BRIEFLY, *flags
    )
    assert f"Precision: {precision}" in result.stdout
    assert warning in result.stderr
    if "--saveEngine=m.plan" in flags:
        assert error_of(camshaft.load(tmp_path / "m.plan").run, NETWORK) < 0.1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fp61"], "[E] Unknown option: --fp61"),
        (["--saveEngine", "m.plan"], "Unknown option: m.plan"),
        (["--shapes=x:1x3"], 'Cannot find input tensor with name "x"'),
        (["--shapes=image:1x3x8x8"], "size 3 on axis 1, not 1"),
        (["--minShapes=image:4x1x8x8", "--maxShapes=image:2x1x8x8"], "inconsistent"),
        ([f"--loadInputs=image:{IMAGES}"], "Unexpected file size for input file"),
        (["--inputIOFormats=fp16:chw16"], 'none of the formats that "image" allows'),
        (["--inputIOFormats=int8:chw"], "cannot be bound as int8"),
        (["--outputIOFormats=fp32:rows"], '"rows" is not a format'),
        (["--plugins=libmine.so"], "libmine.so cannot be loaded"),
        (["--layerPrecisions=*:wide"], '"wide" is not a precision'),
        (["--loadInputs"], "--loadInputs has no value"),
        (["--iterations=many"], '--iterations cannot be "many"'),
    ],
)
def test_failure_ends_with_the_failed_line(tool, flags, message):
    result = tool("trtexec", f"--onnx={DIGITS}", "--builderOptimizationLevel=0", *flags, status=1)
    assert message in result.stderr
    assert result.stdout.splitlines()[-1].startswith("&&&& FAILED TensorRT.trtexec")


@pytest.mark.parametrize(
    ("flag", "overflows"),
    [
        ("--layerPrecisions=*:fp32", False),
        ("--layerOutputTypes=large:fp32,kept:fp32,y:fp32,*:fp16", False),
        ("--layerPrecisions=*:fp32,*:fp16", True),
        ("--layerPrecisions=absent:fp32", True),
    ],
)
def test_pinned_layers_run_in_fp32(tool, flag, overflows, tmp_path):
    onnx.save(overflowing(), tmp_path / "model.onnx")
    log = tool("trtexec", "--onnx=model.onnx", "--fp16", "--skipInference", "--saveEngine=m.plan", flag).stderr
    assert ("matches no layer" in log) == ("absent" in flag)
    y = camshaft.load(tmp_path / "m.plan", device="cpu").run([LOUD])["y"]
    np.testing.assert_allclose(y, np.inf if overflows else 21150.72, rtol=1e-4)


def test_shapes_give_the_values_of_an_input_that_is_a_shape(tool, tmp_path):
    onnx.save(parse("g (float[n] x, int64[2] size) => (float[a, b] y) { y = Reshape(x, size) }"), tmp_path / "m.onnx")
    run = functools.partial(tool, "trtexec", "--dumpOutput", *BRIEFLY)
    bounds = ["--minShapes=x:1,size:1x1", "--optShapes=x:6,size:2x3", "--maxShapes=x:16,size:4x4"]
    assert "y: (2x3)" in run("--onnx=m.onnx", "--saveEngine=m.plan", *bounds).stdout
    assert "y: (2x3)" in run("--loadEngine=m.plan").stdout
    assert "y: (4x2)" in run("--loadEngine=m.plan", "--shapes=x:8,size:4x2").stdout


def test_shape_values_that_an_earlier_release_noted_are_used(tool, tmp_path):
    model = parse("g (float[6] x, int64[2] size) => (float[a, b] y) { y = Reshape(x, size) }")
    camshaft.build(model, notes={"tensorrt.shape_values": '[{"size": [3, 2]}]'}).save(tmp_path / "m.plan")
    assert "y: (3x2)" in tool("trtexec", "--loadEngine=m.plan", "--dumpOutput", *BRIEFLY).stdout


@pytest.mark.parametrize(
    ("note", "text"),
    [
        ("settings", '{"max_batch": 1e99}'),
        ("profiles", '[{"x": [[1], [2.5], [3]]}]'),
        ("shape_values", f'[{{"x": [{"8" * 30}]}}]'),
        ("shape_values", "[{"),
    ],
)
def test_malformed_notes_are_refused(note, text, tool, tmp_path):
    model = parse("g (float[2] x) => (y) { y = Relu(x) }")
    camshaft.build(model, notes={f"tensorrt.{note}": text}).save(tmp_path / "m.plan")
    assert "notes are malformed" in tool("trtexec", "--loadEngine=m.plan", *BRIEFLY, status=1).stderr


def test_a_tilde_is_the_home_folder(tool, tmp_path):
    (home := tmp_path / "home").mkdir()
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), home / "m.onnx")
    np.float32([1, 2]).tofile(home / "x.raw")
    flags = ["--onnx=~/m.onnx", "--loadInputs=x:~/x.raw", "--exportOutput=~/y.json", *BRIEFLY]
    tool("trtexec", *flags, env={**os.environ, "HOME": str(home)})
    assert json.loads((home / "y.json").read_text())[0]["values"] == [-1, -2]


@pytest.mark.parametrize("flags", [["--refitFromOnnx=new.onnx"], ["--refitFromOnnx", "--onnx=new.onnx"]])
def test_refit(tool, flags, tmp_path):
    for name, weights in ("old", "1, 2"), ("new", "3, 4"):
        model = parse(f"g (float[2] x) => (float[2] y) <float[2] w = {{{weights}}}> {{ y = Mul(x, w) }}")
        onnx.save(model, tmp_path / f"{name}.onnx")
    tool("trtexec", "--onnx=old.onnx", "--refit", "--saveEngine=old.plan", "--skipInference")
    log = tool("trtexec", "--loadEngine=old.plan", *flags, "--dumpRefit", "--saveEngine=new.plan", "--skipInference")
    assert "Refittable weights: w" in log.stdout
    assert camshaft.load(tmp_path / "new.plan").run([np.ones(2, np.float32)])["y"].tolist() == [3, 4]


def test_as_a_subcommand(tool):
    assert "--saveEngine" in tool("camshaft", "trtexec", "--help").stdout
    assert "Model missing" in tool("camshaft", "trtexec", status=1).stderr


def test_onnx2trt_writes_an_engine(tool, tmp_path):
    log = tool("onnx2trt", DIGITS, "-o", "m.trt", "-b", "8", "-w", "1000000", "-d", "16").stdout
    assert all(
        text in log for text in ["Opset version:    17", "pytorch", "Writing TensorRT engine to m.trt", "All done"]
    )
    engine = camshaft.load(tmp_path / "m.trt", device="cpu")
    assert (engine.precision, engine.run([np.load(IMAGES)])["digit"].tolist()) == ("fp16", list(range(10)))


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["good.onnx"], 0),
        (["-h"], 0),
        ([], 255),
        (["good.onnx", "-m", "out.onnx"], 255),
        (["good.onnx", "-d", "8"], 254),
        (["absent.onnx"], 253),
        ([IMAGES], 253),
        (["bad.onnx"], 251),
        (["good.onnx", "-o", "absent/m.trt"], 250),
    ],
)
def test_onnx2trt_exit_statuses(tool, arguments, status, tmp_path):
    onnx.save(ARITHMETIC, tmp_path / "good.onnx")
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Unheard(x) }"), tmp_path / "bad.onnx")
    assert bool(tool("onnx2trt", *arguments, status=status).stderr) == (status != 0)


def test_io_formats_change_the_types_and_the_layout(tool, tmp_path):
    onnx.save(parse("g (float[n, 3, 1, 2] x) => (float[n, 3, 1, 2] y) { y = Neg(x) }"), tmp_path / "m.onnx")
    x = np.arange(12, dtype=np.float16).reshape(2, 1, 2, 3)
    x.tofile(tmp_path / "x.bin")
    formats = ["--inputIOFormats=fp16:hwc", "--outputIOFormats=int32:chw"]
    tool(
        "trtexec",
        "--onnx=m.onnx",
        *formats,
        "--optShapes=x:1x3x1x2",
        "--maxShapes=x:2x3x1x2",
        "--saveEngine=m.plan",
        *BRIEFLY,
    )
    tool(
        "trtexec",
        "--loadEngine=m.plan",
        "--shapes=x:2x3x1x2",
        "--loadInputs=x:x.bin",
        "--exportOutput=y.json",
        *BRIEFLY,
    )
    (y,) = json.loads((tmp_path / "y.json").read_text())
    assert y["values"] == (-x.transpose(0, 3, 1, 2)).ravel().tolist()
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine((tmp_path / "m.plan").read_bytes())
    assert (engine.get_tensor_format("x"), engine.get_tensor_dtype("y")) == (trt.TensorFormat.HWC, trt.int32)
