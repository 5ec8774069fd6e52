"""camshaft.compat.tensorrt call by call, on the CPU, where addresses are NumPy's."""

import json
import re

import numpy as np
import onnx
import pytest

import camshaft
import camshaft.compat.tensorrt as trt
from small_models import ARITHMETIC, LOOKUP, LOUD, overflowing, parse

A = np.arange(15, dtype=np.float32).reshape(5, 3)


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.text = ""

    def log(self, severity, msg):
        self.text += f"{severity.name}: {msg}\n"


class Setup:
    def __init__(self, model):
        self.logger = Recorder()
        self.builder = trt.Builder(self.logger)
        self.config = self.builder.create_builder_config()
        self.network = self.builder.create_network()
        self.parser = trt.OnnxParser(self.network, self.logger)
        self.parsed = self.parser.parse(model.SerializeToString())

    def add_profile(self, *batches):
        profile = self.builder.create_optimization_profile()
        for name in "ab":
            profile.set_shape(name, *[(batch, 3) for batch in batches])
        return self.config.add_optimization_profile(profile)

    def engine(self):
        serialized = self.builder.build_serialized_network(self.network, self.config)
        return trt.Runtime(self.logger).deserialize_cuda_engine(memoryview(serialized))


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(trt._native, "current_device", lambda: "cpu")


def addresses(*arrays):
    return [array.ctypes.data for array in arrays]


def with_shapes(engine, shape):
    context = engine.create_execution_context()
    assert context.set_binding_shape(0, shape)
    assert context.set_input_shape("b", shape)
    return context


def test_a_dynamic_model_needs_no_profile():
    engine = Setup(ARITHMETIC).engine()
    assert (list(engine), engine.get_binding_shape("sum")) == (["a", "b", "sum", "difference"], (-1, 3))
    context = with_shapes(engine, (5, 3))
    assert context.get_binding_shape(2) == (5, 3)
    total, difference = np.zeros_like(A), np.zeros_like(A)
    assert context.execute_v2(addresses(A, A, total, difference))
    np.testing.assert_array_equal(total, 2 * A)


def test_every_row_is_computed_and_too_large_a_batch_raises():
    context = with_shapes(Setup(ARITHMETIC).engine(), (5, 3))
    total, difference = np.zeros_like(A), np.zeros_like(A)
    assert context.execute(batch_size=1, bindings=addresses(A, A, total, difference))
    np.testing.assert_array_equal(total, 2 * A)
    with pytest.raises(camshaft.Error, match=r"batch_size is 6.*batch of 5"):
        context.execute_async(batch_size=6, bindings=addresses(A, A, total, difference), stream_handle=0)


def test_profiles_survive_and_bound_the_shapes():
    setup = Setup(ARITHMETIC)
    assert [setup.add_profile(1, 2, 2), setup.add_profile(3, 4, 8)] == [0, 1]
    with pytest.raises(RuntimeError, match="inconsistent"):
        setup.add_profile(4, 2, 8)
    engine = setup.engine()
    assert engine.get_profile_shape(1, "a") == engine.get_tensor_profile_shape("a", 1) == [(3, 3), (4, 3), (8, 3)]
    assert (engine.num_bindings, engine.get_binding_index("b [profile 1]"), engine["c"]) == (8, 5, -1)

    context = with_shapes(engine, (2, 3))
    assert not context.set_input_shape("a", (5, 3))
    assert "expected (1, 3) to (2, 3)" in setup.logger.text
    assert context.infer_shapes() == ["a"]
    assert not context.execute_async_v3(0)

    context.set_optimization_profile_async(1, 0)
    assert context.set_binding_shape(4, (5, 3)) and context.set_binding_shape(5, (5, 3))
    assert context.get_max_output_size("sum") == 8 * 3 * 4
    total, difference = np.zeros_like(A), np.zeros_like(A)
    assert context.execute_v2([0] * 4 + addresses(A, A, total, difference))
    np.testing.assert_array_equal(total, 2 * A)


