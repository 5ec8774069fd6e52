"""Execution on the script's own addresses and streams. Most failures are logged and give False, as in TensorRT."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import camshaft
from camshaft._dlpack import stream_handle as handle_of
from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import Dims, Scoped, Severity
from camshaft.compat.tensorrt._callbacks import IOutputAllocator, IProfiler
from camshaft.compat.tensorrt._enums import ProfilingVerbosity

if TYPE_CHECKING:
    from camshaft.compat.tensorrt._engine import ICudaEngine

Binding = int | str


class IExecutionContext(Scoped):
    name = ""
    profiler: IProfiler | None = None
    enqueue_emits_profile = True
    # Hints. A context brings its own memory and streams.
    debug_sync = False
    device_memory = persistent_cache_limit = 0
    nvtx_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
    temporary_allocator = error_recorder = None

    def __init__(self, engine: "ICudaEngine") -> None:
        self.engine = engine
        self._native = _native.Execution(engine._native)
        self._allocators: dict[int, tuple[Any, ...]] = {}
        self._input_consumed = 0

    def set_device_memory(self, memory: int, size: int) -> None:
        pass

    def update_device_memory_size_for_shapes(self) -> int:
        return 0

    def set_aux_streams(self, aux_streams: Sequence[int]) -> None:
        pass

    # Shapes.

    @property
    def active_optimization_profile(self) -> int:
        return self._native.profile()

    @active_optimization_profile.setter
    def active_optimization_profile(self, profile_index: int) -> None:
        self._native.set_profile(profile_index)

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        return self._succeeds(lambda: self._native.set_profile(profile_index))

    def set_input_shape(self, name: Binding, shape: Sequence[int]) -> bool:
        return self._succeeds(lambda: self._native.set_input_shape(self.engine._index_of(name), Dims(shape)))

    def set_binding_shape(self, binding: Binding, shape: Sequence[int]) -> bool:
        return self.set_input_shape(binding, shape)

    def set_shape_input(self, binding: Binding, shape: Sequence[int]) -> bool:
        return self._succeeds(lambda: self._native.set_values(self.engine._index_of(binding), Dims(shape)))

    def get_tensor_shape(self, name: Binding) -> Dims:
        """A size that depends on an input's values is -1 until a run has shown it."""
        try:
            return Dims(self._native.shape_of(self.engine._index_of(name)))
        except camshaft.Error as error:
            self._fail(str(error))
            return self.engine.get_tensor_shape(name)

    def get_tensor_strides(self, name: Binding) -> Dims:
        return Dims(self._native.strides_of(self.engine._index_of(name)))

    get_binding_shape = get_tensor_shape
    get_strides = get_tensor_strides

    def get_max_output_size(self, name: str) -> int:
        """The bytes at the greatest input shapes, or -1 if that depends on data: then use an output allocator."""
        try:
            return self._native.max_output_bytes(self.engine._index_of(name))
        except camshaft.Error as error:
            self._fail(str(error))
            return -1

    def infer_shapes(self) -> list[str]:
        return [self.engine.get_tensor_name(index) for index in self._native.unshaped_inputs()]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    all_shape_inputs_specified = all_binding_shapes_specified

    # Addresses.

    def set_tensor_address(self, name: str, memory: int) -> bool:
        return self._succeeds(lambda: self._native.set_address(self.engine._index_of(name), int(memory or 0)))

    def get_tensor_address(self, name: str) -> int:
        return self._native.address_of(self.engine._index_of(name)) if name in self.engine._indices else 0

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        index, allocator = self.engine._index_of(name), output_allocator
        functions: tuple[Any, Any] = None, None
        if allocator is not None:
            functions = (
                lambda *request: int(allocator.reallocate_output_async(name, *request) or 0),
                lambda shape: allocator.notify_shape(name, Dims(shape)),
            )
        self._allocators[index] = allocator, functions
        return self._succeeds(lambda: self._native.set_allocator(index, *functions))

    def get_output_allocator(self, name: str) -> Any:
        return self._allocators.get(self.engine.get_binding_index(name), [None])[0]

    def set_input_consumed_event(self, event: int) -> bool:
        self._input_consumed = int(event or 0)
        return True

    def get_input_consumed_event(self) -> int:
        return self._input_consumed

    # Running.

    def execute_async_v3(self, stream_handle: int) -> bool:
        return self._enqueue(stream_handle, 1, self._input_consumed)

    def execute_async_v2(self, bindings: Sequence[int], stream_handle: int, input_consumed: int | None = None) -> bool:
        return self.execute_async(1, bindings, stream_handle, input_consumed)

    def execute_v2(self, bindings: Sequence[int]) -> bool:
        return self.execute(1, bindings)

    def execute_async(
        self,
        batch_size: int = 1,
        bindings: Sequence[int] = (),
        stream_handle: int = 0,
        input_consumed: int | None = None,
    ) -> bool:
        self._check_batch(batch_size)
        count = self.engine.num_io_tensors
        if len(bindings) not in (count, len(self.engine)):
            return self._fail(f"the engine has {len(self.engine)} bindings, and {len(bindings)} were given")
        first = self.active_optimization_profile * count if len(bindings) > count else 0
        for index in range(count):
            self._native.set_address(index, int(bindings[first + index] or 0))
        return self._enqueue(stream_handle, batch_size, int(input_consumed or 0))

    def execute(self, batch_size: int = 1, bindings: Sequence[int] = ()) -> bool:
        return self.execute_async(batch_size, bindings) and self._succeeds(self._native.synchronize)

    def report_to_profiler(self) -> bool:
        """The times come from a second run of the same inputs."""
        if self.profiler is None:
            return False
        for layer_name, milliseconds in self._native.layer_times():
            self.profiler.report_layer_time(layer_name, milliseconds)
        return True

    def _enqueue(self, stream_handle: int, batch_size: int, input_consumed: int) -> bool:
        stream = handle_of(stream_handle or 0)
        if not self._succeeds(lambda: self._native.enqueue(stream, batch_size)):
            return False
        if self.enqueue_emits_profile:
            self.report_to_profiler()
        if input_consumed:
            _native.record_event(input_consumed, stream)
        return True

    def _check_batch(self, batch_size: int) -> None:
        """This raises, because scripts ignore the result and would go on to read rows that were never written."""
        if batch_size <= 1 or self.engine.has_implicit_batch_dimension:
            return
        shapes = [self.get_tensor_shape(name) for name in self.engine if self.engine.binding_is_input(name)]
        rows = [shape[0] for shape in shapes if shape]
        if rows and -1 not in rows and batch_size > max(rows):
            raise camshaft.Error(
                f"batch_size is {batch_size}, but the bound inputs have a batch of {max(rows)}\n"
                "  remedy: export the model with that batch or a dynamic one, or set network.get_input(0).shape"
            )

    def _succeeds(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except (camshaft.Error, IndexError) as error:
            return self._fail(str(error))
        return True

    def _fail(self, message: str) -> bool:
        self.engine.logger.log(Severity.ERROR, message)
        return False
