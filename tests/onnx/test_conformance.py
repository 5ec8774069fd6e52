"""ONNX's own node tests, judged by its own comparison and tolerances. `pytest -n N` shards them."""

from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import camshaft.backend

KNOWN_FAILURES = {}

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}
CASES = sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def read_values(folder, stem, declarations):
    values = []
    for position in range(len(list(folder.glob(f"{stem}_*.pb")))):
        message, convert = READERS[declarations[position].type.WhichOneof("value")]
        values.append(convert(message.FromString((folder / f"{stem}_{position}.pb").read_bytes())))
    return values


def as_parameter(case):
    reason = KNOWN_FAILURES.get(case.name)
    return pytest.param(case, id=case.name, marks=[pytest.mark.xfail(reason=reason, strict=True)] if reason else [])


@pytest.mark.parametrize("case", map(as_parameter, CASES))
def test_node(case, device):
    model = onnx.load(Path(case.model_dir, "model.onnx"))
    prepared = camshaft.backend.prepare(model, device.upper(), effort=0)
    data_sets = sorted(Path(case.model_dir).glob("test_data_set*"))
    assert data_sets
    for data in data_sets:
        outputs = list(prepared.run(read_values(data, "input", model.graph.input)))
        Runner.assert_similar_outputs(read_values(data, "output", model.graph.output), outputs, case.rtol, case.atol)


def test_known_failures_are_in_the_suite():
    assert set(KNOWN_FAILURES) <= {case.name for case in CASES}
