"""The CPU benchmark's models: the GPU benchmark's architectures at batch 1, and two published ones.

Needs torch, torchvision, timm, transformers and huggingface_hub.
`python cpu_workloads.py DIR [NAME...]` writes DIR/NAME/model.onnx (float32) and inputs.npz.
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
import workloads
from torch import Tensor, nn


def export_module(module: nn.Module, inputs: dict[str, Tensor], folder: Path) -> None:
    torch.onnx.export(module, tuple(inputs.values()), folder / "model.onnx", input_names=list(inputs), verbose=False)
    np.savez(folder / "inputs.npz", **{name: x.numpy() for name, x in inputs.items()})


def export_shared(workload: str, folder: Path, halved: bool = False) -> None:
    """A workload of the GPU benchmark at batch 1, and at half its height and width if `halved`."""
    module, batch = workloads.load(workload)
    inputs = [x[:1, :, : x.shape[2] // 2, : x.shape[3] // 2] if halved else x[:1] for x in batch]
    names = ["input_ids", "attention_mask"] if len(inputs) == 2 else ["input"]
    export_module(module, {name: x.contiguous() for name, x in zip(names, inputs, strict=True)}, folder)


def export_minilm(folder: Path) -> None:
    """As published, with its dynamic shapes, on one sentence of 128 tokens."""
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")
    torch.manual_seed(0)
    tokens, mask = (x.numpy() for x in workloads.sentences(1, 128))
    np.savez(folder / "inputs.npz", input_ids=tokens, attention_mask=mask, token_type_ids=np.zeros_like(tokens))


def export_whisper_encoder(folder: Path) -> None:
    from transformers import WhisperModel

    torch.manual_seed(0)
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    export_module(encoder, {"input": torch.randn(1, 80, 3000)}, folder)


def export_ten_nodes(folder: Path) -> None:
    """So little work that its time is the cost of a call from Python."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 19]>
        ten_nodes (float[1, 16] input) => (float[1, 16] output) {
            a1 = MatMul(input, w1)  a2 = Add(a1, b1)  a3 = Relu(a2)
            a4 = MatMul(a3, w2)     a5 = Add(a4, b2)  a6 = Tanh(a5)
            a7 = Add(a6, input)     a8 = MatMul(a7, w3)  a9 = Add(a8, b3)
            output = Softmax(a9)
        }""")
    random = np.random.default_rng(0)
    for layer in "123":
        for name, shape in (("w", (16, 16)), ("b", (16,))):
            values = random.standard_normal(shape, np.float32) / 4
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name + layer))
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "inputs.npz", input=random.standard_normal((1, 16), np.float32))


EXPORTERS: dict[str, Callable[[Path], None]] = {
    "resnet50": partial(export_shared, "resnet50_b1"),
    "fcos": partial(export_shared, "fcos_b1", halved=True),
    "bit50": partial(export_shared, "bit50_b8", halved=True),
    "style": partial(export_shared, "style_b1", halved=True),
    "vae_decoder": partial(export_shared, "vae_decoder_b1", halved=True),
    "efficientnet_b0": partial(export_shared, "efficientnet_b0_b32"),
    "convnext_tiny": partial(export_shared, "convnext_tiny_b32"),
    "vit_base": partial(export_shared, "vit_base_b1"),
    "bert_base": partial(export_shared, "bert_base_b1"),
    "minilm": export_minilm,
    "whisper_tiny_encoder": export_whisper_encoder,
    "ten_nodes": export_ten_nodes,
}

if __name__ == "__main__":
    for chosen in sys.argv[2:] or EXPORTERS:
        target = Path(sys.argv[1]) / chosen
        target.mkdir(parents=True, exist_ok=True)
        EXPORTERS[chosen](target)
