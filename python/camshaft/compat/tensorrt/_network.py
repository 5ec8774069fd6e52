"""The network that the parser fills. It holds the ONNX model, and remembers what the script changes in it."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import camshaft
from camshaft import _core
from camshaft.compat.tensorrt import _editing
from camshaft.compat.tensorrt._basics import DataType, Dims, ILogger, Scoped, Severity, data_type_of
from camshaft.compat.tensorrt._enums import ErrorCode, LayerType, OnnxParserFlag

_OPERATORS = {
    LayerType.CONVOLUTION: "Conv ConvTranspose",
    LayerType.MATRIX_MULTIPLY: "MatMul Gemm",
    LayerType.ACTIVATION: "Relu LeakyRelu Sigmoid Tanh Clip Gelu Elu Softplus HardSigmoid",
    LayerType.POOLING: "MaxPool AveragePool GlobalAveragePool GlobalMaxPool",
    LayerType.ELEMENTWISE: "Add Sub Mul Div Pow Min Max",
    LayerType.UNARY: "Sqrt Exp Log Erf Neg Abs Reciprocal",
    LayerType.REDUCE: "ReduceMean ReduceSum ReduceMax ReduceMin",
    LayerType.SOFTMAX: "Softmax",
    LayerType.NORMALIZATION: "LayerNormalization InstanceNormalization GroupNormalization",
    LayerType.SHUFFLE: "Reshape Transpose Flatten Squeeze Unsqueeze",
    LayerType.CONCATENATION: "Concat",
    LayerType.CONSTANT: "Constant",
    LayerType.SHAPE: "Shape",
    LayerType.CAST: "Cast",
    LayerType.GATHER: "Gather",
    LayerType.SLICE: "Slice Split",
    LayerType.RESIZE: "Resize Upsample",
}
_LAYER_TYPES = {operator: kind for kind, operators in _OPERATORS.items() for operator in operators.split()}


class ITensor:
    """Assigning to `name`, `shape` or `dtype` of an input or output changes the engine. Others have only a name."""

    def __init__(self, name: str, spec: camshaft.IoSpec | None = None) -> None:
        self.onnx_name = self.name = name
        self.spec = spec
        self.dtype = data_type_of(spec.dtype) if spec else None
        self.shape = spec.shape if spec else None
        self.is_shape_tensor = spec is not None and spec.is_read_on_host
        self.dynamic_range: tuple[float, float] | None = None

    def set_dynamic_range(self, min: float, max: float) -> bool:
        self.dynamic_range = min, max
        return True

    def reset_dynamic_range(self) -> None:
        self.dynamic_range = None

    def bound_dtype(self, narrow_int64: bool) -> DataType | None:
        return DataType.INT32 if narrow_int64 and self.dtype == DataType.INT64 else self.dtype

    @property
    def shape(self) -> Dims:
        return self._shape

    @shape.setter
    def shape(self, sizes: Any) -> None:
        self._shape = Dims.of([size if isinstance(size, str) else int(size) for size in sizes or ()])


class ILayer:
    """One ONNX node."""

    def __init__(self, network: "INetworkDefinition", node: Any) -> None:
        self._network = network
        self.node = node
        self.name: str = node.name or f"{node.op_type}_{node.output[0]}"
        self.type = _LAYER_TYPES.get(node.op_type, LayerType.PLUGIN)
        self.num_inputs = len(node.input)
        self.num_outputs = len(node.output)
        self.precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}

    def get_input(self, index: int) -> ITensor:
        return self._network.tensor_named(self.node.input[index])

    def get_output(self, index: int) -> ITensor:
        return self._network.tensor_named(self.node.output[index])

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output_types[index] = dtype

    def get_output_type(self, index: int) -> DataType:
        return self._output_types.get(index) or self.get_output(index).dtype or DataType.FLOAT

    def output_type_is_set(self, index: int) -> bool:
        return index in self._output_types

    def reset_output_type(self, index: int) -> None:
        self._output_types.pop(index, None)

    @property
    def precision_is_set(self) -> bool:
        return self.precision is not None

    def reset_precision(self) -> None:
        self.precision = None

    def pinned_types(self) -> set[DataType]:
        return set(filter(None, [self.precision, *self._output_types.values()]))


class INetworkDefinition(Scoped):
    has_implicit_batch_dimension = False

    def __init__(self, flags: int) -> None:
        self.flags = flags
        self.name = ""
        self.onnx = b""
        self.data_folder = ""
        self.is_quantized = False
        self.inputs: list[ITensor] = []
        self.outputs: list[ITensor] = []
        self._tensors: dict[str, ITensor] = {}
        self._parsed_outputs: list[ITensor] = []

    def take_model(self, onnx: bytes, data_folder: str) -> None:
        inputs, outputs, self.is_quantized = _core.describe_model(onnx, os.fsencode(data_folder))
        self.onnx, self.data_folder = onnx, data_folder
        self._tensors = {spec.name: ITensor(spec.name, spec) for spec in outputs + inputs}
        self.inputs = [self._tensors[spec.name] for spec in inputs]
        self.outputs = [self._tensors[spec.name] for spec in outputs]
        self._parsed_outputs = list(self.outputs)

    def edited_model(self, narrow_int64: bool) -> bytes:
        """The model with the script's changes. Before version 10, TensorRT bound int64 inputs and outputs as int32."""
        inputs, outputs = ([_edit_of(tensor, narrow_int64) for tensor in side] for side in (self.inputs, self.outputs))
        if self.outputs == self._parsed_outputs and not any(edit.changes_anything() for edit in inputs + outputs):
            return self.onnx
        return _editing.apply_edits(self.onnx, inputs, outputs)

    def tensor_named(self, onnx_name: str) -> ITensor:
        return self._tensors.setdefault(onnx_name, ITensor(onnx_name))

    def seen_tensors(self) -> list[ITensor]:
        """Those that the script can have changed."""
        return list(self._tensors.values())

    @cached_property
    def layers(self) -> list[ILayer]:
        return [ILayer(self, node) for node in _editing.parse(self.onnx).graph.node]

    def seen_layers(self) -> list[ILayer]:
        return list(vars(self).get("layers", ()))

    @property
    def num_inputs(self) -> int:
        return len(self.inputs)

    @property
    def num_outputs(self) -> int:
        return len(self.outputs)

    @property
    def num_layers(self) -> int:
        return len(self.layers)

    def get_input(self, index: int) -> ITensor:
        return self.inputs[index]

    def get_output(self, index: int) -> ITensor:
        return self.outputs[index]

    def get_layer(self, index: int) -> ILayer:
        return self.layers[index]

    __getitem__ = get_layer

    def __len__(self) -> int:
        return self.num_layers

    def __bool__(self) -> bool:
        return True

    def mark_output(self, tensor: ITensor) -> None:
        if tensor not in self.outputs:
            self.outputs.append(tensor)

    def unmark_output(self, tensor: ITensor) -> None:
        self.outputs = [output for output in self.outputs if output is not tensor]

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if not name.startswith("add_"):
            raise AttributeError(f"Camshaft's INetworkDefinition has no {name}")

        def refuse(*arguments: object, **keywords: object) -> NoReturn:
            raise NotImplementedError(
                f"{name}: Camshaft does not build networks layer by layer. Export the model to ONNX, and parse that"
            )

        return refuse


