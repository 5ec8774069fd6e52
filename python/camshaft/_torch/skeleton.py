"""A result of any class, taken apart into its tensors and the rest, so that it can be put together around others."""

import collections
import importlib
import io
import pickle
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import torch

from camshaft._torch.options import NotCompilable

_COMPUTED = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)


class _StandIn(collections.OrderedDict[str, Any]):
    """Takes the attributes and items of an object whose class cannot be imported."""

    def __new__(cls, *arguments: Any) -> "_StandIn":
        return super().__new__(cls)

    def __init__(self, *arguments: Any) -> None:
        super().__init__()


def _find_class(module: str, name: str, fields: tuple[str, ...] | None) -> Any:
    try:
        found: Any = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError):
        name = name.rpartition(".")[2]
        return collections.namedtuple(name, fields) if fields else type(name, (_StandIn,), {})
    return found


class Skeleton:
    """A pickle in which tensors are numbers, and classes are references."""

    def __init__(self, pickled: bytes | None, classes: list[Any]) -> None:
        self._pickled = pickled  # None for a single tensor.
        self._classes = classes

    @staticmethod
    def of(result: Any) -> tuple["Skeleton", list[Any]]:
        if isinstance(result, torch.Tensor):
            return Skeleton(None, []), [result]
        values: list[Any] = []
        classes: list[Any] = []

        class Pickler(pickle.Pickler):
            def persistent_id(self, item: Any) -> int | None:
                if isinstance(item, torch.nn.Module):
                    raise NotCompilable("its result holds a module")
                if isinstance(item, _COMPUTED):
                    values.append(item)
                    return len(values) - 1
                if isinstance(item, type | FunctionType):
                    classes.append(item)
                    return -len(classes)
                return None

        pickled = io.BytesIO()
        Pickler(pickled).dump(result)
        return Skeleton(pickled.getvalue(), classes), values

    def around(self, values: Sequence[Any]) -> Any:
        if self._pickled is None:
            return values[0]
        return _Unpickler(self._pickled, [*values, *reversed(self._classes)]).load()

    def __getstate__(self) -> Any:
        return self._pickled, [(c.__module__, c.__qualname__, getattr(c, "_fields", None)) for c in self._classes]

    def __setstate__(self, state: Any) -> None:
        self._pickled, self._classes = state[0], [_find_class(*name) for name in state[1]]


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, references: list[Any]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._references = references

    def persistent_load(self, position: int) -> Any:
        return self._references[position]
