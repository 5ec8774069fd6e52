"""If, Loop, Scan, sequences, optionals, functions, and the parts of a model that wait for run-time values."""

import numpy as np
import pytest
from text_models import assert_matches_onnxruntime, assert_same, parse

import camshaft
from camshaft import _core

SCALARS = "int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, bool yes = {1}"


def arrays(*shapes):
    return [np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + i for i, shape in enumerate(shapes)]


def test_if_with_branches_of_different_extent_and_nested_captures(device):
    model = parse("""(bool a, bool b, float[n,3] x, float[n,3] z) => (float[] y) {
        y = If(a) <then_branch = t () => (float[] r) { r = Concat<axis=0>(x, x) },
                   else_branch = e () => (float[] r) {
                       r = If(b) <then_branch = t () => (float[] s) { s = Add(z, x) },
                                  else_branch = e () => (float[] s) { s = ReduceSum(z) }> }> }""")
    runs = [{"n": n, "a": a, "b": b} for n, a, b in [(2, True, True), (3, False, True), (1, False, False)]]
    assert_matches_onnxruntime(model, device, *runs)


def test_if_that_shapes_decide_leaves_its_dead_branch_alone():
    model = parse(f"""(float[2,3] x) => (float[] y) <{SCALARS}> {{
        size = Size(x) single = Equal(size, one)
        y = If(single) <then_branch = t () => (float[] r) {{ r = Squeeze(x, first) }},
                        else_branch = e () => (float[] r) {{ r = Neg(x) }}> }}""")
    x = arrays((2, 3))[0]
    assert_same(_core.interpret(model, {"x": x})["y"], -x)


def test_unsuitable_branch_fails_only_the_runs_that_take_it(device):
    model = parse("""(bool c, float[2,3] x) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] r) { r = Neg(x) },
                   else_branch = e () => (float[] r) { r = MatMul(x, x) }> }""")
    engine = camshaft.build(model, device=device)
    x = arrays((2, 3))[0]
    assert_same(engine.run({"c": np.array(True), "x": x})["y"], -x)
    with pytest.raises(camshaft.Error, match="inner dimensions"):
        engine.run({"c": np.array(False), "x": x})


def test_squeeze_as_exporters_write_it_inside_a_branch(device):
    model = parse(f"""(bool c, float[n,3] x) => (float[] y) <{SCALARS}> {{
        picked = If(c) <then_branch = t () => (float[] r) {{
                shape = Shape(x) rows = Gather(shape, zero) single = Equal(rows, one)
                r = If(single) <then_branch = t () => (float[] s) {{ s = Squeeze(x, first) }},
                                else_branch = e () => (float[] s) {{ s = Identity(x) }}> }},
            else_branch = e () => (float[] r) {{ r = Neg(x) }}>
        y = Relu(picked) }}""")
    assert_matches_onnxruntime(model, device, {"n": 1, "c": True}, {"n": 2, "c": True}, {"n": 1, "c": False})


@pytest.mark.parametrize("trips", ["int64 trips", "int64 trips = {3}", "int64 trips = {40}"])
def test_loop_with_growing_state_and_stacked_output(trips, device):
    is_input = "=" not in trips
    model = parse(f"""(float[n,2] x{", " + trips if is_input else ""}) => (float[] all, float[] sums)
        <{SCALARS}{"" if is_input else ", " + trips}> {{
        all, sums = Loop(trips, yes, x) <body = b (int64 i, bool c, float[m,2] s) => (bool d, float[] t, float[] u) {{
            d = Identity(c) real = Cast<to=1>(i) more = Mul(x, real) t = Concat<axis=0>(s, more)
            u = ReduceSum<keepdims=0>(t, first) }}> }}""")
    runs = [{"n": 2, "trips": 4}, {"n": 1, "trips": 1}] if is_input else [{"n": 2}, {"n": 1}]
    assert_matches_onnxruntime(model, device, *runs)


