"""Quantized layers. Their scales are powers of two, so that every sum is exact and every tie is a real one."""

import numpy as np

from .case import any_value, case, choice, cycle, data, each, integers, normal, weight

SCALES = choice(2**-9, 2**-10, 2**-11)


def filters(shape, dtype="i8", zero_points=(0, 0)):
    """The inputs of `w = DequantizeLinear<axis=0>(q, ws, wz)`."""
    rows = shape.split(",")[0]
    return {
        "q": weight(f"{dtype}[{shape}]", any_value(dtype)),
        "ws": weight(f"f32[{rows}]", SCALES),
        "wz": weight(f"{dtype}[{rows}]", integers(*zero_points)),
    }


def layer(name, product, x, *, levels="u8", zero_point=131, sizes="", after="", **inputs):
    nodes = f"""levels = QuantizeLinear(x, $0.03125, z)  a = DequantizeLinear(levels, $0.03125, z)
                w = DequantizeLinear<axis=0>(q, ws, wz)  y = {product}  {after}"""
    z = weight(f"{levels}[]", integers(zero_point, zero_point))
    return case(f"quantized_{name}", nodes, sizes=sizes, half=not after, x=x, z=z, **inputs)


def float8_layer(name, product, x, filters, *, sizes="", after=""):
    nodes = f"""z = Cast<to=17>($0.0)  levels = QuantizeLinear(x, $0.0078125, z)
                a = DequantizeLinear(levels, $0.0078125, z)  q = Cast<to=17>(numbers)
                w = DequantizeLinear<axis=0>(q, ws)  y = {product}  {after}"""
    numbers, scales = weight(f"f32[{filters}]", normal(0, 60)), weight(f"f32[{filters.split(',')[0]}]", SCALES)
    return case(f"float8_{name}", nodes, sizes=sizes, x=x, numbers=numbers, ws=scales)


def attention(name, sizes, *, rounded="product weights", mask=None):
    """onnxruntime's quantizer rounds both the product and the softmax, and others the softmax alone."""

    def round_trip(x, scale, zero_point):
        if x in ("product", "weights") and x not in rounded:
            return f"{x}_r = Identity({x})"
        pair = f"${scale}, {zero_point}"
        return f"{x}_l = QuantizeLinear({x}, {pair})  {x}_r = DequantizeLinear({x}_l, {pair})"

    nodes = f"""{round_trip("q", 0.03125, "z")}  {round_trip("k", 0.03125, "z")}  {round_trip("v", 0.03125, "z")}
                product = MatMul(q_r, k_r)  {round_trip("product", 0.125, "z")}  scores = Mul(product_r, $0.25)
                masked = {"Add(scores, mask)" if mask else "Identity(scores)"}  weights = Softmax(masked)
                {round_trip("weights", 2**-10, "least")}  y = MatMul(weights_r, v_r)"""
    inputs = {"q": "f32[2,2,s,64]", "k": "f32[2,2,64,t]", "v": "f32[2,2,t,64]"} | ({"mask": mask} if mask else {})
    zero_points = {"z": weight("i8[]", integers(9, 9)), "least": weight("i8[]", integers(-128, -128))}
    return case(f"quantized_attention_{name}", nodes, sizes=sizes, **inputs, **zero_points)


def nibbles(shape):
    return weight(f"i8[{shape}]", integers(-8, 7))


