"""Calibrators and dynamic ranges, as the samples and the cache that camshaft.build() takes."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import camshaft
from camshaft._arrays import dtype_named
from camshaft.compat.tensorrt import _cuda
from camshaft.compat.tensorrt._basics import NUMPY_NAMES
from camshaft.compat.tensorrt._enums import CalibrationAlgoType
from camshaft.compat.tensorrt._network import ITensor

_CACHE_HEADER = b"TRT-101600-EntropyCalibration2"


class IInt8Calibrator:
    """Scripts subclass it."""

    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[Any] | None:
        """The address of each named input, or None after the last batch."""
        return None

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: bytes) -> None:
        pass


class IInt8MinMaxCalibrator(IInt8Calibrator):
    def get_algorithm(self) -> CalibrationAlgoType:
        return CalibrationAlgoType.MINMAX_CALIBRATION


def with_dynamic_ranges(cache: bytes, tensors: Iterable[ITensor]) -> bytes:
    """Later lines of a cache replace earlier ones."""
    lines = [
        f"{tensor.name}: {struct.pack('>f', max(map(abs, tensor.dynamic_range)) / 127).hex()}".encode()
        for tensor in tensors
        if tensor.dynamic_range is not None
    ]
    return b"\n".join([cache or _CACHE_HEADER, *lines]) if lines else cache


class Batches(Sequence[dict[str, Any]]):
    """A calibrator gives each batch once, and calibration reads it several times, so they wait in `folder`."""

    def __init__(self, calibrator: IInt8Calibrator, buffers: Mapping[str, Any], folder: Path) -> None:
        self._buffers = buffers
        self._paths: list[list[Path]] = []
        while addresses := calibrator.get_batch(list(buffers)):
            if len(addresses) != len(buffers):
                raise camshaft.Error(f"get_batch() gave {len(addresses)} addresses for the inputs {list(buffers)}")
            self._paths.append([folder / f"{len(self._paths)}.{i}" for i in range(len(buffers))])
            for buffer, address, path in zip(buffers.values(), addresses, self._paths[-1], strict=True):
                _copy(buffer, int(address))
                buffer.tofile(path)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, position: Any) -> Any:
        files = zip(self._buffers.items(), self._paths[position], strict=True)
        return {name: np.fromfile(path, like.dtype).reshape(like.shape) for (name, like), path in files}


def batch_buffers(inputs: Iterable[ITensor], shapes: Mapping[str, Sequence[int]], narrow_int64: bool) -> dict[str, Any]:
    buffers = {}
    for tensor in inputs:
        shape = shapes.get(tensor.name, tensor.shape)
        if any(size < 0 for size in shape):
            raise camshaft.Error(f'Calibration needs the shape of "{tensor.name}": call set_calibration_profile()')
        dtype = tensor.bound_dtype(narrow_int64)
        if dtype is None:
            raise camshaft.Error(f'A calibrator cannot give "{tensor.name}", which is not a tensor of numbers')
        buffers[tensor.name] = np.empty(tuple(shape), dtype_named(NUMPY_NAMES[dtype]))
    return buffers


def _copy(buffer: Any, address: int) -> None:
    if address == 0:
        raise camshaft.Error("get_batch() gave a null address")
    _cuda.read_into(buffer, address)
