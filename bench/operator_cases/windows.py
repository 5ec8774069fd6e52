"""Convolutions, pools, resizing and sampling, and detectors' tails."""

import numpy as np
import torch
from torch.nn import functional as F
from torchvision import ops

from .case import (
    IMAGE_SIDES,
    Case,
    Input,
    Weight,
    byte_weights,
    floats,
    image,
    integers,
    ints,
    on_images,
    scalar,
    uniform,
    weights,
)

POOL = "<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>"
ALL_CHANNELS = (1, 3, 256)


def resize(name: str, attributes: str, factor: float, mode: str, antialias: bool = False) -> list[Case]:
    return on_images(
        f"Resize {name}",
        f"Resize<{attributes}>",
        lambda x, _: F.interpolate(x, scale_factor=factor, mode=mode, antialias=antialias),
        lambda _: [None, Weight(np.float32([1, 1, factor, factor]))],
    )


def grid_samples(mode: str, torch_mode: str, channels: int) -> Case:
    side = IMAGE_SIDES[channels]
    return Case(
        f"GridSample {mode} c={channels}",
        f'GridSample<mode="{mode}">',
        lambda n: [image(n, channels), uniform(n, side, side, 2, low=-1.05, high=1.05)],
        lambda x, grid: F.grid_sample(x, grid, torch_mode, align_corners=False),
    )


def boxes(*shape: int, side: int, largest: int) -> np.ndarray:
    corners = uniform(*shape, 2, high=side - largest / 2)
    return np.concatenate([corners, corners + uniform(*shape, 2, low=4, high=largest)], -1)


def regions(scale: int, channels: int) -> list[Input]:
    return [floats(1, channels, 100, 168), boxes(scale * 25, side=100, largest=60), integers(1, scale * 25)]


def yolo_candidates(images: int) -> list[Input]:
    """200 of an image's scores pass."""
    scores = uniform(images, 80, 8400, high=0.25 / (1 - 200 / (80 * 8400)))
    return [boxes(images, 8400, side=640, largest=200), scores, scalar(100), scalar(0.45), scalar(0.25)]


