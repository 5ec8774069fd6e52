"""Times an fp16 engine by the wall clock, with its inputs and outputs in host memory and on the GPU."""

import argparse
import itertools
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import workloads
from gpu.timing import wall_time_ms

import camshaft

SETS = 16  # Taken in turn, so that the processor's caches do not hold them.


def median_ms(engine: camshaft.Engine, input_sets: Sequence[list[Any]]) -> float:
    turns = itertools.islice(itertools.cycle(input_sets), 120)
    return statistics.median([wall_time_ms(engine.run, inputs) for inputs in turns][20:])


def measure(folder: Path) -> None:
    engine = camshaft.build(folder / "model.onnx", device="cuda", precision="fp16")
    arrays = list(np.load(folder / "inputs.npz").values())
    places = {
        "NumPy arrays": np.copy,
        "pinned arrays": lambda x: torch.from_numpy(x).pin_memory().numpy(),
        "GPU tensors": lambda x: torch.from_numpy(x).cuda(),
    }
    print(f"{folder.name}, on {torch.cuda.get_device_name()}")
    for name, place in places.items():
        print(f"  from {name}: {median_ms(engine, [[place(x) for x in arrays] for _ in range(SETS)]):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", default=["resnet50_b32"])
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported models between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names:
            folder = (options.models or Path(scratch)) / name
            if not folder.exists():
                workloads.export(name, folder)
            measure(folder)


if __name__ == "__main__":
    main()
