"""Engines with state, against the same model run with its state passed by hand on the reference interpreter."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import camshaft
from camshaft import _core
from small_models import identity
from state.stateful_models import DECODERS, RECURRENT

TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2}


def assert_close(got, want, precision="fp32"):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert np.linalg.norm(got - want) <= TOLERANCES[precision] * np.linalg.norm(want)


def steps_of(name, lengths, batch=2, seed=0):
    """Each step's inputs, its output, and the state after it."""
    model, extras = DECODERS[name]
    random = np.random.default_rng(seed)
    rows = 400 * (name == "preallocated")
    state = {f"past{i}{kind}": np.zeros((batch, 2, rows, 16), np.float32) for i in "01" for kind in "kv"}
    for past, new in zip(np.cumsum([0, *lengths]), lengths, strict=False):
        inputs = {"tokens": random.integers(0, 50, (batch, new)), **extras(batch, past, new)}
        outputs = _core.interpret(model, inputs | state)
        state = {key: outputs[key.replace("past", "present")] for key in state}
        yield inputs, outputs["x2"], state


def build(name, device, **options):
    return camshaft.build(DECODERS[name][0], device=device, state="auto", **options)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", DECODERS)
def test_a_cache_grows_from_empty_past_its_capacity(name, precision, device, capfd):
    engine = camshaft.load(build(name, device, precision=precision).to_bytes(), device=device)
    assert engine.state == {f"past{i}{kind}": f"present{i}{kind}" for i in "01" for kind in "kv"}
    sequence = engine.start()
    assert sequence.state() == {}
    for inputs, expected, _ in (steps := list(steps_of(name, [3, *[1] * 70, 220, 1, 1, 1, 2, 1]))):
        outputs = sequence.run(inputs)
        assert list(outputs) == ["x2"]
        assert_close(outputs["x2"], expected, precision)
    for key, value in steps[-1][2].items():
        assert_close(sequence.state()[key], value, precision)
    engine.wait_for_tuning()
    sequence.reset()
    for inputs, expected, _ in steps[:30]:
        assert_close(sequence.run(inputs)["x2"], expected, precision)
    assert "warning" not in capfd.readouterr().err


@pytest.mark.parametrize("name", DECODERS)
def test_a_step_copies_no_cache(name):
    kernels = [step for step in build(name, "cpu").sequence_steps() if step.kind == "kernel"]
    writers = [step for step in kernels if step.results.endswith(("capacity, 16]", "400, 16]"))]
    assert len(writers) == 4
    assert all(step.operation.endswith("scatter") for step in writers)
    assert sum("attention" in step.operation for step in kernels) == 2


def test_a_half_precision_engine_keeps_its_cache_in_halves():
    steps = build("attention", "cpu", precision="fp16").sequence_steps()
    assert [step.results[:3] for step in steps if step.operation.endswith("scatter")] == ["f16"] * 4


@pytest.mark.parametrize("name", DECODERS)
def test_a_sequence_starts_from_a_given_state(name, device):
    (_, _, state), (inputs, expected, _) = steps_of(name, [9, 1])
    engine = build(name, device)
    assert_close(engine.start(state).run(inputs)["x2"], expected)
    assert_close(engine.run(inputs | state)["x2"], expected)


@pytest.mark.parametrize("name", DECODERS)
def test_a_failed_step_leaves_the_state_as_it_was(name, device):
    sequence = build(name, device).start()
    for inputs, expected, _ in steps_of(name, [4, 1, 1, 1]):
        wider = {key: np.concatenate([x, x]) if x.ndim else x for key, x in inputs.items()}
        for bad in (inputs | {"tokens": inputs["tokens"] + 50}, wider | {"tokens": wider["tokens"] + 50}, {}):
            with pytest.raises(camshaft.Error):
                sequence.run(bad)
        assert_close(sequence.run(inputs)["x2"], expected)


def test_a_position_beyond_a_preallocated_cache_harms_no_row(device):
    sequence = build("preallocated", device).start()
    ((inputs, _, state),) = steps_of("preallocated", [4])
    sequence.run(inputs)
    with pytest.raises(camshaft.Error, match="out of range"):
        sequence.run(inputs | {"at": np.array([400, 400])})
    assert_close(sequence.state()["past0k"], state["past0k"])


