"""Matrix products, convolutions, pools and resizing, with the neighbours that passes fold into them."""

import math

import numpy as np

from differential.arithmetic import function_of
from differential.builder import F32, F64, I8, I32, U8, require
from differential.extents import broadcast, count, each, is_fixed, least, most, replaced
from differential.indexing import padded, slice_of, sliced

MAX_MULTIPLICATIONS = 20_000_000


def matmul(g, a, b):
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ()))
    require(most(count(shape) * a.shape[-1]) < MAX_MULTIPLICATIONS)
    return g.node("MatMul", [a, b], shape)


def filters(g, shape, dtype, depth):
    return g.weights(shape, dtype, 1 / math.sqrt(max(most(depth), 1)))


def linear(g, x, columns):
    depth = x.shape[-1]
    if x.rank == 2 and g.chance(0.4):
        bias = g.weights(g.choice((columns,), (1, columns), (), (x.shape[0], 1)), x.dtype) if g.chance(0.8) else None
        flipped = g.between(0, 1)
        w = filters(g, (columns, depth) if flipped else (depth, columns), x.dtype, depth)
        alpha, beta = (g.choice(1.0, 1.0, 0.5, -1.5) for _ in range(2))
        return g.node("Gemm", [x, w, bias], (x.shape[0], columns), transB=flipped, alpha=alpha, beta=beta)
    y = matmul(g, x, filters(g, (depth, columns), x.dtype, depth))
    return y + g.weights((columns,), x.dtype) if g.chance(0.7) else y


def per_channel(g, x, axis, scale=1.0, mean=0.0):
    axis = (g.axis(x) if g.misses() else axis) % x.rank
    return g.weights((x.shape[axis], *[1] * (x.rank - axis - 1)), x.dtype, scale, mean)


def batch_norm(g, x):
    channels = x.shape[1:2]
    require(x.rank > 1 and is_fixed(*channels))
    variance = g.constant(g.numbers.uniform(0.2, 2, channels), x.dtype)
    parameters = [g.weights(channels, x.dtype) for _ in range(3)]
    return g.node("BatchNormalization", [x, *parameters, variance], epsilon=g.choice(1e-5, 1e-3, 0.1))


def epilogue(g, y, channel_axis):
    """Scales, biases, residuals and activations, in any order."""
    for _ in range(g.between(0, 4) if y.rank else 0):
        match g.between(0, 8):
            case 0:
                y = y * per_channel(g, y, channel_axis)
            case 1:
                y = g.map(g.choice("Add", "Sub"), *g.shuffled([y, per_channel(g, y, channel_axis)]))
            case 2 if y.rank > 1 and is_fixed(y.shape[1]):
                y = batch_norm(g, y)
            case 3:
                twins = [x for x in g.values if (x.shape, x.dtype) == (y.shape, y.dtype) and x is not y]
                y = y + (g.choice(*twins) if twins else g.input(y.shape, y.dtype))
            case 4:
                y = y * g.map("Sigmoid", y)
            case 5:
                y = g.node("PRelu", [y, per_channel(g, y, channel_axis, 0.3)])
            case 6:
                y = g.map("Relu", y)
            case 7:
                y = y * g.choice(0.125, -3, 0, 1e-3)
            case _:
                y = function_of(g, y)
    return y


def dense(g):
    return epilogue(g, linear(g, g.floats(1), g.size()), -1)


