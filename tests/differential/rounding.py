"""What rounding can explain, by Monte Carlo arithmetic.

An implementation of an operator is right if it gives nearly the exact result for nearly its operands. So the model is
evaluated node by node, many times, with random errors of that size on the operands and results of each node that
rounds. How far an output element moves is how far a right implementation may be from the interpreter, however the
model cancels, amplifies or branches. Operators that do not round get no errors, and so no allowance.
"""

import contextlib
import math
import signal

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from camshaft import _core
from differential.builder import BF16, F16, F32, F64, FLOATS, onnx_type

STORAGE = {"fp32": F32, "fp16": F16, "bf16": BF16}
# The largest random error, in machine epsilons. Half types are computed in float32, and so round only once.
ERROR_EPSILONS = {F64: 16, F32: 16, F16: 2, BF16: 2}
# A sample crosses a near tie about every other time. So many all but never miss one, or a few together.
MAX_SAMPLES = 128
# The samples' largest deviation falls short of the largest possible.
MARGIN = 2

MOVES = {
    *("Compress", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity"),
    *("Pad", "Reshape", "ScatterND", "Shape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose"),
    *("Trilu", "ReverseSequence", "OneHot", "Unsqueeze", "Where"),
}
EXACT = MOVES | {
    *("Abs", "ArgMax", "ArgMin", "Ceil", "Clip", "Equal", "Floor", "GlobalMaxPool", "Greater", "GreaterOrEqual"),
    *(
        "Hardmax",
        "IsNaN",
        "Less",
        "LessOrEqual",
        "Max",
        "MaxPool",
        "Min",
        "Neg",
        "NonZero",
        "ReduceMax",
        "ReduceMin",
        "Relu",
    ),
    *("Round", "Sign", "TopK"),
}
SEQUENCE_OPERATORS = {"ConcatFromSequence", "SequenceAt", "SequenceInsert", "SplitToSequence"}
# Their later operands are parameters.
ROUND_FIRST_OPERAND = {"Pow", "Resize"}
MAY_UNDERFLOW = {"Div", "Exp", "Mul", "Pow"}
# Near a result of zero, libraries keep these accurate only in absolute terms.
ABSOLUTE_ERROR = {"Celu", "Elu", "Gelu", "LogSoftmax", "ReduceLogSumExp", "Selu", "Sigmoid", "Softplus"}
# Winograd's method, interpolation, gates and a running softmax err in proportion to the largest element.
NORMWISE_ERROR = {"Attention", "Conv", "GridSample", "GRU", "LSTM", "Resize", "RNN"}
# IEEE arithmetic says what these make of a NaN, an infinity or a huge number, such as a mask brings.
TAKE_ANY_NUMBER = {"Add", "Div", "Exp", "IsNaN", "Mul", "Softmax", "Sub"}
# Beyond this, whether a sum of squares overflows float32 depends on how it is computed.
HUGE = 1e17
# A sum of more terms is no layer's, and an engine must expect it to leave float16's range.
LONG_SUM = 1024


def is_count(op, operands):
    """Whether a convolution adds up whole numbers, which it does exactly in any order."""
    arrays = [x for x in operands if x is not None]
    if op != "Conv" or not all(x.dtype == F32 and (x == np.round(x)).all() for x in arrays):
        return False
    largest = [float(np.abs(x).max(initial=0)) for x in arrays]
    return largest[0] * largest[1] * math.prod(arrays[1].shape[1:]) + sum(largest[2:]) < 2**24


def is_defined(op, operands, results, storage):
    """Whether every right implementation gives about these results, and not a NaN or an infinity of its own."""
    numbers = [x.astype(F64) for x in operands if x is not None and x.dtype in FLOATS]
    limit = min(HUGE, float(ml_dtypes.finfo(storage).max))
    if all((np.abs(x) < limit).all() for x in numbers):
        return all((np.abs(x.astype(F64)) < limit).all() for x in results if x.dtype in FLOATS)
    if op == "MatMul":
        return not any((np.abs(x) >= limit).any() for x in numbers)
    if op in TAKE_ANY_NUMBER or (op == "Cast" and results[0].dtype in FLOATS):
        return True
    return op in EXACT and not any(np.isnan(x).any() for x in numbers)


def distance(a, b):
    """Elementwise. It is infinite where a NaN or an infinity is not matched."""
    if a.dtype.kind in "iu":
        return np.where(a == b, 0, np.maximum(np.abs(a.astype(F64) - b.astype(F64)), 1))
    a, b = a.astype(F64), b.astype(F64)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


class Evaluation:
    """Runs a model node by node in the interpreter, with rounding errors if it is given a random generator."""

    def __init__(self, model, precision):
        self.model = model
        self.storage = STORAGE[precision]
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.single_nodes = {}
        self.first_orders = {}  # Of each Equal's operands, in the first run.
        self.undefined = set()  # The values that follow from an overflow, a domain error or a NaN.
        self.totals = set()  # The long sums and their extremes, which are held to float32's range in any precision.

    def run(self, feeds, random=None, scale=1):
        """Every value, by name."""
        self.random, self.scale = random, scale
        self.values = self.constants | feeds
        self._run_graph(self.model.graph)
        return self.values

    def _run_graph(self, graph):
        for node in graph.node:
            if node.op_type in ("If", "Loop"):
                results, sources = self._branch(node) if node.op_type == "If" else self._loop(node)
            elif node.op_type in SEQUENCE_OPERATORS:
                results, sources = self._on_sequence(node), []
            else:
                results, sources = self._compute(node), []
            self.values.update(zip(node.output, results, strict=True))
            if self.undefined.intersection([*node.input, *sources]):
                self.undefined.update(node.output)
        return [self.values[output.name] for output in graph.output]

    def _branch(self, node):
        taken = helper.get_node_attr_value(node, "then_branch" if self.values[node.input[0]] else "else_branch")
        return self._run_graph(taken), [output.name for output in taken.output]

    def _loop(self, node):
        """Of the generator's kind: one or more trips, one carried value and one scan output."""
        body = helper.get_node_attr_value(node, "body")
        trips, go_on, carried = (self.values[name] for name in node.input)
        rows = []
        for trip in range(trips):
            self.values.update(zip((x.name for x in body.input), (np.array(trip), go_on, carried), strict=True))
            go_on, carried, row = self._run_graph(body)
            rows.append(row)
        return [carried, np.stack(rows)], [output.name for output in body.output]

    def _on_sequence(self, node):
        return ReferenceEvaluator(node).run(None, {name: self.values[name] for name in node.input})

    def _compute(self, node):
        op = node.op_type
        given = [self.values.get(name) for name in node.input]
        operands = list(given)
        # A narrower storage type may round any value.
        is_exact = op in EXACT or is_count(op, given)
        rounds = self.random is not None and (not is_exact or (self.storage != F32 and op not in MOVES))
        if rounds:
            if op in ("Softmax", "LogSoftmax"):  # Equal scores must stay equal, however large.
                peak = given[0].max(helper.get_node_attr_value(node, "axis"), keepdims=True, initial=-np.inf)
                operands[0] = np.where(np.isfinite(peak), given[0] - peak, given[0])
            for i in range(1 if op in ROUND_FIRST_OPERAND else len(operands)):
                # A cast rounds only its result, which may be to the type that a fused kernel never stores.
                if operands[i] is not None and (op != "Cast" or self.storage != F32):
                    operands[i] = self._disturbed(operands[i])
        results = self._interpret(node, operands)
        if op == "Equal" and operands[0].dtype in FLOATS:
            # If the errors change the operands' order, smaller ones may make them equal.
            order = np.sign(operands[0].astype(F64) - operands[1])
            crossed = order * self.first_orders.setdefault(node.output[0], order) < 0
            if crossed.any() and self.random.random() < 0.5:
                results[0] = results[0] | crossed
        if rounds:
            floors = [self._error_floor(op, result) for result in results]
            floors[0] = floors[0] + self._underflows(node, operands, results[0]) * float(np.finfo(F16).tiny)
            results = [self._disturbed(*pair) for pair in zip(results, floors, strict=True)]

        is_long_sum = op == "MatMul" and given[0].shape[-1] > LONG_SUM and self.constants.keys().isdisjoint(node.input)
        reads_total = not self.totals.isdisjoint(node.input)
        if is_long_sum or (reads_total and op == "ReduceMax"):
            self.totals.update(node.output)
        if op not in MOVES and not is_defined(op, given, results, F32 if is_long_sum or reads_total else self.storage):
            self.undefined.update(node.output)
        return results

    def _underflows(self, node, operands, result):
        """Where a result in float16 has been rounded to zero. A fused kernel keeps it, in float32."""
        if node.op_type not in MAY_UNDERFLOW or result.dtype != F16 or result.all():
            return False
        wide = [x.astype(F32) if x.dtype == F16 else x for x in operands]
        return (result == 0) & (self._interpret(node, wide)[0] != 0)

    @staticmethod
    def _error_floor(op, result):
        if op in NORMWISE_ERROR and result.size:
            return np.abs(np.nan_to_num(result.astype(F64), posinf=0, neginf=0)).max()
        return float(op in ABSOLUTE_ERROR)

    def _disturbed(self, x, floor=0.0):
        if x.dtype not in FLOATS:
            return x
        stored = self.storage if x.dtype == F32 else x.dtype
        limits, wide = ml_dtypes.finfo(stored), x.astype(F64)
        # A subnormal's error is that of the smallest normal number. Zero is exact.
        magnitude = np.where(np.isfinite(wide), np.abs(wide) + floor + (wide != 0) * float(limits.tiny), 0)
        error = (
            self.random.uniform(-self.scale, self.scale, x.shape)
            * magnitude
            * (ERROR_EPSILONS[stored] * float(limits.eps))
        )
        largest = float(ml_dtypes.finfo(x.dtype).max)
        return np.where(np.isfinite(wide), np.clip(wide + error, -largest, largest), wide).astype(x.dtype)

    def _interpret(self, node, operands):
        feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(operands) if x is not None}
        key = (node.output[0], *((x.shape, x.dtype) for x in feeds.values()))
        if key not in self.single_nodes:
            alone = helper.make_node(node.op_type, [name and f"x{i}" for i, name in enumerate(node.input)], node.output)
            alone.attribute.extend(node.attribute)
            inputs = [helper.make_tensor_value_info(name, onnx_type(x.dtype), x.shape) for name, x in feeds.items()]
            graph = helper.make_graph([alone], "node", inputs, map(helper.make_empty_tensor_value_info, node.output))
            model = helper.make_model(graph, ir_version=self.model.ir_version, opset_imports=self.model.opset_import)
            self.single_nodes[key] = model.SerializeToString()
        return self.run_node(self.single_nodes[key], feeds)

    def run_node(self, model, feeds):
        return list(_core.interpret(model, feeds).values())


