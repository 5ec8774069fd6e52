"""Networks built layer by layer, against NumPy or an ONNX model that onnxruntime runs."""

import numpy as np
import onnxruntime
import pytest

import camshaft
import camshaft.compat.tensorrt as trt
from compat.test_tensorrt_api import Recorder
from small_models import parse

RANDOM = np.random.default_rng(0)
IMAGE = np.random.default_rng(1).standard_normal((2, 4, 5, 6), np.float32)
KERNEL = np.random.default_rng(2).standard_normal((4, 2, 3, 3), np.float32)
CHANNELS = np.float32([0.5, 1, 2, 3])
Op = trt.ElementWiseOperation


@pytest.fixture(autouse=True)
def on_the_device(device, monkeypatch):
    monkeypatch.setattr(trt._native, "current_device", lambda: device)


class Layers:
    """Calls such as `add.shuffle(x, reshape_dims=...)` add a layer, set its attributes, and give its output."""

    def __init__(self):
        self.logger = Recorder()
        self.builder = trt.Builder(self.logger)
        self.network = self.builder.create_network()
        self.config = self.builder.create_builder_config()
        self.config.clear_flag(trt.BuilderFlag.TF32)
        self.config.builder_optimization_level = 0

    def __getattr__(self, kind):
        def add(*arguments, more_inputs=(), output=0, **attributes):
            layer = getattr(self.network, f"add_{kind}")(*arguments)
            for name, value in attributes.items():
                setattr(layer, name, value)
            for position, tensor in dict(more_inputs).items():
                layer.set_input(position, tensor)
            return layer.get_output(output)

        return add

    def array(self, values):
        values = np.asarray(values)
        return self.constant(values.shape, values)

    def input(self, shape, name="x"):
        return self.network.add_input(name, trt.float32, shape)

    def engine(self, *outputs):
        for output in outputs:
            self.network.mark_output(output)
        serialized = self.builder.build_serialized_network(self.network, self.config)
        assert serialized, self.logger.text
        return trt.Runtime(self.logger).deserialize_cuda_engine(serialized)

    def run(self, output, *inputs):
        (result,) = self.engine(output).camshaft_engine.run(list(inputs)).values()
        return result


