"""What ONNX added to existing operators, or corrected in them, after the release whose node tests we run."""

import numpy as np
import pytest
from single_node import SingleNode, i64, normal

import camshaft

BATCH, HEADS, KEYS, SIZE = 3, 2, 9, 16


def attention(q, k, v, starts, lengths, is_causal=0, left_window_size=-1, right_window_size=-1):
    key = np.arange(k.shape[2])
    behind = np.reshape(starts, (-1, 1, 1, 1)) + np.arange(q.shape[2])[:, None] - key
    allowed = (key < np.reshape(lengths, (-1, 1, 1, 1))) & ((behind >= 0) | (not is_causal))
    allowed &= (behind <= left_window_size) | (left_window_size < 0)
    allowed &= (-behind <= right_window_size) | (right_window_size < 0)
    weights = np.exp(q.astype(np.float64) @ k.swapaxes(2, 3) / np.sqrt(SIZE)) * allowed
    return (weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v).astype(np.float32)


def heads(*lengths):
    return [normal(BATCH, HEADS, length, SIZE) for length in lengths]


WINDOWS = [
    {"is_causal": 1},
    {"is_causal": 1, "left_window_size": 2},
    {"left_window_size": 0, "right_window_size": 0},
    {"left_window_size": 2, "right_window_size": 1},
    {"right_window_size": 3},
    {"left_window_size": 2**63 - 1},
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_attention_in_a_window(window, device):
    q, k, v = heads(5, KEYS, KEYS)
    SingleNode("Attention", [q, k, v], opset=25, **window).check(device, [attention(q, k, v, 0, KEYS, **window)])


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_queries_follow_the_past_keys(window, device):
    q, k, v, past_k, past_v = heads(3, 3, 3, 6, 6)
    keys, values = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    node = SingleNode("Attention", [q, k, v, None, past_k, past_v], 3, opset=25, **window)
    node.check(device, [attention(q, keys, values, 6, KEYS, **window), keys, values])


@pytest.mark.parametrize("queries", [1, 4])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_queries_are_the_last_rows_of_a_padded_cache(window, queries, device):
    q, k, v = heads(queries, KEYS, KEYS)
    lengths = i64([KEYS, 6, 2])
    node = SingleNode("Attention", [q, k, v, None, None, None, lengths], opset=25, **window)
    node.check(device, [attention(q, k, v, lengths - queries, lengths, **window)])


def test_window_below_minus_one_is_refused():
    with pytest.raises(camshaft.Error, match='"left_window_size" must be -1 or more, not -2'):
        SingleNode("Attention", heads(2, 2, 2), opset=25, left_window_size=-2).run("cpu")


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_undoes_depth_to_space(mode, device):
    deep = normal(2, 12, 3, 4)
    spread = SingleNode("DepthToSpace", [deep], blocksize=2, mode=mode).onnxruntime()
    SingleNode("SpaceToDepth", spread, opset=28, blocksize=2, mode=mode).check(device, [deep], tolerance=0)


def test_mean_variance_normalization_with_epsilon(device):
    x = normal(4, 5)
    want = (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + 0.5)
    SingleNode("MeanVarianceNormalization", [x], opset=29, axes=[1], epsilon=0.5).check(device, [want])


@pytest.mark.parametrize(
    ("opset", "given", "alpha", "beta"),
    [(28, {}, 25 / 46, 21 / 46), (29, {}, 0.54, 0.46), (29, {"alpha": 0.75, "beta": 0.25}, 0.75, 0.25)],
)
def test_hamming_coefficients(opset, given, alpha, beta, device):
    want = alpha - beta * np.cos(2 * np.pi * np.arange(10) / 10)
    SingleNode("HammingWindow", [i64(10)], opset=opset, **given).check(device, [want.astype(np.float32)])
