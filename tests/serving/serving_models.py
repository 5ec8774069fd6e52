"""Models for the tests of camshaft.serving."""

import numpy as np

from small_models import parse

TABLE = np.array([10, 20, 30, 40], np.float32)
# Its rows are independent, and an index beyond 3 fails only once it runs.
LOOKUP = parse(
    """g (int64[n, k] index) => (float[n, k] value, int64[n, k] negated) <float[4] table = {10, 20, 30, 40}> {
        value = Gather(table, index)
        negated = Neg(index)
    }"""
)
# Joining its rows would change the answers.
SOFTMAX_OVER_ROWS = parse("g (float[n, 2] x) => (float[n, 2] y) { y = Softmax<axis = 0>(x) }")
