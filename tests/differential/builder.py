"""Builds one random model. It knows each value's shape in every run, so that the model is valid by construction."""

import contextlib
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

from differential.extents import RUNS, Varying, broadcast, count, is_fixed, least, most, sizes_of

F16, BF16, F32, F64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
I8, U8, I32, I64, BOOL = map(np.dtype, (np.int8, np.uint8, np.int32, np.int64, bool))
FLOATS = (F16, BF16, F32, F64)
MAX_RANK = 6


class Unsuitable(Exception):
    """The step does not fit the values at hand, so another is drawn."""


def require(condition):
    if not condition:
        raise Unsuitable


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(dtype)


@dataclass(eq=False)
class Value:
    builder: "Builder"
    name: str
    dtype: np.dtype
    shape: tuple

    @property
    def rank(self):
        return len(self.shape)

    @property
    def may_be_empty(self):
        return least(count(self.shape)) == 0

    def declaration(self):
        return helper.make_tensor_value_info(self.name, onnx_type(self.dtype), None)

    def __add__(self, other):
        return self.builder.map("Add", *self.builder.shuffled([self, other]))

    def __mul__(self, other):
        return self.builder.map("Mul", *self.builder.shuffled([self, other]))

    def __sub__(self, other):
        return self.builder.map("Sub", self, other)

    def __rsub__(self, other):
        return self.builder.map("Sub", other, self)

    def __truediv__(self, other):
        return self.builder.map("Div", self, other)

    def __rtruediv__(self, other):
        return self.builder.map("Div", other, self)


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = self.choice(14, 17, 18, 21, 23)
        self.float = self.choice(*[F32] * 12, F16, F16, F64)
        self.is_dynamic = self.chance(0.6)
        self.allows_empty = self.chance(0.15)
        self.is_large = self.chance(0.1)
        self.miss_rate = 0
        self.precisions = [*["fp32"] * 12, "fp16", "fp16", "bf16"]  # To draw the build's from.
        self.nodes, self.values, self.inputs, self.initializers = [], [], [], []
        self.feeds = [{} for _ in range(RUNS)]
        self._names = 0

    # Draws.

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, *options):
        return self.random.choice(options)

    def between(self, low, high):
        return self.random.randint(low, high)

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def misses(self):
        """Whether the pattern being built should stray, at this point, from what a pass looks for."""
        return self.chance(self.miss_rate)

    def near(self, number):
        return number * self.choice(1.002, 0.99, 2, -1) if self.misses() else number

    def size(self):
        """Mostly small, and otherwise on either side of a vector's or a tile's width."""
        if self.is_large and self.chance(0.15):
            return self.choice(197, 256, 257, 520, 1030, 4100)
        if self.chance(0.5 if self.is_large else 0.15):
            return self.choice(15, 16, 17, 24, 31, 32, 33, 40, 48, 63, 64, 65, 96, 128, 130)
        return self.choice(1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12)

    def extent(self, draw=None, low=0):
        """It may vary between runs, and be 0 if `low` allows."""
        sizes = [max(low, 0 if self.allows_empty and self.chance(0.12) else (draw or self.size)()) for _ in range(RUNS)]
        return Varying(tuple(sizes)) if self.is_dynamic and self.chance(0.6) else sizes[0]

    def axis(self, x):
        """Counted from either end."""
        require(x.rank > 0)
        return self.between(-x.rank, x.rank - 1)

    # Sources.

    def name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def _check_size(self, shape):
        largest = max(most(count(shape)), *map(most, shape), 0)
        require(len(shape) <= MAX_RANK and largest <= (150_000 if self.is_large else 8_000))

    def draw(self, shape, dtype, scale=1.0, mean=0.0):
        if dtype == BOOL:
            return np.asarray(self.numbers.random(shape) < 0.6)
        if dtype in FLOATS:
            return np.asarray(self.numbers.standard_normal(shape) * scale + mean).astype(dtype)
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize == 1 else (-9, 9)
        return self.numbers.integers(low, high, shape, dtype, endpoint=True)

    def input(self, shape, dtype=None, draw=None):
        """`draw(shape, run)` gives its contents."""
        self._check_size(shape)
        x = Value(self, self.name("in"), self.float if dtype is None else dtype, tuple(shape))
        has_ties = draw is None and x.dtype in FLOATS and self.chance(0.1)
        for run, feeds in enumerate(self.feeds):
            sizes = [sizes_of(extent)[run] for extent in shape]
            array = draw(sizes, run) if draw else self.draw(sizes, x.dtype)
            feeds[x.name] = np.asarray(np.round(array * 2) / 2 if has_ties else array).astype(x.dtype)
        declared = [extent if is_fixed(extent) else self._symbol(extent) for extent in shape]
        self.inputs.append(helper.make_tensor_value_info(x.name, onnx_type(x.dtype), declared))
        self.values.append(x)
        return x

    def _symbol(self, extent):
        return "n" + "_".join(map(str, extent.sizes)) if self.chance(0.85) else None

    def constant(self, array, dtype=I64):
        array = np.asarray(array).astype(dtype)
        x = Value(self, self.name("c"), array.dtype, array.shape)
        self.initializers.append(numpy_helper.from_array(array, x.name))
        return x

    def weights(self, shape, dtype, scale=1.0, mean=0.0):
        """A constant, or an input now and then and wherever the shape varies."""
        self._check_size(shape)
        if is_fixed(*shape) and self.chance(0.92):
            return self.constant(self.draw(shape, dtype, scale, mean), dtype)
        return self.input(shape, dtype, lambda sizes, _: self.draw(sizes, dtype, scale, mean))

    def scalar_extent(self, extent):
        """An extent as an int64 scalar, read from a tensor's shape, computed from others, or given as an input."""
        if is_fixed(extent):
            return self.constant(extent)
        holders = [x for x in self.values if extent in x.shape] if self.chance(0.95) else []
        if holders and not (extent.formula and self.chance(0.3)):
            x = self.choice(*holders)
            shape = self.node("Shape", [x], (x.rank,), I64, shared=False)
            return self.node("Gather", [shape, self.constant(x.shape.index(extent))], (), shared=False)
        if not extent.formula:
            return self.input((), I64, lambda _, run: extent.sizes[run])
        op, *operands = extent.formula
        return self.node(op, [self.scalar_extent(operand) for operand in operands], (), shared=False)

    def extents(self, shape):
        """Extents as an int64 vector."""
        if is_fixed(*shape):
            return self.constant(shape)
        zero = self.constant([0])
        parts = [
            self.constant([extent])
            if is_fixed(extent)
            else self.node("Unsqueeze", [self.scalar_extent(extent), zero], (1,), shared=False)
            for extent in shape
        ]
        return self.node("Concat", parts, (len(shape),), shared=False, axis=0)

    # Nodes.

    def node_with_results(self, op, operands, types, shared=True, **attributes):
        """Later steps may read the results too, unless they are not `shared`. A None is an omitted operand."""
        for shape, _ in types:
            self._check_size(shape)
        results = [Value(self, self.name("v"), dtype, tuple(shape)) for shape, dtype in types]
        names = ["" if x is None else x.name for x in operands]
        while names and not names[-1]:
            names.pop()
        self.nodes.append(helper.make_node(op, names, [x.name for x in results], **attributes))
        if shared:
            self.values += results
        return results

    def node(self, op, operands, shape=None, dtype=None, **attributes):
        """The result's shape and type default to the first operand's."""
        result = (operands[0].shape if shape is None else shape, operands[0].dtype if dtype is None else dtype)
        return self.node_with_results(op, operands, [result], **attributes)[0]

    def map(self, op, *operands, dtype=None, **attributes):
        """A broadcasting operator. Numbers take the type of the last tensor."""
        common = [x.dtype for x in operands if isinstance(x, Value)][-1]
        operands = [x if isinstance(x, Value) else self.constant(x, common) for x in operands]
        shape = broadcast(*(x.shape for x in operands))
        require(shape is not None)
        return self.node(op, operands, shape, common if dtype is None else dtype, **attributes)

    def cast(self, x, dtype):
        if x.dtype in FLOATS and dtype.kind in "iu":  # Out of range, the result is undefined.
            x = self.node("Clip", [x, self.constant(0 if dtype == U8 else -99, x.dtype), self.constant(99, x.dtype)])
        return x if x.dtype == dtype else self.node("Cast", [x], dtype=dtype, to=onnx_type(dtype))

    def transpose(self, x, order):
        return self.node("Transpose", [x], [x.shape[axis] for axis in order], perm=list(order))

    def reshape(self, x, shape):
        if x.may_be_empty:
            return self.node("Reshape", [x, self.extents(shape)], shape, allowzero=1)
        spelled = [
            0 if x.shape[i : i + 1] == (extent,) and self.chance(0.3) else extent for i, extent in enumerate(shape)
        ]
        if spelled and self.chance(0.5):
            spelled[self.between(0, len(shape) - 1)] = -1
        return self.node("Reshape", [x, self.extents(spelled)], shape)

    def expand(self, x, shape):
        return self.node("Expand", [x, self.extents(shape)], broadcast(x.shape, shape))

    def reduce(self, op, x, axes, keep=True):
        reduced = {axis % x.rank for axis in axes}
        shape = [1 if axis in reduced else extent for axis, extent in enumerate(x.shape) if keep or axis not in reduced]
        if self.opset >= 18 or op == "ReduceSum":
            return self.node(op, [x, self.constant(axes)], shape, keepdims=int(keep))
        return self.node(op, [x], shape, axes=list(axes), keepdims=int(keep))

    @contextlib.contextmanager
    def region(self):
        """Gives the list of the nodes built meanwhile, whose results are not visible afterwards."""
        outer = self.nodes, self.values
        self.nodes, self.values = [], list(self.values)
        try:
            yield self.nodes
        finally:
            self.nodes, self.values = outer

    # Operands for the next step.

    def pick(self, suits=lambda x: True):
        """Mostly the latest value that suits, which makes long chains with some branches. None if none does."""
        found = [x for x in self.values if suits(x)]
        if not found:
            return None
        return found[-1] if self.chance(0.7) else self.choice(*found)

    def tensor(self, min_rank=0, max_rank=MAX_RANK):
        x = self.pick(lambda x: min_rank <= x.rank <= max_rank)
        return x or self.input([self.extent() for _ in range(self.between(min_rank, min(max_rank, min_rank + 3)))])

    def floats(self, min_rank=0, max_rank=MAX_RANK):
        x = self.tensor(min_rank, max_rank)
        return x if x.dtype in (F16, F32, F64) else self.cast(x, self.float)

    def partner(self, x, dtype=None):
        """Something that broadcasts with `x`: an earlier value, a constant or an input."""
        dtype = x.dtype if dtype is None else dtype
        twins = [y for y in self.values if y.dtype == dtype and y.shape == x.shape[max(x.rank - y.rank, 0) :]]
        if twins and self.chance(0.45):
            return self.choice(*twins)
        if self.chance(0.2):
            return self.constant(np.full((1,) * self.between(0, x.rank), self.choice(0, 1, 1, 2, 3)), dtype)
        return self.weights([self._broadcastable(extent) for extent in x.shape[self.between(0, x.rank) :]], dtype)

    def _broadcastable(self, extent):
        if self.is_dynamic and self.chance(0.1):  # Whether it repeats is known only at run time.
            return Varying(tuple(self.choice(1, size) for size in sizes_of(extent)))
        return self.size() if extent == 1 and self.chance(0.1) else self.choice(extent, extent, 1)
