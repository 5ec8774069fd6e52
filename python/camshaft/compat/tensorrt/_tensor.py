"""A network's tensors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import DataType, Dims
from camshaft.compat.tensorrt._enums import TensorLocation

if TYPE_CHECKING:
    from camshaft.compat.tensorrt._network import NetworkBase


class ITensor:
    """Asking for `shape` or `dtype` raises if a layer before the tensor is wrong."""

    location = TensorLocation.DEVICE
    broadcast_across_batch = False

    def __init__(self, network: "NetworkBase", native: _native.Tensor) -> None:
        self._network = network
        self._native = native

    @property
    def name(self) -> str:
        return self._native.name

    @name.setter
    def name(self, name: str) -> None:
        self._native.name = name

    @property
    def shape(self) -> Dims:
        return Dims(self._network._native.shape_of(self._native) or ())

    @shape.setter
    def shape(self, sizes: Sequence[int]) -> None:
        self._network._native.set_shape(self._native, Dims(sizes))

    @property
    def dtype(self) -> DataType:
        return DataType(self._network._native.dtype_of(self._native))

    @dtype.setter
    def dtype(self, dtype: DataType) -> None:
        """What the engine binds it as, should it be an input or output."""
        self._native.bind_as(dtype)

    @property
    def allowed_formats(self) -> int:
        return self._native.allowed_formats

    @allowed_formats.setter
    def allowed_formats(self, formats: int) -> None:
        self._native.allowed_formats = formats

    @property
    def dynamic_range(self) -> tuple[float, float] | None:
        return self._native.dynamic_range

    @dynamic_range.setter
    def dynamic_range(self, bounds: Sequence[float] | None) -> None:
        self._native.dynamic_range = None if bounds is None else (float(bounds[0]), float(bounds[1]))

    def set_dynamic_range(self, min: float, max: float) -> bool:
        self.dynamic_range = min, max
        return True

    def reset_dynamic_range(self) -> None:
        self.dynamic_range = None

    def set_dimension_name(self, index: int, name: str) -> None:
        self._network._native.set_dimension_name(self._native, index, name)

    @property
    def is_network_input(self) -> bool:
        return self._native.is_input()

    @property
    def is_network_output(self) -> bool:
        return self._network._native.is_output(self._native)

    @property
    def is_shape_tensor(self) -> bool:
        return self._network._native.is_shape_tensor(self._native)

    @property
    def is_execution_tensor(self) -> bool:
        return not self.is_shape_tensor
