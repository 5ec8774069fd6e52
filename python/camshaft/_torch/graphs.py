"""Compiles FX graphs: those that torch.compile captures, and the pieces of one that was split."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from camshaft._engine import Engine
from camshaft._torch.gradients import NEEDS_GRADIENTS, TRAINING, with_eager_backward
from camshaft._torch.options import NotCompilable, Options, as_arguments
from camshaft._torch.tracing import Function, Size
from camshaft._torch.variants import COMPILING, NotTraceable, Variants, key_of
from camshaft._torch.watching import WeightWatch


def _run(variants: Variants, function: Function, inputs: Sequence[Any]) -> Any:
    try:
        return variants.run(function, inputs)
    except NotTraceable as error:
        variants.options.fall_back(f"{function.name} stays in PyTorch: {error}")
        variants.by_call[key_of(inputs)] = None
        return function.call(*inputs)


class Piece(torch.nn.Module):  # type: ignore[misc]
    """A part of a split graph. Its owner watches the weights."""

    def __init__(self, options: Options, name: str, graph: GraphModule) -> None:
        super().__init__()
        self.graph = graph
        self.name = f"A part of {name}"
        self.variants = Variants(options)

    def forward(self, *inputs: Any) -> Any:
        if variant := self.variants.by_call.get(key_of(inputs)):
            return variant(inputs)
        names = [node.name for node in self.graph.graph.find_nodes(op="placeholder")]
        return _run(self.variants, Function(self.name, self.graph, self.graph.forward, names), inputs)


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _is_weight(node: Node) -> bool:
    value = _example(node)
    if isinstance(value, torch.nn.Parameter):
        return True
    is_static = node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
    # A static cache is marked as a buffer is, but written to.
    return bool(is_static) and (value.is_inference() or value._version == 0)


def _modules_in_frame() -> list[weakref.ref[torch.nn.Module]]:
    """Those among the variables of the function that torch.compile is capturing."""
    frame = torch._dynamo.symbolic_convert.InstructionTranslator.current_tx()
    return [weakref.ref(value) for value in frame.f_locals.values() if isinstance(value, torch.nn.Module)]


def _views_of_inputs(graph: GraphModule) -> tuple[list[int], GraphModule]:
    """The results that share an input's memory, and a graph of them alone. Code after a break may write through one."""
    aliases: set[Node] = set()
    for node in graph.graph.nodes:
        value, operands = _example(node), node.all_input_nodes
        sources = [_example(each) for each in operands if torch.is_tensor(_example(each))]
        is_new_view = torch.is_tensor(value) and len(sources) == 1 and value is not sources[0] and value._is_view()
        if node.op == "placeholder" or (
            aliases.issuperset(operands) and (is_new_view or isinstance(value, int | torch.SymInt))
        ):
            aliases.add(node)
    results = list(graph.graph.output_node().args[0])
    positions = [i for i, node in enumerate(results) if node in aliases and node.op != "placeholder"]
    views = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    for node in filter(aliases.__contains__, graph.graph.nodes):
        copies[node] = views.node_copy(node, copies.__getitem__)
    views.output([copies[results[i]] for i in positions])
    views.eliminate_dead_code()
    return positions, GraphModule(graph, views)


