"""The engines of one function with one set of weights: one for each kind of call, and dynamic where sizes vary."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from camshaft._engine import Engine
from camshaft._records import Error
from camshaft._torch.lowering import GUARDS_NOTE, lower
from camshaft._torch.options import NotCompilable, Options
from camshaft._torch.skeleton import Skeleton
from camshaft._torch.splitting import find_obstacles, split
from camshaft._torch.tracing import Assembly, Function, Size, copies_of, guards_hold, guards_of, trace

# torch.export swaps a module's weights while it traces, and has state of its own.
COMPILING = threading.RLock()

# They tell a broken engine from a working one. PyTorch's own fp16 is over 1e-2 from its fp32 on some detectors.
_TOLERANCES = {"fp32": 1e-3, "tf32": 3e-2, "fp16": 3e-2, "bf16": 0.2}
_MOST_VARIANTS = 16
_MOST_REMEMBERED_CALLS = 4096


class NotTraceable(NotCompilable):
    """Only torch.compile, which can break a graph, might yet compile parts of the function."""


@dataclass
class Variant:
    assembly: Assembly
    guards: str
    program: Engine | torch.fx.GraphModule | None
    """A graph runs several engines, and PyTorch between them. None has nothing to compute."""

    def outputs(self, inputs: Sequence[Any]) -> Sequence[Any]:
        fed = [inputs[i] for i in self.assembly.fed]
        if isinstance(self.program, Engine):
            return list(self.program.run(fed).values())
        with torch.no_grad():
            outputs: Sequence[Any] = self.program(*fed) if self.program is not None else ()
        return outputs

    def __call__(self, inputs: Sequence[Any]) -> Any:
        return self.assembly.result(inputs, self.outputs(inputs))

    def run_if(self, is_current: Callable[[], bool], inputs: Sequence[Any]) -> tuple[bool, Any]:
        """An engine changes nothing, so it can start first, and `is_current` be asked while the GPU works."""
        if not isinstance(self.program, Engine):
            return (True, self(inputs)) if is_current() else (False, None)
        try:
            outputs = self.outputs(inputs)
        except Error:
            if is_current():
                raise
            return False, None
        return (True, self.assembly.result(inputs, outputs)) if is_current() else (False, None)

    def engines(self) -> list[Engine]:
        if isinstance(self.program, torch.fx.GraphModule):
            return [
                engine
                for piece in self.program.children()
                if hasattr(piece, "variants")
                for engine in piece.variants.engines()
            ]
        return [self.program] if self.program else []


def key_of(inputs: Sequence[Any]) -> tuple[Any, ...]:
    described = [(x.shape, x.dtype, x.device) if isinstance(x, torch.Tensor) else (x, type(x), None) for x in inputs]
    return torch._C._is_any_autocast_enabled() and (
        torch.get_autocast_dtype("cpu"),
        torch.get_autocast_dtype("cuda"),
    ), *described


def _sizes_in(inputs: Sequence[Any]) -> dict[Size, int]:
    sizes: dict[Size, int] = {(i, None): x for i, x in enumerate(inputs) if type(x) is int}
    return sizes | {
        (i, axis): size for i, x in enumerate(inputs) if torch.is_tensor(x) for axis, size in enumerate(x.shape)
    }


def _family_of(inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Equal for calls that differ only in sizes and integers."""
    return key_of([(x.ndim, x.dtype, x.device) if torch.is_tensor(x) else int if type(x) is int else x for x in inputs])


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


def _difference(result: Any, expected: Any) -> float:
    """The largest over the outputs: the relative L2 error of floats, and the share of other elements that differ."""
    worst = 0.0
    for got, want in zip(Skeleton.of(result)[1], Skeleton.of(expected)[1], strict=False):
        if not torch.is_tensor(want) or want.numel() == got.numel() == 0:
            continue
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            return float("inf")
        if want.is_floating_point():
            same = (got == want) | (got.isnan() & want.isnan())
            gap = (got.double() - want.double()).masked_fill(same, 0).norm()
            error = gap / want.double().nan_to_num(0, 0, 0).norm().clamp(min=1e-6)
        else:
            error = (got != want).double().mean()
        worst = max(worst, float(error.nan_to_num(torch.inf)))
    return worst