def test_many_sequences_share_an_engine_from_several_threads(device):
    engine = build("attention", device)

    def generate(seed):
        sequence = engine.start()
        for inputs, expected, _ in steps_of("attention", [seed + 1, *[1] * 25], batch=seed % 3 + 1, seed=seed):
            assert_close(sequence.run(inputs)["x2"], expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(generate, range(8)))


def test_state_of_a_fixed_or_bounded_size_and_state_that_is_held(device):
    engine = camshaft.build(RECURRENT, device=device, state="auto")
    assert engine.state == {"h_in": "h_out", "window": "new_window", "past_key_values_encoder": None}
    random = np.random.default_rng(0)
    held = {"past_key_values_encoder": random.standard_normal((3, 5), np.float32)}
    state = {"h_in": np.zeros((3, 8), np.float32), "window": np.zeros((3, 0), np.float32)}
    with pytest.raises(camshaft.Error, match=r"past_key_values_encoder.*has no value"):
        engine.start().run({"x": state["h_in"]})
    sequence = engine.start(held)
    for _ in range(5):
        inputs = {"x": random.standard_normal((3, 8), np.float32)}
        expected = _core.interpret(RECURRENT, inputs | state | held)
        assert_close(sequence.run(inputs)["y"], expected["y"])
        state = {"h_in": expected["h_out"], "window": expected["new_window"]}


@pytest.mark.gpu
def test_gpu_tensors_stay_on_the_gpu():
    torch = pytest.importorskip("torch")
    steps = list(steps_of("attention", [200, *[1] * 40]))
    state = {name: torch.from_numpy(value).cuda() for name, value in steps[0][2].items()}
    sequence = build("attention", "cuda", precision="fp16").start(state)
    for inputs, expected, _ in steps[1:]:
        result = sequence.run({"tokens": torch.from_numpy(inputs["tokens"]).cuda()})["x2"]
        assert result.is_cuda
        assert_close(result.cpu().numpy(), expected, "fp16")


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"past": "present0k"}, "past0k"),
        ({"past0k": "present"}, "present0k"),
        ({"past0k": "x2"}, "cannot be the next value"),
        ({"tokens": "x2"}, "cannot be the next value"),
        ({"past0k": "present0k", "past1k": "present0k"}, "state of two inputs"),
        ("yes", '"auto"'),
    ],
)
def test_pairs_that_do_not_fit_are_refused(state, message):
    with pytest.raises(camshaft.Error, match=message):
        camshaft.build(DECODERS["attention"][0], device="cpu", state=state)


def test_misuse_is_explained():
    with pytest.raises(camshaft.Error, match="built without state"):
        camshaft.build(RECURRENT, device="cpu").start()
    with pytest.raises(camshaft.Error, match="pair them yourself"):
        camshaft.build(identity("float[1]"), device="cpu", state="auto")
    sequence = build("attention", "cpu").start()
    (inputs, _, state), (next_inputs, expected, _) = steps_of("attention", [3, 1])
    sequence.run(inputs)
    with pytest.raises(camshaft.Error, match="same length"):
        sequence.reset({"past0k": state["past0k"]})
    with pytest.raises(camshaft.Error, match="past0k"):
        sequence.reset(state | {"past0k": state["past0k"][0]})
    with pytest.raises(camshaft.Error, match="past0k"):
        sequence.run(next_inputs | state)
    with pytest.raises(camshaft.Error):
        sequence.run({"tokens": next_inputs["tokens"][:1]})
    assert_close(sequence.run(next_inputs)["x2"], expected)


def test_the_command_records_the_pairs(tmp_path):
    onnx.save(RECURRENT, tmp_path / "model.onnx")
    options = ["--device", "cpu", "--state", "h_in=h_out", "--state", "past_key_values_encoder="]
    subprocess.run([sys.executable, "-m", "camshaft", "build", tmp_path / "model.onnx", *options], check=True)
    state = camshaft.load(tmp_path / "model.engine", device="cpu").state
    assert state == {"h_in": "h_out", "past_key_values_encoder": None}
