"""Execution on the script's own addresses and streams. Most failures are logged and give False, as in TensorRT."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import camshaft
from camshaft._dlpack import stream_handle as handle_of
from camshaft.compat.tensorrt import _cuda
from camshaft.compat.tensorrt._basics import Dims, Scoped, Severity, volume

if TYPE_CHECKING:
    from camshaft.compat.tensorrt._engine import Binding, ICudaEngine

_ALIGNMENT = 256


class IOutputAllocator:
    """A subclass defines one of the two reallocate methods, which gives an address."""

    def reallocate_output(self, tensor_name: str, memory: int, size: int, alignment: int) -> int:
        raise NotImplementedError

    def reallocate_output_async(self, tensor_name: str, memory: int, size: int, alignment: int, stream: int) -> int:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass


class IExecutionContext(Scoped):
    def __init__(self, engine: "ICudaEngine") -> None:
        self.engine = engine
        self.active_optimization_profile = 0
        self._model = engine.camshaft_engine
        self._raw = self._model._core.raw_context()
        self._input_shapes = {spec.name: Dims.of(spec.shape) for spec in self._model.inputs}
        self._last_output_shapes: dict[str, Dims] = {}
        self._addresses: dict[str, int] = {}
        self._shape_values: dict[str, np.ndarray[Any, Any]] = {}
        self._allocators: dict[str, IOutputAllocator] = {}

    # Shapes.

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int) -> bool:
        if not 0 <= profile_index < len(self.engine.profiles):
            return self._fail(f"the engine has no profile {profile_index}")
        self.active_optimization_profile = profile_index
        return True

    def set_input_shape(self, name: "Binding", shape: Sequence[int]) -> bool:
        """It refuses a shape outside the profile, though Camshaft could run it: scripts size their buffers by that."""
        shape = Dims(shape)
        if self.engine.get_binding_index(name) < 0 if isinstance(name, str) else not 0 <= name < len(self.engine):
            return self._fail(f"the engine has no input {name!r}")
        spec = self.engine.spec_of(name)
        if spec.name not in self._input_shapes:
            return self._fail(f"{spec.name} is not an input")
        declared = Dims.of(spec.shape or [-1] * len(shape))
        any_size = [[max(size, 0) for size in declared], [], [size if size >= 0 else 2**63 for size in declared]]
        low, _, high = self.engine.profiles[self.active_optimization_profile].get(spec.name, any_size)
        if len(shape) != len(low) or not all(a <= size <= b for a, size, b in zip(low, shape, high, strict=True)):
            # A script that ignores the result must not run at the previous shape.
            self._input_shapes[spec.name] = Dims([-1] * len(declared))
            allowed = declared if high is any_size[2] else f"{Dims(low)} to {Dims(high)}"
            return self._fail(f"{spec.name} cannot have the shape {shape}: expected {allowed}")
        self._input_shapes[spec.name] = shape
        self._last_output_shapes.clear()
        return True

    def set_binding_shape(self, binding: "Binding", shape: Sequence[int]) -> bool:
        return self.set_input_shape(binding, shape)

    def set_shape_input(self, binding: "Binding", shape: Sequence[int]) -> bool:
        spec = self.engine.spec_of(binding)
        if len(shape) != volume(self._input_shapes[spec.name]):
            return self._fail(f"{spec.name} has the shape {self._input_shapes[spec.name]}, and was given {shape}")
        self._shape_values[spec.name] = np.array(shape, spec.dtype)
        return True

    def get_tensor_shape(self, name: "Binding") -> Dims:
        """A size that depends on an input's values is -1 until a run has shown it."""
        spec = self.engine.spec_of(name)
        if spec.name in self._input_shapes:
            return Dims(self._input_shapes[spec.name])
        shape = self._output_shape(spec, list(self._input_shapes.values()))
        return Dims(self._last_output_shapes.get(spec.name, shape) if -1 in shape else shape)

    get_binding_shape = get_tensor_shape

    def get_max_output_size(self, name: str) -> int:
        """The bytes at the greatest input shapes, or -1 if that depends on data: then use an output allocator."""
        spec = self.engine.spec_of(name)
        profile = self.engine.profiles[self.active_optimization_profile]
        greatest = [Dims(profile[key][2]) if key in profile else shape for key, shape in self._input_shapes.items()]
        shape = self._output_shape(spec, greatest)
        return -1 if -1 in shape else volume(shape) * spec.dtype.itemsize

    def infer_shapes(self) -> list[str]:
        return [name for name, shape in self._input_shapes.items() if -1 in shape]

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not self.infer_shapes()

    all_shape_inputs_specified = all_binding_shapes_specified

    def _output_shape(self, spec: camshaft.IoSpec, input_shapes: list[Dims]) -> Dims:
        shape = None
        if not any(-1 in input_shape for input_shape in input_shapes):
            try:
                shape = self._model.output_shapes(input_shapes)[self._model.outputs.index(spec)]
            except camshaft.Error as error:
                self._fail(str(error))
        return Dims.of(spec.shape if shape is None else shape)

    # Addresses.

    def set_tensor_address(self, name: str, memory: int) -> bool:
        if self.engine.get_binding_index(name) < 0:
            return self._fail(f"the engine has no tensor {name!r}")
        self._addresses[name] = int(memory or 0)
        return True

    def get_tensor_address(self, name: str) -> int:
        return self._addresses.get(name, 0)

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator) -> bool:
        self._allocators[self.engine.spec_of(name).name] = output_allocator
        return True

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(name)

    # Running.

    def execute_async_v3(self, stream_handle: int) -> bool:
        if unset := self.infer_shapes():
            return self._fail(f"these inputs have no valid shape yet: {unset}. Call set_input_shape()")
        stream = handle_of(stream_handle or 0)
        inputs = [self._input_for(spec) for spec in self._model.inputs]
        outputs = [self._output_for(spec.name, stream) for spec in self._model.outputs]
        try:
            if self._model is not self.engine.camshaft_engine:  # It has been refitted.
                self._raw.synchronize()
                self._model = self.engine.camshaft_engine
                self._raw = self._model._core.raw_context()
            shapes = self._raw.run(inputs, outputs, stream)
        except camshaft.Error as error:
            return self._fail(str(error))
        for spec, shape in zip(self._model.outputs, shapes, strict=True):
            self._last_output_shapes[spec.name] = Dims(shape)
            if spec.name in self._allocators:
                self._allocators[spec.name].notify_shape(spec.name, Dims(shape))
        return True

    def execute_async_v2(self, bindings: Sequence[int], stream_handle: int, input_consumed: int | None = None) -> bool:
        count = self.engine.num_io_tensors
        if len(bindings) not in (count, len(self.engine)):
            return self._fail(f"the engine has {len(self.engine)} bindings, and {len(bindings)} were given")
        first = self.active_optimization_profile * count if len(bindings) > count else 0
        for name, address in zip(self.engine, bindings[first:], strict=False):
            self._addresses[name] = int(address or 0)
        enqueued = self.execute_async_v3(stream_handle)
        if enqueued and input_consumed:
            _cuda.record_event(int(input_consumed), handle_of(stream_handle or 0))
        return enqueued

    def execute_v2(self, bindings: Sequence[int]) -> bool:
        if not self.execute_async_v2(bindings, 0):
            return False
        try:
            self._raw.synchronize()
        except camshaft.Error as error:
            return self._fail(str(error))
        return True

    def execute_async(
        self,
        batch_size: int = 1,
        bindings: Sequence[int] = (),
        stream_handle: int = 0,
        input_consumed: int | None = None,
    ) -> bool:
        self._check_batch(batch_size)
        return self.execute_async_v2(bindings, stream_handle, input_consumed)

    def execute(self, batch_size: int = 1, bindings: Sequence[int] = ()) -> bool:
        self._check_batch(batch_size)
        return self.execute_v2(bindings)

    def _check_batch(self, batch_size: int) -> None:
        """This raises, because scripts ignore the result and would go on to read rows that were never written."""
        rows = [shape[0] for shape in self._input_shapes.values() if shape]
        if rows and -1 not in rows and batch_size > max(*rows, 1):
            raise camshaft.Error(
                f"batch_size is {batch_size}, but the bound inputs have a batch of {max(rows)}\n"
                "  remedy: export the model with that batch or a dynamic one, or set network.get_input(0).shape"
            )

    def _input_for(self, spec: camshaft.IoSpec) -> tuple[int, Dims, bool]:
        shape = self._input_shapes[spec.name]
        if spec.name in self._shape_values:
            return self._shape_values[spec.name].ctypes.data, shape, False
        address = self.get_tensor_address(spec.name)
        # Scripts pass what the host reads in either kind of memory, depending on the version they were written for.
        return address, shape, not spec.is_read_on_host or _cuda.is_device_address(address)

    def _output_for(self, name: str, stream: int) -> int | Callable[[int], int]:
        if name in self._allocators:
            return functools.partial(self._allocate, name, stream)
        return self.get_tensor_address(name)

    def _allocate(self, name: str, stream: int, size: int) -> int:
        current = self.get_tensor_address(name)
        return int(self._allocators[name].reallocate_output_async(name, current, max(size, 1), _ALIGNMENT, stream) or 0)

    def _fail(self, message: str) -> bool:
        self.engine.logger.log(Severity.ERROR, message)
        return False
