"""The import hooks that give Camshaft's stand-ins under the names of the packages that they replace.

The launcher puts this folder on PYTHONPATH, so Python runs this file as each child process starts. That Python may be
another one, so this imports only the standard library.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from importlib.abc import InspectLoader, Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType, ModuleType
from typing import Sequence, cast  # noqa: UP035

FOLDER = os.path.dirname(os.path.abspath(__file__))
_REPLACED = ("tensorrt", "onnx_tensorrt", "onnxsim")


class StandIns(MetaPathFinder, Loader):
    """Gives our module under the other's name. It is the same object, so classes are the same under both."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in _REPLACED:
            return None
        ours = importlib.util.find_spec(f"camshaft.compat.{name}")
        if ours is None:
            raise ModuleNotFoundError(f"Camshaft has no stand-in for {name}", name=name)
        return ModuleSpec(name, self, origin=ours.origin, is_package=ours.submodule_search_locations is not None)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"camshaft.compat.{module.__name__}")

    def get_code(self, name: str) -> CodeType | None:
        """For `python -m`."""
        ours = cast(ModuleSpec, importlib.util.find_spec(f"camshaft.compat.{name}"))
        return cast(InspectLoader, ours.loader).get_code(ours.name)


class ProviderInstaller(MetaPathFinder, Loader):
    """Puts Camshaft's provider into onnxruntime once the script imports that, which most scripts never do."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "onnxruntime" or (spec := PathFinder.find_spec(name, path)) is None or spec.loader is None:
            return None
        self._loader, spec.loader = spec.loader, self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        importlib.import_module("camshaft.compat.onnxruntime").install()


def install_hooks() -> None:
    sys.meta_path[:0] = [StandIns(), ProviderInstaller()]


def _run_shadowed_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != FOLDER])
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    if importlib.util.find_spec("camshaft") is not None:
        install_hooks()
    _run_shadowed_sitecustomize()
