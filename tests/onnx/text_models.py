"""Models written in ONNX's text syntax, and their comparison with onnxruntime."""

import numpy as np
import onnx
import onnxruntime

import camshaft
from camshaft import _core


def parse(graph, opset=18, functions=""):
    """`graph` is "(inputs) => (outputs) <initializers> { nodes }"."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> g {graph} {functions}')


def random_inputs(model, sizes, given=None):
    """Values for the inputs that are not `given`, with named extents from `sizes`."""
    random = np.random.default_rng(0)
    inputs = {}
    for declared in model.graph.input:
        tensor = declared.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
        if given and declared.name in given:
            value = given[declared.name]
            inputs[declared.name] = value if dtype is None else np.asarray(value, dtype)
            continue
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
        values = random.standard_normal(shape) if dtype.kind == "f" else random.integers(0, 3, shape)
        inputs[declared.name] = np.asarray(values, dtype)
    return inputs


def assert_same(got, want):
    if isinstance(want, list):
        assert isinstance(got, list)
        for got_element, want_element in zip(got, want, strict=True):
            assert_same(got_element, want_element)
    elif want is None:
        assert got is None
    elif np.asarray(want).dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def run_interpreter(model, inputs):
    return list(_core.interpret(model, inputs).values())


def assert_matches_onnxruntime(model, device, *runs):
    """Each run names extents, and may give inputs too. One saved engine serves them all, as does the interpreter."""
    _core.verify(model, optimize=False)
    engine = camshaft.load(camshaft.build(model, device=device, effort=0).to_bytes(), device=device)
    for run in runs or [{}]:
        inputs = random_inputs(model, run, run)
        want = run_onnxruntime(model, inputs)
        assert_same(run_interpreter(model, inputs), want)
        assert_same(list(engine.run(inputs).values()), want)
