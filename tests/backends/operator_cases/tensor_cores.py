"""The shapes that the CUDA back end rewrites or absorbs for the tensor cores, and near misses of each."""

import random

from .case import case, data, normal, uniform, weight

SAME = "pads=[1,1,1,1]"
NEAREST = 'Resize<mode="nearest", nearest_mode="floor", coordinate_transformation_mode="asymmetric">'


def upsampled(name, size, attributes, scales="2.0, 2.0", between="p = Identity(u)", kernel="3,3"):
    nodes = f'u = {NEAREST}(x, "", $[1.0, 1.0, {scales}]) {between}'
    nodes += f" y = Conv{attributes and f'<{attributes}>'}(p, w, b)"
    return case(
        f"upsampled_{name}", nodes, x=f"f32[2,16,{size}]", w=weight(f"f32[24,16,{kernel}]"), b=weight("f32[24]")
    )


def rectified(name, operator, x, w, outputs, sizes=""):
    """A convolution with a bias and a ReLU."""
    nodes = f"c = {operator}(x, w, b) y = Relu(c)"
    return case(name, nodes, x=f"f32[{x}]", w=weight(f"f32[{w}]"), b=weight(f"f32[{outputs}]"), sizes=sizes)


def thin(name, x, w, attributes):
    return rectified(f"thin_{name}", f"Conv<{attributes}>", x, w, w.split(",")[0])


def normalized(name, images, channels, groups, size, kernel, sizes=""):
    """A convolution may absorb the group norm before it, and the moments of the one after it."""
    pads = f"pads=[{','.join([str(kernel // 2)] * 4)}]"
    norm = f"GroupNormalization<num_groups={groups}>"
    return case(
        f"normalized_{name}",
        f"s = Conv(x, u) g = {norm}(s, scale, shift) r = Relu(g) c = Conv<{pads}>(r, w, b) y = {norm}(c, scale, shift)",
        x=f"f32[{images},8,{size}]",
        u=weight(f"f32[{channels},8,1,1]"),
        w=weight(f"f32[{channels},{channels},{kernel},{kernel}]"),
        b=weight(f"f32[{channels}]", normal(1)),
        scale=weight(f"f32[{channels}]", uniform(0.5, 1)),
        shift=weight(f"f32[{channels}]", normal(0, 0.3)),
        sizes=sizes,
    )


def excited(name, x, channels, stride, sizes=""):
    return case(
        f"excited_{name}",
        f"d = Conv<group={channels}, {SAME}, strides=[{stride},{stride}]>(x, k) a = Relu(d) m = GlobalAveragePool(a)"
        " n = Conv(m, down) r = Relu(n) e = Conv(r, up) g = Sigmoid(e) s = Mul(a, g) y = Conv(s, w)",
        x=f"f32[{x}]",
        k=weight(f"f32[{channels},1,3,3]"),
        down=weight(f"f32[6,{channels},1,1]"),
        up=weight(f"f32[{channels},6,1,1]"),
        w=weight(f"f32[24,{channels},1,1]"),
        sizes=sizes,
    )


def grouped(name, groups, channels, outputs, image, attributes=SAME, kernel="3,3", sizes=""):
    """`channels` and `outputs` are those of one group."""
    batch, size = image.split(",", 1)
    x, w = f"{batch},{groups * channels},{size}", f"{groups * outputs},{channels},{kernel}"
    return rectified(f"grouped_{name}", f"Conv<group={groups}, {attributes}>", x, w, groups * outputs, sizes)


def phased(name, x, w, attributes):
    return rectified(f"phased_{name}", f"ConvTranspose<{attributes}>", x, w, w.split(",")[1])


def activated_block(name, x, w, attributes, sizes=""):
    """The sum is read both as it is and through an activation."""
    return case(
        f"activated_{name}",
        f"""c = Conv<{attributes}>(x, w, b) s = Add(c, x) a = LeakyRelu<alpha=0.1>(s)
        d = Conv<{attributes}>(a, v) y = Add(d, s)""",
        x=f"f32[{x}]",
        w=weight(f"f32[{w}]"),
        v=weight(f"f32[{w}]"),
        b=weight(f"f32[{w.split(',')[0]}]"),
        sizes=sizes,
    )


def random_conv(seed):
    draw = random.Random(seed)
    channels, outputs = (draw.choice([1, 3, 4, 8, 11, 16, 24, 40, 64, 72, 136]) for _ in range(2))
    kernel = [draw.choice([1, 2, 3, 3, 5]) for _ in range(2)]
    size = [draw.randint(taps, 34) for taps in kernel]
    pads = [draw.randrange(taps) for taps in kernel * 2]
    strides = [draw.choice([1, 1, 2, 3]) for _ in range(2)]
    return case(
        f"random_conv_{seed}",
        f"c = Conv<pads={pads}, strides={strides}>(x, w, b) y = Tanh(c)",
        x=f"f32[{draw.randint(1, 3)},{channels},{size[0]},{size[1]}]",
        w=weight(f"f32[{outputs},{channels},{kernel[0]},{kernel[1]}]"),
        b=weight(f"f32[{outputs}]"),
    )


