"""Softmax and the norms. A pointwise convolution before a norm makes it channels-last."""

from math import inf

from .case import case, choice, data, each, normal, uniform, weight

ROWS = "n=0 d=8; n=3 d=1; n=70 d=7; n=9 d=768; n=2 d=50257; n=5 d=1025"


def affine(channels):
    return {"s": weight(f"f32[{channels}]", uniform(0.5, 1.5)), "b": weight(f"f32[{channels}]")}


def image_norms(name, channels, norm, sizes, tail=""):
    x = f"f32[n,{channels},h,w]"
    more = {"sizes": sizes, **affine(channels)}
    yield case(f"{name}_channels_first", f"v = {norm}(x, s, b) {tail}", x=data(x, normal(1, 2)), **more)
    w = weight(f"f32[{channels},{channels},1,1]")
    yield case(f"{name}_channels_last", f"c = Conv(x, w, b) v = {norm}(c, s, b) {tail}", x=x, w=w, **more)


def shifted_windows(name, channels, roll, sizes=""):
    """A norm, a roll along both axes of an image, and a partition into windows, as in Swin."""
    rolls = "".join(
        f"""{to}1 = Slice({source}, $[{roll}], $[99], $[{axis}]) {to}2 = Slice({source}, $[0], $[{roll}], $[{axis}])
        {to} = Concat<axis={axis}>({to}1, {to}2) """
        for axis, source, to in ((1, "v", "down"), (2, "down", "across"))
    )
    return case(
        f"shifted_windows_{name}",
        f"""v = LayerNormalization(x, s, b) {rolls} t = Reshape(across, $[-1, 2, 3, 3, 3, {channels}])
        p = Transpose<perm=[0,1,3,2,4,5]>(t) r = Reshape(p, $[-1, 9, {channels}]) y = MatMul(r, w)""",
        x=f"f32[{'n' if sizes else 2},6,9,{channels}]",
        w=weight(f"f32[{channels},16]"),
        **affine(channels),
        sizes=sizes,
    )


IMAGES = "n=0 h=3 w=3; n=3 h=5 w=3; n=2 h=8 w=8; n=1 h=67 w=61"

