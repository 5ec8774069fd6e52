"""The extent of an axis in each of a model's runs: an int if the model fixes it, and otherwise a Varying."""

import math
import operator
from dataclasses import dataclass, field

RUNS = 3
ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.floordiv}


@dataclass(frozen=True)
class Varying:
    sizes: tuple
    formula: tuple = field(default=(), compare=False)  # An ONNX operator and its two operands.

    def _apply(self, op, other):
        return Varying(tuple(map(ARITHMETIC[op], self.sizes, sizes_of(other))), (op, self, other))

    def __add__(self, other):
        return self if other == 0 else self._apply("Add", other)

    def __sub__(self, other):
        return self if other == 0 else self._apply("Sub", other)

    def __rsub__(self, other):
        return self * -1 + other

    def __mul__(self, other):
        return self if other == 1 else self._apply("Mul", other)

    def __floordiv__(self, other):
        return self if other == 1 else self._apply("Div", other)

    __radd__ = __add__
    __rmul__ = __mul__


def is_fixed(*extents):
    return not any(isinstance(extent, Varying) for extent in extents)


def sizes_of(extent):
    return (extent,) * RUNS if is_fixed(extent) else extent.sizes


def least(extent):
    return min(sizes_of(extent))


def most(extent):
    return max(sizes_of(extent))


def each(function, *extents):
    """The extent that `function` gives in each run."""
    return function(*extents) if is_fixed(*extents) else Varying(tuple(map(function, *map(sizes_of, extents))))


def count(shape):
    return math.prod(shape)


def replaced(shape, axis, *extents):
    """`shape` with any number of extents in the place of one."""
    axis %= len(shape)
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def broadcast(*shapes):
    """None if they do not broadcast in every run."""
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                if most(each(lambda a, b: 1 not in (a, b) and a != b, result[axis], extent)):
                    return None
                result[axis] = each(lambda a, b: b if a == 1 else a, result[axis], extent)
    return tuple(result)