class CompiledGraph:
    """torch.compile passes weights as inputs, and may use one graph for several modules of a class."""

    def __init__(self, graph: GraphModule, options: Options, name: str) -> None:
        self._graph = graph
        self._name = name
        self._options = options
        self._modules = _modules_in_frame()
        self._nodes = graph.graph.find_nodes(op="placeholder")
        self._weights = [i for i, node in enumerate(self._nodes) if _is_weight(node)]
        # An integer that is a tensor's size is read from the tensor, so that shapes do not depend on values.
        axes = {
            str(size): (i, axis) for i, node in enumerate(self._nodes) if torch.is_tensor(_example(node))
            for axis, size in enumerate(_example(node).shape) if isinstance(size, torch.SymInt)
        }  # fmt: skip
        numbers = {
            i: str(_example(node)) for i, node in enumerate(self._nodes) if isinstance(_example(node), torch.SymInt)
        }
        self._sizes = {i: axes[symbol] for i, symbol in numbers.items() if symbol in axes}
        self._inputs = sorted(set(range(len(self._nodes))) - {*self._weights, *self._sizes})
        self._varying: set[Size] = {
            (position, axis) for position, i in enumerate(self._inputs) if torch.is_tensor(_example(self._nodes[i]))
            for axis, size in enumerate(_example(self._nodes[i]).shape) if isinstance(size, torch.SymInt)
        }  # fmt: skip
        self._view_positions, self._views = _views_of_inputs(graph)
        self._by_weights: dict[tuple[int, ...], tuple[WeightWatch, Variants]] = {}

    def __call__(self, *arguments: Any) -> Any:
        results = self._results(arguments)
        if not self._view_positions:
            return results
        views = dict(zip(self._view_positions, self._views(*arguments), strict=True))
        return [views.get(position, result) for position, result in enumerate(results)]

    def _results(self, arguments: Sequence[Any]) -> Any:
        inputs = [arguments[i] for i in self._inputs]
        weights = [arguments[i] for i in self._weights]
        if any((module := each()) is not None and module.training for each in self._modules):
            self._options.say_once(TRAINING)
            return self._graph(*arguments)
        if not torch.is_grad_enabled() or not any(getattr(x, "requires_grad", False) for x in arguments):
            return self._infer(inputs, weights)
        if any(getattr(x, "requires_grad", False) for x in inputs):
            self._options.say_once(NEEDS_GRADIENTS)
            return self._graph(*arguments)
        return with_eager_backward(
            lambda: self._infer(inputs, weights), lambda *given: self._call(given, weights), inputs
        )

    def engines(self) -> list[Engine]:
        return [engine for _, variants in self._by_weights.values() for engine in variants.engines()]

    def _infer(self, inputs: list[Any], weights: list[torch.Tensor]) -> Any:
        identity = tuple(map(id, weights))
        watch, variants = self._by_weights.get(identity, (None, None))
        if watch and variants and (variant := variants.by_call.get(key_of(inputs))):
            is_served, result = variant.run_if(watch.seems_unchanged, inputs)
            if is_served:
                return result
        with COMPILING:
            if watch is None or variants is None or not watch.is_unchanged(weights):
                if watch is None and weights:
                    weakref.finalize(weights[0], self._by_weights.pop, identity, None)
                variants = Variants(self._options, self._varying, Piece)
                try:
                    self._by_weights[identity] = WeightWatch(weights), variants
                except NotCompilable as error:
                    self._options.fall_back(f"{self._name} stays in PyTorch: {error}")
                    return self._call(inputs, weights)
        return _run(variants, self._function(inputs, weights), inputs)

    def _call(self, inputs: Sequence[Any], weights: Sequence[torch.Tensor]) -> Any:
        arguments = dict(zip(self._inputs, inputs, strict=True)) | dict(zip(self._weights, weights, strict=True))
        arguments |= {i: arguments[tensor].size(axis) for i, (tensor, axis) in self._sizes.items()}
        return self._graph.forward(*(arguments[i] for i in range(len(arguments))))

    def _function(self, inputs: Sequence[Any], weights: Sequence[torch.Tensor]) -> Function:
        owner = torch.nn.Module()
        for i, weight in zip(self._weights, weights, strict=True):
            owner.register_buffer(self._nodes[i].name, weight.detach())
        names = [self._nodes[i].name for i in self._inputs]
        return Function(
            self._name,
            owner,
            lambda *given: self._call(given, [*owner._buffers.values()]),
            names,
            self._samples(inputs),
        )

    def _samples(self, inputs: Sequence[Any]) -> list[list[Any]]:
        """The graph's inputs are in no known order, so they are told apart by name, or else by type and rank."""
        samples = []
        for arguments, keywords in map(as_arguments, self._options.build.get("sample_inputs") or []):
            tensors = [x for x in (*arguments, *keywords.values()) if torch.is_tensor(x)]
            sample = list(inputs)
            for position, x in enumerate(inputs):
                if not torch.is_tensor(x):
                    continue
                named = [
                    value
                    for name, value in keywords.items()
                    if self._nodes[self._inputs[position]].name.endswith(f"_{name}_")
                ]
                alike = named or [each for each in tensors if (each.dtype, each.shape[1:]) == (x.dtype, x.shape[1:])]
                if len(alike) != 1 or (not self._varying and alike[0].shape != x.shape):
                    return []
                sample[position] = alike[0]
            samples.append(sample)
        return samples
