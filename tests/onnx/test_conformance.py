"""ONNX's own node tests, judged by its own comparison and tolerances. `pytest -n N` shards them."""

from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import camshaft.backend

# Each release has its own cases, and from 1.23 on they are no longer files.
if f"onnx=={onnx.__version__}" not in (Path(__file__).parents[2] / "scripts/requirements/test.txt").read_text().split():
    pytest.skip("needs the release of onnx that scripts/requirements/test.txt names", allow_module_level=True)

NUMPY_DRAWS = "the expected values are draws from NumPy's generator"
FRACTIONAL_LENGTH = "the expected values align corners to a fractional length; PyTorch and onnxruntime use the real one"
ROUNDING_NOISE = "exact zeros are expected to show NumPy's float32 rounding error, which is above the tolerance"

KNOWN_FAILURES = {
    "test_bernoulli_seed": NUMPY_DRAWS,
    "test_bernoulli_seed_expanded": NUMPY_DRAWS,
    "test_dft_inverse": ROUNDING_NOISE,
    "test_dft_inverse_opset19": ROUNDING_NOISE,
    "test_image_decoder_decode_jpeg2k_rgb": "JPEG 2000 is not decoded",
    "test_image_decoder_decode_tiff_rgb": "TIFF is not decoded",
    "test_loop16_seq_none": "ONNX's comparison cannot take a sequence that holds a scalar, even the expected one",
    "test_resize_downsample_scales_cubic_align_corners": FRACTIONAL_LENGTH,
    "test_resize_downsample_scales_linear_align_corners": FRACTIONAL_LENGTH,
    "test_training_dropout": NUMPY_DRAWS,
    "test_training_dropout_default": NUMPY_DRAWS,
    "test_training_dropout_default_mask": NUMPY_DRAWS,
    "test_training_dropout_mask": NUMPY_DRAWS,
}
# These draw ten bits with no seed, and so pass now and then.
CHANCE_FAILURES = {
    "test_bernoulli",
    "test_bernoulli_double",
    "test_bernoulli_double_expanded",
    "test_bernoulli_expanded",
}

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}
CASES = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
OPSET_6_CASES = [case for kind in ("pytorch-converted", "pytorch-operator") for case in load_model_tests(kind=kind)]


def read_values(folder, stem, declarations):
    values = []
    for position in range(len(list(folder.glob(f"{stem}_*.pb")))):
        message, convert = READERS[declarations[position].type.WhichOneof("value")]
        values.append(convert(message.FromString((folder / f"{stem}_{position}.pb").read_bytes())))
    return values


def as_parameter(case):
    marks = []
    if case.name in KNOWN_FAILURES:
        marks.append(pytest.mark.xfail(reason=KNOWN_FAILURES[case.name], strict=True))
    if case.name in CHANCE_FAILURES:
        marks.append(pytest.mark.xfail(reason=NUMPY_DRAWS, strict=False))
    return pytest.param(case, id=case.name, marks=marks)


def load_model(case):
    return onnx.load(Path(case.model_dir, "model.onnx"))


def check(case, model, device):
    prepared = camshaft.backend.prepare(model, device.upper(), effort=0)
    data_sets = sorted(Path(case.model_dir).glob("test_data_set*"))
    assert data_sets
    for data in data_sets:
        outputs = list(prepared.run(read_values(data, "input", model.graph.input)))
        Runner.assert_similar_outputs(read_values(data, "output", model.graph.output), outputs, case.rtol, case.atol)


@pytest.mark.parametrize("case", [as_parameter(case) for case in CASES])
def test_node(case, device):
    check(case, load_model(case), device)


@pytest.mark.parametrize("case", [as_parameter(case) for case in CASES if "_expanded" not in case.name])
def test_with_symbolic_shapes(case):
    """The suite's shapes are all fixed. Here the first input's extents are left to the run."""
    model = load_model(case)
    for declared in model.graph.input[:1]:
        for dim in declared.type.tensor_type.shape.dim:
            dim.Clear()
    check(case, model, "cpu")


@pytest.mark.parametrize("case", sorted(OPSET_6_CASES, key=lambda case: case.name), ids=lambda case: case.name)
def test_model_of_an_old_opset(case):
    check(case, load_model(case), "cpu")


def test_known_failures_are_in_the_suite():
    assert {*KNOWN_FAILURES, *CHANCE_FAILURES} <= {case.name for case in CASES}
