"""Measures `camshaft serve` with MiniLM on loopback, checks every answer, and prints the table of docs/serving.md.

    python bench/serving.py

It needs camshaft[serve], tritonclient[http] and huggingface_hub. It downloads the model, then starts itself again in a
network namespace that has only loopback. The clients share the machine with the server.
"""

import argparse
import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import numpy as np
import tritonclient.http as triton

import camshaft

LOOPBACK_ONLY = Path(__file__).parent.parent / "scripts/loopback_only.py"
OUTPUT = "last_hidden_state"
JSON_LENGTH = "Inference-Header-Content-Length"
CLIENTS = 32
TOKENS = 8
SENTENCES = 128
THREADS = max(1, len(os.sched_getaffinity(0)) - 1)  # One processor is left for the clients and Ray's proxy.
TOLERANCE = {"cpu": 1e-4, "cuda": 1e-3}
TIMEOUT_SECONDS = 60


@dataclass
class Case:
    inputs: dict[str, np.ndarray]
    expected: np.ndarray
    body: bytes
    json_length: int


@dataclass
class Measurement:
    latencies: list[float] = field(default_factory=list)
    seconds: float = 0
    wrong: int = 0
    lost: int = 0

    def print_row(self, label: str, clients: int) -> None:
        count = len(self.latencies)
        p50, p99 = np.percentile(self.latencies, [50, 99]) * 1000
        cells = [label, clients, f"{count:,}", f"{count / self.seconds:.0f}", f"{p50:.1f}", f"{p99:.1f}"]
        print("| " + " | ".join(map(str, [*cells, self.wrong, self.lost])) + " |", flush=True)


def make_cases(engine: camshaft.Engine) -> list[Case]:
    cases = []
    for ids in np.random.default_rng(0).integers(1000, 30000, (SENTENCES, 1, TOKENS)):
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        tensors = [triton.InferInput(name, x.shape, "INT64").set_data_from_numpy(x) for name, x in inputs.items()]
        body, json_length = triton.InferenceServerClient.generate_request_body(tensors)
        cases.append(Case(inputs, engine.run(inputs)[OUTPUT], body, json_length))
    return cases


def measure_direct(engine: camshaft.Engine, cases: list[Case]) -> Measurement:
    result = Measurement()
    for case in cases:
        start = time.perf_counter()
        output = engine.run(case.inputs)[OUTPUT]
        result.latencies.append(time.perf_counter() - start)
        result.wrong += not np.array_equal(output, case.expected)
    result.seconds = sum(result.latencies)
    return result


async def measure_served(url: str, cases: list[Case], clients: int, requests: int, tolerance: float) -> Measurement:
    """Each client sends its next request as soon as it has an answer."""
    result = Measurement()
    numbers = iter(range(requests))

    async def client(session: aiohttp.ClientSession) -> None:
        for number in numbers:
            case = cases[number % len(cases)]
            start = time.perf_counter()
            try:
                async with session.post(url, data=case.body, headers={JSON_LENGTH: str(case.json_length)}) as response:
                    body = await response.read()
            except (aiohttp.ClientError, asyncio.TimeoutError):
                result.lost += 1
                continue
            result.latencies.append(time.perf_counter() - start)
            parsed = triton.InferResult.from_response_body(body, header_length=int(response.headers[JSON_LENGTH]))
            result.wrong += not np.abs(parsed.as_numpy(OUTPUT) - case.expected).max() <= tolerance

    async with aiohttp.ClientSession(raise_for_status=True, timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session:
        start = time.perf_counter()
        await asyncio.gather(*(client(session) for _ in range(clients)))
        result.seconds = time.perf_counter() - start
    return result


@contextlib.contextmanager
def server(engine_file: Path, *options: str) -> Iterator[str]:
    """Gives the URL for inference."""
    command = [sys.executable, "-m", "camshaft", "serve", str(engine_file), "--threads", str(THREADS), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            if not line.startswith("serving "):
                sys.exit("the server did not start")
            yield line.split()[1] + "/infer"
        finally:
            process.terminate()


def run(model: str, requests: int, folder: Path) -> bool:
    shapes = [
        dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], (rows, TOKENS)) for rows in (1, CLIENTS // 2)
    ]
    engine = camshaft.build(model, shapes=shapes, threads=THREADS, tuning_limit_seconds=5)
    engine.save(folder / "minilm.engine")
    cases = make_cases(engine)
    tolerance = TOLERANCE[engine.device.partition(":")[0]]
    print(f"MiniLM, {TOKENS} tokens a request, fp32 on {engine.device}, engine threads: {THREADS}\n")
    print("| | Clients | Answers | Answers/s | p50, ms | p99, ms | Wrong | Lost |")
    print("| --- |" + " ---: |" * 7)
    results = [measure_direct(engine, cases)]
    results[0].print_row("`engine.run`", 1)
    loads = {"off": [(1, requests // 40), (CLIENTS, requests // 8)], "auto": [(CLIENTS, requests)]}
    for batching, phases in loads.items():
        with server(folder / "minilm.engine", "--batching", batching) as url:
            asyncio.run(measure_served(url, cases, CLIENTS, 2 * CLIENTS, tolerance))  # Warms it up.
            for clients, count in phases:
                results.append(asyncio.run(measure_served(url, cases, clients, count, tolerance)))
                results[-1].print_row("Served, batched" if batching == "auto" else "Served, not batched", clients)
    overhead = np.median(results[1].latencies) - np.median(results[0].latencies)
    print(f"\nThe server adds {overhead * 1000:.1f} ms to the median of a direct `engine.run`.")
    return not any(result.wrong or result.lost for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", help="MiniLM's ONNX file, if it is not to be downloaded")
    parser.add_argument("--requests", type=int, default=10_000, help="for the batched row; the others take fewer")
    options = parser.parse_args()
    if options.model is None:
        from huggingface_hub import hf_hub_download

        options.model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        again = [sys.executable, __file__, "--model", options.model, "--requests", str(options.requests)]
        os.execv(sys.executable, [sys.executable, str(LOOPBACK_ONLY), *again])
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if run(options.model, options.requests, Path(folder)) else "some answers were wrong or lost")


if __name__ == "__main__":
    main()
