"""Steps that compute elementwise or along an axis. Each takes the builder and gives its last value."""

import numpy as np

from differential.builder import BF16, BOOL, F16, F32, F64, FLOATS, I8, I32, I64, U8, require
from differential.extents import each, is_fixed, least, replaced

# Those that are finite for every modest number.
TOTAL_FUNCTIONS = (
    *("Abs", "Asinh", "Atan", "Ceil", "Cos", "Elu", "Erf", "Floor", "HardSigmoid", "HardSwish", "Identity"),
    *("LeakyRelu", "Neg", "Relu", "Relu", "Round", "Selu", "Sigmoid", "Sign", "Sin", "Softplus", "Softsign", "Tanh"),
)


def clip(g, x, low, high):
    return g.node("Clip", [x, *(None if bound is None else g.constant(bound, x.dtype) for bound in (low, high))])


def positive(g, x):
    return g.map("Abs", x) + g.choice(0.5, 1)


def function_of(g, x):
    match g.between(0, 11):
        case 0:
            return g.map(g.choice("Log", "Sqrt", "Reciprocal"), positive(g, x))
        case 1:
            return g.map(g.choice("Exp", "Sinh", "Cosh"), clip(g, x, -4, 3))
        case 2:
            return g.map("Pow", positive(g, x), g.choice(0.5, -0.5, -1, 1.5, 0))
        case 3:
            return g.map("Pow", x, g.choice(1, 2, 2, 3))
        case 4:
            return clip(g, x, *g.choice((0, 6), (-1, 1), (None, 0.5), (-0.25, None)))
        case 5:
            return g.map("Neg", g.map("Neg", x))
    return g.map(g.choice(*TOTAL_FUNCTIONS), x)


def unary(g):
    return function_of(g, g.floats())


def binary(g):
    x = g.floats()
    y = g.partner(x)
    match g.between(0, 9):
        case 0:
            return x / g.choice(2, 3, -0.7, 255)
        case 1:
            divisor = positive(g, y)
            return x / (g.map("Sqrt", divisor) if g.chance(0.5) else divisor)
        case 2:
            return g.map(g.choice("Sum", "Mean", "Max", "Min"), x, y, x)
        case 3:
            return g.map("Mod", x, g.choice(0.75, -2), fmod=1)
    return g.map(g.choice("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"), *g.shuffled([x, y]))


def integers(g):
    x = g.tensor()
    x = x if x.dtype.kind in "iu" else g.cast(x, g.choice(I32, I64, I64, I8, U8))
    divisor = g.choice(2, 3, 7) * (1 if x.dtype == U8 else g.choice(1, -1))
    match g.between(0, 5):
        case 0:
            return x / divisor
        case 1:
            return g.map("Mod", x, divisor, fmod=g.between(0, 1))
        case 2 if g.opset >= 18:
            return g.map(g.choice("BitwiseAnd", "BitwiseOr", "BitwiseXor"), x, g.partner(x))
        case 3:
            return g.map("BitShift", x, 3, direction=g.choice("LEFT", "RIGHT")) if x.dtype == U8 else g.map("Neg", x)
    return g.map(g.choice("Add", "Sub", "Mul", "Max", "Min"), *g.shuffled([x, g.partner(x)]))


def condition_on(g, x):
    if x.dtype == BOOL:
        return x
    return g.map(g.choice("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"), x, g.partner(x), dtype=BOOL)


def logic(g):
    x = condition_on(g, g.tensor())
    return g.map("Not", x) if g.chance(0.3) else g.map(g.choice("And", "Or", "Xor"), x, g.partner(x, BOOL))


def where(g):
    x = g.tensor()
    x = x if x.dtype in (F32, I32, I64, U8) else g.cast(x, g.float)
    condition = condition_on(g, x) if g.chance(0.6) else g.partner(x, BOOL)
    return g.map("Where", condition, *g.shuffled([x, g.choice(x, 0, 5) if g.chance(0.5) else g.partner(x)]))


