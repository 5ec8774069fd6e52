"""TensorRT's refitters, which change an engine in place, over Engine.refit(), which makes another."""

import math
import os
from typing import Any

import camshaft
from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import ILogger, Scoped, Severity, Weights, as_weights, data_type_of
from camshaft.compat.tensorrt._engine import ICudaEngine
from camshaft.compat.tensorrt._enums import TensorLocation, WeightsRole


def _refit(engine: ICudaEngine, logger: ILogger, weights: Any, **options: Any) -> bool:
    try:
        engine.camshaft_engine = engine.camshaft_engine.refit(weights, **options)
    except camshaft.Error as error:
        logger.log(Severity.ERROR, str(error))
        return False
    return True


class Refitter(Scoped):
    max_threads = 1
    weights_validation = True
    error_recorder = None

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
        given = as_weights(weights)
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

    def set_weights(self, layer_name: str, role: WeightsRole, weights: Any) -> bool:
        """For a layer that was added, not parsed."""
        return self.set_named_weights(f"{layer_name} {role.name}", weights)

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
        _native.synchronize(stream_handle)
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
