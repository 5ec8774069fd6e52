"""public_names/ lists what every later release must keep. Add to the lists, and never take from them."""

import asyncio
import dataclasses
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import camshaft
from camshaft.serving import Replica
from small_models import identity

LISTS = Path(__file__).with_name("public_names")
INCLUDE = Path(__file__).parents[2] / "include"
LIBRARIES = Path(camshaft.__file__).parent.absolute() / "lib"


def listed(file_name):
    return [line for line in (LISTS / file_name).read_text().splitlines() if line and not line.startswith("#")]


@pytest.mark.parametrize(
    "command", [["cc", "-std=c11", "c_api.c"], ["c++", "-std=c++20", "cpp_api.cpp"]], ids=["c", "cpp"]
)
def test_c_and_cpp(command, tmp_path):
    linking = [f"-L{LIBRARIES}", "-lcamshaft", "-Wl,--allow-shlib-undefined", "-o", tmp_path / "program"]
    subprocess.run([*command, f"-I{INCLUDE}", *linking], cwd=LISTS, check=True)


@pytest.mark.parametrize("header", sorted(path.name for path in INCLUDE.glob("camshaft/*.h")))
def test_each_header_compiles_alone_as_cxx17(header):
    command = ["c++", "-std=c++17", "-pedantic-errors", "-fsyntax-only", f"-I{INCLUDE}", "-xc++", "-"]
    subprocess.run(command, input=f"#include <camshaft/{header}>", text=True, check=True)


def test_no_c_name_is_left_off_the_list():
    headers = "".join((INCLUDE / "camshaft" / name).read_text() for name in ("c_api.h", "c_types.h", "plugin.h"))
    pattern = re.compile(r"\b(?:camshaft_|CAMSHAFT_|Camshaft)\w+")
    assert set(pattern.findall(headers)) <= set(pattern.findall((LISTS / "c_api.c").read_text()))


def parameters_of(function):
    """As a signature has them: `*` comes before those that only a keyword can give, and `=` marks a default."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if parameter.name not in ("self", "cls") and parameter.kind != parameter.VAR_KEYWORD:
            words.append(parameter.name + "=" * (parameter.default is not parameter.empty))
    return words


def members_of(value):
    """Of an engine, since some are set by its constructor."""
    if value is camshaft.Engine:
        return dir(camshaft.build(identity("float[1]"), device="cpu"))
    if value is camshaft.Error:
        return vars(camshaft.Error(""))
    return [
        *vars(value),
        *(field.name for field in (dataclasses.fields(value) if dataclasses.is_dataclass(value) else ())),
    ]


def python_names():
    """Each public name, with its parameters if it is a function written in Python."""
    found = {}
    for module in map(pkgutil.resolve_name, ["camshaft", "camshaft.backend", "camshaft.serving"]):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            found[path] = value
            for member in members_of(value) if inspect.isclass(value) else ():
                if not member.startswith("_"):
                    found[f"{path}.{member}"] = getattr(value, member, None)
    return {
        path: parameters_of(value) if inspect.isfunction(value) or inspect.ismethod(value) else None
        for path, value in found.items()
    }


def test_python():
    present = python_names()
    kept = dict(line.partition("(")[::2] for line in listed("python.txt"))
    assert sorted(present) == sorted(kept)
    for name, parameters in kept.items():
        if parameters:
            assert re.findall(r"[\w*=]+", parameters) == present[name], name


def help_of(*command):
    return subprocess.check_output([sys.executable, "-m", "camshaft", *command, "--help"], text=True)


@pytest.mark.parametrize("line", listed("command_line.txt"), ids=lambda line: line.split()[0])
def test_command_line(line):
    command, *options = line.split()
    assert set(options) <= set(re.findall(r"(?<![\w-])--?\w[\w-]*", help_of(command)))


def test_no_command_is_left_off_the_list():
    commands = re.findall(r"^  (\w+)  ", help_of(), re.MULTILINE)
    assert sorted(commands) == sorted(line.split()[0] for line in listed("command_line.txt"))


@pytest.mark.parametrize("line", listed("routes.txt"))
def test_server_routes(line):
    async def body():
        yield json.dumps({"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}).encode()

    replica = Replica(camshaft.build(identity("float[1]"), device="cpu"), "NAME")
    assert asyncio.run(replica.handle(*line.split(), {}, body())).status == 200
