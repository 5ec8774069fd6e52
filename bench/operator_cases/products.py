"""Matrix products, attention, recurrent layers, signals and classical models."""

import functools
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from .case import Case, Weight, byte_weights, floats, generator, integers, scalar, uniform, weights


@functools.cache
def torch_layer(op: str, width: int, device: torch.device) -> Any:
    return getattr(torch.nn, op)(width, width, bias=False).to(device)


def recurrent(op: str, gates: int, batch: int, width: int) -> Case:
    return Case(
        f"{op} batch={batch} width={width}",
        f"{op}<hidden_size={width}{', linear_before_reset=1' * (op == 'GRU')}>",
        lambda n: [floats(n * 20, batch, width), *(Weight(floats(1, gates * width, width) / width) for _ in "wr")],
        lambda x, *_: torch_layer(op, width, x.device)(x)[0],
        is_compared=False,
        opset=21,
    )


def einsum(equation: str, *shapes: list[int]) -> Case:
    return Case(
        f"Einsum {equation}",
        f'Einsum<equation="{equation}">',
        lambda n: [floats(n * shape[0], *shape[1:]) for shape in shapes],
        functools.partial(torch.einsum, equation),
    )


def fourier(length: int) -> Case:
    return Case(
        f"DFT length={length}",
        "DFT",
        lambda n: [floats(n * 50_000 // length, length, 2)],
        lambda x: torch.view_as_real(torch.fft.fft(torch.view_as_complex(x))),
    )


def forest(trees: int = 100, depth: int = 6) -> dict[str, Any]:
    inner, nodes = 2**depth - 1, 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * nodes), nodes)
    is_leaf = node >= inner
    return {
        "n_targets": 1,
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_featureids": integers(30, len(node)),
        "nodes_values": floats(len(node)),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * node + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * node + 2),
        "target_treeids": tree[is_leaf],
        "target_nodeids": node[is_leaf],
        "target_ids": 0 * node[is_leaf],
        "target_weights": floats(int(is_leaf.sum())),
    }


def classical(op: str, attributes: Any, outputs: int = 1) -> Case:
    return Case(op, f"ai.onnx.ml.{op}", lambda n: [floats(n * 1000, 30)], None, outputs, attributes)


def words(count: int) -> np.ndarray:
    return np.array([f"Word {number}" for number in integers(1000, count)], object)


LEVELS = [scalar(0.02), scalar(3, np.uint8)]
BYTE_MATRIX = byte_weights(512, 512)

