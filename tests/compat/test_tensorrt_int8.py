"""The INT8 flag of camshaft.compat.tensorrt, with calibrators, their caches and dynamic ranges."""

import numpy as np
import onnx
import pytest

import camshaft
import camshaft.compat.tensorrt as trt
from compat.test_tensorrt_api import Setup
from quantizable_models import NETWORK, error_of, integer_layers, samples_for

SHAPE = (4, 16, 8, 8)


@pytest.fixture(autouse=True)
def on_the_device(device, monkeypatch):
    monkeypatch.setattr(trt._native, "current_device", lambda: device)


class Calibrator(trt.IInt8EntropyCalibrator2):
    """Like most, it gives every batch in the same buffer."""

    def __init__(self, device, samples, cache=None):
        trt.IInt8EntropyCalibrator2.__init__(self)
        self.arrays = np if device == "cpu" else pytest.importorskip("cupy")
        self.buffer = self.arrays.empty(SHAPE, np.float32)
        self.samples = iter(samples)
        self.cache = cache

    def get_batch(self, names):
        if (sample := next(self.samples, None)) is None:
            return None
        self.buffer[...] = self.arrays.asarray(sample[names[0]])
        return [self.buffer.ctypes.data if self.arrays is np else self.buffer.data.ptr]

    def read_calibration_cache(self):
        return self.cache

    def write_calibration_cache(self, cache):
        self.cache = cache


def int8_setup(calibrator=None, model=NETWORK, has_profile=True):
    setup = Setup(model)
    assert setup.builder.platform_has_fast_int8
    setup.config.set_flag(trt.BuilderFlag.INT8)
    setup.config.builder_optimization_level = 0
    setup.config.int8_calibrator = calibrator
    if has_profile:
        profile = setup.builder.create_optimization_profile()
        profile.set_shape("x", SHAPE, SHAPE, SHAPE)
        setup.config.set_calibration_profile(profile)
    return setup


def test_a_calibrator_and_then_its_cache_alone(device):
    calibrator = Calibrator(device, samples_for(NETWORK))
    first = int8_setup(calibrator).engine().camshaft_engine
    assert {"first", "second", "y"} <= integer_layers(first)
    assert error_of(first.run, NETWORK) < 0.05
    second = int8_setup(Calibrator(device, [], calibrator.cache)).engine().camshaft_engine
    assert error_of(second.run, NETWORK) == error_of(first.run, NETWORK)


def test_dynamic_ranges():
    setup = int8_setup()
    setup.network.get_input(0).dynamic_range = (-4, 4)
    assert setup.network.get_layer(2).get_output(0).set_dynamic_range(-8, 8)
    engine = setup.engine().camshaft_engine
    assert integer_layers(engine) & {"first", "second", "y"} == {"first", "second"}
    assert error_of(engine.run, NETWORK) < 0.05


def test_a_quantized_model_needs_no_calibrator(tmp_path):
    camshaft.quantize(NETWORK, tmp_path / "qdq.onnx", sample_inputs=samples_for(NETWORK), device="cpu")
    setup = int8_setup(model=onnx.load(tmp_path / "qdq.onnx"))
    assert {"first", "second", "y"} <= integer_layers(setup.engine().camshaft_engine)
    assert "INT8" not in setup.logger.text


def test_with_no_ranges_the_engine_stays_in_floats_and_says_so():
    setup = int8_setup()
    assert setup.engine().camshaft_engine.precision == "tf32"
    assert "WARNING: INT8 needs a calibrator" in setup.logger.text


@pytest.mark.parametrize(
    ("has_profile", "cache", "message"),
    [(True, None, "neither a batch nor a cache"), (False, None, "set_calibration_profile"), (True, b"?", "delete it")],
)
def test_a_calibrator_that_cannot_serve_fails_the_build(device, has_profile, cache, message):
    setup = int8_setup(Calibrator(device, [], cache), has_profile=has_profile)
    assert setup.builder.build_serialized_network(setup.network, setup.config) is None
    assert message in setup.logger.text
