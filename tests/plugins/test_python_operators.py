from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import camshaft
from camshaft import TensorType


def build(body, device="cpu", outputs="y", **options):
    header = '<ir_version: 10, opset_import: ["": 21, "python": 1]>'
    model = onnx.parser.parse_model(f"{header} g (float[n, 4] x) => ({outputs}) {{ {body} }}")
    return camshaft.build(model, device=device, **options)


def rows(count):
    return np.arange(count * 4, dtype=np.float32).reshape(count, 4)


def test_shapes_attributes_and_omitted_inputs(device):
    def infer(x, omitted, offset, *, step, **_):
        assert (omitted, x.dtype, x.shape[1], offset.shape) == (None, np.float32, 4, ())
        return TensorType(x.dtype, [(x.shape[0] + step - 1) // step, 4]), TensorType(np.int64, [])

    def run(x, omitted, offset, *, step, gains, label):
        return x[::step] * gains + offset, np.int64(len(label))

    camshaft.register_operator("python", "EveryOther", infer=infer, run=run)
    body = """
        one = Constant<value_float = 1.0>()
        negated = Neg(x)
        some, length = python.EveryOther<step = 2, gains = [1.0, 2.0, 3.0, 4.0], label = "three">(negated, "", one)
        y = Abs(some)
    """
    engine = camshaft.load(build(body, device, "y, length").to_bytes(), device=device)
    for count in (1, 6, 7, 0):
        outputs = engine.run({"x": rows(count)})
        np.testing.assert_array_equal(outputs["y"], abs(1 - rows(count)[::2] * np.float32([1, 2, 3, 4])), strict=True)
        assert outputs["length"] == 5


def test_an_operator_keeps_its_types_in_a_half_precision_engine(device):
    seen = []
    camshaft.register_operator("python", "Watch", infer=lambda x: x, run=lambda x: seen.append(x.dtype) or x)
    body = "w = Constant<value = float[4, 1] {1, 1, 1, 1}>()  s = MatMul(x, w)  t = python.Watch(s)  y = Relu(t)"
    assert build(body, device, precision="fp16").run({"x": rows(2)})["y"].tolist() == [[6], [22]]
    assert seen == [np.float32]


def test_threads_share_an_operator_that_changes_its_input():
    camshaft.register_operator("python", "Double", infer=lambda x: x, run=lambda x: np.multiply(x, 2, out=x))
    engine = build("twice = python.Double(x)  y = Add(twice, x)")
    with ThreadPoolExecutor(4) as pool:
        for count, outputs in enumerate(pool.map(lambda count: engine.run({"x": rows(count)}), range(40))):
            np.testing.assert_array_equal(outputs["y"], rows(count) * 3)


def test_an_operator_runs_in_each_trip_of_a_loop(device):
    camshaft.register_operator("python", "Next", infer=lambda x: x, run=lambda x: x + 1)
    body = """
        trips = Constant<value_int = 50>()
        y = Loop<body = b (i, go, before) => (go, after) { after = python.Next(before) }>(trips, "", x)
    """
    np.testing.assert_array_equal(build(body, device).run({"x": rows(2)})["y"], rows(2) + 50)


@pytest.mark.parametrize(
    ("infer", "run", "message"),
    [
        (lambda x: x, lambda x: 1 / 0, r"ZeroDivisionError.*test_python_operators.py"),
        (lambda x: x, lambda x: x[:1], r"run returned float32\[1, 4\], but infer promised float32\[2, 4\]"),
        (lambda x: x if x.shape[0] == 2 else None, None, "the extent n is not known until the run"),
        (lambda x: TensorType(np.complex64, []), None, "complex64, which ONNX lacks"),
        (lambda x: TensorType(x.dtype, [x.shape[0] - 3]), None, "negative extent"),
        (lambda x: [], None, "the node has 1 outputs, but the operator gives 0"),
    ],
)
def test_a_fault_names_the_node(infer, run, message):
    camshaft.register_operator("python", "Faulty", infer=infer, run=run)
    with pytest.raises(camshaft.Error, match=f'node "mine".*{message}'):
        build("[mine] y = python.Faulty(x)").run({"x": rows(2)})
