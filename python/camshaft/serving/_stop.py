"""Turns Ctrl-C and SIGTERM into one KeyboardInterrupt, at a point where the command can stop cleanly."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.1


class Stop:
    """A signal is only noted, unless the command is in interruptible().

    An exception at any other point could be lost, be taken for a failed import, or leave Ray half started or stopped.
    """

    def __init__(self) -> None:
        self.is_requested = False
        self._interrupts = False

    def listen(self) -> None:
        for number in _SIGNALS:
            signal.signal(number, self._handle)

    def _handle(self, *_: object) -> None:
        self.is_requested = True
        if self._interrupts:
            self._interrupts = False  # A second signal must not cut the cleaning up short.
            raise KeyboardInterrupt

    def check(self) -> None:
        if self.is_requested:
            raise KeyboardInterrupt

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            self._interrupts = True
            self.check()
            yield
        finally:
            self._interrupts = False
        self.check()

    def wait(self) -> None:
        while not self.is_requested:
            time.sleep(_POLL_SECONDS)

    def ignore_further_signals(self) -> None:
        """As Python exits it gives up its handlers, and a repeated signal would then kill the process."""
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
