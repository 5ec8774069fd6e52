"""Times token-by-token generation on the GPU beside torch.compile, for docs/decoders.md."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from gpu.report import markdown
from torch import Tensor, nn
from torch.nn import functional as F
from wide_workloads import Decoder, DecoderLayer

import camshaft

PAST, TOKENS, CAPACITY = 1900, 200, 2112
NextToken = Callable[[int], int]


def export(decoder: Decoder, past: list[Tensor], path: Path) -> list[str]:
    """Gives the names of the caches."""
    names = [f"{layer}.{kind}" for layer in range(len(decoder.layers)) for kind in ("key", "value")]
    length = torch.export.Dim("past", max=8000)
    torch.onnx.export(
        decoder,
        (torch.zeros(1, 1, dtype=torch.int64), *past),
        path,
        input_names=["tokens", *(f"past.{name}" for name in names)],
        output_names=["scores", *(f"present.{name}" for name in names)],
        dynamic_shapes=({}, tuple({2: length} for _ in names)),
        verbose=False,
        optimize=False,  # Its optimizer transposes the weights, which then take minutes to write.
    )
    return [f"past.{name}" for name in names]


class StaticDecoder(nn.Module):
    """The same layers over a cache of fixed capacity, which is what lets PyTorch replay one CUDA graph."""

    def __init__(self, decoder: Decoder, past: list[Tensor]) -> None:
        super().__init__()
        self.decoder = decoder
        self.caches = [F.pad(x, (0, 0, 0, CAPACITY - PAST)).half().cuda() for x in past]

    def attend(self, number: int, layer: DecoderLayer, x: Tensor, position: Tensor) -> Tensor:
        cos, sin = self.decoder.cos[position], self.decoder.sin[position]
        q, k, v = (f(x).unflatten(-1, (-1, 64)).transpose(1, 2) for f in (layer.q, layer.k, layer.v))
        q, k = (t * cos + torch.cat([-t[..., 32:], t[..., :32]], -1) * sin for t in (q, k))
        keys, values = self.caches[2 * number : 2 * number + 2]
        keys[:, :, position], values[:, :, position] = k, v
        seen = torch.arange(CAPACITY, device=x.device)[None] <= position
        mixed = F.scaled_dot_product_attention(q.view(1, 8, -1, 64), keys, values, seen)
        return layer.out(mixed.reshape(1, 1, -1))

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        x = self.decoder.embed(token)
        for number, layer in enumerate(self.decoder.layers):
            x = x + self.attend(number, layer, layer.norm(x), position)
            normed = layer.norm2(x)
            x = x + layer.down(F.silu(layer.gate(normed)) * layer.up(normed))
        return self.decoder.scores(self.decoder.norm(x[:, -1])).argmax()


def with_pytorch(decoder: Decoder, past: list[Tensor]) -> NextToken:
    step = torch.compile(StaticDecoder(decoder.half().cuda(), past), dynamic=False, mode="max-autotune-no-cudagraphs")
    token, position = torch.zeros(1, 1, dtype=torch.int64).cuda(), torch.tensor([PAST]).cuda()
    for _ in range(3):
        step(token, position)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        chosen = step(token, position)
        position += 1

    def next_token(last: int, owner: object = step) -> int:  # `owner` keeps the captured tensors alive.
        token.fill_(last)
        graph.replay()
        return int(chosen)

    return next_token


def with_camshaft(decoder: Decoder, past: list[Tensor]) -> NextToken:
    with tempfile.TemporaryDirectory() as folder:
        names = export(decoder, past, Path(folder, "model.onnx"))
        engine = camshaft.build(Path(folder, "model.onnx"), device="cuda", precision="fp16", state="auto")
    sequence = engine.start({name: x.numpy() for name, x in zip(names, past, strict=True)})
    return lambda last: int(sequence.run({"tokens": np.array([[last]])})["scores"].argmax())


def generate(next_token: NextToken) -> tuple[list[int], list[float]]:
    """The tokens, and the milliseconds that each took."""
    tokens, times = [1], []
    for _ in range(TOKENS):
        began = time.perf_counter()
        tokens.append(next_token(tokens[-1]))
        times.append((time.perf_counter() - began) * 1e3)
    return tokens, times


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--width", type=int, default=2048, help="4096, with 28 layers, gives 7 billion parameters")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--export-fp16", action="store_true", help="halves the time and memory that a large one takes")
    options = parser.parse_args()
    torch.manual_seed(0)
    dtype = torch.float16 if options.export_fp16 else torch.float32
    with torch.device("cuda"):
        decoder = Decoder(options.layers, options.width).eval()
    decoder = decoder.to(dtype).cpu()
    torch.cuda.empty_cache()
    past = [torch.randn(1, 8, PAST, 64, dtype=dtype) for _ in range(2 * options.layers)]
    weights = sum(2 * x.numel() for x in decoder.parameters()) - 2 * decoder.embed.weight.numel()
    runtimes = {"Camshaft": with_camshaft} | ({} if options.no_peer else {"torch.compile": with_pytorch})
    rows = []
    for name, prepare in runtimes.items():
        tokens, times = generate(prepare(decoder, past))
        mean = statistics.mean(times)
        rows.append(
            [name, f"{mean:.3f}", f"{statistics.median(times):.3f}", f"{weights / mean / 1e9:.2f}", f"{tokens[1:5]}"]
        )
    print(markdown(["Runtime", "Mean, ms", "Median, ms", "Weights, TB/s", "First tokens"], rows))
    print(torch.cuda.get_device_name())


if __name__ == "__main__":
    main()
