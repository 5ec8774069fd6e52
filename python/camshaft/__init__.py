"""Camshaft compiles an ONNX model into a tuned engine, and runs it on an NVIDIA GPU or a CPU.

engine = camshaft.build("model.onnx", precision="fp16")
outputs = engine.run({"image": array})
"""

import atexit
import os
import sys

_flags = sys.getdlopenflags()
sys.setdlopenflags(os.RTLD_LAZY)
from camshaft import _core  # noqa: E402

sys.setdlopenflags(_flags)

from camshaft._core import DeviceArray  # noqa: E402
from camshaft._engine import Engine, build, devices, load  # noqa: E402
from camshaft._records import DeviceInfo, Diagnostic, Error, IoSpec, Step  # noqa: E402

__all__ = ["DeviceArray", "DeviceInfo", "Diagnostic", "Engine", "Error", "IoSpec", "Step", "build", "devices", "load"]
__version__: str = _core.version

# Tuning must not be under way while the interpreter and the CUDA libraries shut down.
atexit.register(_core.stop_background_work)