def conversion(g):
    x = g.tensor()
    dtype = g.choice(F32, F32, F32, F16, F16, BF16, F64, I32, I64, I8, U8, BOOL)
    if dtype == BF16:  # onnxruntime can only convert it.
        return g.node("Cast", [g.node("Cast", [x], dtype=BF16, shared=False, to=16)], dtype=F32, to=1)
    y = g.cast(x, dtype)
    return g.cast(y, x.dtype) if g.chance(0.4) else y


def some_axes(g, x):
    axes = g.shuffled(range(x.rank))[: g.choice(1, 1, g.between(1, x.rank))]
    return [axis - g.choice(0, x.rank) for axis in axes]


def reduction(g):
    x = g.tensor(1)
    x = x if x.dtype in (*FLOATS, I32, I64) else g.cast(x, I32)
    axes = some_axes(g, x)
    ops = ["ReduceSum", "ReduceL1"]
    if all(least(x.shape[axis]) > 0 for axis in axes):
        ops += ["ReduceMax", "ReduceMin"]
        if x.dtype in FLOATS:
            ops += ["ReduceMean", "ReduceMean", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceProd"]
    op = g.choice(*ops)
    return g.reduce(op, g.map("Tanh", x) * 0.1 + 1 if op == "ReduceProd" else x, axes, g.chance(0.6))


def ordering(g):
    x = g.floats(1) if g.chance(0.8) else g.cast(g.tensor(1), I32)
    axis = g.axis(x)
    require(least(x.shape[axis]) > 0)
    if g.chance(0.5):
        keep = g.between(0, 1)
        shape = replaced(x.shape, axis, *[1] * keep)
        op = g.choice("ArgMax", "ArgMin")
        return g.node(op, [x], shape, I64, axis=axis, keepdims=keep, select_last_index=g.between(0, 1))
    k = g.choice(g.between(1, least(x.shape[axis])), x.shape[axis], each(lambda size: min(size, 3), x.shape[axis]))
    shape = replaced(x.shape, axis, k)
    types = [(shape, x.dtype), (shape, I64)]
    return g.choice(*g.node_with_results("TopK", [x, g.extents([k])], types, axis=axis, largest=g.between(0, 1)))


def running_sum(g):
    x = g.floats(1) if g.chance(0.7) else g.cast(g.tensor(1), I64)
    return g.node("CumSum", [x, g.constant(g.axis(x))], exclusive=g.between(0, 1), reverse=g.between(0, 1))


def quantization(g):
    x = g.cast(g.tensor(), F32)
    axis = g.axis(x) if x.rank > 1 and g.chance(0.4) else None
    shape = () if axis is None else (x.shape[axis],)
    require(is_fixed(*shape))
    scale = g.constant(g.numbers.uniform(0.01, 0.1, shape), F32)
    zero_point = g.weights(shape, g.choice(I8, U8))
    steps = g.node("QuantizeLinear", [x, scale, zero_point], dtype=zero_point.dtype, axis=axis)
    return g.node("DequantizeLinear", [steps, scale, zero_point], dtype=F32, axis=axis)


def positions(g):
    """Adds what depends only on the shape: a ramp, or an extent itself."""
    x = g.floats(1)
    axis = g.axis(x) % x.rank
    extent = g.scalar_extent(x.shape[axis])
    if g.chance(0.3):
        return x / g.map("Sqrt", g.cast(extent + 1, x.dtype))
    ramp = g.node("Range", [g.constant(0), extent, g.constant(1)], (x.shape[axis],))
    if axis < x.rank - 1:
        ramp = g.node(
            "Unsqueeze", [ramp, g.constant(np.arange(1, x.rank - axis))], ramp.shape + (1,) * (x.rank - axis - 1)
        )
    return x + g.map("Sin", g.cast(ramp, x.dtype))


STEPS = {
    unary: 8,
    binary: 10,
    integers: 3,
    logic: 1.5,
    where: 3,
    conversion: 4,
    reduction: 6,
    ordering: 2,
    running_sum: 1,
    quantization: 1,
    positions: 1,
}