@pytest.mark.parametrize(("missing", "message"), [(0, '"a" has a null address'), (2, '"sum" has no address')])
def test_a_missing_address_gives_false(missing, message):
    setup = Setup(ARITHMETIC)
    outputs = [np.zeros_like(A), np.zeros_like(A)]
    bindings = addresses(A, A, *outputs)
    bindings[missing] = 0
    assert not with_shapes(setup.engine(), (5, 3)).execute_v2(bindings)
    assert message in setup.logger.text


def test_an_allocator_receives_a_data_dependent_output():
    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, name, memory, size, alignment):
            self.buffer = np.zeros(size, np.uint8)
            return self.buffer.ctypes.data

        def notify_shape(self, name, shape):
            self.result = self.buffer.view(np.int64).reshape(shape)

    engine = Setup(parse("g (float[4] x) => (int64[1, n] y) { y = NonZero(x) }")).engine()
    context, allocator, x = engine.create_execution_context(), Allocator(), np.float32([0, 5, 0, 7])
    assert context.get_tensor_shape("y") == (1, -1)
    context.set_tensor_address("x", x.ctypes.data)
    context.set_output_allocator("y", allocator)
    assert context.execute_async_v3(0)
    assert allocator.result.tolist() == [[1, 3]]


def test_a_shape_input_takes_values():
    engine = Setup(parse("g (float[1] x, int64[1] shape) => (float[n] y) { y = Expand(x, shape) }")).engine()
    assert [engine.is_shape_inference_io(name) for name in engine] == [False, True, False]
    context, x, y = engine.create_execution_context(), np.float32([7]), np.zeros(4, np.float32)
    assert context.set_shape_input(1, [3])
    assert context.execute_v2([x.ctypes.data, 0, y.ctypes.data])
    assert (y.tolist(), context.get_binding_shape(2)) == ([7, 7, 7, 0], (3,))


def test_the_old_builder_calls_bind_int64_as_int32():
    setup = Setup(LOOKUP)
    setup.network.get_input(1).shape = [2]
    assert setup.engine().get_tensor_dtype("index") == trt.int64
    engine = setup.builder.build_engine(setup.network, setup.config)
    assert engine.get_binding_dtype("index") == trt.int32
    table, index, y = np.float32([1, 2, 3, 4]), np.int32([3, 1]), np.zeros(2, np.float32)
    assert engine.create_execution_context().execute_v2(addresses(table, index, y))
    assert y.tolist() == [4, 2]


def test_inputs_and_outputs_can_be_changed():
    setup = Setup(parse("g (float[1, 3] x) => (float[1, 3] y) { hidden = Neg(x) y = Relu(hidden) }"))
    network = setup.network
    x, y = network.get_input(0), network.get_output(0)
    x.name, x.shape, x.dtype = "image", (5, 3), trt.float16
    y.dtype = trt.float16
    network.unmark_output(y)
    network.mark_output(network.get_layer(0).get_output(0))
    network.mark_output(network[network.num_layers - 1].get_output(0))
    engine = setup.engine().camshaft_engine
    outputs = engine.run({"image": (A - 7).astype(np.float16)})
    assert list(outputs) == ["hidden", "y"]
    np.testing.assert_array_equal(outputs["hidden"], 7 - A, strict=True)
    np.testing.assert_array_equal(outputs["y"], np.maximum(7 - A, 0).astype(np.float16), strict=True)


@pytest.mark.parametrize(
    ("flags", "precision", "warning"),
    [([], "tf32", ""), (["FP16"], "fp16", ""), (["BF16"], "bf16", ""), (["FP8"], "tf32", "WARNING: FP8 has no effect")],
)
def test_precision_flags(flags, precision, warning):
    setup = Setup(ARITHMETIC)
    for flag in flags:
        setup.config.set_flag(trt.BuilderFlag[flag])
    assert setup.engine().camshaft_engine.precision == precision
    assert warning in setup.logger.text
    assert ("WARNING" in setup.logger.text) == bool(warning)


