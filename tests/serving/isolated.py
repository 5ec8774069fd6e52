"""For the files that test_on_ray.py runs. Importing it anywhere but in a loopback-only namespace fails."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through scripts/loopback_only.py"

CAMSHAFT = [sys.executable, "-m", "camshaft"]
PATIENCE_SECONDS = 300


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


@contextlib.contextmanager
def started(*arguments, **options):
    """A `camshaft` process, which is gone afterwards."""
    command = [*CAMSHAFT, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE_SECONDS)
            finally:
                process.kill()


@contextlib.contextmanager
def serving(*arguments):
    with started("serve", *arguments) as process:
        assert process.stdout.readline().startswith("serving http://127.0.0.1:")
        yield process
    assert process.returncode == 0


def other_processes():
    """The command lines of the live processes in this namespace, apart from this one."""
    commands = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(folder.name) != os.getpid() and (folder / "ns/net").samefile("/proc/self/ns/net"):
                commands.append((folder / "cmdline").read_text())
    return commands
