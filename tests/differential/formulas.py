"""Activations, norms and attention as exporters spell them, each either exact or a near miss."""

import math

import numpy as np

from differential.arithmetic import function_of, some_axes
from differential.builder import BOOL, F16, F32, F64, require
from differential.extents import count, is_fixed, least, replaced
from differential.indexing import sliced
from differential.products import convolution, epilogue, image, linear, matmul, per_channel


def same(g, x):
    """`x`, or in a near miss something else of its shape."""
    return function_of(g, x) if g.misses() else x


def product_of(g, *factors):
    """Associated in any way. At most one factor is a number."""
    first, *others = g.shuffled(factors)
    for factor in others:
        first = g.map("Mul", first, factor)
    return first


def gelu(g, x):
    match g.between(0, 4):
        case 0 if g.opset >= 20:
            return g.map("Gelu", x, approximate=g.choice("none", "tanh"))
        case 1:
            cube = g.map("Pow", x, 2 if g.misses() else 3) if g.chance(0.5) else x * x * same(g, x)
            curve = g.map("Tanh", (same(g, x) + cube * g.near(0.044715)) * g.near(math.sqrt(2 / math.pi)))
        case 2:
            curve = g.map(
                "Tanh", product_of(g, x, g.near(0.7978845608), product_of(g, x, same(g, x), 0.044715) + g.near(1))
            )
        case _:
            curve = g.map("Erf", x / g.near(math.sqrt(2)) if g.chance(0.5) else x * g.near(math.sqrt(0.5)))
    return product_of(g, same(g, x), g.near(0.5), curve + g.near(1))


def softmax(g, x, axis=None):
    axis = g.axis(x) if axis is None else axis
    is_logarithmic = g.misses() or g.chance(0.1)
    if x.may_be_empty or g.chance(0.6):
        return g.node("LogSoftmax" if is_logarithmic else "Softmax", [x], axis=axis)
    shifted = x - g.reduce("ReduceMax", x, some_axes(g, x) if g.misses() else [axis])
    weights = g.map("Exp", shifted)
    terms = g.expand(weights, replaced(x.shape, axis, 3)) if x.shape[axis] == 1 and g.misses() else weights
    total = g.reduce("ReduceMean" if g.misses() else "ReduceSum", terms, some_axes(g, x) if g.misses() else [axis])
    if is_logarithmic:
        return shifted - g.map("Log", total)
    return weights / total if g.chance(0.7) else weights * g.map("Reciprocal", total)


def mean(g, x, axes):
    axes = some_axes(g, x) if g.misses() else axes
    terms = count([x.shape[axis] for axis in axes])
    require(least(terms) > 0)
    if is_fixed(terms) and g.chance(0.25):
        return g.reduce("ReduceSum", x, axes) / (terms + g.misses())
    if g.misses() and len(axes) == 1 and len(set(x.shape)) == 1:  # It then broadcasts along another axis.
        return g.reduce("ReduceMean", x, axes, keep=False)
    return g.reduce("ReduceMean", x, axes)


def square(g, x):
    return g.map("Pow", x, 4 if g.misses() else 2) if g.chance(0.5) else x * x


def divided_by_deviation(g, x, variance):
    epsilon = g.choice(1e-5, 1e-3, 0.1)
    if g.misses():
        return x / (g.map("Sqrt", variance) + epsilon)
    guarded = variance + (g.map("Abs", per_channel(g, x, -1)) + epsilon if g.misses() else epsilon)
    match g.between(0, 3):
        case 0:
            return x * g.map("Pow", guarded, -1 if g.misses() else -0.5)
        case 1:
            return x * (
                g.map("Reciprocal", g.map("Sqrt", guarded)) if g.chance(0.5) else g.near(1) / g.map("Sqrt", guarded)
            )
        case 2:
            return x / g.map("Pow", guarded, 0.25 if g.misses() else 0.5)
    return x / g.map("Sqrt", guarded)


