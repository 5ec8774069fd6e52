"""What the driver says of the calling thread's CUDA context, which the script may have made itself."""

import ctypes
import functools
from typing import Any

import camshaft
from camshaft.compat.tensorrt._basics import ILogger, Severity

_POINTER_ATTRIBUTE_MEMORY_TYPE = 2
_MEMORY_TYPE_DEVICE = 2
_told_of_cpu = False


@functools.cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def current_device() -> str:
    """The `device` option that stands for the current context's GPU."""
    driver, index = _driver(), ctypes.c_int()
    has_context = driver is not None and driver.cuCtxGetDevice(ctypes.byref(index)) == 0
    return f"cuda:{index.value}" if has_context else "auto"


def is_device_address(address: int) -> bool:
    driver, kind = _driver(), ctypes.c_uint()
    if driver is None:
        return False
    status = driver.cuPointerGetAttribute(ctypes.byref(kind), _POINTER_ATTRIBUTE_MEMORY_TYPE, ctypes.c_uint64(address))
    return bool(status == 0 and kind.value == _MEMORY_TYPE_DEVICE)


def copy_to_host(target: int, source: int, size: int) -> None:
    driver = _driver()
    if driver is None or driver.cuMemcpyDtoH_v2(
        ctypes.c_void_p(target), ctypes.c_uint64(source), ctypes.c_size_t(size)
    ):
        raise camshaft.Error(f"{size} bytes cannot be read at the GPU's address {source:#x}: is the buffer too small?")


def read_into(array: Any, address: int) -> None:
    """From the host or the GPU, whichever the address is on."""
    if is_device_address(address):
        copy_to_host(array.ctypes.data, address, array.nbytes)
    else:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)


def synchronize(stream: int) -> None:
    if driver := _driver():
        driver.cuStreamSynchronize(ctypes.c_void_p(stream))


def record_event(event: int, stream: int) -> None:
    if driver := _driver():
        driver.cuEventRecord(ctypes.c_void_p(event), ctypes.c_void_p(stream))


def say_once_if_on_cpu(engine: camshaft.Engine, logger: ILogger) -> None:
    global _told_of_cpu
    if engine.device == "cpu" and not _told_of_cpu:
        _told_of_cpu = True
        logger.log(Severity.WARNING, "No GPU is usable, so engines run on the CPU and take host addresses")