def test_loop_of_no_trips(device):
    model = parse("""(int64 trips, float[n] x) => (float[] last, float[] all) {
        last, all = Loop(trips, "", x) <body = b (int64 i, bool c, float[n] s) => (bool d, float[] t, float[] u) {
            d = Identity(c) t = Add(s, s) u = Neg(s) }> }""")
    x = arrays((3,))[0]
    outputs = camshaft.build(model, device=device).run({"trips": np.array(0), "x": x})
    assert_same(list(outputs.values()), [x, np.zeros((0, 3), np.float32)])


def test_loop_that_changes_a_rank(device):
    model = parse(f"""(int64 trips, float[n] x) => (float[] y) <{SCALARS}> {{
        y = Loop(trips, yes, x) <body = b (int64 i, bool c, float[] s) => (bool d, float[] t) {{
            d = Identity(c) t = Unsqueeze(s, first) }}> }}""")
    engine = camshaft.build(model, device=device)
    for trips in (2, 0, 3):
        assert engine.run({"trips": np.array(trips), "x": arrays((4,))[0]})["y"].shape == (1,) * trips + (4,)


@pytest.mark.parametrize("element", ["e = Mul(x, real)", "end = Unsqueeze(i, first) e = Slice(x, first, end)"])
@pytest.mark.parametrize("joining", ["axis=0", "axis=-1, new_axis=1"])
def test_sequence_grown_in_a_loop(element, joining, device):
    if "Slice" in element and "new_axis" in joining:
        joining = "axis=-2"
    model = parse(f"""(int64 trips, float[n,2] x) => (float[] y, seq(float[]) all, float[] last) <{SCALARS}> {{
        start = SequenceEmpty()
        all = Loop(trips, yes, start) <body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {{
            d = Identity(c) real = Cast<to=1>(i) {element} t = SequenceInsert(s, e) }}>
        y = ConcatFromSequence<{joining}>(all) back = Neg(one) last = SequenceAt(all, back) }}""")
    assert_matches_onnxruntime(model, device, {"n": 5, "trips": 4}, {"n": 3, "trips": 2})


def test_sequence_read_and_reordered_in_a_loop(device):
    model = parse(f"""(seq(float[a,b]) items) => (seq(float[]) out, float[] sums) <{SCALARS}> {{
        count = SequenceLength(items)
        out, sums = Loop(count, yes, items)
        <body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t, float[] u) {{
            d = Identity(c) e = SequenceAt(s, i) u = ReduceSum<keepdims=0>(e) f = Transpose(e)
            rest = SequenceErase(s, i) t = SequenceInsert(rest, f, zero) }}> }}""")
    assert_matches_onnxruntime(model, device, {"items": arrays((2, 3), (1, 4), (3, 3))}, {"items": arrays((2, 2))})


def test_split_to_sequence_of_unknown_length(device):
    model = parse("""(float[2,n] x) => (seq(float[]) columns, seq(float[]) pairs, float[] y) <int64 two = {2}> {
        columns = SplitToSequence<axis=1, keepdims=0>(x) pairs = SplitToSequence<axis=1>(x, two)
        mapped = SequenceMap(columns) <body = b (float[2] e) => (float[2] r) { r = Relu(e) }>
        y = ConcatFromSequence<axis=0>(mapped) }""")
    assert_matches_onnxruntime(model, device, {"n": 5}, {"n": 2})


def test_loop_over_a_long_fixed_sequence(device):
    model = parse(f"""(float[300,3] x, float[3] start) => (float[] y) <{SCALARS}> {{
        rows = SplitToSequence<keepdims=0>(x) count = SequenceLength(rows)
        y = Loop(count, yes, start) <body = b (int64 i, bool c, float[3] s) => (bool d, float[] t) {{
            d = Identity(c) back = Neg(i) e = SequenceAt(rows, back) f = Tanh(s) t = Add(e, f) }}> }}""")
    assert_matches_onnxruntime(model, device, {})


