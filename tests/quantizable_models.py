"""Float models whose layers are large enough to be quantized."""

import numpy as np
import onnxruntime

from small_models import parse

RANDOM = np.random.default_rng(0)


def weights(*shape, depth):
    return RANDOM.standard_normal(shape) / depth**0.5


def named(model):
    for node in model.graph.node:
        node.name = node.output[0]
    return model


NETWORK = named(
    parse(
        """g (float[n, 16, 8, 8] x) => (float[n, 40] y) {
            first = Conv<pads=[1,1,1,1]>(x, w1)  normal = BatchNormalization(first, gain, bias, bias, gain)
            a = Relu(normal)
            second = Conv<pads=[1,1,1,1]>(a, w2)  sum = Add(second, a)  b = Relu(sum)
            depthwise = Conv<group=32>(b, w3)  flat = Flatten(depthwise)
            y = Gemm<transB=1>(flat, w4)
        }""",
        w1=weights(32, 16, 3, 3, depth=144),
        gain=RANDOM.uniform(0.5, 2, 32),
        bias=RANDOM.standard_normal(32) / 4,
        w2=weights(32, 32, 3, 3, depth=288),
        w3=weights(32, 1, 7, 7, depth=49),
        w4=weights(40, 128, depth=128),
    )
)


def chain(**more):
    """Three products, of which the second reads what `between` makes of the first."""
    layers = {name: weights(96, 96, depth=96) for name in ("w1", "w2", "w3")}
    graph = """g (float[n, 96] x) => (float[n, 96] y) {
        first = MatMul(x, w1)  between = Mul(first, gains)  second = MatMul(between, w2)
        h = Tanh(second)  y = MatMul(h, w3)
    }"""
    return named(parse(graph, **(layers | {"gains": np.ones(96)} | more)))


def samples_for(model, count=8, seed=1):
    shape = [dim.dim_value or 4 for dim in model.graph.input[0].type.tensor_type.shape.dim]
    random = np.random.default_rng(seed)
    return [{"x": random.standard_normal(shape, np.float32)} for _ in range(count)]


def error_of(run, model):
    """On inputs that calibration has not seen, against onnxruntime on the float model."""
    (feeds,) = samples_for(model, 1, seed=2)
    (want,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    return np.linalg.norm(run(feeds)["y"] - want) / np.linalg.norm(want)


def integer_layers(engine):
    return {name for step in engine.steps() if "integer_" in step.operation for name, _ in step.nodes}
