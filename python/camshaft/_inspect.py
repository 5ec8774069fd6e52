"""Looking inside a model or an engine."""

import json
import os
from collections.abc import Mapping
from typing import Any

from camshaft import _core
from camshaft._engine import Bytes, Engine, Inputs, ModelProto, Path, _output_names, _source, build
from camshaft._records import Diagnostic, Error


class Inspection:
    """What inspect() found. `report` is all of it, as `camshaft inspect --json` writes it."""

    __module__ = "camshaft"

    def __init__(self, report: dict[str, Any], engine: Engine | None) -> None:
        self.report = report
        self.engine = engine
        """None if there are obstacles."""
        self.operators: dict[str, int] = report.get("operators", {})
        """How many nodes use each operator. Empty for an engine, which does not keep the ONNX graph."""
        self.obstacles = [Diagnostic(**{**found, "details": tuple(found["details"])}) for found in report["obstacles"]]

    def __repr__(self) -> str:
        nodes, steps = sum(self.operators.values()), len(self.report["steps"])
        return f"<camshaft.Inspection: {nodes} nodes, {steps} steps, {len(self.obstacles)} obstacles>"

    def to_html(self, verification: Mapping[str, Any] | None = None) -> str:
        """A page that shows the graph and works offline, with the errors in a JSON report of `verify` if given."""
        errors = None if verification is None else json.dumps(verification)
        return _core.inspection_page(json.dumps(self.report), errors)


def inspect(
    model: Path | Bytes | ModelProto | Engine,
    *,
    profile: bool = False,
    inputs: Inputs | None = None,
    **build_options: Any,
) -> Inspection:
    """Describes an ONNX model, even one that does not build, or an Engine.

    Args:
        profile: Whether to run it and time each step. Inputs are generated, at the first shape that it is tuned for.
        inputs: Inputs to profile on instead.
        build_options: Those of build(). `effort` defaults to 0.
    """
    if isinstance(model, Engine):
        if build_options:
            raise TypeError(f"an Engine is built already, so it takes no {', '.join(build_options)}")
        return Inspection(json.loads(_core.inspect(None, None, b"", [], model._core.native(), profile, inputs)), model)

    engine, failure = None, None
    try:
        engine = build(model, **{"effort": 0, **build_options})
    except Error as error:
        failure = error
    path, onnx, folder = _source(model, build_options.get("data_folder"))
    file, contents = (path, None) if isinstance(model, str | os.PathLike) else (None, onnx)
    native = engine._core.native() if engine else None
    outputs = _output_names(build_options.get("outputs"))
    report = json.loads(_core.inspect(file, contents, folder, outputs, native, profile, inputs))
    if failure and not report["obstacles"]:
        raise failure
    return Inspection(report, engine)
