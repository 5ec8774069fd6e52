"""An engine gives the same answers, or an error, whatever becomes of what it was made from."""

import os

import numpy as np
import pytest

import camshaft
from small_models import parse, save_with_data, store_beside

TABLE = np.random.default_rng(0).standard_normal((5000, 64)).astype(np.float32)
IDS = np.array([1, 4999])
# The nodes, and the other inputs. Each keeps its weight in another way.
MODELS = {
    "gathered": ("y = Gather(w, ids)", {}),
    "packed": ("rows = Gather(w, ids) y = Gemm<transB = 1>(rows, w)", {}),
    "viewed": ("flat = Flatten<axis = 0>(w) y = Gather<axis = 1>(flat, ids)", {}),
    "in_a_branch": (
        """y = If(flag) <then_branch = t () => (float[] r) { r = Gather(w, ids) },
                         else_branch = e () => (float[] r) { i = Neg(ids) r = Gather(w, i) }>""",
        {"flag": np.array(True)},
    ),
    "deferred": ("rows = Gather(w, ids) part = ReduceSum<keepdims = 0>(rows, axes) y = Add(part, w)", {"axes": [0]}),
}


def save(name, path):
    nodes, others = MODELS[name]
    declared = "".join({"flag": ", bool flag", "axes": ", int64[k] axes"}[other] for other in others)
    model = parse(f"g (int64[n] ids{declared}) => (float[] y) {{ {nodes} }}")
    store_beside(path, model.graph.initializer.add(), "w", TABLE)
    path.write_bytes(model.SerializeToString())
    return {"ids": IDS, **{other: np.asarray(value) for other, value in others.items()}}


def spoil(path, how):
    """In place, as `cp` does."""
    path.write_bytes(bytes(path.stat().st_size if how == "overwritten" else 0))


@pytest.mark.parametrize("how", ["overwritten", "truncated"])
@pytest.mark.parametrize("name", MODELS)
def test_a_built_engine_outlives_the_models_files(name, how, device, tmp_path):
    inputs = save(name, tmp_path / "model.onnx")
    want = camshaft.build(tmp_path / "model.onnx", device=device, effort=0).run(inputs)["y"]
    engine = camshaft.build(tmp_path / "model.onnx", device=device, effort=0)
    for path in tmp_path.iterdir():
        spoil(path, how)
    for each in (engine, camshaft.load(engine.to_bytes(), device=device)):
        np.testing.assert_array_equal(each.run(inputs)["y"], want)


def test_a_built_engine_outlives_the_callers_buffer_and_data_folder(device, tmp_path):
    onnx = bytearray(save_with_data(tmp_path / "model.onnx").read_bytes())
    built = camshaft.build(onnx, device=device, data_folder=tmp_path)
    saved = bytearray(built.to_bytes())
    loaded = camshaft.load(memoryview(saved), device=device)
    for buffer in (onnx, saved):
        buffer[:] = bytes(len(buffer))
    for path in tmp_path.iterdir():
        spoil(path, "truncated")
    for engine in (built, loaded):
        np.testing.assert_array_equal(engine.run([np.ones((1, 256), np.float32)])["y"], np.full((1, 256), 4))


@pytest.fixture
def large_engine_file(tmp_path):
    save("gathered", tmp_path / "model.onnx")
    camshaft.build(tmp_path / "model.onnx", device="cpu").save(tmp_path / "model.engine")
    return tmp_path / "model.engine"


@pytest.mark.parametrize("how", ["overwritten", "truncated"])
def test_a_mapped_engine_file_that_is_overwritten_gives_errors(how, large_engine_file, tmp_path):
    engine = camshaft.load(large_engine_file, device="cpu")
    spoil(large_engine_file, how)
    for use in (lambda: engine.run([IDS]), engine.to_bytes, lambda: engine.save(tmp_path / "copy.engine")):
        with pytest.raises(camshaft.Error, match="overwritten in place"):
            use()


def test_a_mapped_engine_file_may_be_touched_and_renamed_over(large_engine_file, tmp_path):
    engine = camshaft.load(large_engine_file, device="cpu")
    os.utime(large_engine_file, (0, 0))
    (tmp_path / "model.onnx").replace(large_engine_file)
    np.testing.assert_array_equal(engine.run([IDS])["y"], TABLE[IDS])


def test_a_small_engine_file_is_not_needed_once_it_is_loaded(device, tmp_path):
    camshaft.build(save_with_data(tmp_path / "model.onnx"), device="cpu").save(tmp_path / "model.engine")
    engine = camshaft.load(tmp_path / "model.engine", device=device)
    spoil(tmp_path / "model.engine", "truncated")
    np.testing.assert_array_equal(engine.run([np.ones((1, 256), np.float32)])["y"], np.full((1, 256), 4))
