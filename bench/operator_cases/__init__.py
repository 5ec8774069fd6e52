"""The cases of operators.py."""

from . import awkward, elementwise, movement, products, reductions, windows

FAMILIES = (elementwise, movement, reductions, windows, products, awkward)
CASES = {case.name: case for family in FAMILIES for case in family.CASES}
