"""What language models add to a transformer: large heads, capped scores, gated layers and routed experts."""

import numpy as np

from .case import case, choice, data, integers, normal, weight
from .masks import masked

SWIGLU = "g = MatMul(x, gate)  u = MatMul(x, up)  s = Sigmoid(g)  a = Mul(g, s)  y = Mul(a, u)"
GEGLU = "h = MatMul(x, w)  biased = Add(h, b)  u, g = Split<axis=-1, num_outputs=2>(biased)  a = Gelu(g)  y = Mul(u, a)"
NORMED = "x = RMSNormalization(raw, gains)"
EXPERTS = "own = Gather(w, experts)  column = Unsqueeze(x, $[2])  product = MatMul(own, column)"


def matrix(rows, columns):
    return weight(f"f32[{rows},{columns}]", normal(0, rows**-0.5))


def gated(name, rows, depth, columns, sizes=""):
    layers = {"gate": matrix(depth, columns), "up": matrix(depth, columns)}
    return case(f"gated_{name}", SWIGLU, sizes=sizes, x=f"f32[{rows},{depth}]", **layers)


def routed(name, experts, columns, depth, sizes, fill=None, after=""):
    return case(
        f"routed_{name}",
        f"{EXPERTS}  {after}",
        sizes=sizes,
        x=f"f32[n,{depth}]",
        w=weight(f"f32[{experts},{columns},{depth}]"),
        experts=data("i64[n]", fill or integers(-experts, experts - 1)),
    )


def band_of_ones(_, shape):
    return np.tri(*shape) - np.tri(*shape, -90)


def ramps(random, shape):
    """A running maximum that goes stale in some rows, leaps in others and stays put in the rest."""
    return random.uniform(-60, 60, (shape[0], 1)) * np.linspace(0, 1, shape[1])


CASES = [
    *(
        masked(
            f"causal_head_{head}",
            "",
            "n=1 s=1 t=200; n=2 s=333 t=333",
            head=head,
            heads=(2, 1),
            attributes="<is_causal=1>",
        )
        for head in (24, 96, 136, 256, 320, 512)
    ),
    *(masked(f"none_head_{head}", "", "n=2 s=2 t=530; n=1 s=70 t=300", head=head) for head in (80, 192, 512)),
    masked("rising_and_falling", "", "n=2 s=130 t=700", head=72, mask=data("f32[s,t]", ramps)),
    case(
        "attention_with_outstanding_keys",
        "y = Attention(q, k, v)",
        opset=23,
        q=data("f16[1,2,200,64]", normal(0, 8)),
        k="f16[1,2,900,64]",
        v="f16[1,2,900,64]",
    ),
    masked("none_many_tiles", "", "n=3 s=700 t=700", head=72, heads=(16, 16)),
    masked("capped", "", "n=1 s=1 t=300; n=2 s=280 t=280", attributes="<softcap=1.5>"),
    masked("capped_causal", "", "n=2 s=7 t=7; n=1 s=400 t=400", head=128, attributes="<softcap=50.0, is_causal=1>"),
    masked("capped_and_biased", "", "n=2 s=40 t=90", attributes="<softcap=2.0>", mask="f32[s,t]"),
    case(
        "attention_capped_by_hand_in_a_constant_window",
        """scores = MatMul(q, k)  small = Div(scores, $9.0)  bent = Tanh(small)  capped = Mul(bent, $3.0)
           open = Cast<to=9>(band)  closed = Where(open, capped, $-3e38)  weights = Softmax(closed)
           y = MatMul(weights, v)""",
        q="f32[1,3,300,16]",
        k="f32[1,3,16,300]",
        v="f32[1,3,300,40]",
        band=weight("f32[300,300]", band_of_ones),
    ),
    gated("one_row", 1, 264, 72),
    gated("three_rows", 3, 64, 200),
    gated("any_rows", "n", 136, 328, "n=0; n=2; n=300"),
    gated("odd_columns", 40, 32, 13),
    case("gated_halves", GEGLU, sizes="n=1; n=77", x="f32[2,n,96]", w=matrix(96, 272), b=weight("f32[272]")),
    case("gated_and_read_again", SWIGLU, also="u", x="f32[9,32]", gate=matrix(32, 48), up=matrix(32, 48)),
    case(
        "gated_by_strided_slices",
        """h = MatMul(x, w)  g = Slice(h, $[0], $[80], $[1], $[2])  u = Slice(h, $[1], $[80], $[1], $[2])
           a = Relu(g)  product = Mul(a, u)  y = Add(product, rest)""",
        sizes="n=2; n=130",
        x="f32[n,40]",
        w=matrix(40, 80),
        rest="f32[n,40]",
    ),
    *(
        case(
            f"normed_{name}",
            f"{NORMED}  {layer}",
            opset=23,
            raw=data(f"f32[1,{rows},520]", normal(1, 30)),
            gains=weight("f32[520]", normal(1, 0.2)),
            **{key: matrix(520, 56) for key in keys},
        )
        for name, rows, layer, keys in [
            ("row", 1, "y = MatMul(x, w)", ["w"]),
            ("gated_rows", 3, SWIGLU, ["gate", "up"]),
        ]
    ),
    case(
        "normed_in_half",
        "n = RMSNormalization<epsilon=1e-5>(x, gains)  y = MatMul(n, w)",
        opset=23,
        x=data("f16[1,2,520]", normal(1, 30)),
        gains=weight("f16[520]", normal(1, 0.2)),
        w=weight("f16[520,56]", normal(0, 520**-0.5)),
    ),
    routed("any_rows", 5, 72, 200, "n=0; n=1; n=16; n=17; n=150; n=700"),
    routed("wide", 3, 520, 328, "n=90; n=333", after="y = Tanh(product)"),
    routed("unevenly", 40, 40, 64, "n=1500", choice(0, 0, 0, 0, 7, 39)),
    routed("odd_sizes", 4, 7, 13, "n=3; n=200"),
    case(
        "routed_by_transposed_weights",
        "own = Gather(w, experts)  product = MatMul(x, own)  bias = Gather(b, experts)  y = Add(product, bias)",
        sizes="n=1; n=50",
        x="f32[n,2,3,48]",
        w=weight("f32[6,48,24]"),
        b=weight("f32[6,1,24]"),
        experts=data("i32[n,2]", integers(0, 5)),
    ),
]
