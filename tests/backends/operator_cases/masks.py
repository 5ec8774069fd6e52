"""Attention over enough keys that its kernels look for the open ones, under masks of every form."""

import numpy as np

from .case import case, choice, data, integers, normal, weight

POSITIONS = """queries = Shape<start=2, end=3>(q)  keys = Shape<start=2, end=3>(k)
               s = Squeeze(queries)  t = Squeeze(keys)  past = Sub(t, s)
               rows = Range(past, t, $1)  row = Unsqueeze(rows, $[1])  column = Range($0, t, $1)
               age = Sub(row, column)  seen = GreaterOrEqual(age, $0)"""


def masked(name, before, sizes, *, head=64, heads=(4, 2), after="", attributes="", **inputs):
    nodes = f"{before}  y = Attention{attributes}(q, k, v{', mask' if before or inputs else ''})  {after}"
    keys = f"f32[n,{heads[1]},t,{head}]"
    return case(f"mask_{name}", nodes, sizes=sizes, opset=23, q=f"f32[n,{heads[0]},s,{head}]", k=keys, v=keys, **inputs)


def spans(random, shape):
    """Each row is open on one run of keys, which may be empty."""
    first, end = np.sort(random.integers(0, shape[-1] + 1, (2, *shape[:-1], 1)), axis=0)
    key = np.arange(shape[-1])
    return np.where((first <= key) & (key < end) & (random.random(first.shape) < 0.9), 0, -np.inf)


def triangle(_, shape):
    return np.triu(np.full(shape, -1e4), 1)


CASES = [
    masked("causal", "", "n=1 s=1 t=1; n=2 s=70 t=70; n=1 s=300 t=100; n=1 s=515 t=515", attributes="<is_causal=1>"),
    # More tiles of queries than a GPU has multiprocessors, and an odd number of them.
    masked("causal_many_heads", "", "n=1 s=330 t=330", head=8, heads=(141, 3), attributes="<is_causal=1>"),
    masked("causal_wide_heads", "", "n=1 s=290 t=290", head=128, heads=(2, 1), attributes="<is_causal=1>"),
    masked(
        "after_a_cache",
        f"{POSITIONS}  mask = Where(seen, $0.0, $-3e38)",
        "n=2 s=5 t=5; n=1 s=1 t=777; n=1 s=140 t=600",
        head=72,
    ),
    masked(
        "sliding_window",
        f"{POSITIONS}  near = Less(age, $150)  mask = And(seen, near)",
        "n=1 s=1 t=400; n=1 s=530 t=530",
        head=32,
    ),
    masked(
        "padded_batch",
        f"{POSITIONS}  real = GreaterOrEqual(column, padding)  mask = And(seen, real)",
        "n=3 s=1 t=300; n=3 s=310 t=310",
        head=16,
        padding=data("i64[n,1,1,1]", integers(0, 280)),
    ),
    masked(
        "of_keys_alone",
        "",
        "n=2 s=3 t=0; n=4 s=33 t=700",
        mask=data("f32[n,1,1,t]", spans),
    ),
    masked("of_any_spans", "", "n=2 s=150 t=401", mask=data("f32[n,1,s,t]", spans)),
    masked("with_holes", "", "n=1 s=90 t=300", head=16, mask=data("f32[s,t]", choice(0, 0, -np.inf))),
    masked(
        "over_a_bias",
        f"{POSITIONS}  mask = Where(seen, bias, $-3e38)",
        "n=1 s=200 t=520",
        head=16,
        bias=data("f32[s,t]", normal()),
    ),
    case(
        "mask_of_a_constant_triangle",
        """scores = MatMul(q, k)  scaled = Mul(scores, $0.25)  biased = Add(scaled, mask)
           weights = Softmax(biased)  y = MatMul(weights, v)""",
        q="f32[1,2,384,16]",
        k="f32[1,2,16,384]",
        v="f32[1,2,384,16]",
        mask=weight("f32[384,384]", triangle),
    ),
    # Its fill absorbs the scores, so a row with no open key is the mean of all the values.
    case(
        "mask_that_closes_whole_rows",
        """scores = MatMul(q, k)  mask = Where(open, $0.0, $-3e38)  biased = Add(scores, mask)
           weights = Softmax(biased)  y = MatMul(weights, v)""",
        q=data("f32[2,2,140,16]", normal(0, 0.25)),
        k="f32[2,2,16,333]",
        v="f32[2,2,333,16]",
        open=data("bool[2,1,140,333]", lambda random, shape: spans(random, shape) == 0),
    ),
    masked(
        "causal_and_gated",
        "",
        "n=1 s=9 t=9; n=2 s=260 t=260",
        attributes="<is_causal=1>",
        after="joined = Transpose<perm=[0,2,1,3]>(y)  other = Transpose<perm=[0,2,1,3]>(q)  z = Mul(joined, other)",
    ),
]
