"""Products of bytes are exact, even where the processor's own instruction would saturate."""

import numpy as np
import pytest

import camshaft
from camshaft import _core
from small_models import parse


@pytest.mark.parametrize("depth", [6, 64, 1101])
@pytest.mark.parametrize("share", [0, 0.005, 0.5])
@pytest.mark.parametrize("pair", [(64, 64), (64, 65), (-64, -64), (-64, -65), (127, 127), (-128, -128), (127, -128)])
def test_function_of_bytes_does_not_saturate(depth, share, pair):
    """A few large pairs of weights take one path without VNNI, and many take another."""
    random = np.random.default_rng(0)
    w = random.integers(-40, 40, (depth, 70)).astype(np.int8)
    rows, columns = np.nonzero(random.random((depth - 1, 70)) < share)
    w[rows, columns], w[rows + 1, columns] = pair
    x = random.choice(np.uint8([255, 255, 254, 0]), (13, depth))
    model = parse(f"g (uint8[13, {depth}] x) => (y) {{ y = MatMulInteger(x, w) }}", w=w)
    got = camshaft.build(model, device="cpu").run([x])["y"]
    np.testing.assert_array_equal(got, x.astype(np.int32) @ w)


@pytest.mark.parametrize("depth", [32, 70, 1101])
@pytest.mark.parametrize("share", [0, 0.002, 0.3])
@pytest.mark.parametrize("pair", [(128, 128), (129, 128), (129, 130), (255, 2), (255, 255)])
@pytest.mark.parametrize("threads", [1, 2])
def test_function_of_bytes_does_not_saturate_at_a_few_large_levels(depth, share, pair, threads):
    random = np.random.default_rng(0)
    w = np.tile(np.int8([127, -128]), (depth, 40))
    x = random.integers(0, 100, (203, depth)).astype(np.uint8)
    rows, columns = np.nonzero(random.random((203, depth - 1)) < share)
    x[rows, columns], x[rows, columns + 1] = pair
    model = parse(f"g (uint8[203, {depth}] x) => (y) {{ y = MatMulInteger(x, w) }}", w=w)
    got = camshaft.build(model, device="cpu", threads=threads).run([x])["y"]
    np.testing.assert_array_equal(got, x.astype(np.int32) @ w)


def test_function_of_bytes_does_not_saturate_in_any_row_of_a_window():
    random = np.random.default_rng(0)
    w = random.choice(np.int8([127, 126, -128]), (24, 32, 3, 3))
    x = random.choice(np.uint8([3, 90, 255]), (2, 32, 9, 11), p=[0.7, 0.25, 0.05])
    model = parse("g (uint8[2, 32, 9, 11] x) => (y) { y = ConvInteger<pads=[1, 1, 1, 1]>(x, w) }", w=w)
    got = camshaft.build(model, device="cpu").run([x])["y"]
    np.testing.assert_array_equal(got, _core.interpret(model, {"x": x})["y"])
