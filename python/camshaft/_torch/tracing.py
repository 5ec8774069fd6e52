"""Captures a function of tensors and numbers with torch.export."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from camshaft._torch.options import NotCompilable, first_line
from camshaft._torch.recurrent import KeepingRecurrentLayers
from camshaft._torch.skeleton import Skeleton
from camshaft._torch.watching import Attributes

# An input's position, and an axis of it or None for a number.
Size = tuple[int, int | None]
WEIGHT_PREFIX = "owner."


class ChangesItself(NotCompilable):
    """Perhaps only in its first call, to set itself up."""


@dataclass
class Function:
    """What is compiled. Its inputs are tensors and plain values."""

    name: str
    owner: torch.nn.Module
    """Holds the weights that `call` reads."""
    call: Callable[..., Any]
    input_names: list[str]
    samples: list[list[Any]] = field(default_factory=list)
    """Inputs to calibrate on."""


@dataclass
class Assembly:
    """How a call's inputs become a program's, and the program's outputs the call's result."""

    fed: list[int] = field(default_factory=list)
    skeleton: Skeleton = field(default_factory=lambda: Skeleton(None, []))
    sources: list[Callable[[Sequence[Any], Sequence[Any]], Any]] = field(default_factory=list)
    mutated: list[int] = field(default_factory=list)
    """The inputs whose new values are the last outputs."""

    def result(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        for position, value in zip(reversed(self.mutated), reversed(outputs), strict=False):
            inputs[position].copy_(value)
        return self.skeleton.around([source(inputs, outputs) for source in self.sources])


@dataclass
class _Input:
    position: int

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return inputs[self.position]


@dataclass
class _Number:
    position: int

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return outputs[self.position].item()


@dataclass
class _Output:
    position: int
    device: torch.device
    permutation: list[int] | None
    """Gives back the strides that PyTorch's result has, which a later view() may count on."""

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        tensor = outputs[self.position]
        if type(tensor) is not torch.Tensor or tensor.device != self.device:
            tensor = torch.as_tensor(tensor, device=self.device)
        return tensor if self.permutation is None else tensor.permute(self.permutation)


def hint_of(size: Any) -> int | None:
    """A size in the traced call, without a guard on it. None if data decides it."""
    return size if isinstance(size, int) else size.node.hint


def _storage_order(tensor: torch.Tensor) -> list[int]:
    strides, sizes = [hint_of(x) for x in tensor.stride()], [hint_of(x) for x in tensor.shape]
    long = [axis for axis, size in enumerate(sizes) if size != 1]
    ordered = iter(sorted(long, key=lambda axis: -(strides[axis] or 0)) if all(strides) else long)
    return [next(ordered) if axis in long else axis for axis in range(tensor.ndim)]


class _Flat(torch.nn.Module):  # type: ignore[misc]
    """Takes and gives tensors alone. Tracing it fills in the assembly."""

    def __init__(self, function: Function, example: Sequence[Any], assembly: Assembly) -> None:
        super().__init__()
        self.owner = function.owner
        # In a closure, since torch.export restores a module's attributes.
        self.context: Callable[[], tuple[Function, Sequence[Any], Assembly]] = lambda: (function, example, assembly)

    def forward(self, *fed: Any) -> tuple[Any, ...]:
        function, example, assembly = self.context()
        inputs = list(example)
        for position, value in zip(assembly.fed, fed, strict=True):
            inputs[position] = value
        attributes = Attributes(self.owner)
        tensors = {position: x for position, x in enumerate(inputs) if isinstance(x, torch.Tensor)}
        versions = {position: x._version for position, x in tensors.items()}
        weights = [(x, x._version) for x in attributes.tensors() if not x.is_inference()]
        try:
            assembly.skeleton, values = Skeleton.of(function.call(*inputs))
        finally:
            if has_side_effects := not attributes.are_unchanged():
                attributes.restore()
        if has_side_effects or any(x._version != version for x, version in weights):
            raise ChangesItself("it changes its own attributes or buffers")
        assembly.mutated = [position for position, x in tensors.items() if x._version != versions[position]]

        outputs: list[Any] = []
        sources: dict[int, Any] = {id(x): _Input(position) for position, x in tensors.items()}
        for value in values:
            if id(value) in sources:
                continue
            if not isinstance(value, torch.Tensor):
                dtype = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64}.get(type(value), torch.bool)
                sources[id(value)] = _Number(len(outputs))
                outputs.append(torch.scalar_tensor(value, dtype=dtype))
                continue
            order = _storage_order(value)
            inverse = None if order == sorted(order) else [order.index(axis) for axis in range(value.ndim)]
            sources[id(value)] = _Output(len(outputs), value.device, inverse)
            outputs.append(value if inverse is None else value.permute(order))
        assembly.sources = [sources[id(value)] for value in values]
        return *outputs, *(inputs[position] for position in assembly.mutated)


def copies_of(inputs: Sequence[Any]) -> list[Any]:
    with torch.inference_mode(False):
        return [x.detach().clone() if isinstance(x, torch.Tensor) else x for x in inputs]


@contextlib.contextmanager
def exporting() -> Iterator[None]:
    """What each step of an export runs in."""
    hooks = torch.nn.modules.module._global_buffer_registration_hooks
    hooks_before = set(hooks)
    try:
        with torch.inference_mode(False), torch.no_grad(), KeepingRecurrentLayers():
            yield
    finally:
        for leaked in set(hooks) - hooks_before:  # By an export that fails, as of torch 2.11.
            del hooks[leaked]


def trace(
    function: Function, example: Sequence[Any], varying: set[Size]
) -> tuple[torch.export.ExportedProgram, Assembly]:
    """The sizes in `varying` stay free where the function lets them."""
    auto = torch.export.Dim.AUTO
    assembly = Assembly([i for i, x in enumerate(example) if isinstance(x, torch.Tensor) or (i, None) in varying])
    dynamic = [
        auto if (i, None) in varying else {axis: auto for position, axis in varying if position == i}
        for i in assembly.fed
    ]
    # Copies, or a tensor that is passed twice would be traced as one input.
    fed = tuple(copies_of([example[i] for i in assembly.fed]))
    try:
        with exporting():
            flat = _Flat(function, example, assembly)
            program = torch.export.export(flat, fed, dynamic_shapes=(tuple(dynamic),) if any(dynamic) else None)
    except NotCompilable:
        raise
    except Exception as error:
        raise NotCompilable(f"torch.export cannot capture it ({first_line(error)})") from error
    return program, assembly


def user_inputs_of(program: torch.export.ExportedProgram) -> list[Any]:
    """Their fake tensors and symbolic integers."""
    names = program.graph_signature.user_inputs
    return [node.meta["val"] for node in program.graph.find_nodes(op="placeholder") if node.name in names]


def guards_of(program: torch.export.ExportedProgram) -> str:
    """A Python expression that holds for the sizes at which the program is right. It is empty if they are all fixed."""
    inputs = user_inputs_of(program)
    symbolic = [size for size in sizes_of(inputs) if isinstance(size, torch.SymInt)]
    return (
        symbolic[0].node.shape_env.produce_guards_expression(sizes_of(inputs), ignore_static=False) or "True"
        if symbolic
        else ""
    )


def sizes_of(inputs: Sequence[Any]) -> list[Any]:
    return [size for x in inputs for size in (x.shape if isinstance(x, torch.Tensor) else [x])]


def guards_hold(guards: str, fed: Sequence[Any]) -> bool:
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    return bool(guards and ShapeEnv().evaluate_guards_expression(guards, sizes_of(fed)))
