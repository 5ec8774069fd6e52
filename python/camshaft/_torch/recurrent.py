"""LSTM and GRU as operators of our own. PyTorch finds the shapes of its own by unrolling them, which is slow and fixes
the sequence's length."""

from collections.abc import Callable
from typing import Any

import torch

_ARGUMENTS = (
    "Tensor[] weights, bool has_biases, int layers, float dropout, bool train, bool both_ways, bool batch_first"
)


def _empty_results(x: Any, state: Any, *arguments: Any) -> tuple[Any, ...]:
    *_, both_ways, batch_first = arguments
    states = state if isinstance(state, list | tuple) else [state]
    steps, batch = (x.shape[1], x.shape[0]) if batch_first else x.shape[:2]
    y = x.new_empty(steps, batch, states[0].shape[2] * (2 if both_ways else 1))
    return y.transpose(0, 1) if batch_first else y, *(each.new_empty(each.shape) for each in states)


def _define(name: str, schema: str) -> Any:
    torch.library.define(f"camshaft::{name}", schema)
    torch.library.impl(f"camshaft::{name}", "default", getattr(torch, name))
    torch.library.register_fake(f"camshaft::{name}", _empty_results)
    return getattr(torch.ops.camshaft, name).default


_OWN = {
    torch.lstm: _define("lstm", f"(Tensor x, Tensor[] state, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)"),
    torch.gru: _define("gru", f"(Tensor x, Tensor state, {_ARGUMENTS}) -> (Tensor, Tensor)"),
}


class KeepingRecurrentLayers(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        # Not for packed sequences, projections, or dropout.
        if function in _OWN and len(arguments) == 9 and isinstance(arguments[3], bool):
            _, _, weights, has_biases, layers, dropout, train, both_ways, _ = arguments
            if len(weights) == layers * (1 + has_biases) * (1 + both_ways) * 2 and not (dropout and train):
                function = _OWN[function]
        return function(*arguments, **keywords or {})


def translations() -> dict[Any, Callable[..., Any]]:
    """The exporter's own."""
    from onnxscript.function_libs.torch_lib.ops import core

    return {_OWN[torch.lstm]: core.aten_lstm, _OWN[torch.gru]: core.aten_gru}
