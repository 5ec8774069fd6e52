"""Small models that carry state in each of the ways that exporters write."""

import numpy as np
import onnx

from small_models import parse

RANDOM = np.random.default_rng(0)


def weights(rows, columns):
    return RANDOM.standard_normal((rows, columns)) / rows**0.5


def with_opsets(model, default):
    model.opset_import[0].version = default
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def decoder(layer, inputs, cache, opset=23, before=""):
    """Two layers of 4 query heads and 2 key heads, each of 16 elements. `layer` makes mixed# from q#, k# and v#."""
    caches = ", ".join(f"float[{cache.replace('#', f'{i}{kind}')}] past{i}{kind}" for i in "01" for kind in "kv")
    results = ", ".join(f"float[?,?,?,?] present{i}{kind}" for i in "01" for kind in "kv")
    template = f"""q# = MatMul(x#, wq)  k# = MatMul(x#, wk)  v# = MatMul(x#, wv)  {layer}  x@ = Add(x#, mixed#)"""
    layers = "\n".join(template.replace("#", str(i)).replace("@", str(i + 1)) for i in range(2))
    graph = f"""g (int64[b, s] tokens, {inputs} {caches}) => (float[b, s, 64] x2, {results}) {{
        x0 = Gather(table, tokens)  {before}  {layers}
    }}"""
    matrices = {"table": weights(50, 64) * 7, "wq": weights(64, 64), "wk": weights(64, 32), "wv": weights(64, 32)}
    return with_opsets(parse(graph, **matrices), opset)


def constant(name, numbers):
    return f"{name} = Constant<value_ints={numbers}>()"


ATTENTION = """mixed#, present#k, present#v =
    Attention<q_num_heads=4, kv_num_heads=2, is_causal=1>(q#, k#, v#, , past#k, past#v)"""
WRITTEN_OUT = """
    q4# = Reshape(q#, heads)  k4# = Reshape(k#, heads)  v4# = Reshape(v#, heads)
    qh# = Transpose<perm=[0,2,1,3]>(q4#)  kh# = Transpose<perm=[0,2,1,3]>(k4#)  vh# = Transpose<perm=[0,2,1,3]>(v4#)
    queries#, unused# = Split<axis=1, num_outputs=2>(qh#)
    present#k = Concat<axis=2>(past#k, kh#)  present#v = Concat<axis=2>(past#v, vh#)
    kt# = Transpose<perm=[0,1,3,2]>(present#k)  scores# = MatMul(queries#, kt#)  masked# = Add(scores#, mask)
    shares# = Softmax(masked#)  sums# = MatMul(shares#, present#v)  twice# = Concat<axis=1>(sums#, sums#)
    rows# = Transpose<perm=[0,2,1,3]>(twice#)  mixed# = Reshape(rows#, joined)"""
GROUP_QUERY = """mixed#, present#k, present#v =
    com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(q#, k#, v#, past#k, past#v, last, total)"""
PREALLOCATED = """
    k4# = Reshape(k#, heads)  v4# = Reshape(v#, heads)  q4# = Reshape(q#, heads)
    qh# = Transpose<perm=[0,2,1,3]>(q4#)  kh# = Transpose<perm=[0,2,1,3]>(k4#)  vh# = Transpose<perm=[0,2,1,3]>(v4#)
    present#k = TensorScatter(past#k, kh#, at)  present#v = TensorScatter(past#v, vh#, at)
    sums# = Attention(qh#, present#k, present#v, , , , used)
    rows# = Transpose<perm=[0,2,1,3]>(sums#)  mixed# = Reshape(rows#, joined)"""
SHAPES = constant("heads", [0, 0, -1, 16]) + constant(" joined", [0, 0, 64])


def no_extras(*_):
    return {}


def padding_mask(batch, past, new):
    """The second sequence begins with padding."""
    mask = np.zeros((batch, 1, 1, past + new), np.float32)
    mask[1:, ..., :2] = -1e4
    return {"mask": mask}


def total_lengths(batch, past, new):
    return {"last": np.full(batch, past + new - 1, np.int32), "total": np.array(past + new, np.int32)}


def positions(batch, past, new):
    return {"at": np.full(batch, past), "used": np.full(batch, past + new)}


# Each with what it takes beside the tokens, as a function of the batch, the past and the new positions.
DECODERS = {
    "attention": (decoder(ATTENTION, "", "b, 2, past, 16"), no_extras),
    "unnamed_axes": (decoder(WRITTEN_OUT, "float[?, 1, 1, ?] mask,", "?, 2, ?, 16", before=SHAPES), padding_mask),
    "group_query": (decoder(GROUP_QUERY, "int32[b] last, int32 total,", "b, 2, past#, 16"), total_lengths),
    "preallocated": (decoder(PREALLOCATED, "int64[b] at, int64[b] used,", "b, 2, 400, 16", 24, SHAPES), positions),
}

RECURRENT = parse(
    """g (float[n, 8] x, float[n, 8] h_in, float[n, m] past_key_values_encoder, float[n, w] window)
        => (float[n, 8] y, float[n, 8] h_out, float[n, ?] new_window) {
        product = MatMul(h_in, r)  sum = Add(product, x)  h_out = Tanh(sum)
        longer = Concat<axis=1>(window, x)  start = Constant<value_ints=[-20]>()  end = Constant<value_ints=[1000]>()
        one = Constant<value_ints=[1]>()  new_window = Slice(longer, start, end, one)
        context = ReduceSum(past_key_values_encoder, one)  recent = ReduceSum(new_window, one)
        both = Add(context, recent)  y = Add(h_out, both)
    }""",
    r=weights(8, 8),
)
