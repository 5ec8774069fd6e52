"""Convolutions and pools."""

from .case import any_value, case, data, normal, weight


def conv(name, x, w, attributes="", *, operator="Conv", tail="", sizes="", **more):
    """`tail` holds nodes that follow the convolution, whose result is `c`."""
    operands = "x, w, b" if "b" in more else "x, w"
    nodes = f"c = {operator}{attributes and f'<{attributes}>'}({operands}) {tail}"
    return case(f"conv_{name}", nodes, x=f"f32[{x}]", w=weight(f"f32[{w}]"), sizes=sizes, **more)


def transposed(name, x, w, attributes, **more):
    return conv(f"transposed_{name}", x, w, attributes, operator="ConvTranspose", **more)


def bias(channels):
    return weight(f"f32[{channels}]")


SAME = "pads=[1,1,1,1]"
IMAGES = "n=0 h=4 w=4; n=1 h=1 w=1; n=1 h=16 w=16; n=3 h=13 w=7"
EPILOGUES = {
    "relu": "y = Relu(c)",
    "residual": "s = Add(c, r) y = Relu(s)",
    "silu": "s = Sigmoid(c) y = Mul(c, s)",
    "clip_then_residual": "k = Clip(c, $0.0, $1.5) y = Sub(r, k)",
    "read_twice": "y = Relu(c) z = Mul(c, r)",
    "then_mean": "y = Relu(c) m = GlobalAveragePool(y) z = Mul(y, m)",
}
POOLS = {
    "large_window": ("2,8,11,9", "kernel_shape=[5,7], pads=[2,1,0,3]"),
    "stem": ("2,16,15,15", "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"),
    "rounded_up": ("1,3,9,10", "kernel_shape=[2,3], strides=[2,2], ceil_mode=1"),
    "dilated": ("1,5,11,9", "kernel_shape=[3,2], dilations=[2,3], pads=[2,0,1,1]"),
    "wide": ("1,8,20,20", "kernel_shape=[13,13], pads=[6,6,6,6]"),
    "one_channel": ("1,1,6,4500", "kernel_shape=[9,9], pads=[4,4,4,4]"),
    "one_channel_strided": ("2,1,7,4501", "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"),
    "sparser_than_its_window": ("1,2,9,31", "kernel_shape=[2,2], strides=[3,5]"),
    "1d": ("2,7,50", "kernel_shape=[4], strides=[3], pads=[1,2]"),
    "3d": ("1,4,5,6,7", "kernel_shape=[2,3,2], strides=[1,2,2]"),
}

