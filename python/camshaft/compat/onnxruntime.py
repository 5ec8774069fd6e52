"""Camshaft as an execution provider of ONNX Runtime. docs/onnxruntime.md lists its options."""

import functools
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi import _pybind_state

import camshaft

__all__ = ["CPU_PROVIDER", "PROVIDER", "InferenceSession", "get_available_providers", "install", "register"]

PROVIDER = "CamshaftExecutionProvider"
"""Runs on a GPU, or on the CPU where none is usable."""
CPU_PROVIDER = "CamshaftCpuExecutionProvider"
"""Runs on the CPU in any case."""

_TENSORRT = "TensorrtExecutionProvider"
_OLDEST_VERSION = (1, 30)
_ITS_OLDEST_PYTHON = (3, 11)

_Options = Mapping[Any, Any]
_Providers = Sequence[str | tuple[str, _Options]]


@functools.cache
def register() -> None:
    """Makes PROVIDER and CPU_PROVIDER known to ONNX Runtime in this process."""
    if tuple(int(part) for part in onnxruntime.__version__.split(".")[:2]) < _OLDEST_VERSION:
        remedy = "run `pip install --upgrade onnxruntime`"
        if sys.version_info[:2] < _ITS_OLDEST_PYTHON:
            remedy = "there is none for Python 3.10, so use Python 3.11 or later, or run the model with camshaft.build"
        raise RuntimeError(
            f"Camshaft's provider needs onnxruntime {'.'.join(map(str, _OLDEST_VERSION))} or later, and this is "
            f"{onnxruntime.__version__}: {remedy}"
        )
    library = Path(camshaft.__file__).parent / "lib" / "libcamshaft_ort_provider.so"
    onnxruntime.register_execution_provider_library(PROVIDER, str(library))


def get_available_providers() -> list[str]:
    """ONNX Runtime's own, after the TensorRT provider that Camshaft stands in for."""
    own = _pybind_state.get_available_providers()
    return [_TENSORRT, *(name for name in own if name not in (_TENSORRT, PROVIDER, CPU_PROVIDER))]


class InferenceSession(onnxruntime.InferenceSession):  # type: ignore[misc]
    """A session in which "TensorrtExecutionProvider" is Camshaft's, and absent providers are dropped from the list."""

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: _Providers | None = None,
        provider_options: Sequence[_Options] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(path_or_bytes, sess_options, self._translate(providers, provider_options), **kwargs)

    def set_providers(
        self, providers: _Providers | None = None, provider_options: Sequence[_Options] | None = None
    ) -> None:
        super().set_providers(self._translate(providers, provider_options))

    def get_providers(self) -> list[str]:
        return [self._names_given.get(name, name) for name in super().get_providers()]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        reported = super().get_provider_options()
        return {
            self._names_given.get(name, name): reported.get(name) or self._options_given.get(name, {})
            for name in super().get_providers()
        }

    def _translate(
        self, providers: _Providers | None, provider_options: Sequence[_Options] | None
    ) -> list[tuple[str, dict[str, str]]] | None:
        self._names_given: dict[str, str] = {}
        self._options_given: dict[str, dict[str, str]] = {}
        if not providers:
            return None
        for given_name, options in _with_options(providers, provider_options):
            name = PROVIDER if given_name == _TENSORRT else given_name
            if name in (PROVIDER, CPU_PROVIDER):
                register()
                _settle_device(name, options)
            elif name not in _pybind_state.get_available_providers():
                continue
            self._names_given.setdefault(name, given_name)
            self._options_given.setdefault(name, options)
        return list(self._options_given.items()) or [("CPUExecutionProvider", {})]


def install() -> None:
    """Changes the onnxruntime module, so that code which asks it for TensorRT's provider gets Camshaft's."""
    onnxruntime.InferenceSession = InferenceSession
    onnxruntime.get_available_providers = get_available_providers
    onnxruntime.get_device = _get_device


def _get_device() -> str:
    """Scripts ask this before they choose their providers."""
    return "GPU" if _gpu_indices() else "CPU"


def _gpu_indices() -> list[str]:
    return [device.name.removeprefix("cuda:") for device in camshaft.devices() if device.name != "cpu"]


def _with_options(
    providers: _Providers, provider_options: Sequence[_Options] | None
) -> list[tuple[str, dict[str, str]]]:
    """Either of ONNX Runtime's two ways of giving options, as pairs."""
    if isinstance(providers, str):
        raise ValueError("providers must be a list of names, not one name")
    if provider_options is not None and len(provider_options) != len(providers):
        raise ValueError("providers and provider_options must have the same length")
    pairs = []
    for entry, apart in zip(providers, provider_options or [{}] * len(providers), strict=True):
        name, options = (entry, apart) if isinstance(entry, str) else entry
        pairs.append((name, {str(key): str(value) for key, value in options.items()}))
    return pairs


def _settle_device(provider: str, options: dict[str, str]) -> None:
    """ONNX Runtime would meet a device_id that matches nothing by going on without the provider."""
    gpus = _gpu_indices() if provider == PROVIDER else []
    if not gpus:
        options.pop("device_id", None)
        if provider == PROVIDER:
            _say_that_the_cpu_is_used()
    elif options.get("device_id", gpus[0]) not in gpus:
        raise ValueError(f"device_id is {options['device_id']}, and the usable GPUs are {', '.join(gpus)}")


@functools.cache
def _say_that_the_cpu_is_used() -> None:
    print("camshaft: no GPU is usable, so the CPU is used; `camshaft doctor` says why", file=sys.stderr)
