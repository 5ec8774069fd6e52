"""Inputs as users have them: each gives the clean result, or a message with what was expected and given."""

import os
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import camshaft
from small_models import ARITHMETIC, identity, parse, save_in_hub_cache

A = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture(scope="module")
def engine():
    return camshaft.build(ARITHMETIC, device="cpu")


LAYOUTS = {
    "fortran": np.asfortranarray(A),
    "big_endian": A.astype(">f4"),
    "strided": np.repeat(A, 2, axis=1)[:, ::2],
    "reversed": A[::-1].copy()[::-1],
    "read_only": np.frombuffer(A.tobytes(), np.float32).reshape(4, 3),
    "unaligned": np.frombuffer(b"x" + A.tobytes(), np.float32, offset=1).reshape(4, 3),
    "offset": np.concatenate([np.float32([0]), A.ravel()])[1:].reshape(4, 3),
    "subclass": A.view(np.recarray),
    "list": A.astype(int).tolist(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(engine, layout):
    outputs = engine.run({"a": LAYOUTS[layout], "b": np.broadcast_to(np.float32(1), (4, 3))})
    np.testing.assert_array_equal(outputs["difference"], A - 1)


@pytest.mark.parametrize("inputs", [[A, 2 * A], {"b": 2 * A, "a": A}, types.MappingProxyType({"a": A, "b": 2 * A})])
def test_by_position_or_name(engine, inputs):
    np.testing.assert_array_equal(engine.run(inputs)["difference"], -A)


def test_arrays_straight_from_their_files(engine, tmp_path):
    np.savez_compressed(tmp_path / "both.npz", a=np.asfortranarray(A), b=(2 * A).astype(">f4"))
    np.testing.assert_array_equal(engine.run(np.load(tmp_path / "both.npz"))["difference"], -A)
    np.save(tmp_path / "a.npy", A)
    np.testing.assert_array_equal(engine.run([np.load(tmp_path / "a.npy", mmap_mode="r"), 2 * A])["difference"], -A)


@pytest.mark.parametrize(
    "folder", ["mes modèles", "日本", os.fsdecode(b"latin-1 \xe9")], ids=["accents", "kanji", "bytes"]
)
@pytest.mark.parametrize("path_type", [str, Path])
def test_any_path(folder, path_type, tmp_path):
    model = save_in_hub_cache(tmp_path / folder)
    saved = path_type(model.with_name(f"{folder}.engine"))
    camshaft.build(path_type(model), device="cpu").save(saved)
    np.testing.assert_array_equal(camshaft.load(saved, device="cpu").run([A])["y"], A + np.float32([1, 2, 3]))


@pytest.mark.parametrize("shape", ["4x3", "4,3", "(4, 3)", [4, 3], np.array([4, 3])], ids=repr)
def test_any_spelling_of_a_shape(shape):
    by_tuple = camshaft.build(ARITHMETIC, device="cpu", shapes={"a": (4, 3)})
    assert camshaft.build(ARITHMETIC, device="cpu", shapes={"a": shape}).to_bytes() == by_tuple.to_bytes()


def test_a_misspelt_shape_names_the_fix():
    with pytest.raises(camshaft.Error, match=r'(?s)"4\*3" is not a shape.*1x3x224x224'):
        camshaft.build(ARITHMETIC, device="cpu", shapes={"a": "4*3"})


@pytest.mark.parametrize(
    ("onnx_type", "dtype"),
    [
        ("bool", np.bool_),
        ("uint8", np.uint8),
        ("int64", np.int64),
        ("float16", np.float16),
        ("double", np.float64),
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("int4", ml_dtypes.int4),
    ],
)
@pytest.mark.parametrize("values", [-3, [-3, 0, 5], []], ids=["scalar", "vector", "empty"])
def test_element_types(onnx_type, dtype, values, device):
    x = np.array(values).astype(dtype)
    y = camshaft.build(identity(onnx_type + "[n]" * x.ndim), device=device).run({"x": x})["y"]
    assert (y.dtype, y.shape, y.tolist()) == (x.dtype, x.shape, x.tolist())


@pytest.mark.parametrize("convert", [list, np.array, lambda x: np.array(x, object), lambda x: np.char.encode(x)])
def test_strings(convert, device):
    words = [["naïve", ""], ["b", "日本"]]
    assert camshaft.build(identity("string[2, 2]"), device=device).run({"x": convert(words)})["y"].tolist() == words


def test_objects_may_be_any_text_and_nothing_else():
    engine = camshaft.build(identity("string[3]"), device="cpu")
    given = np.array(["\udcff", b"\xfea", np.str_("a\0b")], object)
    assert engine.run([given])["y"].tolist() == ["\udcff", "\udcfea", "a\0b"]
    with pytest.raises(camshaft.Error, match="not an array of numbers or strings"):
        engine.run([np.array(["a", 1, "b"], object)])


@pytest.mark.parametrize(
    ("inputs", "mentions"),
    [
        ({"a": A, "B": A}, ['no input named "B"', 'expected: "b" float32[n, 3]']),
        ({"a": A}, ['input "b" is missing', "expected: float32[n, 3]"]),
        ([A], ["takes 2 inputs, and 1 were given", '"a", "b"']),
        (A, ["not a dict or a list"]),
        ({"a": A.astype(float), "b": A}, ["is float64, not float32", "given:    float64[4, 3]", 'astype("float32")']),
        ({"a": A[0], "b": A}, ["has rank 1, not 2", "given:    float32[3]", "batch axis"]),
        ({"a": A, "b": A.T}, ['"b" has size 4 on axis 1, not 3', "expected: float32[n, 3]"]),
        ({"a": A, "b": A[:2]}, ["n = 2 on axis 0, but it is 4", 'axis 0 of "a", axis 0 of "b"']),
        ({"a": A.astype(int), "b": A[0]}, ["2 problems", '"a" is int64', '"b" has rank 1']),
        ({"a": A * 1j, "b": A}, ['input "a"', "complex64"]),
        ({"a": [[1], [2, 3]], "b": A}, ['input "a" is not an array', "list"]),
        ({"a": "image.png", "b": A}, ["is string, not float32"]),
    ],
)
def test_mismatch_shows_expected_and_given(engine, inputs, mentions):
    with pytest.raises(camshaft.Error) as caught:
        engine.run(inputs)
    for text in mentions:
        assert text in str(caught.value)


@pytest.mark.parametrize(
    ("shape", "message"),
    [((1, 8, 8, 3), r"NHWC.*transpose\(0, 3, 1, 2\)"), ((8, 8, 3), r"HWC.*transpose\(2, 0, 1\)\[None\]")],
)
def test_channels_last_image_names_the_fix(shape, message):
    with pytest.raises(camshaft.Error, match=message):
        camshaft.build(identity("float[n, 3, h, w]"), device="cpu").run([np.zeros(shape, np.float32)])


@pytest.mark.parametrize("values", [[1.5], [300]])
def test_a_list_is_not_silently_truncated(values):
    with pytest.raises(camshaft.Error, match="not uint8"):
        camshaft.build(identity("uint8[1]"), device="cpu").run({"x": values})


SKIP_CONNECTION = """
    net (float[n,3,h,w] image) => (float[n,6,h,w] y) <float[4] scales = {1, 1, 32, 32}> {
        small = MaxPool<kernel_shape=[32,32], strides=[32,32]>(image)
        large = Resize(small, "", scales)
        y = Concat<axis=1>(image, large)
    }"""


@pytest.mark.parametrize("step", ["run", "profile", "build"])
def test_a_size_that_breaks_the_model_is_told_one_that_works(step, device):
    model = parse(SKIP_CONNECTION)
    engine = camshaft.build(model, device=device)
    image = np.zeros((1, 3, 60, 96), np.float32)
    attempts = {
        "run": lambda: engine.run({"image": image}),
        "profile": lambda: engine.profile({"image": image}),
        "build": lambda: camshaft.build(model, device=device, shapes={"image": image.shape}),
    }
    with pytest.raises(camshaft.Error, match="Concat") as raised:
        attempts[step]()
    advice = 'input "image" the shape [1, 3, 64, 96] in place of [1, 3, 60, 96]; multiples of 32 work for h'
    assert advice in str(raised.value)
    assert engine.run({"image": np.zeros((1, 3, 64, 96), np.float32)})["y"].shape == (1, 6, 64, 96)


def test_a_run_takes_nothing_from_the_one_before(engine):
    whole = engine.run({"a": A, "b": A + 1})
    for name, part in engine.run([A[2:], A[2:] + 1]).items():
        np.testing.assert_array_equal(part, whole[name][2:])
    for inputs, message in [({"a": A}, '"b" is missing'), ([A, None], '"b" is missing'), ([A], "1 were given")]:
        engine.run([A, A])
        with pytest.raises(camshaft.Error, match=message):
            engine.run(inputs)
