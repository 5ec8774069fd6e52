"""`simplify`. onnxruntime judges the results, since Camshaft's own check shares the simplifier's importer."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from text_models import assert_same, parse, random_inputs, run_interpreter, run_onnxruntime

import camshaft

CASES = sorted(Path(__file__).parents[1].glob("cases/*/model.onnx"))


def with_weights(model, **shapes):
    random = np.random.default_rng(1)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(random.random(shape, np.float32) + 0.5, name))
    return model


def simplified_operators(model, *runs, **options):
    """Also checks that the result gives the same outputs."""
    result = camshaft.simplify(model, **options)
    smaller = onnx.load_from_string(result.onnx)
    for run in runs or [{}]:
        inputs = random_inputs(smaller, run, run)
        assert_same(run_onnxruntime(smaller, inputs), run_onnxruntime(model, inputs))
    assert result.checked_runs > 0
    return Counter(result.after)


def normalized_convolution():
    graph = """(float[n,3,h,8] x) => (float[n,4,h,8] y) {
        c = Conv<pads=[1,1,1,1]>(x, w) b = BatchNormalization(c, scale, bias, mean, variance)
        s = Mul(gain, b) y = Add(s, offset) }"""
    vectors = dict.fromkeys(["scale", "bias", "mean", "variance"], (4,))
    return with_weights(parse(graph), w=(4, 3, 3, 3), gain=(4, 1, 1), offset=(1, 4, 1, 1), **vectors)


def test_shape_chain_becomes_a_constant_that_stays_dynamic():
    model = parse("""(float[b,s,12] x) => (float[b,s,3,4] y) <int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}> {
        shape = Shape(x) again = Shape(x) b = Gather(shape, zero) s = Gather(again, one)
        b1 = Unsqueeze(b, axes) s1 = Unsqueeze(s, axes) heads = Constant<value_ints=[3,4]>()
        target = Concat<axis=0>(b1, s1, heads) y = Reshape(x, target) }""")
    assert simplified_operators(model, {"b": 2, "s": 5}, {"b": 1, "s": 7}) == {"Reshape": 1}


def test_idle_and_repeated_nodes_go():
    model = parse("""(float[n,3] x) => (float[n,3] y, float[n,3] z, float[n,3] same) <float one = {1}> {
        a = Cast<to=1>(x) b = Transpose<perm=[1,0]>(a) c = Transpose<perm=[1,0]>(b) d = Mul(c, one) e = Dropout(d)
        y = Relu(e) z = Relu(x) same = Identity(x) unused = Neg(x) }""")
    assert simplified_operators(model, {"n": 2}) == {"Relu": 1, "Identity": 2}


def test_normalization_scale_and_shift_merge_into_a_convolution():
    assert simplified_operators(normalized_convolution(), {"n": 2, "h": 5}) == {"Conv": 1}
    assert simplified_operators(normalized_convolution(), {"n": 2, "h": 5}, fuse=False).total() == 4


def test_what_is_not_a_channel_scale_or_has_other_users_stays():
    graph = """(float[1,4,4,4] x, float[n,4] m) => (float[] y, float[] z, float[] d, float[] g) {
        c = Conv(x, w) y = Mul(c, row) d = Conv(x, v) z = Add(d, offset) p = MatMul(m, square) g = Add(row, p) }"""
    model = with_weights(parse(graph), w=(4, 4, 1, 1), v=(4, 4, 1, 1), row=(4,), offset=(4, 1, 1), square=(4, 4))
    assert simplified_operators(model, {"n": 3}) == {"Conv": 2, "Mul": 1, "Add": 1, "Gemm": 1}


def test_constant_if_is_inlined_and_other_subgraphs_are_simplified():
    model = parse("""(bool c, float[n,3] x) => (float[] y) <int64 one = {1}, int64 three = {3}> {
        shape = Shape(x) width = Gather(shape, one) fits = Equal(width, three) copy = Identity(x)
        a = If(fits) <then_branch = t () => (float[] r) { r = Neg(copy) },
                      else_branch = e () => (float[] r) { r = Abs(copy) }>
        y = If(c) <then_branch = t () => (float[] r) { k = Constant<value_float=2.0>() h = Sqrt(k) r = Mul(a, h) },
                   else_branch = e () => (float[] r) { s = Identity(copy) r = Identity(s) }> }""")
    operators = simplified_operators(model, {"n": 2, "c": True}, {"n": 1, "c": False})
    assert operators == {"Neg": 1, "If": 1, "Mul": 1, "Identity": 1}


def test_quantized_weights_and_large_fills_are_not_folded():
    model = parse("""(float[2] x) => (float[] y, float[] z)
        <int8[2] q = {1,2}, float s = {0.5}, int64[2] big = {500000,2}> {
        w = DequantizeLinear(q, s) y = Mul(x, w) fill = ConstantOfShape(big) z = Max(fill, x) }""")
    assert simplified_operators(model) == {"DequantizeLinear": 1, "Mul": 1, "ConstantOfShape": 1, "Max": 1}


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [("a = RandomUniformLike(x) b = RandomUniformLike(x)", "random"), ("a = local.F(x) b = local.F(x)", "unknown")],
)
def test_random_and_unknown_nodes_stay_and_the_missing_check_is_reported(nodes, reason):
    with pytest.warns(UserWarning, match=reason):
        result = camshaft.simplify(parse(f"(float[9] x) => (float[] y) {{ {nodes} c = Sub(a, b) y = Identity(c) }}"))
    assert (sum(result.after.values()), result.checked_runs) == (3, 0)


def test_names_and_metadata_are_kept():
    model = normalized_convolution()
    model.producer_name, model.doc_string, model.graph.doc_string = "maker", "about", "the graph"
    model.metadata_props.add(key="labels", value="cat,dog")
    model.graph.node[0].name, model.graph.node[0].doc_string = "stem", "first"
    model.graph.input[0].doc_string = "an image"
    smaller = onnx.load_from_string(camshaft.simplify(model).onnx)
    onnx.checker.check_model(smaller, full_check=True)
    for field in ("ir_version", "producer_name", "doc_string", "metadata_props", "opset_import"):
        assert getattr(smaller, field) == getattr(model, field)
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(smaller.graph, field) == getattr(model.graph, field)
    assert (smaller.graph.node[0].name, smaller.graph.node[0].doc_string) == ("stem", "first")


@pytest.mark.parametrize("external_data", [False, True])
def test_nothing_is_written_if_the_results_differ(external_data, tmp_path):
    (tmp_path / "out.onnx").write_text("earlier")
    # Merged weights round differently, which a tolerance of zero refuses.
    with pytest.raises(camshaft.Error, match="nothing was written"):
        camshaft.simplify(normalized_convolution(), tmp_path / "out.onnx", external_data=external_data, tolerance=0)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.onnx", "earlier")]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_acceptance_case_keeps_its_results(path, tmp_path):
    data = sorted(path.parent.glob("test_data_set_*"))
    tensors = ([onnx.load_tensor(str(file)) for file in sorted(folder.glob("input_*.pb"))] for folder in data)
    runs = [{tensor.name: numpy_helper.to_array(tensor) for tensor in run} for run in tensors]
    result = camshaft.simplify(path, tmp_path / "out.onnx", inputs=runs[0])
    assert sum(result.after.values()) <= sum(result.before.values())
    if path.parent.name != "layernorm_result_has_scale_type":  # Its operator is onnxruntime's, not ONNX's.
        onnx.checker.check_model(tmp_path / "out.onnx")
    original = onnx.load(path)
    if path.parent.name == "batchnorm_spatial0_channel_statistics":  # onnxruntime takes it only as what it means.
        next(attribute for attribute in original.graph.node[1].attribute if attribute.name == "spatial").i = 1
    # onnxruntime lacks TensorRT's operators.
    run = run_interpreter if any(node.domain == "trt" for node in original.graph.node) else run_onnxruntime
    for inputs in runs:
        assert_same(run(onnx.load(tmp_path / "out.onnx"), inputs), run(original, inputs))


def test_command_fixes_shapes_and_writes_external_data_and_json(tmp_path):
    graph = """(float[n,32] x) => (float[n,32] y, int64[2] shape, float[] z) {
        y = MatMul(x, w) shape = Shape(y) z = Neg(y) }"""
    onnx.save(with_weights(parse(graph), w=(32, 32)), tmp_path / "in.onnx")
    options = ["--fix-shape", "x=5x32", "--drop-output", "z", "--external-data", "--json", "-"]
    command = [sys.executable, "-m", "camshaft", "simplify", "in.onnx", "out.onnx", *options]
    report = json.loads(subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout)
    assert report["files"] == ["out.onnx", "out.onnx.data"]
    assert {(change["op_type"], change["reason"]) for change in report["changes"]} == {
        ("Shape", "its result is constant"),
        ("Neg", "nothing needs its result"),
    }
    smaller = onnx.load(tmp_path / "out.onnx")
    assert [dim.dim_value for dim in smaller.graph.output[0].type.tensor_type.shape.dim] == [5, 32]
    assert run_onnxruntime(smaller, random_inputs(smaller, {}))[1].tolist() == [5, 32]


@pytest.mark.parametrize(
    "nodes",
    [
        # The outer value takes the output's name, which the branch uses for its own.
        """t = Relu(x) y = Identity(t) z = If(c) <then_branch = a () => (float[2] y) { y = Neg(t) },
            else_branch = b () => (float[2] w) { w = Abs(t) }>""",
        # The alias leads to a name that the body's input hides.
        """t = Identity(x) y = Neg(x) z = Loop(three, , y)
            <body = a (int64 i, bool go, float[2] x) => (bool g, float[2] w) {
            g = Identity(go) w = Mul(x, t) }>""",
        # Equal weights are merged under a name that the branch's weight hides.
        """y = Add(x, k) z = If(c) <
            then_branch = a () => (float[2] v) <float[2] k = {5, 6}> { p = Mul(y, j) v = Add(p, k) },
            else_branch = b () => (float[2] w) { w = Abs(x) }>""",
    ],
    ids=["output", "input", "weight"],
)
def test_a_name_that_a_subgraph_also_defines_keeps_both_meanings(nodes):
    constants = "<float[2] k = {1, 2}, float[2] j = {1, 2}, int64 three = {3}>"
    model = parse(f"(float[2] x, bool c) => (float[2] y, float[2] z) {constants} {{ {nodes} }}")
    smaller = onnx.load_from_string(camshaft.simplify(model, check=False).onnx)
    inputs = {"x": np.array([2, -3], np.float32), "c": np.array(True)}
    assert_same(run_onnxruntime(smaller, inputs), list(camshaft.build(model, device="cpu").run(inputs).values()))


def test_folding_is_held_to_the_memory_that_a_build_allows_it():
    doublings = " ".join(f"n{i} = Neg(v{i}) v{i + 1} = Concat<axis=0>(v{i}, n{i})" for i in range(24))
    model = parse(f"() => (int64 y) <double[2] v0 = {{1, 2}}> {{ {doublings} y = ArgMax<keepdims=0>(v24) }}")
    assert camshaft.simplify(model, check=False).after["ArgMax"] == 1


def test_functions_that_call_each_other_are_refused():
    header = '<domain: "local", opset_import: ["local": 1]>'
    functions = f"{header} A(x) => (y) {{ y = local.B(x) }} {header} B(x) => (y) {{ y = local.A(x) }}"
    with pytest.raises(camshaft.Error, match="the function A calls itself"):
        camshaft.simplify(parse("(float x) => (float y) { y = local.A(x) }", functions=functions))
