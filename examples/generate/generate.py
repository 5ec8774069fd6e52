"""Continues a text with a language model from Hugging Face. Needs torch, transformers and onnxscript.

python generate.py "The engine roared, and"
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

import camshaft


class Step(torch.nn.Module):
    """The model with its cache as plain tensors, and the last position's scores alone."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        scores = self.model(tokens, past_key_values=cache, logits_to_keep=1).logits[:, -1]
        return scores, *(x for layer in cache.layers for x in (layer.keys, layer.values))


@torch.no_grad()
def export(name: str, path: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    tokens = torch.ones(1, 3, dtype=torch.int64)
    past = [x.contiguous() for layer in model(tokens).past_key_values.layers for x in (layer.keys, layer.values)]
    torch.onnx.export(
        Step(model).eval(),
        (tokens[:, :2], past),
        path,
        input_names=["tokens", *(f"past.{i}" for i in range(len(past)))],
        output_names=["scores", *(f"present.{i}" for i in range(len(past)))],
        dynamic_shapes=({1: "new"}, [{2: "past"} for _ in past]),
        verbose=False,
    )


def generate(engine: camshaft.Engine, tokens: list[int], count: int) -> Iterator[int]:
    sequence = engine.start()
    for _ in range(count):
        tokens = [int(sequence.run({"tokens": np.array([tokens])})["scores"].argmax())]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--precision", default="fp32")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export(options.model, path := Path(folder, "model.onnx"))
        engine = camshaft.build(path, precision=options.precision, state="auto")
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    print(options.prompt + tokenizer.decode(list(generate(engine, tokenizer.encode(options.prompt), options.tokens))))


if __name__ == "__main__":
    main()
