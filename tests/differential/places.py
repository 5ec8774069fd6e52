"""Blocks of layers whose results are joined and sliced, which the planner keeps inside one another's memory."""

from differential.builder import require
from differential.extents import replaced
from differential.products import epilogue, filters, matmul


def width(g):
    """Mostly whole packs, which a place needs."""
    return g.choice(8, 8, 16, 16, 24, 32, 4, 12, 5)


def convolved(g, x):
    channels, size = x.shape[1], g.choice(1, 1, 3)
    groups = g.choice(1, 1, 1, channels, 2 - channels % 2)
    outputs = channels if groups > 1 else width(g)
    w = filters(g, (outputs, channels // groups, size, size), x.dtype, channels // groups * size * size)
    return g.node("Conv", [x, w], replaced(x.shape, 1, outputs), pads=[size // 2] * 4, group=groups)


def layer(g, x, axis):
    """Keeps every extent but that of `axis`."""
    if g.chance(0.1):
        return g.node("Softmax", [x], axis=axis) if g.chance(0.5) else g.map("Tanh", x)
    if x.rank == 4 and g.chance(0.2):
        return g.node(g.choice("MaxPool", "AveragePool"), [x], kernel_shape=[3, 3], pads=[1] * 4)
    depth = x.shape[axis]
    y = convolved(g, x) if x.rank == 4 else matmul(g, x, filters(g, (depth, width(g)), x.dtype, depth))
    return epilogue(g, y, axis) if g.chance(0.4) else y


def joined(g, parts, axis):
    extent = sum((part.shape[axis] for part in parts[1:]), parts[0].shape[axis])
    return g.node("Concat", parts, replaced(parts[0].shape, axis, extent), axis=axis)


def halves(g, x, axis):
    require(x.shape[axis] > 1)
    first = g.choice(x.shape[axis] // 2, min(8, x.shape[axis] - 1))
    sizes = [first, x.shape[axis] - first]
    types = [(replaced(x.shape, axis, size), x.dtype) for size in sizes]
    return g.node_with_results("Split", [x, g.constant(sizes)], types, axis=axis)


def joined_layers(g):
    """Split stages, dense blocks and side-by-side branches, of images or of rows, in any mixture."""
    leading = [g.extent(lambda: g.between(1, 3)), g.extent(lambda: g.between(1, 5), low=1)]
    is_image = g.chance(0.65)
    x = g.input([leading[0], width(g), leading[1], g.between(1, 4)] if is_image else [*leading, width(g)])
    axis = 1 if is_image else 2
    parts = [layer(g, x, axis)]
    for _ in range(g.between(1, 4)):
        match g.between(0, 4):
            case 0:
                parts[-1:] = halves(g, parts[-1], axis)
                parts.append(layer(g, parts[-1], axis))
            case 1:
                parts.append(layer(g, joined(g, parts, axis), axis))
            case 2:
                parts = [joined(g, parts, axis)]
                parts.append(layer(g, parts[0], axis))
            case _:
                parts.append(layer(g, g.choice(x, *parts), axis))
    if g.chance(0.25):
        parts = g.shuffled([*parts, g.choice(x, *parts)])
    whole = joined(g, parts, axis)
    if g.chance(0.25):  # A place inside a place, along another axis.
        twins = [y for y in g.values if y.shape == whole.shape and y.dtype == whole.dtype and y is not whole]
        other = g.choice(*twins) if twins else g.map("Tanh", whole)
        whole = joined(g, g.shuffled([whole, other]), g.choice(0, 2 if is_image else 1))
    return layer(g, whole, axis) if g.chance(0.8) else whole


STEPS = {joined_layers: 8}
