"""Standard ONNX in, smaller standard ONNX out."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

from camshaft import _core
from camshaft._engine import Bytes, Inputs, ModelProto, Path, ShapeHint, _encode, _hints, _source


@dataclass(frozen=True)
class NodeChange:
    """A node that was removed, or else rewritten, and why."""

    node: str
    op_type: str
    removed: bool
    reason: str


@dataclass(frozen=True)
class Simplified:
    """What simplify() did. `before` and `after` count the nodes of each operator, in subgraphs too."""

    onnx: bytes = field(repr=False)
    """The serialized model, or nothing if it was written to `files`."""
    files: tuple[str, ...]
    before: dict[str, int]
    after: dict[str, int]
    changes: tuple[NodeChange, ...] = field(repr=False)
    checked_runs: int
    """The sets of inputs on which both models agreed. If there were none, `unchecked_reason` says why."""
    largest_error: float
    unchecked_reason: str


def simplify(
    model: Path | Bytes | ModelProto,
    output: Path | None = None,
    *,
    fix_shapes: ShapeHint | None = None,
    drop_outputs: Sequence[str] = (),
    fold: bool = True,
    rewrite: bool = True,
    fuse: bool = True,
    keep_initializer_inputs: bool = False,
    max_folded_bytes: int = 1 << 20,
    external_data: bool = False,
    check: bool = True,
    tolerance: float = 1e-4,
    inputs: Inputs | None = None,
    shapes: ShapeHint | Sequence[ShapeHint] | None = None,
    data_folder: Path | None = None,
) -> Simplified:
    """Simplifies an ONNX model. If the result differs from the original, it raises Error and writes nothing.

    Args:
        output: Where to write the result. Without it, the result is returned as bytes.
        fix_shapes: Shapes to declare inputs with, by name. Other inputs stay as dynamic as they are.
        drop_outputs: Outputs to remove, with what only they need.
        fold: Whether nodes whose results are constant become initializers.
        rewrite: Whether nodes that repeat others or change nothing are removed, and shape arithmetic is shortened.
        fuse: Whether normalizations, scales and biases are merged into the weights before them.
        keep_initializer_inputs: Whether an input that has an initializer stays an input.
        max_folded_bytes: A result that is larger than the constants it comes from is folded only up to this size.
        external_data: Whether the weights go to `output` + ".data", as they do anyway if they were external or large.
        check: Whether both models are run and compared. A check that is not possible gives a warning.
        tolerance: The largest relative L2 error of a float output.
        inputs: What to check on. By default, inputs are generated.
        shapes: The shapes of generated inputs, or a list of such sets. By default, a few are tried.
        data_folder: Where the external data is, for a model that is not given as a path.
    """
    path, serialized, folder = _source(model, data_folder)
    settings = {
        "path": path,
        "data_folder": folder,
        "output": _encode(output or ""),
        "fix_shapes": _hints(fix_shapes or {})[0],
        "drop_outputs": list(drop_outputs),
        "fold": bool(fold),
        "rewrite": bool(rewrite),
        "fuse": bool(fuse),
        "keep_initializer_inputs": bool(keep_initializer_inputs),
        "max_folded_bytes": int(max_folded_bytes),
        "external_data": bool(external_data),
        "check": bool(check),
        "tolerance": float(tolerance),
        "shapes": _hints(shapes),
    }
    onnx, files, before, after, changes, runs, error, reason = _core.simplify(serialized, inputs, settings)
    if check and runs == 0:
        warnings.warn(f"the simplified model was not checked: {reason}", stacklevel=2)
    return Simplified(
        onnx, tuple(files), before, after, tuple(NodeChange(*row) for row in changes), runs, error, reason
    )
