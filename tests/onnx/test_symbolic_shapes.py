"""Operators on extents that are not known at build time, which ONNX's own tests leave out."""

import itertools

import numpy as np
import pytest
from text_models import assert_matches_onnxruntime, assert_same, parse, random_inputs

import camshaft
from camshaft import _core

IMAGE_SIZES = [{"n": 1, "h": 7, "w": 10}, {"n": 3, "h": 12, "w": 5}, {"n": 2, "h": 5, "w": 8}]
INT64_MAX = 2**63 - 1


def image_model(nodes, constants="", opset=19, outputs="float[] y", weights=""):
    return parse(f"(float[n,4,h,w] x{weights}) => ({outputs}) <{constants}> {{ {nodes} }}", opset)


@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape=[3,2], strides=[2,3], ceil_mode=1",
        "kernel_shape=[3,3], strides=[3,2], pads=[1,1,1,1], ceil_mode=1",
        "kernel_shape=[2,2], strides=[3,3], ceil_mode=1",
        "kernel_shape=[2,3], dilations=[2,1], pads=[0,2,1,0]",
        'kernel_shape=[3,4], strides=[2,3], auto_pad="SAME_UPPER"',
        'kernel_shape=[3,4], strides=[2,1], auto_pad="SAME_LOWER"',
    ],
)
@pytest.mark.parametrize("operator", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,", "LpPool<p=3,"])
def test_pool(operator, attributes, device):
    assert_matches_onnxruntime(image_model(f"y = {operator} {attributes}>(x)"), device, *IMAGE_SIZES)


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices(order, device):
    nodes = f"r = Round(x) y, i = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,1,1,0], storage_order={order}>(r)"
    assert_matches_onnxruntime(image_model(nodes, outputs="float[] y, int64[] i"), device, *IMAGE_SIZES)


@pytest.mark.parametrize(
    "node",
    [
        'Conv<group=2, strides=[2,3], auto_pad="SAME_UPPER">',
        'Conv<group=2, strides=[4,2], auto_pad="SAME_LOWER">',
        "Conv<group=2, dilations=[2,1], pads=[0,1,2,3]>",
        "ConvTranspose<group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>",
        'ConvTranspose<group=2, strides=[2,2], auto_pad="SAME_UPPER">',
        'ConvTranspose<group=2, strides=[2,1], dilations=[1,2], auto_pad="SAME_LOWER">',
    ],
)
def test_convolution(node, device):
    model = image_model(f"y = {node}(x, k, b)", weights=", float[4,2,3,2] k, float[4] b")
    assert_matches_onnxruntime(model, device, *IMAGE_SIZES)


@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(
    "mode",
    [
        'mode="nearest"',
        'mode="nearest", nearest_mode="floor"',
        'mode="linear"',
        'mode="cubic", exclude_outside=1',
        'mode="linear", antialias=1',
    ],
)
@pytest.mark.parametrize("target", ['"", whole', '"", fractions', '"", "", sizes'])
def test_resize(mapping, mode, target, device):
    nodes = f"""front = Shape<end=2>(x) sizes = Concat<axis=0>(front, back)
                y = Resize<{mode}, coordinate_transformation_mode="{mapping}">(x, {target})"""
    constants = "float[4] whole = {1,1,2,3}, float[4] fractions = {1,1,0.7,1.3}, int64[2] back = {9,3}"
    assert_matches_onnxruntime(image_model(nodes, constants), device, *IMAGE_SIZES)


@pytest.mark.parametrize(("operator", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_by_scales_computed_from_the_shape(operator, opset, mode, device):
    nodes = f"""shape = Shape(x) size = Gather(shape, last) real = Cast<to=1>(size) ratios = Div(target, real)
                scales = Concat<axis=0>(ones, ratios) y = {operator}<mode="{mode}">(x, scales)"""
    constants = "int64[2] last = {2,3}, float[2] target = {16,20}, float[2] ones = {1,1}"
    assert_matches_onnxruntime(image_model(nodes, constants, opset), device, *IMAGE_SIZES)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_clamps_its_bounds(step, device):
    bounds = [0, 2, 9, -1, -4, -INT64_MAX, 2**31 - 2]
    pairs = [*itertools.product(bounds, bounds), (INT64_MAX, -INT64_MAX - 1), (-(2**31), 3)]
    pairs += [(1, INT64_MAX), (1, 2**31 - 1)] if step > 0 else []
    constants = ", ".join(f"int64[1] s{i} = {{{s}}}, int64[1] e{i} = {{{e}}}" for i, (s, e) in enumerate(pairs))
    nodes = " ".join(f"y{i} = Slice(x, s{i}, e{i}, axes, steps)" for i in range(len(pairs)))
    outputs = ", ".join(f"float[] y{i}" for i in range(len(pairs)))
    graph = f"(float[n] x) => ({outputs}) <{constants}, int64[1] axes = {{0}}, int64[1] steps = {{{step}}}> {{{nodes}}}"
    assert_matches_onnxruntime(parse(graph), device, *({"n": n} for n in (1, 3, 10, 0)))

    graph = f"""(float[n] x, int64[1] s, int64[1] e) => (float[] y)
                <int64[1] axes = {{0}}, int64[1] steps = {{{step}}}> {{ y = Slice(x, s, e, axes, steps) }}"""
    assert_matches_onnxruntime(parse(graph), device, *({"n": n, "s": [s], "e": [e]} for s, e in pairs for n in (5, 0)))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(mode, device):
    model = image_model(f'y = Pad<mode="{mode}">(x, pads)', "int64[8] pads = {0,0,3,1,0,1,2,4}")
    assert_matches_onnxruntime(model, device, *IMAGE_SIZES)


def test_pad_by_inputs_of_either_sign(device):
    model = parse("(float[h,w] x, int64[4] pads) => (float[] y) { y = Pad(x, pads) }")
    pads = [[1, 0, 2, 3], [-1, 2, 1, -2], [-2, -1, -1, 0]]
    assert_matches_onnxruntime(model, device, *({"h": 4, "w": 5, "pads": some} for some in pads))


def test_reshape_by_an_input(device):
    model = parse("(float[n,6] x, int64[3] shape) => (float[] y) { y = Reshape(x, shape) }")
    shapes = [[0, 2, 3], [-1, 0, 2], [3, -1, 1], [2, 2, 6]]
    assert_matches_onnxruntime(model, device, *({"n": 4, "shape": shape} for shape in shapes))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bik", ["n,h,4", "n,4,w"]),
        ("bhqd,bkhd->bhqk", ["n,2,h,3", "n,w,2,3"]),
        ("...ij,...jk", ["n,1,h,3", "1,2,3,w"]),
        ("i,j->ji", ["h", "w"]),
        ("iij,jk,kl->li", ["h,h,3", "3,w", "w,n"]),
        ("ab,cb->", ["h,3", "w,3"]),
        ("ba", ["h,w"]),
    ],
)
def test_einsum(equation, shapes, device):
    inputs = ", ".join(f"float[{shape}] x{i}" for i, shape in enumerate(shapes))
    names = ", ".join(f"x{i}" for i in range(len(shapes)))
    model = parse(f'({inputs}) => (float[] y) {{ y = Einsum<equation="{equation}">({names}) }}')
    assert_matches_onnxruntime(model, device, *IMAGE_SIZES)


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("y = Softmax<axis=2>(x)", 11),
        ("y = Hardmax<axis=1>(x)", 11),
        ("y = LRN<size=3, alpha=0.5>(x)", 13),
        ("y = Flatten<axis=3>(x)", 9),
        ("y = Clip<min=-0.5>(x)", 7),
        ("y, z = Split<axis=2, num_outputs=2>(x)", 18),
        ("y = Slice<starts=[1,-3], ends=[-1,100], axes=[2,3]>(x)", 9),
        ("y = Pad<pads=[0,0,-1,2,0,0,1,-2], value=1.5>(x)", 10),
        ('y = Upsample<scales=[1.0,1.0,1.5,2.0], mode="linear">(x)', 7),
        ("y, i = TopK<k=3>(x)", 9),
        ("a = Constant<value_int=2>() y = CumSum<exclusive=1, reverse=1>(x, a)", 14),
        ("r = Constant<value_ints=[2,1,1,3]>() y = Tile(x, r)", 13),
        ("s = Constant<value_ints=[8,8]>() y = CenterCropPad<axes=[2,3]>(x, s)", 18),
        ("k = Constant<value_int=-1>() y = Trilu<upper=0>(x, k)", 14),
        ("r = Round(x) i = ArgMax<axis=2, select_last_index=1>(r) y = GatherElements<axis=2>(x, i)", 13),
        ("r = Round(x) i = NonZero(r) t = Transpose(i) y = GatherND(x, t)", 13),
        ("m = GlobalMaxPool(x) y = Squeeze(m)", 13),
    ],
)
def test_other_operators(nodes, opset, device):
    assert_matches_onnxruntime(image_model(nodes, opset=opset), device, *IMAGE_SIZES)


