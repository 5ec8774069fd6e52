"""The ONNX Runtime provider, against ONNX Runtime's own CPU provider."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import camshaft
from camshaft.compat.onnxruntime import CPU_PROVIDER, InferenceSession, register

TENSORRT = "TensorrtExecutionProvider"
RANDOM = np.random.default_rng(0)


def parse(graph, **weights):
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g {graph}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    return model.SerializeToString()


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def network():
    return parse(
        """(float[n, 8, 12, 12] x) => (float[n, 16] y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, w)
            r = Relu(c)
            p = GlobalAveragePool(r)
            y = Flatten(p)
        }""",
        w=normal(16, 8, 3, 3),
    )


NETWORK = network()
IMAGES = {"x": normal(2, 8, 12, 12)}

# Only ONNX Runtime knows its own Pad. `a` also goes around it, so one engine for all the rest would make a cycle.
SPLIT = parse(
    """(float[n, 4, 4] x) => (float[n, 4, 4] y, float[n, 4, 4] a) {
        t = Tanh(x)
        a = Add(t, diagonal)
        padded = com.microsoft.Pad(a, pads)
        m = Mul(padded, diagonal)
        y = Sub(m, a)
    }""",
    diagonal=8 * np.eye(4, dtype=np.float32),
    pads=np.array([0, 1, 0, 0, -1, 0]),
)


@pytest.fixture
def open_session(device, tmp_path):
    def open_session(model, **options):
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.enable_profiling = True
        settings.profile_file_prefix = str(tmp_path / "profile")
        provider = CPU_PROVIDER if device == "cpu" else TENSORRT
        options = {"trt_builder_optimization_level": 0, **options}
        return InferenceSession(model, settings, [(provider, options), "CPUExecutionProvider"], enable_fallback=False)

    return open_session


def assert_right(session, model, inputs, tolerance=1e-5):
    wanted = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
    for got, want in zip(session.run(None, inputs), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)


def division_of_work(session):
    """How many engines have run, and which operators ONNX Runtime has run itself."""
    with open(session.end_profiling()) as file:
        nodes = {event["name"]: event["args"] for event in json.load(file) if event["name"].endswith("_kernel_time")}
    work = [node for node in nodes.values() if not node["op_name"].startswith("Memcpy")]
    others = sorted(node["op_name"] for node in work if not node["provider"].startswith("Camshaft"))
    return len(work) - len(others), others


def test_a_supported_model_is_one_engine_at_every_shape(open_session):
    session = open_session(NETWORK)
    for batch in (2, 5, 2):
        assert_right(session, NETWORK, {"x": normal(batch, 8, 12, 12)}, 5e-3)  # TF32 is on.
    assert division_of_work(session) == (1, [])


def test_a_model_is_split_around_an_unknown_operator(open_session):
    session = open_session(SPLIT)
    for batch in (3, 1, 0, 3):
        assert_right(session, SPLIT, {"x": normal(batch, 4, 4)})
    assert division_of_work(session) == (2, ["Pad"])


def test_strings_and_sequences_stay_off_the_borders(open_session):
    model = parse("""(string[3] text, float[3] x) => (float[3] y, seq(float[3]) both) {
        numbers = Cast <to = 1> (text)
        y = Add(numbers, x)
        both = SequenceConstruct(x, y)
    }""")
    session = open_session(model)
    assert_right(session, model, {"text": np.array(["1", "2.5", "-3"], object), "x": normal(3)})
    assert division_of_work(session) == (1, ["Cast", "SequenceConstruct"])


def test_control_flow_is_taken_whole(open_session):
    model = parse(
        """(bool which, float[n] x, float[n] z) => (float[n] y) {
            e = Exp(x)
            y = If (which) <
                then_branch = yes () => (float[n] a) { s = Add(e, z) a = Mul(s, scale) },
                else_branch = no () => (float[n] b) <float one = {1}> { b = Sub(z, one) }
            >
        }""",
        scale=normal(1),
    )
    session = open_session(model)
    for which in (True, False):
        assert_right(session, model, {"which": np.array(which), "x": normal(5), "z": normal(5)})
    assert division_of_work(session) == (1, [])


def test_shapes_may_come_from_data(open_session):
    model = parse("""(float[n] x, int64[2] shape) => (int64[2, ?] y) {
        positive = Relu(x)
        table = Reshape(positive, shape)
        y = NonZero(table)
    }""")
    session = open_session(model)
    assert_right(session, model, {"x": normal(12), "shape": np.array([3, 4])})
    assert division_of_work(session) == (1, [])


@pytest.mark.parametrize(
    ("options", "division"),
    [
        ({"trt_op_types_to_exclude": "Tanh, Sub"}, (2, ["Pad", "Sub", "Tanh"])),
        ({"trt_op_types_to_exclude": "Sub", "trt_min_subgraph_size": 2}, (1, ["Mul", "Pad", "Sub"])),
    ],
)
def test_options_narrow_what_is_taken(open_session, options, division):
    session = open_session(SPLIT, **options)
    assert_right(session, SPLIT, {"x": normal(2, 4, 4)})
    assert division_of_work(session) == division


@pytest.mark.parametrize(
    ("options", "precision", "tolerance"),
    [({}, "tf32", 5e-3), ({"trt_fp16_enable": True}, "fp16", 1e-2), ({"trt_bf16_enable": "1"}, "bf16", 5e-2)],
)
def test_precision_reaches_the_engine(open_session, tmp_path, options, precision, tolerance):
    profiles = {f"trt_profile_{bound}_shapes": "x:2x8x12x12" for bound in ("min", "opt", "max")}
    session = open_session(NETWORK, trt_engine_cache_enable=True, trt_engine_cache_path=tmp_path, **profiles, **options)
    assert_right(session, NETWORK, IMAGES, tolerance)
    (file,) = tmp_path.glob("*.engine")
    assert camshaft.load(file, device="cpu").precision == precision


def test_each_profile_reaches_the_parts_that_have_its_inputs(open_session):
    assert_right(open_session(SPLIT, trt_profile_opt_shapes="x:2x4x4,x:6x4x4"), SPLIT, {"x": normal(9, 4, 4)})
    with pytest.raises(Exception, match=r"\[6, 5, 4\]"):
        open_session(SPLIT, trt_profile_opt_shapes="x:2x4x4,x:6x5x4")


def test_the_cache_is_reused_mended_and_never_stale(open_session, tmp_path, monkeypatch, capfd):
    folder = tmp_path / "new" / "engines"
    monkeypatch.setenv("ORT_TENSORRT_ENGINE_CACHE_ENABLE", "1")
    monkeypatch.setenv("ORT_TENSORRT_CACHE_PATH", str(folder))
    open_session(NETWORK)
    (file,) = folder.iterdir()
    first = file.stat().st_ino
    assert_right(open_session(NETWORK), NETWORK, IMAGES, 5e-3)
    assert [entry.stat().st_ino for entry in folder.iterdir()] == [first]

    file.write_bytes(b"damaged")
    assert_right(open_session(NETWORK), NETWORK, IMAGES, 5e-3)
    assert "the cached engine is unusable" in capfd.readouterr().err

    retrained = network()
    assert_right(open_session(retrained), retrained, IMAGES, 5e-3)
    assert len(list(folder.iterdir())) == 2


@pytest.mark.parametrize("is_native", [False, True])
def test_int8_from_a_calibration_table(open_session, is_native, tmp_path):
    from onnxruntime.quantization import calibrate, write_calibration_table

    images = {"x": normal(2, 16, 12, 12)}  # With fewer channels, a GPU leaves the layer in floats.
    largest = np.abs(images["x"]).max(keepdims=True).ravel()
    ranges = calibrate.TensorsData(calibrate.CalibrationMethod.MinMax, {"x": (-largest, largest)})
    write_calibration_table(ranges, dir=tmp_path)
    (tmp_path / "native").write_text(f"TRT-8601-EntropyCalibration2\nx: {(largest / 127).view(np.uint32)[0]:x}\n")
    model = parse("(float[n, 16, 12, 12] x) => (float[n, 16, 11, 11] y) { y = Conv(x, w) }", w=normal(16, 16, 2, 2))
    options = {"trt_int8_enable": True, "trt_engine_cache_path": str(tmp_path), "trt_engine_cache_enable": True}
    tables = ["native", "calibration.flatbuffers"][:: 1 if is_native else -1]
    options["trt_int8_use_native_calibration_table"] = is_native
    (got,) = open_session(model, trt_int8_calibration_table_name=tables[0], **options).run(None, images)
    (want,) = onnxruntime.InferenceSession(model).run(None, images)
    assert np.linalg.norm(got - want) / np.linalg.norm(want) < 0.02
    (saved,) = tmp_path.glob("*.engine")
    assert any("integer_conv" in step.operation for step in camshaft.load(saved, device="cpu").steps())
    with pytest.raises(Exception, match=r"calibration (cache|tables)"):
        open_session(model, trt_int8_calibration_table_name=tables[1], **options)


def test_options_without_effect_are_reported(open_session, capfd):
    open_session(SPLIT, trt_dla_enable=True, trt_max_workspace_size=1 << 32, trt_sparsity_enable=1, trt_fp61_enable=1)
    log = capfd.readouterr().err
    assert "trt_dla_enable is not supported" in log
    assert "no use for trt_max_workspace_size, trt_sparsity_enable" in log
    assert "trt_fp61_enable is unknown" in log


@pytest.mark.parametrize(
    ("option", "value"),
    [("trt_fp16_enable", "yes"), ("trt_min_subgraph_size", -1), ("trt_profile_opt_shapes", "x:2xN")],
)
def test_an_unreadable_option_is_an_error(open_session, option, value):
    with pytest.raises(Exception, match=f'the option {option} cannot be "{value}"'):
        open_session(SPLIT, **{option: value})


def test_a_failed_run_leaves_the_session_usable(open_session):
    model = parse("(float[4] x, int64[n] at) => (float[n] y) { y = Gather(x, at) }")
    session = open_session(model)
    with pytest.raises(Exception, match="out of range"):
        session.run(None, {"x": normal(4), "at": np.array([9])})
    assert_right(session, model, {"x": normal(4), "at": np.array([3, 0])})
    assert division_of_work(session) == (1, [])


def test_threads_share_a_session(open_session):
    session = open_session(SPLIT)
    batches = [{"x": normal(1 + index % 3, 4, 4)} for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda inputs: assert_right(session, SPLIT, inputs), batches))


def test_session_options_are_left_as_they_were():
    settings = onnxruntime.SessionOptions()
    session = InferenceSession(SPLIT, settings, [TENSORRT])
    assert InferenceSession(SPLIT, settings).get_providers() == ["CPUExecutionProvider"]
    session.set_providers(["CUDAExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_bound_tensors_stay_on_the_gpu(own_stream):
    torch = pytest.importorskip("torch")
    stream = torch.cuda.Stream() if own_stream else torch.cuda.default_stream()
    options = {"device_id": 0, "trt_fp16_enable": True, "trt_builder_optimization_level": 0}
    if own_stream:
        options["user_compute_stream"] = str(stream.cuda_stream)
    session = InferenceSession(NETWORK, providers=[(TENSORRT, options)], enable_fallback=False)
    with torch.cuda.stream(stream):
        x = torch.from_numpy(IMAGES["x"]).cuda()
        y = torch.zeros(2, 16, device="cuda")
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, list(x.shape), x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, list(y.shape), y.data_ptr())
    session.run_with_iobinding(binding)
    want = onnxruntime.InferenceSession(NETWORK).run(None, IMAGES)[0]
    np.testing.assert_allclose(y.cpu().numpy(), want, rtol=1e-2, atol=1e-2)

    binding.bind_output("y", "cuda")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "cuda"
    np.testing.assert_allclose(binding.copy_outputs_to_cpu()[0], want, rtol=1e-2, atol=1e-2)


SCRIPT = """
import numpy as np
import onnxruntime as ort

