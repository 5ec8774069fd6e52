"""What each array library needs beyond DLPack: its current stream, a contiguous copy, and a way back in.

A stream is a cudaStream_t as an integer, so the default stream is 0.
"""

import contextlib
import sys
from typing import Any, NamedTuple

import numpy as np

from camshaft._arrays import dtype_named

_CUDA_DEVICE_TYPES = (2, 13)  # kDLCUDA and kDLCUDAManaged.
_LEGACY_DEFAULT_STREAM = 1  # CUDA's other name for stream 0, and the only one that DLPack allows.


class Export(NamedTuple):
    capsule: object
    stream: int | None
    """The stream that the run must use."""
    crosses_streams: bool
    """Whether the library would reuse the memory without waiting for that stream."""
    home_stream: int | None = None
    """The library's current stream, if it is known."""


def stream_handle(stream: Any) -> int:
    """Takes an integer, a stream of torch or CuPy, or anything with __cuda_stream__."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    return 0 if handle == _LEGACY_DEFAULT_STREAM else handle


def _is_on_gpu(array: Any) -> bool:
    return array.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES


class Adapter:
    """Serves any library. Its streams are unknown, so runs go to the default one."""

    def __init__(self, namespace: Any) -> None:
        self.namespace = namespace

    def export(self, array: Any, stream: int | None, writable: bool) -> Export:
        array = self.detached(array) if writable else self.contiguous(self.detached(array))
        if not _is_on_gpu(array):
            return Export(self.capsule(array, None, writable), stream, crosses_streams=False)
        current = self.current_stream(array)
        if stream is None:
            stream = current or 0
        return Export(
            self.capsule(array, stream or _LEGACY_DEFAULT_STREAM, writable), stream, stream != current, current
        )

    def wrap(self, output: Any) -> Any:
        if self.namespace is not None:
            return self.namespace.from_dlpack(output)
        return output if _is_on_gpu(output) else np.from_dlpack(output)

    def on_host(self, array: Any) -> Any:
        """As something that NumPy takes."""
        return array

    def detached(self, array: Any) -> Any:
        return array

    def contiguous(self, array: Any) -> Any:
        return array

    def current_stream(self, array: Any) -> int | None:
        return None

    def capsule(self, array: Any, stream: int | None, writable: bool) -> object:
        options = {} if stream is None else {"stream": stream}
        if writable:  # Only DLPack 1 can say that an array is read-only.
            with contextlib.suppress(TypeError):
                return array.__dlpack__(max_version=(1, 0), **options)
        return array.__dlpack__(**options)


class TorchAdapter(Adapter):
    def on_host(self, array: Any) -> Any:
        # NumPy has bfloat16 and the 8-bit floats only from ml_dtypes, which torch does not know.
        as_bytes = array.detach().cpu().contiguous().flatten().view(self.namespace.uint8).numpy()
        return as_bytes.view(dtype_named(str(array.dtype).removeprefix("torch."))).reshape(array.shape)

    def detached(self, array: Any) -> Any:
        return array.detach()

    def contiguous(self, array: Any) -> Any:
        return array.contiguous()

    def current_stream(self, array: Any) -> int | None:
        return stream_handle(self.namespace.cuda.current_stream(array.device))

    def capsule(self, array: Any, stream: int | None, writable: bool) -> object:
        with self.namespace.cuda.device_of(array):  # torch exports only from its current device.
            return super().capsule(array, stream, writable)


class CupyAdapter(Adapter):
    def on_host(self, array: Any) -> Any:
        return array.get()

    def contiguous(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else array.copy(order="C")

    def current_stream(self, array: Any) -> int | None:
        return stream_handle(self.namespace.cuda.get_current_stream(array.device.id))


def adapter_for(array: Any) -> Adapter:
    for name, array_type, adapter in (("torch", "Tensor", TorchAdapter), ("cupy", "ndarray", CupyAdapter)):
        library = sys.modules.get(name)
        if library is not None and isinstance(array, getattr(library, array_type)):
            return adapter(library)
    return Adapter(array.__array_namespace__() if hasattr(array, "__array_namespace__") else None)