def spelled_norm(g, x, axes=None):
    require(x.rank > 0)
    axes = axes or (some_axes(g, x) if g.chance(0.35) else [-1])
    stored = x.dtype
    x = g.cast(x, F32) if stored == F16 and g.chance(0.6) else x
    match g.between(0, 3):
        case 0:
            y = divided_by_deviation(g, same(g, x), mean(g, square(g, x), axes))
        case 1:
            center = mean(g, x, axes)
            variance = g.map("Max", mean(g, square(g, x), axes) - center * center, 0.5 if g.misses() else 0)
            y = divided_by_deviation(g, same(g, x) - center, variance)
        case _:
            deviation = x - mean(g, same(g, x), axes)
            y = divided_by_deviation(g, same(g, deviation), mean(g, square(g, deviation), axes))
    y = g.cast(y, stored)
    return y * per_channel(g, y, axes[0]) + per_channel(g, y, axes[0]) if g.chance(0.6) else y


def layer_norm(g, x):
    require(g.opset >= 17 and x.rank > 0)
    axis = g.axis(x) if g.chance(0.3) else -1
    require(least(count(x.shape[axis:])) > 0 and x.dtype in (F16, F32))
    scale, bias = (g.weights(x.shape[axis:], x.dtype) for _ in range(2))
    if g.opset >= 23 and g.chance(0.4):
        return g.node("RMSNormalization", [x, scale], axis=axis, epsilon=1e-3)
    return g.node("LayerNormalization", [x, scale, g.choice(bias, None)], axis=axis, epsilon=g.choice(1e-5, 1e-2))


def layer(g, x):
    """Any formula that keeps its operand's shape and type."""
    return g.choice(gelu, softmax, spelled_norm, spelled_norm, layer_norm, function_of)(g, x)


def formula(g):
    x = g.floats()
    if x.rank > 0 and g.chance(0.25):
        x = linear(g, x, g.size())
    return layer(g, x)


def instance_norm(g, x, is_plain=False):
    channels = x.shape[1:2]
    scale, bias = (
        g.constant(np.full(channels, k), x.dtype) if is_plain else g.weights(channels, x.dtype) for k in (1, 0)
    )
    return g.node("InstanceNormalization", [x, scale, bias], epsilon=g.choice(1e-5, 1e-2))


