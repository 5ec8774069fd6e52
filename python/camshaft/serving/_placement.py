"""Decides how many copies of an engine a cluster gets, and what each one takes."""

import math
import os
from dataclasses import dataclass

import ray

import camshaft
from camshaft import Engine, Error


@dataclass(frozen=True)
class Placement:
    """It travels to the workers, and brings them the engine through Ray's object store."""

    engine_file: "ray.ObjectRef[bytes]"
    replicas: int
    gpus_each: float
    replicas_per_node: int
    threads: int | None

    def load_engine(self) -> Engine:
        threads = self.threads or max(1, len(os.sched_getaffinity(0)) // self.replicas_per_node)
        return camshaft.load(ray.get(self.engine_file), device="cuda" if self.gpus_each else "cpu", threads=threads)


def place(engine_file: bytes, replicas: int | None, device: str, threads: int | None, spare_cpus: int = 0) -> Placement:
    """Each replica reserves one logical CPU, and `spare_cpus` must remain. Fails where Ray would wait for ever."""
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu" or "cuda", not {device!r}')
    if replicas is not None and replicas < 1:
        raise ValueError("replicas must be at least 1")
    if not ray.is_initialized():
        raise Error("Ray is not running\n  remedy: call ray.init() first")
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    gpus = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    if device == "cuda" and gpus == 0:
        raise Error("Ray has no usable GPU\n  remedy: see `camshaft doctor`, or choose the device cpu")
    replicas = replicas or gpus or len(nodes) or 1
    cpus = int(sum(node["CPU"] for node in nodes))
    if cpus < replicas + spare_cpus:
        raise Error(
            f"{replicas} replicas need {replicas + spare_cpus} logical CPUs, and the cluster has {cpus}\n"
            "  remedy: ask for fewer replicas, or start Ray with a larger --num-cpus"
        )
    gpus_each = 1 / math.ceil(replicas / gpus) if gpus else 0
    return Placement(ray.put(engine_file), replicas, gpus_each, math.ceil(replicas / len(nodes)), threads)
