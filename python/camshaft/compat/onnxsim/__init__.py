"""Stands in for the onnxsim package, over camshaft.simplify."""

import os
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx

import camshaft

__all__ = ["simplify"]

Shapes = Mapping[str, Sequence[int]] | Mapping[str | None, Sequence[int]]
Model = str | os.PathLike[str] | onnx.ModelProto

_UNITS = {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30}


def simplify(
    model: Model,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Shapes | None = None,
    test_input_shapes: Shapes | None = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, Any] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: str | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str = "1.5GB",
    mutable_initializer: bool = False,
    *,
    input_shapes: Shapes | None = None,
) -> tuple[onnx.ModelProto, bool]:
    """Gives the simplified model, and whether it passed the check. With check_n=0 there is no check."""
    if custom_lib:
        warnings.warn("custom_lib is not loaded: custom operators are left as they are", stacklevel=2)
    # With the old dynamic_input_shape, input_shapes were only for the check.
    if dynamic_input_shape:
        test_input_shapes = test_input_shapes or input_shapes
    else:
        overwrite_input_shapes = overwrite_input_shapes or input_shapes
    skips_fusion = skip_fuse_bn or any(name.startswith("fuse_") for name in skipped_optimizers or ())
    options: dict[str, Any] = {
        "fix_shapes": _by_name(overwrite_input_shapes, model),
        "drop_outputs": unused_output or (),
        "fold": not skip_constant_folding,
        "rewrite": perform_optimization,
        "fuse": perform_optimization and not skips_fusion,
        "keep_initializer_inputs": mutable_initializer,
        "max_folded_bytes": _size_in_bytes(tensor_size_threshold),
        "inputs": input_data or None,
        "shapes": _by_name(test_input_shapes, model),
    }
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "simplified.onnx")
        try:
            camshaft.simplify(model, output, check=check_n > 0, **options)
        except camshaft.Error as error:
            if check_n == 0:
                raise
            # A failed check still gives the model. Any other error comes again here.
            camshaft.simplify(model, output, check=False, **options)
            warnings.warn(str(error), stacklevel=2)
            return onnx.load(output), False
        return onnx.load(output), True


def _by_name(shapes: Shapes | None, model: Model) -> dict[str, Sequence[int]] | None:
    """The shape of a model's only input may be given with no name."""
    if not shapes:
        return None
    return {name or _only_input(model): shape for name, shape in shapes.items()}


def _only_input(model: Model) -> str:
    graph = (model if isinstance(model, onnx.ModelProto) else onnx.load(model, load_external_data=False)).graph
    weights = {initializer.name for initializer in graph.initializer}
    names: list[str] = [declared.name for declared in graph.input if declared.name not in weights]
    if len(names) != 1:
        raise camshaft.Error(
            f"the model has the inputs {', '.join(names)}, so each shape needs a name, as NAME:1,3,8,8"
        )
    return names[0]


def _size_in_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d*)?)\s*([KMG]?B)", text.strip().upper())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 1KB or 1.5GB")
    return int(float(match[1]) * _UNITS[match[2]])
