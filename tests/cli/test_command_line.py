import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from small_models import ARITHMETIC, DIGITS, IMAGES, identity, parse, save_in_hub_cache

A = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def camshaft(tmp_path):
    """Runs the command in an empty folder that holds model.onnx, and checks its exit status."""
    onnx.save(ARITHMETIC, tmp_path / "model.onnx")

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "camshaft", *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(autouse=True)
def absolute_python_path(monkeypatch):
    """The command runs in another folder, from where a relative PYTHONPATH would not lead to the package."""
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))


def test_every_command_takes_chosen_outputs(camshaft, tmp_path):
    model = parse("g (float[4, 3] a, float[2] b) => (y) { h = Relu(a) n = Neg(h) y = Unheard(n, b) }")
    onnx.save(model, tmp_path / "cut.onnx")
    np.savez(tmp_path / "in.npz", a=A)
    chosen = ["--device", "cpu", "--outputs", "n", "--outputs", "h"]
    camshaft("build", "cut.onnx", *chosen, "--precision", "fp16", "--inputs", "in.npz")
    camshaft("run", "cut.engine", *chosen, "--inputs", "in.npz", "-o", "out.npz")
    assert [(name, x.tolist()) for name, x in np.load(tmp_path / "out.npz").items()] == [
        ("n", (-A).tolist()),
        ("h", A.tolist()),
    ]
    camshaft("verify", "cut.onnx", "--engine", "cut.engine", "--device", "cpu")
    np.save(tmp_path / "a.npy", A)
    camshaft("bench", "cut.onnx", *chosen, "--input", "a.npy", "--duration", "0", "--warm-up", "0")
    assert "Unheard" not in camshaft("inspect", "cut.onnx", *chosen).stdout
    assert "other outputs" in camshaft("run", "cut.engine", "--outputs", "h", status=1).stderr


def test_build_then_run(camshaft, device, tmp_path):
    shutil.copy(DIGITS, tmp_path / "my digits.onnx")
    built = camshaft("build", "my digits.onnx", "--device", device, "--precision", "fp16", "--shape", "image=2x1x8x8")
    assert "image: float32[batch, 1, 8, 8]" in built.stdout
    assert f"fp16 on {device}" in built.stderr
    ran = camshaft("run", "my digits.engine", "--device", device, "--input", f"image={IMAGES}", "-o", "out.npz")
    assert "0 1 2 3 4 5 6 7 8 9" in ran.stdout
    assert np.load(tmp_path / "out.npz")["probabilities"].argmax(1).tolist() == list(range(10))


