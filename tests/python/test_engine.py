import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import camshaft
from small_models import ARITHMETIC, DIGITS, IMAGES, LOOKUP, identity, parse

LOOP = parse(
    """g (int64 trips, float x) => (float y) {
        y = Loop<body = body (int64 i, bool go, float a) => (bool again, float b) {
            again = Identity(go)
            b = Neg(a)
        }>(trips, , x)
    }"""
)


@pytest.mark.parametrize("precision", ["fp32", "tf32", "fp16", "bf16"])
def test_example_classifies_its_digits(device, precision):
    engine = camshaft.build(DIGITS, device=device, precision=precision)
    outputs = engine.run({"image": np.load(IMAGES)})
    assert list(outputs) == ["digit", "probabilities"]
    assert outputs["digit"].tolist() == list(range(10))
    assert outputs["probabilities"].dtype == np.float32
    assert (engine.precision, engine.device.split(":")[0]) == (precision, device)


@pytest.mark.parametrize("model", [ARITHMETIC, ARITHMETIC.SerializeToString()], ids=["proto", "bytes"])
def test_ports_are_described_in_order(model):
    engine = camshaft.build(model, device="cpu")
    assert [(port.name, port.dtype, port.shape) for port in engine.inputs + engine.outputs] == [
        (name, np.float32, ("n", 3)) for name in ["a", "b", "sum", "difference"]
    ]


def test_hinted_and_other_shapes_run_after_loading(device):
    hints = [{"image": (4, 1, 8, 8)}, {"image": (1, 1, 8, 8)}]
    engine = camshaft.load(camshaft.build(DIGITS, device=device, shapes=hints).to_bytes(), device=device)
    for count in [4, 10, 1, 0, 4]:
        assert engine.run([np.load(IMAGES)[:count]])["digit"].tolist() == list(range(count))


@pytest.mark.gpu
def test_results_hold_while_a_repeated_shape_is_specialized():
    engine = camshaft.build(DIGITS, device="cuda")
    for _ in range(2):
        for _ in range(40):
            assert engine.run([np.load(IMAGES)])["digit"].tolist() == list(range(10))
        engine.wait_for_tuning()


@pytest.mark.gpu
def test_exit_during_background_tuning_is_clean():
    script = f"""import camshaft, numpy
engine = camshaft.build({str(DIGITS)!r}, device="cuda")
for _ in range(20): engine.run([numpy.load({str(IMAGES)!r})[:7]])"""
    subprocess.run(
        [sys.executable, "-c", script], check=True, timeout=120, env={**os.environ, "CAMSHAFT_CACHE_DIR": ""}
    )


def test_outputs_are_the_callers_own(device):
    engine = camshaft.build(identity("float[2]"), device=device)
    x = np.float32([1, 2])
    first = engine.run({"x": x})["y"]
    x += 10
    second = engine.run({"x": x})["y"]
    del engine
    gc.collect()
    second += 100
    assert (first.tolist(), x.tolist(), second.tolist()) == ([1, 2], [11, 12], [111, 112])


def test_threads_share_an_engine(device):
    engine = camshaft.build(DIGITS, device=device, threads=1)
    images = np.load(IMAGES)

    def classify(job):
        return engine.run({"image": images[job % 10 :]})["digit"].tolist() == list(range(job % 10, 10))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(classify, range(400)))


