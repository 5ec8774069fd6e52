"""Quantized models as users bring them: from onnxruntime's quantizers, or published so.

Needs what cpu_workloads.py does, and onnxruntime.
`python quantized_workloads.py DIR [NAME...]` writes DIR/NAME/model.onnx and inputs.npz.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
import wide_workloads
import workloads
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import Tensor, nn


class RandomImages(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self.images = iter(np.random.default_rng(0).standard_normal((8, 1, 3, 224, 224), np.float32))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({"input": image} for image in self.images), None)


def export_float(module: nn.Module, inputs: tuple[Tensor, ...], folder: Path) -> onnx.ModelProto:
    names = workloads.input_names(module, len(inputs))
    np.savez(folder / "inputs.npz", **{name: x.numpy() for name, x in zip(names, inputs, strict=True)})
    return torch.onnx.export(module, inputs, input_names=names, verbose=False).model_proto


def quantize_image_model(workload: str, form: quantization.QuantFormat, folder: Path) -> None:
    """Unsigned activations and signed weights, which are what onnxruntime is fastest with on x86."""
    module, (images,) = workloads.load(workload)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as original:
        onnx.save(export_float(module, (images[:1],), folder), original.name)
        quantization.quantize_static(
            original.name,
            folder / "model.onnx",
            RandomImages(),
            quant_format=form,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )


def quantize_decoder(length: int, cached: int, folder: Path, accuracy_level: int | None = None) -> None:
    """A Llama of 190 million parameters, with blocks of 32 weights."""
    torch.manual_seed(0)
    decoder = wide_workloads.Decoder(width=1024).eval()
    # A product of two matrices would be exported as Gemm, which the quantizer leaves alone.
    decoder.scores = nn.Sequential(nn.Unflatten(0, (-1, 1)), decoder.scores)
    model = export_float(decoder, wide_workloads.tokens(1, length, cached), folder)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=accuracy_level)
    quantizer.process()
    onnx.save(quantizer.model.model, folder / "model.onnx")


def fetch_minilm(folder: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), folder / "model.onnx")
    torch.manual_seed(0)
    tokens, mask = (x.numpy() for x in workloads.sentences(1, 128))
    np.savez(folder / "inputs.npz", input_ids=tokens, attention_mask=mask, token_type_ids=np.zeros_like(tokens))


def fetch_whisper_encoder(folder: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/whisper-tiny", "onnx/encoder_model_quantized.onnx"), folder / "model.onnx")
    np.savez(folder / "inputs.npz", input_features=np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32))


def fetch_whisper_decoder(folder: Path) -> None:
    """One token, after 31 others."""
    published = hf_hub_download("Xenova/whisper-tiny", "onnx/decoder_model_merged_quantized.onnx")
    shutil.copyfile(published, folder / "model.onnx")
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    cache = {
        f"past_key_values.{layer}.{side}.{kind}": normal((1, 6, length, 64))
        for layer in range(4)
        for side, length in (("decoder", 31), ("encoder", 1500))
        for kind in ("key", "value")
    }
    others = {"input_ids": [[50258]], "encoder_hidden_states": normal((1, 1500, 384)), "use_cache_branch": [True]}
    np.savez(folder / "inputs.npz", **cache, **others)


EXPORTERS: dict[str, Callable[[Path], None]] = {
    "resnet50_qdq": partial(quantize_image_model, "resnet50_b1", quantization.QuantFormat.QDQ),
    "resnet50_qoperator": partial(quantize_image_model, "resnet50_b1", quantization.QuantFormat.QOperator),
    "efficientnet_b0_qdq": partial(quantize_image_model, "efficientnet_b0_b32", quantization.QuantFormat.QDQ),
    "minilm_dynamic": fetch_minilm,
    "whisper_encoder_dynamic": fetch_whisper_encoder,
    "whisper_decoder_dynamic": fetch_whisper_decoder,
    "llama_decode_int4": partial(quantize_decoder, 1, 255),
    "llama_prefill_int4": partial(quantize_decoder, 128, 0),
    "llama_decode_int4_level4": partial(quantize_decoder, 1, 255, accuracy_level=4),
    "llama_prefill_int4_level4": partial(quantize_decoder, 128, 0, accuracy_level=4),
}

if __name__ == "__main__":
    for chosen in sys.argv[2:] or EXPORTERS:
        target = Path(sys.argv[1]) / chosen
        target.mkdir(parents=True, exist_ok=True)
        EXPORTERS[chosen](target)