@pytest.mark.parametrize("form", ["npy", "pb", "npz", "compressed", "npy_folder", "pb_folder"])
def test_input_files(camshaft, form, tmp_path):
    arrays = {"a": np.asfortranarray(A), "b": (A * A).astype(">f4")}
    np.savez(tmp_path / "plain.npz", **arrays)
    np.savez_compressed(tmp_path / "compressed.npz", **arrays)
    for folder in ["npy", "pb"]:
        (tmp_path / folder).mkdir()
    for position, (name, array) in enumerate(arrays.items()):
        np.save(tmp_path / f"npy/{name}.npy", array)
        onnx.save_tensor(numpy_helper.from_array(array.astype(np.float32), name), tmp_path / f"pb/input_{position}.pb")
    options = {
        "npy": ["--input", "b=npy/b.npy", "--input", "a=npy/a.npy"],
        "pb": ["--input", "pb/input_1.pb", "--input", "a=pb/input_0.pb"],
        "npz": ["--inputs", "plain.npz"],
        "compressed": ["--inputs", "compressed.npz"],
        "npy_folder": ["--inputs", "npy"],
        "pb_folder": ["--inputs", "pb"],
    }
    camshaft("run", *options[form], "model.onnx", "--device", "cpu", "-o", "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["difference"], A - A * A)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_paths_with_spaces_accents_and_links(camshaft, locale, tmp_path):
    folder = tmp_path / "mes modèles, [lr=0.1]"
    model = save_in_hub_cache(folder)
    np.save(folder / "entrée 1.npy", A)
    np.savez_compressed(folder / "entrées.npz", x=A)
    environment = {**os.environ, "LC_ALL": locale, "CAMSHAFT_CACHE_DIR": str(folder / "plans gardés")}
    camshaft("build", model, "--device", "cpu", env=environment)
    for source, inputs in [
        (model, ["--input", f"x={folder}/entrée 1.npy"]),
        (model, ["--input", folder / "entrée 1.npy"]),
        (model.with_suffix(".engine"), ["--inputs", folder / "entrées.npz"]),
    ]:
        camshaft("run", source, "--device", "cpu", *inputs, "-o", folder / "résultat 1.npz", env=environment)
        np.testing.assert_array_equal(np.load(folder / "résultat 1.npz")["y"], A + np.float32([1, 2, 3]))
        (folder / "résultat 1.npz").unlink()


@pytest.mark.parametrize("shape", ["2x3x8x8", "2,3,8,8", "(2, 3, 8, 8)", "[2,3,8,8]"])
def test_any_spelling_of_a_shape(camshaft, shape, tmp_path):
    onnx.save(identity("float[n, 3, h, w]"), tmp_path / "model.onnx")
    camshaft("build", "model.onnx", "--device", "cpu", "--shape", f"x={shape}")
    assert "y: float32[2, 3, 8, 8]" in camshaft("run", "model.engine", "--device", "cpu").stdout


@pytest.mark.parametrize(
    ("array", "mentions"),
    [
        (np.zeros((1, 3, 8, 8)), ['input "x" is float64, not float32', 'astype("float32")']),
        (np.zeros((1, 8, 8, 3), np.float32), ["channels-last (NHWC)", "transpose(0, 3, 1, 2)"]),
    ],
    ids=["float64", "nhwc"],
)
@pytest.mark.parametrize("command", ["run", "bench", "verify"])
def test_a_mismatched_image_names_the_fix(camshaft, command, array, mentions, tmp_path):
    onnx.save(identity("float[n, 3, h, w]"), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", array)
    message = camshaft(command, "model.onnx", "--device", "cpu", "--input", "x=x.npy", status=1).stderr
    assert all(text in message for text in mentions), message


@pytest.mark.parametrize(
    ("onnx_type", "array"),
    [
        ("int64", np.int64(-(2**60))),
        ("bool[2]", np.array([True, False])),
        ("float16[0, 2]", np.zeros((0, 2), np.float16)),
        ("uint8[2, 3, 4]", np.asfortranarray(np.arange(24, dtype=np.uint8).reshape(2, 3, 4))),
        ("string[3]", np.array(["naïve", "", "日本🙂"])),
    ],
)
def test_arrays_survive_the_round_trip(camshaft, onnx_type, array, tmp_path):
    onnx.save(identity(onnx_type), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", array)
    camshaft("run", "model.onnx", "--device", "cpu", "--input", "x.npy", "-o", "out.npz")
    expected = np.char.encode(array) if array.dtype.kind == "U" else array
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], expected, strict=True)


@pytest.mark.parametrize(("options", "shape"), [([], "[1, 3]"), (["--shape", "b=5,3"], "[5, 3]")])
def test_inputs_are_generated_if_none_are_given(camshaft, options, shape):
    result = camshaft("run", "model.onnx", *options)
    assert f"sum: float32{shape}" in result.stdout
    assert "generated values" in result.stderr


def test_bench(camshaft, device, tmp_path):
    options = ["--device", device, "--shape", "image=4x1x8x8", "--duration", "0", "--runs", "5"]
    result = camshaft("bench", DIGITS, *options, "--profile", "--json", "report.json")
    assert "/layers/layers.3/Conv" in result.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["input_shapes"] == {"image": [4, 1, 8, 8]}
    assert report["latency_ms"]["runs"] == 5
    assert 0 < report["latency_ms"]["min"] <= report["latency_ms"]["median"] <= report["latency_ms"]["max"]
    assert sum(step["flops"] > 0 for step in report["steps"]) == 3


def test_inspect_says_what_runs_on_the_host(camshaft, device, tmp_path):
    assert "only the host can do: none" in camshaft("inspect", DIGITS, "--device", device).stdout
    onnx.save(parse("g (string[2] x) => (string[2] y) { y = StringConcat(x, x) }"), tmp_path / "model.onnx")
    report = json.loads(camshaft("inspect", "model.onnx", "--device", device, "--json", "-").stdout)
    on_host = [step["nodes"][0]["op_type"] for step in report["steps"] if step["kind"] == "host"]
    assert on_host == ["StringConcat"]


def test_doctor(camshaft):
    report = camshaft("doctor").stdout
    assert all(subject in report for subject in ["CPU", "plan cache", "--device auto takes"])


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["compile"],
        ["build"],
        ["build", "model.onnx", "--fp16"],
        ["build", "model.onnx", "--precision", "half"],
        ["build", "model.onnx", "--device", "tpu"],
        ["build", "model.onnx", "--shape", "4x3"],
        ["build", "model.onnx", "--shape", "a=4xx3"],
        ["build", "model.onnx", "-o", "./model.onnx"],
        ["bench", "model.onnx", "--runs", "0"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_with_2(camshaft, arguments):
    result = camshaft(*arguments, status=2)
    assert (result.stdout, bool(result.stderr)) == ("", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["build", "absent.onnx"], "absent.onnx"),
        (["build", "model.onnx", "-o", "absent/model.engine"], "cannot write"),
        (["run", "model.onnx", "--input", "a=a.npy"], 'input "b" is missing'),
        (["run", "model.onnx", "--input", "c=a.npy"], 'no input named "c"'),
        (["run", "model.onnx", "--input", "a=cut.npy"], "truncated"),
        (["run", "model.onnx", "--input", "a=model.onnx"], "not a .npy file"),
        (["run", "model.onnx", "--inputs", "a.npy"], "not a .npz file"),
    ],
)
def test_failure_exits_with_1(camshaft, arguments, message, tmp_path):
    np.save(tmp_path / "a.npy", A)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-1])
    assert message in camshaft(*arguments, status=1).stderr


