"""Times a refit with a state dict on the GPU, and the result beside a fresh build, for docs/refit.md."""

import time

import torch
import workloads
from gpu.report import markdown
from gpu.timing import median_times_ms, relative_l2

import camshaft


@torch.no_grad()
def row_for(name: str) -> list[str]:
    model, example = workloads.load(name)
    options = {"device": "cuda", "precision": "fp16", "check_overflow": False}
    first = camshaft.build(model, example, refittable=True, **options)
    for parameter in model.parameters():
        parameter *= torch.empty_like(parameter).uniform_(0.9, 1.1)
    fresh = camshaft.build(model, example, **options)
    weights, inputs = model.cuda().state_dict(), [x.cuda() for x in example]
    began = time.perf_counter()
    refitted = first.refit(weights)
    seconds = time.perf_counter() - began
    times = median_times_ms({"refitted": lambda: refitted.run(inputs), "fresh": lambda: fresh.run(inputs)})
    difference = relative_l2(refitted.run(inputs).values(), fresh.run(inputs).values())
    return [name, f"{seconds:.2f}", *(f"{ms:.3f}" for ms in times.values()), f"{difference:.0e}"]


if __name__ == "__main__":
    rows = [row_for(name) for name in ("resnet50_b1", "bert_base_b1")]
    print(markdown(["Workload", "Refit, s", "Refitted, ms", "Fresh build, ms", "Difference"], rows))
