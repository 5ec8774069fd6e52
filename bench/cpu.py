"""Times Camshaft, onnxruntime and OpenVINO on the CPU, in float32, and prints the tables of docs/cpu-performance.md.

`python cpu.py DIR [NAME...]` reads the models that cpu_workloads.py wrote to DIR. The runtimes take turns, each in a
fresh process with the same number of threads.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
Runner = Callable[[Arrays], Any]

OVERHEAD_MODEL = "ten_nodes"
MAX_RELATIVE_ERROR = 1e-4
LEAST_RUNS = 3


def open_camshaft(camshaft: Any, path: Path, threads: int) -> Runner:
    return camshaft.load(path, device="cpu", threads=threads).run


def open_onnxruntime(onnxruntime: Any, path: Path, threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def open_openvino(openvino: Any, path: Path, threads: int) -> Runner:
    # Left alone, it computes in bfloat16 on processors that have it.
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True)


RUNTIMES = {"camshaft": open_camshaft, "onnxruntime": open_onnxruntime, "openvino": open_openvino}


@dataclass
class Measurement:
    version: str
    run_ms: float
    open_ms: float
    start_up_ms: float  # Opening, plus what the first run takes beyond a later one.
    peak_mib: float


def milliseconds_since(start: float) -> float:
    return (time.perf_counter() - start) * 1000


def proc_field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)$", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else "unknown"


def measure_here(runtime: str, model: str, inputs_file: str, outputs_file: str, threads: int, seconds: float) -> None:
    """The whole life of a measuring process."""
    module = import_module(runtime)
    inputs = dict(np.load(inputs_file))
    start = time.perf_counter()
    run = RUNTIMES[runtime](module, Path(model), threads)
    open_ms = milliseconds_since(start)
    outputs = run(inputs)
    first_result_ms = milliseconds_since(start)
    np.savez(outputs_file, *(outputs if isinstance(outputs, list) else outputs.values()))
    del outputs

    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < LEAST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        run(inputs)
        times.append(milliseconds_since(start))
    peak_mib = int(proc_field("self/status", "VmHWM").split()[0]) / 1024
    run_ms = statistics.median(times)
    version = module.__version__.split("-")[0]
    print(json.dumps(asdict(Measurement(version, run_ms, open_ms, max(first_result_ms - run_ms, open_ms), peak_mib))))


def measure(runtime: str, model: Path, inputs: Path, outputs: Path, options: argparse.Namespace) -> Measurement:
    job = [runtime, str(model), str(inputs), str(outputs), options.threads, options.seconds]
    # NumPy's own BLAS threads would spin beside the runtime's, and onnxruntime's wheel uploads usage data by default.
    environment = {"ORT_DISABLE_TELEMETRY": "1", **os.environ, "OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, __file__, "--job", json.dumps(job)], env=environment, text=True)
    return Measurement(**json.loads(printed.splitlines()[-1]))


def relative_error(outputs: Path, expected: Path) -> float:
    """The largest relative L2 error of any output."""
    pairs = zip(np.load(outputs).values(), np.load(expected).values(), strict=True)
    norms = ((np.linalg.norm(x.astype(np.float64) - y), np.linalg.norm(y.astype(np.float64))) for x, y in pairs)
    return max(float(difference / whole) if difference else 0.0 for difference, whole in norms)


def best_of(rounds: Sequence[Measurement]) -> Measurement:
    """Interference only adds time, so each time is its least over the rounds. Memory is its most."""
    times = {name: min(getattr(m, name) for m in rounds) for name in ("run_ms", "open_ms", "start_up_ms")}
    return Measurement(rounds[0].version, peak_mib=max(m.peak_mib for m in rounds), **times)


@dataclass
class Comparison:
    results: dict[str, Measurement]
    error: float

    def speed_up(self, peer: str) -> float:
        return self.results[peer].run_ms / self.results["camshaft"].run_ms


def compare(folder: Path, options: argparse.Namespace, runtimes: Iterable[str] = RUNTIMES) -> Comparison:
    import camshaft

    rounds: dict[str, list[Measurement]] = {runtime: [] for runtime in runtimes}
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        camshaft.build(folder / "model.onnx", device="cpu", threads=1).save(scratch / "model.engine")
        for _ in range(options.rounds):
            for runtime, results in rounds.items():
                model = scratch / "model.engine" if runtime == "camshaft" else folder / "model.onnx"
                results.append(measure(runtime, model, folder / "inputs.npz", scratch / f"{runtime}.npz", options))
        error = relative_error(scratch / "camshaft.npz", scratch / "onnxruntime.npz")
    return Comparison({runtime: best_of(results) for runtime, results in rounds.items()}, error)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (header, ["---", *["---:"] * (len(header) - 1)], *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def print_speeds(models: dict[str, Comparison]) -> None:
    peers = ("onnxruntime", "openvino")
    rows = [
        [
            name,
            *(f"{result.run_ms:.1f}" for result in model.results.values()),
            *(f"{model.speed_up(peer):.2f}" for peer in peers),
            f"{model.error:.0e}",
        ]
        for name, model in models.items()
    ]
    means = [statistics.geometric_mean(model.speed_up(peer) for model in models.values()) for peer in peers]
    rows.append(["Geometric mean", "", "", "", *(f"**{mean:.2f}**" for mean in means), ""])
    times = ["Camshaft, ms", "onnxruntime, ms", "OpenVINO, ms"]
    print_table(["Model", *times, "Speed-up over onnxruntime", "Over OpenVINO", "Error"], rows)


def print_costs(models: dict[str, Comparison]) -> None:
    def cell(model: Comparison, field: str) -> str:
        return " / ".join(f"{getattr(result, field):.0f}" for result in model.results.values())

    print("Each cell is Camshaft / onnxruntime / OpenVINO.\n")
    fields = {"peak_mib": "Peak memory, MiB", "open_ms": "Open, ms", "start_up_ms": "Start-up, ms"}
    rows = [[name, *(cell(model, field) for field in fields)] for name, model in models.items()]
    print_table(["Model", *fields.values()], rows)


def print_setting(comparisons: dict[str, Comparison], threads: int) -> None:
    versions = (f"{runtime} {result.version}" for runtime, result in next(iter(comparisons.values())).results.items())
    processor = f"{proc_field('cpuinfo', 'model name')} (family {proc_field('cpuinfo', 'cpu family')})"
    print(f"{processor}, {threads} threads; {', '.join(versions)}.\n")


def print_report(comparisons: dict[str, Comparison], threads: int) -> None:
    print_setting(comparisons, threads)
    if models := {name: model for name, model in comparisons.items() if name != OVERHEAD_MODEL}:
        print_speeds(models)
        print_costs(models)
    if overhead := comparisons.get(OVERHEAD_MODEL):
        times = (f"{result.run_ms * 1000:.1f} us with {runtime}" for runtime, result in overhead.results.items())
        print(f"A ten-node model, called from Python, takes {', '.join(times)}.")


def parse_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="the models to time (default: all in the folder)")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=4, help="turns that each runtime takes at each model")
    parser.add_argument("--seconds", type=float, default=0.6, help="the least time for each turn's runs")
    return parser.parse_args()


def compare_all(options: argparse.Namespace, runtimes: Iterable[str] = RUNTIMES) -> dict[str, Comparison]:
    comparisons = {}
    for name in options.names or sorted(path.parent.name for path in options.folder.glob("*/model.onnx")):
        print(f"timing {name}", file=sys.stderr)
        comparisons[name] = compare(options.folder / name, options, runtimes)
    if not comparisons:
        sys.exit(f"{options.folder} has no models; write them with cpu_workloads.py or quantized_workloads.py")
    return comparisons


def main() -> None:
    options = parse_options(__doc__)
    comparisons = compare_all(options)
    print_report(comparisons, options.threads)
    if wrong := [name for name, model in comparisons.items() if not model.error < MAX_RELATIVE_ERROR]:
        sys.exit(f"these times do not count, since the outputs differ from onnxruntime's: {', '.join(wrong)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--job"]:
        measure_here(*json.loads(sys.argv[2]))
    else:
        main()
