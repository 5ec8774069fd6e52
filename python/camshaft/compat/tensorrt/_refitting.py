"""TensorRT's refitters, which change an engine in place, over Engine.refit(), which makes another."""

import math
import os
from typing import Any

import numpy as np

import camshaft
from camshaft._arrays import dtype_named
from camshaft.compat.tensorrt import _cuda
from camshaft.compat.tensorrt._basics import NUMPY_NAMES, DataType, ILogger, Scoped, Severity, data_type_of
from camshaft.compat.tensorrt._engine import ICudaEngine
from camshaft.compat.tensorrt._enums import TensorLocation


class Weights:
    """Weights(array), Weights(type), or Weights(type, address, count). It does not own an address's memory."""

    def __init__(self, a: Any = DataType.FLOAT, ptr: int = 0, count: int = 0) -> None:
        self.array = None if isinstance(a, DataType) else np.ascontiguousarray(a)
        self.dtype = a if self.array is None else data_type_of(self.array.dtype)
        self.address = ptr if self.array is None else self.array.ctypes.data
        self.size = count if self.array is None else self.array.size
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.size

    def numpy(self) -> Any:
        copy = np.empty(self.size, dtype_named(NUMPY_NAMES[self.dtype]))
        if self.address:
            _cuda.read_into(copy, self.address)
        return copy


def _refit(engine: ICudaEngine, logger: ILogger, weights: Any, **options: Any) -> bool:
    try:
        engine.camshaft_engine = engine.camshaft_engine.refit(weights, **options)
    except camshaft.Error as error:
        logger.log(Severity.ERROR, str(error))
        return False
    return True


class Refitter(Scoped):
    max_threads = 1

    def __init__(self, engine: ICudaEngine, logger: ILogger) -> None:
        if not engine.refittable:
            raise camshaft.Error("The engine is not refittable: build it with BuilderFlag.REFIT")
        self.engine = engine
        self.logger = logger
        self._specs = {spec.name: spec for spec in engine.camshaft_engine.weights}
        self._given: dict[str, tuple[Weights, TensorLocation]] = {}

    def get_all_weights(self) -> list[str]:
        return list(self._specs)

    def get_missing_weights(self) -> list[str]:
        """The engine keeps them all, so any may change alone."""
        return []

    def get_missing(self) -> tuple[list[str], list[Any]]:
        return [], []

    def get_weights_prototype(self, weights_name: str) -> Weights:
        spec = self._specs[weights_name]
        return Weights(data_type_of(spec.dtype), 0, math.prod(map(int, spec.shape or ())))

    def set_named_weights(self, name: str, weights: Any, location: TensorLocation = TensorLocation.HOST) -> bool:
        given = weights if isinstance(weights, Weights) else Weights(weights)
        if name not in self._specs:
            self.logger.log(Severity.ERROR, f'The engine has no weight named "{name}"')
            return False
        known = self.get_weights_prototype(name)
        if (given.dtype, given.size) != (known.dtype, known.size) or (given.size and not given.address):
            message = f'Weight "{name}" is {known.size} of {known.dtype.name}, not {given.size} of {given.dtype.name}'
            self.logger.log(Severity.ERROR, message if given.address else f'Weight "{name}" has a null address')
            return False
        self._given[name] = given, location
        return True

    def get_named_weights(self, weights_name: str) -> Weights:
        return self._given[weights_name][0] if weights_name in self._given else Weights()

    def get_weights_location(self, weights_name: str) -> TensorLocation:
        return self._given[weights_name][1] if weights_name in self._given else TensorLocation.HOST

    def unset_named_weights(self, weights_name: str) -> bool:
        return self._given.pop(weights_name, None) is not None

    def refit_cuda_engine(self) -> bool:
        arrays = {name: given.numpy().reshape(self._specs[name].shape) for name, (given, _) in self._given.items()}
        return not arrays or _refit(self.engine, self.logger, arrays)

    def refit_cuda_engine_async(self, stream_handle: int) -> bool:
        _cuda.synchronize(stream_handle)
        return self.refit_cuda_engine()


class OnnxParserRefitter(Scoped):
    """It refits at once, which leaves refit_cuda_engine() only the weights that are set by name."""

    num_errors = 0

    def __init__(self, refitter: Refitter, logger: ILogger) -> None:
        self._engine = refitter.engine
        self._logger = logger

    def refit_from_file(self, model: str) -> bool:
        return _refit(self._engine, self._logger, model)

    def refit_from_bytes(self, model: bytes, path: str | None = None) -> bool:
        return _refit(self._engine, self._logger, model, data_folder=path and (os.path.dirname(path) or "."))
