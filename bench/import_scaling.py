"""Measures how a build's time grows with the graph, and its peak memory on a model of over 2 GB.

python bench/import_scaling.py time [--nodes 10000 100000]
python bench/import_scaling.py memory [--gigabytes 2.5]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import camshaft
from camshaft import _core


def make_model(nodes: list[onnx.NodeProto], weights: list[TensorProto], shape: list[str | int]) -> onnx.ModelProto:
    """From the input "x0" to the last node's output."""
    inputs = [helper.make_tensor_value_info("x0", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, shape)]
    graph = helper.make_graph(nodes, "scaling", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])


def residual_block(i: int) -> list[onnx.NodeProto]:
    """Ten nodes, with the shape arithmetic that exporters write."""
    node = helper.make_node
    return [
        node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]),
        node("Add", [f"product{i}", f"b{i}"], [f"biased{i}"]),
        node("Shape", [f"biased{i}"], [f"shape{i}"]),
        node("Gather", [f"shape{i}", "leading"], [f"front{i}"]),
        node("Concat", [f"front{i}", "heads"], [f"target{i}"], axis=0),
        node("Reshape", [f"biased{i}", f"target{i}"], [f"split{i}"]),
        node("Softmax", [f"split{i}"], [f"soft{i}"]),
        node("Reshape", [f"soft{i}", f"shape{i}"], [f"merged{i}"]),
        node("Tanh", [f"merged{i}"], [f"branch{i}"]),
        node("Add", [f"x{i}", f"branch{i}"], [f"x{i + 1}"]),
    ]


def deep_model(node_count: int) -> bytes:
    random = np.random.default_rng(0)
    weights = {"leading": np.array([0, 1]), "heads": np.array([2, -1])}
    nodes = []
    for i in range(node_count // 10):
        weights[f"w{i}"] = random.standard_normal((8, 8), np.float32)
        weights[f"b{i}"] = random.standard_normal(8, np.float32)
        nodes += residual_block(i)
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    return make_model(nodes, tensors, ["batch", "length", 8]).SerializeToString()


def processor_seconds(function: Callable[..., object], *arguments: object, **options: object) -> float:
    """Other work on the machine disturbs these less than the clock's."""
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def measure_time(node_counts: list[int]) -> None:
    for count in node_counts:
        model = deep_model(count)
        imported = processor_seconds(_core.verify, model, optimize=False)
        optimized = processor_seconds(_core.verify, model, optimize=True)
        built = processor_seconds(camshaft.build, model, device="cpu")
        print(f"{count} nodes: import {imported:.2f} s, with optimization {optimized:.2f} s, whole build {built:.2f} s")


def write_large_model(folder: Path, gigabytes: float) -> int:
    """Layers of 4096 x 4096 weights, written one at a time. Returns their size in bytes."""
    width = 4096
    random = np.random.default_rng(0)
    nodes, weights = [], []
    with (folder / "weights.bin").open("wb") as data:
        while data.tell() < gigabytes * 1e9:
            i = len(weights)
            weight = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=[width, width])
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="weights.bin")
            weight.external_data.add(key="offset", value=str(data.tell()))
            weights.append(weight)
            data.write(((random.random((width, width), np.float32) - 0.5) / 16).tobytes())
            nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]))
            nodes.append(helper.make_node("Tanh", [f"product{i}"], [f"x{i + 1}"]))
        onnx.save(make_model(nodes, weights, ["batch", width]), folder / "model.onnx")
        return data.tell()


def measure_memory(gigabytes: float) -> None:
    """The peak resident size of `camshaft build`, which counts the mapped pages of the weights file."""
    with tempfile.TemporaryDirectory() as folder:
        size = write_large_model(Path(folder), gigabytes)
        command = ["build", f"{folder}/model.onnx", "-o", f"{folder}/model.engine", "--device", "cpu"]
        subprocess.run([sys.executable, "-m", "camshaft", *command], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
    print(f"weights {size / 1e9:.2f} GB, peak {peak / 1e9:.2f} GB, ratio {peak / size:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("quantity", choices=["time", "memory"])
    parser.add_argument("--nodes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--gigabytes", type=float, default=2.5)
    arguments = parser.parse_args()
    if arguments.quantity == "time":
        measure_time(arguments.nodes)
    else:
        measure_memory(arguments.gigabytes)


if __name__ == "__main__":
    main()
