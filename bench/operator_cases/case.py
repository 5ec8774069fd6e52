"""A case of the operator benchmark: ONNX nodes, their inputs at a scale, and the same work in PyTorch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSETS = {"": 24, "ai.onnx.ml": 3, "com.microsoft": 1}


@dataclass(frozen=True)
class Weight:
    array: np.ndarray


Input = np.ndarray | Weight | None


@dataclass(frozen=True)
class Case:
    """`nodes` is one operator with its attributes, or nodes in ONNX's text form from x0, x1... to y0, y1...

    `inputs` takes the scale, to which the work is proportional. `in_torch` takes those that are not None.
    """

    name: str
    nodes: str
    inputs: Callable[[int], Sequence[Input]]
    in_torch: Callable[..., Any] | None
    outputs: int = 1
    attributes: Callable[[], dict[str, Any]] = dict  # Those that are too long for text.
    opset: int = OPSETS[""]
    is_compared: bool = True

    def model(self, inputs: Sequence[Input]) -> onnx.ModelProto:
        names = ["" if x is None else f"x{number}" for number, x in enumerate(inputs)]
        results = [f"y{number}" for number in range(self.outputs)]
        operands = ",".join(name or '""' for name in names)
        text = self.nodes if "y0" in self.nodes else f"{','.join(results)} = {self.nodes}({operands})"
        graph = onnx.parser.parse_graph(f"case () => () {{ {text} }}")
        graph.node[0].attribute.extend(helper.make_attribute(*entry) for entry in self.attributes().items())
        graph.output.extend(map(helper.make_empty_tensor_value_info, results))
        for name, x in zip(names, inputs, strict=True):
            if isinstance(x, Weight):
                graph.initializer.append(numpy_helper.from_array(x.array, name))
            elif x is not None:
                graph.input.append(
                    helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                )
        opsets = [helper.make_opsetid(*entry) for entry in (OPSETS | {"": self.opset}).items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)


@functools.cache
def generator() -> np.random.Generator:
    """Clearing the cache starts the same numbers again."""
    return np.random.default_rng(0)


def uniform(*shape: int, low: float = 0, high: float = 1) -> np.ndarray:
    return generator().random(shape, np.float32) * np.float32(high - low) + np.float32(low)


def floats(*shape: int) -> np.ndarray:
    return uniform(*shape, low=-2, high=2)


def integers(end: int, *shape: int, dtype: type = np.int64) -> np.ndarray:
    return generator().integers(0, end, shape, dtype)  # type: ignore[call-overload, no-any-return]


def flags(*shape: int) -> np.ndarray:
    return uniform(*shape) < 0.5


def weights(*shape: int) -> Weight:
    return Weight(floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5))


def byte_weights(*shape: int) -> Weight:
    """Levels as a quantizer gives them: normal, with the largest at about four deviations."""
    return Weight(np.random.default_rng(0).normal(0, 32, shape).round().clip(-127, 127).astype(np.int8))


def ints(*numbers: int) -> Weight:
    return Weight(np.array(numbers, np.int64))


def scalar(number: float, dtype: type | None = None) -> Weight:
    return Weight(np.array(number, dtype or (np.int64 if isinstance(number, int) else np.float32)))


IMAGE_SIDES = {1: 448, 3: 224, 256: 28}


def image(scale: int, channels: int) -> np.ndarray:
    return floats(scale, channels, IMAGE_SIDES[channels], IMAGE_SIDES[channels])


def on_images(
    name: str,
    nodes: str,
    in_torch: Callable[..., Any] | None,
    more: Callable[[int], Sequence[Input]] = lambda _: (),
    channels: Sequence[int] = (3, 256),
    **options: Any,
) -> list[Case]:
    """A case for each number of channels, which `more` takes to give the further inputs."""

    def inputs(count: int, scale: int) -> list[Input]:
        return [image(scale, count), *more(count)]

    return [
        Case(f"{name} c={count}", nodes, functools.partial(inputs, count), in_torch, **options) for count in channels
    ]


def on_rows(name: str, nodes: str, in_torch: Callable[..., Any] | None, *more: Input, **options: Any) -> list[Case]:
    """A case each for a matrix of short, medium and long rows."""

    def inputs(length: int, scale: int) -> list[Input]:
        return [floats(scale * 200_000 // length, length), *more]

    return [
        Case(f"{name} rows={length}", nodes, functools.partial(inputs, length), in_torch, **options)
        for length in (5, 1000, 100_000)
    ]
