"""Gather, scatter, and the operators whose results have a size that depends on data."""

from math import nan

import numpy as np

from .case import case, chance, choice, cycle, data, distinct, each, integers, uniform, weight


def boxes(random, shape):
    """Corners on a grid, so that overlaps are exact, and some boxes have no area."""
    low = random.integers(0, 60, (*shape[:-1], 2))
    return np.concatenate([low, low + random.integers(0, 24, low.shape)], axis=-1)


def scatter_case(reduction, t):
    # Sums and products of these are exact, in any order.
    values = choice(1, 1, 1, 1, 2) if t[0] == "u" else choice(1, 1, -1, -1, 2)
    return case(
        f"scatter_{reduction}_{t}",
        f'y = ScatterElements<axis=1, reduction="{reduction}">(x, i, u)',
        x=data(f"{t}[3,7]", values),
        i=data("i64[3,30]", integers(-7, 5)),
        u=data(f"{t}[3,30]", values if reduction == "mul" else integers(0 if t[0] == "u" else -9, 9)),
    )


NMS = "y = NonMaxSuppression(boxes, scores, $[{}], $[{}], $[0.2])"

CASES = [
    case(
        "embedding",
        "e = Gather(table, ids) y = Add(e, p)",
        table=weight("f32[100,48]"),
        p="f32[n,48]",
        ids=data("i64[2,n]", integers(-100, 99)),
        sizes="n=0; n=1; n=37",
    ),
    *[
        case(
            f"gather_axis_{axis}", f"y = Gather<axis={axis}>(x, i)", x="f32[5,6,7]", i=data("i32[2,9]", integers(-5, 4))
        )
        for axis in range(3)
    ],
    *[
        case(f"gather_{t}", "y = Gather(x, i)", x=f"{t}[9,d]", i=data("i64[11]", integers(0, 8)), sizes="d=16; d=3")
        for t in ("bool", "i16", "f64")
    ],
    case("gather_one_row", "y = Gather<axis=1>(x, i)", x="f32[3,4,8]", i=data("i64[]", integers(-4, 3))),
    case(
        "gather_by_gathered",
        "j = Gather(order, i) e = Exp(x) y = Gather<axis=1>(e, j)",
        x="f32[4,20]",
        order=data("i64[9]", integers(-20, 19)),
        i=data("i64[32]", integers(0, 8)),
    ),
    case(
        "gather_within_padding",
        "g = Gather(x, i) p = Pad(g, $[2, 0, 3, 0]) y = Concat<axis=0>(p, g)",
        x="f32[6,8]",
        i=data("i64[n]", integers(0, 5)),
        sizes="n=0; n=4",
    ),
    case(
        "gather_elements",
        each("y# = GatherElements<axis=@>(x, i)", 0, 1),
        x="f32[9,16]",
        i=data("i64[7,16]", integers(-9, 8)),
    ),
    case("gather_points", "y = GatherND<batch_dims=1>(x, i)", x="f32[2,5,6,4]", i=data("i64[2,9,2]", integers(-5, 4))),
    case("one_hot", "y = OneHot(i, $10, $[0.5, 2.0])", i=data("i64[3,5]", integers(-10, 9))),
    case("grid_sample", "y = GridSample(x, grid)", x="f32[2,3,6,7]", grid=data("f32[2,5,4,2]", uniform(-1.2, 1.2))),
    *[
        case(
            f"scatter_replace_{t}",
            "y = ScatterElements<axis=1>(x, i, u)",
            x=f"{t}[4,19]",
            u=f"{t}[4,11]",
            i=data("i32[4,11]", distinct(19)),
        )
        for t in ("f32", "f16", "i64", "u8", "bool")
    ],
    *[
        scatter_case(reduction, t)
        for reduction in ("add", "mul", "min", "max")
        for t in ("f32", "f16", "bf16", "f64", "i8", "u16", "i32", "i64", "u64")
    ],
    case(
        "scatter_keeps_nan",
        each('y# = ScatterElements<reduction="@">(x, i, u)', "min", "max"),
        x=data("f32[8]", cycle(1, nan, 2, 3)),
        i=data("i64[12]", integers(0, 7)),
        u=data("f32[12]", cycle(0, 5, nan, -1)),
    ),
    case(
        "scatter_last_write_wins",
        "y = ScatterND(x, i, u)",
        x="f32[6,d]",
        u="f32[n,d]",
        i=data("i64[n,1]", integers(-6, 4)),
        sizes="n=0 d=3; n=3 d=0; n=3000 d=1; n=500 d=24",
    ),
    case(
        "scatter_many_into_few",
        'e = Abs(u) s = ScatterND<reduction="add">(x, i, e) y = Sqrt(s)',
        x=data("f32[4,5,3]", uniform(0, 1)),
        i=data("i64[5000,2]", integers(0, 3)),
        u="f32[5000,3]",
    ),
    case(
        "scatter_into_a_cache",
        "y = TensorScatter(cache, new, at)",
        opset=24,
        cache="f32[2,3,16,8]",
        new="f32[2,3,n,8]",
        at=data("i64[2]", integers(0, 11)),
        sizes="n=1; n=5",
    ),
    *[
        case(
            f"nonzero_{name}",
            "y = NonZero(x)",
            x=data("bool[n]", chance(probability)),
            sizes="n=0; n=1; n=1025; n=4096; n=300007",
        )
        for name, probability in (("none", 0), ("few", 0.01), ("half", 0.5), ("all", 1))
    ],
    case("nonzero_of_a_volume", "r = Relu(x) y = NonZero(r)", x="f32[3,n,7]", sizes="n=1; n=50"),
    case(
        "select_rows",
        "m = Greater(s, $0.5) c = Compress<axis=0>(x, m) e = Exp(c) y = ReduceSum(e, $[0])",
        x="f32[n,8]",
        s="f32[n]",
        sizes="n=0; n=1; n=90",
        also="c",
    ),
    case("unique", "y, first, inverse, counts = Unique(x)", x="i32[n]", sizes="n=0; n=1; n=3000"),
    case(
        "nms_any_count",
        NMS.format(2**63 - 1, 0.5),
        boxes=data("f32[2,n,4]", boxes),
        scores="f32[2,3,n]",
        sizes="n=0; n=1; n=33; n=64; n=2500",
        half=False,
    ),
    case("nms_limited", NMS.format(70, 0.25), boxes=data("f32[1,700,4]", boxes), scores="f32[1,2,700]"),
    *[
        case(
            f"roi_align_ratio_{ratio}",
            f"r = RoiAlign<output_height=3, output_width=2, sampling_ratio={ratio}>(x, boxes, images) y = Relu(r)",
            x="f32[2,19,12,16]",
            boxes=data("f32[n,4]", cycle(0, 0, 15, 11, 2.5, 3.25, 4, 5, -6, -4, 22, 9, 7, 7, 7, 7)),
            images=data("i64[n]", integers(0, 1)),
            sizes="n=0; n=1; n=9",
        )
        for ratio in (0, 2)
    ],
    case("nms_any_overlap", NMS.format(9, 0.0), boxes=data("f32[1,90,4]", boxes), scores="f32[1,80,90]"),
]

# Each of these runs well with `i` in [0, 4), and must report any other index, except those that count from the end.
INDEX = data("i64[3,1]", integers(0, 3))
BAD_INDEX_CASES = [
    case("gather", "y = Gather(x, i)", x="f32[4,8]", i=INDEX),
    case("gather_inside_a_reduction", "g = Gather(x, i) y = ReduceSum(g, $[-1])", x="f32[4,8]", i=INDEX),
    case("gather_inside_a_norm", "g = Gather(x, i) y = LayerNormalization(g, s)", x="f32[4,8]", i=INDEX, s="f32[8]"),
    case("gather_before_a_count", "g = Gather(x, i) y = NonZero(g)", x="bool[4]", i=INDEX),
    case("scatter", "y = ScatterND(x, i, u)", x="f32[4,8]", i=INDEX, u="f32[3,8]"),
    case("scatter_add", 'y = ScatterND<reduction="add">(x, i, u)', x="f32[4,8]", i=INDEX, u="f32[3,8]"),
    case(
        "roi_align",
        "images = Squeeze(i) y = RoiAlign(x, boxes, images)",
        x="f32[4,8,5,5]",
        i=INDEX,
        boxes=data("f32[3,4]", uniform(0, 4)),
    ),
]
