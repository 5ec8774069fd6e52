"""Times a Llama-style decoder whose cache grows at every token, so that no shape repeats. Needs only onnx."""

import argparse
import statistics
import time
from typing import Any

import numpy as np
import onnx
import onnx.parser

import camshaft

HEAD, WORDS, POSITIONS = 64, 1000, 4096

START = """
    hidden0 = Gather(embedding, token)
    first = Shape<start=2, end=3>(past_k0)  last = Add(first, one)
    cos = Slice(cosines, first, last)  sin = Slice(sines, first, last)"""
NORM = "{0}_2 = Mul({1}, {1})  {0}_m = ReduceMean({0}_2, minus_one)  {0}_r = Sqrt({0}_m)  {0} = Div({1}, {0}_r)"
HEADS = "{0}_p = MatMul(normed@, w_{0})  {0}_s = Reshape({0}_p, heads)  {0} = Transpose<perm=[0, 2, 1, 3]>({0}_s)"
ROTATE = """{0}_a, {0}_b = Split<axis=3, num_outputs=2>({0})  {0}_n = Neg({0}_b)  {0}_t = Concat<axis=3>({0}_n, {0}_a)
    {0}_c = Mul({0}, cos)  {0}_d = Mul({0}_t, sin)  {0}_turned = Add({0}_c, {0}_d)"""
LAYER = f"""
    {NORM.format("normed@", "hidden@")}
    {HEADS.format("q@")}  {HEADS.format("k@")}  {HEADS.format("v@")}  {ROTATE.format("q@")}  {ROTATE.format("k@")}
    keys@ = Concat<axis=2>(past_k@, k@_turned)  values@ = Concat<axis=2>(past_v@, v@)
    columns@ = Transpose<perm=[0, 1, 3, 2]>(keys@)  raw@ = MatMul(q@_turned, columns@)  scores@ = Mul(raw@, scale)
    shares@ = Softmax(scores@)  mixed@ = MatMul(shares@, values@)
    rows@ = Transpose<perm=[0, 2, 1, 3]>(mixed@)  merged@ = Reshape(rows@, flat)
    attended@ = MatMul(merged@, w_out@)  middle@ = Add(hidden@, attended@)
    {NORM.format("again@", "middle@")}
    gate@ = MatMul(again@, w_gate@)  open@ = Sigmoid(gate@)  silu@ = Mul(gate@, open@)  up@ = MatMul(again@, w_up@)
    wide@ = Mul(silu@, up@)  down@ = MatMul(wide@, w_down@)  NEXT = Add(middle@, down@)"""


def decoder(layers: int, width: int) -> onnx.ModelProto:
    def caches(names: tuple[str, str], length: str) -> str:
        return ", ".join(f"float[1, {width // HEAD}, {length}, {HEAD}] {n}{i}" for i in range(layers) for n in names)

    body = "".join(LAYER.replace("@", str(i)).replace("NEXT", f"hidden{i + 1}") for i in range(layers))
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21]>
        g (int64[1, 1] token, {caches(("past_k", "past_v"), "past")})
        => (float[1, 1, {WORDS}] logits, {caches(("keys", "values"), "total")})
        <int64[1] one = {{1}}, int64[1] minus_one = {{-1}}, int64[4] heads = {{1, 1, -1, {HEAD}}},
         int64[3] flat = {{1, 1, -1}}, float scale = {{{HEAD**-0.5}}}>
        {{ {START} {body}  logits = MatMul(hidden{layers}, w_logits) }}"""
    )
    shapes = {"embedding": (WORDS, width), "w_logits": (width, WORDS)}
    shapes |= dict.fromkeys(("cosines", "sines"), (POSITIONS, HEAD))
    for i in range(layers):
        shapes |= {f"w_{name}{i}": (width, width) for name in ("q", "k", "v", "out")}
        shapes |= {f"w_gate{i}": (width, 3 * width), f"w_up{i}": (width, 3 * width), f"w_down{i}": (3 * width, width)}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        weight = random.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def timed_run(engine: camshaft.Engine, inputs: list[Any]) -> tuple[float, list[Any]]:
    began = time.perf_counter()
    outputs = engine.run(inputs)
    engine.synchronize()
    return (time.perf_counter() - began) * 1e3, list(outputs.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="a GPU needs CuPy, and runs fp16")
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--start", type=int, default=32, help="the cache's first length")
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    is_cpu = options.device == "cpu"
    arrays = np if is_cpu else __import__("cupy")
    engine = camshaft.build(
        decoder(options.layers, options.width),
        device=options.device,
        precision="fp32" if is_cpu else "fp16",
        threads=options.threads,
    )
    token = arrays.ones((1, 1), np.int64)
    cache = [arrays.ones((1, options.width // HEAD, options.start, HEAD), np.float32)] * (2 * options.layers)
    new, repeated = [], []
    for _ in range(options.tokens):
        milliseconds, outputs = timed_run(engine, [token, *cache])
        new.append(milliseconds)
        repeated.append([timed_run(engine, [token, *cache])[0] for _ in range(3)][-1])
        cache = outputs[1:]
    new_ms, repeated_ms = statistics.median(new), statistics.median(repeated)
    print(f"a token: {new_ms:.3f} ms at a new length, {repeated_ms:.3f} repeated: {new_ms / repeated_ms:.2f} times")


if __name__ == "__main__":
    main()
