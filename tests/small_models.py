"""Models for the tests of the API, the command line and the engine file."""

from pathlib import Path

import numpy as np
import onnx.parser

EXAMPLE = Path(__file__).parent.parent / "examples/digits"
DIGITS = EXAMPLE / "digits.onnx"
IMAGES = EXAMPLE / "images.npy"


def parse(graph, **weights):
    """Arrays of floats are given to the graph as float32."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]>\n{graph}')
    for name, array in zip(weights, map(np.asarray, weights.values()), strict=True):
        stored = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
    return model


def identity(type_text):
    return parse(f"g ({type_text} x) => ({type_text} y) {{ y = Identity(x) }}")


def save_in_hub_cache(cache):
    """Saves y = x + [1, 2, 3], with external data, as Hugging Face's cache does: links to files named by their hash."""
    model = parse("g (float[n, 3] x) => (float[n, 3] y) { y = Add(x, w) }")
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[3])
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="modèle.onnx_data")
    blobs, snapshot = cache / "blobs", cache / "snapshots/main/onnx"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    (blobs / "1f").write_bytes(model.SerializeToString())
    (blobs / "2e").write_bytes(np.float32([1, 2, 3]).tobytes())
    (snapshot / "modèle.onnx").symlink_to("../../../blobs/1f")
    (snapshot / "modèle.onnx_data").symlink_to("../../../blobs/2e")
    return snapshot / "modèle.onnx"


def save_with_data(path, weight=1):
    """Saves y = x + w + c + f, for x of [n, 256]. An initializer, a branch and a function each have a data file."""
    model = parse(
        """g (float[n, 256] x) => (float[n, 256] y) <bool yes = {1}> {
            c = If(yes) <then_branch = t () => (float[256] r) { r = Identity(inner) },
                         else_branch = e () => (float[256] r) { r = Identity(w) }>
            f = local.Weight()
            y = Sum(x, w, c, f)
        }
        <domain: "local", opset_import: ["": 21]> Weight() => (f) { f = Constant<value = float[1] {0}>() }"""
    )
    model.opset_import.add(domain="local", version=1)
    tensors = {
        "w": model.graph.initializer.add(),
        "inner": model.graph.node[0].attribute[0].g.initializer.add(),
        "constant": model.functions[0].node[0].attribute[0].t,
    }
    path.parent.mkdir(exist_ok=True)
    for name, tensor in tensors.items():
        store_beside(path, tensor, name, np.full(256, weight, np.float32))
    path.write_bytes(model.SerializeToString())
    return path


def store_beside(path, tensor, name, array):
    """Makes `tensor` refer to NAME.data, which it writes in the folder of `path`."""
    data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor.CopyFrom(onnx.TensorProto(name=name, data_type=data_type, dims=array.shape, data_location="EXTERNAL"))
    tensor.external_data.add(key="location", value=f"{name}.data")
    array.tofile(path.with_name(f"{name}.data"))


ARITHMETIC = parse(
    """g (float[n, 3] a, float[n, 3] b) => (float[n, 3] sum, float[n, 3] difference) {
        sum = Add(a, b)
        difference = Sub(a, b)
    }"""
)
LOOKUP = parse("g (float[4] table, int64[n] index) => (float[n] y) { y = Gather(table, index) }")


# Weights of one sign would make a long sum, which stays in fp32 unasked.
SIGNS = np.resize(np.float32([1, -1]), (16, 1, 1))
LOUD = np.full((1, 16, 5, 5), 255, np.float32) * SIGNS


def overflowing(graph="large = Conv(x, a) kept = Relu(large) y = Conv(kept, b)"):
    """For LOUD, `large` is beyond fp16, and y is 21150.72."""
    model = parse(f"g (float[1,16,5,5] x) => (float[1,16,1,1] y) {{ {graph} }}")
    for name, value in ("a", 4 * SIGNS), ("b", 1e-3):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((16, 16, 3, 3), value, np.float32), name))
    return model
