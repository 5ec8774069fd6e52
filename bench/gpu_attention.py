"""Times fp16 attention beside PyTorch's cuDNN and flash back ends, over a grid of sizes, for docs/decoders.md."""

import argparse
import itertools
import multiprocessing
import statistics
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import onnx
import torch
from gpu.report import markdown
from gpu.timing import Step, as_graph, event_times_ms, relative_l2
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import camshaft

HEADS = 16
KEYS = (128, 512, 2048, 16384)
HEAD_SIZES = (64, 72, 128, 256)
FORMS = ("unmasked", "causal", "one query")


class Size(NamedTuple):
    form: str
    head: int
    keys: int

    def shapes(self) -> list[tuple[int, int, int]]:
        """The batch holds 16,384 keys."""
        queries = 1 if self.form == "one query" else self.keys
        return [(max(KEYS) // self.keys, length, HEADS * self.head) for length in (queries, self.keys, self.keys)]


def build(size: Size) -> bytes:
    inputs = ", ".join(f"float16{list(shape)} {name}" for name, shape in zip("qkv", size.shapes(), strict=True))
    attributes = f"q_num_heads={HEADS}, kv_num_heads={HEADS}, is_causal={int(size.form == 'causal')}"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> attention ({inputs}) => (float16{list(size.shapes()[0])} y)'
        f"{{ y = Attention<{attributes}>(q, k, v) }}"
    )
    return camshaft.build(model, device="cuda", precision="fp16", tuning_limit_seconds=600).to_bytes()


def with_pytorch(size: Size, inputs: list[Tensor], backend: SDPBackend) -> Tensor:
    q, k, v = (x.unflatten(2, (HEADS, -1)).transpose(1, 2) for x in inputs)
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=size.form == "causal").transpose(1, 2)


def measure(size: Size, built: bytes) -> tuple[float, float]:
    """Microseconds for Camshaft and for the better peer. Each is replayed in a graph, several times over if short."""
    inputs = [torch.randn(shape, device="cuda", dtype=torch.float16) for shape in size.shapes()]
    engine = camshaft.load(built, device="cuda")
    exact = with_pytorch(size, inputs, SDPBackend.FLASH_ATTENTION).flatten(2).float()
    if not relative_l2(engine.run(inputs)["y"], exact) < 2e-3:
        raise SystemExit(f"the result is wrong at {size}")
    steps: list[Step] = [
        lambda: engine.run(inputs),
        lambda: with_pytorch(size, inputs, SDPBackend.CUDNN_ATTENTION),
        lambda: with_pytorch(size, inputs, SDPBackend.FLASH_ATTENTION),
    ]
    repeats = 1 if size.keys == max(KEYS) and size.form != "one query" else 4
    graphs = [as_graph(lambda step=step: [step() for _ in range(repeats)]) for step in steps]  # type: ignore[misc]
    times: list[list[float]] = [[] for _ in graphs]
    for number in (0, 1, 2, 1, 0):
        times[number] += event_times_ms(graphs[number], 8)
    own, *peers = (statistics.median(each) * 1e3 / repeats for each in times)
    return own, min(peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=KEYS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    sizes = [Size(*entry) for entry in itertools.product(FORMS, HEAD_SIZES, options.keys)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as builders:
        engines = list(builders.map(build, sizes))
    times = {size: measure(size, built) for size, built in zip(sizes, engines, strict=True)}
    rows = [
        [form, str(head), *("{:.0f} / {:.0f}".format(*times[Size(form, head, keys)]) for keys in options.keys)]
        for form, head in itertools.product(FORMS, HEAD_SIZES)
    ]
    print(markdown(["Form", "Head", *(f"{keys:,} keys" for keys in options.keys)], rows))
    ratios = [own / peer for own, peer in times.values()]
    mean = statistics.geometric_mean(ratios)
    print(f"{torch.cuda.get_device_name()}: time over the peer's is {mean:.2f}, at most {max(ratios):.2f}")


if __name__ == "__main__":
    main()
