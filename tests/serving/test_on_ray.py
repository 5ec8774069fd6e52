"""Runs the tests that start Ray, each file in a network namespace that has only loopback."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import camshaft
from camshaft.serving._private_ray import connected_ray

HERE = Path(__file__).parent
LOOPBACK_ONLY = [sys.executable, HERE.parent.parent / "scripts/loopback_only.py"]
NATIVE = Path(camshaft.__file__).parent / "bin/camshaft"
COMMANDS = [["serve", "model.onnx"], ["batch", "model.onnx", "in", "out"]]


def run_isolated(file, **environment):
    if not all(importlib.util.find_spec(package) for package in ("ray", "tritonclient")):
        pytest.skip("needs Ray and tritonclient; see scripts/requirements/serve.txt")
    probe = subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True, text=True)
    if probe.returncode != 0:
        pytest.skip(f"Ray is started only in a network namespace, and none can be made here: {probe.stderr.strip()}")
    # Ray puts Unix sockets in its folder, and pytest's folders have paths too long for those.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        result = subprocess.run(
            [*LOOPBACK_ONLY, sys.executable, "-m", "pytest", "--quiet", "--disable-warnings", HERE / file],
            env={**os.environ, "RAY_TMPDIR": folder, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    assert result.returncode == 0, result.stdout


def test_private_ray():
    hub = pytest.importorskip("huggingface_hub")
    try:
        minilm = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"MiniLM cannot be downloaded: {error}")
    run_isolated("on_private_ray.py", MINILM=minilm)


def test_two_nodes():
    run_isolated("on_two_nodes.py")


def assert_says_what_to_install(command, **environment):
    result = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)
    assert result.returncode == 1
    assert "pip install 'camshaft[serve]'" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("arguments", COMMANDS, ids=["serve", "batch"])
def test_without_the_extra_the_commands_say_what_to_install(arguments, tmp_path):
    (tmp_path / "ray.py").write_text("raise ModuleNotFoundError(\"No module named 'ray'\")")
    search = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "PATH": str(Path(sys.executable).parent)}
    assert_says_what_to_install([sys.executable, "-m", "camshaft", *arguments], **search)
    assert_says_what_to_install([NATIVE, *arguments], **search)

    (tmp_path / "camshaft.py").write_text("raise ModuleNotFoundError(\"No module named 'camshaft'\")")
    assert_says_what_to_install([NATIVE, *arguments], **search)
    assert_says_what_to_install([NATIVE, *arguments], PATH=str(tmp_path))


def test_what_ray_prints_until_it_has_shut_down_stays_off_standard_output(monkeypatch, capsys):
    ray = SimpleNamespace(init=lambda *_, **__: print("starting"), shutdown=lambda: print("a warning held back"))
    monkeypatch.setitem(sys.modules, "ray", ray)
    with connected_ray("127.0.0.1:1", replicas=1, verbose=False):
        print("running")
    assert capsys.readouterr() == ("", "starting\nrunning\na warning held back\n")
