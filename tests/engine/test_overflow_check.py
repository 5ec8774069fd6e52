"""The warning that a plain fp16 build gives if generated inputs overflow."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import camshaft
from small_models import DIGITS, parse

RANDOM = np.random.default_rng(0)
LOUD = RANDOM.normal(0, 15, (64, 64))
# The weights look ordinary, but each layer's result is about a hundred times its input.
LAYERS = "a = MatMul(x, w) r = Relu(a) b = MatMul(r, w) s = Relu(b) [culprit] c = MatMul(s, w) t = Relu(c)"


def loud(tail="y = MatMul(t, w)", head="", inputs="float[n, 64] x"):
    return parse(f"g ({inputs}) => (y) {{ {head} {LAYERS} {tail} }}", w=LOUD, table=RANDOM.random((50, 64)))


def warnings_of(model, capfd, **options):
    camshaft.build(model, **{"device": "cpu", "precision": "fp16", "effort": 0} | options)
    return capfd.readouterr().err


@pytest.mark.parametrize(
    "model",
    [
        loud(),
        loud("d = MatMul(t, w) y = ArgMax<axis = 1>(d)"),
        loud(head="x = Gather(table, ids)", inputs="int64[n] ids"),
        loud("d = MatMul(t, w) y = NonZero(d)"),
    ],
    ids=["in the output", "hidden by an argmax", "from ids", "before a size"],
)
def test_an_overflow_is_named(device, model, capfd):
    warning = warnings_of(model, capfd, device=device)
    assert 'node "culprit" (MatMul) overflows fp16' in warning and "sample inputs" in warning


def test_an_input_that_a_product_cannot_take_is_named(capfd):
    text = "g (float[4, 64] x) => (y, b) { a = Mul(x, k) b = Mul(a, k) [culprit] y = MatMul(b, w) }"
    assert '"culprit" (MatMul) overflows fp16: its input' in warnings_of(parse(text, k=1000.0, w=LOUD), capfd)


def test_a_nan_that_comes_of_underflow_is_seen(capfd):
    layers = "a = MatMul(x, w) r = Relu(a) b = MatMul(r, w) s = Relu(b) c = MatMul(s, w) t = Abs(c) d = MatMul(t, w)"
    model = parse(f"g (float[4, 64] x) => (y) {{ {layers} [culprit] y = Div(d, d) }}", w=LOUD / 100_000)
    assert '"culprit" (Div) gives a NaN' in warnings_of(model, capfd)


def test_the_shapes_to_tune_for_are_the_ones_tried(capfd):
    text = """g (float[n, 64] x) => (y) { s = ReduceSum(x, first) m = Sqrt(s) q = Mul(m, k) a = MatMul(q, w)
        r = Relu(a) y = MatMul(r, w) }"""
    model = parse(text, first=[0], k=10.0, w=LOUD)
    assert not warnings_of(model, capfd)
    assert "overflows" in warnings_of(model, capfd, shapes={"x": (8000, 64)})


@pytest.mark.parametrize(
    "options",
    [
        {"check_overflow": False},
        {"precision": "bf16"},
        {"keep_fp32": "MatMul"},
        {"sample_inputs": {"x": np.full((1, 64), 1e-3, np.float32)}},
    ],
    ids=str,
)
def test_other_builds_are_silent(options, capfd):
    assert not warnings_of(loud(), capfd, **options)


@pytest.mark.parametrize(
    "text",
    [
        "g (float[4, 64] x) => (y) { a = MatMul(x, w) b = Log(a) y = MatMul(b, w) }",
        "g (float[4, 64] x) => (y) { a = MatMul(x, w) b = Div(a, zero) y = MatMul(b, w) }",
        "g (float[4, 64] x) => (y) { a = MatMul(x, w) m = Less(a, zero) b = Where(m, low, a) y = Softmax(b) }",
        "g (float[4, 64] x, int64[2] s) => (y) { a = MatMul(x, w) b = Reshape(a, s) y = Relu(b) }",
        "g (float[4, 64] x, int64[] s) => (y) { a = MatMul(x, w) y = Gather(a, s) }",
        "g (float[1000000000, 64] x) => (y) { y = MatMul(x, w) }",
        """g (float[4, 64] x, bool on) => (y) { y = Loop("", on, x) <body = b (int64 i, bool go, float[4, 64] h) =>
           (bool more, float[4, 64] t) { more = Identity(go) p = MatMul(h, w) t = Tanh(p) }> }""",
    ],
    ids=["NaN in fp32", "infinity in fp32", "mask", "invalid inputs", "unknown rank", "too large", "endless loop"],
)
def test_what_is_not_fp16s_doing_or_cannot_be_tried_is_passed_over(text, capfd):
    assert not warnings_of(parse(text, w=LOUD / 100, zero=0.0, low=-np.inf), capfd)


def test_a_sound_network_is_silent(device, capfd):
    assert not warnings_of(DIGITS, capfd, device=device)


def test_the_command(tmp_path):
    onnx.save(loud(), tmp_path / "model.onnx")
    command = [sys.executable, "-m", "camshaft", "build", tmp_path / "model.onnx", "--device=cpu", "--precision=fp16"]
    warned, silent = (
        subprocess.run(command + more, capture_output=True, text=True, check=True)
        for more in ([], ["--no-overflow-check"])
    )
    assert '"culprit"' in warned.stderr and "culprit" not in silent.stderr
