"""Finds the operators that cannot be compiled, and cuts a graph around them."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.passes.split_module import split_module
from torch.utils import _pytree

from camshaft import _core
from camshaft._records import Error
from camshaft._torch.building import to_onnx
from camshaft._torch.options import NotCompilable, first_line
from camshaft._torch.tracing import hint_of, sizes_of

# With fewer operators, an engine's call costs more than it saves.
_LEAST_OPERATORS = 3


def _operators(graph: torch.fx.Graph) -> list[Node]:
    return [node for node in graph.nodes if isinstance(node.target, torch._ops.OperatorBase)]


def is_random(node: Node) -> bool:
    """An engine would not follow PyTorch's generator."""
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    parameters = node.target._schema.arguments
    given = {each.name: each.default_value for each in parameters}
    given |= dict(zip(given, node.args, strict=False)) | dict(node.kwargs)
    switches = ["train", "training", "dropout_p", "dropout"] + ["p"] * ("dropout" in str(node.target))
    return all(given[name] for name in switches if name in given)


def _has_complex(node: Node) -> bool:
    values = _pytree.tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    return any(isinstance(x, torch.Tensor) and x.is_complex() for x in values)


def _kind_of(node: Node) -> str:
    """Equal for nodes of which one can be tried for all."""

    def describe(operand: Node) -> Any:
        value = operand.meta.get("val")
        return (value.dtype, value.ndim) if isinstance(value, torch.Tensor) else type(value)

    return str((node.target, torch.fx.map_arg((node.args, node.kwargs), describe)))


class _Trial(torch.nn.Module):  # type: ignore[misc]
    """Some nodes side by side, each on inputs of its own."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__()
        self.targets = [node.target for node in nodes]

    def forward(self, operands: list[Any]) -> list[Any]:
        results = [target(*args, **kwargs) for target, (args, kwargs) in zip(self.targets, operands, strict=True)]
        return [x for x in _pytree.tree_leaves(results) if isinstance(x, torch.Tensor)]


def _example_of(operand: Node) -> Any:
    value = operand.meta.get("val")
    if not isinstance(value, torch.Tensor):
        return hint_of(value) if isinstance(value, torch.SymInt) else value
    return torch.empty([hint_of(size) for size in value.shape], dtype=value.dtype, device=value.device)


def _has_example(node: Node) -> bool:
    sizes = sizes_of([operand.meta.get("val") for operand in node.all_input_nodes])
    return all(isinstance(size, int | torch.SymInt) and hint_of(size) is not None for size in sizes)


def _refusals(nodes: list[Node]) -> dict[str, str]:
    """By bisection, since each export takes a second."""
    try:
        operands = _pytree.tree_map_only(Node, _example_of, [(node.args, dict(node.kwargs)) for node in nodes])
        exported = to_onnx(torch.export.export(_Trial(nodes), (operands,)))
        if exported.model.graph.outputs:
            _core.describe_model(exported.model_proto.SerializeToString(), b"")
    except Exception as error:
        if len(nodes) > 1:
            return _refusals(nodes[: len(nodes) // 2]) | _refusals(nodes[len(nodes) // 2 :])
        if isinstance(error, Error):
            return {_kind_of(nodes[0]): error.diagnostics[0].cause}
        is_unknown = "No ONNX function found" in str(error)
        return {_kind_of(nodes[0]): "PyTorch has no ONNX form of it" if is_unknown else first_line(error)}
    return {}


def find_obstacles(graph: torch.fx.Graph, by_trial: bool) -> dict[Node, str]:
    """The nodes that must stay in PyTorch, each with the reason."""
    obstacles = {
        node: "it draws from PyTorch's random generator" for node in _operators(graph) if node.users and is_random(node)
    }
    if by_trial:
        obstacles |= {node: "it works on complex numbers" for node in _operators(graph) if _has_complex(node)}
        kinds = {_kind_of(node): node for node in _operators(graph) if node not in obstacles and _has_example(node)}
        refusals = _refusals(sorted(kinds.values(), key=_kind_of)) if kinds else {}
        obstacles |= {node: refusals[_kind_of(node)] for node in _operators(graph) if _kind_of(node) in refusals}
    return obstacles


def split(
    program: torch.export.ExportedProgram, by_trial: bool, compile_piece: Callable[[GraphModule], torch.nn.Module]
) -> tuple[GraphModule, str]:
    """Gives the program with its pieces replaced, and which operators stay in PyTorch, and why."""
    # Pieces give copies where the graph had views, so nothing may be written in place.
    whole = program.run_decompositions({}).module(check_guards=False)
    whole.graph._codegen = torch.fx.graph.CodeGen()
    obstacles = find_obstacles(whole.graph, by_trial)
    if not obstacles:
        raise NotCompilable("no operator fails by itself")
    pieces: dict[Node, int] = {}
    number = 0  # Odd for those that stay.
    for node in whole.graph.nodes:
        if node.target is operator.getitem and node.args[0] in pieces:
            pieces[node] = pieces[node.args[0]]
        elif node.op.startswith("call"):
            number += (node in obstacles) != number % 2
            pieces[node] = number
    parted = split_module(whole, whole, pieces.__getitem__, keep_original_order=True)
    for name, piece in list(parted.named_children()):
        if (
            name.startswith("submod_")
            and int(name.removeprefix("submod_")) % 2 == 0
            and len(_operators(piece.graph)) >= _LEAST_OPERATORS
        ):
            setattr(parted, name, compile_piece(piece))
    return parted, "; ".join(sorted({f"{node.target} ({reason})" for node, reason in obstacles.items()}))
