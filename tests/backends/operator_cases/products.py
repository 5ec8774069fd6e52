"""Matrix products and attention."""

from math import inf

import numpy as np

from .case import any_value, case, chance, choice, data, each, weight

SIZES = [
    (1, 1, 1),
    (1, 512, 1000),
    (300, 64, 1),
    (7, 13, 5),
    (64, 64, 64),
    (129, 72, 200),
    (33, 1027, 31),
    (16, 4096, 24),
]


def padding_mask(random, shape):
    """Each row keeps some of its first positions."""
    return np.arange(shape[-1]) < random.integers(1, shape[-1], (*shape[:-1], 1), endpoint=True)


def attention(name, heads, size, *, groups=None, value_size=None, attributes="", sizes="s=1 t=1; s=37 t=77", **mask):
    return case(
        f"attention_{name}",
        f"y = Attention{attributes}(q, k, v{', mask' if mask else ''})",
        opset=23,
        q=f"f32[2,{heads},s,{size}]",
        k=f"f32[2,{groups or heads},t,{size}]",
        v=f"f32[2,{groups or heads},t,{value_size or size}]",
        sizes=sizes,
        **mask,
    )


SELF_ATTENTION = (
    each("m# = MatMul(x, w@) a# = Add(m#, b@) r# = Reshape(a#, $[0, 0, 2, 32])", "q", "k", "v")
    + """
    q = Transpose<perm=[0,2,1,3]>(r0)  k = Transpose<perm=[0,2,3,1]>(r1)  v = Transpose<perm=[0,2,1,3]>(r2)
    products = MatMul(q, k)  scaled = Div(products, $5.656854)
    bias = Where(keep, $0.0, $-3.4028234e38)  scores = Add(scaled, bias)
    p = Softmax(scores)  o = MatMul(p, v)  merged = Transpose<perm=[0,2,1,3]>(o)  y = Reshape(merged, $[0, 0, 64])
    """
)

