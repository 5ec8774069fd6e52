"""The ONNX parser. It adds a layer for each node, and gives an operator that ONNX lacks to the plugin of its name."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import camshaft
from camshaft import _core
from camshaft.compat.tensorrt._adding import INetworkDefinition
from camshaft.compat.tensorrt._basics import ILogger, Scoped, Severity
from camshaft.compat.tensorrt._enums import ErrorCode, OnnxParserFlag
from camshaft.compat.tensorrt._tensor import ITensor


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

    def local_function_stack(self) -> list[str]:
        """A function's nodes are named after its call instead."""
        return []

    def local_function_stack_size(self) -> int:
        return 0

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
        folder = os.fsencode(Path(path).parent) if path else b""
        return self._keeping_errors(lambda: self._network._native.parse(bytes(model), folder))

    def parse_from_file(self, model: str) -> bool:
        return self._keeping_errors(lambda: self._network._native.parse_file(os.fsencode(model)))

    def _keeping_errors(self, parse: Callable[[], None]) -> bool:
        try:
            parse()
        except camshaft.Error as error:
            self._logger.log(Severity.ERROR, str(error))
            self._errors += map(ParserError, error.diagnostics)
            return False
        return True

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def get_layer_output_tensor(self, name: str, i: int) -> ITensor | None:
        return next((layer.get_output(i) for layer in self._network if layer.name == name), None)

    def supports_operator(self, op_name: str) -> bool:
        return _core.lists_operator(op_name)

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags >> flag & 1)

    def get_used_vc_plugin_libraries(self) -> list[str]:
        return []
