"""Every scalar function, on each of its types, and the ways that operands broadcast."""

from math import inf, nan

from .case import (
    DTYPES,
    FLOATS,
    SIGNED,
    UNSIGNED,
    any_value,
    case,
    choice,
    cycle,
    data,
    each,
    integers,
    onnx_type,
    uniform,
    weight,
)

SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, -2.5, inf, -inf, nan)
UNARY = [
    ("rounding", "Neg Abs Sign Floor Ceil Round Relu", -20, 20),
    ("positive", "Sqrt Log Reciprocal", 0.01, 50),
    ("exponential", "Exp Sinh Cosh", -8, 8),
    ("saturating", "Tanh Sigmoid Erf Softplus Atan Asinh", -12, 12),
    ("periodic", "Sin Cos", -100, 100),
    ("within_one", "Tan Asin Acos Atanh", -0.98, 0.98),
    ("above_one", "Acosh", 1, 50),
    ("activations", 'Gelu Gelu<approximate="tanh"> Elu Selu Mish HardSwish LeakyRelu Softsign', -6, 6),
]
COMPARISONS = ("Equal", "Less", "GreaterOrEqual")


def float_cases(t):
    for name, operators, low, high in UNARY:
        x = data(f"{t}[1027]", uniform(low, high))
        yield case(f"{name}_{t}", each("y# = @(x)", *operators.split()), x=x, pointwise=True)
    yield case(
        f"arithmetic_{t}",
        each("y# = @(a, b)", "Add", "Sub", "Mul", "Div", "Min", "Max", "Mod<fmod=1>", "Pow"),
        a=data(f"{t}[1032]", uniform(0.1, 4)),
        b=data(f"{t}[1032]", choice(-3, -1.5, -0.5, 0.25, 1, 2, 2.75)),
        pointwise=True,
    )
    yield case(
        f"special_unary_{t}",
        each("y# = @(x)", *["IsNaN", "IsInf", "Round", "Abs", "Relu", "Sqrt", "Exp", "Log", "Tanh", "Sigmoid", "Erf"]),
        x=data(f"{t}[24]", cycle(*SPECIAL)),
        pointwise=True,
    )
    yield case(
        f"special_binary_{t}",
        each("y# = @(a, b)", "Min", "Max", "Div", "Pow", *COMPARISONS),
        a=data(f"{t}[11,1]", cycle(*SPECIAL)),
        b=data(f"{t}[11]", cycle(*SPECIAL)),
        pointwise=True,
    )


