"""Reductions, running sums and sorts."""

from math import inf, nan

from .case import any_value, case, choice, data, each, integers, uniform

# Positive, so that no sum cancels to nearly nothing.
POSITIVE = uniform(0, 1)
LAYOUTS = {
    "short_rows": ("1000,3", [1]),
    "warp_rows": ("37,200", [1]),
    "long_rows": ("3,20011", [1]),
    "everything": ("129,4001", [0, 1]),
    "columns": ("301,72", [0]),
    "tall_columns": ("30011,5", [0]),
    "middle": ("3,50,7", [1]),
    "both_ends": ("6,11,40", [0, 2]),
    "alternate": ("3,4,5,6,2", [1, 3]),
}
RARE_NAN = choice(*range(-20, 20), inf, -inf, nan)

CASES = [
    *[
        case(f"reduce_{name}", each(f"y# = Reduce@(x, ${axes})", "Mean", "Max"), x=data(f"f32[{dims}]", POSITIVE))
        for name, (dims, axes) in LAYOUTS.items()
    ],
    *[
        case(
            f"reduce_any_shape_axis_{axis}",
            each(f"y# = Reduce@(x, $[{axis}])", "Sum", "Min"),
            x=data("f32[n,m]", POSITIVE),
            sizes="n=0 m=3; n=3 m=0; n=1 m=1; n=70000 m=2; n=2 m=70000; n=65 m=129",
        )
        for axis in (0, 1)
    ],
    *[
        case(
            f"reduce_{t}",
            each("y# = Reduce@(x, $[1])", "Sum", "Prod", "Min", "Max"),
            x=data(f"{t}[5,70]", any_value(t)),
        )
        for t in ("i32", "i64", "u32", "u64")
    ],
    *[
        case(f"reduce_{t}", each("y# = Reduce@(x, $[0])", "Sum", "Mean", "Min"), x=data(f"{t}[300,9]", POSITIVE))
        for t in ("f16", "bf16", "f64")
    ],
    *[case(f"extremes_{t}", each("y# = Reduce@(x, $[1])", "Min", "Max"), x=f"{t}[40,3]") for t in ("bool", "i8", "u8")],
    case("reduce_integer_mean", "y = ReduceMean(x, $[1])", x="i32[9,7]"),
    case("reduce_product", "y = ReduceProd(x, $[1])", x=data("f32[6,45]", uniform(0.8, 1.25))),
    case("reduce_keeps_nan", each("y# = Reduce@(x, $[1])", "Min", "Max", "Sum"), x=data("f32[30,20]", RARE_NAN)),
    case("reduce_formulas", each("y# = Reduce@(x, $[-1])", "L1", "L2", "LogSumExp", "SumSquare"), x="f32[4,5,96]"),
    case(
        "reduce_between_maps",
        "t = Transpose(x) p = Mul(t, w) a = Abs(p) s = ReduceSum<keepdims=0>(a, $[1]) y = Sqrt(s)",
        x="f32[70,33]",
        w="f32[70]",
    ),
    case(
        "reduce_then_reuse_the_row",
        "m = ReduceMax(x, $[1]) d = Sub(x, m) s = ReduceMean(d, $[1]) y = Div(d, s)",
        x="f32[n,d]",
        sizes="n=2 d=5; n=9 d=512",
        also="m",
    ),
    case("reduce_twice", "a = ReduceMax(x, $[2]) y = ReduceSum(a, $[0])", x=data("f32[40,3,17]", POSITIVE)),
    *[
        case(
            f"first_extreme_{name}",
            each(f"y# = Arg@<axis={axes[0]}>(x)", "Max", "Min"),
            x=data(f"f32[{dims}]", integers(-40, 40)),
        )
        for name, (dims, axes) in LAYOUTS.items()
        if len(axes) == 1
    ],
    case("last_extreme", "y = ArgMax<axis=1, select_last_index=1>(x)", x="i64[5,n]", sizes="n=1; n=700"),
    case("extreme_is_nan", each("y# = Arg@<axis=1>(x)", "Max", "Min"), x=data("f32[30,40]", RARE_NAN)),
    case("extreme_down_columns", each("y# = Arg@<axis=1>(x)", "Max", "Min"), x=data("f32[2,21,1100]", RARE_NAN)),
    case("extreme_among_ties", each("y# = ArgMin<axis=@>(x)", "0", "1"), x=data("f32[37,50]", choice(-0.0, 0, 1))),
    case("extreme_of_infinities", "y = ArgMax<axis=1>(x)", x=data("f32[9,70]", choice(-inf))),
    *[
        case(
            f"running_sum_axis_{axis}",
            f"y = CumSum(x, ${axis})",
            x=data("f32[n,m]", POSITIVE),
            sizes="n=0 m=2; n=1 m=1; n=3000 m=3; n=2 m=50001; n=70 m=300",
        )
        for axis in (0, 1)
    ],
    *[
        case(
            f"running_sum_{t}",
            "y = CumSum(x, $1)",
            x=data(f"{t}[2,n,m]", POSITIVE if t[0] == "f" else any_value(t)),
            sizes="n=9000 m=1; n=130 m=33",
        )
        for t in ("f16", "f64", "i32", "u64")
    ],
    case(
        "running_sum_variants",
        each("y# = CumSum<@>(x, $-1)", "reverse=1", "exclusive=1", "reverse=1, exclusive=1"),
        x="i64[3,77]",
    ),
    case(
        "running_sum_of_a_mask", "f = Cast<to=7>(m) s = CumSum(f, $1) y = Mul(s, f)", m="bool[2,n]", sizes="n=1; n=384"
    ),
    case("running_product", "y = CumProd(x, $1)", opset=26, x=data("f32[3,300]", uniform(0.95, 1.05))),
    *[
        case(
            f"sort_{t}",
            "s = Shape<start=1>(x) " + each("v#, i# = TopK<largest=@>(x, s)", 0, 1),
            x=data(f"{t}[2,n]", None if t[0] in "fb" else any_value(t)),
            sizes="n=1; n=5; n=700; n=9001",
        )
        for t in ("f32", "f16", "bf16", "f64", "i8", "u16", "i32", "i64", "u64")
    ],
    *[
        case(
            f"sort_long_{t}",
            "s = Shape<start=1>(x) v, i = TopK(x, s)",
            x=data(f"{t}[2,n]", fill),
            sizes="n=300; n=133121",
            half=False,
        )
        for t, fill in (("f32", None), ("i64", any_value("i64")), ("f16", choice(-1, -0.0, 0.0, 2, -inf, nan)))
    ],
    case(
        "sort_is_stable",
        each("v#, i# = TopK<largest=@>(x, $[5000])", 0, 1),
        x=data("f32[3,5000]", choice(-1, -0.0, 0.0, 2, inf, -inf, nan, -nan)),
    ),
    *[
        case(f"top_{k}_of_many", f"v, i = TopK(x, $[{k}])", x="f32[b,n]", sizes="b=0 n=5000; b=1 n=150001; b=3 n=8192")
        for k in (1, 50, 1000, 3000)
    ],
    case(
        "top_of_masked_scores",
        each("v#, i# = TopK<largest=@>(x, $[40])", 0, 1),
        x=data("f32[3,n]", choice(*[-inf] * 60, -1, 2, nan)),
        sizes="n=40; n=300; n=5000",
    ),
    case("top_of_many_rows", "r = Relu(x) v, i = TopK(r, $[2])", x="f32[70000,8]"),
    case("top_of_columns", "v, i = TopK<axis=1, largest=0>(x, $[4])", x="f32[2,n,5]", sizes="n=4; n=100; n=6000"),
    case("top_k_from_input", "v, i = TopK(x, k)", x="f32[2,3000]", k=data("i64[1]", integers(0, 3000)), sizes=";;"),
]
