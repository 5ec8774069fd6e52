"""The com.microsoft operators, against onnxruntime, or against NumPy where it has no CPU kernel."""

import math

import numpy as np
import pytest
from single_node import MICROSOFT, SingleNode, i32, i64, integers, normal

import camshaft


def microsoft(op_type, inputs, outputs=1, **attributes):
    return SingleNode(op_type, inputs, outputs, domain=MICROSOFT, **attributes)


def projection(width=48):
    return [normal(2, 5, 16), normal(16, width) / 4, normal(width)]


def separate(keys=7):
    return [normal(2, 5, 16), normal(2, keys, 16), normal(2, keys, 16)]


def padding(*shape):
    return np.maximum(integers(0, 2, *shape, dtype=np.int32), np.arange(shape[-1], dtype=np.int32) == 0)


def group_query(fresh, past, last_positions, total, *more, outputs=3, packed=False, **attributes):
    batch = len(last_positions)
    qkv = [normal(batch, fresh, 128), None, None] if packed else [normal(batch, fresh, n) for n in (64, 32, 32)]
    caches = [None if past is None else normal(batch, 2, past, 16) for _ in "kv"]
    inputs = [*qkv, *caches, i32(last_positions), i32(total), *more]
    return microsoft("GroupQueryAttention", inputs, outputs, num_heads=4, kv_num_heads=2, **attributes)


