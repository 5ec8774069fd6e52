"""A process for each workload, so that they export and compile at once, and then take turns to measure."""

import contextlib
import fcntl
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

Pipes = dict[str, Connection]
MakeContest = Callable[[str, Path], object]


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


def work(name: str, folder: Path, make_contest: MakeContest, pipe: Connection) -> None:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    import torch
    from torch._inductor.runtime.benchmarking import benchmarker

    torch.set_num_threads(1)
    benchmarker.benchmark_gpu = taking_turns(benchmarker.benchmark_gpu)
    contest = make_contest(name, folder)
    pipe.send("ready")
    while True:  # Ending would free GPU memory while the next workload measures its own.
        pipe.send(getattr(contest, pipe.recv())())


def ask(pipes: Pipes, request: str | None) -> list[Any]:
    """Has the workloads call a method of their contest, all at once. One that has failed leaves `pipes`."""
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


@contextlib.contextmanager
def started(names: Iterable[str], make_contest: MakeContest) -> Iterator[Pipes]:
    """Gives the workloads whose contests could be made."""
    # Forking spares each process the import of torch. This one has not started CUDA.
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as processes:
        pipes = {}
        for name in names:
            pipes[name], theirs = context.Pipe()
            process = context.Process(target=work, args=(name, Path(scratch, name), make_contest, theirs))
            process.start()
            processes.callback(process.kill)
            theirs.close()
        ask(pipes, None)
        yield pipes
