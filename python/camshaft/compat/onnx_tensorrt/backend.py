"""Stands in for onnx_tensorrt.backend. A dynamic model is built once, and with no GPU it runs on the CPU."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

import camshaft
from camshaft.backend import CamshaftBackend, CamshaftRep

__all__ = ["TensorRTBackend", "TensorRTBackendRep", "prepare", "run_model", "run_node", "supports_device"]


class TensorRTBackendRep(CamshaftRep):
    """Reports wrong inputs with the exceptions that scripts for onnx_tensorrt catch."""

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        ports = self.engine.inputs
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            inputs = {port.name: value for port, value in zip(ports, values, strict=False)}
        if missing := [port.name for port in ports if port.name not in inputs and not port.is_optional]:
            raise ValueError(f"Not enough inputs: {', '.join(missing)} not given")
        return super().run({port.name: _checked(port, inputs.get(port.name)) for port in ports})


class TensorRTBackend(CamshaftBackend):
    """Keywords such as max_workspace_size, max_batch_size and verbose are accepted and have no effect."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.upper().partition(":")[0] == "CUDA"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CUDA:0", **kwargs: Any) -> TensorRTBackendRep:
        try:
            return TensorRTBackendRep(camshaft.build(model, device=_usable(device.lower()), precision="tf32"))
        except camshaft.Error as error:
            raise camshaft.Error(f"{_heading(model, error)}\n{error}", error.diagnostics) from None

    @classmethod
    def run_model(cls, model: onnx.ModelProto, inputs: Any, device: str = "CUDA:0", **kwargs: Any) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CUDA:0", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        return super().run_node(node, inputs, device, outputs_info, **kwargs)


@functools.cache
def _usable(device: str) -> str:
    if device == "cpu" or any(found.name.startswith("cuda") for found in camshaft.devices()):
        return device
    warnings.warn("no GPU is usable, so Camshaft runs the model on the CPU", stacklevel=3)
    return "cpu"


def _heading(model: onnx.ModelProto, error: camshaft.Error) -> str:
    at_fault = {diagnostic.node for diagnostic in error.diagnostics if diagnostic.op_type}
    for number, node in enumerate(model.graph.node):
        if (node.name or next(iter(node.output), "")) in at_fault:
            return f"While parsing node number {number}:"
    return "Failed to build TensorRT engine from network"


def _checked(port: camshaft.IoSpec, value: Any) -> Any:
    if not isinstance(value, np.ndarray) or port.shape is None:
        return value
    fits = value.ndim == len(port.shape) and all(
        isinstance(wanted, str) or wanted == size for wanted, size in zip(port.shape, value.shape, strict=True)
    )
    if not fits:
        raise ValueError(f"Wrong shape for input {port.name}. Expected {port.shape}, got {value.shape}.")
    if value.dtype == port.dtype or port.dtype.kind == "O":
        return value
    # Scripts pass either width of index, as TensorRT before version 10 had only int32.
    if value.dtype.kind == port.dtype.kind == "i" and np.array_equal(value.astype(port.dtype), value):
        return value.astype(port.dtype)
    raise TypeError(f"Wrong dtype for input {port.name}. Expected {port.dtype}, got {value.dtype}.")


prepare = TensorRTBackend.prepare
run_model = TensorRTBackend.run_model
run_node = TensorRTBackend.run_node
supports_device = TensorRTBackend.supports_device
