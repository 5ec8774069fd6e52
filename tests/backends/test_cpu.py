"""What the operator cases are too small to reach on the CPU: blocking, threads, and every instruction set."""

import math
import os
import platform
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import camshaft
from backends.operator_cases.case import any_value, case, choice, data, integers, normal, weight
from backends.test_operators import assert_close
from camshaft import _core
from small_models import parse


def conv(name, x, w, attributes="", tail="y = Relu(c)", **more):
    nodes = f"c = Conv{attributes and f'<{attributes}>'}(x, w, b) {tail}"
    bias = weight(f"f32[{w.split(',')[0]}]")
    return case(name, nodes, x=f"f32[{x}]", w=weight(f"f32[{w}]"), b=bias, **more)


def linear(name, m, k, n, tail="y = Add(p, b)", **more):
    inputs = {"x": f"f32[{m},{k}]", "w": weight(f"f32[{k},{n}]"), "b": weight(f"f32[{n}]")}
    return case(name, f"p = MatMul(x, w) {tail}", **inputs, **more)


def quantized(name, operator, x, w, fill):
    """The weights are an input, which the 8-bit kernels do not take."""
    nodes = f"y = {operator}(x, w, zero)"
    return case(name, nodes, x=data(f"u8[{x}]", fill), w=data(f"i8[{w}]", choice(-128, -127)), zero=weight("u8[]"))


def elementwise(name, nodes):
    """Over more than one tile, with a tail, and with operands that repeat along each axis."""
    return case(name, nodes, x="f32[130,n]", r="f32[130,n]", a="f32[n]", b="f32[n]", s="f32[130,1]", sizes="n=1; n=333")


SAME = "pads=[1,1,1,1]"
RESIDUAL = "s = Add(c, r) y = Relu(s)"
CASES = {
    "Winograd convolution": [
        conv("ragged_tiles", "2,40,h,w", "72,40,3,3", SAME, sizes="h=37 w=50; h=13 w=14"),
        conv("one_column_in_the_last_panel", "1,25,18,21", "65,25,3,3", SAME, RESIDUAL, r="f32[1,65,18,21]"),
        conv("uneven_pads", "1,32,20,23", "32,32,3,3", "pads=[0,3,2,0]"),
        case("run_time_weights", "y = Conv(x, w)", x="f32[1,32,20,20]", w="f32[48,32,3,3]"),
    ],
    "panel convolution": [
        conv("chunks_of_segments", "1,70,21,19", "200,70,5,5", "strides=[2,2], pads=[2,2,2,2]"),
        conv("chunks_of_a_segment", "1,300,5,6", "40,300,3,3", f"strides=[2,1], {SAME}"),
        conv("narrow_image", "3,5,90,2", "20,5,3,7", "pads=[1,6,1,6]"),
    ],
    "thin convolution": [conv("three_filters", "1,21,40,33", "3,21,5,5", "pads=[2,2,2,2]")],
    "depthwise convolution": [
        conv(f"{k}_taps_by_{s}", "2,200,17,45", f"200,1,{k},{k}", f"group=200, strides=[{s},{s}], pads=[2,1,0,3]")
        for k in (3, 5, 7)
        for s in (1, 2)
    ],
    "panel matrix product": [
        linear("resident_weights", 500, 40, 300),
        linear("streamed_weights", 250, 1700, 130, "s = Add(p, b) y = Gelu(s)"),
        linear("one_row", 1, 900, 1000),
        # Added up in float32, these sums would lose their last bits.
        quantized("large_integer_sums", "MatMulInteger", "9,5001", "5001,70", integers(250, 255)),
    ],
    "thin matrix product": [linear("one_column", 1001, 77, 1)],
    "blocked attention": [
        case(
            "rising_scores",
            "y = Attention(q, k, v, mask)",
            opset=23,
            q="f32[1,4,101,72]",
            k="f32[1,2,601,72]",
            v="f32[1,2,601,70]",
            mask=data("f32[1,601]", lambda _, shape: np.linspace(-8, 8, 601).reshape(shape)),
        )
    ],
    "channels-last group norm": [
        conv(f"{groups}_groups", "2,8,45,47", "40,8,1,1", tail=tail, scale=weight("f32[40]"))
        for groups in (4, 40)
        for tail in [f"g = GroupNormalization<num_groups={groups}>(c, scale, b) s = Sigmoid(g) y = Mul(g, s)"]
    ],
    "row reduction": [
        case("three_passes", "y = ReduceMean(x)", x=data("f32[3000001]", normal(100))),
        case("scattered_axes", "y = ReduceMax(x, $[0, 2])", x="f32[33,50,41]"),
    ],
    "search for extremes": [
        case("ties_in_later_pieces", "y = ArgMax<axis=1>(x)", x=data("u8[3,70001]", integers(0, 255))),
        case("long_columns", "y = ArgMin(x)", x="f32[70001,3]"),
        case(
            "two_nans",
            "y = ArgMax(x)",
            x=data("f32[70001]", lambda _, shape: np.resize([*range(33000), np.nan], shape)),
        ),
    ],
    "column reduction": [
        case("slabs", "e = Exp(x) y = ReduceSum(e, $[1])", x="f32[2,77,2500]"),
        case("integers", "y = ReduceMin(x, $[0])", x=data("i64[3001,9]", any_value("i64"))),
    ],
    "tiled loop": [
        elementwise("scale_bias_residual", "m = Mul(x, a) p = Add(b, m) q = Add(p, r) y = Clip(q, $-1.0, $2.0)"),
        elementwise("chain_with_a_shared_link", "p = Add(x, a) g = Sigmoid(p) t = Mul(g, p) y = Add(t, p)"),
        elementwise("chain_of_repeated_values", "p = Mul(x, s) q = Add(s, p) t = Add(q, a) y = Relu(t)"),
        elementwise("pieces", "j = Concat<axis=1>(x, s, r) p = Pad(j, $[1, 2, 3, 0], $0.5) y = Tanh(p)"),
        elementwise("pieces_before_a_reduction", "j = Concat<axis=1>(x, s, r) p = Relu(j) y = ReduceMax(p, $[0])"),
        case("pixel_shuffle", "y = DepthToSpace<blocksize=2>(x)", x="f32[2,12,40,41]"),
        case("transpose", "y = Transpose(x)", x="f32[301,203]"),
    ],
}
ROWS = [pytest.param(tactic, row, id=f"{tactic}-{row.name}") for tactic, rows in CASES.items() for row in rows]


