"""verify, and builds that keep in fp32 what half precision would spoil."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import camshaft
from small_models import DIGITS, IMAGES, parse

IMAGE = {"x": np.random.default_rng(1).normal(size=(2, 8, 6, 5)).astype(np.float32)}


def network(gain=1.0):
    """Eight residual blocks of Conv, InstanceNormalization, Conv and SiLU. `gain` scales the weights of conv4."""
    random = np.random.default_rng(0)
    nodes, weights = [], []

    def add(op_type, name, *inputs, **attributes):
        names = [value if isinstance(value, str) else f"{name}.{i}" for i, value in enumerate(inputs)]
        arrays = [(key, value) for key, value in zip(names, inputs, strict=True) if not isinstance(value, str)]
        weights.extend(numpy_helper.from_array(value.astype(np.float32), key) for key, value in arrays)
        nodes.append(helper.make_node(op_type, names, [f"{name}.out"], name, **attributes))
        return f"{name}.out"

    x = "x"
    for i in range(8):
        y = add("Conv", f"conv{i}", x, random.normal(0, 0.1 * (gain if i == 4 else 1), (8, 8, 3, 3)), pads=[1] * 4)
        y = add("InstanceNormalization", f"norm{i}", y, random.uniform(0.8, 1.2, 8), random.normal(0, 0.1, 8))
        y = add("Conv", f"mix{i}", y, random.normal(0, 0.3, (8, 8, 1, 1)), random.normal(0, 0.1, 8))
        x = add("Add", f"sum{i}", x, add("Mul", f"silu{i}", y, add("Sigmoid", f"gate{i}", y)))
    ports = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 8, "h", "w"])] for name in ("x", x)]
    graph = helper.make_graph(nodes, "network", *ports, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def node_named(model, name):
    return next(node for node in model.graph.node if node.name == name)


def with_wrong_epsilon(model):
    node_named(model, "norm5").attribute.append(helper.make_attribute("epsilon", 0.1))
    return model


def with_wrong_fusion(model):
    """As if the activation that is fused into a product were taken for another."""
    node_named(model, "gate3").op_type = "HardSigmoid"
    return model


def error_of(engine, model):
    return camshaft.verify(model, engine, inputs=IMAGE).error


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_sound_engine_passes_at_several_shapes(device, precision):
    result = camshaft.verify(network(), device=device, precision=precision, kernels=True)
    assert result and result.fault is None
    assert len({tuple(run["inputs"]["x"]) for run in result.report["runs"]}) == 3
    errors = [kernel["error"] for kernel in result.report["runs"][0]["kernels"] if kernel["error"] is not None]
    # Each of the 16 convolutions is a kernel. A norm may be absorbed into the one after it.
    assert len(errors) >= 16 and max(errors) < result.report["tolerance"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(("plant", "culprit"), [(with_wrong_epsilon, "norm5"), (with_wrong_fusion, "gate3")])
def test_a_planted_fault_is_named_and_reduced(device, precision, plant, culprit, tmp_path):
    engine = camshaft.build(plant(network()), device=device, precision=precision, effort=0)
    result = camshaft.verify(network(), engine, inputs=IMAGE, tolerance=5e-3, reduce=tmp_path / "small.onnx")
    assert not result and result.fault.kind == "graph" and culprit in result.fault.nodes

    small = onnx.load(tmp_path / "small.onnx")
    onnx.checker.check_model(small, full_check=True)
    assert len(small.graph.node) <= 5
    faulty = camshaft.build(plant(onnx.load(tmp_path / "small.onnx")), device=device, precision=precision, effort=0)
    assert not camshaft.verify(small, faulty, inputs=np.load(tmp_path / "small.inputs.npz"), tolerance=5e-3)


def overflowing():
    """Its weights are ordinary, but the fifth block's input is in the tens of thousands."""
    model = network(gain=100)
    weights = next(tensor for tensor in model.graph.initializer if tensor.name == "mix3.1")
    weights.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weights) * 60, weights.name))
    scale = next(tensor for tensor in model.graph.initializer if tensor.name == "norm3.1")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * 20, scale.name))
    return model


def test_an_overflow_is_named_and_reduced(device, tmp_path):
    small = tmp_path / "small.onnx"
    engine = camshaft.build(overflowing(), device=device, precision="fp16", effort=0)
    result = camshaft.verify(overflowing(), engine, inputs=IMAGE, reduce=small)
    assert result.fault.kind == "overflow" and "conv4" in result.fault.nodes
    assert result.report["reduced"]["reproduces"] and len(onnx.load(small).graph.node) <= 5
    again = camshaft.verify(small, device=device, precision="fp16", inputs=np.load(tmp_path / "small.inputs.npz"))
    assert again.fault.kind == "overflow"


