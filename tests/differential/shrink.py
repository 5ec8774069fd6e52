"""Cuts a failing case down to a few nodes that fail in the same stage."""

import contextlib
import dataclasses

import numpy as np
from onnx import helper

import camshaft
from differential.builder import BF16, onnx_type
from differential.generator import assemble, inputs_for
from differential.rounding import Evaluation


def gives_tensors(node):
    return node.op_type not in ("SplitToSequence", "SequenceInsert")


def edited(case, nodes, outputs, new_inputs=(), runs=None):
    graph = case.model.graph
    outputs = list(map(helper.make_empty_tensor_value_info, outputs))
    model = assemble(nodes, [*graph.input, *new_inputs], graph.initializer, outputs, case.model.opset_import[0].version)
    return dataclasses.replace(case, model=model, runs=inputs_for(model, runs or case.runs))


def with_inputs_for(case, node, values):
    """The case with the node's results as inputs. `values` has every value of each run."""
    inputs = []
    for name in node.output:
        extents = zip(*(run[name].shape for run in values), strict=True)
        shape = [sizes[0] if len(set(sizes)) == 1 else "n" + "_".join(map(str, sizes)) for sizes in extents]
        inputs.append(helper.make_tensor_value_info(name, onnx_type(values[0][name].dtype), shape))
    others = [other for other in case.model.graph.node if other.output != node.output]
    return edited(case, others, [output.name for output in case.model.graph.output], inputs, values)


@np.errstate(all="ignore")
def shrink(case, still_fails):
    for name in (name for node in case.model.graph.node if gives_tensors(node) for name in node.output):
        if still_fails(smaller := edited(case, case.model.graph.node, [name])):
            case = smaller
            break
    with contextlib.suppress(camshaft.Error):  # The interpreter may be what fails.
        values = [Evaluation(case.model, "fp32").run(feeds) for feeds in case.runs]
        for node in reversed(case.model.graph.node):
            can_be_fed = (
                node in case.model.graph.node and gives_tensors(node) and values[0][node.output[0]].dtype != BF16
            )
            if can_be_fed and still_fails(smaller := with_inputs_for(case, node, values)):
                case = smaller
    return case
