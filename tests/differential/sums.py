"""Sums that a right engine gets exactly, and sums that are too long for half precision to hold."""

import numpy as np

from differential.builder import BOOL, F32, I32, I64, require
from differential.products import linear


def decision_on(g, counts):
    """Something that the last bit of a count would change."""
    match g.between(0, 4):
        case 0:
            return g.map(g.choice("Floor", "Ceil", "Sign"), counts)
        case 1:
            return g.cast(counts, g.choice(I32, I64, BOOL))
        case 2:
            shape = (counts.shape[0], 1, *counts.shape[2:])
            return g.node(g.choice("ArgMax", "ArgMin"), [counts], shape, I64, axis=1)
        case 3:
            return g.map("Equal", counts, g.reduce("ReduceMax", counts, [1]), dtype=BOOL)
    return g.map(g.choice("Equal", "Greater", "LessOrEqual"), counts, g.choice(0, 1, 3), dtype=BOOL)


def counting_convolution(g):
    """Of whole numbers, with enough channels and pixels for Winograd's method."""
    require(g.float == F32)
    channels, columns = (g.choice(24, 25, 32, 40) if g.is_large else g.choice(24, 25) for _ in range(2))
    picture = [g.extent(lambda: g.between(11, 17), low=3) for _ in range(2)]
    share = g.choice(0.01, 0.1, 0.5)
    x = g.input((1, channels, *picture), F32, lambda sizes, _: g.numbers.random(sizes) < share)
    low, high = g.choice((1, 1), (0, 1), (-1, 1), (-3, 3))

    def draw(sizes, _=None):
        return g.numbers.integers(low, high, sizes, endpoint=True)

    shape = (columns, channels, 3, 3)
    w = g.constant(draw(shape), F32) if g.chance(0.8) else g.input(shape, F32, draw)
    bias = g.constant(draw(columns), F32) if g.chance(0.3) else None
    return decision_on(g, g.node("Conv", [x, w, bias], (1, columns, *picture), shared=False, pads=[1] * 4))


def long_sum(g):
    """Pools features under a mask, over so many rows that the sum is beyond float16, and then normalizes it."""
    require(g.float == F32)
    g.precisions = ["fp16", "fp16", "fp16", "fp32"]
    rows = g.extent(lambda: g.between(4000, 30_000) if g.is_large else g.between(1700, 2000), low=1)
    columns, masks = g.between(3, 4), g.between(1, 4)
    visible = list(g.values)
    x = g.input((rows, 4), F32)
    features = g.map("Relu", linear(g, x, columns) + g.constant(np.linspace(20, 60, columns), F32))
    if g.chance(0.3):
        mask = g.input((masks, rows), F32, lambda sizes, _: g.numbers.random(sizes) < 0.9)
    else:
        mask = g.transpose(g.map("Sigmoid", linear(g, x, masks) + 3), [1, 0])
    total = g.node("MatMul", [mask, features], (masks, columns))
    if g.opset >= 17 and g.chance(0.7):
        y = g.node("LayerNormalization", [total, g.weights((columns,), F32)])
    else:
        y = total / g.reduce("ReduceMax", total, [1])
    # Another step might round the total, as a model may, and overflow.
    g.values = [*visible, y]
    return y


STEPS = {counting_convolution: 2, long_sum: 1.5}