def general_product(g):
    """Of two activations, with vectors, broadcast batches and transposed or strided operands."""
    a = g.floats(1) if g.chance(0.85) else g.cast(g.tensor(1), I32)
    depth = a.shape[-1]
    batch = [g.choice(extent, 1) for extent in a.shape[g.between(0, 1) : -2]]
    match g.between(0, 4):
        case 0 if a.rank > 1:
            b = g.transpose(a, [*range(a.rank - 2), a.rank - 1, a.rank - 2])
        case 1:
            b = filters(g, (depth,), a.dtype, depth)
        case 2 if a.rank > 1:
            return matmul(g, filters(g, (*batch, g.extent(), a.shape[-2]), a.dtype, a.shape[-2]), a)
        case 3 if a.rank == 3:
            b = filters(g, (g.extent(), a.shape[0], depth), a.dtype, depth)
            return g.node("Einsum", [a, b], (a.shape[1], a.shape[0], b.shape[0]), equation="bik,jbk->ibj")
        case _:
            b = filters(g, (*batch, depth, g.extent()), a.dtype, depth)
            b = sliced(g, b, (-1, g.between(0, 1), 99, g.between(1, 2))) if g.chance(0.3) else b
    y = matmul(g, a, b)
    return y if y.dtype == I32 else epilogue(g, y, -1)


def integer_product(g):
    a = g.cast(g.tensor(2), U8)
    # onnxruntime's products of uint8 and int8 saturate on some processors.
    b = g.weights((a.shape[-1], g.size()), U8)
    if g.chance(0.3):
        a, b = g.cast(a, I8), g.weights(b.shape, I8)
    zero_points = [g.weights((), x.dtype) if g.chance(0.7) else None for x in (a, b)]
    return g.node("MatMulInteger", [a, b, *zero_points], (*a.shape[:-1], b.shape[1]), I32)


def sibling_products(g):
    x = g.floats(2)
    results = []
    for _ in range(g.between(2, 4)):
        y = linear(g, x, g.size() if g.misses() else g.choice(8, 16, 24))
        results.append(g.transpose(y, g.shuffled(range(y.rank))) if g.chance(0.5) else slice_of(g, y))
    return results


def image(g, rank=None):
    """A channels-first tensor, with a fixed number of channels and no empty picture."""
    rank = rank or g.choice(4, 4, 4, 4, 4, 3, 5)
    x = g.pick(lambda x: x.rank == rank and is_fixed(x.shape[1]) and min(map(least, x.shape[1:])) > 0)
    if x is None or g.chance(0.1):
        side = {3: 40, 4: 26 if g.is_large else 12, 5: 5}[rank]
        picture = [g.extent(lambda: g.between(1, side), low=1) for _ in range(rank - 2)]
        x = g.input((g.extent(lambda: g.between(1, 3)), g.size(), *picture))
    # onnxruntime has no convolution or pool in float64.
    return g.cast(x, F32) if x.dtype.kind != "f" or (x.dtype == F64 and g.chance(0.8)) else x