@pytest.mark.parametrize("attributes", ["sorted=0", "sorted=1", "axis=0, sorted=0", "axis=1"])
def test_unique(attributes, device):
    graph = f"(int64[n,2] x) => (int64[] y, int64[] i, int64[] r, int64[] c) {{ y, i, r, c = Unique<{attributes}>(x) }}"
    assert_matches_onnxruntime(parse(graph), device, {"n": 20}, {"n": 1})


def test_shape_arithmetic_stays_symbolic():
    """Expand's Where chain, Reshape's 0 and -1, Slice's far end and a whole scale all leave plain expressions."""
    nodes = """pooled = MaxPool<kernel_shape=[3,3]>(x) shape = Shape(pooled) open = Equal(shape, minus)
               target = Where(open, one, shape) spread = Expand(half, target) sum = Add(pooled, spread)
               whole = Slice(sum, zero, far, axis) large = Resize(whole, "", scales) y = Reshape(large, flat)"""
    constants = f"""int64 minus = {{-1}}, int64 one = {{1}}, float half = {{0.5}}, int64[1] zero = {{0}},
        int64[1] far = {{{INT64_MAX}}}, int64[1] axis = {{2}}, float[4] scales = {{1,1,2,2}},
        int64[3] flat = {{0,4,-1}}"""
    text = _core.graph_text(image_model(nodes, constants), optimize=False)
    for mark in ("read_dim", "slice", "broadcast(h", "max(h", "min(h"):
        assert mark not in text


