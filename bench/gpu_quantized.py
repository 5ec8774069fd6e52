"""Times quantized engines beside Camshaft's own fp16 on the GPU, for docs/quantization.md.

`python gpu_quantized.py DIR` reads the models that workloads.py wrote to DIR.
"""

import argparse
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gpu.report import markdown
from gpu.timing import median_times_ms, relative_l2

import camshaft


def build_pair(folder: Path) -> dict[str, camshaft.Engine]:
    """A decoder's one row is bound by its weights. Random weights say nothing of accuracy, so there is no budget."""
    build = partial(
        camshaft.build, folder / "model.onnx", device="cuda", check_overflow=False, tuning_limit_seconds=600
    )
    options: dict[str, Any] = {"precision": "fp16", "weights": "int4"}
    if not folder.name.endswith("_decode"):
        sample = dict(np.load(folder / "inputs.npz"))
        options = {"precision": "int8", "sample_inputs": sample, "ranges": "minmax", "max_error": math.inf}
    with ThreadPoolExecutor() as pool:
        quantized = pool.submit(build, **options)
        return {"fp16": build(precision="fp16"), options.get("weights", "int8"): quantized.result()}


def compare(folder: Path, engines: dict[str, camshaft.Engine]) -> list[str]:
    feeds = {name: torch.from_numpy(array).cuda() for name, array in np.load(folder / "inputs.npz").items()}
    wide_ms, narrow_ms = median_times_ms({name: partial(each.run, feeds) for name, each in engines.items()}).values()
    wide, narrow = (each.run(feeds).values() for each in engines.values())
    figures = [f"{wide_ms:.3f}", f"{narrow_ms:.3f}", f"{wide_ms / narrow_ms:.2f}", f"{relative_l2(narrow, wide):.1e}"]
    return [folder.name, list(engines)[1], *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="all in the folder, if none is named")
    options = parser.parse_args()
    folders = [options.folder / name for name in options.names] or sorted(options.folder.iterdir())
    with ThreadPoolExecutor() as pool:
        pairs = list(pool.map(build_pair, folders))
    header = ["Workload", "Format", "fp16, ms", "Quantized, ms", "Speed-up", "Difference"]
    print(markdown(header, list(map(compare, folders, pairs))), torch.cuda.get_device_name(), sep="\n\n")


if __name__ == "__main__":
    main()
