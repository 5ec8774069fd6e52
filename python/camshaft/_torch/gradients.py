"""Engines have no backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from camshaft._torch.skeleton import Skeleton
from camshaft._torch.tracing import copies_of

TRAINING = "A module in training mode runs in PyTorch. Call its eval() to run it in Camshaft"
NEEDS_GRADIENTS = "A call whose inputs need gradients runs in PyTorch. Use torch.no_grad() to run it in Camshaft"


class _Recompute(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, recompute: Callable[[], list[Any]], outputs: list[Any], _: Any) -> tuple[Any, ...]:
        context.recompute = recompute
        return tuple(x.detach() for x in outputs)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[None, None, None]:
        with torch.enable_grad():
            pairs = [
                (x, gradient) for x, gradient in zip(context.recompute(), gradients, strict=True) if x.requires_grad
            ]
        if pairs:
            torch.autograd.backward(*zip(*pairs, strict=True))
        return None, None, None


def with_eager_backward(infer: Callable[[], Any], eager: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """For a call outside torch.no_grad() in which only weights need gradients. That is seldom meant, so the engine
    runs. If backward() does come, PyTorch computes the result again, as for a checkpoint."""
    kept = copies_of(inputs)
    with torch.no_grad():
        skeleton, values = Skeleton.of(infer())
    floats = [i for i, x in enumerate(values) if x.is_floating_point() and not any(x is given for given in inputs)]

    def recompute() -> list[Any]:
        again = Skeleton.of(eager(*copies_of(kept)))[1]
        return [again[i] for i in floats]

    tracked = (
        _Recompute.apply(recompute, [values[i] for i in floats], torch.empty(0, requires_grad=True)) if floats else ()
    )
    for i, x in zip(floats, tracked, strict=True):
        values[i] = x
    return skeleton.around(values)