def random_product(seed):
    draw = random.Random(seed)
    n, k = (draw.choice([8 * draw.randint(1, 70), draw.randint(1, 300)]) for _ in range(2))
    return case(
        f"random_product_{seed}",
        "p = Gemm<transB=1>(x, w, b) s = Add(p, r) y = Gelu(s)",
        x=f"f32[m,{k}]",
        w=weight(f"f32[{n},{k}]"),
        b=weight(f"f32[{n}]"),
        r=data(f"f32[m,{n}]"),
        sizes=f"m=0; m=1; m={draw.randint(2, 700)}",
    )


CASES = [
    upsampled("zero_padded", "5,7", SAME),
    upsampled("unpadded", "4,3", ""),
    upsampled("padded_on_one_side", "4,5", "pads=[2,0,0,1]"),
    upsampled("wide_kernel", "6,5", "pads=[2,1,2,2]", kernel="5,4"),
    upsampled("reflected", "5,6", "", between='p = Pad<mode="reflect">(u, $[0, 0, 1, 1, 0, 0, 1, 1])'),
    upsampled("reflected_and_padded", "5,6", SAME, between='p = Pad<mode="edge">(u, $[0, 0, 1, 1, 0, 0, 1, 1])'),
    upsampled("reflected_far", "5,6", "", between='p = Pad<mode="reflect">(u, $[0, 0, 2, 2, 0, 0, 2, 2])'),
    upsampled("tripled", "3,4", SAME, scales="3.0, 3.0"),
    upsampled("along_one_axis", "5,4", SAME, scales="2.0, 1.0"),
    thin("input_wide_kernel", "1,3,20,40", "32,3,9,9", "pads=[4,4,4,4]"),
    thin("input_strided", "2,3,31,32", "64,3,7,7", "pads=[3,3,3,3], strides=[2,2]"),
    thin("input_odd_width", "1,4,9,13", "16,4,3,3", SAME),
    thin("input_unread_border", "1,1,18,35", "8,1,3,3", "strides=[4,4]"),
    thin("input_padded_patches", "2,3,14,18", "40,3,4,4", "strides=[4,4], pads=[1,1,1,2]"),
    thin("output_large", "2,32,203,197", "3,32,5,5", "pads=[2,2,2,2]"),
    thin("output_unpadded", "1,16,260,258", "1,16,3,3", "pads=[0,0,0,0]"),
    thin("output_pointwise", "2,24,181,184", "3,24,1,1", "pads=[0,0,0,0]"),
    grouped("narrow", 32, 4, 4, "3,29,31"),
    grouped("in_24s", 14, 24, 24, "8,30,27"),
    grouped("prime_count", 7, 56, 40, "2,15,14", f"strides=[2,2], {SAME}"),
    grouped("wider_than_a_tile", 2, 136, 264, "4,33,32"),
    grouped("multiplying", 64, 1, 3, "1,9,10", "dilations=[2,1]"),
    grouped("pointwise", 3, 20, 40, "2,7,7", "strides=[1,1]", kernel="1,1"),
    grouped("along_a_line", 16, 48, 48, "2,150", "pads=[8,8]", kernel="16"),
    grouped("any_image", 12, 16, 16, "n,h,w", sizes="n=0 h=3 w=3; n=1 h=1 w=1; n=3 h=20 w=13"),
    phased("uneven", "2,16,5,6", "16,8,6,2", "strides=[3,2], pads=[4,0,1,1]"),
    phased("output_padding", "1,24,4,5", "24,5,4,4", "strides=[2,2], pads=[0,1,0,3], output_padding=[1,1]"),
    phased("unit_strides", "2,20,3,1", "20,16,4,3", "pads=[1,0,3,0]"),
    phased("cut_far", "1,8,6,6", "8,8,2,2", "strides=[2,2], pads=[2,3,0,1]"),
    phased("line", "2,16,21", "16,8,8", "strides=[4], pads=[2,3]"),
    phased("volume", "1,8,3,4,5", "8,6,2,4,2", "strides=[2,2,1], pads=[0,1,0,0,1,1]"),
    thin("one_channel", "2,1,19,21", "1,1,5,3", "pads=[2,1,2,1]"),
    thin("one_into_two", "2,1,19,21", "2,1,3,3", "strides=[2,1]"),
    rectified("deep_conv", f"Conv<{SAME}>", "1,264,7,5", "72,264,3,3", 72),
    activated_block("eleven_taps", "2,32,t", "32,32,11", "pads=[25,25], dilations=[5]", "t=1; t=40; t=3001"),
    activated_block("dilated_image", "2,72,33,45", "72,72,3,3", "pads=[2,6,2,6], dilations=[2,6]"),
    activated_block("padded_far", "1,16,700", "16,16,3", "pads=[0,200], dilations=[100]"),
    normalized("pointwise", 3, 64, 32, "37,29", 1),
    normalized("pointwise_large", 4, 128, 8, "60,61", 1),
    normalized("odd_groups", 2, 72, 3, "9,11", 3),
    normalized("any_image", "n", 32, 32, "h,w", 1, sizes="n=0 h=3 w=3; n=1 h=5 w=4; n=2 h=33 w=18"),
    excited("large", "4,96,57,56", 96, 1),
    excited("any_image", "n,40,h,w", 40, 2, sizes="n=0 h=4 w=4; n=1 h=1 w=1; n=3 h=29 w=14"),
    *map(random_conv, range(16)),
    *map(random_product, range(8)),
]