class Variants:
    def __init__(
        self, options: Options, varying: set[Size] | None = None, compile_piece: Callable[..., Any] | None = None
    ) -> None:
        """Without `compile_piece`, a function that does not make one engine stays in PyTorch."""
        self.options = options
        self.by_call: dict[tuple[Any, ...], Variant | None] = {}
        """None for a call that PyTorch runs."""
        self._compile_piece = compile_piece
        self._varying_at_first = varying or set()
        self._families: dict[tuple[Any, ...], list[tuple[dict[Size, int], Variant | None]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"options": Options(), "_compile_piece": None}

    def made(self) -> list[Variant | None]:
        return [variant for family in self._families.values() for _, variant in family]

    def engines(self) -> list[Engine]:
        return [engine for variant in self.made() if variant for engine in variant.engines()]

    def find(self, inputs: Sequence[Any]) -> Variant | None:
        """Raises KeyError if none has been made that serves."""
        key = key_of(inputs)
        if key in self.by_call:
            return self.by_call[key]
        sizes = _sizes_in(inputs)
        for example, variant in self._families.get(_family_of(inputs), []):
            fed = variant.assembly.fed if variant else []
            has_same_constants = all(example[size] == sizes[size] for size in sizes if size[0] not in fed)
            if (
                variant is None
                or example == sizes
                or (has_same_constants and guards_hold(variant.guards, [inputs[i] for i in fed]))
            ):
                if len(self.by_call) < _MOST_REMEMBERED_CALLS:
                    self.by_call[key] = variant
                return variant
        raise KeyError(key)

    def run(self, function: Function, inputs: Sequence[Any]) -> Any:
        """Compiles first, if this call needs it. NotTraceable leaves `inputs` and the function as they were."""
        with COMPILING:
            try:
                variant = self.find(inputs)
            except KeyError:
                return self._compile_and_run(function, inputs)
        return variant(inputs) if variant else function.call(*inputs)

    def _compile_and_run(self, function: Function, inputs: Sequence[Any]) -> Any:
        if len(self.made()) >= _MOST_VARIANTS:
            raise NotTraceable(f"it has been compiled for {_MOST_VARIANTS} kinds of call")
        family = self._families.setdefault(_family_of(inputs), [])
        sizes = _sizes_in(inputs)
        varying = self._varying_at_first | {
            size for example, _ in family for size in sizes if example[size] != sizes[size]
        }
        try:
            program, assembly = trace(function, inputs, varying)
        except NotCompilable as error:
            raise NotTraceable(str(error)) from error
        try:
            variant = self._make(function, program, assembly, inputs)
            if self.options.check and isinstance(variant.program, Engine):
                self._compare(function, variant, inputs)
        except NotCompilable as error:
            self.options.fall_back(f"{function.name} stays in PyTorch: {error}")
            family.append((sizes, None))
            return function.call(*inputs)
        family.append((sizes, variant))
        return variant(inputs)

    def _make(self, function: Function, program: Any, assembly: Assembly, inputs: Sequence[Any]) -> Variant:
        if not program.graph_signature.user_outputs:
            return Variant(assembly, guards_of(program), None)
        obstacle = None
        if not find_obstacles(program.graph, by_trial=False):
            try:
                engine = lower(function, program, assembly, inputs, self.options)
                return Variant(assembly, engine.notes[GUARDS_NOTE], engine)
            except NotCompilable as error:
                obstacle = error
        if self._compile_piece is None:
            raise obstacle or NotCompilable("it draws from PyTorch's random generator")
        try:
            parted, staying = split(
                program, obstacle is not None, functools.partial(self._compile_piece, self.options, function.name)
            )
        except NotCompilable as error:
            raise obstacle or error from None
        self.options.fall_back(f"Parts of {function.name} stay in PyTorch: {staying}")
        return Variant(assembly, guards_of(program), parted)

    def _compare(self, function: Function, variant: Variant, inputs: Sequence[Any]) -> None:
        ours, theirs = copies_of(inputs), copies_of(inputs)
        with torch.no_grad(), _without_tf32():
            expected = function.call(*theirs)
            result = variant(ours)
        changed = variant.assembly.mutated
        error = _difference([result, [ours[i] for i in changed]], [expected, [theirs[i] for i in changed]])
        tolerance = self._tolerance(function, inputs)
        if not error <= tolerance:
            raise NotCompilable(
                f"the engine's result differs from PyTorch's by {error:.2g}, where {tolerance:.2g} is allowed. Try "
                "sample_inputs or keep_fp32 to keep sensitive layers in fp32, or a number for check to allow more"
            )

    def _tolerance(self, function: Function, inputs: Sequence[Any]) -> float:
        if self.options.check is not True:
            return self.options.check
        given = self.options.build
        dtypes = {x.dtype for x in [*inputs, *function.owner.parameters()] if torch.is_tensor(x)}
        dtypes |= {torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)}
        precisions = [
            given.get("precision", "fp32"),
            *({torch.float16: "fp16", torch.bfloat16: "bf16"}.get(x, "fp32") for x in dtypes),
        ]
        if torch.get_float32_matmul_precision() != "highest":
            precisions.append("tf32")
        if given.get("weights") or given.get("precision") in ("int8", "fp8"):
            # Quantizing departs from the model on purpose, and one input may fare worse than the samples did.
            return 0.5
        return max(*map(_TOLERANCES.__getitem__, precisions), given.get("max_error") or 0.0)
