"""Layers between QuantizeLinear and DequantizeLinear nodes, and weights that are quantized alone."""

import ml_dtypes
import numpy as np

from differential.builder import F32, I8, U8, require
from differential.extents import count, is_fixed, most
from differential.products import MAX_MULTIPLICATIONS, epilogue, image, matmul, window

NARROW = tuple(map(np.dtype, (ml_dtypes.int4, ml_dtypes.uint4)))


def grid(g):
    dtype = g.choice(I8, U8)
    zero_point = g.constant(g.choice(np.iinfo(dtype).min, 0, g.between(0, 127)), dtype)
    return g.constant(g.choice(1 / 32, 0.0173, 0.041), F32), zero_point if g.chance(0.9) else g.input((), dtype)


def rounded(g, x, parameters=None):
    scale, zero_point = parameters or grid(g)
    levels = g.node("QuantizeLinear", [x, scale, zero_point], dtype=zero_point.dtype, shared=g.chance(0.2))
    return g.node("DequantizeLinear", [levels, scale, zero_point], dtype=F32)


def filters(g, shape, axis):
    """With a scale for each position along `axis`, or one in all."""
    require(is_fixed(*shape))
    dtype, each = g.choice(I8, I8, U8), (shape[axis],) if g.chance(0.7) else ()
    depth = max(count(shape) // max(shape[axis], 1), 1)
    scale = g.constant(g.numbers.uniform(0.5, 1.5, each) / 70 / depth**0.5, F32)
    middle = 128 * (dtype == U8) + (g.numbers.integers(-9, 9, each) if g.chance(0.4) else np.zeros(each))
    levels = g.constant(g.draw(shape, dtype), dtype)
    return g.node("DequantizeLinear", [levels, scale, g.constant(middle, dtype)], dtype=F32, axis=axis, shared=False)


def width_for(g, depth):
    """Mostly enough that the weights are not folded into floats."""
    require(is_fixed(depth) and depth > 0)
    return max(g.size(), 1100 // depth + g.between(1, 9)) if g.chance(0.8) else g.size()


def quantized_dense(g):
    x = g.cast(g.tensor(1), F32)
    x = rounded(g, x) if g.chance(0.7) else x
    w = filters(g, (x.shape[-1], width_for(g, x.shape[-1])), 0 if g.misses() else 1)
    y = epilogue(g, matmul(g, x, w), -1)
    return rounded(g, y) if g.chance(0.5) else y


def quantized_convolution(g):
    x = rounded(g, g.cast(image(g), F32))
    attributes, picture = window(g, x)
    taps = attributes["kernel_shape"]
    groups = x.shape[1] if g.chance(0.15) else 1
    columns = groups if groups > 1 else width_for(g, x.shape[1] * count(taps))
    shape = (x.shape[0], columns, *picture)
    w = filters(g, (columns, x.shape[1] // groups, *taps), 0)
    require(most(count(shape) * count(w.shape[1:])) < MAX_MULTIPLICATIONS)
    y = epilogue(g, g.node("Conv", [x, w], shape, group=groups, **attributes), 1)
    return rounded(g, y) if g.chance(0.5) else y


def requantized(g):
    """Work between two roundings, which moves to the bytes if their grids are the same."""
    parameters = grid(g)
    x = rounded(g, g.cast(image(g), F32), parameters)
    for _ in range(g.between(1, 3)):
        match g.between(0, 3):
            case 0:
                x = g.node("MaxPool", [x], kernel_shape=[3] * (x.rank - 2), pads=[1] * 2 * (x.rank - 2))
            case 1:
                x = g.node("Concat", [x, g.map("Neg", x)], (x.shape[0], 2 * x.shape[1], *x.shape[2:]), axis=1)
            case 2:
                x = g.transpose(x, [0, 1, *g.shuffled(range(2, x.rank))])
            case _:
                x = g.map("Relu", x)
    return rounded(g, x, parameters if g.chance(0.7) else None)


def blocked_dense(g):
    require(g.opset >= 21)
    x = g.cast(g.tensor(1), F32)
    shape, block, dtype = (x.shape[-1], width_for(g, x.shape[-1])), g.choice(2, 3, 16, 32), g.choice(I8, *NARROW)
    blocks = (-(-shape[0] // block), shape[1])
    levels, zero_point = (g.constant(g.numbers.integers(0, 8, sizes), dtype) for sizes in (shape, blocks))
    operands = [levels, g.constant(g.draw(blocks, F32, 0.1), F32), zero_point if g.chance(0.6) else None]
    w = g.node("DequantizeLinear", operands, dtype=F32, axis=0, block_size=block, shared=False)
    return epilogue(g, matmul(g, x, w), -1)


STEPS = {quantized_dense: 1.5, quantized_convolution: 1.5, requantized: 1, blocked_dense: 1.5}
