"""com.microsoft's MoE and QMoE, against NumPy and onnxruntime."""

import numpy as np
import pytest
from single_node import MICROSOFT, SingleNode, integers, normal

import camshaft

EXPERTS, WIDTH, HIDDEN = 5, 64, 96
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
GPT_OSS = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def routed(tokens):
    return [normal(2, tokens, WIDTH), normal(2 * tokens, EXPERTS)]


def layer(outputs, inputs):
    return [normal(EXPERTS, outputs, inputs) / inputs**0.5, normal(EXPERTS, outputs)]


def moe(*inputs, op_type="MoE", **attributes):
    return SingleNode(op_type, inputs, domain=MICROSOFT, **attributes)


@pytest.mark.parametrize("tokens", [1, 40])
@pytest.mark.parametrize(
    "attributes",
    [
        {"activation_type": "relu", "k": 1},
        {"activation_type": "gelu", "k": 2},
        {"activation_type": "silu", "k": 3, "normalize_routing_weights": 1},
        SWIGLU | {"k": 2},
        GPT_OSS | {"k": 4, "normalize_routing_weights": 1},
    ],
    ids=str,
)
def test_moe_matches_onnxruntime(attributes, tokens, device):
    first = layer(HIDDEN * (1 + ("swiglu_fusion" in attributes)), WIDTH)
    moe(*routed(tokens), *first, *layer(WIDTH, HIDDEN), **attributes).check(device)


def silu(x):
    return x / (1 + np.exp(-x))


def mixed(x, logits, expert, weigh):
    """The sum of weigh(a token's logits)[number] * expert(token, number)."""
    rows = zip(x.reshape(-1, WIDTH), logits, strict=True)
    sums = [sum(share * expert(row, number) for number, share in weigh(scores).items()) for row, scores in rows]
    return [np.float32(sums).reshape(x.shape)]


def best_two(scores):
    best = np.argsort(-scores)[:2]
    return dict(zip(best, np.exp(scores[best]) / np.exp(scores[best]).sum(), strict=True))


def sparse_mixer(scores):
    shares = {}
    for number in np.argsort(-scores)[:2]:
        rivals = np.delete(scores, list(shares))
        near = rivals[(scores[number] - rivals) / np.maximum(abs(rivals), scores[number]) <= 0.02]
        shares[number] = np.exp(scores[number]) / np.exp(near).sum()
    return shares


@pytest.mark.parametrize(
    ("weigh", "flag"), [(best_two, "normalize_routing_weights"), (sparse_mixer, "use_sparse_mixer")]
)
def test_a_third_layer_gates_the_first(weigh, flag, device):
    x, logits = routed(30)
    logits = 5 + logits / 10
    (w1, b1), (w2, b2), (w3, b3) = layer(HIDDEN, WIDTH), layer(WIDTH, HIDDEN), layer(HIDDEN, WIDTH)
    expected = mixed(
        x, logits, lambda row, e: w2[e] @ (silu(w1[e] @ row + b1[e]) * (w3[e] @ row + b3[e])) + b2[e], weigh
    )
    moe(x, logits, w1, b1, w2, b2, w3, b3, k=2, activation_type="silu", **{flag: 1}).check(device, expected)


def quantized_layer(outputs, inputs, bits, block):
    codes = integers(0, 256, EXPERTS, outputs, inputs * bits // 8, dtype=np.uint8)
    scales = normal(EXPERTS, outputs, *([inputs // block] if block else [])) / 2**bits
    last = -(inputs // block * bits // -8) if block else outputs * bits // 8
    zeros = integers(0, 256, *scales.shape[:-1], last, dtype=np.uint8)
    return [codes, scales, normal(EXPERTS, outputs)], zeros


def unpacked(packed, bits):
    parts = packed[..., None] >> np.arange(0, 8, bits) & (2**bits - 1)
    return parts.reshape(*packed.shape[:-1], -1).astype(np.float32)


def dequantized(codes, scales, zeros, bits):
    middle = 2 ** (bits - 1) if zeros is None else unpacked(zeros, bits)[..., : scales.shape[-1]][..., None]
    return ((unpacked(codes, bits).reshape(*scales.shape, -1) - middle) * scales[..., None]).reshape(
        *codes.shape[:2], -1
    )


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(4, 0), (8, 0), (4, 16), (8, 32), (2, 16)])
def test_qmoe_is_moe_on_its_dequantized_weights(bits, block, has_zero_points, device):
    inputs, attributes = routed(20), GPT_OSS | {"k": 2, "normalize_routing_weights": 1}
    packed, plain, zero_points = [], [], []
    for sizes in [(2 * HIDDEN, WIDTH), (WIDTH, HIDDEN)]:
        (codes, scales, bias), zeros = quantized_layer(*sizes, bits, block)
        zero_points.append(zeros if has_zero_points else None)
        packed += [codes, scales, bias]
        plain += [dequantized(codes, scales, zero_points[-1], bits), bias]
    sizes = {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    node = moe(*inputs, *packed, None, None, None, *zero_points, op_type="QMoE", **sizes, **attributes)
    expected = moe(*inputs, *plain, **attributes).onnxruntime()
    node.check(device, expected)
    # It rounds its activations to bytes for some forms.
    assert np.linalg.norm(node.onnxruntime()[0] - expected[0]) < 0.03 * np.linalg.norm(expected[0])
    halves = camshaft.build(node.model(weights=list(node.inputs)[2:]), device=device, precision="fp16")
    assert np.linalg.norm(halves.run(inputs)["out0"] - expected[0]) < 3e-3 * np.linalg.norm(expected[0])


def test_memory_follows_the_tokens_and_not_their_weights(device):
    tokens, width = 2000, 256
    weights = [normal(EXPERTS, width, width), None, normal(EXPERTS, width, width)]
    node = moe(normal(tokens, width), normal(tokens, EXPERTS), *weights, k=2)
    engine = camshaft.build(node.model(weights=["in2", "in4"]), device=device)
    engine.run([node.inputs["in0"], node.inputs["in1"]])
    assert engine.peak_memory_bytes() < 20 * node.inputs["in0"].nbytes


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"k": 6}, "more than the number of experts"),
        ({"activation_type": "tanh"}, "activation_type"),
        (SWIGLU, "layer 2"),
    ],
)
def test_a_mixture_that_does_not_fit_together_is_refused(attributes, message):
    with pytest.raises(camshaft.Error, match=message):
        moe(*routed(3), *layer(HIDDEN, WIDTH), *layer(WIDTH, HIDDEN), **attributes).run("cpu")
