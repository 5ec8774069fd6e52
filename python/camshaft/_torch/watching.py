"""Notices, at every call and in microseconds, that a module is no longer the one that was compiled."""

import ctypes
import functools
import itertools
import weakref
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch

from camshaft import _core
from camshaft._dlpack import adapter_for
from camshaft._torch.options import NotCompilable

# A tensor's version misses writes through `.data`, which is how LoRA is merged. A storage that is marked copy-on-write
# loses the mark at any write, and is not copied if it has no other owner.
_is_marked = torch._C._is_cow_tensor

# How often each storage has been marked, since several watches may share one.
_markings: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_all_markings = 0

_WORD_BYTES = ctypes.sizeof(ctypes.c_size_t)
# Attributes that make no difference to a call.
_UNWATCHED = ("_backward_", "_state_dict_", "_load_state_dict_", "_forward_hooks_", "_forward_pre_hooks_", "_non_pers")


def fingerprint(tensor: torch.Tensor) -> str:
    # Of a copy, since NumPy's view of the tensor itself would take its mark.
    contents = adapter_for(tensor).on_host(tensor.detach().to("cpu", copy=True)).reshape(-1).view("uint8")
    return f"{tensor.dtype} {tuple(tensor.shape)} {tensor.device} {_core.fingerprint(contents)}"


def _is_ordinary(tensor: torch.Tensor) -> bool:
    is_dense = tensor.layout == torch.strided and not tensor.is_quantized and not tensor.is_nested
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and is_dense and (tensor.is_cpu or tensor.is_cuda)


def _mark(tensor: torch.Tensor) -> None:
    global _all_markings
    # Another process can write to shared memory unseen, so that is read at every call.
    if _is_marked(tensor) or (tensor.is_cpu and tensor.is_shared()):
        return
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        try:
            torch._lazy_clone(tensor)
        except RuntimeError:  # Memory that torch does not own, such as a mapped checkpoint's, cannot be marked.
            tensor.data = tensor.clone()
            torch._lazy_clone(tensor)
    _markings[tensor.untyped_storage()] = _markings.get(tensor.untyped_storage(), 0) + 1
    _all_markings += 1


def _place_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    storage = tensor.untyped_storage()
    return storage._cdata, _markings.get(storage), tensor.storage_offset(), tensor.shape, tensor.stride()


def _chain_of(tensor: torch.Tensor) -> list[int]:
    """The addresses of its Python object, its TensorImpl, its StorageImpl and its elements."""
    return [id(tensor), tensor._cdata, tensor.untyped_storage()._cdata, torch._C._data_address(tensor)]


@functools.cache
def _link_offsets() -> list[int]:
    """Where each object of a chain points to the next, in words."""
    tensor = torch.empty(1, device="cpu")
    return [
        next(i for i in range(8) if ctypes.c_size_t.from_address(address + i * _WORD_BYTES).value == target)
        for address, target in itertools.pairwise(_chain_of(tensor))
    ]


def _words_of(tensor: torch.Tensor) -> list[int]:
    """The chain's links, and the deleter and context after the last, which are the mark. torch's own functions for
    these take 0.2 microseconds a tensor."""
    links = [
        address + offset * _WORD_BYTES for address, offset in zip(_chain_of(tensor), _link_offsets(), strict=False)
    ]
    return [*links, links[-1] + _WORD_BYTES, links[-1] + 2 * _WORD_BYTES]


class WeightWatch:
    """It keeps no tensor alive, so ask it only while they are."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        if not all(map(_is_ordinary, weights)):
            raise NotCompilable(
                "it holds a sparse, quantized or other special tensor, or one on another kind of device"
            )
        self._fingerprints = [fingerprint(weight) for weight in weights]
        self._start(weights)

    def seems_unchanged(self) -> bool:
        """Quick, but false after a mere chance to write."""
        return self._epoch == _all_markings and self._words.is_unchanged()

    def is_unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        """Compares the contents of those that may have been written."""
        for weight, place, known in zip(weights, self._places, self._fingerprints, strict=True):
            if not (_is_marked(weight) and _place_of(weight) == place) and fingerprint(weight) != known:
                return False
        self._start(weights)
        return True

    def _start(self, weights: Sequence[torch.Tensor]) -> None:
        filled = [weight for weight in weights if weight.numel() > 0]
        for weight in filled:
            _mark(weight)
        self._places = list(map(_place_of, weights))
        self._words = _core.WordWatch([word for weight in weights for word in _words_of(weight)])
        self._epoch = _all_markings if all(map(_is_marked, filled)) else -1


def _describe(value: Any, depth: int = 3) -> Any:
    """Equal for equal plain values and containers of them, and otherwise for the same objects. It never compares
    tensors, which may be traced ones."""
    if type(value) in (int, float, str):
        return type(value), value
    if depth > 0 and isinstance(value, dict):
        # A recurrent layer lists its weights again when an export swaps them, and the export restores that.
        named = {name: item for name, item in value.items() if name not in ("_flat_weights", "_flat_weight_refs")}
        return {name: _describe(item, depth - 1) for name, item in named.items()}
    if depth > 0 and isinstance(value, list | tuple):
        return [_describe(item, depth - 1) for item in value]
    if isinstance(value, dict | list | tuple):
        return len(value)  # An export replaces these with copies.
    return set(value) if isinstance(value, set) else id(value)


def _is_plain_object(value: Any) -> bool:
    """Such as a configuration."""
    is_container = isinstance(value, torch.Tensor | dict | ModuleType)
    return hasattr(value, "__dict__") and not callable(value) and not is_container


class Attributes:
    """Those of a module and its submodules, and of the lists, dicts and plain objects that they hold."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        owners: list[Any] = [vars(each) for each in module.modules()]
        owners += {id(x): vars(x) for each in owners for x in each.values() if _is_plain_object(x)}.values()
        self._description = list(map(_describe, owners))
        held = [value for each in owners for name, value in each.items() if not name.startswith(_UNWATCHED)]
        self._live = owners + [value for value in held if isinstance(value, dict | list)]
        self._copies = [dict(each) if isinstance(each, dict) else list(each) for each in self._live]
        self._items = _core.ItemWatch(self._live)
        self._sets = [value for value in held if isinstance(value, set)]
        self._set_copies = list(map(set, self._sets))

    def tensors(self) -> list[torch.Tensor]:
        """Parameters, buffers, and any others that the modules hold."""
        held = itertools.chain.from_iterable(each.values() if isinstance(each, dict) else each for each in self._copies)
        return list({id(item): item for item in held if isinstance(item, torch.Tensor)}.values())

    def seem_unchanged(self) -> bool:
        """Quick, but false once an attribute has been given an equal value."""
        return self._items.is_unchanged() and self._sets == self._set_copies

    def are_unchanged(self) -> bool:
        now = Attributes(self._module)
        if now._description != self._description:
            return False
        vars(self).update(vars(now))
        return True

    def restore(self) -> None:
        for live, copy in zip(self._live, self._copies, strict=True):
            live.clear()
            live.extend(copy) if isinstance(live, list) else live.update(copy)
