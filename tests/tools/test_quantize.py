"""Quantizing float models: with samples to int8 or fp8, or the weights alone."""

import json
import subprocess
import sys
from collections.abc import Sequence

import numpy as np
import onnx
import onnxruntime
import pytest

import camshaft
from quantizable_models import NETWORK, RANDOM, chain, error_of, integer_layers, named, samples_for, weights
from small_models import identity, parse


def run_in_onnxruntime(path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return lambda feeds: {"y": onnxruntime.InferenceSession(path, options).run(None, feeds)[0]}


@pytest.mark.parametrize("ranges", ["best", "minmax", "percentile", "entropy"])
def test_writes_standard_onnx_that_both_runtimes_run(ranges, device, tmp_path):
    path = tmp_path / "out.onnx"
    report = camshaft.quantize(NETWORK, path, sample_inputs=samples_for(NETWORK), ranges=ranges, device=device)
    assert report.quantized == ("first", "second", "y")
    assert list(report.kept_wide) == ["depthwise"]
    assert report.ranges == ranges or ranges == "best"
    assert 0 < report.error < 0.1
    onnx.checker.check_model(path, full_check=True)
    assert path.stat().st_size < 0.45 * NETWORK.ByteSize()
    assert error_of(run_in_onnxruntime(path), NETWORK) < 0.1
    assert error_of(camshaft.build(path, device=device).run, NETWORK) < 0.1


def test_builds_an_engine_with_integer_kernels(device):
    built = camshaft.build(NETWORK, device=device, precision="int8", sample_inputs=samples_for(NETWORK))
    engine = camshaft.load(built.to_bytes(), device=device)
    assert engine.precision == "int8"
    assert {"first", "second", "y"} <= integer_layers(engine)
    assert 0.002 < error_of(engine.run, NETWORK) < 2 * built.quantization.error < 0.06


def test_fp8_is_written_as_standard_onnx(device, tmp_path):
    path = tmp_path / "out.onnx"
    report = camshaft.quantize(NETWORK, path, precision="fp8", sample_inputs=samples_for(NETWORK), device=device)
    assert report.quantized == ("first", "second", "y")
    onnx.checker.check_model(path, full_check=True)
    assert 0.02 < error_of(run_in_onnxruntime(path), NETWORK) < 0.1
    for precision in ("fp32", "fp8"):
        assert 0.02 < error_of(camshaft.build(path, device=device, precision=precision).run, NETWORK) < 0.1
        inputs = {"x": RANDOM.standard_normal((300, 16, 8, 8), np.float32)}
        assert camshaft.verify(path, inputs=inputs, device=device, precision=precision)


@pytest.mark.parametrize(("card", "quantized"), [("sm_89", ("first", "second", "y")), ("sm_86", ())])
def test_fp8_is_for_cards_that_have_it_and_its_engines_run_anywhere(card, quantized):
    built = camshaft.build(NETWORK, device=card, precision="fp8", sample_inputs=samples_for(NETWORK), effort=0)
    assert built.quantization.quantized == quantized
    assert sum("float8_" in step.operation for step in built.steps()) == len(quantized)
    assert error_of(camshaft.load(built.to_bytes(), device="cpu").run, NETWORK) < 0.1


def test_only_bytes_pass_through_splits_concats_and_shortcuts():
    graph = """g (float[n, 32, 8, 8] x) => (float[n, 32, 8, 8] y) {
        main = Conv(x, w1)  shortcut = Conv(x, w2)  sum = Add(main, shortcut)  a = Elu(sum)
        left, right = Split<axis=1>(a)  inner = Conv(right, w3)  b = Elu(inner)
        joined = Concat<axis=1>(left, right, b)  y = Conv(joined, w4)
    }"""
    sizes = {"w1": (64, 32), "w2": (64, 32), "w3": (32, 32), "w4": (32, 96)}
    model = named(parse(graph, **{name: weights(*size, 1, 1, depth=size[1]) for name, size in sizes.items()}))
    model.opset_import[0].version = 17
    built = camshaft.build(model, device="sm_86", precision="int8", sample_inputs=samples_for(model), effort=0)
    kernels = [step for step in built.steps() if step.kind == "kernel"]
    assert [step.results.startswith("u8[") for step in kernels] == [True] * 4 + [False] * 2
    assert error_of(camshaft.load(built.to_bytes(), device="cpu").run, model) < 0.05


def test_layers_stay_wide_where_the_device_has_no_integer_kernel(capfd):
    model = named(parse("g (float[n, 100] x) => (float[n, 96] y) { y = MatMul(x, w) }", w=weights(100, 96, depth=100)))
    engine = camshaft.build(model, device="sm_86", precision="int8", sample_inputs=samples_for(model), effort=0)
    assert (engine.precision, engine.quantization.quantized) == ("fp16", ())
    assert engine.quantization.kept_wide["y"] == "there is no 8-bit kernel for it on sm_86"
    assert "no layer was quantized" in capfd.readouterr().err


def test_smoothing_saves_a_layer_whose_input_has_outliers():
    gains = np.where(np.arange(96) % 32 == 0, 200.0, 1.0)
    model = chain(w1=weights(96, 96, depth=96) * gains, w2=weights(96, 96, depth=96) / gains[:, None])
    engine = camshaft.build(
        model, device="cpu", precision="int8", sample_inputs=samples_for(model, 64), ranges="minmax"
    )
    assert len(engine.quantization.quantized) == 3
    assert error_of(engine.run, model) < 0.1  # Unsmoothed, the other channels would have about one level each.


def test_the_budget_keeps_the_harmful_layer_wide():
    """The second layer's weights cancel an offset, beside which the signal is a fraction of a level."""
    w2 = weights(96, 96, depth=96)
    model = chain(w2=w2 - w2.mean(0), gains=np.full(96, 300.0))
    model.graph.node[1].op_type = "Add"
    options = {"device": "cpu", "sample_inputs": samples_for(model), "max_error": 0.15}
    engine = camshaft.build(model, precision="int8", **options)
    assert list(engine.quantization.kept_wide) == ["second"]
    assert "gives an error of" in engine.quantization.kept_wide["second"]
    assert engine.quantization.error <= 0.15
    with pytest.raises(camshaft.Error, match="even with no layer quantized"):
        camshaft.build(model, precision="int8", **options | {"max_error": 1e-7})


def test_named_nodes_are_kept():
    options = {"precision": "int8", "sample_inputs": samples_for(NETWORK), "device": "cpu"}
    engine = camshaft.build(NETWORK, keep_fp32=["second", "BatchNormalization"], **options)
    assert "second" not in integer_layers(engine)
    assert engine.quantization.kept_wide["second"] == "it is named to be kept"
    with pytest.raises(camshaft.Error, match="secnod"):
        camshaft.build(NETWORK, keep_fp32="secnod", **options)


def test_a_layer_whose_input_is_not_finite_stays_wide(tmp_path):
    model = parse("g (float[n, 96] x) => (float[n, 96] y) { y = MatMul(x, w) }", w=weights(96, 96, depth=96))
    samples = samples_for(model)
    samples[3]["x"][0, 5] = np.nan
    report = camshaft.quantize(model, tmp_path / "out.onnx", sample_inputs=samples, device="cpu")
    assert report.kept_wide == {"y": "its input is not finite on the samples"}


def test_samples_may_be_loaded_on_demand_or_generated(tmp_path):
    class OnDemand(Sequence):
        def __len__(self):
            return len(listed)

        def __getitem__(self, position):
            return listed[position]

    listed = samples_for(NETWORK)
    for name, samples in {"listed": listed, "on_demand": OnDemand(), "generated": iter(listed)}.items():
        camshaft.quantize(NETWORK, tmp_path / name, sample_inputs=samples, device="cpu")
        assert (tmp_path / name).read_bytes() == (tmp_path / "listed").read_bytes()


def test_a_cache_gives_the_same_model_without_samples(tmp_path):
    """With smoothing, and a layer that the budget kept wide."""
    w2 = weights(96, 96, depth=96)
    model = chain(w2=w2 - w2.mean(0), gains=np.full(96, 300.0))
    model.graph.node[1].op_type = "Add"
    samples = samples_for(model)
    for sample in samples:
        sample["x"][:, 5] *= 8
    first = camshaft.quantize(model, tmp_path / "first", sample_inputs=samples, max_error=0.15, device="cpu")
    assert b"x@smoothing" in first.cache
    second = camshaft.quantize(model, tmp_path / "second", calibration_cache=first.cache)
    assert list(second.kept_wide) == list(first.kept_wide) == ["second"]
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_a_cache_of_symmetric_scales_quantizes_the_layers_that_it_has():
    cache = b"TRT-8601-EntropyCalibration2\r\nx: 3d000000\r\na: 3d400000\r\n(Unnamed Layer* 3): 3c010204\r\n"
    engine = camshaft.build(NETWORK, device="cpu", precision="int8", calibration_cache=cache)
    assert engine.quantization.quantized == ("first", "second")
    assert engine.quantization.kept_wide["y"] == 'no range is given for its input, "flat"'
    assert error_of(engine.run, NETWORK) < 0.05


@pytest.mark.parametrize(
    ("kind", "share", "bounds"), [("int8", 0.3, (0.002, 0.02)), ("fp8", 0.3, (0.02, 0.08)), ("int4", 0.2, (0.03, 0.2))]
)
def test_weights_alone(kind, share, bounds, device, tmp_path):
    model = chain()
    model.opset_import[0].version = 12
    built = camshaft.build(model, device="cpu", weights=kind)
    assert len(built.to_bytes()) < (share + 0.05) * model.ByteSize()
    engine = camshaft.load(built.to_bytes(), device=device)
    assert bounds[0] < error_of(engine.run, model) < bounds[1]
    assert camshaft.verify(model, engine).report["uses_engines_graph"]
    assert camshaft.verify(model, engine)

    path = tmp_path / "out.onnx"
    assert len(camshaft.quantize(model, path, weights=kind).quantized) == 3
    onnx.checker.check_model(path, full_check=True)
    assert path.stat().st_size < share * model.ByteSize()
    assert bounds[0] < error_of(run_in_onnxruntime(path), model) < bounds[1]
    (feeds,) = samples_for(model, 1)
    got = camshaft.build(path, device=device).run(feeds)["y"]
    np.testing.assert_allclose(got, run_in_onnxruntime(path)(feeds)["y"], atol=1e-5)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_verify_passes_a_right_engine_and_fails_a_wrong_one(precision, device, tmp_path):
    path = tmp_path / "out.onnx"
    camshaft.quantize(NETWORK, path, sample_inputs=samples_for(NETWORK), device="cpu")
    # The last three have a near tie after the Flatten, whose numbers the engine holds in another order.
    for random in (RANDOM, *map(np.random.default_rng, (31, 38, 53))):
        inputs = {"x": random.standard_normal((300, 16, 8, 8), np.float32)}
        assert camshaft.verify(path, inputs=inputs, device=device, precision=precision)

    wrong = onnx.load(path)
    (scale,) = (x for x in wrong.graph.initializer if x.name == "second/weights_scale")
    scale.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(scale) * np.float32(1.2), scale.name))
    assert not camshaft.verify(path, camshaft.build(wrong, device=device, precision=precision))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "int8 needs sample inputs"),
        ({"precision": "fp8"}, "fp8 needs sample inputs"),
        ({"precision": "int8", "sample_inputs": []}, "int8 needs sample inputs"),
        ({"precision": "int8", "sample_inputs": {"x": np.ones((1, 2), np.float32)}}, 'input "x"'),
        ({"precision": "int8", "sample_inputs": samples_for(NETWORK), "weights": "int4"}, "give either"),
        ({"precision": "int8", "sample_inputs": samples_for(NETWORK), "ranges": "mse"}, "minmax, percentile"),
        ({"precision": "int8", "sample_inputs": samples_for(NETWORK), "max_error": -1}, "positive number"),
        ({"precision": "int8", "calibration_cache": b"x 3.5"}, "does not begin with"),
        ({"precision": "int8", "calibration_cache": b"TRT-8\nx: 3.5"}, "not a name and a scale"),
        ({"precision": "int8", "calibration_cache": b"TRT-8\nx: 7fc00000"}, "not a name and a scale"),
        ({"precision": "int8", "calibration_cache": b"TRT-8\nx: bf800000"}, "a scale of -1"),
        ({"precision": "int8", "calibration_cache": b"TRT-8\nflat@smoothing: 3f800000"}, "for another model"),
        ({"precision": "fp16", "calibration_cache": b"TRT-8"}, 'is for precision="int8"'),
        ({"weights": "int3"}, "float, int8, int4"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(camshaft.Error, match=message):
        camshaft.build(NETWORK, device="cpu", **options)


def test_the_model_and_the_samples_are_never_replaced(tmp_path):
    onnx.save(identity("float[1]"), model := tmp_path / "model.onnx")
    np.save(sample := tmp_path / "sample.npy", np.ones(1, np.float32))
    for target in (model, sample):
        before = target.read_bytes()
        with pytest.raises(camshaft.Error, match=target.name):
            camshaft.quantize(model, target, sample_inputs=tmp_path)
        assert target.read_bytes() == before


def test_commands_read_a_folder_of_samples(tmp_path):
    def command(*arguments):
        words = [sys.executable, "-m", "camshaft", *arguments, "--device", "cpu", "--json", "-"]
        return json.loads(subprocess.run(words, check=True, capture_output=True).stdout)

    onnx.save(NETWORK, model := tmp_path / "model.onnx")
    (folder := tmp_path / "samples").mkdir()
    for number, sample in enumerate(samples := samples_for(NETWORK)):
        np.savez(folder / f"{number}", **sample) if number % 2 else np.save(folder / f"{number}", sample["x"])
    written = command("quantize", model, tmp_path / "out.onnx", "--samples", folder)
    assert (
        written["error"] == camshaft.quantize(model, tmp_path / "same.onnx", sample_inputs=samples, device="cpu").error
    )
    built = command("build", model, "--precision", "int8", "--samples", folder, "--ranges", "entropy")
    assert (built["precision"], built["ranges"], len(built["quantized"])) == ("int8", "entropy", 3)
    assert command("build", tmp_path / "out.onnx", "--precision", "int8")["precision"] == "int8"
