"""Transposes, slices, pads and concatenations: alone, as views, and chained inside one kernel."""

from .case import case, each, weight

PERMUTATIONS = {
    "square": ("64,64", [1, 0]),
    "ragged_tiles": ("67,131", [1, 0]),
    "thin": ("1000,3", [1, 0]),
    "to_channels_last": ("2,3,17,19", [0, 2, 3, 1]),
    "to_channels_first": ("2,9,11,40", [0, 3, 1, 2]),
    "heads": ("2,13,4,16", [0, 2, 1, 3]),
    "reversed": ("5,33,4,35", [3, 2, 1, 0]),
    "rank_six": ("2,3,4,2,5,3", [4, 0, 5, 2, 1, 3]),
}

CASES = [
    *[
        case(f"transpose_{name}", f"y = Transpose<perm={order}>(x)", x=f"f32[{dims}]")
        for name, (dims, order) in PERMUTATIONS.items()
    ],
    *[
        case(f"transpose_{t}", "y = Transpose<perm=[0,2,1]>(x)", x=f"{t}[2,70,45]")
        for t in ("u8", "f16", "i64", "bool")
    ],
    case(
        "transpose_any_shape",
        "y = Transpose<perm=[0,2,1]>(x)",
        x="f32[b,h,w]",
        sizes="b=1 h=1 w=1; b=2 h=0 w=3; b=70000 h=2 w=2; b=2 h=128 w=64; b=3 h=33 w=65",
    ),
    case(
        "transpose_between_maps",
        "r = Relu(x) t = Transpose(r) s = Add(t, b) y = Mul(s, c)",
        x="f32[72,100]",
        b="f32[100,72]",
        c=weight("f32[72]"),
    ),
    case("plus_own_transpose", "e = Exp(x) t = Transpose(e) y = Add(e, t)", x="f32[n,n]", sizes="n=1; n=48"),
    case("slices_of_rows", each("s# = Slice(x, $[@], $[9]) y# = Neg(s#)", 0, 1, 4), x="f32[12,3]"),
    case("slices_as_outputs", "r = Relu(x) a, b, c = Split(r, $[4, 1, 6])", x="f32[11,d]", sizes="d=1; d=8; d=5"),
    case("slices_of_columns", each("y# = Slice(x, $[@], $[24], $[1])", 0, 1, 8), x="f32[5,32]"),
    case(
        "slice_steps",
        each("y# = Slice(x, $[1, 0], $[99, 99], $[0, 1], $[2, @])", 1, 2, 3),
        x="f32[n,w]",
        sizes="n=1 w=4; n=2 w=1; n=9 w=32",
    ),
    case(
        "slice_backwards", "y = Slice(x, $[-1, -2], $[-999, -999], $[0, 1], $[-1, -3])", x="f32[n,40]", sizes="n=1; n=6"
    ),
    case("slice_last_token", "t = Tanh(x) y = Slice(t, $[-1], $[9999], $[1])", x="f32[2,n,24]", sizes="n=1; n=7"),
    case(
        "slice_of_a_table",
        "s = Shape<end=1>(x) p = Slice(table, $[0], s) y = Add(x, p)",
        x="f32[n,16]",
        table=weight("f32[50,16]"),
        sizes="n=3; n=50",
        also="p",
    ),
    case("gated_halves", "a, b = Split<axis=1, num_outputs=2>(x) g = Sigmoid(b) y = Mul(a, g)", x="f32[9,48]"),
    case(
        "rotate_half",
        "a, b = Split<axis=-1, num_outputs=2>(x) m = Neg(b) r = Concat<axis=-1>(m, a)"
        " p = Mul(x, c) q = Mul(r, s) y = Add(p, q)",
        x="f32[2,3,n,32]",
        c="f32[n,32]",
        s="f32[n,32]",
        sizes="n=1; n=19",
    ),
    *[
        case(
            f"pad_{mode}",
            f'y = Pad<mode="{mode}">(x, $[0, 0, 1, 2, 0, 0, 2, 1])',
            x="f32[1,3,h,w]",
            sizes="h=3 w=3; h=8 w=13",
        )
        for mode in ("constant", "reflect", "edge", "wrap")
    ],
    case("pad_crops", "y = Pad(x, $[-1, 3, 2, -4], v)", x="f32[5,9]", v="f32[]"),
    case("pad_nothing", "y = Pad(x, $[1, 0, 2, 0], $7.0)", x="f32[n,8]", sizes="n=0; n=2"),
    case("pad_between_maps", "e = Exp(x) p = Pad(e, $[0, 4, 0, 4], $-1.0) y = Abs(p)", x="f32[6,8]"),
    case("pad_bytes", "y = Pad(x, $[1, 1, 0, 6], v)", x="u8[4,9]", v="u8[]"),
    *[
        case(f"concat_axis_{axis}", f"r = Relu(b) y = Concat<axis={axis}>(a, r, a)", a="f32[4,3,8]", b="f32[4,3,8]")
        for axis in range(3)
    ],
    case(
        "concat_ragged",
        "y = Concat<axis=1>(a, b, c)",
        a="f32[3,p]",
        b="f32[3,q]",
        c=weight("f32[3,5]"),
        sizes="p=0 q=0; p=0 q=3; p=16 q=8; p=7 q=1",
    ),
    case("concat_integers", "y = Concat<axis=1>(a, b)", a="i8[5,3]", b="i8[5,18]"),
    case(
        "concat_of_many",
        each("p# = Mul(x, $@.0)", *range(70)) + " y = Concat<axis=1>(" + ", ".join(f"p{i}" for i in range(70)) + ")",
        x="f32[3,4]",
    ),
    case(
        "concat_then_slice",
        "c = Concat<axis=1>(a, b) s = Slice(c, $[5], $[21], $[1]) y = Transpose(s)",
        a="f32[6,16]",
        b="f32[6,8]",
    ),
    case(
        "roll",
        "a = Slice(x, $[3], $[99], $[1]) b = Slice(x, $[0], $[3], $[1]) c = Concat<axis=1>(a, b)"
        " d = Slice(c, $[3], $[99], $[2]) e = Slice(c, $[0], $[3], $[2]) y = Concat<axis=2>(d, e)",
        x="f32[2,7,7,8]",
    ),
    case(
        "windows",
        "r = Reshape(x, $[0, 2, 7, 3, 7, 8]) t = Transpose<perm=[0,1,3,2,4,5]>(r) y = Reshape(t, $[-1, 49, 8])",
        x="f32[n,14,21,8]",
        sizes="n=1; n=2",
    ),
    case(
        "reshapes_that_cut_across",
        "t = Transpose(x) r = Reshape(t, $[4, 3, 5]) u = Transpose<perm=[2,0,1]>(r)"
        " v = Reshape(u, $[2, 30]) y = Slice(v, $[1], $[30], $[1], $[4])",
        x="f32[6,10]",
    ),
    case(
        "channel_shuffle",
        "r = Reshape(x, $[2, 3, 4, 25]) t = Transpose<perm=[0,2,1,3]>(r) y = Reshape(t, $[2, 12, 5, 5])",
        x="f32[2,12,5,5]",
    ),
    case(
        "space_and_depth",
        'd = SpaceToDepth<blocksize=2>(x) y = DepthToSpace<blocksize=2, mode="CRD">(d)',
        x="f32[n,3,h,8]",
        sizes="n=1 h=2; n=3 h=34",
        also="d",
    ),
    case("tile", "y = Tile(x, $[2, 1, 3])", x="f32[n,2,w]", sizes="n=0 w=2; n=2 w=8; n=3 w=5"),
    case("expand", "s = Shape(like) y = Expand(x, s)", x="f32[m,1]", like="u8[n,w]", sizes="m=1 n=3 w=8; m=3 n=3 w=5"),
    case("triangles", "u = Trilu(x, $1) l = Trilu<upper=0>(x)", x="f32[2,n,9]", sizes="n=1; n=12"),
    case(
        "positions", "s = Shape(x) n = Gather(s, $0) r = Range($0, n, $1) y = Mul(r, x)", x="i64[n]", sizes="n=0; n=777"
    ),
    *[
        case(
            f"resize_{mode}",
            f'y = Resize<mode="{mode}">(x, "", $[1.0, 1.0, 2.0, 1.5])',
            x="f32[2,3,h,w]",
            sizes="h=1 w=2; h=7 w=10",
        )
        for mode in ("nearest", "linear", "cubic")
    ],
    case(
        "transposed_in_tiles",
        "t = Transpose<perm=[0,3,1,2]>(x)  y = Mul(t, scale)  u = Transpose<perm=[0,2,3,1]>(z)  v = Tanh(u)",
        x="f32[n,h,9,c]",
        z="f32[n,c,h,5]",
        scale="f32[c,1,1]",
        sizes="n=1 h=1 c=1; n=2 h=8 c=32; n=3 h=15 c=45",
    ),
    *(
        case(f"transposed_in_tiles_{dtype}", "y = Transpose<perm=[0,2,1]>(x)", x=f"{dtype}[2,70,33]")
        for dtype in ("bool", "u8", "i64", "f64")
    ),
    case(
        "transposed_in_tiles_from_parts",
        "s = Sigmoid(scores)  rows = Concat<axis=2>(boxes, s)  y = Transpose<perm=[0,2,1]>(rows)",
        boxes="f32[2,130,4]",
        scores="f32[2,130,80]",
    ),
]
