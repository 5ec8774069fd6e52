"""The cases of operators.py."""

from . import elementwise, movement, products, reductions, windows

CASES = {case.name: case for family in (elementwise, movement, reductions, windows, products) for case in family.CASES}