CASES = [
    case("softmax_rows", "y = Softmax(x) z = LogSoftmax(x)", x="f32[n,d]", sizes=ROWS),
    *[case(f"softmax_of_{d}", "y = Softmax(x)", x=f"f32[13,{d}]") for d in (2, 49, 128, 1000, 4096, 20000)],
    case("softmax_other_axes", each("y# = Softmax<axis=@>(x)", 0, 1), x="f32[5,21,w]", sizes="w=3; w=64"),
    case("softmax_of_large_scores", "y = Softmax(x)", x=data("f32[6,300]", normal(3000, 40))),
    case(
        "softmax_masked",
        "m = Add(x, mask) y = Softmax(m)",
        x=data("f32[40,d]", choice(0, 1, 2)),
        mask=data("f32[40,d]", choice(0, *[-inf] * 9)),
        sizes="d=6; d=3000",
    ),
    case(
        "softmax_between_maps",
        "t = Transpose<perm=[0,2,1]>(x) m = Mul(t, $0.5) p = Softmax(m) y = Mul(p, g)",
        x="f32[2,40,9]",
        g="f32[40]",
    ),
    *[
        case(f"norms_{t}", "y = Softmax(x) z = LayerNormalization(x, s)", x=f"{t}[5,72]", s=f"{t}[72]")
        for t in ("f16", "bf16")
    ],
    case("softmax_f64", "y = Softmax(x)", x="f64[5,72]"),
    case("layer_norm_rows", "y = LayerNormalization(x, s, b)", x="f32[n,d]", s="f32[d]", b="f32[d]", sizes=ROWS),
    *[
        case(
            f"layer_norm_of_{d}",
            "r = Add(x, skip) y = LayerNormalization(r, s, b)",
            x=f"f32[2,n,{d}]",
            skip=f"f32[2,n,{d}]",
            **affine(d),
            sizes="n=1; n=11",
            also="r",
        )
        for d in (10, 96, 768, 1027, 8192)
    ],
    case("layer_norm_over_three_axes", "y = LayerNormalization<axis=1>(x, s)", x="f32[2,3,5,8]", s="f32[3,5,8]"),
    case("layer_norm_with_statistics", "y, mean, inverse = LayerNormalization(x, s)", x="f32[7,40]", s="f32[40]"),
    case(
        "layer_norm_of_a_constant_row", "y = LayerNormalization(x, s, b)", x=data("f32[2,64]", choice(3)), **affine(64)
    ),
    # The mean of the squares, less the square of the mean, would lose four digits here.
    case(
        "layer_norm_far_from_zero", "y = LayerNormalization(x, s, b)", x=data("f32[4,1024]", normal(50)), **affine(1024)
    ),
    case(
        "layer_norm_of_channels",
        "t = Transpose<perm=[0,2,3,1]>(x) l = LayerNormalization(t, s, b) y = Transpose<perm=[0,3,1,2]>(l)",
        x="f32[2,24,5,6]",
        **affine(24),
    ),
    case(
        "layer_norm_of_embeddings",
        "e = Gather(table, $[3, 0, 7]) a = Add(e, x) y = LayerNormalization(a, s, b)",
        table="f32[9,64]",
        x="f32[2,3,64]",
        **affine(64),
    ),
    case("rms_norm_rows", "y = RMSNormalization(x, s)", opset=23, x="f32[n,d]", s="f32[d]", sizes=ROWS),
    case(
        "rms_norm_whose_squares_overflow_fp16",
        "y = RMSNormalization(x, s)",
        opset=23,
        x=data("f32[3,256]", normal(0, 2000)),
        s="f32[256]",
    ),
    case("unit_vectors", each("y# = LpNormalization<axis=@>(x)", 1, 2), x="f32[2,19,33]"),
    case("batch_norm", "y = BatchNormalization(x, s, b, b, s)", x="f32[2,6,5,7]", **affine(6)),
    *image_norms("group_norm", 64, "GroupNormalization<num_groups=8>", IMAGES, "g = Sigmoid(v) y = Mul(v, g)"),
    *image_norms("group_norm_of_ten", 80, "GroupNormalization<num_groups=8>", IMAGES),
    *image_norms("group_norm_odd", 15, "GroupNormalization<num_groups=5>", IMAGES),
    *image_norms("group_norm_one_group", 16, "GroupNormalization<num_groups=1>", IMAGES),
    *image_norms("group_norm_wide", 640, "GroupNormalization<num_groups=32>", "n=2 h=4 w=5"),
    *image_norms(
        "instance_norm",
        32,
        "InstanceNormalization",
        IMAGES,
        'a = Add(v, x) r = Relu(a) y = Pad<mode="reflect">(r, $[0, 0, 1, 1, 0, 0, 1, 1])',
    ),
    *image_norms("instance_norm_of_three", 3, "InstanceNormalization<epsilon=0.1>", "n=1 h=1 w=1; n=1 h=200 w=301"),
    case("instance_norm_1d", "y = InstanceNormalization(x, s, b)", x="f32[2,6,t]", **affine(6), sizes="t=9; t=5000"),
    case(
        "instance_norm_far_from_zero",
        "y = InstanceNormalization(x, s, b)",
        x=data("f32[1,8,64,64]", normal(50)),
        **affine(8),
    ),
    case("group_norm_3d", "y = GroupNormalization<num_groups=2>(x, s, b)", x="f32[2,8,3,4,5]", **affine(8)),
    shifted_windows("odd_channels", 13, 4),
    shifted_windows("any_batch", 96, 1, "n=1; n=5"),
    case(
        "norm_then_repeated_rows",
        "v = LayerNormalization(x, s, b) y = Gather<axis=1>(v, $[2, 2, -1, 0])",
        x="f32[3,4,24]",
        **affine(24),
    ),
    case(
        "norm_of_planes_then_transpose",
        "v = LayerNormalization<axis=2>(x, s) y = Transpose<perm=[0,2,1,3]>(v)",
        x="f32[2,3,4,8]",
        s=weight("f32[4,8]"),
    ),
]
