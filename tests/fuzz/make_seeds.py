"""Writes the fuzzers' first inputs, made from the models of the other tests, to FOLDER/onnx, /engine and /readers."""

import contextlib
import io
import itertools
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnxruntime.quantization import calibrate, write_calibration_table
from PIL import Image

import camshaft
from backends.operator_cases import CASES

TESTS = Path(__file__).parents[1]
# A fuzzer's speed falls with the size of its inputs.
MOST_MODEL_BYTES = 4096
MOST_ENGINE_BYTES = 8192


def with_constant_inputs(model: onnx.ModelProto, folder: Path, first: int) -> onnx.ModelProto:
    """Operands that are constants reach the importer's checks, and the constant folder."""
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for position, declared in enumerate(model.graph.input):
        if position >= first and declared.type.HasField("tensor_type"):
            changed.graph.initializer.append(onnx.load_tensor(folder / f"test_data_set_0/input_{position}.pb"))
            changed.graph.initializer[-1].name = declared.name
    return changed


def conformance_models() -> Iterator[tuple[str, onnx.ModelProto]]:
    """One test of each operator."""
    seen = set()
    for case in sorted(load_model_tests(kind="node"), key=lambda case: case.name):
        folder = Path(case.model_dir)
        model = onnx.load(folder / "model.onnx")
        operators = frozenset(node.op_type for node in model.graph.node)
        constant = with_constant_inputs(model, folder, 0)
        if "_expanded" not in case.name and operators not in seen and constant.ByteSize() <= MOST_MODEL_BYTES:
            seen.add(operators)
            yield case.name, with_constant_inputs(model, folder, 1)
            yield f"{case.name}_constant", constant


def models() -> Iterator[tuple[str, bytes]]:
    for path in sorted(TESTS.glob("cases/*/model.onnx")):
        yield path.parent.name, path.read_bytes()
    for path in sorted(TESTS.glob("bad-models/*.onnx")):
        yield path.stem, path.read_bytes()
    for case in load_model_tests(kind="pytorch-operator"):
        yield case.name, Path(case.model_dir, "model.onnx").read_bytes()
    for name, model in [*conformance_models(), *((case.name, case.model()) for case in CASES)]:
        yield name, model.SerializeToString()


def hinted_engines() -> Iterator[tuple[str, bytes]]:
    """Loading one also simplifies its graph at the hinted shapes."""
    for case in CASES:
        if case.sizes[-1]:
            shapes = {name: array.shape for name, array in case.feeds(case.sizes[-1]).items()}
            yield case.name, camshaft.build(case.model(), device="cpu", shapes=shapes).to_bytes()


def reader_inputs() -> Iterator[tuple[str, bytes]]:
    grid = np.arange(6).reshape(2, 3)
    arrays = {code: grid.astype(code) for code in ("<f4", ">f8", "<f2", ">i2", "u1", "?", "S3", "<U2", ">U2")}
    arrays |= {"fortran": np.asfortranarray(grid), "scalar": np.array(1.5), "empty": np.zeros((0, 2))}
    for number, array in enumerate(arrays.values()):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version=(1 + number % 2, 0))
        yield f"{number}.npy", file.getvalue()
        if array.dtype.kind in "fiub" and array.dtype.isnative:
            yield f"{number}.pb", numpy_helper.from_array(array, "x").SerializeToString()
    for save in (np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, a=grid, b=arrays["<U2"])
        yield f"{save.__name__}.npz", file.getvalue()
    for number, text in enumerate(["image=1x3x8x8", "a=(1, 3)\nb=scalar\na=[2,3]", "a=b=0X7"]):
        yield f"{number}.txt", text.encode()


def text_models() -> Iterator[bytes]:
    for case in CASES[::40]:
        for form in ("json", "textproto", "onnxtxt"):
            text = onnx.serialization.registry.get(form).serialize_proto(case.model())
            if len(text) <= MOST_MODEL_BYTES:
                yield text


def images() -> Iterator[bytes]:
    picture = Image.fromarray(np.arange(90, dtype=np.uint8).reshape(5, 6, 3))
    for form, mode in itertools.product(("JPEG", "PNG", "WEBP", "BMP", "PPM"), ("RGB", "L")):
        file = io.BytesIO()
        picture.convert(mode).save(file, form)
        yield file.getvalue()


def calibration_table() -> bytes:
    bounds = (np.float32([-2]), np.float32([3]))
    with tempfile.TemporaryDirectory() as folder:
        write_calibration_table(calibrate.TensorsData(calibrate.CalibrationMethod.MinMax, {"x": bounds}), dir=folder)
        return Path(folder, "calibration.flatbuffers").read_bytes()


def tagged_inputs() -> Iterator[tuple[str, bytes]]:
    """In the order of the fuzzer's Tag."""
    kinds = [
        text_models(),
        images(),
        [b"TRT-8601-Entropy\nx: 3c010204\nx@low: bc010204\nx@high: 3f800000\nx@smoothing: 3f800000\nc@float: 1\n"],
        [calibration_table()],
        [
            b'[{"x": [[1, 3], [2, 3], [4, 3]]}]\n{"name": "n", "max_batch": 2, "channels_last": ["x"], '
            b'"values": [{"s": [[1], [2], [3]]}], "plugins": [{"name": "p", "version": "1", "space": ""}]}',
            b' [{"s": [2, 3]}]\n{}',
        ],
        [b'\x08\0\0\0{"a": 1}' + camshaft.build(CASES[0].model(), device="cpu").to_bytes()[:64]],
    ]
    for tag, inputs in enumerate(kinds, 1):
        for number, contents in enumerate(inputs):
            yield f"tagged_{tag}_{number}", bytes([tag]) + contents


def main(folder: Path) -> None:
    for target in ("onnx", "engine", "readers"):
        (folder / target).mkdir(parents=True, exist_ok=True)
    for number, (name, model) in enumerate(models()):
        if len(model) > MOST_MODEL_BYTES:
            continue
        (folder / "onnx" / f"{name}.onnx").write_bytes(model)
        with contextlib.suppress(camshaft.Error):
            engine = camshaft.build(model, device="cpu", precision="fp32" if number % 4 else "fp16").to_bytes()
            if len(engine) <= MOST_ENGINE_BYTES and not name.endswith("_constant"):
                (folder / "engine" / f"{name}.engine").write_bytes(engine)
    for name, engine in hinted_engines():
        if len(engine) <= MOST_ENGINE_BYTES:
            (folder / "engine" / f"{name}_hinted.engine").write_bytes(engine)
    for name, contents in [*reader_inputs(), *tagged_inputs()]:
        (folder / "readers" / name).write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