def window(g, x, may_dilate=True):
    """Attributes for a sliding window, and the extents that it gives."""
    picture = x.shape[2:]
    if g.chance(0.45):
        size, stride = g.choice((3, 1), (3, 1), (3, 1), (1, 1), (1, 1), (3, 2), (5, 1), (7, 2), (2, 2), (1, 2))
        sizes, strides, dilations = ([number] * len(picture) for number in (size, stride, 1))
        pads = [(size - 1) // 2] * 2 * len(picture)
    else:
        sizes, strides = ([g.choice(1, 1, 2, 3, 3, 4) for _ in picture] for _ in range(2))
        dilations = [g.choice(1, 1, 2) if may_dilate else 1 for _ in picture]
        pads = [g.between(0, size - 1) for size in sizes * 2]
    attributes = {"kernel_shape": sizes, "strides": strides}
    if max(dilations) == 1 and g.chance(0.15) and all(np.greater_equal(sizes, strides)):
        attributes["auto_pad"] = g.choice("SAME_UPPER", "SAME_LOWER")
        return attributes, [(extent + (stride - 1)) // stride for extent, stride in zip(picture, strides, strict=True)]
    extents = []
    for i, extent in enumerate(picture):
        room = extent + (pads[i] + pads[i + len(picture)] - (sizes[i] - 1) * dilations[i] - 1)
        require(least(room) >= 0)
        extents.append(room // strides[i] + 1)
    return {**attributes, "pads": pads, "dilations": dilations if may_dilate else None}, extents


def grouping(g, channels):
    """The number of groups and of filters."""
    groups = g.choice(1, 1, 1, 1, channels, g.choice(*[k for k in range(1, channels + 1) if channels % k == 0]))
    return groups, g.choice(g.size(), g.size(), channels) if groups == 1 else groups * g.choice(1, 1, 1, 2, 3)


def convolve(g, x):
    attributes, extents = window(g, x)
    groups, channels = grouping(g, x.shape[1])
    kernel = (x.shape[1] // groups, *attributes["kernel_shape"])
    shape = (x.shape[0], channels, *extents)
    require(most(count(shape) * count(kernel)) < MAX_MULTIPLICATIONS)
    bias = g.weights((channels,), x.dtype) if g.chance(0.7) else None
    w = filters(g, (channels, *kernel), x.dtype, count(kernel))
    y = g.node("Conv", [x, w, bias], shape, group=groups, **attributes)
    if g.chance(0.1):  # Shared weights must not take in what follows one of their users.
        return epilogue(g, y, 1) + epilogue(g, g.node("Conv", [-1 - x, w], shape, group=groups, **attributes), 1)
    return epilogue(g, y, 1)


def convolution(g):
    return convolve(g, image(g))


def padded_convolution(g):
    x = image(g)
    before, after = ([int(g.misses()), int(g.misses()), *(g.between(0, 2) for _ in x.shape[2:])] for _ in range(2))
    return convolve(
        g, padded(g, x, before, after, "edge" if g.misses() and not x.may_be_empty else "constant", g.misses())
    )


def wide_convolution(g):
    """With enough channels and pixels for Winograd's method, and for several tiles and threads."""
    require(g.is_large)
    channels, columns = (g.choice(24, 31, 32, 40, 64, 65) for _ in range(2))
    x = g.input((g.between(1, 2), channels, *(g.extent(lambda: g.between(9, 24), low=3) for _ in range(2))))
    pads = [g.choice(1, 1, 1, 0, 2) for _ in range(4)]
    shape = (x.shape[0], columns, *(x.shape[2 + i] + (pads[i] + pads[2 + i] - 2) for i in range(2)))
    w = filters(g, (columns, channels, 3, 3), x.dtype, channels * 9)
    return epilogue(g, g.node("Conv", [x, w], shape, pads=pads), 1)


def sequence_first_dense(g):
    """With batch and sequence exchanged before it, and perhaps after."""
    order = g.shuffled(range(3)) if g.misses() else [1, 0, 2]
    y = linear(g, g.transpose(g.floats(3, 3), order), g.size())
    return g.transpose(y, order) if g.chance(0.6) else y


def transposed_convolution(g):
    x = image(g)
    picture = x.shape[2:]
    sizes, strides, dilations = (
        [g.choice(*options) for _ in picture] for options in ((1, 2, 3, 4), (1, 2, 2, 3), (1, 1, 1, 2))
    )
    if g.chance(0.4):
        sizes, strides, dilations = ([number] * len(picture) for number in (g.choice(2, 3, 4), 2, 1))
    pads = [g.between(0, size // 2) for size in sizes * 2]
    extra = [g.between(0, stride - 1) for stride in strides]
    extents = [
        (extent - 1) * strides[i] + ((sizes[i] - 1) * dilations[i] + 1 + extra[i] - pads[i] - pads[i + len(picture)])
        for i, extent in enumerate(picture)
    ]
    require(min(map(least, extents)) > 0)
    groups, channels = grouping(g, x.shape[1])
    w = filters(g, (x.shape[1], channels // groups, *sizes), x.dtype, x.shape[1] // groups)
    bias = g.weights((channels,), x.dtype) if g.chance(0.7) else None
    attributes = {"strides": strides, "dilations": dilations, "pads": pads, "output_padding": extra, "group": groups}
    return epilogue(g, g.node("ConvTranspose", [x, w, bias], (x.shape[0], channels, *extents), **attributes), 1)


def pooling(g):
    x = image(g)
    if g.chance(0.3):
        y = g.node(g.choice("GlobalAveragePool", "GlobalMaxPool"), [x], (*x.shape[:2], *[1] * (x.rank - 2)))
        return x * g.map("Sigmoid", y) if g.chance(0.4) else y
    attributes, extents = window(g, x, may_dilate=False)
    if "pads" in attributes and max(attributes["pads"]) == 0 and g.chance(0.5):
        # A last window that would start past the input is dropped.
        sizes, strides = attributes["kernel_shape"], attributes["strides"]
        extents = [
            each(lambda size, k=k, s=s: min(-((k - size) // s) + 1, -(-size // s)), extent)
            for extent, k, s in zip(x.shape[2:], sizes, strides, strict=True)
        ]
        require(all(np.greater_equal(sizes, strides)))
        attributes["ceil_mode"] = 1
    if g.chance(0.5):
        return g.node("MaxPool", [x], (*x.shape[:2], *extents), **attributes)
    return g.node("AveragePool", [x], (*x.shape[:2], *extents), count_include_pad=g.between(0, 1), **attributes)


def resized(g, x, factors, mode, coordinates):
    shape = (
        *x.shape[:2],
        *(each(lambda size, k=k: int(size * k), e) for e, k in zip(x.shape[2:], factors, strict=True)),
    )
    require(min(map(least, shape)) > 0)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode == "nearest":
        attributes["nearest_mode"] = g.choice("floor", "floor", "round_prefer_floor")
    if g.chance(0.6) or not all(factor in (1, 2, 3) for factor in factors):
        return g.node("Resize", [x, None, g.constant([1, 1, *factors], F32)], shape, **attributes)
    sizes = (*x.shape[:2], *(extent * factor for extent, factor in zip(x.shape[2:], factors, strict=True)))
    return g.node("Resize", [x, None, None, g.extents(sizes)], shape, **attributes)


def resizing(g):
    x = image(g, 4)
    mode = g.choice("nearest", "linear", "linear", "cubic")
    # A nearest pixel is ambiguous where a coordinate is a tie that float32 cannot hold.
    factors = [g.choice(1, 2, 2, 0.5, *([] if mode == "nearest" else [3, 1.5, 0.75])) for _ in range(2)]
    coordinates = g.choice("asymmetric", "half_pixel", "pytorch_half_pixel", *["align_corners"] * (mode != "nearest"))
    return resized(g, x, factors, mode, coordinates)


def upsampled_convolution(g):
    x = image(g, 4)
    factors = [g.choice(1, 4) if g.misses() else 2 for _ in range(2)]
    y = resized(g, x, factors, "linear" if g.misses() else "nearest", g.choice("asymmetric", "half_pixel"))
    if g.chance(0.3):
        skip = g.input(replaced(y.shape, 1, g.size()), y.dtype)
        y = g.node("Concat", g.shuffled([y, skip]), replaced(y.shape, 1, y.shape[1] + skip.shape[1]), axis=1)
    return convolve(g, y)


def classifier(g):
    """A flatten between a convolution and a product hides a transpose."""
    x = convolution(g)
    axis = g.between(0, x.rank) if g.misses() else 1
    return linear(g, g.node("Flatten", [x], (count(x.shape[:axis]), count(x.shape[axis:])), axis=axis), g.size())


STEPS = {
    dense: 5,
    general_product: 4,
    integer_product: 0.7,
    sibling_products: 2,
    convolution: 8,
    padded_convolution: 1.5,
    wide_convolution: 8,
    sequence_first_dense: 1,
    transposed_convolution: 2,
    pooling: 3,
    resizing: 1.5,
    upsampled_convolution: 1.5,
    classifier: 1,
}
