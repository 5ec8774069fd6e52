"""Element types, shapes, host memory and loggers."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from camshaft._arrays import dtype_named
from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._enums import Enumeration

_Self = TypeVar("_Self")


class Scoped:
    """Scripts put nearly every object in a `with` block, and go on using it afterwards."""

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class DataType(Enumeration):
    FLOAT = 0
    HALF = 1
    INT8 = 2
    INT32 = 3
    BOOL = 4
    UINT8 = 5
    FP8 = 6
    BF16 = 7
    INT64 = 8
    INT4 = 9
    FP4 = 10
    E8M0 = 11
    # TensorRT lacks these, but a model may have them.
    DOUBLE = 100
    INT16 = 101

    @property
    def itemsize(self) -> int:
        return dtype_named(NUMPY_NAMES[self]).itemsize


NUMPY_NAMES = {
    DataType.FLOAT: "float32",
    DataType.HALF: "float16",
    DataType.INT8: "int8",
    DataType.INT32: "int32",
    DataType.BOOL: "bool",
    DataType.UINT8: "uint8",
    DataType.FP8: "float8_e4m3fn",
    DataType.BF16: "bfloat16",
    DataType.INT64: "int64",
    DataType.INT4: "int4",
    DataType.FP4: "float4_e2m1fn",
    DataType.E8M0: "float8_e8m0fnu",
    DataType.DOUBLE: "float64",
    DataType.INT16: "int16",
}


def data_type_of(dtype: np.dtype[Any]) -> DataType:
    for data_type, name in NUMPY_NAMES.items():
        if name == dtype.name:
            return data_type
    raise TypeError(f"TensorRT's interface has no type for {dtype}: run this model with camshaft.Engine.run()")


def nptype(trt_type: DataType) -> type[np.generic]:
    if trt_type in (DataType.FP8, DataType.BF16, DataType.INT4, DataType.FP4, DataType.E8M0):
        raise TypeError(f"NumPy has no type for {trt_type.name}")
    scalar_type: type[np.generic] = np.dtype(NUMPY_NAMES[trt_type]).type
    return scalar_type


class Dims(list[int]):
    """A shape, in which -1 is a size that varies. It equals any sequence of the same sizes."""

    MAX_DIMS = 8

    def __init__(self, *sizes: Any) -> None:
        """Takes a sequence, or as Dims2, Dims3 and Dims4 do, the sizes themselves."""
        is_sequence = len(sizes) == 1 and isinstance(sizes[0], Iterable)
        super().__init__(int(size) for size in (sizes[0] if is_sequence else sizes))

    @property
    def h(self) -> int:
        return int(self[0])

    @property
    def w(self) -> int:
        return int(self[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]  # A slice is a tuple, which scripts add to tuples.

    def __radd__(self, other: Sequence[int]) -> tuple[int, ...]:
        return (*other, *self)

    def __repr__(self) -> str:
        return repr(tuple(self))


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class Weights:
    """Weights(array), Weights(type), or Weights(type, address, count). It does not own an address's memory."""

    def __init__(self, a: Any = DataType.FLOAT, ptr: int = 0, count: int = 0) -> None:
        self.array = None if isinstance(a, DataType) else np.ascontiguousarray(a)
        self.dtype: DataType = a if self.array is None else data_type_of(self.array.dtype)
        self.address = ptr if self.array is None else self.array.ctypes.data
        self.size = count if self.array is None else self.array.size
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.size

    def numpy(self) -> Any:
        copy = np.empty(self.size, dtype_named(NUMPY_NAMES[self.dtype]))
        if self.address:
            _native.copy_to_host(copy.ctypes.data, self.address, copy.nbytes)
        return copy


def as_weights(given: Any) -> Weights:
    return given if isinstance(given, Weights) else Weights() if given is None else Weights(given)


class IHostMemory(bytes, Scoped):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)


class Severity(Enumeration):
    INTERNAL_ERROR = 0
    ERROR = 1
    WARNING = 2
    INFO = 3
    VERBOSE = 4


class ILogger(Scoped):
    Severity: ClassVar = Severity
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Any, msg: str) -> None:
        raise NotImplementedError("a subclass of ILogger defines log()")


class Logger(ILogger):
    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[TRT] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


def log_to(logger: ILogger) -> Callable[[int, str], None]:
    return lambda severity, message: logger.log(Severity(severity), message)
