"""camshaft.compile(): a module whose methods run engines."""

import collections
import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo import exc

from camshaft._engine import Engine
from camshaft._records import Error
from camshaft._torch.calls import Call, Signature
from camshaft._torch.gradients import NEEDS_GRADIENTS, TRAINING, with_eager_backward
from camshaft._torch.graphs import CompiledGraph, Piece
from camshaft._torch.options import NotCompilable, Options, as_arguments, first_line
from camshaft._torch.saving import SavedMethod, SavedModule
from camshaft._torch.tracing import ChangesItself, Function
from camshaft._torch.variants import COMPILING, NotTraceable, Variants, key_of
from camshaft._torch.watching import Attributes, WeightWatch

# An autoencoder's halves are called without its forward().
_METHODS = ("forward", "encode", "decode")
# Beyond this, torch.compile takes over, which knows the attributes that matter.
_MOST_ATTRIBUTE_CHANGES = 8


def _is_being_exported() -> bool:
    """PyTorch's flag is for the whole process, so this waits for any export of ours on another thread."""
    if not torch.compiler.is_compiling():
        return False
    with COMPILING:
        return bool(torch.compiler.is_compiling())


class _Snapshot:
    """A module as it was, with what has been compiled from that."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.attributes = Attributes(module)
        self.weights = self.attributes.tensors()
        self.watch = WeightWatch(self.weights)
        self.is_training = any(each.training for each in module.modules())
        self.has_hooks = any(each._forward_hooks or each._forward_pre_hooks for each in list(module.modules())[1:])
        self.variants: dict[Any, Variants] = {}
        """By the structure of the call."""

    def seems_current(self) -> bool:
        return self.watch.seems_unchanged() and self.attributes.seem_unchanged()

    def is_current(self) -> bool:
        return self.seems_current() or (self.attributes.are_unchanged() and self.watch.is_unchanged(self.weights))


class CompiledMethod:
    """torch.export captures whole calls, which can be saved. What it cannot, torch.compile captures in pieces."""

    def __init__(self, module: torch.nn.Module, method: Callable[..., Any], options: Options) -> None:
        functools.update_wrapper(self, method, updated=())
        self._module = module
        self._method = method
        self._name = f"{type(module).__name__}.{getattr(method, '__name__', 'forward')}"
        self._options = options
        self._signature = Signature(method)
        self._snapshot: _Snapshot | None = None
        self._failed_traces: collections.Counter[Any] = collections.Counter()
        self._why_in_pieces = ""
        self._attribute_changes = 0
        self._has_breaks = False
        self._graphs: list[CompiledGraph] = []

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() or torch.jit.is_tracing() or _is_being_exported():
            return self._method(*arguments, **keywords)
        if self._module.training:
            self._options.say_once(TRAINING)
            return self._method(*arguments, **keywords)
        call = Call(self._signature, arguments, keywords)
        if not call.has_tensors():
            return self._method(*arguments, **keywords)
        if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in call.inputs):
            self._options.say_once(NEEDS_GRADIENTS)
            return self._method(*arguments, **keywords)
        may_be_setting_up = False
        if not call.is_plain:
            self._why_in_pieces = "it takes an object that is neither a tensor, a plain value nor a container of them"
        elif self._attribute_changes > _MOST_ATTRIBUTE_CHANGES:
            self._why_in_pieces = "its attributes keep changing"
        # A first call may fill caches, and the second change nothing.
        elif self._failed_traces[call.structure] < 2:
            try:
                return self._run_whole(call)
            except NotTraceable as error:
                self._failed_traces[call.structure] += 1
                self._why_in_pieces = str(error)
                is_first = self._failed_traces[call.structure] == 1
                may_be_setting_up = is_first and isinstance(error.__cause__, ChangesItself)
            except NotCompilable as error:
                self._options.fall_back(f"{self._name} stays in PyTorch: {error}")
                return self._method(*arguments, **keywords)
        if not self._has_breaks:
            try:
                return self._as_one_graph(*arguments, **keywords)
            except (exc.Unsupported, exc.UserError, exc.FailOnRecompileLimitHit) as error:
                if may_be_setting_up:  # What breaks the graph, such as a lock, may never run again.
                    return self._method(*arguments, **keywords)
                self._options.fall_back(
                    f"Parts of {self._name} stay in PyTorch, between compiled ones: {first_line(error)}"
                )
                self._has_breaks = True
        return self._in_pieces(*arguments, **keywords)

    def engines(self) -> list[Engine]:
        whole = list(self._snapshot.variants.values()) if self._snapshot else []
        return [engine for group in (whole, self._graphs) for each in group for engine in each.engines()]

    def saved(self) -> SavedMethod | None:
        """None if it has not been called."""
        snapshot = self._snapshot
        if snapshot and snapshot.variants and not snapshot.is_current():
            raise Error(f"{self._name} has changed since it was compiled\n  remedy: call it again before you save it")
        usable = {key: each for key, each in (snapshot.variants if snapshot else {}).items() if any(each.made())}
        if not usable and (self._why_in_pieces or (snapshot and snapshot.variants)):
            raise Error(
                f"{self._name} cannot be saved without its source: {self._why_in_pieces or 'it runs in PyTorch'}"
            )
        return SavedMethod(self._name, self._signature, usable) if usable else None

    def _run_whole(self, call: Call) -> Any:
        if torch.is_grad_enabled() and any(x.requires_grad for x in (self._snapshot or self._current()).weights):
            return with_eager_backward(lambda: self._infer(call), functools.partial(call.on, self._method), call.inputs)
        return self._infer(call)

    def _infer(self, call: Call) -> Any:
        snapshot = self._snapshot
        variants = snapshot.variants.get(call.structure) if snapshot else None
        if snapshot and variants and (variant := variants.by_call.get(key_of(call.inputs))):
            is_served, result = variant.run_if(snapshot.seems_current, call.inputs)
            if is_served:
                return result
        snapshot = self._current()
        if snapshot.is_training:
            self._options.say_once(TRAINING)
            return call.again(self._method)
        if snapshot.has_hooks:
            raise NotTraceable("its submodules have hooks")
        variants = snapshot.variants.setdefault(call.structure, Variants(self._options, compile_piece=Piece))
        function = Function(
            self._name, self._module, functools.partial(call.on, self._method), call.input_names(), self._samples(call)
        )
        return variants.run(function, call.inputs)

    def _current(self) -> _Snapshot:
        with COMPILING:
            if self._snapshot is None or not self._snapshot.is_current():
                self._attribute_changes += self._snapshot is not None and not self._snapshot.attributes.are_unchanged()
                self._snapshot = _Snapshot(self._module)
            return self._snapshot

    def _samples(self, like: Call) -> list[list[Any]]:
        calls = [
            Call(self._signature, *as_arguments(sample)) for sample in self._options.build.get("sample_inputs") or []
        ]
        return [call.inputs for call in calls if call.structure == like.structure]

    @functools.cached_property
    def _as_one_graph(self) -> Any:
        return self._through_dynamo(fullgraph=True)

    @functools.cached_property
    def _in_pieces(self) -> Any:
        return self._through_dynamo(fullgraph=False)

    def _through_dynamo(self, fullgraph: bool) -> Any:
        method = self._method

        def call(*arguments: Any, **keywords: Any) -> Any:
            return method(*arguments, **keywords)

        def backend(graph: Any, example_inputs: Any) -> CompiledGraph:
            self._graphs.append(CompiledGraph(graph, self._options, self._name))
            return self._graphs[-1]

        # torch.compile keeps what it learns with the code, and limits its compilations by it.
        call.__code__ = call.__code__.replace(co_name=f"call_{id(self)}")
        return torch._dynamo.config.patch(allow_rnn=True)(torch.compile(call, backend=backend, fullgraph=fullgraph))


def _forwarding(original: Any, compiled: CompiledMethod) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return compiled(*arguments, **keywords)

    return method


def _constant(value: Any) -> property:
    return property(lambda self: value)


def _view_of(module: torch.nn.Module, options: Options) -> torch.nn.Module:
    """An object of a subclass, with the very attributes of `module`. So its other methods, such as generate(), call
    the compiled ones, and whatever changes one of the two changes the other."""
    kind: Any = type(module)
    methods = {
        name: CompiledMethod(module, getattr(module, name), options)
        for name in _METHODS
        if inspect.ismethod(getattr(module, name, None)) or name == "forward"
    }

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        saved = {name: each for name, method in methods.items() if (each := method.saved())}
        if not saved:
            raise Error("nothing has been compiled yet\n  remedy: call the module first, or give example inputs")
        return SavedModule, (saved,)

    members: dict[str, Any] = {
        "__module__": kind.__module__,
        "__qualname__": kind.__qualname__,
        "__reduce_ex__": reduce,
        "__deepcopy__": lambda self, memo: _view_of(copy.deepcopy(module, memo), options),
        "engines": property(lambda self: [engine for method in methods.values() for engine in method.engines()]),
        "_uncompiled": _constant(module),
    }
    if kind.__call__ is torch.nn.Module.__call__:
        members["__call__"] = kind.__call__  # An export replaces Module's, for every thread.
    for name, method in methods.items():
        # Only a property comes before an attribute of the object itself.
        members[name] = _constant(method) if name in vars(module) else _forwarding(getattr(kind, name), method)
    view: Any = object.__new__(types.new_class(kind.__name__, (kind,), exec_body=lambda body: body.update(members)))
    object.__setattr__(view, "__dict__", vars(module))
    return view


def compile_module(module: Any, example_inputs: Any, options: Options) -> Any:
    if isinstance(module, torch.jit.ScriptModule):
        raise TypeError("a TorchScript module cannot be compiled: give the torch.nn.Module that it was made from")
    if isinstance(module, torch.nn.Module):
        compiled: Any = _view_of(getattr(module, "_uncompiled", module), options)
    elif isinstance(getattr(module, "__self__", None), torch.nn.Module):
        compiled = CompiledMethod(module.__self__, module, options)
    else:
        raise TypeError(f"compile() takes a torch.nn.Module or a method of one, not {type(module).__name__}")
    if example_inputs is not None:
        arguments, keywords = as_arguments(example_inputs)
        with torch.no_grad():
            compiled(*arguments, **keywords)
    return compiled
