"""Starts the `camshaft` command, which is a native program inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    if sys.argv[1:2] in (["serve"], ["batch"]):  # These are written in Python, and Ray is in this interpreter.
        from camshaft.serving import _commands

        sys.exit(_commands.main(sys.argv[1:]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    # The name goes along, because a link named trtexec or onnx2trt selects that command.
    os.execv(Path(__file__).parent / "bin" / "camshaft", sys.argv)


if __name__ == "__main__":
    main()
