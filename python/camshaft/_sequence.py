"""Steps of a model that carries state."""

import typing
from collections.abc import Mapping
from typing import Any

from camshaft import _core
from camshaft._dlpack import stream_handle


class Sequence:
    """A run of steps, as Engine.start() gives it. It owns its state, on the device. One thread uses it at a time."""

    __module__ = "camshaft"

    def __init__(self, core: _core.NativeSequence) -> None:
        self._core = core

    def run(self, inputs: Mapping[str, Any] | typing.Sequence[Any], *, stream: Any = None) -> dict[str, Any]:
        """Takes one step on the inputs that are not state, waits for it, and gives the outputs that are not.

        If it fails, the state is as it was.
        """
        return self._core.run(inputs, None if stream is None else stream_handle(stream))

    def reset(self, state: Mapping[str, Any] | None = None) -> None:
        """Starts again from copies of `state`, by input name. The rest starts as zeros, with no past positions."""
        self._core.reset(dict(state or {}))

    def state(self) -> dict[str, Any]:
        """A copy of the state as NumPy arrays, by input name, which reset() and Engine.start() take."""
        return self._core.state()
