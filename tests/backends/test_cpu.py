"""What the operator cases are too small to reach on the CPU: blocking, threads, and every instruction set."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import camshaft
from backends.operator_cases.case import any_value, case, choice, data, integers, normal, weight
from backends.test_operators import assert_close
from camshaft import _core


def conv(name, x, w, attributes="", tail="y = Relu(c)", **more):
    nodes = f"c = Conv{attributes and f'<{attributes}>'}(x, w, b) {tail}"
    bias = weight(f"f32[{w.split(',')[0]}]")
    return case(name, nodes, x=f"f32[{x}]", w=weight(f"f32[{w}]"), b=bias, **more)


def channels_last(name, node, x, **inputs):
    """As in the middle of a network, where the image is not transposed. `node` reads `image`."""
    nodes = f"image = Transpose<perm=[0,3,1,2]>(x) c = {node} y = Transpose<perm=[0,2,3,1]>(c)"
    return case(name, nodes, x=f"f32[{x}]", **inputs)


def with_special_values(random, shape):
    return np.where(
        random.random(shape) < 0.002, random.choice([np.nan, np.inf, -np.inf], shape), random.normal(size=shape)
    )


def pools(name, x, attributes, **more):
    image = data(f"f32[{x}]", with_special_values)
    return [case(f"{op}_{name}", f"y = {op}<{attributes}>(x)", x=image, **more) for op in ("MaxPool", "AveragePool")]


def layer(name, operator, gates, hidden, sizes, attributes="", r=weight):
    nodes = f'y = {operator}<hidden_size={hidden}, direction="bidirectional"{attributes}>(x, w, r)'
    weights = {"w": weight(f"f32[2,{gates * hidden},3]", normal(0, 0.4))}
    weights["r"] = r(f"f32[2,{gates * hidden},{hidden}]", normal(0, 0.8 / hidden**0.5))
    return case(name, nodes, x="f32[t,n,3]", sizes=sizes, **weights)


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
WITH_TIES = choice(np.nan, -np.inf, -np.inf, np.inf, *range(-9, 9))
RESIDUAL = "s = Add(c, r) y = Relu(s)"
CASES = {
    "Winograd convolution": [
        conv("ragged_tiles", "2,40,h,w", "72,40,3,3", SAME, sizes="h=37 w=50; h=13 w=14"),
        conv("one_column_in_the_last_panel", "1,25,18,21", "65,25,3,3", SAME, RESIDUAL, r="f32[1,65,18,21]"),
        conv("shared_transform", "1,40,h,w", "270,40,3,3", SAME, sizes="h=14 w=14; h=30 w=27; h=50 w=60"),
        conv("shared_by_few_panels", "1,32,28,28", "128,32,3,3", SAME),
        conv("uneven_pads", "1,32,20,23", "32,32,3,3", "pads=[0,3,2,0]"),
        case("run_time_weights", "y = Conv(x, w)", x="f32[1,32,20,20]", w="f32[48,32,3,3]"),
    ],
    "panel convolution": [
        conv("chunks_of_segments", "1,70,21,19", "200,70,5,5", "strides=[2,2], pads=[2,2,2,2]"),
        conv("chunks_of_a_segment", "1,300,5,6", "40,300,3,3", f"strides=[2,1], {SAME}"),
        *[
            case(
                f"phases_{number}",
                f"y = ConvTranspose<{attributes}>(x, w)",
                x=f"f32[{x}]",
                w=weight(f"f32[{w}]"),
                sizes="h=1; h=19",
            )
            for number, (x, w, attributes) in enumerate(
                [
                    ("2,8,h,21", "8,3,4,4", f"strides=[2,2], {SAME}"),
                    ("1,5,h,9", "5,2,3,2", "strides=[2,3], output_padding=[1,2], pads=[0,1,0,0]"),
                    ("2,6,h", "6,1,16", "strides=[8], pads=[4,4]"),
                ]
            )
        ],
        conv("narrow_image", "3,5,90,2", "20,5,3,7", "pads=[1,6,1,6]"),
    ],
    "thin convolution": [conv("three_filters", "1,21,40,33", "3,21,5,5", "pads=[2,2,2,2]")],
    "depthwise convolution": [
        channels_last(
            f"{k}_taps_by_{s}",
            f"Conv<group=200, strides=[{s},{s}], pads=[2,1,0,3]>(image, w, b)",
            "2,17,45,200",
            w=weight(f"f32[200,1,{k},{k}]"),
            b=weight("f32[200]"),
        )
        for k in (3, 5, 7)
        for s in (1, 2)
    ],
    "planar convolution": [
        conv("first_layer", "n,3,h,w", "7,3,3,3", f"strides=[2,2], {SAME}", sizes="n=1 h=1 w=1; n=2 h=201 w=77"),
        conv("blocks_of_columns", "1,1,9,5000", "1,1,5,4", "pads=[2,0,3,7], dilations=[2,3]"),
        conv("two_filters_a_channel", "2,9,30,29", "18,1,3,3", f"group=9, {SAME}", RESIDUAL, r="f32[2,18,30,29]"),
        conv("pairs_of_channels", "2,6,20,121", "9,2,2,5", "group=3, strides=[3,2], dilations=[2,3], pads=[5,1,4,0]"),
        conv("signal", "2,1,9000", "5,1,10", "strides=[5]", "g = Sigmoid(c) y = Mul(c, g)"),
        conv("volume", "2,2,7,12,23", "6,2,3,2,3", "strides=[2,1,2], pads=[1,0,1,2,1,1]"),
        case("run_time_weights", "y = Conv<strides=[1,9]>(x, w)", x="f32[1,4,20,200]", w="f32[2,4,3,11]"),
    ],
    "planar pool": [
        *pools("many_planes", "3,37,h,w", f"kernel_shape=[3,3], strides=[2,2], {SAME}", sizes="h=28 w=68; h=5 w=65"),
        *pools("blocks", "1,2,70,900", "kernel_shape=[9,4], dilations=[1,2], pads=[4,1,2,3]"),
        *pools("rounded_up", "1,3,20,70", "kernel_shape=[2,3], strides=[3,4], ceil_mode=1"),
        *pools("overlapping", "2,9,20,20", "kernel_shape=[5,5], pads=[2,2,2,2]"),
        *pools("signal", "2,5,9001", "kernel_shape=[4], strides=[3], pads=[1,2]"),
        *pools("volume", "2,3,5,6,20", "kernel_shape=[3,2,2], strides=[2,2,1], pads=[1,0,1,1,0,0]"),
    ],
    "small planar pool": [
        *pools(
            "halved", "3,37,h,w", f"kernel_shape=[3,3], strides=[2,2], {SAME}", sizes="h=1 w=1; h=5 w=17; h=28 w=64"
        ),
        *pools("uneven_pads", "2,70,9,w", "kernel_shape=[3,5], pads=[2,4,0,1]", sizes="w=3; w=33; w=49"),
        *pools("rounded_up", "1,3,20,50", "kernel_shape=[2,3], strides=[3,4], ceil_mode=1"),
        *pools("gaps", "2,300,7,23", "kernel_shape=[1,1], strides=[2,5]"),
        *pools("three_wide", "2,300,6,6", "kernel_shape=[2,2], strides=[2,2]"),
        *pools("widest_window", "2,30,23,61", "kernel_shape=[7,8], strides=[7,8], pads=[0,7,0,2]"),
    ],
    "pool": [
        channels_last(f"{op}_of_{channels}", f"{op}<kernel_shape=[3,4], {steps}, {SAME}>(image)", f"2,9,700,{channels}")
        for op, steps in (("MaxPool", "strides=[2,2]"), ("AveragePool", "dilations=[1,2]"))
        for channels in (3, 24)
    ],
    "narrow matrix product": [
        linear("points", 9001, 3, 3),
        linear("five_columns", 70, 2, 5),
        case("batched_columns", "t = Transpose<perm=[0,2,1]>(x) y = MatMul(t, m)", x="f32[3,4,600]", m="f32[3,4,1]"),
    ],
    "short matrix product": [
        linear("half_a_vector", 9001, 8, 8),
        linear("one_term", 64, 1, 6),
        linear("just_over_a_vector", 71, 10, 9),
        linear("ragged", 263, 13, 11, "s = Add(p, b) y = Gelu(s)"),
        case("sliced_rows", "s = Slice(x, $[2], $[18], $[1]) y = Gemm<transB=1>(s, m)", x="f32[77,21]", m="f32[16,16]"),
    ],
    "Gaussian elimination": [
        case(f"determinants_of_{n}", "y = Det(x)", x=data(f"f64[m,{n},{n}]", normal(0, 0.3)), sizes="m=1; m=101")
        for n in (5, 37)
    ],
    "row softmax": [
        case(f"{op}_of_short_rows", f"y = {op}(x)", x=data("f32[m,n]", with_special_values), sizes=sizes)
        for op in ("Softmax", "LogSoftmax")
        for sizes in ["m=31 n=7; m=33 n=1; m=4099 n=2; m=1001 n=11; m=345 n=24; m=345 n=25"]
    ],
    "minimum and maximum": [
        case(
            f"range_of_{name}",
            f"v = {source}(x) low = ReduceMin(v) high = ReduceMax(v) y = Concat<axis=0>(low, high)",
            x=data("f32[n]", fill),
            sizes="n=1; n=127; n=129; n=16385; n=300001",
        )
        for name, source, fill in [
            ("positive_numbers", "Identity", normal(100)),
            ("a_formula", "Neg", normal(100)),
            ("special_values", "Identity", with_special_values),
        ]
    ],
    "recurrent layer": [
        layer("shared_steps", "LSTM", 4, 230, "t=3 n=2; t=2 n=100"),
        layer("shared_sequences", "GRU", 3, 37, "t=20 n=50; t=1 n=1", ", linear_before_reset=1"),
        layer("run_time_weights", "RNN", 1, 70, "t=5 n=7", r=data),
    ],
    "fast Fourier transform": [
        case(name, f"y = DFT<{attributes}>(x)", x=f"f64[m,n,{parts}]", sizes=f"m=19 n=1; m=11 n=1001; {sizes}")
        for name, attributes, parts, sizes in [
            ("complex", "inverse=0", 2, "m=3 n=480; m=9 n=17; m=1 n=2048"),
            ("inverse", "inverse=1", 2, "m=2 n=90; m=10 n=331"),
            ("real", "onesided=1", 1, "m=5 n=400; m=2 n=46"),
        ]
    ],
    "weighted sampling": [
        case(
            "points",
            "y = GridSample(x, g)",
            x=data("f32[2,c,30,31]", with_special_values),
            g="f32[2,50,41,2]",
            sizes="c=1; c=3; c=5; c=21",
        )
    ],
    "scatter": [
        case(f"patches_{number}", f"y = Col2Im<{attributes}>(x, $[20, 41], $[3, 2])", x=f"f32[2,18,{places}]")
        for number, (attributes, places) in enumerate(
            [
                (SAME, 840),
                ("strides=[2,1], dilations=[1,3]", 342),
                ("strides=[2,2]", 180),
                (f"strides=[1,3], {SAME}", 280),
            ]
        )
    ],
    "partial sort": [
        case("computed_lines", "e = Abs(x) y, i = TopK(e, $[5])", x="f32[m,n]", sizes="m=7 n=3000; m=2 n=9"),
        *[
            case(
                f"{k}_of_{dtype}_largest_{largest}",
                f"v, y = TopK<axis=1, largest={largest}>(x, $[{k}])",
                x=data(f"{dtype}[m,n,c]", fill),
                sizes=f"m=301 n={k + 1} c=1; m=50 n=33 c=1; m=41 n=19 c=3; m=3 n=1000 c=1",
            )
            for k in (1, 2, 16, 17)
            for largest in (0, 1)
            for dtype, fill in [("f32", WITH_TIES), ("i32", integers(-9, 9))]
        ],
    ],
    "greedy suppression": [
        case(
            f"scores_over_{least}",
            f"y = NonMaxSuppression(boxes, scores, $20, $0.5, ${least})",
            boxes="f32[2,900,4]",
            scores="f32[2,20,900]",
        )
        for least in (0.0, 1.9, 3.0)
    ],
    "running total": [
        case("totals_that_wrap", "y = CumSum(x, $1)", x=data("i32[3,301,n]", any_value("i32")), sizes="n=1; n=3; n=21"),
        *[
            case(
                f"axis_{axis}",
                f"y = CumSum(x, ${axis})",
                x="f32[m,n]",
                sizes="m=9 n=9001; m=12 n=37; m=3000 n=5; m=2049 n=2; m=99 n=3; m=99 n=4",
            )
            for axis in (0, 1)
        ],
    ],
    "panel matrix product": [
        case("weights_packed_late", "y = MatMul(x, w)", x="f32[2,m,1700]", w="f32[2,1700,70]", sizes="m=1; m=24"),
        case("transposed_and_packed_late", "y = Gemm<transB=1>(x, w)", x="f32[8,1601]", w="f32[9,1601]"),
        linear("resident_weights", 500, 40, 300),
        linear("streamed_weights", 250, 1700, 130, "s = Add(p, b) y = Gelu(s)"),
        linear("one_row", 1, 900, 1000),
        *[linear(f"one_row_of_{columns}", 1, 1700, columns) for columns in (25, 33, 48, 70, 117)],
        quantized("one_row_of_integer_sums", "MatMulInteger", "1,5001", "5001,70", integers(250, 255)),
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
        *[
            case(
                f"{op}_of_long_rows",
                f"y = {op}(x, $[1])",
                x=data("f32[40,n]", with_special_values),
                sizes="n=17; n=64; n=333; n=9001",
            )
            for op in ("ReduceMax", "ReduceMin")
        ],
        case("sums_that_wrap", "y = ReduceSum(x, $[1])", x=data("i32[9,n]", any_value("i32")), sizes="n=70; n=9001"),
        case("short_sums", "y = ReduceSum(x, $[1])", x="f32[500,n]", sizes="n=17; n=40; n=128; n=257; n=4095"),
        *pools("whole_planes", "3,70,7,5", "kernel_shape=[7,5]"),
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
    "search down columns": [
        case(f"short_{op}", f"y = {op}<axis=1>(x)", x=data("f32[m,n,c]", WITH_TIES), sizes=sizes)
        for op in ("ArgMax", "ArgMin")
        for sizes in ["m=2051 n=2 c=1; m=17 n=8 c=1; m=701 n=3 c=5; m=3 n=21 c=99"]
    ],
    "general matrix product": [
        case(f"of_{dtype}", "y = MatMul(a, b)", a=data(f"{dtype}[2,m,k]", fill), b=f"{dtype}[2,k,n]", sizes=sizes)
        for dtype, fill in [("f64", normal()), ("i64", any_value("i64")), ("i32", any_value("i32"))]
        for sizes in ["m=1 k=1 n=1; m=16 k=8 n=4; m=39 k=101 n=27"]
    ],
    "column reduction": [
        case("slabs_in_place", "y = ReduceSum(x, $[0])", x="f32[m,2500]", sizes="m=1; m=7; m=21"),
        case("quarters", "y = ReduceSum(x, $[1])", x="f32[3,m,n]", sizes="m=4 n=9; m=7 n=1000; m=43 n=31; m=259 n=784"),
        case("slabs", "e = Exp(x) y = ReduceSum(e, $[1])", x="f32[2,77,2500]"),
        case("integers", "y = ReduceMin(x, $[0])", x=data("i64[3001,9]", any_value("i64"))),
    ],
    "tiled loop": [
        elementwise("scale_bias_residual", "m = Mul(x, a) p = Add(b, m) q = Add(p, r) y = Clip(q, $-1.0, $2.0)"),
        elementwise("chain_with_a_shared_link", "p = Add(x, a) g = Sigmoid(p) t = Mul(g, p) y = Add(t, p)"),
        elementwise("chain_of_repeated_values", "p = Mul(x, s) q = Add(s, p) t = Add(q, a) y = Relu(t)"),
        elementwise("pieces", "j = Concat<axis=1>(x, s, r) p = Pad(j, $[1, 2, 3, 0], $0.5) y = Tanh(p)"),
        elementwise("pieces_before_a_reduction", "j = Concat<axis=1>(x, s, r) p = Relu(j) y = ReduceMax(p, $[0])"),
        elementwise("softsign_chain", "m = Mul(x, a) p = Add(m, b) y = Softsign(p)"),
        elementwise(
            "softsign_with_a_shared_link", "p = Add(x, a) m = Abs(p) d = Add($2.0, m) q = Div(p, d) y = Sub(q, m)"
        ),
        elementwise("softsign_of_another", "m = Abs(r) d = Add(m, $1.0) y = Div(x, d)"),
        elementwise("leaky_chain", "m = Mul(x, a) p = Add(m, b) y = LeakyRelu(p)"),
        elementwise("leaky_chain_with_a_shared_link", "p = Add(x, a) t = LeakyRelu<alpha=-2.0>(p) y = Sub(t, p)"),
        case("bounds_given_at_run_time", "y = Clip(x, low, high)", x="f32[2001]", low="f32[]", high="f32[]"),
        elementwise("chain_of_single_numbers", "y = HardSigmoid(x)"),
        case(
            "columns_nearby",
            "y = Gather<axis=1>(x, i)",
            x="f32[9,500]",
            i=weight("i64[83]", lambda _, shape: np.arange(83) * 5 % 97),
        ),
        case("columns_far_apart", "y = Gather<axis=1>(x, i)", x="f32[9,500]", i=weight("i64[40]", integers(-500, 499))),
        case("short_rows", "y = Gather<axis=1>(x, i)", x="f32[3,50,21]", i=weight("i64[70]", integers(0, 49))),
        *[
            case(f"rows_of_{n}", "y = Gather(x, i)", x=f"f32[50,{n}]", i=data("i64[1001]", integers(least, 49)))
            for n, least in [(1, 0), (2, -50), (3, 0), (4, 0)]
        ],
        case("elements", "y = GatherElements<axis=1>(x, i)", x="f32[37,301]", i=data("i64[37,299]", integers(0, 300))),
        case("computed_indices", "j = Abs(i) y = Gather(x, j)", x="f32[51]", i="i64[9,1001]"),
        case(
            "crop_of_interleaved_pixels",
            "d = DepthToSpace<blocksize=3>(x) y = Slice(d, $[1, 2], $[-1, -3], $[2, 3])",
            x="f32[2,9,40,41]",
        ),
        case("short_dense_rows", "y = LpNormalization(x)", x="f32[700,n]", sizes="n=5; n=8; n=15"),
        case(
            "pieces_in_bands",
            'y = Pad<mode="reflect">(x, $[0, 2, 3, 0, 1, 2])',
            x="f32[n,28,27]",
            sizes="n=301; n=1203",
        ),
        case("affine_grid", "y = AffineGrid(x, $[2, 3, 30, 171])", x="f32[2,2,3]"),
        case("affine_volume", "y = AffineGrid<align_corners=1>(x, $[2, 1, 5, 9, 23])", x="f32[2,3,4]"),
        case("pixel_shuffle", "y = DepthToSpace<blocksize=2>(x)", x="f32[2,12,40,41]"),
        case("transpose", "y = Transpose(x)", x="f32[301,203]"),
        *[
            case(f"transpose_of_{t}", "y = Transpose(x)", x=data(f"{t}[m,n]", any_value(t)), sizes=sizes)
            for t in ("u8", "i16", "i64")
            for sizes in ["m=7 n=99; m=8 n=15; m=16 n=17; m=301 n=203"]
        ],
    ],
}
ROWS = [pytest.param(tactic, row, id=f"{tactic}-{row.name}") for tactic, rows in CASES.items() for row in rows]


def build(row, threads):
    return camshaft.build(row.model(), device="cpu", threads=threads)


@pytest.mark.parametrize(("tactic", "row"), ROWS)
def test_tactic_matches_reference_on_any_number_of_threads(tactic, row):
    engines = [build(row, threads) for threads in (1, 3, 16)]
    for size in row.sizes:
        feeds = row.feeds(size)
        assert tactic in [step.tactic for step in engines[0].profile(feeds, repeats=1)]
        alone, *shared = (engine.run(feeds)["y"] for engine in engines)
        assert_close(alone, _core.interpret(row.model(), feeds)["y"], row, "fp32", f"at {size}")
        np.testing.assert_array_equal(shared, [alone, alone])


@pytest.mark.parametrize("isa", ["avx512_no_vnni", "avx2", "sse2"])
def test_older_instruction_set(isa):
    selection = "test_tactic or test_function or test_fused"
    files = [__file__, *map(Path(__file__).with_name, ["test_cpu_elementwise.py", "test_cpu_byte_products.py"])]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", selection]
    run = subprocess.run(command, env={**os.environ, "CAMSHAFT_CPU_ISA": isa}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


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
