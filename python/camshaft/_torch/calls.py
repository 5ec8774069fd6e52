"""A method's arguments as a flat list of inputs."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from camshaft._torch.options import NotCompilable

_PLAIN = (torch.Tensor, torch.nn.Parameter, type(None), bool, int, float, str, torch.dtype, torch.device)


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self._positional = [each.name for each in inspect.signature(function).parameters.values() if each.kind in kinds]

    def named(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """In one order, however the caller spelled them."""
        names = self._positional + [f"input_{i}" for i in range(len(self._positional), len(arguments))]
        return dict(sorted([*zip(names, arguments, strict=False), *keywords.items()], key=lambda pair: pair[0]))


def _is_leaf(value: Any) -> bool:
    return not isinstance(value, tuple | list | dict)


def _are_plain(values: Sequence[Any]) -> bool:
    return all(type(x) in _PLAIN for x in values)


class Call:
    def __init__(self, signature: Signature, arguments: Sequence[Any], keywords: dict[str, Any]) -> None:
        self._signature = signature
        self._arguments = arguments
        self._keywords = keywords
        self._named = signature.named(arguments, keywords)
        self.inputs = list(self._named.values())
        self._spec = None
        self.is_plain = _are_plain(self.inputs)
        """False if an input is an object that the method might change, or read anything from."""
        if not self.is_plain:
            self.inputs, self._spec = _pytree.tree_flatten(self._named, _is_leaf)
            self.is_plain = _are_plain(self.inputs)
        self.structure = tuple(self._named) if self._spec is None else str(self._spec)
        """Equal for calls whose inputs have the same meanings."""

    def has_tensors(self) -> bool:
        return any(isinstance(x, torch.Tensor) for x in self.inputs)

    def input_names(self) -> list[str]:
        return [name_of(path) for path, _ in _pytree.tree_leaves_with_path(self._named, _is_leaf)]

    def again(self, method: Callable[..., Any]) -> Any:
        return method(*self._arguments, **self._keywords)

    def on(self, method: Callable[..., Any], *inputs: Any) -> Any:
        """The same call on other inputs."""
        named = dict(zip(self._named, inputs, strict=True)) if self._spec is None else self._spec.unflatten(inputs)
        positions = self._signature.named(range(len(self._arguments)), {})
        arguments = [named[name] for name in sorted(positions, key=positions.__getitem__)]
        result = method(*arguments, **{name: named[name] for name in self._keywords})
        if list(map(id, _pytree.tree_leaves(named, _is_leaf))) != list(map(id, inputs)):
            raise NotCompilable("it changes a list or dict that it is given")
        return result


def name_of(path: Sequence[Any]) -> str:
    """Such as "past.0.key", for a path in nested containers."""
    return ".".join(str(getattr(key, dataclasses.fields(key)[0].name)) for key in path)
