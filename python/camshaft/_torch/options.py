"""How a module is compiled, and what is said about the parts that stay in PyTorch."""

import inspect
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from camshaft._engine import build
from camshaft._records import Error, FallbackWarning

# These would change the module's signature, or are the compiler's to give.
_NOT_FOR_MODULES = {"model", "example_inputs", "dynamic_shapes", "outputs", "state", "data_folder"}


class NotCompilable(Exception):
    """Its message says why."""


def first_line(error: BaseException) -> str:
    """Of the root cause, which PyTorch's exporters bury under advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300]


def as_arguments(inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Example inputs are a tensor, a tuple of arguments, or a mapping of keyword arguments."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}


def as_samples(samples: Any) -> list[Any]:
    return [samples] if isinstance(samples, torch.Tensor | Mapping) else list(samples)


@dataclass
class Options:
    fallback: bool = True
    check: bool | float = True
    cache: bool = True
    build: dict[str, Any] = field(default_factory=dict)
    said: set[str] = field(default_factory=set)

    @staticmethod
    def of(fallback: bool = True, check: bool | float = True, cache: bool = True, **given: Any) -> "Options":
        known = inspect.signature(build).parameters.keys() - _NOT_FOR_MODULES
        if unknown := sorted(given.keys() - known):
            raise TypeError(f"a compiled module has no option {', '.join(unknown)}: use {', '.join(sorted(known))}")
        if isinstance(samples := given.get("sample_inputs"), str | os.PathLike):
            raise TypeError("a compiled module's sample_inputs are a list of its inputs, not a folder")
        if samples is not None:
            given["sample_inputs"] = as_samples(samples)
        return Options(fallback, check, cache, given)

    def say_once(self, message: str) -> None:
        if message not in self.said:
            self.said.add(message)
            warnings.warn(message, FallbackWarning, stacklevel=4)

    def fall_back(self, message: str) -> None:
        if not self.fallback:
            raise Error(f"{message}\n  remedy: pass fallback=True to let PyTorch run that")
        self.say_once(message)