def n_bits(bits, block, zero_points=None, *more, depth=72):
    blocks = math.ceil(depth / block)
    weights = integers(0, 256, 6, blocks, block * bits // 8, dtype=np.uint8)
    zeros = {
        None: None,
        "packed": integers(0, 256, 6, math.ceil(blocks * bits / 8), dtype=np.uint8),
        "float": normal(6, blocks) + 8,
    }[zero_points]
    inputs = [normal(2, 3, depth), weights, normal(6, blocks), zeros, *more]
    return microsoft("MatMulNBits", inputs, K=depth, N=6, bits=bits, block_size=block)


def embeddings(segments, *more):
    ids = [integers(0, 20, 2, 5, dtype=np.int32), integers(0, 2, 2, 5, dtype=np.int32) if segments else None]
    return [*ids, normal(20, 8), normal(9, 8), normal(2, 8) if segments else None, normal(8), normal(8), *more]


ROTARY = [normal(20, 8), normal(20, 8)]
SKIP = [normal(2, 5, 8), normal(2, 5, 8), normal(8)]
CONV = [normal(2, 4, 6, 5), normal(6, 2, 3, 3), normal(6)]

CASES = {
    "attention": microsoft("Attention", projection(), num_heads=2),
    "attention_lengths": microsoft("Attention", [*projection(), i32([5, 2])], num_heads=2, scale=0.1),
    "attention_ends_and_starts": microsoft("Attention", [*projection(), i32([5, 4, 2, 0])], num_heads=2),
    "attention_padding": microsoft("Attention", [*projection(), padding(2, 5)], num_heads=2, mask_filter_value=-2.0),
    "attention_square_mask": microsoft("Attention", [*projection(), padding(2, 5, 5)], num_heads=2),
    "attention_bias": microsoft("Attention", [*projection(), None, None, normal(1, 2, 5, 5)], num_heads=2),
    "attention_wider_values": microsoft("Attention", projection(56), num_heads=2, qkv_hidden_sizes=[16, 16, 24]),
    "attention_past": microsoft(
        "Attention", [*projection(), padding(2, 8), normal(2, 2, 2, 3, 8)], 2, num_heads=2, unidirectional=1
    ),
    "multi_head": microsoft("MultiHeadAttention", [*separate(), normal(48)], num_heads=2),
    "multi_head_masks": microsoft(
        "MultiHeadAttention", [*separate(), None, padding(2, 7), normal(2, 1, 5, 7)], num_heads=2
    ),
    "multi_head_cached_keys": microsoft(
        "MultiHeadAttention", [normal(2, 5, 16), normal(2, 2, 7, 8), normal(2, 2, 7, 8)], num_heads=2
    ),
    "multi_head_past": microsoft(
        "MultiHeadAttention",
        [*separate(5), normal(48), None, None, normal(2, 2, 3, 8), normal(2, 2, 3, 8)],
        3,
        num_heads=2,
        unidirectional=1,
    ),
    "group_query_prompt": group_query(5, None, [4, 4], 5),
    "group_query_empty_past": group_query(5, 0, [4], 5, packed=True),
    "group_query_token": group_query(1, 6, [6, 3], 7),
    "group_query_buffer": group_query(1, 12, [6, 3], 7, *ROTARY, do_rotary=1),
    "group_query_later_prompt": group_query(3, 4, [6], 7, *ROTARY, do_rotary=1, rotary_interleaved=1),
    "group_query_positions": group_query(1, 4, [4], 5, *ROTARY, i64([[11]]), do_rotary=1),
    "group_query_window": group_query(6, None, [5], 6, local_window_size=3, scale=0.3),
    "group_query_softcap": group_query(4, None, [3], 4, softcap=1.5),
    "group_query_bias": group_query(1, 4, [4], 5, None, None, None, normal(1, 4, 1, 5)),
    "group_query_sink": group_query(4, None, [3], 4, None, None, None, None, normal(4)),
    "group_query_smooth": group_query(4, None, [3], 4, smooth_softmax=1),
    "rotary": microsoft("RotaryEmbedding", [normal(2, 5, 32), integers(0, 20, 2, 5), *ROTARY]),
    "rotary_offset": microsoft("RotaryEmbedding", [normal(2, 3, 5, 16), i64([4]), *ROTARY], interleaved=1),
    "rotary_partial": microsoft(
        "RotaryEmbedding", [normal(2, 5, 48), integers(0, 20, 2, 5), *ROTARY], num_heads=2, rotary_embedding_dim=16
    ),
    "skip_norm": microsoft("SkipLayerNormalization", [*SKIP, normal(8), normal(8)], [True, False, False, True]),
    "skip_norm_shared": microsoft("SkipLayerNormalization", [SKIP[0], normal(5, 8), normal(8)], epsilon=0.1),
    "skip_simplified": microsoft("SkipSimplifiedLayerNormalization", [*SKIP, normal(8)], [True, False, False, True]),
    "simplified": SingleNode("SimplifiedLayerNormalization", [normal(2, 5, 8), normal(5, 8)], 2, axis=1, epsilon=0.1),
    "embed": microsoft("EmbedLayerNormalization", embeddings(True, i32([[1] * 5, [1, 1, 0, 0, 0]])), 3),
    "embed_positions": microsoft("EmbedLayerNormalization", embeddings(False, None, i32([[8, 1, 0, 3, 3]])), 2),
    "gelu": microsoft("Gelu", [normal(3, 8)]),
    "bias_gelu": microsoft("BiasGelu", [normal(3, 8), normal(8)]),
    "fast_gelu": microsoft("FastGelu", [normal(3, 8), normal(8)]),
    "quick_gelu": microsoft("QuickGelu", [normal(3, 8)], alpha=1.3),
    "matmul": microsoft("FusedMatMul", [normal(2, 4, 3), normal(5, 4)], transA=1, transB=1, alpha=0.5),
    "matmul_batch": microsoft(
        "FusedMatMul", [normal(4, 2, 6, 3), normal(4, 2, 6, 5)], transA=1, transBatchA=1, transBatchB=1
    ),
    "conv_relu": microsoft("FusedConv", [*CONV, normal(2, 6, 4, 3)], group=2, activation="Relu"),
    "conv_clip": microsoft("FusedConv", CONV, group=2, pads=[1] * 4, activation="Clip", activation_params=[-1.0, 2.0]),
    "conv_hard_sigmoid": microsoft("FusedConv", CONV, group=2, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    "four_bits": n_bits(4, 32),
    "four_bits_zero_points": n_bits(4, 16, "packed", None, normal(6)),
    "four_bits_float_zero_points": n_bits(4, 32, "float"),
    "four_bits_reordered": n_bits(4, 16, "float", integers(0, 4, 64, dtype=np.int32), depth=64),
    "two_bits": n_bits(2, 16),
    "eight_bits": n_bits(8, 32, "packed"),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(name, device):
    CASES[name].check(device)


def test_packed_multi_head_attention_matches_the_separate_form(device):
    packed = normal(2, 5, 2, 3, 8)
    q, k, v = (packed[:, :, :, part].reshape(2, 5, 16) for part in range(3))
    expected = microsoft("MultiHeadAttention", [q, k, v], num_heads=2).onnxruntime()
    microsoft("MultiHeadAttention", [packed], num_heads=2).check(device, expected)
    microsoft("MultiHeadAttention", [q, packed[:, :, :, 1:].copy()], num_heads=2).check(device, expected)


def test_a_shared_buffer_matches_a_growing_cache(device):
    inputs, buffer = projection(), normal(2, 2, 2, 10, 8)
    settings = {"num_heads": 2, "unidirectional": 1}
    output, present = microsoft("Attention", [*inputs, None, buffer[:, :, :, :3].copy()], 2, **settings).onnxruntime()
    shared = microsoft("Attention", [*inputs, None, buffer, None, i32(3)], 2, past_present_share_buffer=1, **settings)
    shared.check(device, [output, np.concatenate([present, buffer[:, :, :, 8:]], axis=3)])


def test_attention_rotates_as_the_rotary_operator_does(device):
    x, weights, bias = inputs = projection()
    q, k, v = (part.copy() for part in np.split(x @ weights + bias, 3, axis=2))
    angles = (np.arange(5)[:, None] * 10000 ** (-np.arange(4) / 4)).astype(np.float32)
    tables = [i64([0]), np.cos(angles), np.sin(angles)]
    q, k = (microsoft("RotaryEmbedding", [part, *tables]).onnxruntime()[0] for part in (q, k))
    expected = microsoft("MultiHeadAttention", [q, k, v], num_heads=2).onnxruntime()
    microsoft("Attention", inputs, num_heads=2, do_rotary=1).check(device, expected)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_group_norms(channels_last, device):
    def layout(x):
        return x.transpose(0, 2, 3, 1).copy() if channels_last else x

    x, gamma, beta, skip, bias = normal(2, 6, 3, 4), normal(6), normal(6), normal(2, 6), normal(6)
    total = x + (skip + bias)[:, :, None, None]
    (y,) = SingleNode("GroupNormalization", [total, gamma, beta], num_groups=3).onnxruntime()
    settings = {"groups": 3, "channels_last": channels_last}
    silu = layout(y / (1 + np.exp(-y)))
    microsoft("GroupNorm", [layout(total), gamma, beta], activation=1, **settings).check(device, [silu])
    with_skip = microsoft("SkipGroupNorm", [layout(x), gamma, beta, skip, bias], 2, activation=0, **settings)
    with_skip.check(device, [layout(y), layout(total)])


def test_diffusion_bias_operators(device):
    x, bias, skip = normal(2, 3, 8), normal(8), normal(2, 3, 8)
    (gelu,) = microsoft("BiasGelu", [x, bias]).onnxruntime()
    microsoft("BiasSplitGelu", [x, bias]).check(device, [(x + bias)[..., :4] * gelu[..., 4:]])
    microsoft("BiasAdd", [x, bias, skip]).check(device, [x + bias + skip])


def test_a_feature_that_would_change_the_result_is_refused():
    with pytest.raises(camshaft.Error, match=r"under_test.*sliding_window_cache is not supported"):
        group_query(1, 4, [4], 5, sliding_window_cache=1).run("cpu")
