"""Reading files: external data, unusual but valid forms, and the errors for the rest."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from text_models import assert_same, parse

import camshaft
import camshaft.backend
from camshaft import _core

X = np.array([1, -2, 3], np.float32)


def refusal(model):
    with pytest.raises(camshaft.Error) as caught:
        camshaft.build(model, device="cpu")
    return str(caught.value)


def model_with_weight(weight):
    model = parse("(float[3] x) => (float[] y) { y = Add(x, w) }")
    model.graph.initializer.append(weight)
    return model


def external_model(location, offset=0):
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    weight.external_data.add(key="location", value=location)
    weight.external_data.add(key="offset", value=str(offset))
    return model_with_weight(weight).SerializeToString()


def run(model):
    return camshaft.build(model, device="cpu").run({"x": X})["y"]


@pytest.mark.parametrize("offset", [0, 1, 4096])
def test_external_data_at_any_offset(offset, tmp_path):
    (tmp_path / "model.onnx").write_bytes(external_model("weights.bin", offset))
    (tmp_path / "weights.bin").write_bytes(bytes(offset) + X.tobytes())
    assert_same(run(tmp_path / "model.onnx"), 2 * X)


def test_external_data_in_a_download_cache_of_links(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "1f").write_bytes(external_model("model.onnx_data"))
    (blobs / "2e").write_bytes(X.tobytes())
    (snapshot / "model.onnx").symlink_to("../../blobs/1f")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2e")
    assert_same(run(snapshot / "model.onnx"), 2 * X)


def test_external_data_may_not_leave_the_folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "other.bin").write_bytes(X.tobytes())
    (folder / "link.bin").symlink_to("../other.bin")
    for location in ("link.bin", "sub/../../other.bin", str(tmp_path / "other.bin")):
        (folder / "model.onnx").write_bytes(external_model(location))
        assert "outside the model's folder" in refusal(folder / "model.onnx")


def test_external_data_needs_a_folder(tmp_path):
    (tmp_path / "weights.bin").write_bytes(X.tobytes())
    assert "given as bytes" in refusal(external_model("weights.bin"))
    assert_same(camshaft.build(external_model("weights.bin"), device="cpu", data_folder=tmp_path).run([X])["y"], 2 * X)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices):
    model = parse("(float[3] x) => (float[] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.array([10, 20], np.float32), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    )
    assert_same(run(model), X + np.array([[0, 10, 0], [0, 0, 20]], np.float32))


def test_named_extents_are_shared_and_unnamed_ones_are_not():
    graph = "(float[{0}] a, float[{0}] b) => (float[7] y) {{ y = Concat<axis=0>(a, b) }}"
    inputs = {"a": X, "b": X[:2]}
    assert camshaft.build(parse(graph.format("?")), device="cpu").run(inputs)["y"].shape == (5,)
    with pytest.raises(camshaft.Error):
        camshaft.build(parse(graph.format("n")), device="cpu").run(inputs)


def test_nodes_that_no_output_needs_are_ignored():
    assert_same(run(parse("(float[3] x) => (float[] y) { unused = local.Mystery(x) y = Neg(x) }")), -X)


def test_long_chain_in_reverse_order():
    model = parse("(float[3] x) => (float[] y) { y = Identity(v50000) v0 = Identity(x) }")
    model.graph.node.extend(helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(50_000)))
    assert_same(_core.interpret(model, {"x": X})["y"], X)


def test_independent_obstacles_are_listed_together():
    model = parse("""(float[2,3] x, bool c) => (float[] a, float[] b, float[] d, float[] e) {
        a = MatMul(x, x) turned = Transpose<perm=[0,2]>(x) b = MatMul(turned, x) d = Softmax<axis=1.5>(x)
        e = If(c) <then_branch = t () => (float[] r) { r = local.Mystery(x) },
                   else_branch = f () => (float[] r) { r = Neg(x) }> }""")
    with pytest.raises(camshaft.Error) as caught:
        camshaft.build(model, device="cpu")
    assert sorted(found.op_type for found in caught.value.diagnostics) == ["MatMul", "Mystery", "Softmax", "Transpose"]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(x) y = Abs(x)", "also an output"),
        ("y = Add(x)", "input 1 is required"),
        ("y = Concat(x, x)", '"axis" is required'),
        ("z, y = Neg(x)", "no output 1"),
        ("y = Gelu(x)", "does not exist in opset 18"),
        ("z = Neg(x)", '"y" is used'),
        ("y = SequenceConstruct(x)", "declared as a tensor"),
        ("y = local.Again(x)", "calls itself"),
    ],
)
def test_invalid_node(nodes, message):
    recursive = '<domain: "local", opset_import: ["local": 1]> Again(x) => (y) { y = local.Again(x) }'
    assert message in refusal(parse(f"(float[3] x) => (float[] y) {{ {nodes} }}", functions=recursive))


@pytest.mark.parametrize("name", ["y", ""])
def test_an_old_opset_with_an_undefined_output_is_refused(name):
    model = parse("(float[3] x) => (float[3] y) { z = Neg(x) }", opset=6)
    model.graph.output[0].name = name
    assert f'nothing defines the output "{name}"' in refusal(model)


@pytest.mark.parametrize("opset", [6, 18])
def test_equal_constants_may_repeat_a_name(opset):
    graph = "(float[3] x) => (float[3] y) {{ {0} a = Mul(x, c) {1} y = Add(a, c) }}"
    constant = "c = Constant<value = float[3] {{{0}, 2, 2}}>()".format
    model = parse(graph.format(constant(2), constant(2)), opset=opset)
    model.graph.node[2].attribute[0].t.CopyFrom(numpy_helper.from_array(np.full(3, 2, np.float32), "other name"))
    assert_same(run(model), 2 * X + 2)
    assert "also an output" in refusal(parse(graph.format(constant(2), constant(3)), opset=opset))


def test_equal_constants_may_repeat_a_name_in_a_branch():
    model = parse("""(float[3] x) => (float[] y) <bool yes = {1}> { y = If(yes) <
        then_branch = t () => (r) { c = Constant<value_float = 2.0>() c = Constant<value_float = 2.0>() r = Mul(x, c) },
        else_branch = f () => (r) { r = Neg(x) }> }""")
    assert_same(run(model), 2 * X)


@pytest.mark.parametrize(("ir_version", "opset"), [(2, 1), (3, 5), (3, 6), (3, 8)])
def test_an_old_file_need_not_list_its_initializers_as_inputs(ir_version, opset):
    weights = "<float[1] listed = {4}, float[1] unlisted = {5}>"
    nodes = "{ y = Concat<axis = 0>(x, listed, unlisted) }"
    model = parse(f"(float[3] x, float[1] listed) => (float[5] y) {weights} {nodes}", opset=opset)
    model.ir_version = ir_version
    assert run(model).tolist() == [*X, 4, 5]


TEXT_FORMATS = {"onnxtxt": "ONNX's text syntax", "textproto": "protobuf's text format", "json": "JSON"}


@pytest.mark.parametrize("text_format", TEXT_FORMATS)
def test_text_formats_are_read_whatever_the_file_is_called(text_format, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model_with_weight(numpy_helper.from_array(X, "w")), path, format=text_format)
    assert_same(run(path), 2 * X)
    assert_same(run(b"\xef\xbb\xbf\n" + path.read_bytes()), 2 * X)


@pytest.mark.parametrize(("text_format", "name"), TEXT_FORMATS.items())
def test_a_damaged_text_is_named(text_format, name, tmp_path, capfd):
    path = tmp_path / f"model.{text_format}"
    onnx.save(model_with_weight(numpy_helper.from_array(X, "w")), path)
    assert f"is in {name}, but" in refusal(path.read_bytes()[:-30])
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"architectures": ["BertModel"]}', "is in JSON, but is not an ONNX model"),
        ("<html><body>ir_version: 3</body></html>", "HTML"),
        ("<ir_version: 99999999999999999999999> g () => () {}", "out of range"),
        ("<ir_version: 8> g (" + "seq(" * 100_000, "nested over"),
        ("<ir_version: 8> g () => () {" + "y = If <b = g () => () {" * 100_000, "nested over"),
        ("graph {" + "node { attribute { g {" * 100_000, "too deep"),
        ('{"graph": ' + '{"node": [{"attribute": [{"g": ' * 100_000, "is in JSON, but"),
    ],
    ids=lambda text: text[:20],
)
def test_other_texts_are_refused(text, message):
    assert message in refusal(text.encode())


def test_backend_runs_a_node():
    outputs = camshaft.backend.run_node(helper.make_node("Sub", ["a", "b"], ["c"]), [X, X[:1]])
    assert_same([outputs[0], outputs["c"]], [X - 1, X - 1])


def test_operator_table_in_the_docs_is_current():
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    assert page.endswith(_core.operator_table()), "run scripts/update_operator_table.py"


def test_every_standard_operator_has_a_row_or_a_function_body():
    schemas = [schema for schema in onnx.defs.get_all_schemas() if schema.domain == ""]
    defined = {schema.name for schema in schemas if schema.has_function or schema.has_context_dependent_function}
    assert all(schema.name in defined or _core.lists_operator(schema.name) for schema in schemas)
