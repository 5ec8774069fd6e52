"""What all layers share, and the settings in which they differ."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import DataType, Dims, Weights, as_weights
from camshaft.compat.tensorrt._layer_enums import LayerType
from camshaft.compat.tensorrt._tensor import ITensor

if TYPE_CHECKING:
    from camshaft.compat.tensorrt._network import NetworkBase


class Setting:
    """An attribute that the native layer holds under its own name, or under `keys`. None is one that is not set."""

    def __init__(self, kind: Callable[[Any], Any], *keys: str) -> None:
        self._kind = kind
        self._keys = keys

    def __set_name__(self, owner: type, name: str) -> None:
        self._keys = self._keys or (name,)

    def __get__(self, layer: "ILayer | None", owner: type) -> Any:
        if layer is None:
            return self
        value = layer._native.setting(self._keys[0])
        if self._kind is Weights:
            return layer._weights.get(self._keys[0], Weights()).numpy()
        return None if value is None else self._kind(value)

    def __set__(self, layer: "ILayer", value: Any) -> None:
        network = layer._network._native
        for key in self._keys:
            if self._kind is Weights:
                weights = as_weights(value)
                network.set_weights(layer._native, key, weights.dtype, weights.address, weights.size)
                layer._weights[key] = weights
            elif self._kind is Dims:
                network.set_integers(layer._native, key, Dims(value))
            elif self._kind is reals:
                network.set_reals(layer._native, key, reals(value))
            elif self._kind is float:
                network.set_real(layer._native, key, float(value))
            elif self._kind is str:
                network.set_text(layer._native, key, value)
            else:
                network.set_integer(layer._native, key, int(self._kind(value)))


def reals(values: Iterable[Any]) -> list[float]:
    return [float(value) for value in values]


class ILayer:
    """A layer that the parser made is one ONNX node, and has no settings of its own kind."""

    _classes: ClassVar[dict[int, type["ILayer"]]] = {}
    _type = LayerType.PLUGIN
    metadata = ""

    def __init_subclass__(cls, type: LayerType | None = None) -> None:
        if type is not None:
            cls._type = type
            ILayer._classes[type] = cls

    def __init__(self, network: "NetworkBase", native: _native.Layer) -> None:
        self._network = network
        self._native = native
        self._weights: dict[str, Weights] = {}

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting that Camshaft lacks must not pass unnoticed."""
        if not name.startswith("_") and not hasattr(self.__class__, name):
            raise AttributeError(f"Camshaft's {self.__class__.__name__} has no {name}")
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        """Tools list a layer's settings by this."""
        names = [name for name in super().__dir__() if name.startswith("__") or not name.startswith("_")]
        if self._native.is_parsed():
            return [name for name in names if hasattr(ILayer, name)]
        return [name for name in names if hasattr(ILayer, name) or getattr(self, name) is not None]

    @property
    def name(self) -> str:
        return self._native.name

    @name.setter
    def name(self, name: str) -> None:
        self._native.name = name

    @property
    def type(self) -> Any:
        return LayerType(self._native.type())

    @property
    def num_inputs(self) -> int:
        return len(self._native.inputs())

    @property
    def num_outputs(self) -> int:
        return len(self._native.outputs())

    def get_input(self, index: int) -> ITensor | None:
        return self._tensor_at(self._native.inputs(), index)

    def get_output(self, index: int) -> ITensor | None:
        return self._tensor_at(self._native.outputs(), index)

    def set_input(self, index: int, tensor: ITensor) -> None:
        self._network._native.set_input(self._native, index, tensor._native)

    def _tensor_at(self, tensors: Sequence[_native.Tensor | None], index: int) -> ITensor | None:
        native = tensors[index] if index < len(tensors) else None
        return None if native is None else self._network._tensor_of(native)

    @property
    def precision(self) -> DataType:
        return DataType(self._native.precision or DataType.FLOAT)

    @precision.setter
    def precision(self, dtype: DataType | None) -> None:
        self._native.precision = dtype

    @property
    def precision_is_set(self) -> bool:
        return self._native.precision is not None

    def reset_precision(self) -> None:
        self._native.precision = None

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._network._native.set_output_type(self._native, index, dtype)

    def get_output_type(self, index: int) -> DataType:
        pinned, output = self._native.output_type(index), self.get_output(index)
        return DataType(pinned) if pinned is not None else output.dtype if output else DataType.FLOAT

    def output_type_is_set(self, index: int) -> bool:
        return self._native.output_type(index) is not None

    def reset_output_type(self, index: int) -> None:
        self._network._native.set_output_type(self._native, index, None)
