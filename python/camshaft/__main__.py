"""Starts the `camshaft` command, which is a native program inside the package."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

_PROGRAM = Path(__file__).parent / "bin" / "camshaft"


def _doctor() -> int:
    """The program's report, and then what only Python can see."""
    from camshaft._cudnn_packages import find_mismatch

    status = subprocess.call(sys.argv, executable=_PROGRAM)
    if status == 0 and not {"-h", "--help"} & set(sys.argv) and (mismatch := find_mismatch()):
        print(f"\n{'packages':<13}{mismatch.cause}\n{'':<13}remedy: {mismatch.remedy}")
    return status if status >= 0 else 128 - status  # As a shell reports a signal.


def main() -> NoReturn:
    if sys.argv[1:2] in (["serve"], ["batch"]):  # These are written in Python, and Ray is in this interpreter.
        from camshaft.serving import _commands

        sys.exit(_commands.main(sys.argv[1:]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    if sys.argv[1:2] == ["doctor"]:
        sys.exit(_doctor())
    # The name goes along, because a link named trtexec or onnx2trt selects that command.
    os.execv(_PROGRAM, sys.argv)


if __name__ == "__main__":
    main()
