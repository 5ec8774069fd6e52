"""Checks many seeds in worker processes, so that a crash or a stall costs only its own seed."""

import multiprocessing
import multiprocessing.connection
import signal
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from backends.offline import compile_for
from camshaft import Error
from differential.generator import generate
from differential.judge import Fault, check
from differential.shrink import shrink


@dataclass
class Settings:
    device: str  # Or "offline", to compile the CUDA kernels and run nothing.
    folder: Path
    effort: int = 0
    stall_seconds: float = 60  # Of processor time. One that only waits gets ten times as long by the clock.


@dataclass
class Report:
    graphs: int = 0
    verdicts: Counter = field(default_factory=Counter)
    faults: dict = field(default_factory=dict)  # What was wrong, by seed.


def save(case, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / f"{name}.onnx")
    for number, feeds in enumerate(case.runs):
        np.savez(folder / f"{name}_inputs_{number}.npz", **feeds)


def check_case(case, settings, enter=lambda stage: None):
    if settings.device != "offline":
        return check(case, settings.device, settings.effort, enter)
    enter("compiler")
    try:
        return Counter({("compiler", "kernels"): compile_for(case.model, case.precision)})
    except Error as error:
        raise Fault("compiler", str(error)) from None


def fails_in(stage, case, settings):
    signal.setitimer(signal.ITIMER_PROF, settings.stall_seconds)
    try:
        check_case(case, settings)
    except Fault as fault:
        return fault.args[0] == stage
    return False


def serve(connection, settings):
    """Answers each seed with its stages and any fault, and last with its verdicts."""
    while True:
        seed = connection.recv()
        signal.setitimer(signal.ITIMER_PROF, settings.stall_seconds)  # The signal ends the process.
        case = generate(seed)
        try:
            verdicts = check_case(case, settings, lambda stage: connection.send(("stage", stage)))
        except Fault as fault:
            stage, problem = fault.args
            connection.send(("fault", f"{stage}, {case.precision}: {problem}"))
            smallest = shrink(case, lambda smaller, stage=stage: fails_in(stage, smaller, settings))
            save(smallest, settings.folder / str(seed), "smallest")
            connection.close()  # A GPU's context may not have survived, so the next seed gets a new process.
            return
        connection.send(("verdicts", verdicts))


class Worker:
    def __init__(self, settings):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end, settings), daemon=True)
        self.process.start()
        far_end.close()

    def begin(self, seed):
        self.seed, self.stage, self.began = seed, "generator", time.monotonic()
        self.connection.send(seed)

    def stop(self):
        self.process.kill()
        self.process.join()
        self.connection.close()

    def cause_of_death(self):
        self.process.join()
        code = self.process.exitcode
        if code == -signal.SIGPROF:
            return "stalled"
        return f"ended by {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"


def listen(worker, settings, report):
    """Takes in what the worker has said. Gives whether it has finished with its seed."""
    try:
        while worker.connection.poll():
            kind, content = worker.connection.recv()
            if kind == "verdicts":
                report.verdicts += content
                return True
            if kind == "stage":
                worker.stage = content
            else:
                report.faults[worker.seed] = content
        if time.monotonic() - worker.began < 10 * settings.stall_seconds:
            return False
        cause = "stalled"
    except (EOFError, ConnectionError):
        cause = worker.cause_of_death()
    worker.stop()
    if worker.stage == "onnxruntime alone":  # The engine has passed by then.
        report.verdicts["onnxruntime", "crashed"] += 1
        return True
    report.faults.setdefault(worker.seed, f"{worker.stage}: {cause}")
    if worker.stage != "generator":
        save(generate(worker.seed), settings.folder / str(worker.seed), "model")
    print(f"seed {worker.seed}: {report.faults[worker.seed]}", flush=True)
    return True


def run_campaign(seeds, settings, worker_count, seconds=float("inf")):
    """No seed is begun after `seconds`."""
    report, seeds, deadline = Report(), iter(seeds), time.monotonic() + seconds
    busy, idle = [], []
    try:
        while True:
            while len(busy) < worker_count and time.monotonic() < deadline and (seed := next(seeds, None)) is not None:
                busy.append(idle.pop() if idle else Worker(settings))
                busy[-1].begin(seed)
            if not busy:
                return report
            multiprocessing.connection.wait([worker.connection for worker in busy], timeout=1)
            for worker in [worker for worker in busy if listen(worker, settings, report)]:
                report.graphs += 1
                busy.remove(worker)
                if not worker.connection.closed:
                    idle.append(worker)
    finally:
        for worker in busy + idle:
            worker.stop()
