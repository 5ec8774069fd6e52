"""The back end that torch.compile finds by the name "camshaft"."""

from collections.abc import Sequence
from typing import Any

import torch
from torch._dynamo import variables

from camshaft._torch.graphs import CompiledGraph
from camshaft._torch.options import Options

# Or it would leave recurrent layers out of every graph. A back end has no way to ask for this for itself alone.
torch._dynamo.config.allow_rnn = True


def _call_not(self: Any, frame: Any, operand: Any, otherwise: Any = variables.BuiltinVariable.call_not_) -> Any:
    """TorchDynamo 2.11 knows `not` of a list, but breaks the graph at that of a tuple, as in `is_causal=not past`."""
    if isinstance(operand, variables.TupleVariable):
        return variables.ConstantVariable.create(not operand.items)
    return otherwise(self, frame, operand)


variables.BuiltinVariable.call_not_ = _call_not

said: set[str] = set()
"""Graphs do not know which module they come from, so each message is said once for them all."""


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> CompiledGraph:
    """`options` are those of camshaft.compile()."""
    of_mode: dict[str, Any] = {"effort": 3} if "max-autotune" in (mode or "") else {}
    chosen = Options.of(**of_mode | (options or {}))
    chosen.said = said
    return CompiledGraph(graph, chosen, "torch.compile's graph")