def test_parse_errors_carry_the_diagnostics():
    model = parse("g (float[2] x) => (float[2] y) { y = Unheard(x) }")
    model.graph.node[0].name = "mystery"
    setup = Setup(model)
    assert (setup.parsed, setup.parser.num_errors) == (False, 1)
    assert "with name: mystery and operator: Unheard (parse): UNSUPPORTED_NODE" in str(setup.parser.get_error(0))
    assert "remedy" in setup.parser.get_error(0).desc()
    assert (setup.parser.supports_operator("Conv"), setup.parser.supports_operator("Unheard")) == (True, False)
    assert setup.builder.build_cuda_engine(setup.network) is None
    assert not setup.parser.parse_from_file("absent.onnx")


def test_external_data_is_found_beside_the_model(tmp_path):
    model = parse("g (float[5, 3] x) => (float[5, 3] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(A, "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    setup = Setup(ARITHMETIC)
    assert setup.parser.parse_from_file(str(tmp_path / "model.onnx"))
    np.testing.assert_array_equal(setup.engine().camshaft_engine.run([A])["y"], A * A)


def test_what_is_out_of_scope_says_so():
    setup = Setup(ARITHMETIC)
    assert not hasattr(setup.network, "add_if_conditional")
    assert trt.Runtime(setup.logger).deserialize_cuda_engine(b"ftrt" + bytes(100)) is None
    assert "is a TensorRT engine" in setup.logger.text


def test_a_refitter_changes_the_engine_under_its_contexts():
    def shifted(w):
        return parse("g (float[3] x) => (float[3] y) { y = Add(x, w) }", w=w)

    setup = Setup(shifted(A[0]))
    setup.config.set_flag(trt.BuilderFlag.REFIT)
    engine, y = setup.engine(), np.empty(3, np.float32)
    context, refitter = engine.create_execution_context(), trt.Refitter(engine, setup.logger)
    assert refitter.get_all_weights() == ["w"]
    assert not refitter.set_named_weights("w", A)
    assert refitter.set_named_weights("w", trt.Weights(trt.float32, A[2].ctypes.data, 3))
    assert refitter.refit_cuda_engine()
    assert context.execute_v2(addresses(A[1], y))
    assert y.tolist() == (A[1] + A[2]).tolist()
    assert trt.OnnxParserRefitter(refitter, setup.logger).refit_from_bytes(shifted(A[3]).SerializeToString())
    assert context.execute_v2(addresses(A[1], y))
    assert y.tolist() == (A[1] + A[3]).tolist()


CHAIN = "large = Conv(x, a) kept = Relu(large) {} = Conv(kept, b)"
BRANCH = f"g () => (float[1,16,1,1] z) {{ {CHAIN.format('z')} }}"
IN_A_BRANCH = f"""top = ReduceMax<keepdims=0>(x) is_lit = Cast<to=9>(top)
    y = If(is_lit) <then_branch={BRANCH}, else_branch={BRANCH}>"""


def in_a_function():
    model = overflowing("y = local.Chain(x, a, b)")
    text = f'<domain: "local", opset_import: ["": 17]> Chain (x, a, b) => (z) {{ {CHAIN.format("z")} }}'
    model.functions.append(onnx.parser.parse_function(text))
    model.opset_import.append(onnx.helper.make_opsetid("local", 1))
    return model


def overflow_result(setup):
    y = np.zeros((1, 16, 1, 1), np.float32)
    setup.config.set_flag(trt.BuilderFlag.FP16)
    assert setup.engine().create_execution_context().execute_v2(addresses(LOUD, y))
    return y


@pytest.mark.parametrize("dtype", [trt.float32, trt.bfloat16])
@pytest.mark.parametrize(
    "model",
    [overflowing(), overflowing("unused = Shape(x) " + CHAIN.format("y")), overflowing(IN_A_BRANCH), in_a_function()],
    ids=["plain", "with_a_folded_layer", "in_a_branch", "in_a_function"],
)
def test_pinned_layers_do_not_overflow(model, dtype):
    setup = Setup(model)
    setup.network.get_output(0).name = "renamed"
    assert np.isinf(overflow_result(setup)).all()
    for layer in setup.network:
        layer.precision = dtype
    np.testing.assert_allclose(overflow_result(setup), 21150.72, rtol=1e-4)


def test_an_output_type_pins_its_layer_until_it_is_reset():
    setup = Setup(overflowing())
    for layer in setup.network:
        layer.precision = trt.float16
        layer.set_output_type(0, trt.float32)
    np.testing.assert_allclose(overflow_result(setup), 21150.72, rtol=1e-4)
    for layer in setup.network:
        layer.reset_output_type(0)
    assert np.isinf(overflow_result(setup)).all()


def test_hints_read_back():
    setup = Setup(ARITHMETIC)
    assert (setup.config.DLA_core, setup.config.default_device_type) == (-1, trt.DeviceType.GPU)
    setup.config.set_preview_feature(trt.PreviewFeature.FASTER_DYNAMIC_SHAPES_0805, True)
    assert setup.config.get_preview_feature(trt.PreviewFeature.FASTER_DYNAMIC_SHAPES_0805)
    assert setup.engine().get_tensor_name(0) == "a"


def test_channels_last_formats_are_honoured_and_others_refused():
    setup = Setup(parse("g (float[1, 3, 1, 5] x) => (float[1, 3, 1, 5] y) { y = Neg(x) }"))
    setup.network.get_input(0).allowed_formats = 1 << trt.TensorFormat.HWC
    engine, y = setup.engine(), np.zeros((3, 5), np.float32)
    context = engine.create_execution_context()
    assert (engine.get_tensor_format("x"), engine.get_tensor_shape("x")) == (trt.TensorFormat.HWC, (1, 3, 1, 5))
    assert (context.get_tensor_strides("x"), context.get_tensor_strides("y")) == ((15, 1, 15, 3), (15, 5, 5, 1))
    assert context.execute_v2(addresses(A, y))
    np.testing.assert_array_equal(y, -A.T)
    setup.network.get_output(0).allowed_formats = 1 << trt.TensorFormat.CHW32
    assert setup.builder.build_serialized_network(setup.network, setup.config) is None
    assert 'none of the formats that "y" allows' in setup.logger.text


def test_a_renamed_tensor_is_still_captured_by_a_branch():
    branch = "g () => (float[5, 3] z) { z = Neg(x) }"
    setup = Setup(
        parse(
            f"g (float[5, 3] x, bool c) => (float[5, 3] y) {{ y = If(c) <then_branch={branch}, else_branch={branch}> }}"
        )
    )
    setup.network.get_input(0).name = "image"
    np.testing.assert_array_equal(setup.engine().camshaft_engine.run({"image": A, "c": np.array(True)})["y"], -A)


def test_the_monitor_inspector_and_profiler_name_the_work(capsys):
    class Monitor(trt.IProgressMonitor):
        def phase_start(self, phase_name, parent_phase, num_steps):
            started.append(phase_name)

        def phase_finish(self, phase_name):
            finished.append(phase_name)

    started, finished, setup = [], [], Setup(parse("g (float[5, 3] x) => (float[5, 3] y) { y = Neg(x) }"))
    setup.config.progress_monitor = Monitor()
    setup.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    engine, y = setup.engine(), np.zeros_like(A)
    assert started == finished and "optimizing" in started
    layer = json.loads(engine.create_engine_inspector().get_layer_information(0, trt.LayerInformationFormat.JSON))
    assert (layer["Name"], layer["LayerType"]) == ("y", "neg")
    context = engine.create_execution_context()
    context.profiler = trt.Profiler()
    assert context.execute_v2(addresses(A, y))
    assert re.fullmatch(r"y: \S+ms\n", capsys.readouterr().out)