CASES = [
    *[
        conv(f"{i}_to_{o}_channels", f"2,{i},9,11", f"{o},{i},3,3", SAME, b=bias(o))
        for i, o in ((1, 1), (3, 32), (13, 7), (32, 3), (24, 40), (64, 128))
    ],
    conv("stem", "1,3,33,32", "16,3,7,7", "strides=[2,2], pads=[3,3,3,3]"),
    conv("patches", "2,3,32,48", "24,3,16,16", "strides=[16,16]", b=bias(24)),
    conv("pointwise", "n,32,h,w", "72,32,1,1", b=bias(72), sizes=IMAGES),
    conv("pointwise_strided", "2,64,9,10", "64,64,1,1", "strides=[2,2]"),
    conv("pointwise_padded", "1,8,4,5", "8,8,1,1", SAME, b=bias(8)),
    conv("any_image", "n,16,h,w", "32,16,3,3", SAME, b=bias(32), tail="y = Relu(c)", sizes=IMAGES),
    conv("strided", "2,64,15,14", "64,64,3,3", f"strides=[2,2], {SAME}"),
    conv("uneven_pads", "1,16,10,9", "16,16,3,2", "pads=[0,2,1,0], strides=[2,1]"),
    conv("pads_beyond_the_window", "1,8,3,3", "8,8,2,2", "pads=[4,3,4,3]", b=bias(8)),
    conv("pads_by_size", "1,8,h,w", "8,8,3,3", 'auto_pad="SAME_UPPER", strides=[2,2]', sizes="h=8 w=7; h=5 w=12"),
    conv("dilated", "1,16,14,15", "24,16,3,3", "dilations=[2,3], pads=[2,3,2,3]"),
    conv("one_by_seven", "1,16,5,17", "16,16,1,7", "pads=[0,3,0,3]"),
    conv("whole_image", "3,32,7,7", "20,32,7,7"),
    conv("groups_of_four", "2,32,8,9", "32,4,3,3", f"group=8, {SAME}", b=bias(32)),
    conv("odd_groups", "1,15,6,7", "21,5,3,3", "group=3"),
    conv("depthwise", "n,24,h,w", "24,1,3,3", f"group=24, {SAME}", b=bias(24), tail="y = HardSwish(c)", sizes=IMAGES),
    conv("depthwise_strided", "2,40,15,14", "40,1,5,5", "group=40, strides=[2,2], pads=[1,1,2,2]"),
    conv("depthwise_large", "1,32,14,14", "32,1,7,7", "group=32, pads=[3,3,3,3]", b=bias(32)),
    conv("depthwise_odd_dilated", "1,7,12,11", "7,1,3,3", "group=7, dilations=[2,2]"),
    conv("depthwise_multiplied", "1,8,6,6", "24,1,3,3", f"group=8, {SAME}"),
    conv("1d", "2,10,t", "16,10,5", "pads=[4,4], dilations=[2]", b=bias(16), sizes="t=1; t=301"),
    conv("1d_strided", "1,1,1000", "32,1,10", "strides=[5]"),
    conv("1d_causal_depthwise", "2,16,33", "16,1,4", "group=16, pads=[3,0]"),
    conv("3d", "1,3,5,8,7", "8,3,3,3,3", "pads=[1,1,1,1,1,1], strides=[1,2,2]", b=bias(8)),
    conv("3d_depthwise", "1,8,4,5,6", "8,1,3,1,3", "group=8"),
    conv("4d", "1,2,3,4,3,4", "3,2,2,2,2,2"),
    transposed("doubling", "n,16,h,w", "16,8,2,2", "strides=[2,2]", b=bias(8), sizes=IMAGES),
    transposed("overlapping", "2,32,5,6", "32,3,4,4", f"strides=[2,2], {SAME}", b=bias(3), tail="y = Tanh(c)"),
    transposed("output_padding", "1,8,5,4", "8,16,3,3", f"strides=[2,3], {SAME}, output_padding=[1,2]", b=bias(16)),
    transposed("gaps", "1,4,3,3", "4,4,1,2", "strides=[3,3]", b=bias(4)),
    transposed("grouped_dilated", "1,6,5,5", "6,4,3,3", "group=2, dilations=[2,1]"),
    transposed("depthwise", "1,8,4,5", "8,1,4,4", f"group=8, strides=[2,2], {SAME}"),
    transposed("1d", "1,16,t", "16,8,16", "strides=[8], pads=[4,4]", sizes="t=1; t=23"),
    transposed("3d", "1,4,2,3,4", "4,5,2,2,2", "strides=[2,2,2]"),
    *[
        conv(f"{kind}_{name}", "2,64,9,8", w, attributes, b=bias(64), tail=tail, r="f32[2,64,9,8]")
        for kind, w, attributes in (
            ("3x3", "64,64,3,3", SAME),
            ("1x1", "64,64,1,1", ""),
            ("depthwise", "64,1,3,3", f"group=64, {SAME}"),
        )
        for name, tail in EPILOGUES.items()
    ],
    case(
        "conv_weights_as_input",
        f"y = Conv<{SAME}>(x, w, b)",
        x="f32[1,8,6,6]",
        w="f32[o,8,3,3]",
        b="f32[o]",
        sizes="o=3; o=16",
    ),
    case(
        "conv_between_split_and_concat",
        f"c = Conv(x, u) a, b = Split<axis=1, num_outputs=2>(c) d = Conv<{SAME}>(b, v)"
        " e = Add(d, b) j = Concat<axis=1>(a, b, e) y = Conv(j, w)",
        x="f32[2,8,h,7]",
        u=weight("f32[32,8,1,1]"),
        v=weight("f32[16,16,3,3]"),
        w=weight("f32[8,48,1,1]"),
        sizes="h=1; h=6",
    ),
    case(
        "conv_after_upsampling",
        f'u = Resize(x, "", $[1.0, 1.0, 2.0, 2.0]) j = Concat<axis=1>(u, skip) y = Conv<{SAME}>(j, w)',
        x="f32[1,8,4,5]",
        skip="f32[1,5,8,10]",
        w=weight("f32[8,13,3,3]"),
    ),
    *[
        case(f"conv_{t}", f"y = Conv<{SAME}>(x, w)", x=f"{t}[1,8,5,6]", w=weight(f"{t}[8,8,3,3]"))
        for t in ("f16", "bf16", "f64")
    ],
    *[
        case(
            f"conv_{t}",
            f"y = ConvInteger<{SAME}>(x, w) z = ConvInteger<{SAME}>(x, w, zero)",
            zero=weight(f"{t}[]"),
            x=data(f"{t}[1,16,5,6]", any_value(t)),
            w=weight(f"{t}[8,16,3,3]", any_value(t)),
        )
        for t in ("i8", "u8")
    ],
    # Mostly negative, so that padding with zeros would show.
    *[
        case(
            f"pool_{name}",
            f"m = MaxPool<{attributes}>(x) a = AveragePool<{attributes}>(x)",
            x=data(f"f32[{dims}]", normal(-2)),
        )
        for name, (dims, attributes) in POOLS.items()
    ],
    case(
        "pool_any_image",
        f"r = Relu(x) p = AveragePool<kernel_shape=[3,3], {SAME}, count_include_pad=1>(r) y = Sub(p, x)",
        x="f32[n,8,h,w]",
        sizes=IMAGES,
    ),
    case(
        "pool_large_dilated_window",
        "p = MaxPool<kernel_shape=[5,5], dilations=[2,1], pads=[4,2,4,2]>(x) y = Neg(p)",
        x="f32[n,12,h,w]",
        sizes="n=1 h=1 w=1; n=2 h=13 w=6",
    ),
    case("pool_positions", "y, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)", x="f32[2,3,6,8]"),
    *[
        case(f"pool_{t}", f"y = MaxPool<kernel_shape=[2,2], {SAME}>(x)", x=f"{t}[1,4,5,5]")
        for t in ("i8", "u8", "f16", "f64")
    ],
    case("pool_global", "a = GlobalAveragePool(x) m = GlobalMaxPool(x)", x="f32[2,24,h,w]", sizes="h=1 w=1; h=57 w=31"),
    case("local_response", "y = LRN<size=5, alpha=0.1>(x)", x="f32[1,12,4,5]"),
]
