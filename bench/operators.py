"""Times single operators in fp32, beside onnxruntime on the CPU or PyTorch on the GPU, for docs/operator-speed.md.

Each case runs at two scales, ten times apart. It lists those that are slower than the peer, and those whose time or
memory grows faster than their work.
"""

import argparse
import itertools
import json
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from gpu.report import markdown
from operator_cases import CASES
from operator_cases.case import Case, Input, Weight, generator

import camshaft

SCALES = {"cpu": (1, 10), "cuda": (4, 40)}
# Other work on a host comes in bursts, so the two sides take turns, and each keeps its least time.
ROUNDS = {"cpu": 3, "cuda": 1}
# A case is slow if it takes over 1.5 times the peer's time, and over 0.1 ms more.
SLOW_RATIO, SLOW_MARGIN_MS = 1.5, 0.1
# Leaving a cache slows any code, so growth is superlinear only if it is well over tenfold, and over the peer's.
MOST_GROWTH = 30
Runner = Callable[[], Any]


@dataclass
class Measurement:
    case: str
    scale: int
    ms: float
    peer_ms: float | None
    memory_mib: float
    error: float | None
    slowest_steps: list[str] | None = None

    def ratio(self) -> float:
        return self.ms / self.peer_ms if self.peer_ms else 0

    def is_slow(self) -> bool:
        return self.ratio() > SLOW_RATIO and self.ms > (self.peer_ms or 0) + SLOW_MARGIN_MS


def inputs_of(case: Case, scale: int) -> tuple[Any, list[Input]]:
    generator.cache_clear()
    inputs = list(case.inputs(scale))
    return case.model(inputs), inputs


def build(name: str, scale: int, device: str, threads: int) -> bytes:
    return camshaft.build(inputs_of(CASES[name], scale)[0], device=device, threads=threads).to_bytes()


def median_ms(run: Runner, wait: Runner) -> float:
    """By the wall clock, from idle to idle, over 30 ms or three runs."""
    times: list[float] = []
    for _ in range(3):
        run()
    while len(times) < 3 or (sum(times) < 30 and len(times) < 50):
        wait()
        began = time.perf_counter()
        run()
        wait()
        times.append((time.perf_counter() - began) * 1e3)
    return statistics.median(times)


def on_gpu(x: Input) -> torch.Tensor:
    array = x.array if isinstance(x, Weight) else np.asarray(x)
    # A trip count is read on the host.
    return torch.from_numpy(array).to("cpu" if array.ndim == 0 and not isinstance(x, Weight) else "cuda")


def with_onnxruntime(model: Any, feeds: dict[str, Any], threads: int) -> Runner | None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    return lambda: session.run(None, feeds)


def first_error(results: dict[str, Any], expected: Any) -> float | None:
    """The relative L2 error of the first output."""
    pair = [results["y0"], expected[0] if isinstance(expected, list | tuple) else expected]
    if isinstance(pair[1], np.ndarray) and pair[1].dtype == object:
        return None
    got, want = (torch.as_tensor(x).flatten().double() for x in pair)
    return float((got - want).norm() / want.norm().clamp(min=1e-30))


def measure(case: Case, scale: int, built: bytes, device: str, threads: int) -> Measurement:
    model, inputs = inputs_of(case, scale)
    engine = camshaft.load(built, device=device, threads=threads)
    feeds: dict[str, Any] = {f"x{number}": x for number, x in enumerate(inputs) if isinstance(x, np.ndarray)}
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    tensors = {f"x{number}": on_gpu(x) for number, x in enumerate(inputs) if x is not None and device == "cuda"}
    feeds = {name: tensors.get(name, x) for name, x in feeds.items()}
    in_torch: Any = case.in_torch
    peer = with_onnxruntime(model, feeds, threads) if device == "cpu" else lambda: in_torch(*tensors.values())
    sides = [lambda: engine.run(feeds), *([peer] if peer else [])]
    times = np.min([[median_ms(side, wait) for side in sides] for _ in range(ROUNDS[device])], axis=0).tolist()
    ms, peer_ms = times[0], times[1] if peer else None
    error = first_error(engine.run(feeds), peer()) if peer and case.is_compared else None
    found = Measurement(case.name, scale, ms, peer_ms, engine.peak_memory_bytes() / 2**20, error)
    if found.is_slow():
        steps = sorted(engine.profile(feeds, repeats=3), key=lambda step: -step.milliseconds)
        found.slowest_steps = [f"{s.milliseconds:.3f} ms: {s.operation} -> {s.results} ({s.tactic})" for s in steps[:5]]
    return found


def measure_all(names: list[str], device: str, threads: int) -> Iterator[Measurement]:
    jobs = [(name, scale) for name in names for scale in SCALES[device]]
    # Forking spares each builder the imports. This process has not started CUDA.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as builders:
        engines = [builders.submit(build, *job, device, threads) for job in jobs]
    for (name, scale), engine in zip(jobs, engines, strict=True):
        try:
            yield measure(CASES[name], scale, engine.result(), device, threads)
        except Exception as error:
            print(f"{name} at scale {scale} failed: {error}"[:400], flush=True)


def grows_too_fast(small: Measurement, large: Measurement) -> bool:
    peer_growth = large.peer_ms / small.peer_ms if large.peer_ms and small.peer_ms else 0
    time_grows = large.ms > max(MOST_GROWTH, SLOW_RATIO * peer_growth) * max(small.ms, SLOW_MARGIN_MS / 2)
    return time_grows or large.memory_mib > 15 * max(small.memory_mib, 1)


def report(results: list[Measurement]) -> str:
    def table(title: str, chosen: list[Measurement]) -> str:
        header = [title, "Scale", "Camshaft, ms", "Peer, ms", "Ratio", "Memory, MiB"]
        rows = [
            [m.case, str(m.scale), f"{m.ms:.3f}", f"{m.peer_ms or 0:.3f}", f"{m.ratio():.1f}", f"{m.memory_mib:.0f}"]
            for m in chosen
        ]
        return markdown(header, rows) if rows else f"{title}: none"

    pairs = [pair for pair in itertools.pairwise(results) if pair[0].case == pair[1].case]
    ratios = [m.ratio() for m in results if m.peer_ms]
    return "\n\n".join([
        table("Slow", sorted(filter(Measurement.is_slow, results), key=Measurement.ratio, reverse=True)),
        table("Superlinear", [m for pair in pairs if grows_too_fast(*pair) for m in pair]),
        table("Unlike the peer's result", [m for m in results if m.error is not None and not m.error < 1e-3]),
        f"{len(ratios)} pairs. Camshaft's time over the peer's: geometric mean {statistics.geometric_mean(ratios):.2f}",
    ])  # fmt: skip


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the cases' names")
    parser.add_argument("--device", choices=SCALES, default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", type=Path, help="where to write every measurement")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    torch.set_num_threads(1)
    names = [
        name
        for name, case in CASES.items()
        if re.search(options.pattern, name) and (options.device == "cpu" or case.in_torch)
    ]
    results = list(measure_all(names, options.device, options.threads))
    if options.json:
        options.json.write_text(json.dumps([asdict(result) for result in results]))
    print(report(results))


if __name__ == "__main__":
    main()
