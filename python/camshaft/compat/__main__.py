"""Runs a script that was written for TensorRT, unedited.

    python -m camshaft.compat script.py [ARGUMENT]...
    python -m camshaft.compat -m module [ARGUMENT]...
    python -m camshaft.compat --tensorrt-root [8|10]

In it and in the Python processes that it starts, tensorrt, onnx_tensorrt and onnxsim are Camshaft's, and so is
onnxruntime's TensorrtExecutionProvider.

--tensorrt-root prints a folder with include/ and lib/, to build a C++ program against in place of that version of
TensorRT, 10 by default.
"""

import os
import runpy
import sys
from pathlib import Path

import camshaft
from camshaft.compat._startup.sitecustomize import FOLDER, install_hooks


def _print_tensorrt_root(version: str) -> int:
    if version not in ("8", "10"):
        print(f"error: --tensorrt-root takes 8 or 10, not {version}", file=sys.stderr)
        return 2
    print((Path(camshaft.__file__).parent / f"lib/camshaft/tensorrt-{version}").resolve())
    return 0


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--tensorrt-root"]:
        return _print_tensorrt_root(" ".join(arguments[1:]) or "10")
    is_module = arguments[:1] == ["-m"]
    command = arguments[is_module:]
    if not command or command[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 0 if command in (["-h"], ["--help"]) else 2
    if not is_module and not Path(command[0]).exists():
        print(f"error: cannot find the script {command[0]}", file=sys.stderr)
        return 2

    install_hooks()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER, os.environ.get("PYTHONPATH")]))
    sys.argv = command
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(command[0]).resolve().parent))  # Where Python itself would look first.
        runpy.run_path(command[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
