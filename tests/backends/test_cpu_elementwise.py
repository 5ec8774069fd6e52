"""The CPU's elementwise functions, and what it fuses them into."""

import math

import numpy as np
import pytest

import camshaft
from backends.operator_cases.case import DTYPES, any_value, case, data, each, integers
from backends.test_cpu import build
from camshaft import _core
from small_models import parse


def apply(nodes, x, **more):
    model = case("function", nodes, x="f32[n]", **dict.fromkeys(more, "f32[n]")).model()
    return camshaft.build(model, device="cpu").run({"x": x, **more})["y"]


TRIGONOMETRIC = ("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh")
erfc = np.vectorize(math.erfc)
# Each with the error that is allowed beside four units in the last place.
FUNCTIONS = {
    "Exp": (np.exp, 0),
    "Log": (np.log, 0),
    "Tanh": (np.tanh, 0),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 0),
    "Erf": (np.vectorize(math.erf), 0),
    "Gelu": (lambda x: x / 2 * erfc(-x / math.sqrt(2)), 1e-7),
    **{name: (getattr(np, name.lower().replace("a", "arc", name[0] == "A")), 0) for name in TRIGONOMETRIC},
    "Elu": (lambda x: np.where(x > 0, x, np.expm1(x)), 0),
}


@pytest.mark.parametrize("operator", FUNCTIONS)
def test_function_is_accurate_over_all_floats(operator):
    function, absolute = FUNCTIONS[operator]
    every_size = np.arange(0, 2**32, 65521, dtype=np.uint64).astype(np.uint32).view(np.float32)
    x = np.concatenate([every_size, np.linspace(-110, 110, 50001), [np.inf, -np.inf, np.nan, 0]], dtype=np.float32)
    with np.errstate(all="ignore"):
        want = function(x.astype(np.float64)).astype(np.float32)
    limits = np.finfo(np.float32)
    got = apply(f"y = {operator}(x)", x)
    np.testing.assert_allclose(got, want, rtol=4 * limits.eps, atol=absolute + 2 * float(limits.smallest_subnormal))


@pytest.mark.parametrize(("width", "kernels"), [(2, 1), (32, 2)])
def test_long_gathered_rows_are_stored_before_they_are_read_across(width, kernels):
    nodes = "g = Gather(table, i) y = Transpose<perm=[0,2,1]>(g)"
    row = case("rows", nodes, table=f"f32[50,{width}]", i=data("i64[3,40]", integers(0, 49)))
    engine, feeds = build(row, 1), row.feeds({})
    assert len(engine.profile(feeds, repeats=1)) == kernels
    np.testing.assert_array_equal(engine.run(feeds)["y"], feeds["table"][feeds["i"]].transpose(0, 2, 1))


def test_fused_product_rounds_before_it_is_added():
    x, a, b = np.random.default_rng(0).standard_normal((3, 1000), np.float32)
    np.testing.assert_array_equal(apply("m = Mul(x, a) y = Add(m, b)", x, a=a, b=b), x * a + b)


@pytest.mark.parametrize("width", range(2, 18))
def test_fused_shuffles_keep_every_bit(width):
    """Integers stand for floats of any pattern, such as signalling NaNs."""
    nodes = f"""across = Transpose(x)  back = Transpose(planes)
                strided = Slice(planes, $[1], $[9999], $[1], $[{width}])
                column = Slice(x, $[1], $[2], $[1])  spread = Expand(column, $[1, {width}])
                row = Slice(x, $[0], $[1])  tiled = Expand(row, $[300, 1])"""
    bits = {"x": f"i32[n,{width}]", "planes": f"i32[{width},n]"}
    row = case("shuffles", nodes, sizes="n=7; n=65; n=2500", **{k: data(t, any_value("i32")) for k, t in bits.items()})
    engine = build(row, 1)
    for feeds in map(row.feeds, row.sizes):
        x, planes = feeds.values()
        expected = [x.T, planes.T, planes[:, 1::width], x[:, 1:2].repeat(width, 1), x[:1].repeat(300, 0)]
        for got, want in zip(engine.run(feeds).values(), expected, strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("operator", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
@pytest.mark.parametrize("positions", ["$-3, $297, $1", "$296, $-4, $-1", "$-3, $597, $2"])
def test_fused_comparison_with_positions(operator, positions):
    nodes = f"p = Range({positions}) y = {operator}(p, limits)"
    limits = np.array([-(2**63), 2**63 - 1, *range(-6, 301)])[:, None]
    model = case("runs", nodes, limits="i64[n,1]").model()
    got = camshaft.build(model, device="cpu").run([limits])["y"]
    np.testing.assert_array_equal(got, _core.interpret(model, {"limits": limits})["y"])


SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-45, -1.5, 1, 2.5])