def build(row, threads):
    return camshaft.build(row.model(), device="cpu", threads=threads)


@pytest.mark.parametrize(("tactic", "row"), ROWS)
def test_tactic_matches_reference_on_any_number_of_threads(tactic, row):
    engines = [build(row, threads) for threads in (1, 3)]
    for size in row.sizes:
        feeds = row.feeds(size)
        assert tactic in [step.tactic for step in engines[0].profile(feeds, repeats=1)]
        alone, shared = (engine.run(feeds)["y"] for engine in engines)
        assert_close(alone, _core.interpret(row.model(), feeds)["y"], row, "fp32", f"at {size}")
        np.testing.assert_array_equal(shared, alone)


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


@pytest.mark.parametrize("isa", ["avx2", "sse2"])
def test_older_instruction_set(isa):
    selection = "test_tactic or test_function or test_fused"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", selection]
    run = subprocess.run(command, env={**os.environ, "CAMSHAFT_CPU_ISA": isa}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_runs_at_once_do_not_disturb_each_other():
    row = CASES["Winograd convolution"][0]
    engine = build(row, threads=2)
    feeds = [row.feeds(row.sizes[seed % 2], seed=seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(engine.run, feeds))
    for given, got in zip(feeds, outputs, strict=True):
        np.testing.assert_array_equal(got["y"], engine.run(given)["y"])


IN_NEW_PROCESS = """
import os, signal, sys, camshaft, numpy as np
count_threads = lambda: len(os.listdir("/proc/self/task"))
engine = camshaft.load(sys.argv[1], device="cpu", threads=int(sys.argv[2]))
feeds = {"x": np.ones((1, 64, 40, 40), np.float32)}
before = count_threads()
expected = engine.run(feeds)["y"]
print(count_threads() - before)
if os.fork() == 0:
    signal.alarm(60)
    os._exit(not np.array_equal(engine.run(feeds)["y"], expected))
sys.exit(os.wait()[1] != 0)
"""


@pytest.mark.parametrize("threads", [1, 3])
def test_starts_only_the_threads_allowed_and_survives_a_fork(threads, tmp_path):
    row = conv(
        "ours_then_onednn", "1,64,40,40", "64,64,3,3", tail="y = Conv<group=4>(c, v)", v=weight("f32[64,16,3,3]")
    )
    build(row, 1).save(tmp_path / "model.engine")
    command = [sys.executable, "-c", IN_NEW_PROCESS, tmp_path / "model.engine", str(threads)]
    assert int(subprocess.check_output(command)) == threads - 1


PEAK_GROWTH_IN_NEW_PROCESS = """
import re, sys, camshaft, numpy as np
peak_kib = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak_kib()
camshaft.load(sys.argv[1], device="cpu").run({"index": np.array([7])})
print((peak_kib() - before) << 10)
"""


def test_rows_that_no_run_looks_up_take_no_memory(tmp_path):
    row = case("lookup", "y = Gather(table, index)", table=weight("f32[32768,1024]"), index="i64[1]")
    engine_file = tmp_path / "model.engine"
    build(row, 1).save(engine_file)
    one_processor = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]  # Each checks a part of the file.
    growth = subprocess.check_output([*one_processor, sys.executable, "-c", PEAK_GROWTH_IN_NEW_PROCESS, engine_file])
    assert int(growth) < engine_file.stat().st_size / 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86 instructions")
def test_products_keep_their_sums_in_registers():
    """A compiler that stores them at every step halves the speed, and changes no result."""
    library = Path(camshaft.__file__).parent / "lib/libcamshaft.so"
    symbols = subprocess.check_output(["nm", library], text=True)
    largest_tiles = re.findall(r"\S+(?:N_AVX3\S+multiply_tileILi6ELi4|N_AVX2\S+multiply_tileILi6ELi2)\S+", symbols)
    if not largest_tiles:
        pytest.skip("the library is stripped")
    for name in largest_tiles:
        code = subprocess.check_output(["objdump", f"--disassemble={name}", library], text=True)
        assert "vfmadd" in code
        assert not re.findall(r"vmov\w+ +%[yz]mm\d+,\S*\(%r[sb]p\)", code)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(3, 3), (0, 1), (19, 2)])
def test_padding_that_is_copied_in_runs(mode, pads):
    x = np.arange(60, dtype=np.float32).reshape(3, 20)
    model = parse(f'g (float[3, 20] x) => (y) {{ y = Pad<mode="{mode}">(x, pads) }}', pads=[1, pads[0], 2, pads[1]])
    np.testing.assert_array_equal(camshaft.build(model, device="cpu").run([x])["y"], np.pad(x, [(1, 2), pads], mode))
