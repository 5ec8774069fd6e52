"""Forms that fill a vector badly: short axes, small planes and rare types. They are timed only on a CPU."""

from typing import Any

import numpy as np

from .case import Case, Input, floats, integers, ints, scalar, weights


def on_short_rows(name: str, nodes: str, length: int, *more: Input, **options: Any) -> Case:
    return Case(
        f"{name} rows={length}", nodes, lambda n: [floats(n * 200_000 // length, length), *more], None, **options
    )


def on_small_planes(op: str, side: int, window: int, stride: int) -> Case:
    return Case(
        f"{op} {window}x{window} of {side}x{side}",
        f"{op}<kernel_shape=[{window},{window}], strides=[{stride},{stride}]>",
        lambda n: [floats(n * 200_000 // side**2 // 64, 64, side, side)],
        None,
    )


def of_type(op: str, dtype: type, operands: int = 1) -> Case:
    return Case(
        f"{op} of {dtype.__name__}",
        op,
        lambda n: [(integers(99, n * 200, 1000) + 1).astype(dtype) for _ in range(operands)],
        None,
    )


CASES = [
    on_short_rows("ArgMax", "ArgMax<axis=1>", 3),
    on_short_rows("TopK of one", "TopK", 33, ints(1), outputs=2),
    on_short_rows("TopK of eight", "TopK", 256, ints(8), outputs=2),
    on_short_rows("CumSum", "CumSum", 2, scalar(1)),
    on_short_rows("CumSum down", "CumSum", 2, scalar(0)),
    on_short_rows("LpNormalization", "LpNormalization", 10),
    on_short_rows("MatMul", "MatMul", 10, weights(10, 10)),
    on_small_planes("MaxPool", 13, 3, 2),
    on_small_planes("AveragePool", 6, 2, 2),
    on_small_planes("AveragePool", 7, 7, 1),
    on_small_planes("AveragePool", 28, 7, 7),
    of_type("Div", np.int32, 2),
    of_type("Add", np.int16, 2),
    of_type("Max", np.float64, 2),
    of_type("Cast<to=3>", np.int32),
    of_type("Transpose", np.uint8),
    Case("MatMul of float64", "MatMul", lambda n: [floats(rows, 256).astype("d") for rows in (n * 64, 256)], None),
    Case(
        "Col2Im with strides",
        "Col2Im<strides=[2,2], pads=[1,1,1,1]>",
        lambda n: [floats(n, 16 * 9, 40 * 40), ints(80, 80), ints(3, 3)],
        None,
    ),
    Case(
        "OneHotEncoder with gaps",
        "ai.onnx.ml.OneHotEncoder",
        lambda n: [integers(150, n * 4000)],
        None,
        attributes=lambda: {"cats_int64s": range(0, 150, 3)},
    ),
]
