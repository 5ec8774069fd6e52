"""camshaft.compat.onnxsim and camshaft.compat.onnx_tensorrt."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from text_models import assert_same, parse

from camshaft.compat import onnxsim
from camshaft.compat.onnx_tensorrt import backend

pytestmark = pytest.mark.filterwarnings("ignore:no GPU is usable")

GRAPH = "(float[n,3] x) => (float[n,3] y) { shape = Shape(x) same = Reshape(x, shape) y = Relu(same) }"
X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


def operators(model):
    return [node.op_type for node in model.graph.node]


def test_onnxsim_function():
    model, passed = onnxsim.simplify(parse(GRAPH), check_n=3, test_input_shapes={"x": [2, 3]})
    assert (operators(model), passed) == (["Relu"], True)
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"
    assert len(onnxsim.simplify(parse(GRAPH), perform_optimization=False)[0].graph.node) == 3


def test_onnxsim_command(tmp_path):
    onnx.save(parse(GRAPH), tmp_path / "in.onnx")
    arguments = ["in.onnx", "out.onnx", "1", "--overwrite-input-shape", "4,3", "--enable-fuse-bn"]
    command = [sys.executable, "-m", "camshaft.compat.onnxsim", *arguments]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert printed.startswith("Simplifying...\nFinish! Here is the difference:")
    model = onnx.load(tmp_path / "out.onnx")
    assert operators(model) == ["Relu"]
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 4


def test_onnx_tensorrt_takes_an_array_a_list_or_a_dict():
    prepared = backend.prepare(parse(GRAPH), device="CUDA:0", max_workspace_size=1 << 28)
    for inputs in (X, [X], {"x": X}):
        outputs = prepared.run(inputs)
        assert_same([outputs[0], outputs["y"]], [np.maximum(X, 0)] * 2)
    assert_same(backend.run_model(parse(GRAPH), X[:1])[0], np.maximum(X[:1], 0))
    assert_same(backend.run_node(onnx.helper.make_node("Neg", ["a"], ["b"]), [X])[0], -X)
    assert backend.supports_device("CUDA:0") and not backend.supports_device("CPU")


@pytest.mark.parametrize(("inputs", "error"), [(X.T, ValueError), ([], ValueError), (X.astype(float), TypeError)])
def test_onnx_tensorrt_refuses_wrong_inputs(inputs, error):
    with pytest.raises(error):
        backend.prepare(parse(GRAPH)).run(inputs)


def test_onnx_tensorrt_numbers_the_node_that_it_cannot_parse():
    with pytest.raises(RuntimeError, match=r"While parsing node number 1:\n.*Mystery"):
        backend.prepare(parse("(float[3] x) => (float[3] y) { a = Neg(x) y = local.Mystery(a) }"))


@pytest.mark.parametrize("command", [["camshaft.compat.onnxsim", "--save-as-external-data"], ["camshaft", "simplify"]])
def test_simplifying_a_renamed_model_spares_its_weights(command, tmp_path):
    model = parse("(float[512] x) => (float[512] y) { both = Add(v, w) y = Mul(x, both) }")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.ones(512, np.float32), name) for name in "vw")
    onnx.save(model, tmp_path / "original.onnx", save_as_external_data=True, location="model.onnx.data")
    weights = (tmp_path / "model.onnx.data").read_bytes()
    paths = [tmp_path / "original.onnx", tmp_path / "model.onnx"]
    result = subprocess.run([sys.executable, "-m", *command, *paths], capture_output=True, text=True)
    assert result.returncode == 1 and "holds the original's weights" in result.stderr
    assert (tmp_path / "model.onnx.data").read_bytes() == weights
