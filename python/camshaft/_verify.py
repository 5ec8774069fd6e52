"""Checking an engine against the model that it was built from."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from camshaft import _core
from camshaft._engine import (
    Bytes,
    Engine,
    ModelProto,
    Path,
    Progress,
    ShapeHint,
    _encode,
    _hints,
    _output_names,
    _source,
    build,
    load,
)
from camshaft._records import Error


@dataclass(frozen=True)
class Fault:
    """The first kernel that explains a mismatch."""

    kind: Literal["overflow", "kernel", "graph", "rounding"]
    nodes: tuple[str, ...]
    """The names of the ONNX nodes that it does the work of."""
    explanation: str


@dataclass(frozen=True)
class Verification:
    """What verify() found. It is true if the engine passed, and prints as `camshaft verify` does."""

    passed: bool
    error: float
    """The largest relative L2 error of an output."""
    fault: Fault | None
    report: dict[str, Any] = field(repr=False)
    """Everything, as `camshaft verify --json` writes it."""
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text


def verify(
    model: Path | Bytes | ModelProto,
    engine: Engine | Path | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    expected: Mapping[str, Any] | None = None,
    shapes: ShapeHint | Sequence[ShapeHint] | None = None,
    tolerance: float | None = None,
    kernels: bool = False,
    reduce: Path | None = None,
    reduce_limit_seconds: float = 120,
    device: str = "auto",
    precision: Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"] = "fp32",
    outputs: str | Sequence[str] | None = None,
    threads: int | None = None,
    data_folder: Path | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Runs an engine against the reference interpreter, and on a mismatch finds the first kernel at fault.

    Args:
        engine: An engine or its file. By default, one is built with `device`, `precision` and `outputs`.
        inputs: NumPy arrays by name. Those left out are made up.
        expected: Outputs to compare with, by name, in place of the interpreter's.
        shapes: Input shapes to run at. By default, a few if the model is dynamic.
        tolerance: On each output's relative L2 error. By default, it depends on the engine's precision.
        kernels: Whether to report every kernel's error even if the outputs are right.
        reduce: Where to write the smallest model that shows a mismatch. Its inputs go beside it.
        reduce_limit_seconds: When to stop reducing, and write the smallest model so far.
    """
    if engine is None:
        engine = build(
            model,
            device=device,
            precision=precision,
            outputs=outputs,
            shapes=shapes,
            check_overflow=False,
            threads=threads,
            data_folder=data_folder,
            progress=progress,
        )
    elif not isinstance(engine, Engine):
        if reduce and not isinstance(engine, Bytes):
            _core.refuse_to_replace(_encode(reduce), [(_encode(engine), "the engine")])
        engine = load(engine, device=device, threads=threads, progress=progress)
    if outputs is not None and _output_names(outputs) != [output.name for output in engine.outputs]:
        raise Error("the engine was built with other outputs\n  remedy: leave `outputs` out, or build it again")
    serialized, text = _core.verify_engine(
        engine._core.native(),
        _source(model, data_folder),
        _core.RuntimeOptions(engine.device, threads or 0, False, progress),
        _core.BuildOptions(engine.precision, _hints(shapes), 0, 0),
        dict(inputs or {}),
        dict(expected or {}),
        tolerance or 0,
        kernels,
        _encode(reduce or ""),
        reduce_limit_seconds,
    )
    report = json.loads(serialized)
    error = max((output["error"] for run in report["runs"] for output in run["outputs"]), default=0)
    return Verification(report["passed"], error, _fault_of(report["runs"][-1]), report, text)


def _fault_of(run: dict[str, Any]) -> Fault | None:
    if (fault := run["fault"]) is None:
        return None
    nodes = tuple(node["name"] for node in run["kernels"][fault["kernel"]]["nodes"])
    return Fault(fault["kind"], nodes, fault["explanation"])
