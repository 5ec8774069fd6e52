"""How both sides of the GPU benchmark are timed and checked."""

import statistics
import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

Step = Callable[[], object]


def event_times_ms(step: Step, runs: int) -> list[float]:
    for _ in range(runs // 4):
        step()
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(runs)]
    for start, end in pairs:
        start.record()
        step()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def wall_time_ms(function: Callable[..., object], *arguments: object) -> float:
    """From an idle GPU to an idle GPU."""
    torch.cuda.synchronize()
    began = time.perf_counter()
    function(*arguments)
    torch.cuda.synchronize()
    return (time.perf_counter() - began) * 1e3


def median_times_ms(steps: dict[str, Step], runs: int = 200) -> dict[str, float]:
    """`runs` event pairs for each step. The steps take two turns each, so that none has the cooler card."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for name in [*steps, *reversed(steps)]:
        times[name] += event_times_ms(steps[name], runs // 2)
    return {name: statistics.median(values) for name, values in times.items()}


def added_microseconds(step: Step, baseline: Step) -> float:
    """The turns are short, because a card's clock drifts by more than is being measured."""
    turns = [[statistics.median(event_times_ms(each, 8)) for each in (step, baseline)] for _ in range(25)]
    return statistics.median(own - base for own, base in turns) * 1e3


def as_graph(step: Step) -> Step:
    for _ in range(3):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(owner: Step = step) -> None:  # `owner` keeps the captured weights alive.
        graph.replay()

    return replay


def as_list(outputs: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [outputs] if isinstance(outputs, Tensor) else list(outputs)


def relative_l2(result: Tensor | Iterable[Tensor], exact: Tensor | Iterable[Tensor]) -> float:
    """The worst over the outputs, or NaN if any is."""
    errors = [(a.float() - b).norm() / b.norm() for a, b in zip(as_list(result), as_list(exact), strict=True)]
    return float(torch.stack(errors).max())


def used_gpu_mib() -> float:
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return (total - free) / 2**20
