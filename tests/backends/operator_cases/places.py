"""Concats that their producers write in place, slices of channels that are read in place, and near misses of both."""

from .case import case, data, integers, uniform, weight

SAME = "pads=[1,1,1,1]"
IMAGES = "n=1 h=1 w=3; n=3 h=9 w=14; n=2 h=20 w=17"


def filters(outputs, channels, size=1):
    return weight(f"f32[{outputs},{channels},{size},{size}]")


def split_stage(name, half):
    """YOLO's C2f block: a chain runs on half of the channels, and every result is joined."""
    return case(
        f"place_split_stage_{name}",
        f"""
        e = Conv(x, enter)  gate = Sigmoid(e)  s = Mul(e, gate)  a, b = Split<axis=1, num_outputs=2>(s)
        c0 = Conv<{SAME}>(b, first)  c1 = Relu(c0)  c2 = Conv<{SAME}>(c1, second, bias)  c = Add(c2, b)
        d0 = Conv<{SAME}>(c, third, bias)  d = Relu(d0)
        joined = Concat<axis=1>(a, b, c, d)  y = Conv(joined, leave)""",
        x="f32[n,16,h,w]",
        enter=filters(2 * half, 16),
        **dict.fromkeys(("first", "second", "third"), filters(half, half, 3)),
        bias=weight(f"f32[{half}]"),
        leave=filters(24, 4 * half),
        sizes=IMAGES,
    )


def dense_block(name, layers, growth, sizes=IMAGES):
    """DenseNet's block, in which each layer joins all the results before it."""
    nodes, inputs = "f0 = Conv(x, stem)", {}
    for i in range(layers):
        channels = 16 + i * growth
        nodes += f"""
            all{i} = Concat<axis=1>({", ".join(f"f{j}" for j in range(i + 1))})
            scaled{i} = Mul(all{i}, scale{i})  active{i} = Relu(scaled{i})  f{i + 1} = Conv(active{i}, w{i})"""
        inputs |= {f"scale{i}": weight(f"f32[{channels},1,1]", uniform(0.5, 1.5)), f"w{i}": filters(growth, channels)}
    nodes += f" whole = Concat<axis=1>({', '.join(f'f{j}' for j in range(layers + 1))})  y = Conv(whole, leave)"
    leave = filters(8, 16 + layers * growth)
    return case(f"place_dense_{name}", nodes, x="f32[n,8,h,w]", stem=filters(16, 8), leave=leave, sizes=sizes, **inputs)


JOINED = [
    split_stage("narrow", 8),
    split_stage("wide", 40),
    dense_block("block", 3, 8),
    dense_block("long_block", 27, 8, "n=2 h=3 w=5"),
    case(
        "place_skip_connection",
        f"""
        s0 = Conv<{SAME}>(x, down)  skip = Relu(s0)  small = MaxPool<kernel_shape=[2,2], strides=[2,2]>(skip)
        deep = Conv<{SAME}>(small, middle)  grown = Resize<mode="linear">(deep, "", $[1.0, 1.0, 2.0, 2.0])
        joined = Concat<axis=1>(skip, grown)  y = Conv<{SAME}>(joined, up)""",
        x="f32[n,16,12,20]",
        down=filters(32, 16, 3),
        middle=filters(16, 32, 3),
        up=filters(24, 48, 3),
        sizes="n=1; n=3",
    ),
    case(
        "place_pooling_pyramid",
        """
        a = Conv(x, enter)  b = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(a)
        c = MaxPool<kernel_shape=[5,5], pads=[2,2,2,2]>(b)
        joined = Concat<axis=1>(a, b, c)  y = Conv(joined, leave)""",
        x="f32[n,8,h,w]",
        enter=filters(16, 8),
        leave=filters(8, 48),
        sizes=IMAGES,
    ),
    case(
        "place_side_by_side_branches",
        f"""
        s = Conv(x, stem)  a0 = Conv(s, one, bias)  a = Relu(a0)  b0 = Conv<{SAME}>(s, three, bias)  b = Relu(b0)
        c0 = Conv(s, other)  c1 = Tanh(c0)  c = Conv<{SAME}, group=2>(c1, grouped)
        joined = Concat<axis=1>(c, b, a)  y = Conv<strides=[2,2], {SAME}>(joined, leave)""",
        x="f32[n,8,h,w]",
        stem=filters(16, 8),
        **dict.fromkeys(("one", "other"), filters(16, 16)),
        three=filters(16, 16, 3),
        grouped=filters(32, 8, 3),
        bias=weight("f32[16]"),
        leave=filters(16, 64, 3),
        sizes=IMAGES,
    ),
    case(
        "place_ghost_module",
        f"""
        a = Conv(x, enter)  b0 = Conv<{SAME}, group=16>(a, cheap)  b = Relu(b0)
        joined = Concat<axis=1>(a, b)  y = Conv(joined, leave)""",
        x="f32[n,8,h,w]",
        enter=filters(16, 8),
        cheap=filters(16, 1, 3),
        leave=filters(8, 32),
        sizes=IMAGES,
    ),
    case(
        "place_sliced_windows",
        f"""
        s = Conv(x, stem)  a, b, c, d = Split<axis=1, num_outputs=4>(s)
        y0 = Conv<{SAME}, strides=[2,2]>(a, plain)  y1 = Conv<{SAME}, group=8>(b, each)
        y2 = AveragePool<kernel_shape=[3,3], {SAME}>(c)
        y3 = Conv<pads=[2,2,2,2], dilations=[2,2], group=8>(d, each)""",
        x="f32[n,8,h,w]",
        stem=filters(32, 8),
        plain=filters(16, 8, 3),
        each=filters(8, 1, 3),
        sizes=IMAGES,
    ),
    case(
        "place_rows_of_any_count",
        "a = MatMul(x, w)  b0 = MatMul(z, w)  b = Tanh(b0)  joined = Concat<axis=0>(a, b)  y = MatMul(joined, v)",
        x="f32[n,16]",
        z="f32[m,16]",
        w=weight("f32[16,24]"),
        v=weight("f32[24,8]"),
        sizes="n=0 m=3; n=4 m=0; n=0 m=0; n=70 m=9",
    ),
    case(
        "place_features",
        "a = MatMul(x, w)  b0 = MatMul(a, v)  b = Relu(b0)  joined = Concat<axis=-1>(a, b)  y = MatMul(joined, u)",
        x="f32[n,t,16]",
        w=weight("f32[16,24]"),
        v=weight("f32[24,8]"),
        u=weight("f32[32,8]"),
        sizes="n=0 t=3; n=1 t=1; n=3 t=50",
    ),
]

