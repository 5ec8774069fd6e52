"""Notices, at every call and in microseconds, that a module is no longer the one that was compiled."""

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
_address = torch._C._data_address

# How often each storage has been marked, since several watches may share one.
_markings: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_all_markings = 0

_UNWATCHED = (
    "_backward_",
    "_state_dict_",
    "_load_state_dict_",
    "_forward_hooks_",
    "_forward_pre_hooks_",
    "_non_persistent_",
)


def fingerprint(tensor: torch.Tensor) -> str:
    # Of a copy, since NumPy's view of the tensor itself would take its mark.
    contents = adapter_for(tensor).on_host(tensor.detach().to("cpu", copy=True))
    return (
        f"{tensor.dtype} {tuple(tensor.shape)} {tensor.device} {_core.fingerprint(contents.reshape(-1).view('uint8'))}"
    )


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


class WeightWatch:
    """It is shown the tensors each time, and so keeps none alive."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        if not all(map(_is_ordinary, weights)):
            raise NotCompilable(
                "it holds a sparse, quantized or other special tensor, or one on neither the CPU nor a GPU"
            )
        self._fingerprints = [fingerprint(weight) for weight in weights]
        self._start(weights)

    def seems_unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        """Quick, and never wrongly true."""
        return (
            self._epoch == _all_markings
            and all(map(_is_marked, weights))
            and list(map(_address, weights)) == self._addresses
        )

    def is_unchanged(self, weights: Sequence[torch.Tensor]) -> bool:
        """Compares the contents of those that may have been written."""
        for weight, address, marking, known in zip(
            weights, self._addresses, self._markings, self._fingerprints, strict=True
        ):
            is_untouched = (
                _is_marked(weight)
                and _address(weight) == address
                and _markings.get(weight.untyped_storage()) == marking
            )
            if not is_untouched and fingerprint(weight) != known:
                return False
        self._start(weights)
        return True

    def _start(self, weights: Sequence[torch.Tensor]) -> None:
        for weight in weights:
            _mark(weight)
        self._addresses = list(map(_address, weights))
        self._markings = [_markings.get(weight.untyped_storage()) for weight in weights]
        self._epoch = _all_markings


def _identities(container: Any) -> list[Any]:
    # A recurrent layer lists its weights again when an export swaps them, and the export restores that.
    items = (
        [item for name, item in container.items() if name not in ("_flat_weights", "_flat_weight_refs")]
        if isinstance(container, dict)
        else container
    )
    return [item if type(item) in (int, float, str) else id(item) for item in items]


class Attributes:
    """Those of a module and its submodules, and of the lists, dicts and plain objects that they hold."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._live: list[Any] = [vars(each) for each in module.modules()]
        # Such as a configuration.
        others = {
            id(value): value
            for each in self._live
            for value in each.values()
            if hasattr(value, "__dict__")
            and not callable(value)
            and not isinstance(value, torch.Tensor | dict | ModuleType)
        }
        self._live += [vars(value) for value in others.values()]
        self._live += [
            value for attributes in self._live for name, value in attributes.items()
            if isinstance(value, dict | list | set) and not name.startswith(_UNWATCHED)
        ]  # fmt: skip
        self._copies = [dict(each) if isinstance(each, dict) else each.copy() for each in self._live]

    def tensors(self) -> list[torch.Tensor]:
        """Parameters, buffers, and any others that the modules hold."""
        held = itertools.chain.from_iterable(each.values() if isinstance(each, dict) else each for each in self._copies)
        return list({id(item): item for item in held if isinstance(item, torch.Tensor)}.values())

    def are_unchanged(self) -> bool:
        try:
            return self._live == self._copies
        except (RuntimeError, ValueError):  # From comparing two arrays, where there was one.
            return False

    def restore(self) -> bool:
        """Undoes any change, and tells whether there was one. It compares no tensors, which may be traced ones."""
        changed = [
            (live, copy)
            for live, copy in zip(self._live, self._copies, strict=True)
            if _identities(live) != _identities(copy)
        ]
        for live, copy in changed:
            live.clear()
            live.extend(copy) if isinstance(live, list) else live.update(copy)
        return bool(changed)
