"""Reductions, scans, sorts and norms."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F

from .case import Case, Weight, floats, integers, ints, on_images, on_rows, scalar, uniform, weights

REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, axes: torch.linalg.vector_norm(x, 1, axes),
    "ReduceL2": lambda x, axes: torch.linalg.vector_norm(x, 2, axes),
    "ReduceLogSumExp": torch.logsumexp,
    "ReduceMax": torch.amax,
    "ReduceMean": torch.mean,
    "ReduceMin": torch.amin,
    "ReduceProd": torch.prod,
    "ReduceSum": torch.sum,
    "ReduceSumSquare": lambda x, axes: x.square().sum(axes),
}


def reductions(op: str, function: Callable[..., Any]) -> list[Case]:
    compared = op != "ReduceProd"
    return [
        *on_rows(op, op, lambda x, _: function(x, 1), ints(1), is_compared=compared),
        *on_images(f"{op} of channels", op, lambda x, _: function(x, 1), lambda _: [ints(1)], is_compared=compared),
    ]


def gains(channels: int) -> list[Weight]:
    return [weights(channels), weights(channels)]


def layer_norms(width: int) -> list[Case]:
    rows = 200_000 // width
    return [
        Case(
            f"LayerNormalization rows={width}",
            "LayerNormalization",
            lambda n: [floats(n * rows, width), *gains(width)],
            lambda x, *terms: F.layer_norm(x, [width], *terms),
        ),
        Case(
            f"RMSNormalization rows={width}",
            "RMSNormalization",
            lambda n: [floats(n * rows, width), weights(width)],
            lambda x, gain: F.rms_norm(x, [width], gain, 1e-5),
        ),
    ]


CASES = [
    *(case for entry in REDUCTIONS.items() for case in reductions(*entry)),
    *on_rows("ReduceSum down", "ReduceSum", lambda x, _: x.sum(0), ints(0)),
    *on_rows("ReduceMax down", "ReduceMax", lambda x, _: x.amax(0), ints(0)),
    Case("ReduceSum of all", "ReduceSum", lambda n: [uniform(n * 200_000)], torch.sum),
    Case("ReduceLogSum", "ReduceLogSum", lambda n: [uniform(n * 200, 1000), ints(1)], lambda x, _: x.sum(1).log()),
    *on_rows("ArgMax", "ArgMax<axis=1>", lambda x: x.argmax(1)),
    *on_images("ArgMin of channels", "ArgMin<axis=1>", lambda x: x.argmin(1)),
    *on_rows("Hardmax", "Hardmax", lambda x: F.one_hot(x.argmax(1), x.shape[1]).float()),
    *on_rows("Softmax", "Softmax", lambda x: x.softmax(1)),
    *on_rows("LogSoftmax", "LogSoftmax", lambda x: x.log_softmax(1)),
    *on_images("Softmax of channels", "Softmax<axis=1>", lambda x: x.softmax(1)),
    *on_rows("CumSum", "CumSum", lambda x, _: x.cumsum(1), scalar(1)),
    *on_rows("CumSum down", "CumSum", lambda x, _: x.cumsum(0), scalar(0)),
    *on_rows("TopK 3", "TopK", lambda x, _: x.topk(3), ints(3), outputs=2),
    Case("TopK 1,000", "TopK", lambda n: [floats(n, 200_000), ints(1000)], lambda x, _: x.topk(1000), 2),
    Case("TopK of one line", "TopK", lambda n: [floats(n * 200_000), ints(300)], lambda x, _: x.topk(300), 2),
    Case("TopK of all", "TopK", lambda n: [floats(n * 20, 2000), ints(2000)], lambda x, _: x.sort(descending=True), 2),
    Case(
        "TopK of a whole line",
        "TopK",
        lambda n: [floats(n * 50_000), ints(n * 50_000)],
        lambda x, _: x.sort(descending=True),
        2,
    ),
    *on_rows("LpNormalization", "LpNormalization", F.normalize),
    *(case for width in (6, 768, 50_000) for case in layer_norms(width)),
    *on_images(
        "BatchNormalization",
        "BatchNormalization",
        lambda x, gain, bias, mean, variance: F.batch_norm(x, mean, variance, gain, bias),
        lambda c: [*gains(c), weights(c), Weight(uniform(c, low=1, high=2))],
    ),
    *on_images(
        "InstanceNormalization", "InstanceNormalization", lambda x, a, b: F.instance_norm(x, None, None, a, b), gains
    ),
    *on_images(
        "GroupNormalization",
        "GroupNormalization<num_groups=32>",
        lambda x, *terms: F.group_norm(x, 32, *terms),
        gains,
        [256],
    ),
    *on_images(
        "MeanVarianceNormalization", "MeanVarianceNormalization", lambda x: F.batch_norm(x, None, None, training=True)
    ),
    *on_images("LRN", "LRN<size=5>", lambda x: F.local_response_norm(x, 5)),
    *on_images("GlobalAveragePool", "GlobalAveragePool", lambda x: x.mean([2, 3])),
    *on_images("GlobalMaxPool", "GlobalMaxPool", lambda x: x.amax([2, 3])),
    *on_images("GlobalLpPool", "GlobalLpPool", lambda x: torch.linalg.vector_norm(x, 2, [2, 3]), opset=21),
    Case(
        "NegativeLogLikelihoodLoss",
        "NegativeLogLikelihoodLoss",
        lambda n: [uniform(n * 200, 1000), integers(1000, n * 200)],
        F.nll_loss,
    ),
    Case(
        "SoftmaxCrossEntropyLoss",
        "SoftmaxCrossEntropyLoss",
        lambda n: [floats(n * 200, 1000), integers(1000, n * 200)],
        F.cross_entropy,
    ),
]
