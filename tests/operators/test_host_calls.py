import io
import itertools

import numpy as np
import pytest
from onnx import numpy_helper
from PIL import Image
from single_node import SingleNode, f32, integers

import camshaft


def encoded(mode, file_format):
    file = io.BytesIO()
    Image.fromarray(integers(0, 256, 9, 11, 3, dtype=np.uint8)).convert(mode).save(file, file_format)
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize(
    ("mode", "file_format"),
    [("L", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("P", "BMP"), ("RGB", "BMP"), ("L", "PPM"), ("RGB", "WEBP")],
)
def test_images_decode_and_cut_files_are_refused(mode, file_format):
    file = encoded(mode, file_format)
    engine = camshaft.build(SingleNode("ImageDecoder", [file]).model(symbolic=True), device="cpu")
    np.testing.assert_array_equal(engine.run({"in0": file})["out0"], Image.open(io.BytesIO(file)).convert("RGB"))
    for length in (0, 5, 20, len(file) // 2):
        with pytest.raises(camshaft.Error, match=r"under_test.*image"):
            engine.run({"in0": file[:length]})


def test_case_changes_reach_beyond_ascii(device):
    words = np.array(["École", "ПРИВЕТ", "straße"], object)
    node = SingleNode("StringNormalizer", [words], case_change_action="LOWER", stopwords=["привет"])
    node.check(device, [np.array(["école", "straße"], object)])


def test_a_regex_takes_a_long_string():
    node = SingleNode("RegexFullMatch", [np.array(["ab" * 500_000, "abc"], object)], pattern="(a|b)*")
    assert node.run("cpu")[0].tolist() == [True, False]


def test_label_encoder_finds_nan(device):
    keys = {"keys_floats": [np.nan, 1.5], "values_int64s": [7, 8]}
    node = SingleNode("LabelEncoder", [f32([1.5, np.nan, 2])], domain="ai.onnx.ml", opset=4, **keys)
    node.check(device, [np.array([8, 7, -1])])


@pytest.mark.parametrize(("kind", "keys"), [("strings", ["m", "a", "z", "a"]), ("int64s", [5, -9, 70, -9])])
def test_label_encoder_takes_the_last_of_equal_keys(kind, keys, device):
    absent = ["", "n", "zz"] if kind == "strings" else [-10, 6, 71]
    x = np.array(keys + absent, object if kind == "strings" else np.int64)
    node = SingleNode(
        "LabelEncoder", [x], domain="ai.onnx.ml", opset=4, values_int64s=range(4), **{f"keys_{kind}": keys}
    )
    node.check(device, [np.array([0, 3, 2, 3, -1, -1, -1])])


@pytest.mark.parametrize("kind", ["strings", "int64s"])
def test_label_encoder_with_keys_that_collide(kind):
    numbers = np.random.default_rng(0).permutation(6000) << 40
    x = numbers.astype(str).astype(object) if kind == "strings" else numbers
    keys = {f"keys_{kind}": x[:5000].tolist(), "values_int64s": range(5000)}
    node = SingleNode("LabelEncoder", [x], domain="ai.onnx.ml", opset=4, **keys)
    node.check("cpu", [np.array([*range(5000), *[-1] * 1000])])


@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 3), (2, 3, 0), (3, 3, 2), (1, 2, 1)])
def test_ngrams_of_words(shortest, longest, skips):
    random = np.random.default_rng(0)
    words = np.array([f"word {number}" for number in range(7)], object)
    ngrams = [random.permutation(list(itertools.product(words[:6], repeat=n)))[: 4**n] for n in (1, 2, 3)]
    SingleNode(
        "TfIdfVectorizer",
        [random.choice(words, (3, 200))],
        mode="TF",
        pool_strings=[str(word) for some in ngrams for word in some.flat],
        ngram_counts=[0, 4, 36],
        ngram_indexes=random.permutation(84).tolist(),
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skips,
    ).check("cpu")


def forest(**attributes):
    x = f32(np.random.default_rng(1).standard_normal((50, 2)))
    x[::7, 1] = np.nan
    trees = {
        "tree_roots": [0, 2],
        "nodes_modes": numpy_helper.from_array(np.uint8([0, 3, 2])),
        "nodes_splits": numpy_helper.from_array(f32([0.2, -0.1, 0.5])),
        "nodes_featureids": [0, 1, 1],
        "nodes_missing_value_tracks_true": [0, 1, 0],
        "nodes_truenodeids": [1, 0, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 0, 2],
        "leaf_weights": numpy_helper.from_array(f32([0.1, 0.2, 0.3, 0.4, 0.6])),
    }
    return SingleNode("TreeEnsemble", [x], domain="ai.onnx.ml", opset=5, n_targets=3, **(trees | attributes))


@pytest.mark.parametrize(("aggregate", "transform"), [(0, 0), (1, 0), (2, 0), (3, 3)])
def test_tree_ensemble(aggregate, transform, device):
    forest(aggregate_function=aggregate, post_transform=transform).check(device)


def test_tree_ensemble_numbers_its_transforms_as_the_specification_does(device):
    """onnxruntime swaps these two."""
    powers = np.exp(forest().onnxruntime()[0])
    forest(post_transform=1).check(device, [powers / powers.sum(axis=1, keepdims=True)])
    forest(post_transform=2).check(device, [powers / (1 + powers)])


def test_a_tree_with_a_cycle_is_refused():
    with pytest.raises(camshaft.Error, match="a tree has a cycle"):
        forest(nodes_truenodeids=[0, 0, 3]).run("cpu")