def suppress(corners: torch.Tensor, scores: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
    picture, kind, box = (scores > 0.25).nonzero().T
    return ops.batched_nms(corners[picture, box], scores[picture, kind, box], picture * scores.shape[1] + kind, 0.45)  # type: ignore[no-any-return]


def deformable(channels: int, side: int) -> Case:
    return Case(
        f"DeformConv c={channels}",
        "DeformConv<pads=[1,1,1,1]>",
        lambda n: [floats(n, channels, side, side), weights(channels, channels, 3, 3), floats(n, 18, side, side)],
        lambda x, w, offsets: ops.deform_conv2d(x, offsets, w, padding=1),
    )


def unpool_inputs(scale: int) -> list[Input]:
    corners = np.arange(scale * 64 * 56 * 56).reshape(scale, 64, 56, 56)[..., ::2, ::2]
    return [floats(*corners.shape), corners + integers(2, *corners.shape)]


def convolution(name: str, shape: list[int], filters: list[int], stride: int = 1, groups: int = 1) -> Case:
    axes, pad = len(shape) - 1, filters[-1] // 2
    function = getattr(F, f"conv{axes}d")
    return Case(
        f"Conv {name}",
        f"Conv<group={groups}, strides={[stride] * axes}, pads={[pad] * 2 * axes}>",
        lambda n: [floats(n, *shape), weights(*filters), weights(filters[0])],
        lambda *operands: function(*operands, stride, pad, 1, groups),
    )


def transposed(name: str, shape: list[int], filters: list[int], stride: int, pad: int, groups: int = 1) -> Case:
    axes = len(shape) - 1
    function = getattr(F, f"conv_transpose{axes}d")
    return Case(
        f"ConvTranspose {name}",
        f"ConvTranspose<group={groups}, strides={[stride] * axes}, pads={[pad] * 2 * axes}>",
        lambda n: [floats(n, *shape), weights(*filters)],
        lambda x, w: function(x, w, None, stride, pad, 0, groups),
    )


LEVELS = [scalar(0.02), scalar(3, np.uint8)]
BYTE_FILTERS = byte_weights(64, 64, 3, 3)

CASES = [
    convolution("first", [3, 224, 224], [32, 3, 3, 3], 2),
    convolution("3x3", [64, 56, 56], [64, 64, 3, 3]),
    convolution("1x1", [512, 14, 14], [512, 512, 1, 1]),
    convolution("blur", [3, 224, 224], [3, 1, 7, 7], groups=3),
    convolution("one channel", [1, 448, 448], [1, 1, 5, 5]),
    convolution("depthwise", [256, 28, 28], [256, 1, 3, 3], groups=256),
    convolution("depthwise times two", [64, 56, 56], [128, 1, 3, 3], groups=64),
    convolution("grouped", [256, 28, 28], [256, 8, 3, 3], groups=32),
    convolution("1-D", [80, 1000], [128, 80, 5]),
    convolution("1-D first", [1, 16_000], [64, 1, 10], 5),
    convolution("3-D", [32, 8, 28, 28], [32, 32, 3, 3, 3]),
    convolution("3-D first", [1, 32, 48, 48], [16, 1, 3, 3, 3]),
    transposed("2x2", [128, 28, 28], [128, 64, 2, 2], 2, 0),
    transposed("3x3", [64, 28, 28], [64, 64, 3, 3], 2, 1),
    transposed("last", [32, 64, 64], [32, 3, 4, 4], 2, 1),
    transposed("depthwise", [64, 28, 28], [64, 1, 4, 4], 2, 1, 64),
    transposed("1-D", [128, 200], [128, 64, 16], 8, 4),
    transposed("3-D", [32, 8, 16, 16], [32, 16, 2, 2, 2], 2, 0),
    Case("ConvInteger", "ConvInteger", lambda n: [integers(99, n, 64, 56, 56, dtype=np.uint8), BYTE_FILTERS], None),
    Case(
        "QLinearConv",
        "QLinearConv",
        lambda n: [
            integers(9, n, 64, 56, 56, dtype=np.uint8),
            *LEVELS,
            BYTE_FILTERS,
            scalar(0.03),
            scalar(0, np.int8),
            *LEVELS,
        ],
        None,
    ),
    deformable(16, 64),
    deformable(256, 20),
    *on_images("MaxPool", f"MaxPool{POOL}", lambda x: F.max_pool2d(x, 3, 2, 1), channels=ALL_CHANNELS),
    *on_images(
        "MaxPool 9x9",
        "MaxPool<kernel_shape=[9,9], pads=[4,4,4,4]>",
        lambda x: F.max_pool2d(x, 9, 1, 4),
        channels=(1, 256),
    ),
    *on_images("MaxPool with indices", f"MaxPool{POOL}", lambda x: F.max_pool2d_with_indices(x, 3, 2, 1), outputs=2),
    *on_images(
        "AveragePool", f"AveragePool{POOL}", lambda x: F.avg_pool2d(x, 3, 2, 1, False, False), channels=ALL_CHANNELS
    ),
    *on_images("LpPool", "LpPool<kernel_shape=[2,2], strides=[2,2]>", lambda x: F.lp_pool2d(x, 2, 2)),
    Case(
        "MaxPool 1-D",
        "MaxPool<kernel_shape=[3], strides=[3]>",
        lambda n: [floats(n, 64, 3000)],
        lambda x: F.max_pool1d(x, 3),
    ),
    Case(
        "AveragePool 3-D",
        "AveragePool<kernel_shape=[2,2,2], strides=[2,2,2]>",
        lambda n: [floats(n, 16, 16, 28, 28)],
        lambda x: F.avg_pool3d(x, 2),
    ),
    Case(
        "MaxUnpool",
        "MaxUnpool<kernel_shape=[2,2], strides=[2,2]>",
        unpool_inputs,
        lambda x, i: F.max_unpool2d(x, i % 3136, 2),
    ),
    Case(
        "Col2Im",
        "Col2Im<pads=[1,1,1,1]>",
        lambda n: [floats(n, 16 * 9, 40 * 40), ints(40, 40), ints(3, 3)],
        lambda x, *_: F.fold(x, 40, 3, padding=1),
    ),
    *resize("nearest", 'mode="nearest"', 2, "nearest"),
    *resize("linear", 'mode="linear"', 2, "bilinear"),
    *resize("linear down", 'mode="linear"', 0.75, "bilinear"),
    *resize("cubic", 'mode="cubic"', 1.5, "bicubic"),
    *resize("antialiased", 'mode="linear", antialias=1, exclude_outside=1', 0.25, "bilinear", True),
    *(
        grid_samples(*modes, c)
        for modes in [("linear", "bilinear"), ("nearest", "nearest"), ("cubic", "bicubic")]
        for c in (3, 256)
    ),
    Case(
        "GridSample 3-D",
        "GridSample",
        lambda n: [floats(n, 4, 32, 32, 32), uniform(n, 32, 32, 32, 3, low=-1)],
        lambda x, grid: F.grid_sample(x, grid, align_corners=False),
    ),
    Case(
        "AffineGrid",
        "AffineGrid",
        lambda n: [floats(n, 2, 3), ints(n, 3, 320, 320)],
        lambda theta, _: F.affine_grid(theta, [len(theta), 3, 320, 320], False),
    ),
    Case(
        "RoiAlign c=256",
        "RoiAlign<output_height=7, output_width=7>",
        lambda n: regions(n, 256),
        lambda x, corners, _: ops.roi_align(x, [corners], 7, aligned=True),
    ),
    Case(
        "RoiAlign c=1",
        "RoiAlign<output_height=28, output_width=28, sampling_ratio=2>",
        lambda n: regions(n, 1),
        lambda x, corners, _: ops.roi_align(x, [corners], 28, 1, 2, True),
    ),
    Case(
        "MaxRoiPool",
        "MaxRoiPool<pooled_shape=[7,7]>",
        lambda n: [floats(1, 256, 50, 84), np.pad(boxes(n * 25, side=50, largest=30), [(0, 0), (1, 0)])],
        lambda x, corners: ops.roi_pool(x, corners, 7),
        opset=21,
    ),
    Case("NonMaxSuppression of YOLO", "NonMaxSuppression", yolo_candidates, suppress, is_compared=False),
    Case(
        "NonMaxSuppression of proposals",
        "NonMaxSuppression",
        lambda n: [boxes(n, 2000, side=800, largest=300), uniform(n, 1, 2000), scalar(2000), scalar(0.7)],
        lambda corners, scores, *_: [ops.nms(*each, 0.7) for each in zip(corners, scores[:, 0], strict=True)],
        is_compared=False,
    ),
]
