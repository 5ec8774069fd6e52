"""ONNX leaves the generator open, so these check the distributions. Each bound is at least five standard errors."""

import numpy as np
import pytest
from single_node import SingleNode, f32

import camshaft

COUNT = 100_000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uniform(dtype, device):
    (x,) = SingleNode("RandomUniformLike", [np.zeros(COUNT, dtype)], low=-1.0, high=3.0).run(device, symbolic=True)
    assert x.dtype == dtype
    assert -1 <= x.min() < x.max() <= 3
    np.testing.assert_allclose(np.histogram(x, 10, (-1, 3))[0] / COUNT, 0.1, atol=0.006)
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.02


def test_normal(device):
    (x,) = SingleNode("RandomNormal", [], shape=[COUNT], mean=5.0, scale=2.0).run(device)
    np.testing.assert_allclose([x.mean(), x.std()], [5, 2], atol=0.04)
    np.testing.assert_allclose((abs(x - 5) > 4).mean(), 0.0455, atol=0.004)


def test_bernoulli(device):
    (x,) = SingleNode("Bernoulli", [np.tile(f32([0, 0.3, 1]), (COUNT, 1))]).run(device)
    assert (x[:, 0].max(), x[:, 2].min()) == (0, 1)
    np.testing.assert_allclose(x[:, 1].mean(), 0.3, atol=0.01)


def test_multinomial(device):
    (x,) = SingleNode("Multinomial", [f32([[1000, -np.inf, 1000 + np.log(3)]])], sample_size=COUNT).run(device)
    assert not (x == 1).any()
    np.testing.assert_allclose((x == 2).mean(), 0.75, atol=0.01)


def test_dropout_while_training(device):
    y, mask = SingleNode("Dropout", [np.ones(COUNT, np.float32), f32(0.75), np.array(True)], 2).run(device)
    np.testing.assert_array_equal(y, mask * 4)
    np.testing.assert_allclose(mask.mean(), 0.25, atol=0.01)


def test_runs_differ_unless_seeded(device):
    def two_runs(**attributes):
        engine = camshaft.build(SingleNode("RandomUniform", [], shape=[64], **attributes).model(), device=device)
        return [engine.run({})["out0"] for _ in range(2)]

    assert not np.array_equal(*two_runs())
    np.testing.assert_array_equal(*two_runs(seed=1.0))
    assert not np.array_equal(two_runs(seed=1.0)[0], two_runs(seed=2.0)[0])
