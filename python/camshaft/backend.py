"""The ONNX Backend API, for tools that are written against it. This module needs the onnx package."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

import camshaft

__all__ = ["CamshaftBackend", "CamshaftRep", "prepare", "run_model", "run_node", "supports_device"]


class CamshaftRep(BackendRep):
    """A model that is ready to run."""

    def __init__(self, engine: camshaft.Engine) -> None:
        self.engine = engine
        self._outputs = namedtupledict("Outputs", [port.name for port in engine.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes inputs by name, in the graph's order, or a lone array. Outputs can be indexed by position or name."""
        outputs = self.engine.run(inputs if isinstance(inputs, Mapping | Sequence) else [inputs], **kwargs)
        return self._outputs(*(outputs[port.name] for port in self.engine.outputs))


class CamshaftBackend(Backend):
    """Devices are "CPU", "CUDA" and "CUDA:N". Other keyword arguments go to camshaft.build()."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        wanted = "cuda:0" if device.lower() == "cuda" else device.lower()
        return wanted == "cpu" or any(found.name == wanted for found in camshaft.devices())

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> CamshaftRep:
        # ONNX's test runner passes its tolerances along with the options.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return CamshaftRep(camshaft.build(model, device=device.lower(), **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, under the newest opset of its domain unless `opset_version` is given."""
        names = [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=True))
        arrays = {name: np.asarray(value) for name, value in given.items()}
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [_describe(name, array) for name, array in arrays.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid(node.domain, version)])
        return cls.prepare(model, device, **kwargs).run(arrays)


def _describe(name: str, array: np.ndarray[Any, Any]) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


prepare = CamshaftBackend.prepare
run_model = CamshaftBackend.run_model
run_node = CamshaftBackend.run_node
supports_device = CamshaftBackend.supports_device
