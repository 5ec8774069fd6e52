"""A case is a row of data: a few ONNX nodes in their text form, the inputs, and the sizes to run them at."""

import re
from ast import literal_eval
from collections.abc import Callable
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
import onnx
from onnx import helper, numpy_helper

DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "bool": np.bool_,
}
FLOATS = ("f16", "bf16", "f32", "f64")
SIGNED = ("i8", "i16", "i32", "i64")
UNSIGNED = ("u8", "u16", "u32", "u64")


def onnx_type(dtype):
    """The number that Cast takes."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(DTYPES[dtype]))


# Ways to fill an input. Each is a function of a random generator and a shape.


def normal(mean=0.0, deviation=1.0):
    return lambda random, shape: random.normal(mean, deviation, shape)


def uniform(low, high):
    return lambda random, shape: random.uniform(low, high, shape)


def integers(low, high):
    """From `low` to `high`, inclusive."""
    return lambda random, shape: random.integers(
        low, high, shape, dtype=np.int64 if low < 0 else np.uint64, endpoint=True
    )


def choice(*values):
    return lambda random, shape: random.choice(np.array(values), shape)


def cycle(*values):
    return lambda _, shape: np.resize(np.array(values), shape)


def chance(probability):
    return lambda random, shape: random.random(shape) < probability


def distinct(extent):
    """Indices that differ within each row."""
    return lambda random, shape: np.argsort(random.random((*shape[:-1], extent)))[..., : shape[-1]]


def any_value(dtype):
    """All of an integer type's range."""
    return integers(np.iinfo(DTYPES[dtype]).min, np.iinfo(DTYPES[dtype]).max)


@dataclass(frozen=True)
class Input:
    dtype: str
    dims: tuple[int | str, ...]
    fill: Callable
    is_weight: bool = False

    def shape(self, size):
        return tuple(size.get(dim, dim) for dim in self.dims)

    def make(self, random, size, precision):
        values = np.asarray(self.fill(random, self.shape(size)))
        if self.dtype == "f32" and precision != "fp32":
            # Values that both half types hold exactly, so that storing them flips no comparison.
            with np.errstate(over="ignore"):
                values = values.astype(ml_dtypes.bfloat16).astype(np.float32).astype(np.float16)
        return values.astype(DTYPES[self.dtype])


def data(type_text, fill=None):
    """A graph input, such as data("f32[n,3]")."""
    dtype, dims = re.fullmatch(r"(\w+)\[(.*)\]", type_text).groups()
    usual = normal() if dtype in FLOATS else chance(0.5) if dtype == "bool" else integers(-50 * (dtype in SIGNED), 50)
    return Input(dtype, tuple(int(dim) if dim.isdigit() else dim for dim in re.findall(r"\w+", dims)), fill or usual)


def weight(type_text, fill=None):
    """An initializer. By default, floats are scaled so that a convolution keeps its input's magnitude."""
    spec = data(type_text, fill)
    if fill is None and spec.dtype in FLOATS:
        spec = replace(spec, fill=normal(0, max(np.prod(spec.dims[1:]), 1) ** -0.5))
    return replace(spec, is_weight=True)


@dataclass(frozen=True)
class Case:
    name: str
    nodes: str
    inputs: dict[str, Input]
    sizes: tuple[dict[str, int], ...]
    opset: int
    precisions: tuple[str, ...]
    pointwise: bool
    outputs: tuple[str, ...]

    def model(self, precision="fp32", fixed_size=None):
        """The ONNX model, with its symbols replaced by `fixed_size` if that is given."""
        random = np.random.default_rng(0)
        text, initializers = extract_literals(self.nodes)
        inputs = []
        for name, spec in self.inputs.items():
            if spec.is_weight:
                initializers.append(numpy_helper.from_array(spec.make(random, {}, precision), name))
            else:
                inputs.append(helper.make_tensor_value_info(name, onnx_type(spec.dtype), spec.shape(fixed_size or {})))
        nodes = onnx.parser.parse_graph(f"case () => () {{ {text} }}").node
        outputs = [helper.make_empty_tensor_value_info(name) for name in (*unread_values(nodes), *self.outputs)]
        graph = helper.make_graph(nodes, self.name, inputs, outputs, initializers)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", self.opset)])

    def feeds(self, size, precision="fp32", seed=1):
        random = np.random.default_rng(seed)
        return {name: spec.make(random, size, precision) for name, spec in self.inputs.items() if not spec.is_weight}


def case(name, nodes, *, sizes="", opset=22, half=True, pointwise=False, also="", **inputs):
    """Makes a Case. Its outputs are the values that no node reads, and those named in `also`.

    In `nodes`, `$[1, 2]` and `$0.5` are int64 and float32 constants. `sizes` is like "n=1 h=2; n=3 h=34". Each input
    is a type, data() or weight(). `half=False` leaves out fp16 and bf16, for a case in which rounding a value on the
    way may flip a decision. `pointwise` holds each element to its own magnitude, rather than to the tensor's.
    """
    specs = {key: data(spec) if isinstance(spec, str) else spec for key, spec in inputs.items()}
    parsed = tuple({key: int(n) for key, n in re.findall(r"(\w+)=(\d+)", size)} for size in sizes.split(";"))
    narrows = half and any(spec.dtype == "f32" for spec in specs.values())
    precisions = ("fp32", "fp16", "bf16") if narrows else ("fp32",)
    return Case(name, nodes, specs, parsed, opset, precisions, pointwise, tuple(also.split()))


def each(template, *items):
    """One copy of the nodes for each item, which replaces `@`. A `#` becomes the copy's number."""
    return "\n".join(template.replace("#", str(number)).replace("@", str(item)) for number, item in enumerate(items))


def extract_literals(text):
    initializers = []

    def name_of(match):
        value = np.array(literal_eval(match[1]))
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        initializers.append(numpy_helper.from_array(value, f"literal{len(initializers)}"))
        return initializers[-1].name

    return re.sub(r"\$(\[[^\]]*\]|[-\w.]+)", name_of, text), initializers


def names_read(nodes):
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


def unread_values(nodes):
    read = set(names_read(nodes))
    return [name for node in nodes for name in node.output if name and name not in read]