@contextlib.contextmanager
def untimed():
    """Stops the timer that finds stalls, which are the engine's. Samples of a long loop may take minutes."""
    remaining = signal.setitimer(signal.ITIMER_PROF, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, *remaining)


class Allowance:
    """How far rounding moves each output of one run. Samples are drawn only as they are needed."""

    def __init__(self, model, feeds, expected, precision):
        self.evaluation = Evaluation(model, precision)
        self.feeds, self.expected = feeds, expected
        self.random = np.random.default_rng(0)
        # Samples are measured from this, since a fault in the whole model's import would otherwise excuse itself.
        self.undisturbed = self.evaluation.run(feeds)
        self.spread = {name: np.zeros(array.shape) for name, array in expected.items()}
        self.samples = 0

    def is_undefined(self, name):
        return name in self.evaluation.undefined

    @untimed()
    def unexplained(self, name, got):
        """The elements of an output that are further from the interpreter's than rounding takes them."""
        error = distance(got, self.expected[name])
        while (error > MARGIN * self.spread[name]).any() and self.samples < MAX_SAMPLES and not self.is_undefined(name):
            # Past a branch, large errors may hide an effect that small ones have.
            values = self.evaluation.run(self.feeds, self.random, 1 / 8 if self.samples % 4 == 3 else 1)
            self.samples += 1
            for output, spread in self.spread.items():
                self.spread[output] = np.maximum(spread, distance(values[output], self.undisturbed[output]))
        return error > MARGIN * self.spread[name]
