"""Custom operators, from plugin libraries and from Python functions."""

from __future__ import annotations

import dataclasses
import operator
import os
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from camshaft import _core
from camshaft._core import Dim
from camshaft._engine import _encode


@dataclasses.dataclass(frozen=True)
class TensorType:
    """What is known of a tensor while the engine is built."""

    dtype: DTypeLike
    shape: Sequence[int | Dim]


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Makes a plugin library's operators known to every later build() and load(). It runs the library's code."""
    _core.load_plugin(_encode(path))


def register_operator(
    domain: str,
    name: str,
    *,
    infer: Callable[..., TensorType | Sequence[TensorType]],
    run: Callable[..., Any],
    version: int = 1,
) -> None:
    """Defines an ONNX operator for every later build() and load(), in place of any earlier one from Python.

    Both functions take the node's inputs by position, with None for an omitted one, and its attributes by name. Each
    returns one result, or a tuple or list of several.

    Args:
        infer: Takes and returns TensorTypes, when an engine is built.
        run: Takes and returns NumPy arrays, on the host, in every run.
        version: Engine files record it, and load only with an equal one.
    """
    _core.register_operator(domain, name, version, _Adapter(infer, run))


def describe_exception(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if place.filename == __file__ else f" (at {place.filename}:{place.lineno})"
    return f"{type(error).__name__}: {error}{where}"


@dataclasses.dataclass(frozen=True)
class _Adapter:
    """The user's functions, in the form that the bindings call."""

    infer: Callable[..., Any]
    run: Callable[..., Any]

    def infer_types(self, inputs: list[Any], attributes: dict[str, NDArray[Any]]) -> list[tuple[str, list[Dim]]]:
        types = _call(self.infer, [None if given is None else TensorType(*given) for given in inputs], attributes)
        return [(np.dtype(output.dtype).name, [_as_dim(extent) for extent in output.shape]) for output in types]

    def fill_outputs(self, inputs: list[Any], attributes: dict[str, NDArray[Any]], outputs: list[NDArray[Any]]) -> None:
        results = [np.asarray(result) for result in _call(self.run, inputs, attributes)]
        got, expected = ([f"{x.dtype}{list(x.shape)}" for x in arrays] for arrays in (results, outputs))
        if got != expected:
            raise ValueError(f"run returned {', '.join(got)}, but infer promised {', '.join(expected)}")
        for output, result in zip(outputs, results, strict=True):
            output[...] = result


def _call(function: Callable[..., Any], inputs: list[Any], attributes: dict[str, NDArray[Any]]) -> Sequence[Any]:
    results = function(*inputs, **{name: x.item() if x.ndim == 0 else x for name, x in attributes.items()})
    return results if isinstance(results, tuple | list) else [results]


def _as_dim(extent: int | Dim) -> Dim:
    return extent if isinstance(extent, Dim) else Dim(operator.index(extent))
