"""The process's plugin registry, which libraries compiled against Camshaft's NvInfer.h share."""

from typing import Any

import camshaft
from camshaft.compat.tensorrt import _native
from camshaft.compat.tensorrt._basics import ILogger
from camshaft.compat.tensorrt._enums import TensorRTPhase
from camshaft.compat.tensorrt._plugin_adapters import CreatorAdapter, PluginV2Adapter, PluginV3Adapter
from camshaft.compat.tensorrt._plugins import (
    IPluginCreator,
    IPluginV2,
    IPluginV3,
    PluginFieldCollection,
    from_native_fields,
    to_native_fields,
)


class _CompiledPlugin(IPluginV2):
    def __init__(self, native: _native.Plugin) -> None:
        self.native = native
        self.plugin_type, self.plugin_version, self.plugin_namespace = native.identity()
        self.num_outputs = native.output_count()


class _CompiledCreator(IPluginCreator):
    """One written in C++, to either interface, or one for an operator of Camshaft's own."""

    def __init__(self, identity: tuple[str, str, str], native: _native.PluginCreator) -> None:
        self._native = native
        self.name, self.plugin_version, self.plugin_namespace = identity
        self.field_names = from_native_fields(native.fields())

    def create_plugin(
        self, name: str, field_collection: PluginFieldCollection, phase: TensorRTPhase = TensorRTPhase.BUILD
    ) -> IPluginV2:
        return _CompiledPlugin(self._native.create(name, to_native_fields(field_collection)))


def native_plugin(plugin: Any) -> _native.Plugin:
    if isinstance(plugin, _CompiledPlugin):
        return plugin.native
    is_v3 = isinstance(plugin, IPluginV3)
    return _native.adapt_plugin(PluginV3Adapter(plugin) if is_v3 else PluginV2Adapter(plugin, is_owned=False))


def _creators() -> dict[tuple[str, str, str], Any]:
    return {
        identity: native.adapter().creator if native.adapter() else _CompiledCreator(identity, native)
        for identity, native in _native.all_creators().items()
    }


class IPluginRegistry:
    parent_search_enabled = True
    error_recorder = None

    @property
    def all_creators(self) -> list[Any]:
        return list(_creators().values())

    @property
    def plugin_creator_list(self) -> list[IPluginCreator]:
        return [creator for creator in self.all_creators if isinstance(creator, IPluginCreator)]

    def get_creator(self, name: str, version: str, namespace: str = "") -> Any:
        return _creators().get((name, version, namespace))

    def get_plugin_creator(self, type: str, version: str, plugin_namespace: str = "") -> Any:
        return self.get_creator(type, version, plugin_namespace)

    def register_creator(self, creator: Any, plugin_namespace: str = "") -> bool:
        """A compiled creator is registered by its own library."""
        identity = creator.name, creator.plugin_version, plugin_namespace
        return not isinstance(creator, _CompiledCreator) and _native.register_creator(identity, CreatorAdapter(creator))

    def deregister_creator(self, creator: Any) -> bool:
        own = [identity for identity, each in _creators().items() if each is creator]
        return _native.deregister_creator(
            own[0] if own else (creator.name, creator.plugin_version, creator.plugin_namespace)
        )

    def load_library(self, plugin_path: str) -> str:
        """The library stays loaded."""
        camshaft.load_plugin(plugin_path)
        return plugin_path


_REGISTRY = IPluginRegistry()


def get_plugin_registry() -> IPluginRegistry:
    return _REGISTRY


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> bool:
    """The parser knows TensorRT's own plugins by their names. This also lets a script add some of them as layers."""
    _native.register_native_creators(namespace)
    return True