assert ort.get_available_providers()[0] == "TensorrtExecutionProvider"
options = {"device_id": 0, "trt_fp16_enable": True, "trt_engine_cache_enable": True}
session = ort.InferenceSession(
    "model.onnx", providers=[("TensorrtExecutionProvider", options), "CUDAExecutionProvider", "CPUExecutionProvider"]
)
assert session.get_providers() == ["TensorrtExecutionProvider", "CPUExecutionProvider"]
assert session.get_provider_options()["TensorrtExecutionProvider"]["trt_fp16_enable"] == "True"
np.save("y.npy", session.run(None, {"x": np.load("x.npy")})[0])
"""


def test_an_unedited_script(device, tmp_path, monkeypatch):
    if device == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PYTHONPATH", str(Path(camshaft.__file__).absolute().parent.parent), prepend=os.pathsep)
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "model.onnx").write_bytes(NETWORK)
    np.save(tmp_path / "x.npy", IMAGES["x"])
    command = [sys.executable, "-m", "camshaft.compat", "script.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("no GPU is usable") == (device == "cpu")
    assert len(list(tmp_path.glob("*.engine"))) == 1
    want = onnxruntime.InferenceSession(NETWORK).run(None, IMAGES)[0]
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), want, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(("python", "remedy"), [((3, 10), "use Python 3.11"), ((3, 11), "pip install --upgrade")])
def test_the_remedy_for_an_old_onnxruntime_suits_the_python(monkeypatch, python, remedy):
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match=f"this is 1.23.2: .*{remedy}"):
        patch.setattr(onnxruntime, "__version__", "1.23.2")
        patch.setattr(sys, "version_info", python)
        register.__wrapped__()