GEMM = "Gemm<transB=1>(a, w)"
CASES = [
    attention("in_one_tile", "s=19 t=70; s=1 t=1"),
    attention("in_two_passes", "s=5 t=450; s=3 t=130"),
    attention("of_rounded_weights", "s=5 t=300", rounded="weights", mask=data("f32[2,1,1,t]", choice(0, 0, -1e4))),
    attention("of_rounded_products", "s=70 t=90", rounded="product", mask="f32[1,2,s,t]"),
    layer("gemm", GEMM, "f32[n,70]", sizes="n=1; n=0; n=233; n=7", **filters("133,70")),
    layer("gemm_signed", GEMM, "f32[n,64]", levels="i8", zero_point=-3, sizes="n=5; n=30", **filters("17,64")),
    layer("gemm_zero_points", GEMM, "f32[n,67]", sizes="n=3; n=50", **filters("65,67", "u8", (100, 160))),
    layer(
        "gemm_then_scalars",
        GEMM,
        "f32[3,64]",
        after="m = ReduceMax<keepdims=0>(y) s = Add(m, $1.5) t = Mul(s, $3.0)",
        **filters("32,64"),
    ),
    layer("gemm_deep", GEMM, "f32[13,2100]", **filters("200,2100")),
    layer("gemm_shallow", GEMM, "f32[9,3]", **filters("400,3")),
    layer(
        "conv_padded",
        "Conv<pads=[1,2,1,0], strides=[2,1]>(a, w)",
        "f32[n,16,h,9]",
        sizes="n=1 h=2; n=3 h=17",
        **filters("24,16,3,3", "i8", (-5, 5)),
    ),
    layer("conv_stem", "Conv<pads=[3,3,3,3], strides=[2,2]>(a, w)", "f32[2,3,21,18]", **filters("32,3,7,7")),
    layer(
        "conv_stem_signed",
        "Conv<pads=[1,0,2,1]>(a, w)",
        "f32[n,1,9,17]",
        levels="i8",
        zero_point=-5,
        sizes="n=1; n=3",
        **filters("32,1,3,3"),
    ),
    layer("conv_patches", "Conv<strides=[8,8]>(a, w)", "f32[2,3,17,32]", zero_point=0, **filters("48,3,8,8")),
    case(
        "pools_of_bytes",
        "y = MaxPool<kernel_shape=[3,2], pads=[1,0,1,1], strides=[2,1]>(x)",
        x=data("u8[2,48,9,10]", any_value("u8")),
    ),
    layer(
        "conv_dilated",
        "Conv<pads=[2,2], dilations=[2]>(a, w)",
        "f32[2,13,31]",
        levels="i8",
        zero_point=9,
        **filters("40,13,3"),
    ),
    layer("conv_grouped", "Conv<group=2, strides=[2,2]>(a, w)", "f32[1,32,7,7]", **filters("16,16,3,3")),
    layer("conv_depthwise", "Conv<group=128, pads=[1,1,1,1]>(a, w)", "f32[1,128,5,6]", **filters("128,1,3,3")),
    layer(
        "residual_pool_and_concat",
        "Conv(a, w)",
        "f32[n,48,6,7]",
        levels="i8",
        zero_point=-128,
        sizes="n=1; n=3",
        after="""sum = Add(y, a)  positive = Relu(sum)
                 b = QuantizeLinear(positive, $0.0625, z)  c = DequantizeLinear(b, $0.0625, z)
                 pooled = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(c)  joined = Concat<axis=1>(pooled, a)
                 out = QuantizeLinear(joined, $0.0625, z)""",
        **filters("48,48,1,1"),
    ),
    # Whole packs, which reach a GPU's tensor cores.
    layer("gemm_packs", GEMM, "f32[n,208]", zero_point=0, sizes="n=1; n=0; n=300; n=131", **filters("136,208")),
    layer("gemm_packs_deep", GEMM, "f32[40,2064]", levels="i8", zero_point=0, **filters("72,2064")),
    layer("gemm_packs_zero_points", GEMM, "f32[n,48]", sizes="n=3; n=70", **filters("35,48", "u8", (100, 160))),
    layer(
        "conv_borders",
        "Conv<pads=[2,1,3,4], strides=[1,2], dilations=[2,1]>(a, w)",
        "f32[n,32,h,11]",
        sizes="n=1 h=1; n=2 h=3; n=3 h=14",
        **filters("40,32,3,5"),
    ),
    layer(
        "conv_same_padding",
        'Conv<auto_pad="SAME_UPPER", strides=[2]>(a, w)',
        "f32[2,16,h]",
        levels="i8",
        zero_point=-77,
        sizes="h=1; h=8; h=37",
        **filters("8,16,4", "u8", (128, 128)),
    ),
    layer("conv_volume", "Conv<pads=[1,0,1,1,0,1]>(a, w)", "f32[1,16,4,5,6]", **filters("16,16,3,1,3")),
    layer(
        "conv_chain",
        "Conv<pads=[1,1,1,1]>(a, w)",
        "f32[n,80,14,14]",
        zero_point=0,
        sizes="n=1; n=5",
        after="""b = QuantizeLinear(y, $0.25, z)  c = DequantizeLinear(b, $0.25, z)
                 part = Slice(c, $[16], $[96], $[1])  second = Conv<pads=[1,1,1,1], strides=[2,2]>(part, w)
                 out = QuantizeLinear(second, $1.0, z)""",
        **filters("96,80,3,3"),
    ),
    layer(
        "split_and_joined_again",
        "Conv(a, w)",
        "f32[n,32,5,6]",
        zero_point=6,
        sizes="n=1; n=4",
        after="""left, right = Split<axis=1, num_outputs=2>(y)
                 b = QuantizeLinear(right, $0.125, z)  c = DequantizeLinear(b, $0.125, z)  second = Conv(c, w)
                 joined = Concat<axis=1>(left, right, second)  out = QuantizeLinear(joined, $0.125, z)""",
        **filters("64,32,1,1"),
    ),
    case(
        "quantized_beside_its_floats",
        "normal = LayerNormalization(x, gains)  levels = QuantizeLinear(normal, $0.0625, z)",
        sizes="n=1; n=37",
        also="normal",
        x=data("f32[n,3,200]", cycle(1, -1, -1, 1, 1, -1, 1, -1)),  # Its norm is itself, so no number is near a tie.
        gains=weight("f32[200]", choice(0.25, -1.5, 3, 40)),
        z=weight("u8[]", integers(6, 6)),
    ),
    float8_layer("gemm", GEMM, "f32[n,208]", "136,208", sizes="n=1; n=0; n=300"),
    float8_layer("gemm_deep", GEMM, "f32[40,2064]", "72,2064"),
    float8_layer("gemm_ragged", GEMM, "f32[n,70]", "33,70", sizes="n=2; n=50"),
    float8_layer("conv", "Conv<pads=[1,2,1,0], strides=[2,1]>(a, w)", "f32[n,48,9,9]", "40,48,3,3", sizes="n=1; n=3"),
    float8_layer("weights", "Gemm<transB=1>(x, w)", "f32[n,1032]", "37,1032", sizes="n=1; n=40; n=3"),
    case(
        "float8_ties_and_limits",
        "z = Cast<to=17>($0.0)  levels = QuantizeLinear(x, $0.5, z)  y = DequantizeLinear(levels, $2.0, z)",
        half=False,
        pointwise=True,
        sizes="n=131; n=256",
        x=data("f32[n]", choice(8.5, 9.5, -8.5, 2**-11, 3 * 2**-11, 0.007, 224, 232, -1e30, np.inf, np.nan, -0.0)),
    ),
    case(
        "integer_depthwise_conv",
        "y = ConvInteger<group=24, pads=[1,1,1,1]>(x, w, xz, wz)",
        x=data("u8[2,24,5,7]", any_value("u8")),
        w=weight("i8[24,1,3,3]", any_value("i8")),
        xz=data("u8[]", any_value("u8")),
        wz=weight("i8[]", integers(-3, -3)),
    ),
    case(
        "quantize_ties_and_limits",
        each("y# = QuantizeLinear(x, $0.5, @)", "u", "s", "even"),
        half=False,
        x=data("f32[131]", choice(0.25, 0.75, -0.25, -1.25, 63.75, -64.25, 1e30, -1e30, float("inf"), -0.0)),
        u=weight("u8[]", integers(3, 3)),
        s=data("i8[]", any_value("i8")),
        even=weight("i8[]", integers(-6, -6)),
    ),
    case(
        "integer_products_do_not_saturate",
        "y = MatMulInteger(a, b, az)  c = ConvInteger<pads=[1,1]>(image, w, az, wz)",
        a=data("u8[7,512]", choice(255, 255, 254)),
        b=weight("i8[512,40]", choice(-128, -128, 127)),
        az=data("u8[]", any_value("u8")),
        image=data("u8[2,64,9]", choice(255, 0)),
        w=weight("u8[20,64,3]", choice(255, 0)),
        wz=weight("u8[]", integers(1, 1)),
    ),
    case(
        "weights_of_eight_bits",
        "w = DequantizeLinear<axis=0>(q, ws, wz)  y = Gemm<transB=1>(x, w)",
        sizes="n=1; n=0; n=7; n=40",
        x="f32[n,601]",
        **filters("70,601", "u8", (120, 140)),
    ),
    case(
        "weights_of_eight_bits_in_words",
        "w = DequantizeLinear<axis=0>(q, ws, wz)  y = Gemm<transB=1>(x, w)",
        sizes="n=1; n=40; n=3",
        x="f32[n,4136]",
        **filters("21,4136", "i8", (-9, 9)),
    ),
    case(
        "weights_of_four_bits_in_long_blocks",
        """q = Cast<to=22>(levels)  w = DequantizeLinear<axis=0, block_size=128>(q, scales)
           product = MatMul(x, w)  y = Add(product, residual)""",
        sizes="n=70; n=6; n=1",
        x="f32[n,1024]",
        residual="f32[n,72]",
        levels=nibbles("1024,72"),
        scales=weight("f32[8,72]", normal(0, 0.02)),
    ),
    case(
        "weights_of_four_bits",
        """q = Cast<to=22>(levels)  z = Cast<to=22>(zeros)
           w = DequantizeLinear<axis=0, block_size=32>(q, scales, z)  y = MatMul(x, w)""",
        sizes="n=1; n=3; n=12; n=13; n=530",
        x="f32[n,590]",
        levels=nibbles("590,83"),
        zeros=nibbles("19,83"),
        scales=weight("f32[19,83]", normal(0, 0.02)),
    ),
    case(
        "weights_of_four_bits_side_by_side",
        each(
            "q# = Cast<to=22>(@)  w# = DequantizeLinear<axis=0, block_size=6>(q#, scales) "
            "y# = MatMul(x, w#)  t# = Transpose(y#)",
            "first",
            "second",
        ),
        sizes="n=2; n=20",
        x="f32[n,60]",
        first=nibbles("60,40"),
        second=nibbles("60,40"),
        scales=weight("f32[10,40]", normal(0, 0.05)),
    ),
    case(
        "embedding_of_four_bits",
        "q = Cast<to=22>(levels)  table = DequantizeLinear<axis=1, block_size=16>(q, scales)  y = Gather(table, i)",
        sizes="n=1; n=0; n=9",
        i=data("i64[2,n]", integers(-100, 99)),
        levels=nibbles("100,40"),
        scales=weight("f32[100,3]", normal(0, 0.05)),
    ),
]
