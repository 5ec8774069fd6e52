"""Times camshaft.compile() and the torch.compile back end beside the workloads' ONNX engines, for docs/pytorch.md.

With --first-calls it times instead each one's first call beside torch.compile's, with the machine to itself.
"""

import argparse
import copy
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpu.report import markdown
from gpu.workers import ask, started

# Builds take turns to time, which must not cut their tuning short.
OPTIONS: dict[str, Any] = {"precision": "fp16", "tuning_limit_seconds": 3600}


class Workload:
    def __init__(self, name: str, folder: Path) -> None:
        import torch
        import workloads
        from gpu.contest import fresh_like

        import camshaft

        torch.set_grad_enabled(False)
        torch.backends.cudnn.allow_tf32 = False
        warnings.simplefilter("error", camshaft.FallbackWarning)
        os.environ |= {"CAMSHAFT_CACHE_DIR": str(folder / "plans"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor")}
        self.name, self.folder = name, folder
        model, example = workloads.load(name)
        self.model, self.inputs = model.cuda(), fresh_like(example)

    def build(self) -> None:
        import torch
        import workloads

        import camshaft

        workloads.export(self.name, self.folder)
        self.engine = camshaft.build(self.folder / "model.onnx", device="cuda", check_overflow=False, **OPTIONS)
        self.modules = [
            camshaft.compile(self.model, cache=False, **OPTIONS),
            torch.compile(self.model, backend="camshaft", options=OPTIONS | {"cache": False}),
        ]
        for module in self.modules * 2:
            module(*self.inputs)
        torch.cuda.empty_cache()  # All the workloads share the card's memory.

    def speeds(self) -> list[str]:
        from gpu.timing import median_times_ms, relative_l2

        steps = {"engine": lambda: self.engine.run(self.inputs)}
        steps |= {str(i): lambda module=module: module(*self.inputs) for i, module in enumerate(self.modules)}
        times = list(median_times_ms(steps).values())
        error = max(relative_l2(module(*self.inputs), self.model(*self.inputs)) for module in self.modules)
        is_within = max(times) <= times[0] * 1.05 + 0.03
        return [self.name, *(f"{ms:.3f}" for ms in times), f"{error:.0e}", "yes" if is_within else "no"]

    def first_calls(self) -> list[float]:
        """Cold, then cached. Each begins with a fresh copy of the module, and nothing traced."""
        import torch
        from gpu.contest import for_peer

        import camshaft

        def seconds(prepare: Callable[[Any], Any], model: Any, inputs: list[Any]) -> float:
            torch.compiler.reset()
            began = time.perf_counter()
            prepare(model)(*inputs)
            torch.cuda.synchronize()
            return time.perf_counter() - began

        has_images = any(isinstance(module, torch.nn.Conv2d) for module in self.model.modules())
        half = copy.deepcopy(self.model).half().to(memory_format=torch.channels_last)
        halves = [for_peer(x, torch.float16, has_images) for x in self.inputs]
        self.model(*self.inputs)  # PyTorch's libraries are loaded for both.
        own = (lambda model: camshaft.compile(model, precision="fp16"), self.model, self.inputs)
        peer = (torch.compile, half, halves)
        return [seconds(prepare, copy.deepcopy(model), inputs) for prepare, model, inputs in (own, own, peer, peer)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="all 22, if none is named")
    parser.add_argument("--first-calls", action="store_true")
    options = parser.parse_args()
    if options.first_calls:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = str(os.cpu_count())
    from workloads import all_workloads

    names = options.names or all_workloads()
    with started(names, Workload) as pipes:
        if not options.first_calls:
            ask(pipes, "build")
        request = "first_calls" if options.first_calls else "speeds"
        results = {name: answer for name, pipe in pipes.items() for answer in ask({name: pipe}, request)}
    if options.first_calls:
        results["Geometric mean"] = [
            statistics.geometric_mean(column) for column in zip(*results.values(), strict=True)
        ]
        header = ["Workload", "Cold, s", "Cached, s", "torch.compile cold, s", "Cached, s"]
        print(markdown(header, [[name, *(f"{s:.1f}" for s in times)] for name, times in results.items()]))
    else:
        header = ["Workload", "ONNX engine, ms", "camshaft.compile, ms", "Back end, ms", "Error", "Within 5% + 30 µs"]
        print(markdown(header, list(results.values())))
    return 0 if set(names) <= set(results) else 1


if __name__ == "__main__":
    sys.exit(main())
