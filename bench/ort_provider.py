"""Times a model through onnxruntime, as a script written for TensorRT runs it, and through Camshaft's own API.

    python bench/ort_provider.py model.onnx inputs.npz

Both sides use fp16, take NumPy arrays and give NumPy arrays, so both times include the copies.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read when onnxruntime is imported.

import numpy as np
import onnxruntime

import camshaft
from camshaft.compat.onnxruntime import install


def median_times_ms(steps: dict[str, Callable[[], object]], runs: int) -> dict[str, float]:
    """The steps take two turns each, so that none has the cooler card. Each turn starts with untimed runs."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for name in [*steps, *reversed(steps)]:
        for index in range(-(runs // 4), runs):
            start = time.perf_counter()
            steps[name]()
            if index >= 0:
                times[name].append((time.perf_counter() - start) * 1e3)
    return {name: statistics.median(values) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("inputs", help="an .npz file with an array for each input")
    parser.add_argument("--runs", type=int, default=100, help="timed runs in each turn")
    arguments = parser.parse_args()
    inputs = dict(np.load(arguments.inputs))

    install()
    providers = [("TensorrtExecutionProvider", {"trt_fp16_enable": True}), "CUDAExecutionProvider"]
    session = onnxruntime.InferenceSession(arguments.model, providers=providers, enable_fallback=False)
    engine = camshaft.build(arguments.model, precision="fp16")
    print(f"onnxruntime {onnxruntime.__version__} with {session.get_providers()}, on {engine.device}")

    for got, (name, want) in zip(session.run(None, inputs), engine.run(inputs).items(), strict=True):
        difference = np.linalg.norm(got.astype(np.float64) - want) / np.linalg.norm(want.astype(np.float64))
        print(f"{name}: relative L2 difference {difference:.1e}")
    steps = {"session.run": lambda: session.run(None, inputs), "engine.run": lambda: engine.run(inputs)}
    times = median_times_ms(steps, arguments.runs)
    for name, milliseconds in times.items():
        print(f"{name:12} {milliseconds:8.3f} ms")
    print(f"ratio        {times['session.run'] / times['engine.run']:8.3f}")


if __name__ == "__main__":
    main()