CASES = [
    *[
        case(
            f"matmul_{m}x{k}x{n}",
            "y = MatMul(a, b) z = MatMul(a, w)",
            a=f"f32[{m},{k}]",
            b=f"f32[{k},{n}]",
            w=weight(f"f32[{k},{n}]"),
        )
        for m, k, n in SIZES
    ],
    case(
        "matmul_any_shape",
        "y = MatMul(a, b)",
        a="f32[m,k]",
        b="f32[k,n]",
        sizes="m=0 k=3 n=2; m=2 k=0 n=3; m=3 k=5 n=1; m=32 k=64 n=16; m=9 k=17 n=33",
    ),
    case(
        "matmul_of_nothing_plus_bias",
        "p = MatMul(a, b) y = Add(p, c)",
        a="f32[4,k]",
        b="f32[k,8]",
        c=weight("f32[8]"),
        sizes="k=8; k=0",
    ),
    *[
        case(f"matmul_{t}", "y = MatMul(a, b)", a=f"{t}[2,9,40]", b=f"{t}[2,40,11]")
        for t in ("f16", "bf16", "f64", "i32", "i64", "u32")
    ],
    *[
        case(
            f"matmul_{a}_by_{b}",
            "y = MatMulInteger(a, b) z = MatMulInteger(a, b, zero)",
            zero=weight(f"{a}[]"),
            a=data(f"{a}[m,64]", any_value(a)),
            b=weight(f"{b}[64,24]", any_value(b)),
            sizes="m=3; m=32",
        )
        for a, b in (("i8", "i8"), ("u8", "u8"), ("u8", "i8"))
    ],
    case(
        "matmul_vectors",
        "y = MatMul(v, m) z = MatMul(n, v) d = MatMul(v, v)",
        v="f32[40]",
        m="f32[3,40,5]",
        n="f32[6,40]",
    ),
    case(
        "matmul_batched", "y = MatMul(a, b)", a="f32[n,3,m,16]", b="f32[n,3,16,24]", sizes="n=0 m=2; n=1 m=1; n=2 m=19"
    ),
    case("matmul_many_small", "y = MatMul(a, b)", a="f32[70000,2,3]", b="f32[70000,3,2]"),
    case("matmul_batches_broadcast", "y = MatMul(a, b)", a="f32[3,1,8,16]", b="f32[1,4,16,8]"),
    case(
        "matmul_batch_stretches", "y = MatMul(a, b)", a="f32[p,5,8]", b="f32[q,8,8]", sizes="p=1 q=3; p=3 q=1; p=3 q=3"
    ),
    case(
        "matmul_weights_on_the_left",
        "p = MatMul(w, x) y = Add(p, c)",
        w=weight("f32[24,16]"),
        x="f32[3,16,n]",
        c=weight("f32[24,1]"),
        sizes="n=5; n=32",
    ),
    case(
        "matmul_transposed",
        each("y# = Gemm<@, alpha=0.5, beta=2.0>(a, b, c)", "transA=1", "transB=1", "transA=1, transB=1"),
        a="f32[24,24]",
        b="f32[24,24]",
        c="f32[24,1]",
    ),
    *[
        case(
            f"matmul_of_slices_from_{start}",
            f"a = Slice(x, $[{start}], $[{start + 16}], $[2])"
            " b = Slice(x, $[24], $[40], $[2]) t = Transpose<perm=[0,2,1]>(b) y = MatMul(a, t)",
            x="f32[2,n,48]",
            sizes="n=3; n=16",
        )
        for start in (1, 8)
    ],
    case(
        "matmul_of_every_other_row",
        "a = Slice(x, $[-1], $[-99], $[0], $[-2]) y = MatMul(a, w)",
        x="f32[21,16]",
        w=weight("f32[16,8]"),
    ),
    case(
        "matmul_of_one_token",
        "a = Gather<axis=1>(x, $0) y = MatMul(a, w)",
        x="f32[4,n,32]",
        w=weight("f32[32,10]"),
        sizes="n=1; n=9",
    ),
    case("matmul_of_a_repeated_row", "a = Expand(x, $[8, 16]) y = MatMul(a, w)", x="f32[1,16]", w="f32[16,8]"),
    case("einsum_heads", 'y = Einsum<equation="bshd,bthd->bhst">(a, b)', a="f32[2,9,3,16]", b="f32[2,8,3,16]"),
    *[
        case(
            f"linear_{name}_{n}",
            f"p = MatMul(x, w) b = Add(p, bias) {tail}",
            x="f32[2,m,64]",
            r=f"f32[2,m,{n}]",
            w=weight(f"f32[64,{n}]"),
            bias=weight(f"f32[{n}]"),
            sizes="m=1; m=75",
        )
        for n in (136, 21)
        for name, tail in {
            "relu": "y = Relu(b)",
            "gelu": "y = Gelu(b)",
            "residual": "y = Add(b, r)",
            "gated": "s = Sigmoid(b) t = Mul(s, b) y = Mul(t, r)",
            "read_twice": "y = Relu(b) z = Sub(r, b)",
            "transposed": "y = Transpose<perm=[0,2,1]>(b)",
        }.items()
    ],
    case(
        "linear_to_bool",
        "p = MatMul(x, w) y = Less(p, $0.5)",
        x=data("f32[20,8]", choice(-1, 0, 1)),
        w=weight("f32[8,16]", choice(-1, 0, 1)),
    ),
    case(
        "sibling_linears",
        "a = MatMul(x, u) b = MatMul(x, v) c = MatMul(x, w) g = Sigmoid(a) y = Mul(g, b)",
        x="f32[n,32]",
        u=weight("f32[32,40]"),
        v=weight("f32[32,40]"),
        w=weight("f32[32,7]"),
        sizes="n=1; n=50",
    ),
    *[attention(f"head_size_{size}", 2, size) for size in (5, 32, 40, 64, 128, 160)],
    attention("long", 1, 64, sizes="s=1 t=700; s=257 t=513"),
    attention("no_queries", 2, 32, sizes="s=0 t=4; s=4 t=4"),
    attention("grouped", 6, 32, groups=2),
    attention("other_value_size", 2, 32, value_size=64),
    attention("causal", 2, 64, attributes="<is_causal=1>", sizes="s=5 t=5; s=130 t=130"),
    attention("padded_keys", 2, 64, mask=data("bool[2,1,1,t]", padding_mask)),
    attention("wholly_masked_rows", 2, 32, mask=data("bool[s,t]", chance(0.1)), sizes="s=16 t=8; s=9 t=7"),
    attention("masked_first_keys", 1, 64, mask=data("f32[s,t]", choice(0, *[-inf] * 99)), sizes="s=40 t=400"),
    attention("bias_for_each_head", 3, 32, mask="f32[1,3,s,t]", sizes="s=49 t=49; s=64 t=64"),
    case(
        "attention_as_exported",
        SELF_ATTENTION,
        x="f32[b,s,64]",
        keep=data("bool[b,1,1,s]", padding_mask),
        **{f"w{part}": weight("f32[64,64]") for part in "qkv"},
        **{f"b{part}": weight("f32[64]") for part in "qkv"},
        sizes="b=1 s=1; b=2 s=64; b=3 s=21",
    ),
]
