"""The classes that plugins written in Python derive from, and what their methods are given."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from camshaft._arrays import dtype_named
from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import DataType, Dims
from camshaft.compat.tensorrt._enums import DimensionOperation, PluginCapabilityType, PluginFieldType, TensorFormat

_NUMPY_NAMES = {
    PluginFieldType.FLOAT16: "float16",
    PluginFieldType.FLOAT32: "float32",
    PluginFieldType.FLOAT64: "float64",
    PluginFieldType.INT8: "int8",
    PluginFieldType.INT16: "int16",
    PluginFieldType.INT32: "int32",
    PluginFieldType.INT64: "int64",
    PluginFieldType.BF16: "bfloat16",
    PluginFieldType.FP8: "float8_e4m3fn",
}

# The name, type, length and bytes.
NativeField = tuple[str, int, int, bytes]


class PluginField:
    def __init__(self, name: str = "", data: Any = None, type: PluginFieldType = PluginFieldType.UNKNOWN) -> None:
        self.name = name
        self.data = data
        self.type = type

    @property
    def size(self) -> int:
        return self._to_native()[2]

    def _to_native(self) -> NativeField:
        data = b"" if self.data is None else self.data.encode() if isinstance(self.data, str) else self.data
        array = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else np.asarray(data)
        if self.type in _NUMPY_NAMES and not isinstance(data, bytes | bytearray):
            array = array.astype(dtype_named(_NUMPY_NAMES[self.type]))
        return self.name, self.type, array.nbytes // _dtype_of(self.type).itemsize, array.tobytes()


def _dtype_of(field_type: PluginFieldType) -> np.dtype[Any]:
    return dtype_named(_NUMPY_NAMES.get(field_type, "int8"))


class PluginFieldCollection(list[PluginField]):
    pass


def to_native_fields(fields: Iterable[PluginField] | None) -> list[NativeField]:
    return [each._to_native() for each in fields or ()]


def from_native_fields(fields: Iterable[NativeField]) -> PluginFieldCollection:
    return PluginFieldCollection(
        PluginField(name, np.frombuffer(data, _dtype_of(PluginFieldType(kind))).copy(), PluginFieldType(kind))
        for name, kind, _, data in fields
    )


@dataclass
class PluginTensorDesc:
    dims: Dims = field(default_factory=Dims)
    type: DataType = DataType.FLOAT
    format: TensorFormat = TensorFormat.LINEAR
    scale: float = 1


@dataclass
class DynamicPluginTensorDesc:
    desc: PluginTensorDesc = field(default_factory=PluginTensorDesc)
    min: Dims = field(default_factory=Dims)
    opt: Dims = field(default_factory=Dims)
    max: Dims = field(default_factory=Dims)


class IDimensionExpr:
    def __init__(self, formulas: _native.Formulas, formula: int) -> None:
        self._formula = formula
        self._value = formulas.constant_of(formula)

    def is_constant(self) -> bool:
        return self._value is not None

    def get_constant_value(self) -> int:
        return -1 if self._value is None else self._value

    def is_size_tensor(self) -> bool:
        return False


class DimsExprs(list[Any]):
    def __init__(self, given: Sequence[IDimensionExpr] | int = ()) -> None:
        """Takes the expressions, or how many there will be."""
        super().__init__([None] * given if isinstance(given, int) else given)


class IExprBuilder:
    def __init__(self, formulas: _native.Formulas) -> None:
        self._formulas = formulas

    def constant(self, value: int) -> IDimensionExpr:
        return IDimensionExpr(self._formulas, self._formulas.constant(int(value)))

    def operation(self, op: DimensionOperation, first: IDimensionExpr, second: IDimensionExpr) -> IDimensionExpr:
        return IDimensionExpr(self._formulas, self._formulas.combine(op, first._formula, second._formula))

    def declare_size_tensor(self, output_index: int, opt: IDimensionExpr, upper: IDimensionExpr) -> IDimensionExpr:
        raise NotImplementedError("a plugin's shapes cannot depend on data: give the greatest shape, and a count")


class IPluginV2:
    plugin_type = plugin_version = plugin_namespace = ""
    num_outputs = 1


class IPluginV2DynamicExt(IPluginV2):
    """A subclass defines get_output_datatype, get_output_dimensions, supports_format_combination, configure_plugin,
    serialize, clone and enqueue."""

    def initialize(self) -> int:
        return 0

    def terminate(self) -> None:
        pass

    def destroy(self) -> None:
        pass

    def get_workspace_size(self, input_desc: list[PluginTensorDesc], output_desc: list[PluginTensorDesc]) -> int:
        return 0


class IPluginV3:
    """A subclass defines clone."""

    def get_capability_interface(self, type: PluginCapabilityType) -> Any:
        return self


class IPluginV3OneCore:
    plugin_name = plugin_version = plugin_namespace = ""


class IPluginV3OneBuild:
    """A subclass defines get_output_data_types, get_output_shapes, supports_format_combination and configure_plugin."""

    num_outputs = 1

    def get_workspace_size(self, inputs: list[DynamicPluginTensorDesc], outputs: list[DynamicPluginTensorDesc]) -> int:
        return 0

    def get_valid_tactics(self) -> list[int]:
        """The first is taken, untimed."""
        return []


class IPluginV3OneRuntime:
    """A subclass defines get_fields_to_serialize, attach_to_context, on_shape_change and enqueue."""

    def set_tactic(self, tactic: int) -> None:
        pass


class IPluginCreatorInterface:
    name = plugin_version = plugin_namespace = ""
    field_names: Sequence[PluginField] = ()


class IPluginCreator(IPluginCreatorInterface):
    """A subclass defines create_plugin and deserialize_plugin."""


class IPluginCreatorV3One(IPluginCreatorInterface):
    """A subclass defines create_plugin."""
