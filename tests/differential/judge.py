"""Runs one case in the engine, the interpreter and onnxruntime, and says whether they agree."""

import contextlib
import functools
from collections import Counter

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import camshaft
from backends.test_operators import STORAGE, TOLERANCES
from camshaft import _core
from differential.definitions import DEFINITIONS
from differential.generator import names_read_by
from differential.rounding import Allowance, Evaluation, distance
from differential.shared_memory import run_in_shared_memory

HALF_TYPES = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}


class Fault(Exception):
    """Its arguments are the stage at fault, and what was wrong."""


def half_types_behind(graph):
    """For each value, the half types that it has been through."""
    types = {x.name: {x.type.tensor_type.elem_type} for x in graph.input}
    types |= {x.name: {x.data_type} for x in graph.initializer}
    for node in graph.node:
        own = {attribute.i for attribute in node.attribute if attribute.name == "to"}
        types |= dict.fromkeys(node.output, own.union(*(types.get(name, ()) for name in names_read_by(node))))
    return {name: [HALF_TYPES[t] for t in found if t in HALF_TYPES] for name, found in types.items()}


def is_close(got, want, types=()):
    """Within the tolerance of a single operator's test, which spares most outputs the sampling."""
    error = distance(got, want)
    if want.dtype.name not in TOLERANCES or not error.any():
        return not error.any()
    size = np.nan_to_num(np.abs(want.astype(float)), posinf=0)
    typical = np.median(size[size > 0]) if size.any() else 0
    return (error <= max(TOLERANCES[name] for name in (want.dtype.name, *types)) * (size + typical)).all()


class Run:
    """One set of inputs, with the interpreter's outputs for it."""

    def __init__(self, model, feeds, half_types):
        self.expected = _core.interpret(model, feeds)
        self.feeds, self.half_types = feeds, half_types
        self.allowance = functools.cache(lambda precision: Allowance(model, feeds, self.expected, precision))

    def judge(self, stage, name, got, precision="fp32"):
        """The verdict on an output. Raises Fault if it is wrong."""
        got, want = np.asarray(got), self.expected[name]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise Fault(stage, f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
        if is_close(got, want, [STORAGE[precision], *self.half_types[name]]):
            return "close"
        allowance = self.allowance(precision)
        wrong = allowance.unexplained(name, got)
        if allowance.is_undefined(name):
            return "undefined"
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise Fault(
                stage,
                f"{wrong.sum()} of {name}{list(want.shape)} differ: {got[at]} at {list(at)}, where the interpreter has "
                f"{want[at]} and rounding moves it by {allowance.spread[name][at]:.2g}",
            )
        return "within rounding"


def build_engine(case, device, effort):
    shapes = {name: array.shape for name, array in case.runs[0].items()} if case.is_hinted else None
    runtime = {"device": device, "threads": case.threads, "specialize_repeated_shapes": False}
    engine = camshaft.build(case.model, precision=case.precision, shapes=shapes, effort=effort, **runtime)
    return camshaft.load(engine.to_bytes(), **runtime) if case.is_reloaded else engine


def onnxruntime_outputs(model, runs):
    """For each run, its outputs or none: onnxruntime lacks many types, and refuses many empty tensors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = None
    for feeds in runs:
        try:
            session = session or onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
            yield dict(zip((x.name for x in model.graph.output), session.run(None, feeds), strict=True))
        except Exception:  # Its errors have no common base.
            yield {}


class Arbitration(Evaluation):
    """Takes each node's results from ONNX's reference if it sides with the interpreter, and else from onnxruntime."""

    def run_node(self, model, feeds):
        parsed = onnx.load_from_string(model)
        with contextlib.suppress(Exception):  # It has gaps and faults of its own.
            results = ReferenceEvaluator(parsed, new_ops=DEFINITIONS).run(None, feeds)
            pairs = zip(results, super().run_node(model, feeds), strict=True)
            if all((got.dtype, got.shape) == (want.dtype, want.shape) and is_close(got, want) for got, want in pairs):
                return results
        (outputs,) = onnxruntime_outputs(parsed, [feeds])
        if not outputs:
            raise Fault("onnxruntime", f"it disagrees, and nothing confirms {parsed.graph.node[0].op_type}")
        return list(outputs.values())


def judge_importer(model, run, name, got):
    """The interpreter shares the engine's importer, which only another runtime can check."""
    if got is None:
        return "refused"
    with contextlib.suppress(Fault):
        return run.judge("onnxruntime", name, got)
    run.judge("onnxruntime", name, Arbitration(model, "fp32").run(run.feeds)[name])
    return "outvoted"


@np.errstate(all="ignore")
def check(case, device, effort=0, enter=lambda stage: None):
    """Counts the verdicts on the case's outputs, or raises Fault. `enter` is told each stage, in case it crashes."""
    verdicts = Counter()
    half_types = half_types_behind(case.model.graph)
    try:
        enter(stage := "interpreter")
        runs = [Run(case.model, feeds, half_types) for feeds in case.runs]
        enter(stage := "build")
        _core.verify(case.model, precision=case.precision)
        engine = build_engine(case, device, effort)
        enter(stage := "engine")
        # The last run meets what the first one cached.
        for run in (*runs, runs[0]):
            outputs = engine.run(run.feeds)
            verdicts.update((stage, run.judge(stage, name, outputs[name], case.precision)) for name in run.expected)
        enter(stage := "shared memory")
        random = np.random.default_rng(case.model.ByteSize())
        for _ in range(2):
            outputs_there, has_strayed = run_in_shared_memory(engine, runs[0].feeds, outputs, random)
            if has_strayed:
                raise Fault(stage, "memory outside the given outputs was written")
            verdicts.update((stage, runs[0].judge(stage, *each, case.precision)) for each in outputs_there.items())
        enter("onnxruntime alone")
        second_opinions = list(onnxruntime_outputs(case.model, case.runs))
        enter(stage := "onnxruntime")
        for run, outputs in zip(runs, second_opinions, strict=True):
            verdicts.update((stage, judge_importer(case.model, run, name, outputs.get(name))) for name in run.expected)
    except camshaft.Error as error:
        raise Fault(stage, str(error)) from None
    return verdicts
