"""The case that a seed stands for: a valid model, how to build it, and the inputs of its runs."""

import contextlib
from dataclasses import dataclass

import onnx
from onnx import helper

from differential import arithmetic, control_flow, formulas, indexing, long_tail, places, products, quantized, sums
from differential.builder import Builder, Unsuitable

STEPS = arithmetic.STEPS | indexing.STEPS | products.STEPS | formulas.STEPS | control_flow.STEPS | long_tail.STEPS
STEPS |= sums.STEPS | places.STEPS | quantized.STEPS


@dataclass
class Case:
    model: onnx.ModelProto
    runs: list  # Of inputs by name.
    precision: str = "fp32"
    threads: int = 1
    is_hinted: bool = False  # The build is told the first run's shapes.
    is_reloaded: bool = False  # The engine goes through its file.


def names_read_by(node):
    """With those that its subgraphs read."""
    inner = (name for attribute in node.attribute for child in attribute.g.node for name in names_read_by(child))
    return {*node.input, *inner}


def assemble(nodes, inputs, initializers, outputs, opset):
    """A model of only what the outputs need."""
    needed, kept = {output.name for output in outputs}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed |= names_read_by(node)
    inputs, initializers = ([x for x in sources if x.name in needed] for sources in (inputs, initializers))
    graph = helper.make_graph(kept[::-1], "random", inputs, outputs, initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def inputs_for(model, runs):
    return [{x.name: feeds[x.name] for x in model.graph.input} for feeds in runs]


def take_step(g, steps):
    """The results of one random step, or none if it was unsuitable."""
    (step,) = g.random.choices(steps, [STEPS[step] for step in steps])
    g.miss_rate = g.choice(0, 0, 0.08, 0.2)
    values = list(g.values)
    with contextlib.suppress(Unsuitable):
        results = step(g)
        return results if isinstance(results, list) else [results]
    g.values = values
    return []


def generate(seed):
    g = Builder(seed)
    # A model that draws on only some kinds of step repeats them, and so reaches their rarer combinations.
    share = g.choice(0.15, 0.4, 1)
    steps, wanted = [step for step in STEPS if g.chance(share)], g.choice(1, 2, 3, 4, 6, 8, 12)
    if g.chance(0.2):  # Long chains of re-indexing fuse into one kernel's index arithmetic.
        steps, wanted = [step for step in indexing.STEPS if g.chance(0.6)], g.between(6, 24)
    steps.append(arithmetic.binary)
    results = []
    while len(results) < wanted:
        results += take_step(g, steps)

    model = assemble(g.nodes, [], [], [x.declaration() for x in results], g.opset)
    read = set().union(*map(names_read_by, model.graph.node))
    outputs = [x for x in results if x.name not in read] or results[-1:]
    # A value that is also an output cannot be fused away.
    outputs += [x for x in g.values if x.name in read and g.chance(0.03)]
    model = assemble(g.nodes, g.inputs, g.initializers, [x.declaration() for x in dict.fromkeys(outputs)], g.opset)
    precision = g.choice(*g.precisions)
    return Case(model, inputs_for(model, g.feeds), precision, g.choice(1, 1, 3), g.chance(0.3), g.chance(0.2))
