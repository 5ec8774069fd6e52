"""The names of TensorRT's that every later release must keep. Add to the lists, and never take from them."""

import inspect
import subprocess

import pytest

import camshaft.compat.tensorrt as trt
from compatibility.test_public_names import LIBRARIES, listed


def members_in(file_name):
    return [(name, members.split()) for name, _, members in (line.partition(": ") for line in listed(file_name))]


def python_objects():
    """Each public name's value, or an instance where a constructor sets members."""
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network()
    network.mark_output(network.add_identity(network.add_input("x", trt.float32, [1])).get_output(0))
    engine = builder.build_cuda_engine(network)
    instances = [logger, builder, network, builder.create_builder_config(), engine, engine.create_execution_context()]
    instances += [trt.OnnxParser(network, logger), trt.Weights(), trt.PluginField()]
    public = {name: value for name, value in vars(trt).items() if name[0] != "_" and not inspect.ismodule(value)}
    return public | {type(instance).__name__: instance for instance in instances}


def test_python():
    present, kept = python_objects(), members_in("tensorrt.txt")
    assert set(present) == {name for name, _ in kept}
    assert not [(name, member) for name, members in kept for member in members if not hasattr(present[name], member)]


@pytest.mark.parametrize("version", [8, 10])
def test_cpp(version):
    lines = ["#include <NvOnnxConfig.h>", "#include <NvOnnxParser.h>", "using namespace nvinfer1;"]
    for name, members in members_in("nvinfer.txt"):
        if members and members[0].startswith("k"):
            lines.append(f"{name} values{len(lines)}[] = {{{', '.join(f'{name}::{each}' for each in members)}}};")
        else:
            lines.append(
                f"struct Uses{len(lines)} : {name} {{{''.join(f'using {name}::{each};' for each in members)}}};"
            )
    command = ["c++", "-std=c++11", "-fsyntax-only", f"-I{LIBRARIES}/camshaft/tensorrt-{version}/include", "-xc++", "-"]
    subprocess.run(command, input="\n".join(lines), text=True, check=True)
