"""fp32 products that are split for the tensor cores must behave as plain ones do."""

import numpy as np
import pytest

import camshaft
from backends.operator_cases.case import case, weight

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("skipped", ["cuBLAS", "cuBLAS,Hopper"])]
ALL_BUT_PLAIN = "cuBLAS,Hopper,mma"
ROWS, COLUMNS = 200, 136


@pytest.fixture
def multiply(monkeypatch):
    def run(x, w, skipped):
        monkeypatch.setenv("CAMSHAFT_SKIP_TACTICS", skipped)
        layer = case("layer", "y = MatMul(x, w)", x=f"f32[{ROWS},{len(w)}]", w=weight("f32[]", lambda *_: w))
        engine = camshaft.build(layer.model(), device="cuda", effort=0)
        if skipped != ALL_BUT_PLAIN and engine.steps()[0].tactic == "tiled product":
            pytest.skip("this card does not split fp32")
        return engine.run({"x": x.astype(np.float32)})["y"]

    return run


def normal(random, shape):
    return random.normal(size=shape)


def positive(random, shape):
    return random.uniform(1, 2, shape)


def spread(random, shape):
    return random.normal(size=shape) * 2.0 ** random.uniform(-40, 40, shape)


def draw(fill, depth, x_exponent=0, w_exponent=0):
    random = np.random.default_rng(depth)
    x, w = fill(random, (ROWS, depth)) * 2.0**x_exponent, fill(random, (depth, COLUMNS)) * 2.0**w_exponent
    return x.astype(np.float32), w.astype(np.float32)


@pytest.mark.parametrize(
    "operands",
    [
        *((fill, depth) for fill in (normal, positive) for depth in (64, 768, 4608)),
        (spread, 256),
        (positive, 256, -126, 100),
        (positive, 256, 100, -126),
        (positive, 256, 126.9, -60),
        (positive, 256, -60, 126.9),
        (normal, 256, -60, -60),
    ],
    ids=lambda operands: "-".join(map(str, (operands[0].__name__, *operands[1:]))),
)
def test_the_error_is_at_most_twice_the_plain_kernels(operands, skipped, multiply):
    x, w = draw(*operands)
    exact = x.astype(float) @ w.astype(float)
    split, plain = (np.linalg.norm(multiply(x, w, words) - exact) for words in (skipped, ALL_BUT_PLAIN))
    assert split <= 2 * plain


def test_infinities_and_nans_go_where_they_would(skipped, multiply):
    x, w = draw(normal, 96)
    x[3, 5], x[4, 6], x[4, 90], x[7, 0], x[9, 9] = np.inf, -np.inf, np.inf, np.nan, np.finfo(np.float32).max
    x.view(np.uint32)[11, 1] = 0x7F800001
    w[5, :8], w[9], w[20, 30], w[21, 31], w[5, 32] = 0, 0.5, np.inf, np.nan, -np.inf
    split, plain = multiply(x, w, skipped), multiply(x, w, ALL_BUT_PLAIN)
    assert np.isnan(plain).any() and np.isinf(plain).any()
    np.testing.assert_allclose(split, plain, rtol=1e-5, atol=1e-4)


def test_products_of_small_integers_are_exact(skipped, multiply):
    random = np.random.default_rng(0)
    x, w = random.integers(-30000, 30000, (ROWS, 72)), random.integers(-7, 8, (72, COLUMNS))
    np.testing.assert_array_equal(multiply(x, w, skipped), x @ w)
    x, w = random.integers(-7, 8, x.shape), random.integers(-30000, 30000, w.shape)
    np.testing.assert_array_equal(multiply(x, w, skipped), x @ w)
