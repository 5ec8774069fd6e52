"""The real models that Camshaft is compared on: how each is obtained, and the inputs that it is given."""

from __future__ import annotations

import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

Inputs = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class RealModel:
    write: Callable[[Path], None]
    """Exports or downloads the model to the given path."""
    make_inputs: Callable[..., Inputs]
    """Takes a random generator and the numbers of one size."""
    sizes: tuple[tuple[int, ...], ...]
    detects: bool = False
    """Whether the outputs are rows of detections, beginning with `boxes`, `labels` and `scores`."""
    cuts: tuple[str, ...] = ()
    """Nodes after which the model magnifies rounding errors. It is then compared stage by stage, between them."""

    def inputs(self) -> list[Inputs]:
        return [self.make_inputs(np.random.default_rng(0), *size) for size in self.sizes]


def exported_by(function: str) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        import exports  # It needs torch, which comparing models that are already there does not.

        getattr(exports, function)(path)

    return write


def published_at(repository: str, file: str) -> Callable[[Path], None]:
    def write(path: Path) -> None:
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download(repository, file), path)

    return write


def normal(random: np.random.Generator, *shape: int) -> np.ndarray:
    return random.standard_normal(shape, dtype=np.float32)


def gpt2_inputs(random: np.random.Generator, batch: int, fresh: int, past: int) -> Inputs:
    cache = {f"past_{part}_{layer}": normal(random, batch, 12, past, 64) for layer in range(6) for part in "kv"}
    mask = np.ones((batch, past + fresh), np.int64)
    mask[1:, :2] = 0
    return {"input_ids": random.integers(50257, size=(batch, fresh)), "attention_mask": mask, **cache}


def whisper_encoder_inputs(random: np.random.Generator, batch: int) -> Inputs:
    return {"features": normal(random, batch, 80, 3000) / 2}


def whisper_decoder_inputs(random: np.random.Generator, batch: int, tokens: int) -> Inputs:
    return {"input_ids": random.integers(50257, size=(batch, tokens)), "audio": normal(random, batch, 1500, 384)}


def detr_inputs(random: np.random.Generator, batch: int, height: int, width: int) -> Inputs:
    return {"pixels": normal(random, batch, 3, height, width)}


def image_inputs(random: np.random.Generator, height: int, width: int) -> Inputs:
    return {"image": random.random((3, height, width), dtype=np.float32)}


def piper_inputs(random: np.random.Generator, phonemes: int) -> Inputs:
    no_noise = np.array([0, 1, 0], np.float32)
    return {"input": random.integers(1, 120, (1, phonemes)), "input_lengths": np.array([phonemes]), "scales": no_noise}


def kokoro_inputs(random: np.random.Generator, phonemes: int) -> Inputs:
    tokens = np.pad(random.integers(43, 69, (1, phonemes)), ((0, 0), (1, 1)))
    return {"input_ids": tokens, "style": normal(random, 1, 256) / 10, "speed": np.ones(1, np.float32)}


PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# Kokoro takes the sine of thousands of radians, and then the phase of frequency bins that hold only rounding noise.
KOKORO_CUTS = ("/decoder/decoder/generator/m_source/l_sin_gen/Transpose_3", "/decoder/decoder/generator/STFT")
IMAGE_SIZES = ((240, 320), (301, 227))

MODELS = {
    "distilgpt2": RealModel(exported_by("distilgpt2"), gpt2_inputs, ((1, 7, 0), (1, 1, 7), (3, 4, 21))),
    "whisper-encoder": RealModel(exported_by("whisper_encoder"), whisper_encoder_inputs, ((1,), (2,))),
    "whisper-decoder": RealModel(exported_by("whisper_decoder"), whisper_decoder_inputs, ((1, 1), (2, 9))),
    "detr": RealModel(exported_by("detr"), detr_inputs, ((1, 256, 320), (2, 201, 177))),
    "fcos": RealModel(exported_by("fcos"), image_inputs, IMAGE_SIZES, detects=True),
    "mask-rcnn": RealModel(exported_by("mask_rcnn"), image_inputs, IMAGE_SIZES, detects=True),
    "piper": RealModel(published_at("rhasspy/piper-voices", PIPER_VOICE), piper_inputs, ((15,), (52,))),
    "kokoro": RealModel(
        published_at("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        kokoro_inputs,
        ((6,), (19,)),
        cuts=KOKORO_CUTS,
    ),
}
