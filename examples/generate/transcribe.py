"""Transcribes up to 30 seconds of speech with Whisper. Needs torch, transformers, onnxscript and librosa.

python transcribe.py speech.wav
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

import camshaft


def flattened(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [x.contiguous() for layer in cache.layers for x in (layer.keys, layer.values)]


def cache_of(tensors: list[torch.Tensor]) -> transformers.DynamicCache:
    return transformers.DynamicCache(zip(tensors[::2], tensors[1::2], strict=True))


class Encoder(torch.nn.Module):
    """Gives the keys and values that the decoder's cross-attention reads at every step."""

    def __init__(self, model: transformers.WhisperForConditionalGeneration) -> None:
        super().__init__()
        self.model = model.model

    def forward(self, features: torch.Tensor) -> list[torch.Tensor]:
        audio = self.model.encoder(features).last_hidden_state
        layers = [layer.encoder_attn for layer in self.model.decoder.layers]
        return [f(audio).unflatten(-1, (x.num_heads, -1)).transpose(1, 2) for x in layers for f in (x.k_proj, x.v_proj)]


class Step(torch.nn.Module):
    def __init__(self, model: transformers.WhisperForConditionalGeneration) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor], audio: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = transformers.EncoderDecoderCache(cache_of(past), cache_of(audio))
        unread = torch.zeros(1, 1, self.model.config.d_model)  # The cache stands in for the encoder's output.
        hidden = self.model.model.decoder(tokens, encoder_hidden_states=unread, past_key_values=cache).last_hidden_state
        return [self.model.proj_out(hidden[:, -1]), *flattened(cache.self_attention_cache)]


@torch.no_grad()
def export(model: transformers.WhisperForConditionalGeneration, folder: Path) -> None:
    features = torch.zeros(1, model.config.num_mel_bins, 3000)
    audio = [x.contiguous() for x in Encoder(model)(features)]
    past, present, held = ([f"{kind}.{i}" for i in range(len(audio))] for kind in ("past", "present", "audio"))
    torch.onnx.export(Encoder(model).eval(), (features,), folder / "encoder.onnx", output_names=held, verbose=False)
    torch.onnx.export(
        Step(model).eval(),
        (torch.ones(1, 2, dtype=torch.int64), [x[:, :, :3].clone() for x in audio], audio),
        folder / "decoder.onnx",
        input_names=["tokens", *past, *held],
        output_names=["scores", *present],
        dynamic_shapes=({1: "new"}, [{2: "past"} for _ in past], [{} for _ in held]),
        verbose=False,
    )


def build(folder: Path, precision: str) -> tuple[camshaft.Engine, camshaft.Engine]:
    encoder = camshaft.build(folder / "encoder.onnx", precision=precision)
    state = {f"past.{i}": f"present.{i}" for i in range(len(encoder.outputs))}
    held = dict.fromkeys(output.name for output in encoder.outputs)
    return encoder, camshaft.build(folder / "decoder.onnx", precision=precision, state=state | held)


def decode(sequence: camshaft.Sequence, tokens: list[int], end: int, most: int) -> Iterator[int]:
    for _ in range(most):
        tokens = [int(sequence.run({"tokens": np.array([tokens])})["scores"].argmax())]
        if tokens == [end]:
            return
        yield tokens[0]


def main() -> None:
    import librosa

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="en")
    parser.add_argument("--precision", default="fp32")
    options = parser.parse_args()
    model = transformers.WhisperForConditionalGeneration.from_pretrained(options.model, dtype=torch.float32).eval()
    with tempfile.TemporaryDirectory() as folder:
        export(model, Path(folder))
        encoder, decoder = build(Path(folder), options.precision)

    processor = transformers.WhisperProcessor.from_pretrained(options.model)
    samples, rate = librosa.load(options.recording, sr=16000)
    features = processor(samples, sampling_rate=rate, return_tensors="np").input_features
    words = processor.tokenizer
    prompt = [f"<|{word}|>" for word in ("startoftranscript", options.language, "transcribe", "notimestamps")]
    sequence = decoder.start(encoder.run([features]))
    most = model.config.max_target_positions - len(prompt)
    print(words.decode(list(decode(sequence, words.convert_tokens_to_ids(prompt), words.eos_token_id, most))).strip())


if __name__ == "__main__":
    main()
