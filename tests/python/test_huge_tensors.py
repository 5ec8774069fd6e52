"""Tensors of over 2^31 elements on the GPU. Each test takes up to 16 GiB of GPU memory, and as much on the host."""

import re

import numpy as np
import pytest

import camshaft
from backends.offline import compile_for
from backends.operator_cases.case import case, data, integers, weight
from backends.test_operators import assert_close
from camshaft import _core

ELEMENTS = 2**31 + 2**28 + 2**25
PERIOD = 251  # A prime, so that a position that has wrapped around finds another value.

# In each, a row of the output depends only on that row of the input.
BY_ROWS = [
    case("maps", "a = Abs(x)  y = Add(a, x)", x="f16[n,64]"),
    case("transpose", "y = Transpose<perm=[0, 2, 1]>(x)", x="u8[n,8,8]"),
    case("pad", "y = Pad(x, $[0, 1, 0, 2])", x="u8[n,64]"),
    case("softmax", "y = Softmax(x)", x="f16[n,64]"),
    case("layer_norm", "y = LayerNormalization(x, scale)", x="f16[n,64]", scale=weight("f16[64]")),
    case("reduce", "y = ReduceMax(x, $[1])", x="f16[n,64]"),
    case("prefix", "y = CumSum(x, $1)", x=data("f16[n,64]", integers(0, 3))),
    case("sort", "y, at = TopK(x, $[2])", x="u8[n,64]"),
    case("matmul", "y = MatMul(x, w)", x="f16[n,64]", w=weight("f16[64,64]")),
    case("conv", "y = Conv<pads=[1, 1, 1, 1]>(x, w)", x="f16[n,8,4,4]", w=weight("f16[8,8,3,3]")),
    case("depthwise", "y = Conv<group=8, pads=[1, 1, 1, 1]>(x, w)", x="f16[n,8,4,4]", w=weight("f16[8,1,3,3]")),
    case("pool", "y = MaxPool<kernel_shape=[2, 2]>(x)", x="f16[n,8,4,4]"),
]


@pytest.fixture(params=[pytest.param(kind, marks=pytest.mark.gpu) for kind in ("symbolic", "fixed")])
def run(request):
    def build_and_run(example, size, feeds):
        model = example.model(fixed_size=size if request.param == "fixed" else None)
        return camshaft.build(model, device="cuda", effort=0).run(feeds)

    return build_and_run


@pytest.mark.parametrize("example", BY_ROWS, ids=lambda example: example.name)
def test_rows_on_both_sides_of_the_limit(example, run):
    period = example.feeds({"n": PERIOD})["x"]
    rows = ELEMENTS // period[0].size
    outputs = run(example, {"n": rows}, {"x": np.resize(period, (rows, *period.shape[1:]))})
    sample = np.r_[0:rows:997, 2**31 // period[0].size + np.arange(-PERIOD, PERIOD), rows - PERIOD : rows]
    for name, want in _core.interpret(example.model(), {"x": period}).items():
        assert_close(outputs[name][sample], want[sample % PERIOD], example, "fp32", name)


def test_positions_beyond_the_limit(run):
    x = np.zeros(ELEMENTS, np.uint8)
    x[[5, 2**31 + 5, -2]] = [1, 3, 2]
    nodes = 'at = ArgMax(x)  picked = Gather(x, i)  changed = ScatterElements<reduction="add">(x, i, picked)'
    example = case("positions", nodes, also="picked", x="u8[n]", i="i64[2]")
    outputs = run(example, {"n": ELEMENTS}, {"x": x, "i": np.array([2**31 + 5, -2])})
    assert (outputs["at"].tolist(), outputs["picked"].tolist()) == ([2**31 + 5], [3, 2])
    assert np.flatnonzero(outputs["changed"]).tolist() == [5, 2**31 + 5, ELEMENTS - 2]
    assert outputs["changed"][[5, 2**31 + 5, -2]].tolist() == [1, 6, 4]


def test_strides_whose_multiples_pass_the_limit(run):
    """Each thread reads a column, whose last element is seven strides from its first."""
    columns = ELEMENTS // 7
    x = np.resize(np.arange(PERIOD, dtype=np.uint8), (8, columns))
    y = run(case("columns", "y = Transpose(x)", x="u8[8,n]"), {"n": columns}, {"x": x})["y"]
    np.testing.assert_array_equal(y[::997], x.T[::997])


def test_a_lanes_position_is_computed_in_64_bits(tmp_path, monkeypatch):
    """The stride fits in an int, and the last lane's position does not. This needs NVRTC, but no GPU."""
    monkeypatch.setenv("CAMSHAFT_DUMP_KERNELS", str(tmp_path))
    monkeypatch.setenv("CAMSHAFT_CACHE_DIR", "")
    compile_for(case("columns", "y = Transpose(x)", x="u8[8,400000000]").model())
    source = "".join(path.read_text() for path in tmp_path.glob("*.cu"))
    assert set(re.findall(r"(int64_t\(lane\)|lane) \* \d{9}", source)) == {"int64_t(lane)"}
