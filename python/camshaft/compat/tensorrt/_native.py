"""The part of this interface that C++ shares. _native.pyi lists it."""

from camshaft._core.tensorrt import *  # noqa: F403