def by_onnx(nodes, x=IMAGE, **weights):
    model = parse(f"g (float{list(x.shape)} x) => (float[] y) {{ {nodes} }}", **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def padded(mode, **options):
    return np.pad(IMAGE, [(0, 0), (0, 0), (2, 1), (0, 3)], mode, **options)


def sliced_beyond(add, x, mode, **options):
    return add.slice(x, (0, 0, -2, 0), (2, 4, 8, 9), (1, 1, 1, 1), mode=trt.SampleMode[mode], **options)


PER_CHANNEL = CHANNELS.reshape(1, 4, 1, 1)
ROWS = np.int32([[4, 0], [1, 1]])
CASES = {
    "convolution": (
        lambda add, x: add.convolution_nd(
            x, 4, (3, 3), KERNEL, CHANNELS, num_groups=2, stride_nd=(2, 1), pre_padding=(1, 2), dilation_nd=(1, 2)
        ),
        lambda: by_onnx(
            "y = Conv<group=2, strides=[2,1], pads=[1,2,0,0], dilations=[1,2]>(x,w,b)", w=KERNEL, b=CHANNELS
        ),
    ),
    "convolution_rounding_up": (
        lambda add, x: add.convolution_nd(
            x, 4, (3, 3), KERNEL, num_groups=2, stride_nd=(2, 2), padding_mode=trt.PaddingMode.EXPLICIT_ROUND_UP
        ),
        lambda: by_onnx("y = Conv<group=2, strides=[2,2], pads=[0,0,0,1]>(x, w)", w=KERNEL),
    ),
    "deconvolution": (
        lambda add, x: add.deconvolution_nd(
            x, 2, (3, 3), KERNEL, stride_nd=(2, 2), pre_padding=(1, 1), post_padding=(1, -1)
        ),
        lambda: by_onnx("y = ConvTranspose<strides=[2,2], pads=[1,1,1,0], output_padding=[0,1]>(x, w)", w=KERNEL),
    ),
    "average_pool": (
        lambda add, x: add.pooling_nd(x, trt.PoolingType.AVERAGE, (3, 3), padding_nd=(1, 1), stride_nd=(2, 2)),
        lambda: by_onnx("y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(x)"),
    ),
    "blended_pool": (
        lambda add, x: add.pooling_nd(x, trt.PoolingType.MAX_AVERAGE_BLEND, (5, 6), blend_factor=0.25),
        lambda: 0.75 * IMAGE.max((2, 3), keepdims=True) + 0.25 * IMAGE.mean((2, 3), keepdims=True),
    ),
    "lrn": (lambda add, x: add.lrn(x, 3, 0.5, 0.75, 2), lambda: by_onnx("y = LRN<size=3, alpha=0.5, bias=2.0>(x)")),
    "padding": (lambda add, x: add.padding_nd(x, (2, 0), (1, 3)), lambda: padded("constant")),
    "resize_by_a_fraction": (
        lambda add, x: add.resize(x, scales=(1, 1, 1.5, 2)),
        lambda: IMAGE[:, :, np.arange(7) * 5 // 7].repeat(2, 3),
    ),
    "resize_to_a_shape": (
        lambda add, x: add.resize(x, shape=(2, 4, 9, 4), resize_mode=trt.ResizeMode.LINEAR, align_corners=True),
        lambda: by_onnx(
            'y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x,,,s)', s=np.int64([2, 4, 9, 4])
        ),
    ),
    "grid_sample": (
        lambda add, x: add.grid_sample(x, add.array(IMAGE[..., :2])),
        lambda: by_onnx("y = GridSample(x, g)", g=IMAGE[..., :2]),
    ),
    "scale": (
        lambda add, x: add.scale(x, trt.ScaleMode.CHANNEL, CHANNELS, -CHANNELS, np.float32([2] * 4)),
        lambda: (IMAGE * -PER_CHANNEL + PER_CHANNEL) ** 2,
    ),
    "scaled_tanh": (
        lambda add, x: add.activation(x, trt.ActivationType.SCALED_TANH, alpha=2, beta=0.5),
        lambda: 2 * np.tanh(IMAGE / 2),
    ),
    "clip": (
        lambda add, x: add.activation(x, trt.ActivationType.CLIP, alpha=-1, beta=0.5),
        lambda: IMAGE.clip(-1, 0.5),
    ),
    "parametric_relu": (
        lambda add, x: add.parametric_relu(x, add.array(PER_CHANNEL)),
        lambda: np.where(IMAGE < 0, IMAGE * PER_CHANNEL, IMAGE),
    ),
    "select": (
        lambda add, x: add.select(
            add.elementwise(x, add.array(PER_CHANNEL), Op.LESS), add.unary(x, trt.UnaryOperation.SIN), x
        ),
        lambda: np.where(IMAGE < PER_CHANNEL, np.sin(IMAGE), IMAGE),
    ),
    "integer_floor_division": (
        lambda add, x: add.elementwise(add.cast(x, trt.int32), add.array(np.int32([[[[2]]]])), Op.FLOOR_DIV),
        lambda: IMAGE.astype(np.int32) // 2,
    ),
    "identity_as_a_cast": (
        lambda add, x: (layer := add.network.add_identity(x)).set_output_type(0, trt.int32) or layer.get_output(0),
        lambda: IMAGE.astype(np.int32),
    ),
    "softmax_over_channels": (
        lambda add, x: add.softmax(x),
        lambda: np.exp(IMAGE) / np.exp(IMAGE).sum(1, keepdims=True),
    ),
    "reduce": (lambda add, x: add.reduce(x, trt.ReduceOperation.AVG, 0b1010, False), lambda: IMAGE.mean((1, 3))),
    "cumulative": (
        lambda add, x: add.cumulative(x, add.array(np.int32(2)), trt.CumulativeOperation.SUM, False, False),
        lambda: IMAGE.cumsum(2),
    ),
    "normalization_over_channels": (
        lambda add, x: add.normalization(x, add.array(PER_CHANNEL), add.array(-PER_CHANNEL), 0b10),
        lambda: standardized(IMAGE, 1) * PER_CHANNEL - PER_CHANNEL,
    ),
    "group_normalization": (
        lambda add, x: add.normalization(x, *[add.array(PER_CHANNEL[:, :2])] * 2, 0b1100, num_groups=2),
        lambda: ((standardized(IMAGE.reshape(2, 2, -1), 2) + 1) * CHANNELS[:2, None]).reshape(IMAGE.shape),
    ),
    "matrix_by_vector": (
        lambda add, x: add.matrix_multiply(
            x, trt.MatrixOperation.TRANSPOSE, add.array(IMAGE[:1, :1, :, 0]), trt.MatrixOperation.VECTOR
        ),
        lambda: IMAGE.swapaxes(2, 3) @ IMAGE[0, 0, :, 0],
    ),
    "fully_connected": (
        lambda add, x: add.fully_connected(x, 2, IMAGE, CHANNELS[:2]),
        lambda: (IMAGE.reshape(2, -1) @ IMAGE.reshape(2, -1).T + CHANNELS[:2]).reshape(2, 2, 1, 1),
    ),
    "einsum": (lambda add, x: add.einsum([x, x], "abcd,abed->ace"), lambda: np.einsum("abcd,abed->ace", IMAGE, IMAGE)),
    "quantize_and_back": (
        lambda add, x: add.dequantize(add.quantize(x, scale := add.array(CHANNELS / 8), axis=1), scale, axis=1),
        lambda: np.round(IMAGE / (PER_CHANNEL / 8)) * (PER_CHANNEL / 8),
    ),
    "shuffle": (
        lambda add, x: add.shuffle(
            x, first_transpose=(0, 2, 3, 1), reshape_dims=(0, -1, 2), second_transpose=(0, 2, 1)
        ),
        lambda: IMAGE.transpose(0, 2, 3, 1).reshape(2, -1, 2).transpose(0, 2, 1),
    ),
    "shuffle_by_a_shape": (
        lambda add, x: add.shuffle(
            x, more_inputs={1: add.concatenation([add.slice(add.shape(x), [0], [1], [1]), add.array(np.int32([-1]))])}
        ),
        lambda: IMAGE.reshape(2, -1),
    ),
    "concatenation_of_channels": (lambda add, x: add.concatenation([x, x]), lambda: np.concatenate([IMAGE] * 2, 1)),
    "squeezing": (
        lambda add, x: add.squeeze(add.unsqueeze(x, add.array(np.int32([0, 2]))), add.array(np.int32([0]))),
        lambda: IMAGE[:, None],
    ),
    "slice": (
        lambda add, x: add.slice(x, (1, 3, 0, 1), (1, 4, 2, 3), (1, -1, 0, 2)),
        lambda: IMAGE[1:, ::-1, [0, 0], 1::2],
    ),
    "slice_wrapping": (lambda add, x: sliced_beyond(add, x, "WRAP"), lambda: padded("wrap")),
    "slice_clamping": (lambda add, x: sliced_beyond(add, x, "CLAMP"), lambda: padded("edge")),
    "slice_reflecting": (lambda add, x: sliced_beyond(add, x, "REFLECT"), lambda: padded("reflect")),
    "slice_filling": (
        lambda add, x: sliced_beyond(add, x, "FILL", more_inputs={4: add.array(np.float32(7))}),
        lambda: padded("constant", constant_values=7),
    ),
    "linspace": (
        lambda add, x: add.fill(
            (2, 3), trt.FillOperation.LINSPACE, more_inputs={1: add.array(np.int32(5)), 2: add.array(np.int32([10, 1]))}
        ),
        lambda: np.int32([[5, 6, 7], [15, 16, 17]]),
    ),
    "gather": (lambda add, x: add.gather(x, add.array(ROWS), 2), lambda: IMAGE[:, :, ROWS]),
    "gather_for_each_row": (
        lambda add, x: add.gather(x, add.array(ROWS), 3, num_elementwise_dims=1),
        lambda: np.stack([IMAGE[i][:, :, ROWS[i]] for i in range(2)]),
    ),
    "scatter": (
        lambda add, x: add.scatter(x, add.array(np.int32([[1]])), add.array(IMAGE[:1]), trt.ScatterMode.ND),
        lambda: IMAGE[[0, 0]],
    ),
    "top_k_positions": (
        lambda add, x: add.topk(x, trt.TopKOperation.MIN, 2, 0b100, output=1),
        lambda: IMAGE.argsort(2)[:, :, :2].astype(np.int32),
    ),
    "one_hot": (
        lambda add, x: add.one_hot(add.array(ROWS), add.array(np.float32([0, 1])), add.array(np.int32(5)), -1),
        lambda: np.eye(5, dtype=np.float32)[ROWS],
    ),
    "reverse_sequence": (
        lambda add, x: add.reverse_sequence(x, add.array(np.int32([4] * 6)), batch_axis=3, sequence_axis=1),
        lambda: IMAGE[:, ::-1],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_layer_knows_its_type_and_computes_it(name):
    add, (build, reference) = Layers(), CASES[name]
    y, expected = build(add, add.input(IMAGE.shape)), reference()
    assert (y.shape, trt.nptype(y.dtype)) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(add.run(y, IMAGE), expected, rtol=1e-4, atol=1e-5)


def test_shapes_follow_changes_to_earlier_layers():
    add = Layers()
    x = add.input((-1, 4, 5, 6))
    pool = add.network.add_pooling_nd(x, trt.PoolingType.MAX, (2, 2))
    y = add.shuffle(pool.get_output(0), reshape_dims=(0, -1))
    assert y.shape == (-1, 80)
    pool.stride_nd = 2, 2
    assert y.shape == (-1, 24)
    x.shape = 3, 4, 2, 2
    assert y.shape == (3, 4)
    with pytest.raises(AttributeError, match="IPoolingLayer has no strides"):
        pool.strides = 2, 2
    assert [layer.type for layer in add.network] == [trt.LayerType.POOLING, trt.LayerType.SHUFFLE]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda add, x: add.convolution_nd(x, 5, (3, 3), KERNEL, name="wrong"),
            r"wrong.*kernel has 72 values.*needs 180",
        ),
        (lambda add, x: add.slice(x, (0, 0, 0, 1), IMAGE.shape, (1, 1, 1, 1)), "reads beyond axis 3"),
        (lambda add, x: add.elementwise(x, add.array(CHANNELS), Op.SUM), "differ in rank"),
        (lambda add, x: add.shuffle(x, reshape_dims=(7, -1), name="flat"), "flat"),
        (
            lambda add, x: (
                (layer := add.network.add_identity(x)).set_input(0, layer.get_output(0)) or layer.get_output(0)
            ),
            "own output",
        ),
    ],
)
def test_a_wrong_layer_is_named_by_its_shape_and_by_the_build(build, message):
    add = Layers()
    y = build(add, add.input(IMAGE.shape))
    with pytest.raises(camshaft.Error, match=message) as raised:
        list(y.shape)
    add.network.mark_output(y)
    assert add.builder.build_serialized_network(add.network, add.config) is None
    assert raised.value.diagnostics[0].cause in add.logger.text


def test_a_counted_loop_stacks_and_carries():
    add = Layers()
    x, loop = add.input((-1, 3)), add.network.add_loop()
    loop.add_trip_limit(add.gather(add.shape(x), add.array(np.int32(0)), 0), trt.TripLimit.COUNT)
    total = loop.add_recurrence(add.array(np.zeros(3, np.float32)))
    following = add.elementwise(total.get_output(0), loop.add_iterator(x, reverse=True).get_output(0), Op.SUM)
    total.set_input(1, following)
    last = loop.add_loop_output(total.get_output(0), trt.LoopOutput.LAST_VALUE).get_output(0)
    each = loop.add_loop_output(following, trt.LoopOutput.REVERSE, axis=1).get_output(0)
    assert (last.shape, each.shape) == ((3,), (3, -1))
    rows = IMAGE[0, 0, :, :3].copy()
    got_last, got_each = add.engine(last, each).camshaft_engine.run([rows]).values()
    np.testing.assert_allclose(got_last, rows.sum(0), rtol=1e-5)
    np.testing.assert_allclose(got_each, rows[::-1].cumsum(0)[::-1].T, rtol=1e-5)


def test_a_while_loop_tests_before_each_trip():
    add = Layers()
    loop = add.network.add_loop()
    value = loop.add_recurrence(add.input(()))
    current = value.get_output(0)
    value.set_input(1, add.elementwise(current, current, Op.SUM))
    loop.add_trip_limit(add.elementwise(current, add.array(np.float32(20)), Op.LESS), trt.TripLimit.WHILE)
    engine = add.engine(loop.add_loop_output(current, trt.LoopOutput.LAST_VALUE).get_output(0)).camshaft_engine
    assert [float(*engine.run([np.array(start, np.float32)]).values()) for start in (3, 50)] == [24, 50]


def test_a_bidirectional_lstm():
    add, x = Layers(), IMAGE[0]
    weights, recurrent, bias = (
        RANDOM.standard_normal(shape, np.float32) for shape in [(2, 4, 3, 6), (2, 4, 3, 3), (2, 2, 4, 3)]
    )
    layer = add.network.add_rnn_v2(add.input(x.shape), 1, 3, 5, trt.RNNOperation.LSTM)
    layer.direction = trt.RNNDirection.BIDIRECTION
    for direction in range(2):
        for i, gate in enumerate(["INPUT", "OUTPUT", "FORGET", "CELL"]):
            for side, matrices in enumerate([weights, recurrent]):
                layer.set_weights_for_gate(direction, trt.RNNGateType[gate], side == 0, matrices[direction, i])
                layer.set_bias_for_gate(direction, trt.RNNGateType[gate], side == 0, bias[direction, side, i])
    nodes = """t = Transpose<perm=[1,0,2]>(x) h = LSTM<hidden_size=3, direction="bidirectional">(t, w, r, b)
        y = Transpose<perm=[2,0,1,3]>(h)"""
    expected = by_onnx(nodes, x, w=weights.reshape(2, 12, 6), r=recurrent.reshape(2, 12, 3), b=bias.reshape(2, 24))
    np.testing.assert_allclose(add.run(layer.get_output(0), x), expected.reshape(4, 5, 6), atol=1e-5)


def test_layers_join_a_parsed_network_of_another_opset():
    model = parse("g (float[n, 4, 5, 6] x) => (float[n, 120] y) { inner = Relu(x) y = Flatten(inner) }")
    model.opset_import[0].version = 9
    add = Layers()
    assert trt.OnnxParser(add.network, add.logger).parse(model.SerializeToString())
    inner, flatten = add.network[0].get_output(0), add.network[1]
    assert (inner.shape, inner.dtype, flatten.type) == ((-1, 4, 5, 6), trt.float32, trt.LayerType.SHUFFLE)
    flatten.set_input(0, add.reduce(inner, trt.ReduceOperation.SUM, 0b10, False))
    assert flatten.get_output(0).shape == (-1, 30)
    expected = np.maximum(IMAGE, 0).sum(1).reshape(2, 30)
    np.testing.assert_allclose(add.run(flatten.get_output(0), IMAGE), expected, rtol=1e-5)
    with pytest.raises(camshaft.Error, match="was parsed, so its reshape_dims cannot be set"):
        flatten.reshape_dims = 1, -1


def test_added_layers_compile_to_the_kernels_of_their_onnx_form():
    add = Layers()
    x = add.convolution_nd(add.input(IMAGE.shape), 4, (3, 3), KERNEL, num_groups=2)
    x = add.activation(
        add.scale(x, trt.ScaleMode.CHANNEL, CHANNELS, CHANNELS, np.ones(4, np.float32)), trt.ActivationType.RELU
    )
    built = add.engine(add.pooling_nd(x, trt.PoolingType.AVERAGE, (3, 4))).camshaft_engine
    nodes = "c = Conv<group=2>(x, w) n = BatchNormalization(c, s, s, s, s) r = Relu(n) y = GlobalAveragePool(r)"
    model, other = parse(f"g (float[2,4,5,6] x) => (float[2,4,1,1] y) {{ {nodes} }}", w=KERNEL, s=CHANNELS), Layers()
    assert trt.OnnxParser(other.network, other.logger).parse(model.SerializeToString())
    parsed = other.engine().camshaft_engine
    assert [step.operation for step in built.steps()] == [step.operation for step in parsed.steps()]


def test_weights_are_refitted_by_their_layer_or_their_name():
    add, shift = Layers(), CHANNELS.copy()
    y = add.scale(add.input(IMAGE.shape), trt.ScaleMode.CHANNEL, shift, CHANNELS, name="norm")
    assert add.network.set_weights_name(shift, "offsets")
    add.config.set_flag(trt.BuilderFlag.REFIT)
    engine = add.engine(y)
    refitter = trt.Refitter(engine, add.logger)
    assert refitter.set_weights("norm", trt.WeightsRole.SCALE, np.ones(4, np.float32))
    assert refitter.set_named_weights("offsets", -CHANNELS) and refitter.refit_cuda_engine()
    np.testing.assert_allclose(*engine.camshaft_engine.run([IMAGE]).values(), IMAGE - PER_CHANNEL, atol=1e-6)


def test_added_layers_are_quantized_by_dynamic_ranges():
    add = Layers()
    x, kernel = add.input((1, 16, 8, 8)), RANDOM.standard_normal((32, 16, 3, 3), np.float32)
    x.dynamic_range = -4, 4
    add.config.set_flag(trt.BuilderFlag.INT8)
    engine = add.engine(add.convolution_nd(x, 32, (3, 3), kernel)).camshaft_engine
    image = RANDOM.standard_normal((1, 16, 8, 8), np.float32)
    (got,), expected = engine.run([image]).values(), by_onnx("y = Conv(x, w)", image, w=kernel)
    assert engine.precision == "int8"
    assert np.linalg.norm(got - expected) / np.linalg.norm(expected) < 0.05
