"""Times greedy decoding on the CPU in fp32 beside onnxruntime, for docs/decoders.md.

It needs torch, transformers and onnxscript, and downloads distilgpt2 and whisper-tiny.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import transformers
from gpu.report import markdown

import camshaft

sys.path.append(str(Path(__file__).parents[1] / "examples/generate"))
import generate
import transcribe

TOKENS, TURNS = 200, 5
Step = Callable[[list[int]], Any]
Arrays = dict[str, Any]

GROUPED_LAYER = """
    n@ = SimplifiedLayerNormalization(h@, gains)  qkv@ = MatMul(n@, qkv_w@)
    a@, "present.@k", "present.@v" = com.microsoft.GroupQueryAttention<num_heads=9, kv_num_heads=3, do_rotary=1>(
        qkv@, , , "past.@k", "past.@v", last, total, cosines, sines)
    o@ = MatMul(a@, out_w@)  m@ = Add(h@, o@)  r@ = SimplifiedLayerNormalization(m@, gains)
    g@ = MatMul(r@, gate_w@)  s@ = Sigmoid(g@)  t@ = Mul(g@, s@)  u@ = MatMul(r@, up_w@)  w@ = Mul(t@, u@)
    d@ = MatMul(w@, down_w@)  NEXT = Add(m@, d@)"""


def grouped_decoder(path: Path, layers: int = 12, width: int = 576, words: int = 8000) -> None:
    """With random weights, and layers of SmolLM2-135M's sizes, spelled as onnxruntime's model builder spells them."""

    def caches(kind: str) -> str:
        return ", ".join(f'float[1, 3, {kind}, 64] "{kind}.{i}{part}"' for i in range(layers) for part in "kv")

    body = "".join(GROUPED_LAYER.replace("@", str(i)).replace("NEXT", f"h{i + 1}") for i in range(layers))
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (int64[1, new] tokens, {caches("past")}) => (float[1, {words}] scores, {caches("present")})
        <int32 one = {{1}}, int64 minus_one = {{-1}}> {{
            before = Shape<start=2, end=3>("past.0k")  added = Shape<start=1>(tokens)  length = Add(before, added)
            narrow = Cast<to=6>(length)  total = Squeeze(narrow)  last = Sub(narrow, one)
            h0 = Gather(embedding, tokens)  {body}
            final = Gather<axis=1>(h{layers}, minus_one)  scores = MatMul(final, head)
        }}"""
    )
    shapes = {"embedding": (words, width), "head": (width, words)}
    for i in range(layers):
        shapes |= {f"qkv_w{i}": (width, 960), f"out_w{i}": (width, width), f"down_w{i}": (1536, width)}
        shapes |= {f"gate_w{i}": (width, 1536), f"up_w{i}": (width, 1536)}
    random = np.random.default_rng(0)
    angles = np.outer(np.arange(2048), 1e4 ** -np.linspace(0, 1, 32))
    weights = {name: random.standard_normal(shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    for name, weight in (
        weights | {"gains": np.ones(width), "cosines": np.cos(angles), "sines": np.sin(angles)}
    ).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype(np.float32), name))
    onnx.save(model, path)


def session_of(model: Path | bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def peer_steps(session: onnxruntime.InferenceSession, held: Arrays) -> Step:
    """Each step's caches are the next one's inputs."""
    past = [each for each in session.get_inputs() if each.name.startswith("past")]
    cache = {
        each.name: np.zeros([size if isinstance(size, int) else 0 for size in each.shape], np.float32) for each in past
    }

    def step(tokens: list[int]) -> Any:
        scores, *present = session.run(None, {"tokens": np.array([tokens]), **cache, **held})
        cache.update(zip(cache, present, strict=True))
        return scores

    return step


def own_steps(engine: camshaft.Engine, held: Arrays) -> Step:
    sequence = engine.start(held)
    return lambda tokens: sequence.run({"tokens": np.array([tokens])})["scores"]


def decode(step: Step, prompt: list[int]) -> tuple[list[int], float]:
    """The tokens, and the milliseconds for each after the first."""
    tokens = [int(step(prompt).argmax())]
    began = time.perf_counter()
    while len(tokens) < TOKENS:
        tokens.append(int(step(tokens[-1:]).argmax()))
    return tokens, (time.perf_counter() - began) * 1e3 / (TOKENS - 1)


def contest(name: str, path: Path, prompt: list[int], held: Arrays, threads: int) -> list[str]:
    session = session_of(path, threads)
    pairs = {each.name: each.name.replace("past", "present") for each in session.get_inputs() if "past" in each.name}
    engine = camshaft.build(path, device="cpu", threads=threads, state=pairs | dict.fromkeys(held))
    own, peer = [], []
    for _ in range(TURNS):
        own.append(decode(own_steps(engine, held), prompt))
        peer.append(decode(peer_steps(session, held), prompt))
        time.sleep(0.2)  # onnxruntime's threads spin for a while.
    own_ms, peer_ms = (statistics.median(ms for _, ms in turns) for turns in (own, peer))
    return [
        name,
        f"{own_ms:.2f}",
        f"{peer_ms:.2f}",
        f"{peer_ms / own_ms:.2f}",
        "yes" if own[0][0] == peer[0][0] else "no",
    ]


def attention_ms(is_causal: int, threads: int) -> float:
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 23]>
        g (float[1, 8, n, 64] q, float[1, 8, n, 64] k, float[1, 8, n, 64] v) => (float[1, 8, n, 64] y) {{
            y = Attention<is_causal={is_causal}>(q, k, v)
        }}"""
    )
    engine = camshaft.build(model, device="cpu", threads=threads)
    inputs = list(np.random.default_rng(0).standard_normal((3, 1, 8, 4096, 64), np.float32))
    times = []
    for _ in range(9):
        began = time.perf_counter()
        engine.run(inputs)
        times.append((time.perf_counter() - began) * 1e3)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="where to keep the exported models for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "grouped.onnx").exists():
            generate.export("distilbert/distilgpt2", folder / "distilgpt2.onnx")
            transcribe.export(
                transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny").eval(), folder
            )
            grouped_decoder(folder / "grouped.onnx")
        noise = np.random.default_rng(0).standard_normal((1, 80, 3000), np.float32)
        audio = camshaft.build(folder / "encoder.onnx", device="cpu").run([noise])
        rows = [
            contest("distilgpt2", folder / "distilgpt2.onnx", [464, 3113, 44764], {}, options.threads),
            contest(
                "whisper-tiny's decoder", folder / "decoder.onnx", [50258, 50259, 50359, 50363], audio, options.threads
            ),
            contest("GroupQueryAttention decoder", folder / "grouped.onnx", [1, 2, 3], {}, options.threads),
        ]
    print(markdown(["Model", "Camshaft, ms", "onnxruntime, ms", "Speed-up", "Same tokens"], rows))
    causal, unmasked = (attention_ms(is_causal, options.threads) for is_causal in (1, 0))
    print(f"\nAttention at 4,096: causal {causal:.0f} ms, unmasked {unmasked:.0f} ms: {causal / unmasked:.2f}")


if __name__ == "__main__":
    main()
