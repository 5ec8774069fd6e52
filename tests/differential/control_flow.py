"""Branches and loops, whose bodies read the values around them."""

from onnx import helper

from differential.arithmetic import function_of
from differential.builder import BOOL, I64, Value, onnx_type, require
from differential.extents import RUNS, Varying, each, least, replaced
from differential.formulas import layer
from differential.indexing import slice_of


def body_step(g, x):
    y = layer(g, x + g.partner(x) if g.chance(0.5) else x)
    require(y.shape == x.shape)
    return y


def subgraph(g, nodes, parameters, results):
    declared = [helper.make_tensor_value_info(x.name, onnx_type(x.dtype), [None] * x.rank) for x in parameters]
    return helper.make_graph(nodes, g.name("body"), declared, [x.declaration() for x in results])


def branch(g):
    x = g.floats(1)
    match g.between(0, 2):
        case 0:
            condition = g.weights((), BOOL)
        case 1:
            condition = g.map("Greater", g.scalar_extent(g.choice(*x.shape)), g.between(1, 5), dtype=BOOL)
        case _:
            condition = g.map("Greater", g.reduce("ReduceSum", x, list(range(x.rank)), keep=False), 0.25, dtype=BOOL)
    branches = {}
    for name in ("then_branch", "else_branch"):
        with g.region() as nodes:
            y = g.map("Identity", x) if g.chance(0.15) else body_step(g, x)
        branches[name] = subgraph(g, nodes, [], [y])
    return g.node("If", [condition], x.shape, x.dtype, **branches)


def loop(g):
    x = g.floats(1)
    trips = g.extent(lambda: g.between(1, 4), low=1)
    limit = g.scalar_extent(trips)
    trip, go_on = Value(g, g.name("trip"), I64, ()), Value(g, g.name("go_on"), BOOL, ())
    carried = Value(g, g.name("carried"), x.dtype, x.shape)
    with g.region() as nodes:
        g.values.append(carried)
        y = g.map("Tanh", body_step(g, carried) + g.cast(trip, x.dtype) * 0.25)
        results = [g.map("Identity", go_on), y, function_of(g, g.choice(carried, y))]
    body = subgraph(g, nodes, [trip, go_on, carried], results)
    types = [(x.shape, x.dtype), ((trips, *x.shape), x.dtype)]
    return g.choice(*g.node_with_results("Loop", [limit, g.constant(True, BOOL), x], types, body=body))


def independent_loop(g):
    """Each trip works on its own entry of an axis, and may add to a total."""
    x = g.floats(2)
    axis = g.axis(x) % x.rank
    trips = x.shape[axis]
    require(least(trips) > 0)
    limit = g.scalar_extent(trips)
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    trip, go_on = Value(g, g.name("trip"), I64, ()), Value(g, g.name("go_on"), BOOL, ())
    first = g.reduce("ReduceMax", x, [axis], keep=False)
    total = Value(g, g.name("total"), x.dtype, shape)
    with g.region() as nodes:
        row = g.node("Gather", [x, trip], shape, x.dtype, axis=axis)
        g.values.append(row)
        y = g.choice(layer, function_of, slice_of)(g, row + g.cast(trip, x.dtype) * 0.25)
        results = [g.map("Identity", go_on), g.map(g.choice("Add", "Max", "Min"), total, row), y]
    body = subgraph(g, nodes, [trip, go_on, total], results)
    types = [(shape, x.dtype), ((trips, *y.shape), y.dtype)]
    return g.choice(*g.node_with_results("Loop", [limit, g.constant(True, BOOL), first], types, body=body))


def uneven_branch(g):
    """Its result's extent depends on the branch that a run takes."""
    x = g.floats(1)
    choices = [g.chance(0.5) for _ in range(RUNS)]
    condition = g.input((), BOOL, lambda _, run: choices[run])
    branches, shapes = {}, []
    for name in ("then_branch", "else_branch"):
        with g.region() as nodes:
            y = function_of(g, slice_of(g, x))
        branches[name] = subgraph(g, nodes, [], [y])
        shapes.append(y.shape)
    taken = Varying(tuple(choices))
    shape = [a if a == b else each(lambda c, a, b: a if c else b, taken, a, b) for a, b in zip(*shapes, strict=True)]
    return g.node("If", [condition], shape, x.dtype, **branches)


def growing_loop(g):
    """Appends to its carried value, as a decoder does to its cache."""
    x = g.floats(1)
    axis = g.axis(x)
    require(least(x.shape[axis]) > 0)
    trips = g.extent(lambda: g.between(1, 4), low=1)
    limit = g.scalar_extent(trips)
    trip, go_on = Value(g, g.name("trip"), I64, ()), Value(g, g.name("go_on"), BOOL, ())
    carried = Value(g, g.name("carried"), x.dtype, x.shape)  # Its extent along the axis is never asked for.
    with g.region() as nodes:
        row = function_of(g, g.reduce("ReduceMean", carried, [axis]))
        results = [g.map("Identity", go_on), g.node("Concat", g.shuffled([carried, row]), axis=axis), row]
    body = subgraph(g, nodes, [trip, go_on, carried], results)
    types = [(replaced(x.shape, axis, x.shape[axis] + trips), x.dtype), ((trips, *row.shape), x.dtype)]
    return g.choice(*g.node_with_results("Loop", [limit, g.constant(True, BOOL), x], types, body=body))


STEPS = {branch: 1.5, loop: 1, independent_loop: 1, uneven_branch: 0.7, growing_loop: 0.7}
