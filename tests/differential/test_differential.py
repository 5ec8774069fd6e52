"""A quick run of the differential test, and tests that its judge can tell a fault from rounding."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from camshaft import _core
from differential.campaign import Settings, run_campaign
from differential.generator import Case, generate
from differential.judge import Fault, Run, half_types_behind, judge_importer
from differential.shrink import shrink
from small_models import parse

X = np.random.default_rng(0).standard_normal((8, 16)).astype(np.float32)


def run_command(folder, *options):
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    command = [sys.executable, "-m", "differential", "--workers=1", f"--failures={folder}", *options]
    return subprocess.run(command, env={**os.environ, "PYTHONPATH": paths}, capture_output=True, text=True)


def test_random_models(device, tmp_path):
    graphs = 500 if device == "cpu" else 40
    result = run_command(tmp_path, f"--device={device}", f"--graphs={graphs}")
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"{graphs} graphs on {device}" in result.stdout


def test_random_models_compile_for_a_gpu(tmp_path):
    """On a machine with no card, the GPU's own rewrites meet these graphs only here."""
    result = run_command(tmp_path, "--device=offline", "--graphs=40")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "40 graphs on offline" in result.stdout


def test_a_failing_model_is_saved_and_shrunk(tmp_path):
    result = run_command(tmp_path, "--device=abacus", "--seed=7", "--graphs=2")
    assert result.returncode == 1
    assert "seed 7: build" in result.stdout
    assert "2 failed" in result.stdout
    assert onnx.load(tmp_path / "8/model.onnx") == generate(8).model
    assert len(onnx.load(tmp_path / "8/smallest.onnx").graph.node) <= 1
    assert (tmp_path / "8/smallest_inputs_2.npz").exists()


def test_a_campaign_outlives_its_workers(tmp_path):
    report = run_campaign(range(12), Settings("cpu", tmp_path, stall_seconds=1e-9), worker_count=2)
    assert report.graphs == 12
    assert len(report.faults) > 2  # A seed may end within one tick of the timer.
    assert all(fault.endswith("stalled") for fault in report.faults.values())


def test_models_are_valid_and_follow_from_their_seeds():
    for seed in range(100):
        model = generate(seed).model
        assert model == generate(seed).model
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def model_of(nodes):
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 18]> g (float[8, 16] x) => (y) '
        f"<float big = {{1e6}}, float three = {{3}}, float nearly_three = {{3.001}}> {{ {nodes} }}"
    )


@np.errstate(all="ignore")
def verdict_on(computed, meant, x=X):
    """As if an engine for the nodes `meant` gave the results of the nodes `computed`."""
    run = Run(model_of(meant), {"x": x}, half_types_behind(model_of(meant).graph))
    return run.judge("engine", "y", _core.interpret(model_of(computed), {"x": x})["y"])


@pytest.mark.parametrize(
    ("computed", "meant", "x"),
    [
        ("y = Identity(x)", "s = Add(x, big) y = Sub(s, big)", X),
        ("y = Floor(x)", "s = Div(x, nearly_three) t = Mul(s, nearly_three) y = Floor(t)", np.round(X * 100)),
    ],
    ids=["cancellation", "near ties"],
)
def test_rounding_is_excused(computed, meant, x):
    assert verdict_on(computed, meant, x) == "within rounding"


@pytest.mark.parametrize(
    ("computed", "meant", "x"),
    [
        ("s = Mul(x, nearly_three) y = Softmax<axis=1>(s)", "s = Mul(x, three) y = Softmax<axis=1>(s)", X),
        ("y = Neg(x)", "s = Add(x, big) y = Sub(s, big)", X * 100),
        ("y = Floor(x)", "y = Round(x)", np.full_like(X, 1.5)),
        ("y = ArgMax<select_last_index=1>(x)", "y = ArgMax(x)", np.round(X)),
        ("y = Sqrt(x)", "s = Abs(x) y = Sqrt(s)", X),
        ("y = Transpose(x)", "y = Identity(x)", X),
    ],
    ids=["small error", "beyond cancellation", "exact operator", "exact ties", "NaN", "shape"],
)
def test_a_fault_is_not_excused(computed, meant, x):
    with pytest.raises(Fault):
        verdict_on(computed, meant, x)


def test_only_a_zero_from_underflow_is_inexact():
    half = "h = Cast<to=10>(x) s = Mul(h, h) w = Cast<to=1>(s)"
    computed, meant = "s = Mul(x, x) y = Mul(s, big)", f"{half} y = Mul(w, big)"
    assert verdict_on(computed, meant, np.full_like(X, 2**-13)) == "within rounding"
    with pytest.raises(Fault):
        verdict_on("s = Div(three, big) y = Add(x, s)", meant, 0 * X)


def test_an_inexact_count_is_not_excused():
    model = parse("g (float[1, 2, 4, 4] x) => (y) { c = Conv(x, w) y = Floor(c) }", w=np.ones((2, 2, 3, 3)))
    run = Run(model, {"x": np.ones((1, 2, 4, 4), np.float32)}, half_types_behind(model.graph))
    with pytest.raises(Fault):
        run.judge("engine", "y", run.expected["y"] - 1)


def test_the_overflow_of_a_long_sum_is_not_excused():
    model = parse("g (float[1, 2000] a, float[2000, 2] b) => (y) { s = MatMul(a, b) y = Div(s, s) }")
    feeds = {"a": np.ones((1, 2000), np.float32), "b": np.full((2000, 2), 50, np.float32)}
    with pytest.raises(Fault):
        Run(model, feeds, half_types_behind(model.graph)).judge("engine", "y", np.float32([[np.nan] * 2]), "fp16")


def test_what_follows_a_domain_error_is_not_judged():
    assert verdict_on("y = Relu(x)", "s = Log(x) y = Relu(s)") == "undefined"


def test_onnxruntime_is_outvoted_only_where_the_interpreter_is_right():
    model = model_of("s = Mul(x, three) y = HardSwish(s)")
    run = Run(model, {"x": X}, half_types_behind(model.graph))
    assert judge_importer(model, run, "y", X) == "outvoted"
    run = Run(model, {"x": X}, half_types_behind(model.graph))
    run.expected["y"] = run.expected["y"] * np.float32(1.001)
    with pytest.raises(Fault):
        judge_importer(model, run, "y", X)


def test_shrinking_keeps_only_the_node_at_fault():
    case = Case(model_of("a = Abs(x) b = Sqrt(a) c = Add(b, a) y = Neg(c)"), [{"x": X}])
    smallest = shrink(case, lambda smaller: any(node.op_type == "Add" for node in smaller.model.graph.node))
    assert [node.op_type for node in smallest.model.graph.node] == ["Add"]
    assert list(smallest.runs[0]) == ["b", "a"]
