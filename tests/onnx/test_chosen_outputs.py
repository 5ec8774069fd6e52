"""build(outputs=...), and the tools that work on such an engine."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from text_models import assert_same, parse

import camshaft

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)
LABELS = np.zeros((2, 1000), np.float32)
HIDDEN = np.maximum(X, 0)
MODEL = parse("""(float[n,3] x, float[n,1000] labels) => (float[] loss, float[] logits) <float[3] w = {2, 2, 2}> {
    [activation] hidden = Relu(x)
    logits = Mul(hidden, w)
    loss = local.Mystery(logits, labels) }""")


def build(model=MODEL, device="cpu", **options):
    return camshaft.build(model, device=device, **options)


def test_only_the_chosen_come_out_in_their_order(device):
    built = build(device=device, outputs=["logits", "w", "x", "hidden"])
    for engine in (built, camshaft.load(built.to_bytes(), device=device)):
        outputs = engine.run({"x": X})
        assert list(outputs) == [port.name for port in engine.outputs] == ["logits", "w", "x", "hidden"]
        assert_same(list(outputs.values()), [2 * HIDDEN, np.full(3, 2, np.float32), X, HIDDEN])
        assert engine.outputs[3].shape == ("n", 3)


def test_an_input_that_is_not_needed_may_be_fed_or_left_out(device):
    engine = build(device=device, outputs="hidden", shapes={"x": X.shape, "labels": LABELS.shape})
    assert [(port.name, port.is_optional, port.is_read_on_host) for port in engine.inputs] == [
        ("x", False, False),
        ("labels", True, False),
    ]
    for inputs in ({"x": X}, {"x": X, "labels": LABELS}, [X, LABELS], [X, None]):
        assert_same(engine.run(inputs)["hidden"], HIDDEN)
    with pytest.raises(camshaft.Error, match='"x" is missing'):
        engine.run({"labels": LABELS})


def test_an_input_that_is_not_needed_does_not_stop_batching():
    assert build(outputs="logits")._core.row_dependence() is None


def test_nothing_after_the_cut_is_an_obstacle():
    model = parse("(float[2,3] x) => (float[] y) { h = Relu(x) y = Unheard(h, far, odd, table, undefined) }", opset=6)
    far = TensorProto(name="far", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    far.external_data.add(key="location", value="absent.bin")
    model.graph.initializer.extend([far, numpy_helper.from_array(np.zeros(2, np.complex64), "odd")])
    model.graph.input.append(helper.make_tensor_value_info("far", TensorProto.FLOAT, [3]))
    model.graph.input.append(helper.make_tensor_value_info("table", TensorProto.COMPLEX64, [3]))
    assert_same(build(model, outputs=["h"]).run([X])["h"], HIDDEN)


def test_what_a_branch_captures_is_needed():
    model = parse("""(float[2,3] x, bool c) => (float[] z) <float w = {3}> { h = Relu(x)
        y = If(c) <then_branch = t () => (r) { r = Mul(h, w) }, else_branch = f () => (r) { r = Neg(x) }>
        z = local.Mystery(y) }""")
    assert_same(build(model, outputs=["y"]).run([X, np.array(True)])["y"], 3 * HIDDEN)
    with pytest.raises(camshaft.Error, match=r'inside the subgraph of .* If, which gives "y"'):
        build(model, outputs=["r"])


def test_inner_values_that_wait_for_a_run_have_their_own_types():
    model = parse("""(float[2,3] x, int64[1] axes, float unused) => (float[] y) {
        sums = ReduceSum(x, axes) signs = Less(sums, sums) pair = SequenceConstruct(sums, sums) y = Neg(sums) }""")
    engine = build(model, outputs=["signs", "pair"])
    assert [(port.dtype, port.is_sequence) for port in engine.outputs] == [(bool, False), (np.float32, True)]
    outputs = engine.run({"x": X, "axes": np.array([1])})
    assert_same(list(outputs.values()), [np.zeros((2, 1), bool), [X.sum(1, keepdims=True)] * 2])


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["logit"], 'no tensor named "logit".*near names: "logits"'),
        (["HIDEN", "logits", "lable"], 'near names: "hidden".*near names: "labels"'),
        (["activation"], 'the name of .* Relu, which gives "hidden"'),
        (["nothing alike"], 'its own outputs: "loss", "logits"'),
        ([""], 'no tensor named ""'),
        (["logits", "logits"], "chosen twice"),
        ([], "no outputs are chosen"),
        (["loss"], "Mystery of domain local is unknown"),
    ],
)
def test_refusals(outputs, message):
    with pytest.raises(camshaft.Error, match="(?s)" + message):
        build(outputs=outputs)


def test_sample_inputs(device):
    for sample in ({"x": X}, {"x": X, "labels": LABELS}):
        engine = build(device=device, outputs=["logits"], precision="fp16", sample_inputs=sample)
        assert_same(engine.run({"x": X})["logits"], 2 * HIDDEN)


def test_verify_takes_the_outputs_from_the_engine(tmp_path):
    build(outputs=["hidden"]).save(tmp_path / "cut.engine")
    for verification in (
        camshaft.verify(MODEL, tmp_path / "cut.engine", device="cpu", kernels=True),
        camshaft.verify(MODEL, outputs=["hidden"], device="cpu", inputs={"x": X}, expected={"hidden": HIDDEN}),
    ):
        assert verification.passed
        assert [output["name"] for output in verification.report["runs"][0]["outputs"]] == ["hidden"]
    with pytest.raises(camshaft.Error, match="other outputs"):
        camshaft.verify(MODEL, tmp_path / "cut.engine", device="cpu", outputs=["logits"])


def test_verify_reduces_a_mismatch_before_the_cut(tmp_path):
    model = parse("(float[2,3] x, float[2] u) => (y) { h = Transpose(x) g = MatMul(x, h) y = local.Mystery(g, u) }")
    verification = camshaft.verify(
        model, outputs="g", device="cpu", precision="fp16", tolerance=1e-9, reduce=tmp_path / "small.onnx"
    )
    assert not verification.passed
    assert {node.op_type for node in onnx.load(tmp_path / "small.onnx").graph.node} <= {"Transpose", "MatMul"}


def test_inspect():
    inspection = camshaft.inspect(MODEL, outputs=["hidden"], device="cpu", profile=True)
    assert (inspection.operators, inspection.obstacles) == ({"Relu": 1}, [])