CASES = [
    Case("MatMul", "MatMul", lambda n: [floats(n * 128, 768), weights(768, 768)], torch.matmul),
    Case("MatMul of one row", "MatMul", lambda n: [floats(1, 1024), weights(1024, n * 1000)], torch.matmul),
    Case("MatMul of one column", "MatMul", lambda n: [floats(n * 200, 1000), floats(1000, 1)], torch.matmul),
    Case("MatMul of points", "MatMul", lambda n: [floats(n * 50_000, 3), floats(3, 3)], torch.matmul),
    Case("MatMul deep", "MatMul", lambda n: [floats(8, n * 20_000), floats(n * 20_000, 8)], torch.matmul),
    Case("MatMul batched", "MatMul", lambda n: [floats(n * 12, 128, 64), floats(n * 12, 64, 128)], torch.matmul),
    Case("MatMul of 4x4s", "MatMul", lambda n: [floats(n * 5000, 4, 4) for _ in "ab"], torch.matmul),
    Case("Gemm", "Gemm<transB=1>", lambda n: [floats(n * 32, 2048), weights(1000, 2048), weights(1000)], F.linear),
    Case("MatMulInteger", "MatMulInteger", lambda n: [integers(99, n * 128, 512, dtype=np.uint8), BYTE_MATRIX], None),
    Case(
        "QLinearMatMul",
        "QLinearMatMul",
        lambda n: [
            integers(9, n * 128, 512, dtype=np.uint8),
            *LEVELS,
            BYTE_MATRIX,
            scalar(0.03),
            scalar(0, np.int8),
            *LEVELS,
        ],
        None,
    ),
    einsum("bhqd,bhkd->bhqk", [1, 8, 128, 64], [1, 8, 128, 64]),
    einsum("bqc,bchw->bqhw", [1, 100, 64], [1, 64, 40, 40]),
    einsum("bi,bj->bij", [50, 64], [50, 64]),
    einsum("bij,bij->bi", [20, 100, 100], [20, 100, 100]),
    Case("Det 3x3", "Det", lambda n: [floats(n * 2000, 3, 3)], torch.linalg.det),
    Case("Det 32x32", "Det", lambda n: [floats(n * 8, 32, 32) / 3], torch.linalg.det),
    Case(
        "Inverse 4x4",
        "com.microsoft.Inverse",
        lambda n: [floats(n * 1000, 4, 4) + 9 * np.eye(4, dtype="f")],
        torch.linalg.inv,
    ),
    Case("Attention", "Attention", lambda n: [floats(n, 12, 197, 64) for _ in "qkv"], F.scaled_dot_product_attention),
    Case(
        "Attention of one query",
        "Attention",
        lambda n: [floats(1, 12, 1, 64), floats(1, 12, n * 200, 64), floats(1, 12, n * 200, 64)],
        F.scaled_dot_product_attention,
    ),
    Case(
        "RotaryEmbedding",
        "RotaryEmbedding",
        lambda n: [floats(n, 12, 256, 64), floats(n, 256, 32), floats(n, 256, 32)],
        None,
    ),
    *(recurrent(*cell, *size) for cell in [("LSTM", 4), ("GRU", 3), ("RNN", 1)] for size in [(1, 64), (16, 256)]),
    *map(fourier, (400, 512, 1009, 16_384)),
    Case(
        "STFT",
        "STFT",
        lambda n: [floats(1, n * 16_000, 1), scalar(160), Weight(np.hanning(400).astype("f"))],
        lambda x, _, window: torch.view_as_real(
            torch.stft(x[..., 0], 400, 160, 400, window, False, return_complex=True).mT
        ),
    ),
    classical("TreeEnsembleRegressor", forest),
    classical(
        "LinearClassifier",
        lambda: {"classlabels_ints": range(10), "coefficients": floats(300), "intercepts": floats(10)},
        2,
    ),
    classical("LinearRegressor", lambda: {"coefficients": floats(30), "intercepts": floats(1)}),
    classical(
        "SVMRegressor",
        lambda: {
            "kernel_type": "RBF",
            "kernel_params": [0.01, 0.0, 3.0],
            "n_supports": 200,
            "support_vectors": floats(6000),
            "coefficients": floats(200),
            "rho": [0.5],
        },
    ),
    classical("Scaler", lambda: {"offset": floats(30), "scale": floats(30)}),
    classical("Normalizer", lambda: {"norm": "L2"}),
    classical("Binarizer", dict),
    classical("Imputer", lambda: {"imputed_value_floats": uniform(30)}),
    Case(
        "OneHotEncoder",
        "ai.onnx.ml.OneHotEncoder",
        lambda n: [integers(50, n * 4000)],
        None,
        1,
        lambda: {"cats_int64s": range(50)},
    ),
    Case(
        "LabelEncoder",
        "ai.onnx.ml.LabelEncoder",
        lambda n: [integers(10**6, n * 1000)],
        None,
        attributes=lambda: {"keys_int64s": generator().permutation(10**6)[:50_000], "values_int64s": range(50_000)},
    ),
    Case(
        "TfIdfVectorizer",
        'TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=1, max_skip_count=0, ngram_counts=[0]>',
        lambda n: [integers(2000, n * 20, 200)],
        None,
        attributes=lambda: {"pool_int64s": range(2000), "ngram_indexes": range(2000)},
    ),
    Case("StringConcat", "StringConcat", lambda n: [words(n * 1000), words(n * 1000)], None),
    Case("StringSplit", "StringSplit", lambda n: [words(n * 1000)], None, 2),
    Case("RegexFullMatch", 'RegexFullMatch<pattern="Word [1-4]+">', lambda n: [words(n * 1000)], None),
]
