"""The products that fp16 cannot hold or feed, long sums and spectra, and their look-alikes that it can."""

import numpy as np
import pytest

import camshaft
from camshaft import _core
from small_models import parse

RANDOM = np.random.default_rng(0)
ROWS = 20_000
LAYERS = "a = MatMul(x, w) shifted = Add(a, nine) features = Relu(shifted)"
WEIGHTS = {
    "w": RANDOM.normal(0, 0.3, (16, 16)),
    "u": RANDOM.normal(0, 0.3, (16, 16)),
    "nine": 9.0,
    "scale": np.ones(16),
}
# Each leaves in `sum` a sum over all the rows.
SUMS = {
    "sigmoid mask": "b = MatMul(x, u) g = Sigmoid(b) m = Transpose(g) sum = MatMul(m, features)",
    "softmax over the other axis": """b = MatMul(x, pair) g = Softmax(b)
                                      sum = Einsum<equation = "nk,nc->kc">(g, features)""",
    "given mask": "m = Transpose(mask) sum = MatMul(m, features)",
    "threshold": "t = Less(x, nine) g = Cast<to = 1>(t) sum = Gemm<transA = 1>(g, features)",
    "ones": """s = Shape(mask) g = ConstantOfShape<value = float[1] {1}>(s) m = Transpose(g)
               sum = MatMul(m, features)""",
    "reduction": "sum = ReduceSum(features, first)",
}
TAILS = {
    "norm": "y = LayerNormalization(sum, scale)",
    "layers": "p = MatMul(sum, u) g2 = Sigmoid(p) r = Mul(p, g2) q = MatMul(r, w) e = Relu(q) y = MatMul(e, u)",
}


def error_in_fp16(model, device, feeds):
    engine = camshaft.build(model, device=device, precision="fp16", effort=0, check_overflow=False)
    got, want = engine.run(feeds)["y"], _core.interpret(model, feeds)["y"]
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("rows", [ROWS, "n"])
@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("kind", SUMS)
def test_a_long_sum_does_not_overflow(device, kind, tail, rows):
    text = f"g (float[{rows}, 16] x, float[{rows}, 1] mask) => (y) {{ {LAYERS} {SUMS[kind]} {TAILS[tail]} }}"
    model = parse(text, **WEIGHTS, pair=RANDOM.normal(0, 0.3, (16, 2)), first=[0])
    feeds = {"x": RANDOM.normal(size=(ROWS, 16)).astype(np.float32), "mask": np.ones((ROWS, 1), np.float32)}
    assert error_in_fp16(model, device, feeds) < 5e-3


def test_a_convolution_that_sums_an_image_does_not_overflow(device):
    text = """g (float[1, 16, 96, 96] x) => (y) { a = Conv(x, w) b = Add(a, nine) features = Relu(b)
        sum = Conv<group = 16>(features, ones) row = Flatten(sum) y = LayerNormalization(row, scale) }"""
    model = parse(text, **WEIGHTS | {"w": WEIGHTS["w"][..., None, None]}, ones=np.ones((16, 1, 96, 96)))
    assert error_in_fp16(model, device, {"x": RANDOM.normal(size=(1, 16, 96, 96)).astype(np.float32)}) < 5e-3


def product_types(model):
    steps = camshaft.build(model, device="cpu", precision="fp16", check_overflow=False).steps()
    return [step.precision for step in steps if "matmul" in step.operation or "conv" in step.operation]


@pytest.mark.parametrize(
    "weights",
    [
        "p = Softmax(s)",
        "masked = Add(s, mask) p = Softmax(masked)",
        "t = Transpose(s) q = Softmax<axis = 0>(t) p = Transpose(q)",
        "q = Softmax(s) nan = IsNaN(q) p = Where(nan, zero, q)",
        "q = Softmax(s) h = Cast<to = 10>(q) p = Cast<to = 1>(h)",
    ],
)
def test_attention_whose_weights_are_also_a_result_stays_half(weights):
    text = f"""g (float[n, 16] x, float[n, m] mask) => (y, p) {{ {LAYERS} keys = Transpose(a)
        s = MatMul(a, keys) {weights} mixed = MatMul(p, features) y = MatMul(mixed, u) }}"""
    assert product_types(parse(text, **WEIGHTS, zero=0.0)) == ["float16"] * 4


@pytest.mark.parametrize("weights", ["deep = Identity(trained)", "deep = DequantizeLinear(codes, step)"])
def test_a_deep_layer_stays_half(weights):
    text = f"g (float[n, 20000] x) => (y) {{ {weights} a = MatMul(x, deep) r = Relu(a) y = MatMul(r, u) }}"
    codes = RANDOM.integers(0, 256, (20000, 16), np.uint8)
    model = parse(text, trained=RANDOM.normal(0, 0.01, (20000, 16)), codes=codes, step=1e-4, u=WEIGHTS["u"])
    assert product_types(model) == ["float16"] * 2


ANGLES = 2 * np.pi * np.outer(np.arange(65), np.arange(128)) / 128
FOURIER = {
    "cos": (np.cos(ANGLES) * np.hanning(128))[:, None],
    "sin": (np.sin(ANGLES) * np.hanning(128))[:, None],
    "bank": np.maximum(1 - np.abs(np.arange(65) - np.arange(2, 64, 4)[:, None]) / 4, 0),
    "window": np.hanning(128),
    "emphasis": [[[-0.97, 1.0]]],
    "tiny": 1e-10,
    "two": 2.0,
    "low": 0.1,
    "one": [1],
    "last": [-1],
    "hop": np.int64(32),
}
PARTS = "re = Conv<strides = [32]>(signal, cos) im = Conv<strides = [32]>(signal, sin)"
POWER = f"{PARTS} a = Pow(re, two) b = Pow(im, two) power = Add(a, b)"
LOG = "guarded = Max(level, tiny) y = Log(guarded)"
SPECTRA = {
    "power": f"signal = Unsqueeze(x, one) {POWER} level = Identity(power) {LOG}",
    "filter bank": f"signal = Unsqueeze(x, one) {POWER} size = Sqrt(power) level = MatMul(bank, size) {LOG}",
    "pre-emphasis": f"raw = Unsqueeze(x, one) signal = Conv(raw, emphasis) {POWER} level = Identity(power) {LOG}",
    "rectified": f"""signal = Unsqueeze(x, one) {PARTS} size = Abs(re) level = AveragePool<kernel_shape = [4]>(size)
                     {LOG}""",
    "root": f"signal = Unsqueeze(x, one) {POWER} y = Pow(power, low)",
    "STFT": f"""signal = Unsqueeze(x, last) bins = STFT(signal, hop, window) level = ReduceSumSquare(bins, last)
                {LOG}""",
}


@pytest.mark.parametrize("kind", SPECTRA)
def test_the_quiet_bins_of_a_log_spectrum_are_right(device, kind):
    tone = np.sin(np.arange(2048, dtype=np.float32) * np.float32(0.3125))[None]
    assert (
        error_in_fp16(parse(f"g (float[1, n] x) => (y) {{ {SPECTRA[kind]} }}", **FOURIER), device, {"x": tone}) < 2e-3
    )


def test_the_network_after_a_spectrum_is_half():
    network = "c = Conv(y, w) r = Relu(c) d = Conv(r, w) s = Softplus(d) e = Conv(s, w) z = LogSoftmax(e)"
    model = parse(
        f"g (float[1, n] x) => (z) {{ {SPECTRA['power']} {network} }}",
        **FOURIER,
        w=FOURIER["sin"][..., :65].transpose(0, 2, 1),
    )
    assert product_types(model) == ["float32"] * 2 + ["float16"] * 3