# Some of their parts must be copied, on one device or both.
PARTLY_JOINED = [
    split_stage("odd", 5),
    split_stage("of_twelve", 12),
    case(
        "place_normalized_part",
        f"""
        a = Conv<{SAME}>(x, enter)  g = GroupNormalization<num_groups=4>(a, scale, scale)  b = Conv<{SAME}>(g, inner)
        joined = Concat<axis=1>(b, a)  y = Conv(joined, leave)""",
        x="f32[n,16,9,10]",
        enter=filters(32, 16, 3),
        scale=weight("f32[32]", uniform(0.5, 1)),
        inner=filters(16, 32, 3),
        leave=filters(8, 48),
        sizes="n=1; n=3",
    ),
    case(
        "place_parts_used_twice",
        """
        a = MatMul(x, w)  b = MatMul(z, w)  first = Concat<axis=1>(a, x, b)  second = Concat<axis=1>(b, a)
        c = MatMul(b, w)  third = Concat<axis=1>(c, c)  y0 = MatMul(first, wide)  y1 = MatMul(second, v)
        y2 = MatMul(third, v)""",
        x="f32[n,16]",
        z="f32[n,16]",
        w=weight("f32[16,16]"),
        wide=weight("f32[48,8]"),
        v=weight("f32[32,8]"),
        sizes="n=1; n=37",
    ),
    case(
        "place_part_is_an_output",
        "a = MatMul(x, w)  b = MatMul(a, w)  y = Concat<axis=1>(a, b)",
        also="a",
        x="f32[n,16]",
        w=weight("f32[16,16]"),
        sizes="n=1; n=37",
    ),
    case(
        "place_along_two_axes",
        """
        a = MatMul(x, w)  b = MatMul(a, v)  d = MatMul(z, w)  c = MatMul(d, v)
        near = Concat<axis=2>(a, b)  far = Concat<axis=2>(c, d)  joined = Concat<axis=1>(near, far)
        y = MatMul(joined, u)  y0 = Softmax(b)  y1 = ReduceMax(near, $[1])""",
        x="f32[n,12,16]",
        z="f32[n,5,16]",
        w=weight("f32[16,16]"),
        v=weight("f32[16,8]"),
        u=weight("f32[24,8]"),
        sizes="n=1; n=4",
    ),
    case(
        "place_read_after_a_wait",
        """
        a = MatMul(x, w)  b = MatMul(a, w)  joined = Concat<axis=1>(a, b)  y = MatMul(joined, v)
        found = NonZero(mask)  rows = Squeeze(found, $[0])  picked = Gather(b, rows)  others = Gather(joined, rows)""",
        x="f32[9,16]",
        mask=data("i32[9]", integers(0, 1)),
        w=weight("f32[16,16]"),
        v=weight("f32[32,8]"),
    ),
    case(
        "place_bytes",
        """
        p = MatMulInteger(x, w)  q = MatMulInteger(z, w)  a = Cast<to=2>(p)  b = Cast<to=2>(q)
        y = Concat<axis=1>(a, b, x)""",
        x=data("u8[n,16]", integers(0, 3)),
        z=data("u8[n,16]", integers(0, 3)),
        w=weight("u8[16,16]", integers(0, 3)),
        sizes="n=1; n=21",
    ),
]

CASES = JOINED + PARTLY_JOINED
