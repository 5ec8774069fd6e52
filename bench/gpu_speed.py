"""Times Camshaft beside torch.compile on the GPU, and checks its accuracy. docs/gpu-speed.md gives the method.

Each workload has a process of its own. They export and compile at once, and then take turns to measure.
"""

import argparse
import contextlib
import fcntl
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gpu import report

BUILDS_AT_ONCE = 10


def taking_turns(measure: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps the peer's own autotuning from timing its kernels while another process times its."""
    depth = 0

    def measure_alone(*arguments: Any, **options: Any) -> Any:
        nonlocal depth
        with open(__file__) as lock:
            if depth == 0:
                fcntl.flock(lock, fcntl.LOCK_EX)
            depth += 1
            try:
                return measure(*arguments, **options)
            finally:
                depth -= 1

    return measure_alone


def work(name: str, folder: Path, compile_peer: bool, pipe: Connection) -> None:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch
    from gpu.contest import Contest
    from torch._inductor.runtime.benchmarking import benchmarker

    torch.set_num_threads(1)
    benchmarker.benchmark_gpu = taking_turns(benchmarker.benchmark_gpu)
    contest = Contest(name, folder, compile_peer)
    pipe.send("ready")
    while True:  # Ending would free GPU memory while the next workload measures its own.
        pipe.send(getattr(contest, pipe.recv())())


def ask(pipes: dict[str, Connection], request: str | None) -> list[Any]:
    """Has the workloads call a method of their Contest, all at once. One that has failed leaves `pipes`."""
    answers = []
    for pipe in pipes.values() if request else ():
        with contextlib.suppress(BrokenPipeError):
            pipe.send(request)
    for name, pipe in list(pipes.items()):
        try:
            answers.append(pipe.recv())
        except (EOFError, ConnectionResetError):
            print(f"{name} failed", file=sys.stderr)
            del pipes[name]
    return answers


def measure(pipes: dict[str, Connection], speed_only: bool) -> Iterator[dict[str, Any]]:
    ask(pipes, None)
    names = list(pipes)
    size = BUILDS_AT_ONCE if speed_only else 1
    for first in range(0, len(names), size):
        batch = {name: pipes[name] for name in names[first : first + size]}
        ask(batch, "build_among_others" if speed_only else "build_alone")
        for name, pipe in batch.items():
            yield from ask({name: pipe}, "measure")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="all 22, if none is named")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile, which takes minutes")
    parser.add_argument("--speed-only", action="store_true", help="leave out the costs, and so build many at once")
    parser.add_argument("--json", type=Path, help="write every figure here, with each kernel's time")
    parser.add_argument("--chart", metavar="FILE.svg")
    options = parser.parse_args()
    from workloads import all_workloads

    results = []
    with tempfile.TemporaryDirectory() as scratch:
        # Forking spares each process the import of torch. This one has not started CUDA.
        context = multiprocessing.get_context("fork")
        workers = {}
        for name in options.names or all_workloads():
            ours, theirs = context.Pipe()
            process = context.Process(target=work, args=(name, Path(scratch, name), not options.eager_only, theirs))
            process.start()
            theirs.close()
            workers[name] = process, ours
        try:
            for result in measure({name: pipe for name, (_, pipe) in workers.items()}, options.speed_only):
                results.append(result)
                if options.json:
                    options.json.write_text(json.dumps(results))
        finally:
            for process, _ in workers.values():
                process.kill()

    if results:
        print(report.tables(results))
    if results and options.chart:
        report.draw_chart(results, options.chart)
    return 0 if len(results) == len(workers) and all(map(report.counts, results)) else 1


if __name__ == "__main__":
    sys.exit(main())
