"""One workload, on PyTorch and on Camshaft."""

import itertools
import os
import subprocess
import sys
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import workloads
from gpu.timing import Step, added_microseconds, as_graph, median_times_ms, relative_l2, used_gpu_mib
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

import camshaft

COMMAND = Path(camshaft.__file__).parent / "bin" / "camshaft"
START_CUDA = (
    "from ctypes import *; cuda = CDLL('libcuda.so.1'); cuda.cuInit(0); "
    "cuda.cuDevicePrimaryCtxRetain(byref(c_void_p()), 0)"
)


def seconds_to_run(*command: object, cache: Path) -> float:
    began = time.monotonic()
    environment = {**os.environ, "CAMSHAFT_CACHE_DIR": str(cache)}
    subprocess.run([str(word) for word in command], check=True, env=environment, stdout=subprocess.DEVNULL)
    return time.monotonic() - began


def skipping_hopper() -> AbstractContextManager[object]:
    return mock.patch.dict(os.environ, CAMSHAFT_SKIP_TACTICS="Hopper")


def fresh_like(inputs: tuple[Tensor, ...]) -> list[Tensor]:
    torch.seed()
    if len(inputs) == 2 and not inputs[1].is_floating_point():
        return [x.cuda() for x in workloads.sentences(*inputs[0].shape)]
    return [(torch.randn_like(x) if x.is_floating_point() else torch.randint_like(x, 30000)).cuda() for x in inputs]


def for_peer(x: Tensor, dtype: torch.dtype, has_images: bool) -> Tensor:
    x = x.to(dtype) if x.is_floating_point() else x
    return x.to(memory_format=torch.channels_last) if has_images and x.ndim == 4 else x


class Contest:
    """Construction may run beside other workloads'. `build_alone` and `measure` need the machine to themselves."""

    def __init__(
        self, name: str, folder: Path, compile_peer: bool, precision: str = "fp16", skips: bool = False
    ) -> None:
        """With `skips`, a second engine is built without the Hopper kernels."""
        torch.set_grad_enabled(False)
        torch.backends.cudnn.allow_tf32 = False
        self.folder, self.precision = folder, precision
        self.saved = folder / "model.engine"
        self.saved_without_hopper = folder / "without-hopper.engine" if skips else None
        workloads.export(name, folder)
        model, example = workloads.load(name)
        model, self.inputs = model.cuda(), fresh_like(example)
        with FlopCounterMode(display=False) as counter:
            self.exact = model(*self.inputs)
        torch.cuda.empty_cache()  # All the workloads share the card's memory.
        self.facts: dict[str, Any] = {"workload": name, "precision": precision, "card": torch.cuda.get_device_name()}
        self.facts["gflop"] = counter.get_total_flops() / 1e9
        self.facts["fp32_error"] = self.error_of(camshaft.build(folder / "model.onnx", device="cuda", effort=0))

        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        dtype = torch.float16 if precision == "fp16" else torch.float32
        model = model.to(dtype).to(memory_format=torch.channels_last)
        has_images = any(isinstance(module, torch.nn.Conv2d) for module in model.modules())
        self.peer_inputs = [for_peer(x, dtype, has_images) for x in self.inputs]
        self.peers = {"eager": model}
        if compile_peer:
            self.peers["peer"] = torch.compile(model, dynamic=False, options={"freezing": True})
        peer = self.peers.get("peer", model)
        self.facts["peer_error"] = relative_l2(peer(*self.peer_inputs), self.exact)
        torch.cuda.empty_cache()

    def feeds(self, engine: camshaft.Engine) -> dict[str, Tensor]:
        return {spec.name: x.clone() for spec, x in zip(engine.inputs, self.inputs, strict=True)}

    def error_of(self, engine: camshaft.Engine) -> float:
        return relative_l2(engine.run(self.feeds(engine)).values(), self.exact)

    def build(self, saved: Path, *options: object) -> float:
        """The command gets an empty cache."""
        build = (COMMAND, "build", self.folder / "model.onnx", "-o", saved, "--device", "cuda")
        return seconds_to_run(*build, "--precision", self.precision, *options, cache=saved.with_suffix(".cache"))

    def build_among_others(self) -> None:
        """The builds take turns to time, but they share the processors, which must not cut their tuning short."""
        self.build(self.saved, "--tuning-limit", 3600)
        self.build_without_hopper("--tuning-limit", 3600)

    def build_without_hopper(self, *options: object) -> None:
        if self.saved_without_hopper:
            with skipping_hopper():
                self.build(self.saved_without_hopper, *options)

    def build_alone(self) -> None:
        self.facts["build_s"] = self.build(self.saved)
        self.build_without_hopper()
        run = (COMMAND, "run", self.saved, "--device", "cuda", "--inputs", self.folder / "inputs.npz")
        self.facts["run_s"] = seconds_to_run(*run, cache=self.folder / "run-cache")
        self.facts["start_cuda_s"] = seconds_to_run(sys.executable, "-S", "-c", START_CUDA, cache=self.folder)

    def measure(self) -> dict[str, Any]:
        engine = self.load()
        feeds = self.feeds(engine)
        steps: dict[str, Step] = {"camshaft": lambda: engine.run(feeds)}
        if self.saved_without_hopper:
            with skipping_hopper():
                other = camshaft.load(self.saved_without_hopper, device="cuda")
                self.facts["without_hopper_error"] = self.error_of(other)
            steps["without_hopper"] = lambda: other.run(feeds)
        for name, model in self.peers.items():
            steps[name] = as_graph(lambda model=model: model(*self.peer_inputs))
        runs = 200 if self.precision == "fp16" else 40  # The others take up to 100 ms each.
        self.facts |= {f"{name}_ms": value for name, value in median_times_ms(steps, runs).items()}
        if "build_s" in self.facts:
            self.measure_fresh_tensors(engine, steps["camshaft"])
        self.facts["error"] = self.error_of(engine)
        kernels = [step for step in engine.profile(feeds, repeats=1) if step.kind == "kernel"]
        self.facts["profile"] = [(k.operation, k.results, k.tactic, k.milliseconds) for k in kernels]
        return self.facts

    def measure_fresh_tensors(self, engine: camshaft.Engine, run_on_same_tensors: Step) -> None:
        rotating = itertools.cycle([self.feeds(engine) for _ in range(3)])
        kept: list[object] = []

        def run_on_fresh_tensors() -> None:
            kept[:] = [*kept[-2:], engine.run(next(rotating))]

        self.facts["fresh_us"] = added_microseconds(run_on_fresh_tensors, run_on_same_tensors)
        self.facts["host_us"] = self.host_microseconds(run_on_fresh_tensors)

    def load(self) -> camshaft.Engine:
        before = used_gpu_mib()
        engine = camshaft.load(self.saved, device="cuda")
        for _ in range(3):
            engine.run({spec.name: x for spec, x in zip(engine.inputs, self.inputs, strict=True)})
        self.facts["memory_mib"] = used_gpu_mib() - before
        return engine

    @staticmethod
    def host_microseconds(step: Step) -> float:
        """The median time for which a call holds the calling thread, with the GPU idle when it begins."""
        times = []
        for _ in range(31):
            torch.cuda.synchronize()
            began = time.perf_counter()
            step()
            times.append(time.perf_counter() - began)
        return sorted(times)[len(times) // 2] * 1e6
