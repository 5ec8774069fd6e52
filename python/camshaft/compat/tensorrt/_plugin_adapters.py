"""Plugins and creators written in Python, with the methods that the native library calls."""

import weakref
from collections.abc import Sequence
from typing import Any

from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import DataType, Dims
from camshaft.compat.tensorrt._enums import PluginCapabilityType, TensorRTPhase
from camshaft.compat.tensorrt._layer_enums import LayerType
from camshaft.compat.tensorrt._plugins import (
    DimsExprs,
    DynamicPluginTensorDesc,
    IDimensionExpr,
    IExprBuilder,
    IPluginCreatorV3One,
    NativeField,
    PluginTensorDesc,
    from_native_fields,
    to_native_fields,
)

# The type, shape, bounds and address of each input, and then of each output.
Ports = list[tuple[int, list[int], list[list[int]], int]]
Shapes = list[list[int]]


def _plain(ports: Ports) -> list[PluginTensorDesc]:
    return [PluginTensorDesc(Dims(shape), DataType(dtype)) for dtype, shape, _, _ in ports]


def _dynamic(ports: Ports) -> list[DynamicPluginTensorDesc]:
    return [DynamicPluginTensorDesc(desc, *map(Dims, port[2])) for desc, port in zip(_plain(ports), ports, strict=True)]


def _sides(items: list[Any], input_count: int) -> tuple[list[Any], list[Any]]:
    return items[:input_count], items[input_count:]


def _expressions(shapes: Shapes, formulas: _native.Formulas) -> list[DimsExprs]:
    return [DimsExprs([IDimensionExpr(formulas, formula) for formula in shape]) for shape in shapes]


def _formulas_of(shapes: Sequence[Sequence[IDimensionExpr]]) -> Shapes:
    return [[expression._formula for expression in shape] for shape in shapes]


def _enqueue(plugin: Any, ports: Ports, input_count: int, workspace: int, stream: int) -> None:
    addresses = [port[3] for port in ports]
    plugin.enqueue(*_sides(_plain(ports), input_count), *_sides(addresses, input_count), workspace, stream)


class PluginV2Adapter:
    def __init__(self, plugin: Any, is_owned: bool = True) -> None:
        self._plugin = plugin
        self._endings = [plugin.destroy] if is_owned else []
        weakref.finalize(self, lambda endings: [end() for end in endings], self._endings).atexit = False

    def layer_type(self) -> int:
        return LayerType.PLUGIN_V2

    def identity(self) -> tuple[str, str, str]:
        return self._plugin.plugin_type, self._plugin.plugin_version, self._plugin.plugin_namespace

    def output_count(self) -> int:
        return int(self._plugin.num_outputs)

    def clone(self) -> "PluginV2Adapter":
        return PluginV2Adapter(self._plugin.clone())

    def initialize(self) -> None:
        if status := self._plugin.initialize():
            raise RuntimeError(f"the plugin's initialize() gave {status}")
        self._endings.insert(0, self._plugin.terminate)

    def output_dtypes(self, inputs: list[int]) -> list[int]:
        return [self._plugin.get_output_datatype(i, list(map(DataType, inputs))) for i in range(self.output_count())]

    def output_shapes(self, inputs: Shapes, _: Shapes, formulas: _native.Formulas) -> tuple[Shapes, _native.Formulas]:
        builder, given = IExprBuilder(formulas), _expressions(inputs, formulas)
        shapes = [self._plugin.get_output_dimensions(i, given, builder) for i in range(self.output_count())]
        return _formulas_of(shapes), formulas

    def supports(self, ports: Ports, input_count: int) -> bool:
        return all(self._plugin.supports_format_combination(i, _plain(ports), input_count) for i in range(len(ports)))

    def configure(self, ports: Ports, input_count: int) -> int:
        self._plugin.configure_plugin(*_sides(_dynamic(ports), input_count))
        self.initialize()
        greatest = [PluginTensorDesc(each.max, each.desc.type) for each in _dynamic(ports)]
        return int(self._plugin.get_workspace_size(*_sides(greatest, input_count)))

    def serialize(self) -> bytes:
        serialized = self._plugin.serialize()
        return serialized.encode() if isinstance(serialized, str) else bytes(serialized)

    def enqueue(self, ports: Ports, input_count: int, have_shapes_changed: bool, workspace: int, stream: int) -> None:
        if have_shapes_changed:
            self._plugin.configure_plugin(*_sides(_dynamic(ports), input_count))
        _enqueue(self._plugin, ports, input_count, workspace, stream)