def test_sequence_map_serves_every_length(device):
    model = parse("""(seq(float[a,2]) items, seq(float[b,2]) others, float[2] gain)
        => (seq(float[]) joined, seq(float[]) sums) {
        joined, sums = SequenceMap(items, others, gain)
        <body = b (float[] e, float[] o, float[2] g) => (float[] r, float[] s) {
            m = Mul(e, g) r = Concat<axis=0>(m, o) s = ReduceSum<keepdims=0>(r) }> }""")
    ragged = arrays((1, 2), (3, 2), (2, 2))
    assert_matches_onnxruntime(
        model, device, {"items": ragged, "others": ragged[::-1]}, {"items": ragged[:1], "others": ragged[1:2]}
    )
    engine = camshaft.build(model, device=device)
    gain = np.ones(2, np.float32)
    assert engine.run({"items": [], "others": [], "gain": gain}) == {"joined": [], "sums": []}
    with pytest.raises(camshaft.Error, match="differ in length"):
        engine.run({"items": ragged, "others": ragged[:2], "gain": gain})


def test_scan_with_axes_and_directions(device):
    model = parse("""(float[n] h, float[n,t] x) => (float[] last, float[] all) {
        last, all = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1],
            scan_output_directions=[1], body = b (float[n] s, float[n] e) => (float[n] u, float[n] v) {
                u = Add(s, e) v = Tanh(u) }>(h, x) }""")
    assert_matches_onnxruntime(model, device, {"n": 2, "t": 5}, {"n": 3, "t": 1})


def test_optional_input_and_output(device):
    model = parse("""(float[n] x, optional(float[n]) bias) => (float[] y, optional(float[]) same) {
        has = OptionalHasElement(bias) same = Identity(bias)
        y = If(has) <then_branch = t () => (float[] r) { b = OptionalGetElement(bias) r = Add(x, b) },
                     else_branch = e () => (float[] r) { r = Identity(x) }> }""")
    engine = camshaft.build(model, device=device)
    x, bias = arrays((3,), (3,))
    assert_same(list(engine.run({"x": x, "bias": bias}).values()), [x + bias, bias])
    assert_same(list(engine.run({"x": x, "bias": None}).values()), [x, None])


def test_axes_fed_as_inputs_one_after_another(device):
    model = parse("""(float[n,3,4] x, int64[k] a, int64[1] b) => (float[] y, float[] early) <float w = {2.0}> {
        early = Relu(x) sums = ReduceSum<keepdims=0>(early, a) scaled = Mul(sums, w) y = Unsqueeze(scaled, b) }""")
    runs = [{"n": 2, "a": [0], "b": [1]}, {"n": 5, "a": [0], "b": [1]}, {"n": 2, "a": [1, 2], "b": [-1]}]
    assert_matches_onnxruntime(model, device, *runs)


def test_input_of_unknown_rank(device):
    model = parse("(float[] x) => (float[] y) { y = Softmax(x) }")
    assert_matches_onnxruntime(model, device, *({"x": x} for x in arrays((3,), (2, 4), (3, 2), (1, 2, 3))))


FUNCTIONS = """
<domain: "local", opset_import: ["": 18]>
Leaky<slope: float = 0.25>(x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
<domain: "local", opset_import: ["": 18, "local": 1]>
Pooled<slope>(x, axes) => (y) { leaked = local.Leaky<slope: float = @slope>(x) y = ReduceMax(leaked, axes) }"""


def test_functions_with_defaults_references_and_a_run_time_attribute(device):
    graph = """(float[2,3] x, int64[1] axes) => (float[] a, float[] b) {
        a = local.Leaky(x) b = local.Pooled<slope=0.5>(x, axes) }"""
    engine = camshaft.load(camshaft.build(parse(graph, functions=FUNCTIONS), device=device).to_bytes(), device=device)
    x = -arrays((2, 3))[0]
    for axis in (0, 1):
        outputs = engine.run({"x": x, "axes": np.array([axis])})
        assert_same(list(outputs.values()), [x / 4, (x / 2).max(axis, keepdims=True)])