@pytest.mark.parametrize("operator", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
@pytest.mark.parametrize("choices", ["a, b", "$7.0, b", "a, $-1.0"])
def test_fused_choice(operator, choices):
    row = case("choice", f"c = {operator}(a, b) y = Where(c, {choices})", a="f32[n,1]", b="f32[n]")
    feeds = {"a": np.resize(SPECIAL, (35, 1)), "b": np.resize(SPECIAL, 35)}
    assert build(row, 1).run(feeds)["y"].tobytes() == _core.interpret(row.model(), feeds)["y"].tobytes()


@pytest.mark.parametrize("bounds", [(0, 1), (-1, -0.0), (2, 1), (np.nan, 1), (0, np.nan)])
def test_fused_clip_keeps_special_values(bounds):
    low, high = np.float32(bounds)
    model = parse("g (float[n] x) => (y) { y = Clip(x, low, high) }", low=low, high=high)
    got = camshaft.build(model, device="cpu").run([SPECIAL])["y"]
    np.testing.assert_array_equal(got, np.minimum(np.maximum(SPECIAL, low), high))


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("odd_one", [0.5, 2.0**31, -(2.0**31) - 256, 2.0**62, 1e30, -np.inf, np.nan])
def test_function_of_casts_to_int64(dtype, odd_one):
    row = case("cast", "y = Cast<to=7>(x)", x=f"{dtype}[n]")
    x = np.linspace(-2e9, 2e9, 700).astype(DTYPES[dtype])
    x[300] = odd_one
    np.testing.assert_array_equal(build(row, 1).run([x])["y"], _core.interpret(row.model(), {"x": x})["y"])


@pytest.mark.parametrize("shape", [(3, 70001), (700, 5), (301, 300)])
@pytest.mark.parametrize("diagonal", [-2, 0, 4])
def test_fused_triangles(shape, diagonal):
    x = np.ones(shape, np.float32)
    nodes = f"upper = Trilu(x, ${diagonal}) lower = Trilu<upper=0>(x, ${diagonal}) eye = EyeLike<k={diagonal}>(x)"
    outputs = build(case("triangles", nodes, x=f"f32[{shape[0]},{shape[1]}]"), 2).run([x]).values()
    for got, want in zip(outputs, [np.triu(x, diagonal), np.tril(x, diagonal), np.eye(*shape, diagonal)], strict=True):
        np.testing.assert_array_equal(got, want)


def test_function_fmod_is_exact():
    random = np.random.default_rng(0)
    divisors = random.standard_normal(4096, np.float32)
    near_multiples = np.nextafter(divisors * random.integers(1, 2**22, 4096, np.int32).astype("f"), np.float32(0))
    any_bits = random.integers(0, 2**32, (2, 4096), np.uint32).view(np.float32)
    special = np.float32(np.meshgrid(*[[0, -0.0, 1, -3, 1e-42, np.inf, np.nan]] * 2)).reshape(2, -1)
    x, d = np.concatenate([[near_multiples, divisors], [divisors * 4, divisors], any_bits, special], axis=1)
    got = apply("y = Mod<fmod=1>(x, d)", x, d=d)
    with np.errstate(all="ignore"):
        want = np.fmod(x, d)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.mark.parametrize("dtype", ["i8", "u8", "i16", "u16", "i32", "u32"])
def test_function_of_integer_division_is_exact(dtype):
    row = case("division", "q = Div(a, b) m = Mod(a, b) r = Mod<fmod=1>(a, b)", a=f"{dtype}[n,1]", b=f"{dtype}[n]")
    limits = np.iinfo(DTYPES[dtype])
    edges = [limits.min, limits.min + 1, -2, -1, 0, 1, 2, 3, limits.max // 2, limits.max - 1, limits.max]
    numbers = np.array([*edges, *np.random.default_rng(0).integers(limits.min, limits.max, 200)]).astype(limits.dtype)
    feeds = {"a": numbers[:, None], "b": numbers}
    np.testing.assert_equal(dict(build(row, 1).run(feeds)), dict(_core.interpret(row.model(), feeds)))


def test_function_of_doubles_keeps_special_values():
    nodes = "low = Min(a, b) high = Max(a, b)" + each(" y# = @(b)", "Neg", "Abs", "Sqrt", "Floor", "Ceil", "Round")
    row = case("doubles", nodes, a="f64[n,1]", b="f64[n]")
    numbers = np.resize([np.nan, np.inf, -np.inf, 0, 5e-324, -1.5, 2.5, 2**52 - 0.5, 1e308], 35)
    feeds = {"a": numbers[:, None], "b": numbers}
    np.testing.assert_equal(dict(build(row, 1).run(feeds)), dict(_core.interpret(row.model(), feeds)))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("reader", ["Identity(x)", "Transpose(x)", "Slice(x, starts, ends)"])
def test_function_of_one_byte_has_every_level_right(dtype, reader):
    model = parse(
        f"""g ({dtype.__name__}[37, 211] x) => (y) {{
            read = {reader}
            real = DequantizeLinear(read, scale, zero)
            gate = Sigmoid(real)
            gate_levels = QuantizeLinear(gate, fine, zero)
            rounded_gate = DequantizeLinear(gate_levels, fine, zero)
            gated = Mul(real, rounded_gate)
            y = QuantizeLinear(gated, scale, zero)
        }}""",
        scale=np.float32(1 / 32),
        fine=np.float32(1 / 64),
        zero=dtype(60),
        **({"starts": [1, 2], "ends": [30, 99]} if "Slice" in reader else {}),
    )
    x = np.arange(37 * 211).astype(dtype).reshape(37, 211)
    got = camshaft.build(model, device="cpu").run([x])["y"]
    np.testing.assert_array_equal(got, _core.interpret(model, {"x": x})["y"], strict=True)


def test_fused_signed_levels():
    x = np.linspace(-80, 80, 1281, dtype=np.float32)
    model = parse(
        "g (float[n] x) => (y) { y = QuantizeLinear(x, scale, zero) }", scale=np.float32(0.5), zero=np.int8(-3)
    )
    got = camshaft.build(model, device="cpu").run([x])["y"]
    np.testing.assert_array_equal(got, np.clip(np.round(x * 2) - 3, -128, 127).astype(np.int8), strict=True)


@pytest.mark.parametrize(
    ("repeats", "formula", "kernels"), [(2, "Gather(t, i)", 1), (50, "Gather(t, i)", 2), (50, "Abs(t)", 1)]
)
def test_a_group_that_would_gather_over_and_over_is_split(repeats, formula, kernels):
    inputs = {"x": f"f32[{repeats},40]", "t": "f32[40]", "i": data("i64[40]", integers(0, 39))}
    row = case("repeated", f"g = {formula} y = Add(x, g)", **inputs)
    engine, feeds = build(row, 1), row.feeds({})
    assert len(engine.profile(feeds, repeats=1)) == kernels
    np.testing.assert_array_equal(engine.run(feeds)["y"], _core.interpret(row.model(), feeds)["y"])


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(3, 3), (0, 1), (19, 2)])
@pytest.mark.parametrize("rows", [3, 30])
def test_padding_that_is_copied_in_runs(mode, pads, rows):
    x = np.arange(rows * 20, dtype=np.float32).reshape(rows, 20)
    model = parse(
        f'g (float[{rows}, 20] x) => (y) {{ y = Pad<mode="{mode}">(x, pads) }}', pads=[1, pads[0], 2, pads[1]]
    )
    np.testing.assert_array_equal(camshaft.build(model, device="cpu").run([x])["y"], np.pad(x, [(1, 2), pads], mode))