@pytest.mark.parametrize("work", ["digits.run([images])", "loop.run([2**62, 1])", "slow.run([[1, 2]])"])
def test_exit_with_daemon_threads_at_work_is_clean(work):
    slow = parse("g (float[2] x) => (float[2] y) { y = Slow(x) }")
    models = [str(DIGITS), LOOP.SerializeToString(), slow.SerializeToString()]
    script = f"""import camshaft, numpy, sys, threading, time
camshaft.register_operator("", "Slow", infer=lambda x: x, run=lambda x: time.sleep(0.001) or x)
digits, loop, slow = (camshaft.build(model, device="cpu") for model in {models!r})
images, started = numpy.load({str(IMAGES)!r}), threading.Event()
def work():
    started.set()
    while True: {work}
class SlowExit:
    def __del__(self, sleep=time.sleep): sleep(0.25)
sys.modules["slow_exit"] = SlowExit()  # Long enough for the thread to want the GIL while the interpreter exits.
threading.Thread(target=work, daemon=True).start()
started.wait()
time.sleep(0.05)"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_sequences_and_optionals(device):
    model = parse(
        """g (seq(float[n]) items, float[m] item, optional(float[2]) maybe) => (seq(float[k]) more, bool given) {
            more = SequenceInsert(items, item)
            given = OptionalHasElement(maybe)
        }"""
    )
    engine = camshaft.load(camshaft.build(model, device=device).to_bytes(), device=device)
    assert [(port.is_sequence, port.is_optional) for port in engine.inputs] == [(1, 0), (0, 0), (0, 1)]
    inputs = {"items": [np.float32([1]), np.float32([2, 3])], "item": np.float32([4])}
    outputs = engine.run(inputs)
    assert [item.tolist() for item in outputs["more"]] == [[1], [2, 3], [4]]
    assert not outputs["given"]
    assert engine.run({**inputs, "maybe": np.float32([0, 0])})["given"]


def test_a_value_that_decides_an_attribute_is_planned_per_value(device):
    model = parse("g (float[2, 3] x, int64[1] axes) => (float[n] y) { y = ReduceSum<keepdims=0>(x, axes) }")
    engine = camshaft.load(camshaft.build(model, device=device).to_bytes(), device=device)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for axis in [0, 1, 0]:
        np.testing.assert_array_equal(engine.run({"x": x, "axes": [axis]})["y"], x.sum(axis))


def test_an_input_that_gives_a_shape_is_read_on_the_host(device):
    model = parse("g (float[1] x, int64[2] shape) => (float[h, w] y) { y = Expand(x, shape) }")
    engine = camshaft.build(model, device=device)
    assert [port.is_read_on_host for port in engine.inputs] == [False, True]
    assert engine.run({"x": [7], "shape": [2, 3]})["y"].tolist() == [[7] * 3] * 2


def test_engine_works_after_a_bad_index(device):
    engine = camshaft.build(LOOKUP, device=device)
    with pytest.raises(camshaft.Error, match="index"):
        engine.run({"table": [1, 2, 3, 4], "index": [9]})
    assert engine.run({"table": [1, 2, 3, 4], "index": [2]})["y"].tolist() == [3]


def test_profile_accounts_for_the_convolutions(device):
    steps = camshaft.build(DIGITS, device=device).profile({"image": np.load(IMAGES)}, repeats=2)
    convolutions = [step for step in steps if step.flops and "Conv" in dict(step.nodes).values()]
    assert len(convolutions) == 2
    assert convolutions[1].flops == 2 * 10 * 8 * 8 * 9 * 16 * 32
    assert all(step.tactic and step.milliseconds > 0 and step.bytes > 0 for step in convolutions)


def test_progress_is_reported_and_can_end_a_build():
    stages = []

    def interrupt_when_planning(stage, done, total):
        stages.append(stage)
        if stage == "planning":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        camshaft.build(DIGITS, device="cpu", progress=interrupt_when_planning)
    assert stages == ["importing", "optimizing", "planning"]


@pytest.fixture
def ctrl_c_handled():
    """A shell starts a background job with SIGINT ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_ends_an_endless_loop(ctrl_c_handled):
    engine = camshaft.build(LOOP, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        engine.run({"trips": 2**62, "x": 1})
    assert engine.run({"trips": 3, "x": 1})["y"] == -1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, '"gpu" is not a device'),
        ({"device": "cuda:-1"}, "is not a device"),
        ({"precision": "int7"}, "fp32, tf32, fp16, bf16"),
        ({"threads": -1}, "threads is -1"),
        ({"effort": 4}, "give 0 to 3"),
        ({"shapes": {"images": (1, 1, 8, 8)}}, 'no input named "images"'),
        ({"shapes": {"image": (1, 8, 8)}}, "has rank 3, not 4"),
        ({"shapes": {"image": (-1, 1, 8, 8)}}, "has size -1 on axis 0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(camshaft.Error, match=message):
        camshaft.build(DIGITS, **options)


def test_a_named_gpu_never_becomes_the_cpu():
    with pytest.raises(camshaft.Error):
        camshaft.build(DIGITS, device=f"cuda:{len(camshaft.devices())}")


def test_auto_takes_the_first_gpu_or_else_the_cpu():
    names = [device.name for device in camshaft.devices()]
    assert names[0] == "cpu"
    assert camshaft.build(ARITHMETIC).device == names[:2][-1]


def test_errors_carry_diagnostics_across_processes():
    with pytest.raises(camshaft.Error) as caught:
        camshaft.build(parse("g (float[2] x) => (float[2] y) { y = Unheard(x) }"), device="cpu")
    assert [item.op_type for item in pickle.loads(pickle.dumps(caught.value)).diagnostics] == ["Unheard"]


@pytest.mark.parametrize("order", ["camshaft, onnx, onnxruntime", "onnx, onnxruntime, camshaft"])
@pytest.mark.parametrize("flags", ["os.RTLD_NOW", "os.RTLD_NOW | os.RTLD_GLOBAL"])
def test_shares_a_process_with_other_copies_of_protobuf(order, flags):
    script = f"""import os, sys, numpy
sys.setdlopenflags({flags})
import {order}
model = onnx.load({str(DIGITS)!r})
onnx.checker.check_model(model)
inputs = {{"image": numpy.load({str(IMAGES)!r})}}
expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
assert (camshaft.build(model, device="cpu").run(inputs)["digit"] == expected).all()"""
    subprocess.run([sys.executable, "-c", script], check=True)
