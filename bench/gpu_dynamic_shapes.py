"""Measures fp16 engines with dynamic shapes on the GPU: their accuracy, and their time at new and repeated shapes."""

import argparse
import itertools
import random
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import workloads
from gpu.timing import median_times_ms, relative_l2, used_gpu_mib, wall_time_ms
from torch import Tensor

import camshaft

Shape = tuple[int, ...]
DYNAMIC = torch.export.Dim.DYNAMIC


@dataclass
class Family:
    workload: str
    make_inputs: Callable[..., tuple[Tensor, ...]]
    axes: tuple[dict[int, object], ...]
    repeated: list[Shape]
    others: list[Shape]
    in_turn: list[Shape]


BATCH, LENGTH = torch.export.Dim("batch"), torch.export.Dim("length", max=512)
FAMILIES = {
    "resnet50": Family(
        "resnet50_b32",
        workloads.images,
        ({0: DYNAMIC, 2: DYNAMIC, 3: DYNAMIC},),
        [(1, 3, 224, 224), (32, 3, 224, 224)],
        list(itertools.product(range(1, 5), [3], range(97, 320, 13), range(97, 320, 13))),
        list(itertools.product(range(1, 5), [3], range(96, 320, 16), range(96, 320, 16))),
    ),
    "bert_base": Family(
        "bert_base_b32",
        workloads.sentences,
        ({0: BATCH, 1: LENGTH}, {0: BATCH, 1: LENGTH}),
        [(1, 128), (32, 128)],
        list(itertools.product(range(2, 10), range(5, 300))),
        list(itertools.product(range(1, 9), range(8, 201))),
    ),
}


def feeds_for(engine: camshaft.Engine, family: Family, shape: Shape) -> dict[str, Tensor]:
    return {spec.name: x.cuda() for spec, x in zip(engine.inputs, family.make_inputs(*shape), strict=True)}


def measure_new_shapes(engine: camshaft.Engine, family: Family) -> None:
    shapes = random.Random(0).sample(family.others, 1000)
    latencies, memory = [], []
    for number, shape in enumerate(shapes, start=1):
        latencies.append(wall_time_ms(engine.run, feeds_for(engine, family, shape)))
        if number % 250 == 0:
            memory.append(used_gpu_mib() - torch.cuda.memory_reserved() / 2**20)
    first, *later = latencies
    print(f"  first run {first:.1f} ms; 999 more: median {statistics.median(later):.2f}, worst {max(later):.1f} ms")
    growth = [round(used - memory[0]) for used in memory[1:]]
    print(f"  growth of GPU memory from 250 shapes to 500, 750 and 1,000: {growth} MiB")


def measure_shapes_in_turn(engine: camshaft.Engine, family: Family) -> None:
    """No shape is run often enough to be tuned in the background."""
    all_feeds = [feeds_for(engine, family, shape) for shape in random.Random(2).sample(family.in_turn, 300)]
    first, *later = ([wall_time_ms(engine.run, feeds) for feeds in all_feeds] for _ in range(4))
    repeated = [[wall_time_ms(engine.run, feeds) for _ in range(8)][-1] for feeds in all_feeds]
    times = [statistics.median(each) for each in (first, itertools.chain(*later), repeated)]
    print("  300 shapes: {:.3f} ms at first sight, {:.3f} in turn, {:.3f} when each is repeated".format(*times))


def measure_repeated_shape(engine: camshaft.Engine, static: camshaft.Engine, family: Family, shape: Shape) -> None:
    feeds = feeds_for(engine, family, shape)
    for _ in range(50):
        engine.run(feeds)
    engine.wait_for_tuning()
    times = median_times_ms({"dynamic": lambda: engine.run(feeds), "static": lambda: static.run(feeds)})
    print(f"  {shape}: dynamic {times['dynamic']:.3f} ms, static {times['static']:.3f} ms")


def export(name: str, folder: Path) -> None:
    family = FAMILIES[name]
    model, example = workloads.load(family.workload)
    names = ["input_ids", "attention_mask"] if len(example) == 2 else ["input"]
    torch.onnx.export(
        model, example, folder / "dynamic.onnx", input_names=names, dynamic_shapes=family.axes, verbose=False
    )
    for shape in family.repeated:
        torch.onnx.export(
            model, family.make_inputs(*shape), folder / f"{shape[0]}.onnx", input_names=names, verbose=False
        )


def measure(name: str, folder: Path) -> None:
    family = FAMILIES[name]
    print(f"{name}, on {torch.cuda.get_device_name()}")
    engine = camshaft.build(folder / "dynamic.onnx", device="cuda", precision="fp16")
    measure_shapes_in_turn(camshaft.load(engine.to_bytes(), device="cuda"), family)
    measure_new_shapes(engine, family)

    model = workloads.load(family.workload)[0].cuda()
    exact_engine = camshaft.build(folder / "dynamic.onnx", device="cuda")
    checks = [feeds_for(engine, family, shape) for shape in random.Random(1).sample(family.others, 4)]
    for precision, checked in (("fp32", exact_engine), ("fp16", engine)):
        errors = [relative_l2(checked.run(feeds).values(), model(*feeds.values())) for feeds in checks]
        print(f"  {precision} error at four shapes:", ", ".join(f"{error:.1e}" for error in errors))

    for shape in family.repeated:
        static = camshaft.build(folder / f"{shape[0]}.onnx", device="cuda", precision="fp16")
        measure_repeated_shape(engine, static, family, shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=" or ".join(FAMILIES))
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported models between runs")
    parser.add_argument("--export-only", action="store_true", help="needs no GPU")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.names or FAMILIES:
            folder = (options.models or Path(scratch)) / name
            if not folder.exists():
                folder.mkdir(parents=True)
                export(name, folder)
            if not options.export_only:
                measure(name, folder)


if __name__ == "__main__":
    main()
