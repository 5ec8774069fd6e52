"""Models of one node, run by Camshaft and by an oracle."""

import numpy as np
import onnx
import onnx.reference
import onnxruntime
from onnx import helper, numpy_helper

import camshaft

MICROSOFT = "com.microsoft"
random = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return random.integers(low, high, shape).astype(dtype)


def i32(values):
    return np.array(values, np.int32)


def i64(values):
    return np.array(values, np.int64)


def f32(values):
    return np.array(values, np.float32)


class SingleNode:
    """`inputs` are arrays, or None where one is omitted. `outputs` is their number, or a flag for each."""

    def __init__(self, op_type, inputs, outputs=1, *, domain="", opset=None, **attributes):
        self.inputs = {f"in{i}": np.asarray(array) for i, array in enumerate(inputs) if array is not None}
        wanted = [True] * outputs if isinstance(outputs, int) else outputs
        self.node = helper.make_node(
            op_type,
            ["" if array is None else f"in{i}" for i, array in enumerate(inputs)],
            [f"out{i}" if is_wanted else "" for i, is_wanted in enumerate(wanted)],
            name="under_test",
            domain=domain,
            **attributes,
        )
        self.opsets = {"": 21, domain: opset or (1 if domain else 21)}

    def model(self, *, symbolic=False, weights=()):
        """With `symbolic`, extents are names. The inputs named in `weights` are initializers."""

        def declare(name, array):
            shape = [f"{name}_{axis}" for axis in range(array.ndim)] if symbolic else array.shape
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)

        graph = helper.make_graph(
            [self.node],
            "single_node",
            [declare(name, array) for name, array in self.inputs.items() if name not in weights],
            [onnx.ValueInfoProto(name=name) for name in self.node.output if name],
            [numpy_helper.from_array(self.inputs[name], name) for name in weights],
        )
        opsets = [helper.make_opsetid(*entry) for entry in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def run(self, device, *, symbolic=False, weights=()):
        engine = camshaft.build(self.model(symbolic=symbolic, weights=weights), device=device)
        engine = camshaft.load(engine.to_bytes(), device=device)
        return list(engine.run({name: x for name, x in self.inputs.items() if name not in weights}).values())

    def onnxruntime(self):
        return onnxruntime.InferenceSession(self.model().SerializeToString()).run(None, self.inputs)

    def onnx_reference(self):
        return onnx.reference.ReferenceEvaluator(self.model()).run(None, self.inputs)

    def check(self, device, expected=None, *, tolerance=1e-5):
        """Compares with onnxruntime, or `expected`: once with fixed shapes and weights, once with nothing known."""
        expected = self.onnxruntime() if expected is None else expected
        for got in (self.run(device, weights=list(self.inputs)[1:]), self.run(device, symbolic=True)):
            for output, want in zip(got, expected, strict=True):
                assert (output.dtype, output.shape) == (want.dtype, want.shape)
                if want.dtype.kind == "f" and tolerance:
                    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
                    np.testing.assert_allclose(output, want, rtol=tolerance, atol=tolerance * scale)
                else:
                    np.testing.assert_array_equal(output, want)
