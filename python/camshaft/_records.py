"""The plain data that the API gives out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Diagnostic:
    """One obstacle. Only `cause` is always filled in; `node` and `op_type` are the ONNX node's."""

    node: str
    op_type: str
    opset: int
    cause: str
    details: tuple[str, ...]
    remedy: str


class Error(RuntimeError):
    """Every failure that Camshaft reports. The message shows all of `diagnostics`."""

    __module__ = "camshaft"

    def __init__(self, message: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(message)
        self.diagnostics = tuple(diagnostics)


class FallbackWarning(UserWarning):
    """Says what part of a compiled module runs in PyTorch, and why."""

    __module__ = "camshaft"


@dataclass(frozen=True)
class IoSpec:
    """An input or output. In `shape`, a size that varies is a name or formula. A sequence's shape is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None
    is_sequence: bool
    is_optional: bool
    is_read_on_host: bool
    """Passing this input in GPU memory makes the run wait for the GPU."""


@dataclass(frozen=True)
class Step:
    """One piece of an engine's work. Only a profile fills in the fields from `calls` to `floor_milliseconds`."""

    kind: str
    """One of kernel, view, shape, host, control and read_dim."""
    depth: int
    """How many Ifs and Loops enclose it."""
    operation: str
    results: str
    nodes: tuple[tuple[str, str], ...]
    """The name and operator of each ONNX node that it does the work of."""
    tactic: str
    calls: int
    milliseconds: float
    bytes: float
    flops: float
    floor_milliseconds: float
    """The time for `bytes` or `flops` at the device's peak rate, whichever is longer. 0 if the rates are unknown."""
    precision: str
    """The element type of a product's or convolution's operands, or else of its first result."""
    reads: tuple[int, ...]
    """The steps whose results it needs, by position in the same list."""


@dataclass(frozen=True)
class Quantization:
    """What became of a model's convolutions and matrix products, by the names of their nodes."""

    quantized: tuple[str, ...]
    kept_wide: dict[str, str]
    """Those that stay in floats, each with the reason."""
    error: float | None
    """After a calibration: the relative L2 error on the samples."""
    ranges: str | None
    """After a calibration: the method that chose the ranges."""
    cache: bytes = field(repr=False)
    """As `calibration_cache`, it gives the same model again without the samples."""


@dataclass(frozen=True)
class DeviceInfo:
    """A usable device. `name` is what build() and load() take, such as "cuda:0"."""

    name: str
    description: str
