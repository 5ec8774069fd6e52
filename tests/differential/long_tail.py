"""Less common operators, which the importer lowers to formulas that then fuse with their neighbours."""

import numpy as np

from differential.arithmetic import function_of
from differential.builder import BOOL, F32, I32, I64, U8, onnx_type, require
from differential.extents import count, is_fixed, least, most, replaced, sizes_of
from differential.products import filters, grouping, image, window


def activation(g):
    x = g.cast(g.tensor(), F32)
    match g.between(0, 4):
        case 0:
            return g.map(g.choice("Celu", "Elu", "LeakyRelu", "ThresholdedRelu"), x, alpha=g.choice(0.3, 2.0))
        case 1:
            return g.map("Shrink", x, lambd=0.5, bias=g.choice(0.0, 0.25))
        case 2:
            return g.map(g.choice("Asin", "Acos", "Atanh", "Tan"), g.map("Tanh", x) * 0.9)
        case 3:
            return g.node("Pow", [g.map("Tanh", x), g.constant(g.between(0, 5))])
    return g.map("Acosh", g.map("Abs", x) + 1.5)


def normalization(g):
    x = g.cast(g.tensor(1), F32)
    require(not x.may_be_empty)
    if x.rank == 4 and g.chance(0.5):
        return g.node("LRN", [x], size=g.choice(1, 3, 5), alpha=0.2)
    if g.chance(0.3):
        return g.node("Hardmax", [x], axis=g.axis(x))
    return g.node("LpNormalization", [g.map("Abs", x) + 0.1], axis=g.axis(x), p=g.between(1, 2))


def one_hot(g):
    x = g.cast(g.tensor(1, 3), I64)
    depth, axis = g.extent(low=1), g.between(-1, x.rank)
    shape = list(x.shape)
    shape.insert(axis % (x.rank + 1), depth)
    return g.node("OneHot", [x, g.scalar_extent(depth), g.constant([-1, 2], F32)], shape, F32, axis=axis)


def reversed_sequences(g):
    x = g.floats(2)
    time = g.between(0, 1)
    require(not x.may_be_empty)
    limits = sizes_of(x.shape[time])
    lengths = g.input((x.shape[1 - time],), I64, lambda sizes, run: g.numbers.integers(1, limits[run] + 1, sizes))
    return g.node("ReverseSequence", [x, lengths], time_axis=time, batch_axis=1 - time)


def recurrence(g):
    x = g.cast(g.tensor(3, 3), F32)
    length, batch, width = x.shape
    require(is_fixed(width) and not x.may_be_empty and most(length) <= 12)
    op, gates = g.choice(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = g.choice("forward", "reverse", "bidirectional")
    ways, hidden = 1 + (direction == "bidirectional"), g.between(1, 9)
    w, r = (filters(g, (ways, gates * hidden, depth), F32, 4 * depth) for depth in (width, hidden))
    bias = g.weights((ways, 2 * gates * hidden), F32, 0.3) if g.chance(0.6) else None
    first = g.weights((ways, batch, hidden), F32) if g.chance(0.4) else None
    types = [((length, ways, batch, hidden), F32), ((ways, batch, hidden), F32)]
    return g.choice(
        *g.node_with_results(op, [x, w, r, bias, None, first], types, hidden_size=hidden, direction=direction)
    )


def grid_sample(g):
    require(g.opset >= 21)
    x = g.cast(image(g, 4), F32)
    require(min(map(least, x.shape[2:])) > 1)
    grid = g.weights((x.shape[0], g.between(1, 5), g.extent(low=1), 2), F32, 0.7)
    attributes = {"padding_mode": g.choice("zeros", "border", "reflection"), "align_corners": g.between(0, 1)}
    return g.node("GridSample", [x, grid], (*x.shape[:2], *grid.shape[1:3]), **attributes)


def integer_convolution(g):
    x = g.cast(image(g, 4), U8)
    attributes, extents = window(g, x)
    groups, channels = grouping(g, x.shape[1])
    w = g.weights((channels, x.shape[1] // groups, *attributes["kernel_shape"]), U8)
    shape = (x.shape[0], channels, *extents)
    require(most(count(shape) * count(w.shape[1:])) < 2_000_000)
    return g.node("ConvInteger", [x, w, g.weights((), U8), g.weights((), U8)], shape, I32, group=groups, **attributes)


def pool_with_indices(g):
    x = g.cast(image(g), F32)
    attributes, extents = window(g, x, may_dilate=False)
    shape = (*x.shape[:2], *extents)
    if g.chance(0.3):
        return g.node("LpPool", [x], shape, p=2, **attributes)
    return g.node_with_results("MaxPool", [x], [(shape, F32), (shape, I64)], **attributes)


def sequence(g):
    x = g.floats(1)
    axis = g.axis(x)
    require(not x.may_be_empty and most(x.shape[axis]) <= 8)
    parts = g.node("SplitToSequence", [x], shared=False, axis=axis)
    parts = g.node("SequenceInsert", [parts, function_of(g, g.reduce("ReduceMax", x, [axis]))], shared=False)
    if g.chance(0.5):
        return g.node("SequenceAt", [parts, g.constant(g.between(-2, 1))], replaced(x.shape, axis, 1))
    return g.node("ConcatFromSequence", [parts], replaced(x.shape, axis, x.shape[axis] + 1), axis=axis)


def shape_arithmetic(g):
    """Signed arithmetic on extents, which the importer does symbolically."""
    x = g.tensor(1)
    values = [g.node("Shape", [x], (x.rank,), I64)]
    for _ in range(g.between(1, 8)):
        a, b = values[-1], g.choice(*values, g.between(-9, 9), g.scalar_extent(g.choice(*x.shape)))
        match g.between(0, 5):
            case 0:
                divisor = g.choice(2, -3, 4, g.map("Abs", values[0] - 3) + 1, -1 - values[0])
                y = a / divisor if g.chance(0.5) else g.map("Mod", a, divisor, fmod=g.between(0, 1))
            case 1:
                condition = g.map(g.choice("Less", "Equal", "GreaterOrEqual"), a, b, dtype=BOOL)
                y = g.map("Where", condition, g.choice(*values), b)
            case 2:
                y = g.map(g.choice("Abs", "Neg"), a)
            case 3:
                y = g.map("Mul", g.map("Mod", a, 1000, fmod=1), g.choice(values[0], -2, 3))
            case _:
                y = g.map(g.choice("Add", "Sub", "Sub", "Min", "Max"), a, b)
        values.append(y)
    return values[-1]


def rare_integers(g):
    x = g.cast(g.tensor(), I32)
    dtype = np.dtype(g.choice(np.int16, np.uint16, np.uint32, np.uint64))
    y = g.node("Cast", [x], dtype=dtype, shared=False, to=onnx_type(dtype))
    for _ in range(g.between(1, 3)):
        op = g.choice("Add", "Sub", "Mul", "Div", "Mod")
        other = g.constant(g.choice(3, 7, 1000), dtype) if op in ("Div", "Mod") or g.chance(0.5) else y
        y = g.node(op, [y, other], shared=False)
    return g.cast(g.node("Mod", [y, g.constant(101, dtype)], shared=False), g.choice(I32, F32))


STEPS = {
    activation: 1,
    normalization: 1,
    one_hot: 0.5,
    reversed_sequences: 0.5,
    recurrence: 0.7,
    grid_sample: 0.7,
    integer_convolution: 0.5,
    pool_with_indices: 0.7,
    sequence: 0.7,
    shape_arithmetic: 2,
    rare_integers: 0.7,
}
