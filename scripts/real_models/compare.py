#!/usr/bin/env python3
"""Runs real models through a saved Camshaft engine and through onnxruntime, at several sizes, and compares them.

Each model is exported or downloaded once, into --folder, and is then used as it is. That needs torch, torchvision,
transformers, timm, onnxscript and huggingface_hub. fcos and mask-rcnn have random weights and need no network.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it when it is imported.

import numpy as np
import onnx
import onnxruntime
from catalog import MODELS, Inputs, RealModel

import camshaft

TOLERANCE = 1e-4
FEWEST_DETECTIONS = 20


def obtain(name: str, folder: Path) -> Path:
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{name}: writing {path}", file=sys.stderr)
        unfinished = path.with_suffix(".partial.onnx")
        MODELS[name].write(unfinished)
        unfinished.rename(path)
    return path


def load_saved_engine(model: Path | bytes, device: str) -> camshaft.Engine:
    with tempfile.TemporaryDirectory() as folder:
        camshaft.build(model, device=device).save(Path(folder, "model.engine"))
        return camshaft.load(Path(folder, "model.engine"), device=device)


def in_canonical_order(detections: Inputs) -> Inputs:
    """Scores that differ by a rounding error may rank either way, so rows are sorted by label and place instead."""
    order = np.lexsort((detections["boxes"] @ np.array([1, 2, 3, 5]), detections["labels"]))
    return {name: rows[order] for name, rows in detections.items()}


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    """In the L2 norm. It is infinite for any difference in shape, in type, or between integers."""
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return np.inf
    if np.array_equal(got, want):
        return 0
    error = np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want.astype(float))
    return float(error) if want.dtype.kind == "f" and np.isfinite(error) else np.inf


def judge(model: RealModel, got: Inputs, want: Inputs) -> tuple[bool, str]:
    """Whether the outputs match, and what was seen."""
    if model.detects:
        got, want = in_canonical_order(got), in_canonical_order(want)
    error = max(relative_error(got[name], want[name]) for name in want)
    if not model.detects:
        return error < TOLERANCE, f"relative error {error:.1e}"
    count = len(want["scores"])
    return error < TOLERANCE and count >= FEWEST_DETECTIONS, f"relative error {error:.1e} over {count} detections"


def run_onnxruntime(session: onnxruntime.InferenceSession, inputs: Inputs) -> Inputs:
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def compare_whole(model: RealModel, path: Path, device: str) -> Iterator[tuple[bool, str]]:
    engine, session = load_saved_engine(path, device), onnxruntime.InferenceSession(path)
    for inputs in model.inputs():
        yield judge(model, engine.run(inputs), run_onnxruntime(session, inputs))


def cut_at(graph: onnx.GraphProto, values: Inputs) -> None:
    """Makes the users of each named value read a new input, of the same type and rank, in its place."""
    for node in graph.node:
        node.input[:] = [f"{name} given" if name in values else name for name in node.input]
    for name, value in values.items():
        element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(f"{name} given", element_type, [None] * value.ndim))


def compare_stages(model: RealModel, path: Path, device: str) -> Iterator[tuple[bool, str]]:
    """Each stage starts from onnxruntime's values. The unedited model must give finite outputs of the right shape."""
    proto = onnx.load(path)
    cuts = [node.output[0] for node in proto.graph.node if node.name in model.cuts]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    runs = [(inputs, run_onnxruntime(session, inputs)) for inputs in model.inputs()]
    cut_at(proto.graph, {name: runs[0][1][name] for name in cuts})
    whole, stages = load_saved_engine(path, device), load_saved_engine(proto.SerializeToString(), device)
    for inputs, want in runs:
        matches, report = judge(model, stages.run(inputs | {f"{name} given": want[name] for name in cuts}), want)
        is_sound = all(x.shape == want[name].shape and np.isfinite(x).all() for name, x in whole.run(inputs).items())
        unedited = "finite outputs of the right shape" if is_sound else "outputs of a wrong shape, or not finite"
        yield matches and is_sound, f"{report} in {len(cuts) + 1} stages; in one piece, {unedited}"


def compare(name: str, path: Path, device: str) -> bool:
    model = MODELS[name]
    verdicts = (compare_stages if model.cuts else compare_whole)(model, path, device)
    all_match = True
    for size, (matches, report) in zip(model.sizes, verdicts, strict=True):
        print(f"{'ok  ' if matches else 'FAIL'} {name} {'x'.join(map(str, size))}: {report}", flush=True)
        all_match &= matches
    return all_match


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--device", default="cpu", help="where Camshaft runs (default: cpu)")
    parser.add_argument("--folder", type=Path, default=Path("build/real-models"), help="where the models are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"there is no model named {', '.join(sorted(unknown))}")
    onnxruntime.set_default_logger_severity(3)

    failures = 0
    for name in arguments.models or MODELS:
        try:
            failures += not compare(name, obtain(name, arguments.folder), arguments.device)
        except camshaft.Error as error:
            print(f"FAIL {name}: {error}", flush=True)
            failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
