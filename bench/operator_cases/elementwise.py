"""Maps, and what makes tensors from nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from .case import Case, Weight, flags, floats, image, integers, ints, on_images, scalar, uniform, weights

SIZE = 200_000
Functions = dict[str, Callable[..., Any]]


def named(module: object, names: str) -> Functions:
    return {name: getattr(module, name.lower()) for name in names.split()}


UNARY = named(torch, "Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Neg Round Sigmoid Sign Sin Sinh Tan Tanh")
UNARY |= named(F, "Celu Elu Gelu HardSwish Mish Relu Selu Softplus Softsign")
UNARY |= {
    "HardSigmoid<alpha=0.16666667>": F.hardsigmoid,
    "LeakyRelu": F.leaky_relu,
    "Shrink": F.hardshrink,
    "Swish": F.silu,
    "ThresholdedRelu": lambda x: F.threshold(x, 1, 0),
    'Gelu<approximate="tanh">': lambda x: F.gelu(x, approximate="tanh"),
    "Cast<to=10>": lambda x: x.half(),
    "Cast<to=7>": lambda x: x.long(),
    "Identity": torch.clone,
}
OF_FRACTIONS = named(torch, "Acos Asin Atanh Log Reciprocal Sqrt")
BINARY = named(torch, "Add Div Greater Less Mul Pow Sub") | {
    "Equal": torch.eq,
    "GreaterOrEqual": torch.ge,
    "LessOrEqual": torch.le,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Mean": lambda a, b: (a + b) / 2,
    "Mod<fmod=1>": torch.fmod,
    "Sum": torch.add,
}
OF_INTEGERS: Functions = {
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseOr": torch.bitwise_or,
    "BitwiseXor": torch.bitwise_xor,
    "Div": torch.floor_divide,
    "Mod": torch.remainder,
    "Mul": torch.mul,
}
OF_FLAGS: Functions = {"And": torch.logical_and, "Or": torch.logical_or, "Xor": torch.logical_xor}
QUANTIZATION = [scalar(0.02), scalar(3, np.int8)]

CASES = [
    *(Case(op, op, lambda n: [floats(n * SIZE)], f) for op, f in UNARY.items()),
    *(Case(op, op, lambda n: [uniform(n * SIZE, low=0.01, high=0.99)], f) for op, f in OF_FRACTIONS.items()),
    *(Case(op, op, lambda n: [uniform(n * SIZE, low=0.5, high=2) for _ in "ab"], f) for op, f in BINARY.items()),
    *(Case(f"{op} i64", op, lambda n: [integers(99, n * SIZE) + 1 for _ in "ab"], f) for op, f in OF_INTEGERS.items()),
    *(Case(op, op, lambda n: [flags(n * SIZE) for _ in "ab"], f) for op, f in OF_FLAGS.items()),
    Case("Acosh", "Acosh", lambda n: [uniform(n * SIZE, low=1, high=9)], torch.acosh),
    Case("Not", "Not", lambda n: [flags(n * SIZE)], torch.logical_not),
    Case("BitwiseNot", "BitwiseNot", lambda n: [integers(99, n * SIZE)], torch.bitwise_not),
    Case(
        "BitShift",
        'BitShift<direction="LEFT">',
        lambda n: [integers(4, n * SIZE, dtype=np.uint8) for _ in "ab"],
        torch.bitwise_left_shift,
    ),
    Case("Clip", "Clip", lambda n: [floats(n * SIZE), scalar(0.0), scalar(1.0)], torch.clamp),
    Case("Pow cube", "Pow", lambda n: [floats(n * SIZE), scalar(3.0)], lambda x, _: x**3),
    Case("Where", "Where", lambda n: [flags(n * SIZE), floats(n * SIZE), floats(n * SIZE)], torch.where),
    Case("Add outer", "Add", lambda n: [floats(n * 500, 1), floats(400)], torch.add),
    Case("Add rows=3", "Add", lambda n: [floats(n * 70_000, 3), floats(3)], torch.add),
    Case("Mul columns=4", "Mul", lambda n: [floats(n * 50_000, 4), floats(n * 50_000, 1)], torch.mul),
    Case("Sum of 20", "Sum", lambda n: [floats(n * 20_000) for _ in range(20)], lambda *terms: sum(terms)),
    *on_images("Add channels", "Add", torch.add, lambda c: [weights(c, 1, 1)]),
    *on_images("PRelu", "PRelu", lambda x, a: F.prelu(x, a.flatten()), lambda c: [weights(c, 1, 1)]),
    Case(
        "QuantizeLinear",
        "QuantizeLinear",
        lambda n: [floats(n * SIZE), *QUANTIZATION],
        lambda x, scale, zero: (x / scale).round().add(zero).clamp(-128, 127).char(),
    ),
    Case(
        "DequantizeLinear",
        "DequantizeLinear",
        lambda n: [integers(99, n * SIZE, dtype=np.int8), *QUANTIZATION],
        lambda x, scale, zero: (x.float() - zero) * scale,
    ),
    Case("DynamicQuantizeLinear", "DynamicQuantizeLinear", lambda n: [floats(n * SIZE)], None, 3),
    Case("Bernoulli", "Bernoulli", lambda n: [uniform(n * SIZE)], torch.bernoulli, is_compared=False, opset=21),
    Case(
        "RandomNormalLike", "RandomNormalLike", lambda n: [image(n, 3)], torch.randn_like, is_compared=False, opset=21
    ),
    Case(
        "RandomUniformLike", "RandomUniformLike", lambda n: [image(n, 3)], torch.rand_like, is_compared=False, opset=21
    ),
    Case(
        "Multinomial",
        "Multinomial",
        lambda n: [floats(n * 4, 50_000)],
        lambda x: x.softmax(1).multinomial(1),
        is_compared=False,
        opset=21,
    ),
    Case("EyeLike", "EyeLike", lambda n: [floats(n * 400, 500)], lambda x: torch.eye(*x.shape, device=x.device)),
    Case(
        "OneHot",
        "OneHot",
        lambda n: [integers(100, n * 2000), ints(100), Weight(np.float32([0, 1]))],
        lambda x, *_: F.one_hot(x, 100).float(),
    ),
]