def test_reducing_stops_at_its_time_limit(tmp_path):
    small = tmp_path / "small.onnx"
    options = {"device": "cpu", "precision": "fp16", "inputs": IMAGE, "reduce": small}
    result = camshaft.verify(overflowing(), **options, reduce_limit_seconds=0)
    assert result.report["reduced"]["ran_out_of_time"] and "time limit" in str(result)
    assert "conv4" in [node.name for node in onnx.load(small).graph.node]
    with pytest.raises(camshaft.Error, match="give 0 or more"):
        camshaft.verify(overflowing(), **options, reduce_limit_seconds=-1)


def test_sample_inputs_cure_an_overflow(device):
    engine = camshaft.build(overflowing(), device=device, precision="fp16", sample_inputs=IMAGE, effort=0)
    assert "65504" in engine.kept_in_fp32["conv4"] and len(engine.kept_in_fp32) <= 3
    assert error_of(engine, overflowing()) < 1e-2


def test_an_error_bound_keeps_only_some_layers():
    plain = error_of(camshaft.build(network(), device="cpu", precision="fp16"), network())
    engine = camshaft.build(network(), device="cpu", precision="fp16", sample_inputs=[IMAGE], max_error=0.7 * plain)
    assert error_of(engine, network()) <= 0.7 * plain
    assert 0 < len(engine.kept_in_fp32) < 24
    with pytest.raises(camshaft.Error, match="even with every layer in fp32"):
        camshaft.build(network(), device="cpu", precision="fp16", sample_inputs=IMAGE, max_error=1e-12)


@pytest.mark.parametrize("pattern", ["conv4", "Conv", "conv[3-5]"])
def test_nodes_are_pinned_by_name_operator_or_pattern(pattern):
    built = camshaft.build(overflowing(), device="cpu", precision="fp16", keep_fp32=pattern)
    assert error_of(camshaft.load(built.to_bytes(), device="cpu"), overflowing()) < 1e-2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp16", "keep_fp32": "cnov4"}, 'matches "cnov4"'),
        ({"precision": "fp16", "max_error": 0.1}, "needs sample inputs"),
        ({"precision": "fp16", "sample_inputs": {"y": IMAGE["x"]}}, '"y"'),
        ({"sample_inputs": IMAGE}, "build in fp16, bf16, int8 or fp8"),
    ],
)
def test_wrong_precision_options_are_refused(options, message):
    with pytest.raises(camshaft.Error, match=message):
        camshaft.build(network(), device="cpu", **options)


def test_made_up_ids_cover_their_table_and_masks_have_zeros():
    text = """g (int64[n, s] ids, int64[n, s] mask) => (float[n, s] y, float[n, s] z)
        <float[4] table = {1, 2, 3, LAST}> { y = Gather(table, ids)  padded = Cast<to = 1>(mask)  z = ROOT(padded) }"""
    model = parse(text.replace("LAST", "4").replace("ROOT", "Identity"))
    assert camshaft.verify(model, device="cpu")
    for last, root in [("5", "Identity"), ("4", "Reciprocal")]:
        other = camshaft.build(parse(text.replace("LAST", last).replace("ROOT", root)), device="cpu")
        assert not camshaft.verify(model, other)


def test_expected_outputs_replace_the_interpreter():
    inputs = {"image": np.load(IMAGES)}
    outputs = camshaft.build(DIGITS, device="cpu").run(inputs)
    assert camshaft.verify(DIGITS, device="cpu", inputs=inputs, expected=outputs)
    result = camshaft.verify(DIGITS, device="cpu", inputs=inputs, expected={k: v * 2 for k, v in outputs.items()})
    assert not result and result.fault is None and "it is they that differ" in str(result)


def test_an_engine_of_another_model_is_refused():
    with pytest.raises(camshaft.Error, match="inputs differ from the model's"):
        camshaft.verify(network(), camshaft.build(DIGITS, device="cpu"))


def test_the_commands(tmp_path):
    model, samples, engine = (tmp_path / name for name in ("model.onnx", "samples.npz", "model.engine"))
    onnx.save(overflowing(), model)
    np.savez(samples, **IMAGE)

    def run(command, *arguments):
        common = [model, "--device", "cpu", "--precision", "fp16", "--inputs", samples]
        return subprocess.run(
            [sys.executable, "-m", "camshaft", command, *common, *arguments], capture_output=True, text=True
        )

    failed = run("verify", "--json", tmp_path / "report.json")
    assert failed.returncode == 1 and '"conv4" (Conv)' in failed.stdout
    assert json.loads((tmp_path / "report.json").read_text())["runs"][0]["fault"]["kind"] == "overflow"
    built = json.loads(run("build", "--max-error", "0.01", "--json", "-").stdout)
    assert built["error"] < 0.01 and "conv4" in [node["name"] for node in built["kept_in_fp32"]]
    assert run("verify", "--engine", engine).returncode == 0
