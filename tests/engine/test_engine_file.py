import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import camshaft
from small_models import DIGITS, IMAGES, parse


@pytest.fixture(scope="module")
def saved():
    return camshaft.build(DIGITS, device="cpu").to_bytes()


def classifies(engine):
    return engine.run([np.load(IMAGES)])["digit"].tolist() == list(range(10))


def test_the_file_may_be_replaced_and_deleted_while_it_is_loaded(saved, tmp_path):
    path = tmp_path / "modèle à moi.engine"
    path.write_bytes(saved)
    engine = camshaft.load(path, device="cpu")
    engine.save(path)
    assert path.read_bytes() == saved
    path.unlink()
    assert classifies(engine)


@pytest.mark.gpu
@pytest.mark.parametrize(("built_on", "loaded_on"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_moves_between_devices_and_says_so_once(built_on, loaded_on, capfd, monkeypatch):
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", "")
    data = camshaft.build(DIGITS, device=built_on, precision="fp16").to_bytes()
    assert classifies(camshaft.load(data, device=loaded_on))
    assert capfd.readouterr().err.count("planning the engine again") == 1


def test_loading_makes_no_plan_that_the_file_holds(device, monkeypatch, tmp_path):
    data = camshaft.build(DIGITS, device=device, shapes={"image": (10, 1, 8, 8)}).to_bytes()
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", str(tmp_path))
    engine = camshaft.load(data, device=device)
    assert list(tmp_path.iterdir()) == []
    assert classifies(engine)


def test_notes_are_kept():
    data = camshaft.build(DIGITS, device="cpu", notes={"classes": "zéro un deux"}).to_bytes()
    assert camshaft.load(data, device="cpu").notes == {"classes": "zéro un deux"}


def test_a_weight_is_stored_once():
    model = parse("g (float[256, 256] x) => (float[256, 256] y, float[65536] z) { y = Mul(x, w) z = Identity(v) }")
    weight = np.random.default_rng(0).random((256, 256), np.float32)
    model.graph.initializer.extend([numpy_helper.from_array(weight, "w"), numpy_helper.from_array(weight.ravel(), "v")])
    assert weight.nbytes < len(camshaft.build(model, device="cpu").to_bytes()) < 1.1 * weight.nbytes


def test_guards_still_name_their_node():
    model = parse("g (float[1, 1, h, 4] x) => (float[1, 4, m, 2] y) { y = SpaceToDepth<blocksize=2>(x) }")
    model.graph.node[0].name = "unshuffle"
    engine = camshaft.load(camshaft.build(model, device="cpu").to_bytes(), device="cpu")
    with pytest.raises(camshaft.Error, match=r"(?s)unshuffle.*h = 5"):
        engine.run([np.zeros((1, 1, 5, 4), np.float32)])


@pytest.mark.parametrize("weights", [3, 300_000], ids=["copied", "large"])
def test_metadata_before_an_engine_is_skipped_and_kept(weights, tmp_path):
    model = parse(f"g (float[{weights}] x) => (float[{weights}] y) {{ y = Add(x, w) }}")
    w = np.arange(weights, dtype=np.float32)
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    metadata = b'{"task": "detect"}'
    prefix = struct.pack("<i", len(metadata)) + metadata
    path = tmp_path / "detector.plan"
    path.write_bytes(prefix + camshaft.build(model, device="cpu", refittable=True).to_bytes())
    for source in path, path.read_bytes():
        engine = camshaft.load(source, device="cpu")
        np.testing.assert_array_equal(engine.run([w])["y"], 2 * w)
        assert engine.to_bytes() == path.read_bytes()
    assert engine.refit({"w": -w}).to_bytes().startswith(prefix + b"CAMSHAFT")
    command = Path(camshaft.__file__).parent / "bin/camshaft"
    for subcommand in "inspect", "run":
        subprocess.run([command, subcommand, path, "--device", "cpu"], check=True, capture_output=True)


def test_every_truncation_is_refused(saved):
    for length in [*range(1, 100), *range(100, len(saved), 501), len(saved) - 1]:
        with pytest.raises(camshaft.Error, match="truncated"):
            camshaft.load(saved[:length], device="cpu")


def test_a_flipped_bit_is_refused_unless_it_is_in_padding(saved):
    for position in [*range(40), *range(64, len(saved), 97)]:
        damaged = bytearray(saved)
        damaged[position] ^= 0x10
        try:
            engine = camshaft.load(damaged, device="cpu")
        except camshaft.Error:
            continue
        assert engine.to_bytes() == saved


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (DIGITS.read_bytes(), "looks like an ONNX model"),
        (b"ftrt" + bytes(100), "TensorRT engine"),
        (struct.pack("<I", 2) + b"{}ptrt" + bytes(100), "TensorRT engine"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<html>" * 20, "not a Camshaft engine"),
        (b"CAMSHAFT" + struct.pack("<Q", 2) + bytes(100), "format version 2"),
        (b"CAMSHAFT" + bytes(108), "no release wrote format version 0"),
    ],
    ids=["empty", "onnx", "tensorrt", "tensorrt_after_json", "lfs", "html", "later_version", "no_version"],
)
def test_foreign_files_are_named(contents, message, tmp_path):
    (tmp_path / "given.engine").write_bytes(contents)
    with pytest.raises(camshaft.Error, match=f"given.engine.*{message}"):
        camshaft.load(tmp_path / "given.engine", device="cpu")


def test_an_engine_is_not_taken_for_a_model(saved, tmp_path):
    (tmp_path / "given").write_bytes(saved)
    with pytest.raises(camshaft.Error, match="an engine already"):
        camshaft.build(tmp_path / "given", device="cpu")