def group_norm(g):
    x = convolution(g) if g.chance(0.5) else image(g)
    batch, channels, *picture = x.shape
    require(is_fixed(channels) and x.rank > 2)
    groups = g.choice(*[k for k in range(1, channels + 1) if channels % k == 0])
    if g.chance(0.3):
        return epilogue(g, instance_norm(g, x) if g.chance(0.6) else spelled_norm(g, x, list(range(2, x.rank))), 1)
    if g.opset >= 21 and x.dtype != F64 and g.chance(0.3):  # It may compute in float32, by its stash_type.
        parameters = [g.weights((channels,), x.dtype) for _ in range(2)]
        return epilogue(g, g.node("GroupNormalization", [x, *parameters], num_groups=groups, epsilon=1e-3), 1)
    shape = (batch, groups, count(picture) * (channels // groups))
    if g.misses():  # The groups cut across channels or pictures.
        require(is_fixed(picture[0]))
        shape = g.choice((batch, picture[0], count(picture[1:]) * channels), (batch * groups, 1, shape[2]))
    grouped = g.reshape(x, shape)
    y = instance_norm(g, grouped, not g.misses()) if g.chance(0.7) else spelled_norm(g, grouped)
    y = g.reshape(y, (batch, *picture, channels) if g.misses() else x.shape)
    return epilogue(g, y, 1)


def heads_of(g, x, heads, size):
    """[batch, length, width] as [batch, heads, length, size]."""
    return g.transpose(g.reshape(linear(g, x, heads * size), (*x.shape[:2], heads, size)), [0, 2, 1, 3])


def repeated_heads(g, x, repeats):
    batch, heads, *matrix = x.shape
    axis = 1 if g.misses() else 2
    spread = g.node("Unsqueeze", [x, g.constant([axis])], (*x.shape[:axis], 1, *x.shape[axis:]))
    return g.reshape(g.expand(spread, replaced(spread.shape, axis, repeats)), (batch, heads * repeats, *matrix))


def masked(g, scores):
    *outer, rows, columns = scores.shape
    shape = [*(g.choice(extent, 1) for extent in outer), g.choice(rows, 1), columns][g.between(0, len(outer)) :]
    lowest = float(np.finfo(F16 if scores.dtype == F16 else F32).min)
    fill = g.choice(-2, -20, 0) if g.misses() else g.choice(-1e4, -3e4, lowest, -math.inf)
    if g.chance(0.3):
        keep = g.node("Trilu", [g.expand(g.constant(True, BOOL), (rows, columns))], upper=0)
    else:
        keep = g.weights(shape, BOOL)
    match g.between(0, 4):
        case 0:
            return scores + g.weights(shape, scores.dtype)
        case 1:
            return scores + g.map("Where", keep, 0, g.constant(fill, scores.dtype))
        case 2:
            return scores + (1 - g.cast(keep, scores.dtype)) * max(fill, lowest)
        case 3:
            return g.map("Where", g.map("Not", keep), fill, scores)
    return g.map("Where", keep, scores, fill)


def attend(g, q, k, v):
    scale = g.near(1 / math.sqrt(q.shape[-1]))
    keys = g.transpose(k, [*range(k.rank - 2), k.rank - 1, k.rank - 2])
    scores = matmul(g, q * scale, keys * g.choice(1, 0.5)) if g.chance(0.3) else matmul(g, q, keys) / (1 / scale)
    for _ in range(g.choice(0, 1, 1, 1, 2)):
        scores = masked(g, scores)
    if g.misses():
        scores = g.choice(lambda: scores * 0.5, lambda: g.map("Tanh", scores))()
    weights = softmax(g, g.cast(scores, F32) if g.chance(0.5) else scores, -2 if g.misses() else -1)
    if g.chance(0.25):
        weights = g.map("Where", g.map("IsNaN", weights, dtype=BOOL), int(g.misses()), weights)
    return matmul(g, same(g, g.cast(weights, v.dtype)), v)


def attention(g):
    x = g.floats(3, 3)
    batch, length, _ = x.shape
    memory = x if g.chance(0.7) else g.input((batch, g.extent(low=1), g.size()), x.dtype)
    groups, repeats = g.between(1, 3), g.choice(1, 1, 1, 2, 3)
    heads, size = groups * repeats, g.choice(1, 3, 4, 8, 8, 16, 20, 32, 64)
    q, k = heads_of(g, x, heads, size), heads_of(g, memory, groups, size)
    v = heads_of(g, memory, groups, size if g.chance(0.8) else g.size())
    if g.opset >= 23 and g.chance(0.3) and not (q.may_be_empty or k.may_be_empty):
        bias = g.weights((length, memory.shape[1]), x.dtype) if g.chance(0.5) else None
        causal = int(memory is x and g.chance(0.5))
        y = g.node("Attention", [q, k, v, bias], (*q.shape[:3], v.shape[3]), is_causal=causal)
    else:
        if repeats > 1 and (groups > 1 or g.chance(0.5)):
            k, v = repeated_heads(g, k, repeats), repeated_heads(g, v, repeats)
        if k.shape[1] == heads and g.chance(0.25):
            y = attend(g, *(g.reshape(t, (batch * heads, *t.shape[2:])) for t in (q, k, v)))
            y = g.reshape(y, (batch, heads, length, v.shape[3]))
        else:
            y = attend(g, q, k, v)
    y = g.reshape(g.transpose(y, [0, 2, 1, 3]), (batch, length, heads * v.shape[3]))
    y = x + linear(g, y, x.shape[2]) if g.chance(0.5) else y
    return one_row_of(g, y) if g.chance(0.3) else y


def bare_attention(g):
    q = g.floats(2, 5)
    require(is_fixed(q.shape[-1]) and q.shape[-1] > 0)
    length = g.extent()
    k, v = (
        g.input((*(g.choice(e, e, 1) for e in q.shape[:-2]), length, size), q.dtype) for size in (q.shape[-1], g.size())
    )
    return attend(g, q, k, v)


def one_row_of(g, x):
    """As a class token is read, which lets the layers before it compute less."""
    for _ in range(g.between(0, 2)):
        x = g.choice(layer, lambda g, x: x + linear(g, x, x.shape[-1]))(g, x)
    axis = g.axis(x) if g.misses() else x.rank - 2
    require(least(x.shape[axis]) > 0)
    if g.chance(0.5):
        return sliced(g, x, (axis, 0, 2 if g.misses() else 1, 1))
    return g.node("Gather", [x, g.constant(g.choice(0, -1))], replaced(x.shape, axis), axis=axis)


def class_token(g):
    return one_row_of(g, linear(g, g.floats(2), g.size()))


STEPS = {formula: 14, group_norm: 3, attention: 4, bare_attention: 2, class_token: 1.5}
