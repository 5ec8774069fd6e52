"""New weights without a rebuild, weights that a run may feed, and copies of engines."""

import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

import camshaft
from small_models import ARITHMETIC, parse

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((2, 8, 6, 6), np.float32)
SHAPES = {"w": (8, 8, 3, 3), "scale": (8,), "shift": (8,), "mean": (8,), "left": (6, 16), "right": (6, 16)}


def network(weights):
    return parse(
        """g (float[n, 8, 6, 6] x) => (float[n, 8, 6, 16] y) <float[8] variance = {1, 2, 3, 4, 5, 6, 7, 8}> {
            c = Conv<pads=[1, 1, 1, 1]>(x, w)  b = BatchNormalization(c, scale, shift, mean, variance)  r = Relu(b)
            p = MatMul(r, left)  q = MatMul(r, right)  t = Tanh(q)  y = Sub(p, t)
        }""",
        **weights,
    )


def drawn():
    return {name: RANDOM.standard_normal(shape, np.float32) / 4 for name, shape in SHAPES.items()}


def filled(value):
    return {name: np.full(shape, value, np.float32) for name, shape in SHAPES.items()}


def result_of(engine):
    return engine.run([X])["y"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("first", [drawn, lambda: filled(0), lambda: filled(1)], ids=["random", "zero", "equal"])
def test_a_refit_gives_what_a_build_would(first, precision, device):
    options, weights = {"device": device, "precision": precision, "effort": 0}, drawn()
    engine = camshaft.build(network(first()), refittable=True, **options)
    before, fresh = result_of(engine), camshaft.build(network(weights), **options)
    for refitted in (engine.refit(weights), engine.refit(network(weights))):
        np.testing.assert_array_equal(result_of(refitted), result_of(fresh))
        assert refitted.steps() == fresh.steps()
    np.testing.assert_array_equal(result_of(engine), before)


def test_refits_add_up_and_survive_a_file(tmp_path, device):
    old, new = drawn(), drawn()
    camshaft.build(network(old), refittable=True, device=device).save(tmp_path / "m.engine")
    engine = camshaft.load(tmp_path / "m.engine", device=device)
    assert {each.name: each.shape for each in engine.weights} == SHAPES | {"variance": (8,)}
    given = new["w"].copy()
    engine = engine.refit({"w": given})
    given[:] = 0
    engine = engine.refit({"left": new["left"]})
    expected = camshaft.build(network(old | {"w": new["w"], "left": new["left"]}), device=device)
    np.testing.assert_allclose(result_of(engine), result_of(expected), atol=1e-5)


def test_every_wrong_weight_is_listed():
    engine = camshaft.build(network(drawn()), refittable=True, device="cpu")
    wrong = {"scal": np.ones(8, np.float32), "shift": np.ones(9, np.float32), "mean": np.ones(8), "w": drawn()["w"]}
    with pytest.raises(camshaft.Error) as raised:
        engine.refit(wrong)
    assert len(raised.value.diagnostics) == 3
    assert 'did you mean "scale"' in str(raised.value)
    with pytest.raises(camshaft.Error, match=r'"left" is f32\[6, 16\], and was given as f32\[6, 1\]'):
        engine.refit(network(drawn() | {"left": np.ones((6, 1))}))
    with pytest.raises(camshaft.Error, match="other inputs or outputs"):
        engine.refit(ARITHMETIC)
    with pytest.raises(camshaft.Error, match="not refittable"):
        camshaft.build(ARITHMETIC, device="cpu").refit({})
    with pytest.raises(camshaft.Error, match="calibration fits the ranges"):
        camshaft.build(network(drawn()), refittable=True, precision="int8", sample_inputs={"x": X})


def test_weights_that_an_exporter_merged_or_wrote_as_nodes_have_their_names():
    model = parse(
        """g (float[2] x) => (float[2] y) {
            b = Identity(a)  c = Constant<value = float[2] {5, 5}>()  p = Mul(x, a)  q = Add(p, b)  y = Sub(q, c)
        }""",
        a=np.ones(2),
    )
    engine, x = camshaft.build(model, refittable=True, device="cpu"), np.float32([1, 2])
    assert {each.name for each in engine.weights} == {"a", "b", "c"}
    assert engine.refit({"b": x, "c": x * 0}).run([x])["y"].tolist() == [2, 4]
    assert engine.refit({"a": x}).run([x])["y"].tolist() == [-3, 1]


def test_other_threads_run_the_old_engine_meanwhile(device):
    engine = camshaft.build(network(drawn()), refittable=True, device=device, specialize_repeated_shapes=False)
    expected, done, wrong = result_of(engine), threading.Event(), []

    def keep_running():
        while not done.is_set():
            wrong.append(not np.array_equal(result_of(engine), expected))

    threads = [threading.Thread(target=keep_running) for _ in range(2)]
    list(map(threading.Thread.start, threads))
    others = [result_of(engine.refit(drawn())) for _ in range(5)]
    done.set()
    list(map(threading.Thread.join, threads))
    assert wrong
    assert not any(wrong)
    assert not any(np.array_equal(other, expected) for other in others)


@pytest.mark.gpu
def test_a_refit_compiles_and_times_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", "")
    built = camshaft.build(network(drawn()), refittable=True, device="cuda", precision="fp16", shapes={"x": X.shape})
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", str(tmp_path))
    refitted = built.refit(drawn())
    assert not list(tmp_path.glob("*.plan"))
    assert [step.tactic for step in refitted.profile([X])] == [step.tactic for step in built.profile([X])]


def test_the_command_refits_from_either_kind_of_file(tmp_path):
    def command(*words):
        return subprocess.check_output([sys.executable, "-m", "camshaft", *map(str, words)], text=True)

    new = drawn()
    for name, weights in {"old.onnx": drawn(), "new.onnx": new}.items():
        onnx.save(network(weights), tmp_path / name)
    np.savez(tmp_path / "new.npz", **new)
    command("build", tmp_path / "old.onnx", "--refittable", "--device", "cpu")
    assert "left: float32[6, 16]" in command("refit", tmp_path / "old.engine", "--device", "cpu")
    old, made = tmp_path / "old.engine", tmp_path / "made.engine"
    for words in (
        ("refit", old, "--from", tmp_path / "new.onnx", "-o", made),
        ("refit", old, "--from", tmp_path / "new.npz", "-o", made),
        (
            "trtexec",
            f"--loadEngine={old}",
            f"--refitFromOnnx={tmp_path}/new.onnx",
            f"--saveEngine={made}",
            "--skipInference",
        ),
    ):
        made.unlink(missing_ok=True)
        command(*words)
        np.testing.assert_array_equal(
            *(result_of(e) for e in (camshaft.load(made, device="cpu"), camshaft.build(network(new), device="cpu")))
        )


def test_an_overridable_weight_may_be_fed_or_left_out(device):
    model = parse(
        """g (float[n, 2] x, float[2, rank] lora_a, float[rank, 2] lora_b) => (float[n, 2] y) {
            low = MatMul(x, lora_a)  change = MatMul(low, lora_b)  base = MatMul(x, w)  y = Add(base, change)
        }""",
        w=np.eye(2),
        lora_a=np.zeros((2, 0)),
        lora_b=np.zeros((0, 2)),
    )
    engine = camshaft.load(camshaft.build(model, overridable=["lora_*", "w"], device=device).to_bytes(), device=device)
    assert [(each.name, each.is_optional) for each in engine.inputs] == [
        ("x", False),
        ("lora_a", True),
        ("lora_b", True),
        ("w", True),
    ]
    x, ones = np.float32([[1, 2]]), np.ones((2, 3), np.float32)
    assert engine.run({"x": x, "lora_a": ones, "lora_b": ones.T})["y"].tolist() == [[10, 11]]
    assert engine.run({"x": x, "w": ones[:, :2]})["y"].tolist() == [[3, 3]]
    assert engine.run({"x": x})["y"].tolist() == [[1, 2]]
    with pytest.raises(camshaft.Error, match='no weight matches "lora_c"'):
        camshaft.build(model, overridable="lora_c")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda engine: pickle.loads(pickle.dumps(engine))])
def test_engines_are_copied_and_pickled(duplicate, device):
    engine = camshaft.build(network(drawn()), refittable=True, device=device, precision="fp16", notes={"a": "b"})
    twin = duplicate(engine)
    assert (twin.device, twin.precision, twin.notes, twin.weights) == (
        engine.device,
        "fp16",
        {"a": "b"},
        engine.weights,
    )
    np.testing.assert_array_equal(result_of(twin), result_of(engine))
