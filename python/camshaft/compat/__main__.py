"""Runs a script that was written for TensorRT, unedited.

    python -m camshaft.compat script.py [ARGUMENT]...
    python -m camshaft.compat -m module [ARGUMENT]...

In it, tensorrt, onnx_tensorrt and onnxsim are Camshaft's, and so is onnxruntime's TensorrtExecutionProvider.
"""

import importlib
import importlib.util
import runpy
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

REPLACED = ("tensorrt", "onnx_tensorrt", "onnxsim")


def stand_in_for(name: str) -> str | None:
    return f"camshaft.compat.{name}" if name.partition(".")[0] in REPLACED else None


class StandIns(MetaPathFinder, Loader):
    """Gives our module under the other's name. It is the same object, so classes are the same under both."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stand_in = stand_in_for(name)
        if stand_in is None:
            return None
        if importlib.util.find_spec(stand_in) is None:
            raise ModuleNotFoundError(f"Camshaft has no stand-in for {name}", name=name)
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"camshaft.compat.{module.__name__}")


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


def main(arguments: list[str]) -> int:
    is_module = arguments[:1] == ["-m"]
    command = arguments[is_module:]
    if not command or command[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 0 if command in (["-h"], ["--help"]) else 2
    if not is_module and not Path(command[0]).exists():
        print(f"error: cannot find the script {command[0]}", file=sys.stderr)
        return 2

    sys.meta_path[:0] = [StandIns(), ProviderInstaller()]
    sys.argv = command
    if is_module:
        runpy.run_module(stand_in_for(command[0]) or command[0], run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(command[0]).resolve().parent))  # Where Python itself would look first.
        runpy.run_path(command[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
