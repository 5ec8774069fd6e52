"""Steps that move elements."""

import numpy as np

from differential.arithmetic import condition_on
from differential.builder import F32, I32, I64, require
from differential.extents import count, each, is_fixed, least, replaced, sizes_of

END = 2**63 - 1


def transposition(g):
    x = g.tensor(2)
    return g.transpose(x, g.shuffled(range(x.rank)))


def regrouping(g):
    x = g.tensor(1)
    axis = g.axis(x) % x.rank
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    match g.between(0, 5):
        case 0:
            return g.node("Flatten", [x], (count(before), extent * count(after)), axis=axis)
        case 1:
            return g.node("Unsqueeze", [x, g.constant([axis])], (*before, 1, extent, *after))
        case 2 if 1 in x.shape:
            return g.node("Squeeze", [x, g.constant([x.shape.index(1)])], replaced(x.shape, x.shape.index(1)))
        case 3 if after:
            return g.reshape(x, (*before, extent * after[0], *after[1:]))
        case 4:
            return g.reshape(x, g.shuffled(x.shape))
    factor = g.choice(*[k for k in (2, 3, 4, 8) if all(size % k == 0 for size in sizes_of(extent))] or [1])
    return g.reshape(x, (*before, *g.shuffled([factor, extent // factor]), *after))


def sliced(g, x, *cuts):
    """Each cut is an axis, a start, an end and a step."""

    def length(size, start, end, step):
        # Going backwards, ONNX clamps a start before the first element to that element.
        return len(range(size)[max(start, -size) : end : step])

    shape = x.shape
    for axis, *bounds in cuts:
        shape = replaced(shape, axis, each(length, shape[axis], *bounds))
    require(g.allows_empty or least(count(shape)) > 0)
    axes, starts, ends, steps = zip(*cuts, strict=True)
    return g.node("Slice", [x, g.extents(starts), g.extents(ends), g.constant(axes), g.constant(steps)], shape)


def slice_of(g, x):
    def cut(axis):
        half = x.shape[axis] // 2
        if g.chance(0.25):
            return axis, g.choice(-1, -2, END, half), g.choice(-END, -END, 0, -4), g.choice(-1, -1, -2, -3)
        return axis, g.choice(0, 0, 1, 2, -1, -3, half), g.choice(END, END, 1, 3, -1, half), g.choice(1, 1, 1, 2, 3)

    require(x.rank > 0)
    return sliced(g, x, *map(cut, g.shuffled(range(x.rank))[: g.choice(1, 1, 2)]))


def slicing(g):
    return slice_of(g, g.tensor(1))


def split(g):
    x = g.tensor(1)
    axis = g.axis(x)
    first = g.choice(x.shape[axis] // 2, g.between(0, least(x.shape[axis])))
    sizes = [first, x.shape[axis] - first]
    require(g.allows_empty or min(map(least, sizes)) > 0)
    types = [(replaced(x.shape, axis, size), x.dtype) for size in sizes]
    return g.choice(*g.node_with_results("Split", [x, g.extents(sizes)], types, axis=axis))


def concatenation(g):
    x = g.tensor(1)
    axis = g.axis(x)

    def fits(y):
        return (y.dtype, y.rank) == (x.dtype, x.rank) and replaced(y.shape, axis) == replaced(x.shape, axis)

    parts = [x]
    for _ in range(g.choice(0, 1, 1, 1, 2, 3)):
        is_new = g.chance(0.4)
        parts.append(
            g.weights(replaced(x.shape, axis, g.extent()), x.dtype) if is_new else g.choice(*filter(fits, g.values))
        )
    y = g.node("Concat", g.shuffled(parts), replaced(x.shape, axis, sum(part.shape[axis] for part in parts)), axis=axis)
    if g.chance(0.2):
        y = g.node("Concat", g.shuffled([x, y]), replaced(x.shape, axis, x.shape[axis] + y.shape[axis]), axis=axis)
    return slice_of(g, y) if g.chance(0.25) else y


def padded(g, x, before, after, mode="constant", fill=None):
    shape = [extent + low + high for extent, low, high in zip(x.shape, before, after, strict=True)]
    fill = None if fill is None else g.constant(fill, x.dtype)
    return g.node("Pad", [x, g.extents([*before, *after]), fill], shape, mode=mode)


def padding(g):
    x = g.floats(1)
    mode = g.choice("constant", "constant", "constant", "edge", "reflect", "wrap" if g.opset >= 19 else "edge")
    require(mode == "constant" or not x.may_be_empty)

    def amount(extent):
        if mode == "constant" and least(extent) > 2 and g.chance(0.1):
            return -1
        if mode == "constant" and g.chance(0.1):  # Up to a multiple, as windowed attention pads.
            return (extent + 3) // 4 * 4 - extent
        return min(g.choice(0, 0, 1, 2), least(extent) - 1 if mode == "reflect" else 2)

    before = list(map(amount, x.shape))
    y = padded(g, x, before, list(map(amount, x.shape)), mode, g.choice(None, 0, 1.5))
    if g.chance(0.2) and min(map(least, before)) >= 0:  # Cuts the padding off again, or nearly.
        return sliced(g, y, *((i, low + g.misses(), x.shape[i] + low + g.misses(), 1) for i, low in enumerate(before)))
    return slice_of(g, y) if g.chance(0.25) else y


def repetition(g):
    x = g.tensor()
    if x.rank > 0 and g.chance(0.4):
        repeats = [g.choice(1, 1, 2, 3) for _ in x.shape]
        return g.node(
            "Tile", [x, g.constant(repeats)], [extent * k for extent, k in zip(x.shape, repeats, strict=True)]
        )
    shape = [g.extent() for _ in range(g.between(0, 1))]
    shape += [g.extent() if extent == 1 else g.choice(1, extent) for extent in x.shape]
    y = g.expand(x, shape)
    return slice_of(g, y) if g.chance(0.25) else y


def indices_into(g, extent, shape, dtype=I64):
    require(least(extent) > 0)
    if not is_fixed(*shape) or g.chance(0.4):
        limits = sizes_of(extent)
        return g.input(shape, dtype, lambda sizes, run: g.numbers.integers(-limits[run], limits[run], sizes))
    limit = least(extent)
    if g.chance(0.5):  # Evenly spaced, unless they wrap or cross zero.
        steps = np.arange(count(shape)).reshape(shape) * g.choice(0, 1, 1, 2, -1) + g.between(0, limit - 1)
        return g.constant(steps % limit - g.choice(0, limit), dtype)
    return g.constant(g.numbers.integers(-limit, limit, shape), dtype)


def gathering(g):
    x = g.tensor(1)
    axis = g.axis(x)
    extent = x.shape[axis]
    match g.between(0, 5):
        case 0:
            indices = indices_into(g, extent, replaced(x.shape, axis, g.extent()))
            return g.node("GatherElements", [x, indices], indices.shape, axis=axis)
        case 1:
            depth = g.between(1, x.rank)
            indices = indices_into(g, min(map(least, x.shape[:depth])), (g.extent(), depth))
            return g.node("GatherND", [x, indices], (indices.shape[0], *x.shape[depth:]))
        case 2:  # Computed indices, as of an embedding.
            require(least(extent) > 0)
            indices = g.map("Mod", g.cast(g.tensor(0, 2), I64), g.scalar_extent(extent))
        case _:
            indices = indices_into(g, extent, [g.extent() for _ in range(g.choice(0, 0, 1, 1, 2))], g.choice(I64, I32))
            if g.chance(0.15):
                indices = g.expand(indices, (g.extent(), *indices.shape))
    return g.node("Gather", [x, indices], replaced(x.shape, axis, *indices.shape), axis=axis)


def scattering(g):
    x = g.cast(g.tensor(1), g.choice(F32, F32, I64))
    if g.opset >= 18 and g.chance(0.6):
        axis = g.axis(x)
        indices = indices_into(g, x.shape[axis], replaced(x.shape, axis, g.extent()))
        updates = g.weights(indices.shape, x.dtype)
        return g.node("ScatterElements", [x, indices, updates], axis=axis, reduction=g.choice("add", "max", "min"))
    # With no reduction, a repeated index has no defined result.
    rows = g.shuffled(range(least(x.shape[0])))[: g.between(1, 4)]
    updates = g.weights((len(rows), *x.shape[1:]), x.dtype)
    return g.node("ScatterND", [x, g.constant(np.reshape(rows, (-1, 1))), updates])


def pixel_shuffle(g):
    x = g.floats(4, 4)
    n, c, h, w = x.shape
    if all(size % 4 == 0 for size in sizes_of(c)):
        return g.node("DepthToSpace", [x], (n, c // 4, h * 2, w * 2), blocksize=2, mode=g.choice("DCR", "CRD"))
    require(all(size % 2 == 0 for size in sizes_of(h) + sizes_of(w)))
    return g.node("SpaceToDepth", [x], (n, c * 4, h // 2, w // 2), blocksize=2)


def triangle(g):
    return g.node("Trilu", [g.floats(2), g.constant(g.between(-2, 2))], upper=g.between(0, 1))


def selection(g):
    """Sums what a mask selects, through a tensor whose size depends on the data."""
    x = g.floats(1)
    mask = condition_on(g, x)
    require(mask.shape == x.shape)
    if g.chance(0.5):
        found = g.node("NonZero", [mask], (), I64, shared=False)
        kept = g.node("GatherND", [x, g.node("Transpose", [found], shared=False)], (), shared=False)
    else:
        kept = g.node("Compress", [x, g.reshape(mask, (count(x.shape),))], (), shared=False)
    return x + g.node("ReduceSum", [g.node("Tanh", [kept], shared=False)], keepdims=0)


STEPS = {
    transposition: 7,
    regrouping: 8,
    slicing: 5,
    split: 2,
    concatenation: 4,
    padding: 2.5,
    repetition: 3,
    gathering: 4,
    scattering: 1.5,
    pixel_shuffle: 1,
    triangle: 0.5,
    selection: 0.7,
}
