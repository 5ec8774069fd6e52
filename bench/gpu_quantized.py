"""Times quantized engines beside Camshaft's own fp16 on the GPU, for docs/quantization.md.

Needs what gpu_speed.py does, and onnxruntime and torchao.
"""

import argparse
import json
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import workloads
from gpu.report import markdown
from gpu.timing import Step, as_graph, median_times_ms, relative_l2
from gpu.workers import ask, started
from onnxruntime import quantization

import camshaft

FORMATS = {
    "resnet50_b32": ["int8", "qdq"],
    "yolo_s_b16": ["int8", "qdq"],
    "unet_b4": ["int8", "qdq"],
    "vit_base_b32": ["int8", "fp8", "qdq"],
    "bert_base_b32": ["int8", "fp8", "qdq"],
    "llama_prefill": ["int8", "fp8"],
    "resnet50_b256": ["int8"],
    "resnet50_b1": ["int8"],
    "yolo_s_b1": ["int8"],
    "vit_base_b1": ["int8"],
    "bert_base_b1": ["int8"],
    "llama_decode": ["int4"],
}
COLUMNS = {"int8": "INT8", "fp8": "FP8", "int4": "INT4 weights", "qdq": "Q/DQ file", "torchao": "torchao FP8"}
PEER = " in torchao"
workloads.WORKLOADS["resnet50_b256"] = lambda: (workloads.from_timm("resnet50"), workloads.images(256, 3, 224, 224))


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, sample: dict[str, np.ndarray]) -> None:
        self.left = [sample]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


class Peer:
    """torchao's FP8 linear layers under torch.compile, with the rest in bf16."""

    def __init__(self, name: str) -> None:
        from torchao.quantization import Float8DynamicActivationFloat8WeightConfig, quantize_

        self.name = name
        model, inputs = workloads.load(name)
        quantize_(model.cuda().bfloat16(), Float8DynamicActivationFloat8WeightConfig())
        inputs = [x.cuda().bfloat16() if x.is_floating_point() else x.cuda() for x in inputs]
        self.step = as_graph(partial(torch.compile(model, dynamic=False), *inputs))

    def build(self) -> None:
        """It is compiled already, since its autotuning would disturb Camshaft's."""

    def measure(self) -> dict[str, Any]:
        return {"workload": self.name, "ms": median_times_ms({"torchao": self.step})}


class Contest:
    """Random weights say nothing of accuracy, so calibration has no error budget."""

    def __init__(self, left_out: list[str], name: str, folder: Path) -> None:
        workloads.export(name, folder)
        self.name = name
        self.sample = dict(np.load(folder / "inputs.npz"))
        self.files = {"fp16": folder / "model.onnx"}
        for form in FORMATS[name]:
            if form not in left_out:
                self.write(form, folder / f"{form}.onnx")

    def write(self, form: str, path: Path) -> None:
        original = self.files["fp16"]
        options: dict[str, Any] = {"sample_inputs": self.sample, "ranges": "minmax", "max_error": math.inf}
        if form == "qdq":
            quantization.quantize_static(
                original, path, OneSample(self.sample), per_channel=True, op_types_to_quantize=self.operators()
            )
        else:
            options = {"weights": form} if form == "int4" else options | {"precision": form}
            camshaft.quantize(original, path, device="cuda", **options)
        self.files[form] = path

    def operators(self) -> list[str] | None:
        """Quantizing every operator, as onnxruntime does by default, would ruin a transformer's mask and softmax."""
        return ["MatMul", "Gemm", "Conv"] if "fp8" in FORMATS[self.name] else None

    def build(self) -> None:
        build = partial(camshaft.build, device="cuda", precision="fp16", check_overflow=False)
        with ThreadPoolExecutor() as pool:
            engines = pool.map(partial(build, tuning_limit_seconds=3600), self.files.values())
            self.engines = dict(zip(self.files, engines, strict=True))

    def measure(self) -> dict[str, Any]:
        feeds = {name: torch.from_numpy(array).cuda() for name, array in self.sample.items()}
        steps: dict[str, Step] = {form: partial(engine.run, feeds) for form, engine in self.engines.items()}
        wide = self.engines["fp16"].run(feeds).values()
        errors = {form: relative_l2(engine.run(feeds).values(), wide) for form, engine in self.engines.items()}
        times = median_times_ms(steps)
        return {"workload": self.name, "card": torch.cuda.get_device_name(), "ms": times, "differences": errors}

    def calibrate(self) -> float:
        """The seconds that 256 inputs take, with the default options."""
        batch = len(self.sample["input"])
        images = np.random.default_rng(0).standard_normal((256 // batch, *self.sample["input"].shape), np.float32)
        began = time.monotonic()
        output = self.files["fp16"].with_stem("calibrated")
        camshaft.quantize(self.files["fp16"], output, sample_inputs=[{"input": x} for x in images], device="cuda")
        return time.monotonic() - began


def make_contest(left_out: list[str], name: str, folder: Path) -> Contest | Peer:
    torch.set_grad_enabled(False)
    return Peer(name.removesuffix(PEER)) if name.endswith(PEER) else Contest(left_out, name, folder)


def speed_up(times: dict[str, float]) -> float:
    own = [times[form] for form in ("int8", "fp8", "int4") if form in times]
    return times["fp16"] / min(own) if own else math.nan


def table(results: list[dict[str, Any]]) -> str:
    rows = [
        [result["workload"]]
        + [f"{result['ms'][form]:.3f}" if form in result["ms"] else "" for form in ("fp16", *COLUMNS)]
        + [f"{speed_up(result['ms']):.2f}"]
        for result in results
    ]
    batched = [speed_up(result["ms"]) for result in results if result["workload"] in list(FORMATS)[:6]]
    mean = f"Geometric mean of the first {len(batched)}: {statistics.geometric_mean(batched):.2f}" if batched else ""
    return "\n\n".join([markdown(["Workload", "fp16", *COLUMNS.values(), "Speed-up"], rows), mean, results[0]["card"]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"by default {', '.join(FORMATS)}")
    parser.add_argument("--without", nargs="*", default=[], choices=COLUMNS, help="formats to leave out")
    parser.add_argument("--json", type=Path, help="write every figure here")
    options = parser.parse_args()
    names = options.names or list(FORMATS)
    peers = [name + PEER for name in names if "fp8" in FORMATS[name] and "torchao" not in options.without]
    with started(names + peers, partial(make_contest, options.without)) as pipes:
        ask(pipes, "build")
        by_workload: dict[str, dict[str, Any]] = {}
        for name, pipe in pipes.items():
            for result in ask({name: pipe}, "measure"):
                by_workload.setdefault(result["workload"], result)["ms"] |= result["ms"]
        results = [result for result in by_workload.values() if "fp16" in result["ms"]]
        if options.json:
            options.json.write_text(json.dumps(results))
        print(table(results), flush=True)
        if "resnet50_b1" in pipes:
            for seconds in ask({"resnet50_b1": pipes["resnet50_b1"]}, "calibrate"):
                print(f"Calibrating ResNet-50 on 256 images: {seconds:.1f} s")


if __name__ == "__main__":
    main()