def fill_the_disk_early():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.parametrize(("model", "prepare"), [(IMAGES, None), (DIGITS, fill_the_disk_early)], ids=["model", "disk"])
def test_a_failed_build_leaves_no_trace(camshaft, model, prepare, tmp_path):
    (tmp_path / "old.engine").write_text("precious")
    for output in ["old.engine", "new.engine"]:
        camshaft("build", model, "--device", "cpu", "-o", output, status=1, preexec_fn=prepare)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "old.engine"]
    assert (tmp_path / "old.engine").read_text() == "precious"


@pytest.mark.parametrize("command", ["build", "bench", "verify", "inspect"])
def test_a_report_never_overwrites_the_model(camshaft, command, tmp_path):
    assert "would overwrite" in camshaft(command, "model.onnx", "--json", "model.onnx", status=2).stderr
    assert onnx.load(tmp_path / "model.onnx") == ARITHMETIC


def test_names_that_lost_a_slash_in_an_npz_are_read_back(camshaft, tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "/layer/x"
    model.graph.output[0].name = model.graph.node[0].output[0] = "/layer/y"
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **{"layer/x": np.float32([1, 2])})
    camshaft("run", "model.onnx", "--device", "cpu", "--inputs", "in.npz", "-o", "out.npz")
    assert np.load(tmp_path / "out.npz")["layer/y"].tolist() == [-1, -2]
    camshaft("verify", "model.onnx", "--device", "cpu", "--inputs", "in.npz", "--expected", "out.npz")
