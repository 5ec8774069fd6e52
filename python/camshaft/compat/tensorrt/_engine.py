"""The runtime, and engines in both the binding style of versions 7 and 8 and the tensor-name style of version 10."""

import json
from collections.abc import Iterator
from typing import Any

import camshaft
from camshaft.compat.tensorrt import _cuda
from camshaft.compat.tensorrt._basics import DataType, Dims, IHostMemory, ILogger, Scoped, Severity, data_type_of
from camshaft.compat.tensorrt._context import IExecutionContext
from camshaft.compat.tensorrt._enums import TensorFormat, TensorIOMode, TensorLocation

# A JSON list with an object for each profile, giving inputs' least, usual and greatest shapes. trtexec writes it too.
PROFILES_NOTE = "tensorrt.profiles"

Binding = int | str


class ICudaEngine(Scoped):
    """As in version 8, the bindings repeat for each profile."""

    # Scripts multiply their buffers' sizes by this, and the shapes already hold the batch.
    max_batch_size = 1
    has_implicit_batch_dimension = False
    # Contexts bring their own memory.
    device_memory_size = device_memory_size_v2 = 0
    name = ""

    def __init__(self, engine: camshaft.Engine, logger: ILogger) -> None:
        _cuda.say_once_if_on_cpu(engine, logger)
        self.camshaft_engine = engine
        self.logger = logger
        self.refittable = engine.refittable
        self.profiles: list[dict[str, list[list[int]]]] = json.loads(engine.notes.get(PROFILES_NOTE, "[]")) or [{}]
        self._names = [spec.name for spec in engine.inputs + engine.outputs]
        self._specs = {spec.name: spec for spec in engine.outputs + engine.inputs}
        self.num_io_tensors = len(self._names)
        self.num_optimization_profiles = len(self.profiles)
        self.num_bindings = self.num_io_tensors * self.num_optimization_profiles

    def serialize(self) -> IHostMemory:
        return IHostMemory(self.camshaft_engine.to_bytes())

    def create_execution_context(self, strategy: Any = None) -> IExecutionContext:
        return IExecutionContext(self)

    create_execution_context_without_device_memory = create_execution_context

    @property
    def num_layers(self) -> int:
        return sum(step.kind != "view" for step in self.camshaft_engine.steps())

    def __len__(self) -> int:
        return self.num_bindings

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __getitem__(self, binding: Binding) -> Binding:
        return self.get_binding_index(binding) if isinstance(binding, str) else self.get_binding_name(binding)

    def spec_of(self, binding: Binding) -> camshaft.IoSpec:
        index = self.get_binding_index(binding) if isinstance(binding, str) else binding
        if not 0 <= index < self.num_bindings:
            raise IndexError(f"the engine has no tensor {binding!r}: its tensors are {self._names}")
        return self._specs[self._names[index % self.num_io_tensors]]

    def get_binding_name(self, index: int) -> str:
        profile = index // self.num_io_tensors
        return self.spec_of(index).name + (f" [profile {profile}]" if profile else "")

    def get_binding_index(self, name: str) -> int:
        if name in self._specs:
            return self._names.index(name)
        return next((index for index in range(self.num_bindings) if self.get_binding_name(index) == name), -1)

    def binding_is_input(self, binding: Binding) -> bool:
        return self.spec_of(binding) in self.camshaft_engine.inputs

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._specs:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if self.binding_is_input(name) else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: Binding) -> Dims:
        return Dims.of(self.spec_of(name).shape)

    def get_tensor_dtype(self, name: Binding) -> DataType:
        return data_type_of(self.spec_of(name).dtype)

    def get_tensor_format(self, name: Binding, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def is_shape_inference_io(self, name: Binding) -> bool:
        spec = self.spec_of(name)
        return spec.is_read_on_host and spec.dtype.kind == "i"

    def get_tensor_location(self, name: Binding) -> TensorLocation:
        return TensorLocation.HOST if self.is_shape_inference_io(name) else TensorLocation.DEVICE

    def get_tensor_profile_shape(self, name: Binding, profile_index: int) -> list[Dims]:
        shape = self.get_tensor_shape(name)
        bounds = self.profiles[profile_index].get(self.spec_of(name).name, [shape] * 3)
        if -1 in bounds[0]:
            raise ValueError(f"{name!r} has the shape {shape}, and the engine was built with no profile for it")
        return [Dims(bound) for bound in bounds]

    def get_profile_shape(self, profile_index: int, binding: Binding) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    def is_execution_binding(self, binding: Binding) -> bool:
        return not self.is_shape_inference_io(binding)

    get_tensor_name = get_binding_name
    get_binding_shape = get_tensor_shape
    get_binding_dtype = get_tensor_dtype
    get_binding_format = get_tensor_format
    get_location = get_tensor_location
    is_shape_binding = is_shape_inference_io


class Runtime(Scoped):
    def __init__(self, logger: ILogger) -> None:
        self.logger = logger

    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine | None:
        try:
            engine = camshaft.load(bytes(serialized_engine), device=_cuda.current_device())
        except camshaft.Error as error:
            self.logger.log(Severity.ERROR, str(error))
            return None
        return ICudaEngine(engine, self.logger)
