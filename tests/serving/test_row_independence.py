"""The proof that lets requests share a run. Each verdict is also checked against what the model computes."""

import numpy as np
import pytest

import camshaft
from small_models import DIGITS, parse

WEIGHTS = "float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}"


def shape(name, *sizes):
    return f"{name} = Constant<value_ints = {list(sizes)}>()\n"


INDEPENDENT = {
    "elementwise": "y = Mul(x, x)",
    "softmax": "y = Softmax<axis = 1>(x)",
    "matmul": "y = MatMul(x, w)",
    "mean_of_each_row": "m = ReduceMean(x, one)\n y = Sub(x, m)",
    "running_sum": "y = CumSum(x, one)",
    "top_k": "y, i = TopK(x, one)",
    "concat": "y = Concat<axis = 1>(x, x)",
    "gather_columns": "y = Gather<axis = 1>(x, last)",
    "rows_flattened_and_restored": shape("s", -1, 2) + shape("t", -1, 4) + "a = Reshape(x, s)\n"
    "b = Softmax<axis = 1>(a)\n y = Reshape(b, t)",
    "rows_last_for_a_while": "a = Transpose(x)\n b = Softmax<axis = 0>(a)\n y = Transpose(b)",
    "rows_inside_a_flattened_axis": shape("s", 2, -1) + shape("t", 4, -1) + "a = Transpose(x)\n b = Reshape(a, s)\n"
    "c = Softmax<axis = 0>(b)\n d = Reshape(c, t)\n y = Transpose(d)",
    "constant_for_each_row": "s = Shape(x)\n c = ConstantOfShape(s)\n y = Concat<axis = 1>(x, c)",
}
DEPENDENT = {
    "softmax_over_rows": "y = Softmax<axis = 0>(x)",
    "mean_over_rows": "m = ReduceMean(x, zero)\n y = Sub(x, m)",
    "maximum_of_all": "m = ReduceMax(x)\n y = Div(x, m)",
    "running_sum_over_rows": "y = CumSum(x, zero)",
    "sorted_rows": "n = Shape<end = 1>(x)\n y, i = TopK<axis = 0>(x, n)",
    "normalized_over_rows": shape("s", 4) + "g = ConstantOfShape<value = float[1] {1}>(s)\n"
    "y = LayerNormalization<axis = 0>(x, g)",
    "reshape_that_mixes_rows": shape("s", 4, -1) + "a = Reshape(x, s)\n y = Transpose(a)",
    "transpose_undone_by_reshape": shape("s", -1, 4) + "a = Transpose(x)\n y = Reshape(a, s)",
    "flattened_in_two_orders": shape("s", -1, 4) + "a = Transpose(x)\n b = Reshape(a, last)\n c = Reshape(x, last)\n"
    "d = Add(b, c)\n y = Reshape(d, s)",
    "row_count_as_a_value": "n = Shape<end = 1>(x)\n f = Cast<to = 1>(n)\n y = Mul(x, f)",
    "row_number_as_a_value": "s = Shape<end = 1>(x)\n n = Squeeze(s)\n a = Squeeze(zero)\n b = Squeeze(one)\n"
    "r = Range(a, n, b)\n f = Cast<to = 1>(r)\n c = Unsqueeze(f, one)\n y = Add(x, c)",
    "reversed_rows": shape("e", -(2**62)) + "y = Slice(x, last, e, zero, last)",
    "first_row_for_all": "f = Gather(x, zero)\n y = Add(x, f)",
    "rows_times_rows": "t = Transpose(x)\n g = MatMul(x, t)\n y = MatMul(g, x)",
    "rows_repeated": "y = Concat<axis = 0>(x, x)",
    "rows_shifted": shape("p", 1, 0, -1, 0) + "y = Pad(x, p)",
    "rows_last": "y = Transpose(x)",
    "output_without_rows": "y = Identity(w)",
}


def build(signature, nodes):
    return camshaft.build(parse(f"g {signature} <{WEIGHTS}> {{ {nodes} }}"), device="cpu", effort=0)


def dependence(engine):
    return engine._core.row_dependence()


def joining_changes_nothing(engine):
    x = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    joined = engine.run([x])["y"]
    apart = [engine.run([part])["y"] for part in (x[:2], x[2:])]
    if joined.shape != (5, *apart[0].shape[1:]) or len(apart[0]) != 2:
        return False
    return np.allclose(joined, np.concatenate(apart), atol=1e-5)


@pytest.mark.parametrize("name", [*INDEPENDENT, *DEPENDENT])
def test_verdict_matches_behaviour(name):
    engine = build("(float[n, 4] x) => (float[?, ?] y)", {**INDEPENDENT, **DEPENDENT}[name])
    assert joining_changes_nothing(engine) == (name in INDEPENDENT)
    assert (dependence(engine) is None) == (name in INDEPENDENT), dependence(engine)


@pytest.mark.parametrize(
    ("signature", "nodes", "obstacle"),
    [
        ("(float[1, 4] x) => (float[1, 4] y)", "y = Relu(x)", 'input "x" has no first axis of free size'),
        ("(float[n] x, float s) => (float[n] y)", "y = Mul(x, s)", 'input "s" has no first axis of free size'),
        ("(float[n, n] x) => (float[n, n] y)", "y = Relu(x)", "on a second axis"),
        ("(float[n, 4] x, int64[m] i) => (float[m, 4] y)", "y = Gather(x, i)", "Gather"),
        ("(float[n, 4] x) => (float[n, 4] y)", "r = RandomUniformLike(x)\n y = Add(x, r)", "RandomUniformLike"),
        ("(float[n, 4] x) => (int64[2, ?] y)", "y = NonZero(x)", "NonZero"),
        ("(float[n, 4] x) => (float[n, 4] y)", "y = Softmax<axis = 0>(x)", "Softmax"),
    ],
)
def test_obstacle_is_named(signature, nodes, obstacle):
    assert obstacle in dependence(build(signature, nodes))


def test_inputs_may_name_their_rows_differently():
    assert dependence(build("(float[n, 4] a, float[m, 4] b) => (float[?, 4] y)", "y = Add(a, b)")) is None


def test_convolutional_network_is_independent():
    assert dependence(camshaft.build(DIGITS, device="cpu", effort=0)) is None
