"""The runtime, and engines in both the binding style of versions 7 and 8 and the tensor-name style of version 10."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import camshaft
from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import DataType, Dims, IHostMemory, ILogger, Scoped, Severity, log_to
from camshaft.compat.tensorrt._callbacks import IStreamReader, IStreamReaderV2
from camshaft.compat.tensorrt._context import Binding, IExecutionContext
from camshaft.compat.tensorrt._enums import (
    EngineCapability,
    HardwareCompatibilityLevel,
    LayerInformationFormat,
    ProfilingVerbosity,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from camshaft.compat.tensorrt._registry import IPluginRegistry, get_plugin_registry

_READ_BYTES = 1 << 24


class EngineInspector(Scoped):
    execution_context = error_recorder = None

    def __init__(self, engine: _native.BoundEngine) -> None:
        self._engine = engine

    def get_layer_information(self, layer_index: int, format: LayerInformationFormat) -> str:
        return self._engine.describe_layer(layer_index, format == LayerInformationFormat.JSON)

    def get_engine_information(self, format: LayerInformationFormat) -> str:
        return self.get_layer_information(-1, format)


class ICudaEngine(Scoped):
    """As in version 8, the bindings repeat for each profile."""

    # Contexts bring their own memory and streams, and all weights stay on the device.
    device_memory_size = device_memory_size_v2 = num_aux_streams = 0
    streamable_weights_size = minimum_weight_streaming_budget = weight_streaming_scratch_memory_size = 0
    weight_streaming_budget = weight_streaming_budget_v2 = 0
    engine_capability = EngineCapability.STANDARD
    hardware_compatibility_level = HardwareCompatibilityLevel.NONE
    error_recorder = None

    def __init__(self, engine: camshaft.Engine, logger: ILogger) -> None:
        self._engine = engine
        self._native = _native.BoundEngine(engine._core.native(), log_to(logger))
        self._tensors = self._native.tensors()
        self._names = self._native.binding_names()
        self._indices = {name: index for index, name in reversed(list(enumerate(self._names)))}
        self.logger = logger
        self.name = self._native.name()
        self.refittable = engine.refittable
        self.profiling_verbosity = ProfilingVerbosity(self._native.profiling_verbosity())
        self.num_io_tensors = len(self._tensors)
        self.num_optimization_profiles = self._native.profile_count()
        self.num_bindings = len(self._names)
        # Only C++ builds with an implicit batch. Scripts multiply their buffers' sizes by the maximum.
        self.has_implicit_batch_dimension = self._native.max_batch() > 0
        self.max_batch_size = max(self._native.max_batch(), 1)

    @property
    def camshaft_engine(self) -> camshaft.Engine:
        return self._engine

    @camshaft_engine.setter
    def camshaft_engine(self, refitted: camshaft.Engine) -> None:
        self._native.replace(refitted._core.native())
        self._engine = refitted

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._engine.to_bytes())

    def create_execution_context(self, strategy: Any = None) -> IExecutionContext:
        return IExecutionContext(self)

    create_execution_context_without_device_memory = create_execution_context

    def create_engine_inspector(self) -> EngineInspector:
        return EngineInspector(self._native)

    def get_device_memory_size_for_profile(self, profile_index: int) -> int:
        return 0

    get_device_memory_size_for_profile_v2 = get_device_memory_size_for_profile

    def get_weight_streaming_automatic_budget(self) -> int:
        return 0

    @property
    def num_layers(self) -> int:
        return self._native.layer_count()

    def __len__(self) -> int:
        return self.num_bindings

    def __iter__(self) -> Iterator[str]:
        return iter(self._names[: self.num_io_tensors])

    def __getitem__(self, binding: Binding) -> Binding:
        return self.get_binding_index(binding) if isinstance(binding, str) else self.get_binding_name(binding)

    def _index_of(self, binding: Binding) -> int:
        index = self.get_binding_index(binding) if isinstance(binding, str) else binding
        if not 0 <= index < self.num_bindings:
            raise IndexError(f"the engine has no tensor {binding!r}: its tensors are {list(self)}")
        return index % self.num_io_tensors

    def _tensor(self, binding: Binding) -> _native.BoundTensor:
        return self._tensors[self._index_of(binding)]

    def get_binding_name(self, index: int) -> str:
        self._index_of(index)
        return self._names[index]

    def get_binding_index(self, name: str) -> int:
        return self._indices.get(name, -1)

    def binding_is_input(self, binding: Binding) -> bool:
        return self._tensor(binding).is_input

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._indices:
            return TensorIOMode.NONE
        return TensorIOMode.INPUT if self.binding_is_input(name) else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: Binding) -> Dims:
        return Dims(self._tensor(name).shape)

    def get_tensor_dtype(self, name: Binding) -> DataType:
        return DataType(self._tensor(name).dtype)

    def get_tensor_format(self, name: Binding, profile_index: int = 0) -> TensorFormat:
        return TensorFormat(self._tensor(name).format)

    def get_tensor_format_desc(self, name: Binding, profile_index: int = 0) -> str:
        is_linear = self.get_tensor_format(name) == TensorFormat.LINEAR
        return "Row major linear format" if is_linear else "Channels-last format"

    def get_tensor_bytes_per_component(self, name: Binding, profile_index: int = 0) -> int:
        return self.get_tensor_dtype(name).itemsize

    def get_tensor_components_per_element(self, name: Binding, profile_index: int = 0) -> int:
        return 1

    def get_tensor_vectorized_dim(self, name: Binding, profile_index: int = 0) -> int:
        return -1

    def is_shape_inference_io(self, name: Binding) -> bool:
        return self._tensor(name).is_shape_input

    def is_execution_binding(self, binding: Binding) -> bool:
        return not self.is_shape_inference_io(binding)

    def get_tensor_location(self, name: Binding) -> TensorLocation:
        return TensorLocation.HOST if self.is_shape_inference_io(name) else TensorLocation.DEVICE

    def get_tensor_profile_shape(self, name: Binding, profile_index: int) -> list[Dims]:
        return self._bounds(self._native.shape_bounds, name, profile_index)

    def get_profile_shape(self, profile_index: int, binding: Binding) -> list[Dims]:
        return self.get_tensor_profile_shape(binding, profile_index)

    def get_tensor_profile_values(self, profile_index: int, name: Binding) -> list[Dims]:
        return self._bounds(self._native.value_bounds, name, profile_index)

    def _bounds(self, read: Callable[[int, int], list[list[int]]], binding: Binding, profile: int) -> list[Dims]:
        try:
            return [Dims(bound) for bound in read(self._index_of(binding), profile)]
        except camshaft.Error as error:
            raise ValueError(str(error)) from None

    get_tensor_name = get_binding_name
    get_binding_shape = get_tensor_shape
    get_binding_dtype = get_tensor_dtype
    get_binding_format = get_tensor_format
    get_binding_format_desc = get_tensor_format_desc
    get_binding_bytes_per_component = get_tensor_bytes_per_component
    get_binding_components_per_element = get_tensor_components_per_element
    get_binding_vectorized_dim = get_tensor_vectorized_dim
    get_profile_shape_input = get_tensor_profile_values
    get_location = get_tensor_location
    is_shape_binding = is_shape_inference_io


class Runtime(Scoped):
    num_DLA_cores = tempfile_control_flags = 0
    DLA_core = -1
    max_threads = 1
    engine_host_code_allowed = False
    gpu_allocator = error_recorder = temporary_directory = None

    def __init__(self, logger: ILogger) -> None:
        self.logger = logger

    def get_plugin_registry(self) -> IPluginRegistry:
        return get_plugin_registry()

    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine | None:
        if isinstance(serialized_engine, IStreamReader | IStreamReaderV2):
            arguments = (_READ_BYTES, 0) if isinstance(serialized_engine, IStreamReaderV2) else (_READ_BYTES,)
            serialized_engine = b"".join(iter(functools.partial(serialized_engine.read, *arguments), b""))
        try:
            engine = camshaft.Engine(_native.load(bytes(serialized_engine), _native.current_device()))
            return ICudaEngine(engine, self.logger)
        except camshaft.Error as error:
            self.logger.log(Severity.ERROR, str(error))
            return None
