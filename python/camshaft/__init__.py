"""Camshaft compiles an ONNX model into a tuned engine, and runs it on an NVIDIA GPU or a CPU."""

import atexit

from camshaft import _core
from camshaft._compile import compile
from camshaft._core import DeviceArray, Dim
from camshaft._engine import Engine, build, devices, load
from camshaft._inspect import Inspection, inspect
from camshaft._operators import TensorType, load_plugin, register_operator
from camshaft._quantize import quantize
from camshaft._records import DeviceInfo, Diagnostic, Error, FallbackWarning, IoSpec, Quantization, Step
from camshaft._sequence import Sequence
from camshaft._simplify import NodeChange, Simplified, simplify
from camshaft._verify import Fault, Verification, verify

__all__ = [
    "DeviceArray",
    "DeviceInfo",
    "Diagnostic",
    "Dim",
    "Engine",
    "Error",
    "FallbackWarning",
    "Fault",
    "Inspection",
    "IoSpec",
    "NodeChange",
    "Quantization",
    "Sequence",
    "Simplified",
    "Step",
    "TensorType",
    "Verification",
    "build",
    "compile",
    "devices",
    "inspect",
    "load",
    "load_plugin",
    "quantize",
    "register_operator",
    "simplify",
    "verify",
]
__version__: str = _core.version

# Tuning must not be under way while the interpreter and the CUDA libraries shut down.
atexit.register(_core.stop_background_work)
