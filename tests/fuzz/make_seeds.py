"""Writes the fuzzers' first inputs, made from the models of the other tests, to FOLDER/onnx, /engine and /readers."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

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
    for name, contents in reader_inputs():
        (folder / "readers" / name).write_bytes(contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
