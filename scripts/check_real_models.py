"""Checks two published models against onnxruntime, each through one saved engine at several shapes.

    pip install torch timm onnx onnxruntime huggingface_hub
    python scripts/check_real_models.py [--device cuda] [--precision fp16]

The models come from the Hugging Face Hub.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import camshaft

Inputs = dict[str, NDArray[np.generic]]

MAX_RELATIVE_L2 = {"fp32": 1e-4, "fp16": 1e-2}
RANDOM = np.random.default_rng(0)


def export_resnet(folder: Path) -> Path:
    import timm
    import torch

    path = folder / "resnet50.onnx"
    torch.onnx.export(
        timm.create_model("resnet50.a1_in1k", pretrained=True).eval(),
        (torch.zeros(2, 3, 224, 224),),
        path,
        input_names=["image"],
        dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
        verbose=False,
    )
    return path


def resnet_inputs() -> Iterator[Inputs]:
    for batch, height, width in [(1, 224, 224), (5, 160, 160), (2, 288, 201)]:
        yield {"image": RANDOM.standard_normal((batch, 3, height, width), np.float32)}


def download_minilm() -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm_inputs() -> Iterator[Inputs]:
    for batch, length in [(1, 7), (4, 128), (3, 61)]:
        tokens = RANDOM.integers(1000, 30000, (batch, length))
        lengths = np.linspace(length, length // 2, batch)[:, None]
        mask = (np.arange(length) < lengths).astype(np.int64)
        yield {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


def worst_error(model: Path, all_inputs: Iterator[Inputs], saved: Path, device: str, precision: str) -> float:
    import onnxruntime

    camshaft.build(model, device=device, precision=precision).save(saved)
    engine = camshaft.load(saved, device=device)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    errors = []
    for inputs in all_inputs:
        for got, want in zip(engine.run(inputs).values(), session.run(None, inputs), strict=True):
            errors.append(np.linalg.norm(got - want) / np.linalg.norm(want) if got.shape == want.shape else np.inf)
            print(f"{saved.stem} {next(iter(inputs.values())).shape} on {engine.device}: relative L2 {errors[-1]:.1e}")
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32", choices=MAX_RELATIVE_L2)
    arguments = parser.parse_args()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it when it is imported.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = {"resnet50": (export_resnet(folder), resnet_inputs()), "minilm": (download_minilm(), minilm_inputs())}
        errors = [
            worst_error(model, inputs, folder / f"{name}.engine", arguments.device, arguments.precision)
            for name, (model, inputs) in models.items()
        ]
    passed = all(error < MAX_RELATIVE_L2[arguments.precision] for error in errors)
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