def test_float_shape_chains_that_are_alike_share_a_symbol():
    model = image_model(
        'a = Resize(x, "", s) b = Resize(x, "", t) y = Add(a, b)', "float[4] s = {1,1,1,0.7}, float[4] t = {1,1,1,0.7}"
    )
    assert _core.graph_text(model, optimize=False).count("read_dim") == 1


def test_one_mask_is_counted_once():
    model = parse("(bool[n] m, float[n] x) => (int64[] i, float[] y) { i = NonZero(m) y = Compress(x, m) }")
    assert _core.graph_text(model, optimize=False).count("read_dim") == 1


def test_forms_that_pytorch_exports_beyond_the_specification():
    model = parse("""(float[0] nothing, float[n,2] x, float s) => (float[] joined, float[] sum) <int64[1] first = {0}> {
        joined = Concat<axis=1>(nothing, x, x) sum = ReduceSum(s, first) }""")
    inputs = random_inputs(model, {"n": 3})
    assert_same(list(_core.interpret(model, inputs).values()), [np.tile(inputs["x"], 2), inputs["s"]])


@pytest.mark.parametrize("operator", ["Gather", "GatherElements"])
def test_no_indices_into_an_empty_axis(operator, device):
    model = parse(f"""(float[n] x) => (float[] y) {{
        shape = Shape(x) zeros = ConstantOfShape<value = int64[1] {{0}}>(shape) y = {operator}(x, zeros) }}""")
    assert_matches_onnxruntime(model, device, {"n": 3}, {"n": 0})


def test_resize_by_scales_joined_from_parts_of_open_length(device):
    model = parse("""(float[1,1,2,2] x, float[n] cut) => (float[] y)
        <float[4] all = {1,1,2,3}, int64[1] first = {0}, int64[1] end = {4}> {
        n = Shape(cut) head = Slice(all, first, n) tail = Slice(all, n, end)
        scales = Concat<axis=0>(head, tail) y = Resize(x, "", scales) }""")
    assert_matches_onnxruntime(model, device, {"n": 1}, {"n": 3})


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64"])
def test_a_range_may_span_its_whole_type(dtype, device):
    model = parse(
        f"({dtype} start, {dtype} limit, {dtype} delta) => ({dtype}[] y) {{ y = Range(start, limit, delta) }}"
    )
    engine = camshaft.build(model, device=device, effort=0)
    most = int(np.iinfo(dtype).max)
    for bounds in [(-most, most, most // 4 * 3), (most, -most, most // 4 * -3), (most - 5, most, 2), (-2, 3, 1)]:
        got = engine.run([np.array(bound, dtype) for bound in bounds])["y"]
        assert got.tolist() == list(range(*bounds))
