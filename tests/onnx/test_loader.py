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