def integer_cases(t):
    wide = data(f"{t}[515]", any_value(t))
    yield case(
        f"wrapping_{t}",
        each("y# = @(a, b)", "Add", "Sub", "Mul", "Min", "Max", "Less", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
        + " inverted = BitwiseNot(a)",
        a=wide,
        b=wide,
    )
    yield case(
        f"dividing_{t}",
        each("y# = @(a, b)", "Div", "Mod", "Mod<fmod=1>"),
        a=wide,
        b=data(f"{t}[515]", integers(-7 if t in SIGNED else 0, 7)),
    )
    if t in SIGNED:
        yield case(f"signs_{t}", each("y# = @(x)", "Neg", "Abs", "Sign"), x=f"{t}[520]")
    else:
        shifts = each('y# = BitShift<direction="@">(a, b)', "LEFT", "RIGHT")
        yield case(f"shifts_{t}", shifts, a=wide, b=data(f"{t}[515]", integers(0, 70)))


def cast_case(t):
    # Out-of-range casts from floats are unspecified.
    fill = uniform(0, 126) if t in FLOATS else None if t == "bool" else any_value(t)
    casts = each("y# = Cast<to=@>(x)", *[onnx_type(other) for other in DTYPES if other != t])
    return case(f"cast_from_{t}", casts, x=data(f"{t}[200]", fill), half=False, pointwise=True)


CASES = [
    *[row for t in FLOATS for row in float_cases(t)],
    *[row for t in SIGNED + UNSIGNED for row in integer_cases(t)],
    *[cast_case(t) for t in DTYPES],
    case("cast_negative_floats", each("y# = Cast<to=@>(x)", 3, 6, 7, 9), x=data("f32[99]", uniform(-100, 100))),
    case("cast_rounds_inside_a_chain", "h = Cast<to=10>(x) f = Cast<to=1>(h) y = Sub(x, f)", x="f32[99]", half=False),
    case("float8_round_trip", each("e# = Cast<to=@>(x) y# = Cast<to=1>(e#)", 17, 19), x="f32[300]", half=False),
    case("integer_power", "y = Pow(a, b)", a=data("i64[200]", integers(-9, 9)), b=data("i64[200]", integers(0, 19))),
    case("constant_powers", each("y# = Pow(x, $@)", 2.0, 3.0, 0.5, -1.0), x=data("f32[99]", uniform(0.1, 9))),
    case("logic", each("y# = @(a, b)", "And", "Or", "Xor", "Equal") + " z = Not(a)", a="bool[35]", b="bool[35]"),
    *[case(f"select_{t}", "y = Where(c, a, b)", c="bool[7,1]", a=f"{t}[7,24]", b=f"{t}[24]") for t in DTYPES],
    case("beyond_exp_range", each("y# = @(x)", "Softplus", "Sigmoid", "Tanh"), x=data("f32[99]", uniform(-200, 200))),
    case(
        "tiny_arguments", "e = Elu(x) t = Tanh(x) s = Add(e, t) y = Div(s, x)", x=data("f32[9]", uniform(-1e-3, -1e-4))
    ),
    case("scalars", "p = Mul(a, b) y = Add(p, $1.0)", a="f32[]", b="f32[]"),
    case("always_empty", "y = Softplus(x)", x="f32[0,4]"),
    case("any_length", "p = Mul(a, b) y = Tanh(p)", a="f32[n]", b="f32[n]", sizes="n=1; n=0; n=7; n=8; n=300001"),
    case("shared_intermediate", "t = Tanh(x) y = Mul(t, x) z = Add(t, y)", x="f32[33,8]", also="t y x"),
    case(
        "mixed_widths",
        "f = Cast<to=1>(b) g = Cast<to=1>(i) p = Mul(f, g) y = Less(p, x)",
        b="u8[4,64]",
        i="i64[64]",
        x="f32[4,64]",
        half=False,
    ),
    case(
        "forty_operands",
        "y = Sum(" + ", ".join(f"x{i}" for i in range(40)) + ")",
        **{f"x{i}": data("f32[5,8]", uniform(0, 1)) for i in range(40)},
    ),
    case(
        "long_chain",
        "v0 = Neg(x) " + " ".join(f"s{i} = Softsign(v{i}) v{i + 1} = Sub(x, s{i})" for i in range(60)),
        x=data("f32[40]", uniform(2.5, 2.75)),
    ),
    case(
        "bias_on_each_axis",
        "p = Add(x, a) q = Mul(p, b) y = Sub(q, c)",
        x="f32[n,5,w]",
        a="f32[n,1,1]",
        b=weight("f32[5,1]"),
        c="f32[w]",
        sizes="n=1 w=1; n=2 w=16; n=3 w=37",
    ),
    case("outer_sum", "y = Add(a, b)", a="f32[3,1,5,1,2]", b="f32[4,1,8,2]"),
    case(
        "either_side_stretches",
        "y = Add(a, b)",
        a="f32[n,p]",
        b="f32[m,q]",
        sizes="n=1 m=4 p=8 q=8; n=4 m=1 p=1 q=8; n=0 m=1 p=3 q=1; n=4 m=4 p=8 q=1",
    ),
    case(
        "sizes_as_data",
        "s = Shape(x) f = Cast<to=1>(s) w = Gather(f, $1) r = Sqrt(w) y = Div(x, r)",
        x="f32[n,d]",
        sizes="n=2 d=3; n=1 d=64",
        also="s",
    ),
    case(
        "quantize",
        "q = QuantizeLinear<axis=0>(x, s, z) y = DequantizeLinear<axis=0>(q, s, z)",
        x="f32[3,50]",
        s=weight("f32[3]", cycle(2**-5, 2**-6, 2**-7)),
        z=weight("i8[3]"),
        also="q",
    ),
]