def _edit_of(tensor: ITensor, narrow_int64: bool) -> _editing.Edit:
    dtype = tensor.bound_dtype(narrow_int64)
    spec = tensor.spec
    return _editing.Edit(
        tensor.onnx_name,
        name=tensor.name,
        dtype=None if spec and dtype == data_type_of(spec.dtype) else dtype,
        shape=None if tensor.shape == Dims.of(spec.shape if spec else None) else tensor.shape,
    )


class ParserError:
    """As in TensorRT, the fields are methods. Nodes are known by name, so `node()` is -1."""

    def __init__(self, diagnostic: camshaft.Diagnostic) -> None:
        self.diagnostic = diagnostic

    def code(self) -> ErrorCode:
        return ErrorCode.UNSUPPORTED_NODE if self.diagnostic.op_type else ErrorCode.INVALID_GRAPH

    def desc(self) -> str:
        remedy = [f"remedy: {self.diagnostic.remedy}"] if self.diagnostic.remedy else []
        return "\n  ".join([self.diagnostic.cause, *self.diagnostic.details, *remedy])

    def file(self) -> str:
        return ""

    def line(self) -> int:
        return 0

    def func(self) -> str:
        return "parse"

    def node(self) -> int:
        return -1

    def node_name(self) -> str:
        return self.diagnostic.node

    def node_operator(self) -> str:
        return self.diagnostic.op_type

    def __repr__(self) -> str:
        where = f"In node {self.node()} with name: {self.node_name()} and operator: {self.node_operator()}"
        return f"{where} ({self.func()}): {self.code().name}: {self.desc()}"


class OnnxParser(Scoped):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network = network
        self._logger = logger
        self._errors: list[ParserError] = []
        self.flags = 0

    def parse(self, model: Any, path: str | None = None) -> bool:
        """`path` is the model's own, beside which its external data lies."""
        try:
            self._network.take_model(bytes(model), str(Path(path).parent) if path else "")
        except camshaft.Error as error:
            return self._fail(str(error), error.diagnostics)
        return True

    def parse_from_file(self, model: str) -> bool:
        try:
            contents = Path(model).read_bytes()
        except OSError as error:
            return self._fail(str(error), (camshaft.Diagnostic("", "", 0, str(error), (), ""),))
        return self.parse(contents, model)

    def _fail(self, message: str, diagnostics: tuple[camshaft.Diagnostic, ...]) -> bool:
        self._logger.log(Severity.ERROR, message)
        self._errors += map(ParserError, diagnostics)
        return False

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def supports_operator(self, op_name: str) -> bool:
        return _core.lists_operator(op_name)

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)
