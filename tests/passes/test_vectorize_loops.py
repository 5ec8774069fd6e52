"""Which loops become whole-tensor operations. The operator cases check their numbers on each device."""

import numpy as np
import pytest

import camshaft
from backends.operator_cases import CASES
from backends.operator_cases.case import case, data, integers


def has_loop(model):
    return any(step.operation == "loop" for step in camshaft.build(model, device="cpu").steps())


def loop(nodes, results="out", **inputs):
    body = f"<body = b (int64 i, bool c, h) => ({results}) {{ row = Gather(x, i)  {nodes} }}>"
    return case("loop", f'last, y = Loop(trips, "", first) {body}', trips=data("i64[]", integers(0, 9)), **inputs)


@pytest.mark.parametrize(
    "each", [each for each in CASES if "loop_independent" in each.name], ids=lambda each: each.name
)
def test_independent_trips_run_as_one(each):
    assert not has_loop(each.model())


@pytest.mark.parametrize(
    ("nodes", "width", "stays"),
    [
        pytest.param("next = Add(h, row)  out = Neg(row)", 64, False, id="total"),
        pytest.param("next = Add(h, row)  out = Neg(h)", 64, True, id="total_is_read"),
        pytest.param("next = Add(h, row)  out = Neg(next)", 64, True, id="running_total_is_read"),
        pytest.param("next = Sub(row, h)  out = Neg(row)", 64, True, id="order_matters"),
        pytest.param("next = Add(h, row)  out = RandomUniformLike(row)", 64, True, id="random"),
        pytest.param("next = Add(h, row)  out = Neg(row)", 2**18, True, id="large_trips"),
        pytest.param(
            "next = Add(h, row)  column = Unsqueeze(row, $[1])  all = Mul(column, row)  out = ReduceMax(all, $[1])",
            64,
            True,
            id="saves_memory",
        ),
    ],
)
def test_loop_stays_where_it_must(nodes, width, stays):
    assert has_loop(loop(nodes, "c, next, out", first=f"f32[{width}]", x=f"f32[9,{width}]").model()) == stays


def test_a_trip_beyond_the_table_is_still_an_error(device):
    model = loop("next = Add(h, row)  out = Neg(row)", "c, next, out", first="f32[2]", x="f32[n,2]").model()
    engine = camshaft.build(model, device=device)
    feeds = {"first": np.zeros(2, np.float32), "x": np.ones((3, 2), np.float32)}
    for trips in (4, 2**62):
        with pytest.raises(camshaft.Error, match="out of range"):
            engine.run({**feeds, "trips": np.array(trips)})
    np.testing.assert_array_equal(engine.run({**feeds, "trips": np.array(3)})["last"], [3, 3])
