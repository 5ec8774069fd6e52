"""Engine files that earlier releases wrote. Every later one must run them: add files, and never replace one."""

import re
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from frozen_models import ENGINES, MODELS, load_runs, register_custom_operator

import camshaft
from backends.test_operators import STORAGE, TOLERANCES

SOURCES = Path(__file__).parents[2] / "src"


@pytest.fixture(autouse=True)
def custom_operator():
    register_custom_operator()


def assert_close(got, want, precision, where):
    if isinstance(want, list):
        for got_item, want_item in zip(got, want, strict=True):
            assert_close(got_item, want_item, precision, where)
    elif want.dtype.kind == "f":
        tolerance = max(TOLERANCES[want.dtype.name], TOLERANCES[STORAGE[precision]])
        margin = tolerance * np.abs(want).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=margin, err_msg=where, strict=True)
    else:
        np.testing.assert_array_equal(got, want, err_msg=where, strict=True)


def assert_repeats_its_runs(engine, name):
    runs = load_runs(ENGINES / f"{name}.npz")
    assert len(runs) == len(MODELS[name].runs)
    for number, run in enumerate(runs):
        outputs = engine.run(run["inputs"])
        assert list(outputs) == list(run["outputs"])
        for output, want in run["outputs"].items():
            assert_close(outputs[output], want, engine.precision, f"{output} of run {number}")


@pytest.mark.parametrize("name", MODELS)
def test_runs_as_it_did_and_can_be_saved_again(name, device):
    engine = camshaft.load(ENGINES / f"{name}.engine", device=device)
    options = MODELS[name].options
    assert (engine.precision, engine.notes) == (options.get("precision", "fp32"), options.get("notes", {}))
    assert_repeats_its_runs(engine, name)
    assert_repeats_its_runs(camshaft.load(engine.to_bytes(), device=device), name)


def test_a_refittable_engine_still_refits():
    engine = camshaft.load(ENGINES / "refittable.engine", device="cpu")
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in MODELS["refittable"].model.graph.initializer}
    zeroed = engine.refit({name: np.zeros_like(x) for name, x in weights.items() if x.ndim > 1})
    assert_repeats_its_runs(zeroed.refit(weights), "refittable")


def test_guards_still_name_their_node():
    engine = camshaft.load(ENGINES / "indexing.engine", device="cpu")
    inputs = load_runs(ENGINES / "indexing.npz")[0]["inputs"]
    with pytest.raises(camshaft.Error, match=r"(?s)Reshape.*t = 3"):
        engine.run({**inputs, "x": inputs["x"][:, :3], "other": inputs["other"][:, :3]})


@pytest.mark.parametrize(
    ("source", "table"),
    [
        ("ir/primitives.cpp", "kNames"),
        ("ir/scalar_function.cpp", "kFunctions"),
        ("calls/host_calls.cpp", "kFunctions"),
    ],
)
def test_the_files_hold_all_that_a_file_can(source, table):
    """After adding a primitive or a function, add a model that uses it, and run freeze.py."""
    names = re.findall(r'"(\w+)"', re.search(rf"{table}\[\] = (.*?);", (SOURCES / source).read_text(), re.DOTALL)[1])
    contents = b"".join(path.read_bytes() for path in ENGINES.glob("*.engine"))
    absent = {name for name in names if struct.pack("<I", len(name)) + name.encode() + b"\0" not in contents}
    assert names
    # A file has the first two as its graph's parameters and results, and only a back end makes the rest.
    lowered = {"block_matmul", "float8_matmul", "float8_conv", "mask_spans", "normed_matmul", "planar_conv"}
    lowered |= {"saturate", "decode"}
    assert absent <= {"parameter", "return", *lowered}


@pytest.mark.gpu
@pytest.mark.parametrize(("built_on", "loaded_on"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("name", MODELS)
def test_runs_on_the_other_device(name, built_on, loaded_on):
    assert_repeats_its_runs(camshaft.load(MODELS[name].build(built_on).to_bytes(), device=loaded_on), name)