class PluginV3Adapter:
    def __init__(self, plugin: Any) -> None:
        self._plugin = plugin
        self._tactic = 0

    @property
    def _build(self) -> Any:
        return self._plugin.get_capability_interface(PluginCapabilityType.BUILD)

    @property
    def _runtime(self) -> Any:
        return self._plugin.get_capability_interface(PluginCapabilityType.RUNTIME)

    def layer_type(self) -> int:
        return LayerType.PLUGIN_V3

    def identity(self) -> tuple[str, str, str]:
        core = self._plugin.get_capability_interface(PluginCapabilityType.CORE)
        return core.plugin_name, core.plugin_version, core.plugin_namespace

    def output_count(self) -> int:
        return int(self._build.num_outputs)

    def clone(self) -> "PluginV3Adapter":
        return PluginV3Adapter(self._plugin.clone())

    def attached(self, tactic: int) -> "PluginV3Adapter":
        clone = PluginV3Adapter(self._runtime.attach_to_context(None))
        clone._runtime.set_tactic(tactic)
        return clone

    def output_dtypes(self, inputs: list[int]) -> list[int]:
        return list(self._build.get_output_data_types(list(map(DataType, inputs))))

    def output_shapes(
        self, inputs: Shapes, values: Shapes, formulas: _native.Formulas
    ) -> tuple[Shapes, _native.Formulas]:
        given = _expressions(inputs, formulas), _expressions(values, formulas)
        return _formulas_of(self._build.get_output_shapes(*given, IExprBuilder(formulas))), formulas

    def supports(self, ports: Ports, input_count: int) -> bool:
        return all(self._build.supports_format_combination(i, _dynamic(ports), input_count) for i in range(len(ports)))

    def configure(self, ports: Ports, input_count: int) -> int:
        sides = _sides(_dynamic(ports), input_count)
        self._build.configure_plugin(*sides)
        self._tactic = int(next(iter(self._build.get_valid_tactics()), 0))
        self._runtime.set_tactic(self._tactic)
        return int(self._build.get_workspace_size(*sides))

    def serialize(self) -> bytes:
        return _native.pack_fields(to_native_fields(self._runtime.get_fields_to_serialize()), self._tactic)

    def enqueue(self, ports: Ports, input_count: int, have_shapes_changed: bool, workspace: int, stream: int) -> None:
        if have_shapes_changed:
            self._runtime.on_shape_change(*_sides(_plain(ports), input_count))
        _enqueue(self._runtime, ports, input_count, workspace, stream)


class CreatorAdapter:
    def __init__(self, creator: Any) -> None:
        self.creator = creator
        self._is_v3 = isinstance(creator, IPluginCreatorV3One)

    def fields(self) -> list[NativeField]:
        return [(field.name, field.type, 0, b"") for field in self.creator.field_names]

    def create(self, layer_name: str, fields: list[NativeField]) -> PluginV2Adapter | PluginV3Adapter:
        if self._is_v3:
            return PluginV3Adapter(
                self.creator.create_plugin(layer_name, from_native_fields(fields), TensorRTPhase.BUILD)
            )
        return PluginV2Adapter(self.creator.create_plugin(layer_name, from_native_fields(fields)))

    def restore(self, layer_name: str, serialized: bytes) -> PluginV2Adapter | PluginV3Adapter:
        if self._is_v3:
            fields, tactic = _native.unpack_fields(serialized)
            plugin = self.creator.create_plugin(layer_name, from_native_fields(fields), TensorRTPhase.RUNTIME)
            return PluginV3Adapter(plugin).attached(tactic)
        restored = PluginV2Adapter(self.creator.deserialize_plugin(layer_name, serialized))
        restored.initialize()
        return restored
