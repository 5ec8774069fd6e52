"""A network's inputs, outputs and list of layers."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import DataType, Dims, Scoped, as_weights
from camshaft.compat.tensorrt._enums import NetworkDefinitionCreationFlag
from camshaft.compat.tensorrt._layer_base import ILayer
from camshaft.compat.tensorrt._tensor import ITensor

_Layer = TypeVar("_Layer", bound=ILayer)


class NetworkBase(Scoped):
    """Each layer and tensor has one Python object, so that scripts can compare them."""

    has_implicit_batch_dimension = has_explicit_precision = False
    error_recorder = None

    def __init__(self, flags: int, builder: Any = None) -> None:
        self.flags = int(flags)
        self.builder = builder
        self._native = _native.Network(self.flags)
        self._tensors: dict[_native.Tensor, ITensor] = {}
        self._layers: dict[_native.Layer, ILayer] = {}

    @property
    def name(self) -> str:
        return self._native.name

    @name.setter
    def name(self, name: str) -> None:
        self._native.name = name

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        """Every batch is explicit, so that flag is not kept."""
        return flag != NetworkDefinitionCreationFlag.EXPLICIT_BATCH and bool(self.flags >> flag & 1)

    @property
    def num_inputs(self) -> int:
        return len(self._native.inputs())

    @property
    def num_outputs(self) -> int:
        return len(self._native.outputs())

    @property
    def num_layers(self) -> int:
        return self._native.layer_count()

    def get_input(self, index: int) -> ITensor:
        return self._tensor_of(self._native.inputs()[index])

    def get_output(self, index: int) -> ITensor:
        return self._tensor_of(self._native.outputs()[index])

    def get_layer(self, index: int) -> ILayer:
        return self._layer_of(self._native.layer(range(self.num_layers)[index]))

    __getitem__ = get_layer

    def __iter__(self) -> Iterator[ILayer]:
        return map(self.get_layer, range(self.num_layers))

    def __len__(self) -> int:
        return self.num_layers

    def __bool__(self) -> bool:
        return True

    def add_input(self, name: str, dtype: DataType, shape: Sequence[int]) -> ITensor:
        return self._tensor_of(self._native.add_input(name, dtype, Dims(shape)))

    def mark_output(self, tensor: ITensor) -> bool:
        self._native.mark_output(tensor._native)
        return True

    def unmark_output(self, tensor: ITensor) -> bool:
        self._native.unmark_output(tensor._native)
        return True

    mark_output_for_shapes = mark_output
    unmark_output_for_shapes = unmark_output

    def set_weights_name(self, weights: Any, name: str) -> bool:
        return self._native.name_weights(as_weights(weights).address, name)

    def mark_weights_refittable(self, name: str) -> bool:
        """With any of the refit flags, all weights are."""
        return True

    def _tensor_of(self, native: _native.Tensor) -> ITensor:
        return self._tensors.setdefault(native, ITensor(self, native))

    def _layer_of(self, native: _native.Layer) -> ILayer:
        return self._layers.setdefault(native, ILayer._classes.get(native.type(), ILayer)(self, native))

    def _add(self, kind: type[_Layer], inputs: Sequence[ITensor], /, **settings: Any) -> _Layer:
        layer = kind(self, self._native.add_layer(kind._type, [tensor._native for tensor in inputs]))
        self._layers[layer._native] = layer
        for name, value in settings.items():
            if value is not None:
                setattr(layer, name, value)
        return layer
