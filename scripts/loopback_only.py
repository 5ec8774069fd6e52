"""Runs a command in a network namespace that has only loopback, as every test and benchmark that starts Ray does.

python scripts/loopback_only.py COMMAND [ARGUMENT]...
"""

import fcntl
import os
import socket
import struct
import sys

SIOCSIFFLAGS = 0x8914
IFF_UP = 1
INSIDE = "--inside"


def raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def main() -> None:
    if sys.argv[1] == INSIDE:
        raise_loopback()
        os.execvp(sys.argv[2], sys.argv[2:])
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    os.execvp("unshare", ["unshare", "--net", *as_root, sys.executable, __file__, INSIDE, *sys.argv[1:]])


if __name__ == "__main__":
    main()
