"""Builds an fp16 engine for a model that overflows in plain fp16, and checks it against fp32.

    pip install torch transformers onnx
    python scripts/check_fp16_overflow.py [--device cuda]

The model is google-t5/t5-small's encoder, with its feed-forward output weights doubled until PyTorch overflows in fp16.
"""

import argparse
import copy
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import AutoTokenizer, T5EncoderModel

import camshaft

MODEL = "google-t5/t5-small"
MAX_ERROR = 1e-2
NAMES = ["input_ids", "attention_mask"]
SAMPLES = ["translate English to German: The house is wonderful and the garden is large.", "summarize: It rained."]
UNSEEN = ["cola sentence: The committee has approved three new proposals.", "question: Who wrote it?", "Hello"]


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.t5 = T5EncoderModel.from_pretrained(MODEL)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.t5(input_ids=input_ids, attention_mask=attention_mask)[0]

    def output_layers(self) -> list[torch.nn.Linear]:
        return [block.layer[1].DenseReluDense.wo for block in self.t5.encoder.block]


def overflows_in_half(encoder: Encoder, inputs: list[Tensor]) -> bool:
    """The layers are watched, because transformers clamps the infinities away before the output."""
    half = copy.deepcopy(encoder).half()
    finite = []
    for layer in half.output_layers():
        layer.register_forward_hook(lambda _layer, _inputs, output: finite.append(bool(output.isfinite().all())))
    half(*inputs)
    return not all(finite)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    samples, unseen = (
        [tokenizer(texts, padding=True, return_tensors="pt")[name] for name in NAMES] for texts in (SAMPLES, UNSEEN)
    )

    encoder, scale = Encoder().eval(), 1
    while not overflows_in_half(encoder, samples):
        scale *= 2
        for layer in encoder.output_layers():
            layer.weight *= 2

    def feeds(inputs: list[Tensor]) -> dict[str, np.ndarray]:
        return {name: x.numpy() for name, x in zip(NAMES, inputs, strict=True)}

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "encoder.onnx")
        axes = {name: {0: "batch", 1: "length"} for name in NAMES}
        torch.onnx.export(encoder, tuple(samples), path, input_names=NAMES, dynamic_axes=axes, dynamo=False)
        engine = camshaft.build(
            path, device=device, precision="fp16", sample_inputs=feeds(samples), max_error=MAX_ERROR
        )

    errors = []
    for inputs in (samples, unseen):
        (got,), want = engine.run(feeds(inputs)).values(), encoder(*inputs).numpy()
        errors.append(np.linalg.norm(got - want) / np.linalg.norm(want))
    products = {name for step in engine.steps() for name, operator in step.nodes if operator == "MatMul"}
    kept = products & engine.kept_in_fp32.keys()
    print(f"scaled by {scale}: error {errors[0]:.1e} on the samples and {errors[1]:.1e} on other sentences")
    print(f"{len(kept)} of {len(products)} MatMul nodes kept in fp32")
    return 0 if all(error < MAX_ERROR for error in errors) and 2 * len(kept) < len(products) else 1


if __name__ == "__main__":
    sys.exit(main())
