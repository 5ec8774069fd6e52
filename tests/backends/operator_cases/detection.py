"""Detectors' tails: sampling at computed places, and choosing a few of many scores."""

import numpy as np

from .case import case, choice, data, integers, normal, uniform, weight

MASKED = "passes = Greater(x, $LEAST)  masked = Where(passes, x, lowest)  best, places = TopK(masked, K)"
LOWEST = weight("f32[]", choice(-np.inf))


def boxes(side, largest):
    def fill(random, shape):
        corners = random.uniform(-3, side, (*shape[:-1], 2))
        return np.concatenate([corners, corners + random.uniform(0, largest, corners.shape)], -1)

    return fill


def top(name, x, k, attributes="", sizes=""):
    return case(f"top_{name}", f"best, places = TopK{attributes}(x, $[{k}])", sizes=sizes, half=False, x=x)


def masked_top(name, least, length, k):
    nodes = MASKED.replace("LEAST", str(least)).replace(" K)", f" $[{k}])")
    return case(f"top_masked_{name}", nodes, half=False, x=f"f32[3,{length}]", lowest=LOWEST)


def grid_sample(name, image, grid, attributes="", sizes=""):
    places = data(grid, uniform(-1.3, 1.3))
    return case(f"sample_grid_{name}", f"y = GridSample{attributes}(x, grid)", sizes=sizes, x=image, grid=places)


CASES = [
    top("few_of_many", "f32[2,n]", 5, sizes="n=5; n=2049; n=70001"),
    top("few_of_a_short_line", "f32[9,129]", 32),
    top("ties_in_a_short_line", data("i32[9,1000]", integers(-2, 2)), 3),
    top("quarter_of_a_short_line", data("f64[1500,3]", choice(np.nan, -np.inf, np.inf, 0.0, 1.0)), 375, "<axis=0>"),
    top("thousand", "f32[17000,2]", 1000, "<axis=0, largest=0>"),
    top("among_ties", data("i32[2,20000]", integers(-2, 2)), 300),
    top("among_nans", data("f64[9000]", choice(np.nan, -np.inf, np.inf, 0.0, 1.0)), 900, "<largest=0>"),
    top("of_lowest", data("f32[2,5000]", choice(*[-np.inf] * 99, 1.0)), 200),
    masked_top("sparsely", 2.5, 8400, 8400),
    masked_top("densely", -1.0, 18000, 18000),
    masked_top("wholly", 99.0, 3000, 7),
    case(
        "nms_of_few_that_pass",
        "y = NonMaxSuppression(boxes, scores, $[20], $[0.4], least)",
        sizes="n=0; n=1; n=2",
        half=False,
        boxes=data("f32[n,2500,4]", boxes(300, 80)),
        scores=data("f32[n,7,2500]", normal()),
        least=data("f32[1]", choice(1.5, 2.5, 9)),
    ),
    *(
        case(
            f"sample_regions_{channels}",
            "y = RoiAlign<output_height=2, output_width=3>(x, boxes, images)",
            sizes="n=0; n=9",
            x=f"f32[2,{channels},50,70]",
            boxes=data("f32[n,4]", boxes(50, 75)),
            images=data("i64[n]", integers(0, 1)),
        )
        for channels in (3, 20, 264)
    ),
    *(
        case(
            f"sample_largest_{name}",
            f"rois = Concat<axis=1>(images, boxes)  y = MaxRoiPool<pooled_shape={bins}>(x, rois)",
            sizes="n=0; n=1; n=9",
            opset=21,
            half=False,
            x=data(f"f32[2,{channels},50,70]", fill),
            boxes=data("f32[n,4]", boxes(60, 75)),
            images=data("f32[n,1]", choice(0, 1)),
        )
        for name, channels, bins, fill in [
            ("of_picture", 3, [2, 3], normal()),
            ("of_negatives", 264, [7, 7], uniform(-9, -1)),
            ("of_whole_boxes", 20, [1, 1], normal()),
            ("among_nans", 40, [9, 8], choice(*[-np.inf] * 60, np.nan, np.inf, 1.0)),
        ]
    ),
    grid_sample("picture", "f32[n,3,9,w]", "f32[n,11,13,2]", sizes="n=1 w=1; n=2 w=8"),
    grid_sample("features", "f32[2,40,9,8]", "f32[2,5,7,2]", '<padding_mode="border">'),
    grid_sample("cubic", "f32[1,72,6,7]", "f32[1,9,5,2]", '<mode="cubic", padding_mode="reflection">'),
    grid_sample("cubic_picture", "f32[n,3,9,w]", "f32[n,11,13,2]", '<mode="cubic">', "n=1 w=1; n=0 w=2; n=2 w=8"),
    grid_sample("cubic_line", "f32[2,3,9]", "f32[2,11,1]", '<mode="cubic">'),
    grid_sample("cubic_volume", "f32[1,3,4,5,6]", "f32[1,3,4,5,3]", '<mode="cubic", padding_mode="border">'),
    grid_sample("volume", "f32[2,2,4,5,6]", "f32[2,3,4,5,3]", "<align_corners=1>"),
    case(
        "sample_deformed_in_groups",
        "y = DeformConv<pads=[1,1,1,1], group=2, offset_group=4>(x, w, offsets, b, mask)",
        x="f32[2,32,7,6]",
        w=weight("f32[24,16,3,3]"),
        offsets="f32[2,72,7,6]",
        b=weight("f32[24]"),
        mask="f32[2,36,7,6]",
    ),
    *(
        case(
            f"loop_that_extends_axis_{axis}",
            f"""y = Loop<body=step (int64 i, bool go, float[a,b,c] all) => (bool again, float[d,e,f] more) {{
                    again = Identity(go)  factor = Cast<to=1>(i)  part = Mul(x, factor)
                    more = Concat<axis={axis}>(all, part) }}>(trips, "", x)""",
            sizes="n=1; n=2; n=2",
            x="f32[n,3,4]",
            trips=data("i64[]", choice(0, 1, 5)),
        )
        for axis in (0, -2)
    ),
]
