"""What calibrating to INT8 costs pretrained classifiers, on labelled data that calibration does not see.

Needs torch, timm, transformers and pillow, and downloads the models.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
import transformers
from cpu import print_table
from PIL import Image

import camshaft

CALIBRATION_SAMPLES = 256
Sample = dict[str, Any]


class Task(NamedTuple):
    module: torch.nn.Module
    samples: list[Sample]
    labels: list[int]


def image_task(
    module: torch.nn.Module, name: str, prepare: Callable[[Image.Image], torch.Tensor], folder: Path
) -> Task:
    paths = sorted(folder.glob("*.JPEG"))
    samples = [{name: prepare(Image.open(path).convert("RGB"))[None].numpy()} for path in paths]
    return Task(module, samples, list(range(len(paths))))


def resnet(name: str, options: argparse.Namespace) -> Task:
    module = timm.create_model(f"hf_hub:{name}", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    return image_task(module, "x", prepare, options.images)


def vit(name: str, options: argparse.Namespace) -> Task:
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    module = transformers.AutoModelForImageClassification.from_pretrained(name)
    return image_task(
        module, "pixel_values", lambda image: processor(image, return_tensors="pt").pixel_values[0], options.images
    )


def sentiment(name: str, options: argparse.Namespace) -> Task:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    rows = [line.split("\t") for line in options.sentences.read_text(encoding="utf-8").splitlines()]
    samples = [{"input_ids": np.array([tokenizer(sentence).input_ids])} for sentence, _ in rows]
    module = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    return Task(module, samples, [int(label) for _, label in rows])


TASKS = {
    "timm/resnet50.a1_in1k": resnet,
    "google/vit-base-patch16-224": vit,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": sentiment,
}


def export(task: Task, path: Path) -> None:
    ((name, example),) = task.samples[0].items()
    lengths = {name: {1: "length"}} if example.ndim == 2 else None
    inputs = (torch.from_numpy(example),)
    torch.onnx.export(task.module.eval(), inputs, path, input_names=[name], dynamic_shapes=lengths, verbose=False)


def logits_of(engine: camshaft.Engine, samples: Sequence[Sample]) -> Any:
    return np.concatenate([next(iter(engine.run(sample).values())) for sample in samples])


def measure(task: Task, path: Path, device: str) -> list[str]:
    order = np.random.default_rng(0).permutation(len(task.samples))
    seen, unseen = ([task.samples[i] for i in part] for part in np.split(order, [CALIBRATION_SAMPLES]))
    labels = np.array(task.labels)[order[CALIBRATION_SAMPLES:]]
    began = time.monotonic()
    engine = camshaft.build(path, device=device, precision="int8", sample_inputs=seen)
    seconds = time.monotonic() - began
    report = engine.quantization
    wide, narrow = logits_of(camshaft.build(path, device=device), unseen), logits_of(engine, unseen)
    pairs = [(wide.argmax(1), labels), (narrow.argmax(1), labels), (narrow.argmax(1), wide.argmax(1))]
    return [
        str(len(unseen)),
        *(f"{100 * np.mean(a == b):.1f}" for a, b in pairs),
        f"{np.linalg.norm(narrow - wide) / np.linalg.norm(wide):.3f}",
        f"{len(report.quantized)} of {len(report.quantized) + len(report.kept_wide)}",
        f"{seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "images", type=Path, help="a folder of one .JPEG for each ImageNet class, in the classes' order"
    )
    parser.add_argument("sentences", type=Path, help="lines of a sentence, a tab, and 0 or 1")
    parser.add_argument("--only", default="", help="a part of the model's name")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    rows = []
    for name in filter(lambda name: options.only in name, TASKS):
        task = TASKS[name](name, options)
        with tempfile.TemporaryDirectory() as folder:
            export(task, path := Path(folder, "model.onnx"))
            rows.append([name, *measure(task, path, options.device)])
    header = ["Model", "Inputs", "fp32, %", "INT8, %", "Agreement, %", "Logits' error", "INT8 layers", "Build, s"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
