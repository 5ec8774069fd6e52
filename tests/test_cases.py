"""The acceptance cases in cases/, and the files in bad-models/. Each folder's README describes its format."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import camshaft

TESTS = Path(__file__).parent
CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(TESTS.glob("cases/*/case.json"))}
BAD_MODELS = json.loads((TESTS / "bad-models/expected.json").read_text())


def read_tensors(folder, stem):
    protos = [onnx.load_tensor(str(path)) for path in sorted(folder.glob(f"{stem}_*.pb"))]
    return {proto.name: numpy_helper.to_array(proto) for proto in protos}


def assert_close(got, want, case, precision):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want)
        return
    got, want = got.astype(float), want.astype(float)
    if precision == "fp32":
        np.testing.assert_allclose(got, want, rtol=case["rtol"], atol=case["atol"])
    else:
        assert np.linalg.norm(got - want) <= case["fp16_rel_l2"] * np.linalg.norm(want)


@pytest.mark.parametrize(
    ("name", "precision"), [(name, precision) for name, case in CASES.items() for precision in case["precisions"]]
)
def test_case(name, precision, device, tmp_path):
    folder = TESTS / "cases" / name
    camshaft.build(folder / "model.onnx", device=device, precision=precision).save(tmp_path / "model.engine")
    engine = camshaft.load(tmp_path / "model.engine", device=device)
    # The second round runs on what the first one cached.
    for data in sorted(folder.glob("test_data_set_*")) * 2:
        outputs = engine.run(read_tensors(data, "input"))
        for output, want in read_tensors(data, "output").items():
            assert_close(outputs[output], want, CASES[name], precision)


@pytest.mark.parametrize("name", BAD_MODELS)
def test_bad_model_is_refused(name):
    with pytest.raises(camshaft.Error) as refusal:
        camshaft.build(TESTS / "bad-models" / name, device="cpu")
    for word in BAD_MODELS[name]["mentions"]:
        assert word.lower() in str(refusal.value).lower()