@pytest.mark.parametrize("dtype", ["float", "float16", "int64", "uint8"])
@pytest.mark.parametrize("pads", [(0, 100, 0, 101), (700, 0, 900, 0), (2, 70, -1, 3)])
@pytest.mark.parametrize("threads", [1, 2])
def test_padding_that_is_most_of_the_result(dtype, pads, threads):
    x = (np.arange(400 * 9) % 200).astype(np.float32 if dtype == "float" else dtype).reshape(400, 9)
    model = parse(f"g ({dtype}[400, 9] x) => (y) {{ y = Pad(x, pads, value) }}", pads=list(pads), value=x[0, 7])
    expected = np.pad(x[: 400 + min(pads[2], 0)], [(pads[0], max(pads[2], 0)), pads[1::2]], constant_values=7)
    np.testing.assert_array_equal(camshaft.build(model, device="cpu", threads=threads).run([x])["y"], expected)


def test_wide_padding_of_two_values_and_of_a_mask_over_its_own_input():
    model = parse(
        """g (float[300, 4] a, bool[300, 4] mask, float[300, 107] x) => (y, z) {
            narrow = Pad(a, few, one)
            y = Pad(narrow, many, two)
            wide_mask = Pad(mask, all)
            z = Where(wide_mask, x, two)
        }""",
        few=[0, 1, 0, 2],
        many=[0, 50, 0, 50],
        all=[0, 51, 0, 52],
        one=np.float32(1),
        two=np.float32(2),
    )
    a, x = (np.arange(300 * width, dtype=np.float32).reshape(300, width) for width in (4, 107))
    y = np.pad(np.pad(a, [(0, 0), (1, 2)], constant_values=1), [(0, 0), (50, 50)], constant_values=2)
    z = np.where(np.pad(a % 3 > 0, [(0, 0), (51, 52)]), x, 2)
    results = camshaft.build(model, device="cpu").run([a, a % 3 > 0, x], outputs={"z": x})
    np.testing.assert_array_equal(results["y"], y)
    np.testing.assert_array_equal(x, z)
