"""The limits of docs/limits.md, Ctrl-C and a full disk, each in a process with a cap on its memory and CPU time."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import camshaft
from small_models import DIGITS, parse

COMMAND = Path(camshaft._core.__file__).parent / "bin/camshaft"
ON_ONE_CORE = ["--device", "cpu", "--threads", "1"]


def capped(cpu_seconds=20, file_bytes=resource.RLIM_INFINITY, on_full_disk=signal.SIG_IGN):
    def prepare():
        # Each processor's thread would take its own share of the address space.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:4])
        caps = {"AS": 2 << 30, "CPU": cpu_seconds, "FSIZE": file_bytes, "CORE": 0}
        for name, cap in caps.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (cap, cap))
        signal.signal(signal.SIGXFSZ, on_full_disk)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell starts a background job with it ignored.

    return prepare


def build(model, folder, **caps):
    (folder / "model.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    command = [COMMAND, "build", folder / "model.onnx", *ON_ONE_CORE]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=capped(**caps))


def with_functions(graph, bodies):
    """Function `i` is local.F`i`, from x to y."""
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    functions = "\n".join(f"{header} F{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies))
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "local": 1]> {graph} {functions}')


def chained_calls(depth):
    """The innermost is called first, so no function is new when it is met deep down."""
    calls = " ".join(f"v{i + 1} = local.F{i}(v{i})" for i in range(depth))
    bodies = ["y = Neg(x)", *(f"y = local.F{i}(x)" for i in range(depth - 1))]
    return with_functions(f"g (float v0) => (float v{depth}) {{ {calls} }}", bodies)


def doubling_calls(depth):
    bodies = ["y = Neg(x)", *(f"t = local.F{i}(x) y = local.F{i}(t)" for i in range(depth))]
    return with_functions(f"g (float x) => (float y) {{ y = local.F{depth}(x) }}", bodies)


def length_delimited(field, payload):
    size, varint = len(payload), b""
    while size >= 0x80:
        size, varint = size >> 7, varint + bytes([size & 0x7F | 0x80])
    return bytes([field << 3 | 2]) + varint + bytes([size]) + payload


def nested_branches(depth):
    """As bytes, since Python's protobuf has a lower limit of its own."""
    graph = onnx.parser.parse_graph("g () => (float y) { y = Neg(x) }").SerializeToString()
    shell = onnx.parser.parse_graph("g () => (float y) { y = If<else_branch = e () => (float y) { y = Abs(x) }>(c) }")
    node = shell.node.pop().SerializeToString()
    attribute = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH).SerializeToString()
    for _ in range(depth):
        branch = length_delimited(5, attribute + length_delimited(6, graph))
        graph = shell.SerializeToString() + length_delimited(1, node + branch)
    model = parse("g (float x, bool c) => () {}")
    return model.SerializeToString() + length_delimited(7, graph)


def of_rank(rank):
    shape = ",".join(["1"] * rank)
    return parse(f"g (float[{shape}] x) => (float[] y) {{ y = Neg(x) }}")


def reshaped_to_rank(rank):
    model = parse("g (float x) => (float[] y) { y = Reshape(x, shape) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(rank, np.int64), "shape"))
    return model


def with_empty_sparse_weight(elements):
    model = parse("g (float x) => (float[] y) { y = Add(x, w) }")
    values, indices = numpy_helper.from_array(np.zeros(0, np.float32), "w"), numpy_helper.from_array(np.zeros(0, int))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [elements]))
    return model


def flattened_after_padding(rank):
    axes, pads = ",".join(f"n{axis}" for axis in range(rank)), ",".join(["1"] * 2 * rank)
    nodes = "p = Pad(x, pads) y = Flatten(p)"
    return parse(f"g (float[{axes}] x) => (float[] y) <int64[{2 * rank}] pads = {{{pads}}}> {{ {nodes} }}")


def with_nodes(count):
    node = length_delimited(1, helper.make_node("Neg", [], []).SerializeToString())
    return of_rank(1).SerializeToString() + length_delimited(7, node * count)


@pytest.mark.parametrize(
    ("make", "size", "message"),
    [
        (chained_calls, 65, "nested over 64 deep"),
        (chained_calls, 5000, "nested over 64 deep"),
        (nested_branches, 65, "nested over 64 deep"),
        (nested_branches, 5000, "damaged"),
        (doubling_calls, 60, "over 1000000 nodes"),
        (with_nodes, 1_000_000, "over 1000000 nodes"),
        (of_rank, 33, "33 axes, and the limit is 32"),
        (reshaped_to_rank, 33, "33 axes, and the limit is 32"),
        (reshaped_to_rank, 100_000, "100000 axes, and the limit is 32"),
        (with_empty_sparse_weight, 2**29 + 1, "over 2 GiB, the limit"),
        (flattened_after_padding, 32, "over 4096 terms"),
    ],
)
def test_a_model_beyond_a_limit_is_refused_quickly(make, size, message, tmp_path):
    result = build(make(size), tmp_path, cpu_seconds=10)
    assert result.returncode == 1
    assert message in result.stderr
    assert "remedy" in result.stderr


@pytest.mark.parametrize(("make", "size"), [(chained_calls, 64), (nested_branches, 64), (of_rank, 32)])
def test_a_model_at_a_limit_runs(make, size, tmp_path):
    assert build(make(size), tmp_path).returncode == 0
    engine = camshaft.load(tmp_path / "model.engine", device="cpu")
    inputs = [np.ones(spec.shape, spec.dtype) for spec in engine.inputs]
    [y] = engine.run(inputs).values()
    assert y.item() == (1 if make is chained_calls else -1)


def test_a_graph_of_100_000_nodes_runs(tmp_path):
    model = parse("g (float[n, 4] v0) => (float[n, 4] v100000) {}")
    operators = [("Sin", 1), ("Add", 2), ("Softmax", 1), ("Neg", 1)]
    for i in range(100_000):
        operator, arity = operators[i % 4]
        model.graph.node.append(helper.make_node(operator, [f"v{i}", "v0"][:arity], [f"v{i + 1}"]))
    assert build(model, tmp_path, cpu_seconds=120).returncode == 0
    x = want = np.array([[0.5, -1, 0, 1]], np.float32)
    for _ in range(100):  # It has converged by then.
        powers = np.exp(np.sin(want) + x)
        want = -powers / powers.sum()
    got = camshaft.load(tmp_path / "model.engine", device="cpu").run([x])["v100000"]
    np.testing.assert_allclose(got, want, rtol=1e-5)


ENDLESS_LOOP = """Loop<body = b (int64 i, bool go, int64 a) => (bool again, int64 next) {
    again = Identity(go) next = Add(a, i) }>(trips, , start)"""
COSTLY_CONSTANTS = {
    "fill": """<int64[1] size = {100000000000}> {
        ones = ConstantOfShape<value = int64[1] {1}>(size) y = ReduceSum<keepdims = 0>(ones) }""",
    "doubling": "<float[2] v0 = {1, 2}> {"
    + "".join(f"n{i} = Neg(v{i}) v{i + 1} = Concat<axis = 0>(v{i}, n{i}) " for i in range(36))
    + "y = ArgMax<keepdims = 0>(v36) }",
    "product": """<int64[2] size = {4000, 4000}> {
        m = ConstantOfShape<value = int64[1] {1}>(size) p = MatMul(m, m) y = ReduceSum<keepdims = 0>(p) }""",
    "loop": f"<int64 trips = {{{2**62}}}, int64 start = {{0}}> {{ y = {ENDLESS_LOOP} }}",
}


@pytest.mark.parametrize("name", COSTLY_CONSTANTS)
def test_a_constant_that_is_too_costly_is_left_to_the_run(name, tmp_path):
    result = build(parse(f"g () => (int64 y) {COSTLY_CONSTANTS[name]}"), tmp_path)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "model.engine").stat().st_size < 300 << 20


def test_a_constant_that_was_left_to_the_run_has_its_value():
    model = parse(f"g () => (int64 y) <int64 trips = {{200000}}, int64 start = {{0}}> {{ y = {ENDLESS_LOOP} }}")
    engine = camshaft.build(model, device="cpu")
    assert any(step.kind == "control" for step in engine.steps())
    assert engine.run({})["y"] == sum(range(200_000))


def test_a_model_that_does_not_fit_in_memory_is_refused(tmp_path):
    result = build(with_empty_sparse_weight(2**29), tmp_path)
    assert result.returncode == 1
    assert "out of host memory" in result.stderr


@pytest.mark.parametrize("nodes", ["y = Expand(x, size)", "e = Expand(x, size) c = CumSum(e, axis) y = ReduceMax(c)"])
def test_an_engine_works_after_running_out_of_memory(nodes, device):
    model = parse(f"g (float[1] x, int64[1] size) => (float[] y) <int64 axis = {{0}}> {{ {nodes} }}")
    engine = camshaft.build(model, device=device)
    x = np.ones(1, np.float32)
    too_many = 2**40 if device == "cpu" else 2**37  # Any more, and a GPU refuses the kernel before the memory.
    for _ in range(2):
        with pytest.raises(camshaft.Error, match="memory"):
            engine.run([x, np.array([too_many])])
        assert engine.run([x, np.array([5])])["y"].sum() == 5


def cpu_seconds_of(process):
    ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


LONG_BUILD = f"""g () => (int64 y) <int64 trips = {{{2**62}}}, int64 start = {{0}}> {{
    {" ".join(f"v{i} = {ENDLESS_LOOP}" for i in range(2000))}
    y = Sum({", ".join(f"v{i}" for i in range(2000))}) }}"""
LONG_RUN = f"g (int64 start) => (int64 y) <int64 trips = {{{2**62}}}> {{ y = {ENDLESS_LOOP} }}"
IN_PYTHON = """import sys, camshaft
print(flush=True)
try:
    camshaft.build(sys.argv[1], device="cpu", threads=1).run([0])
except KeyboardInterrupt:
    sys.exit(len(camshaft.build(sys.argv[2], device="cpu", threads=1).outputs))"""


@pytest.mark.parametrize("graph", [LONG_BUILD, LONG_RUN], ids=["build", "run"])
@pytest.mark.parametrize("in_python", [True, False], ids=["python", "command"])
def test_ctrl_c_ends_long_work(graph, in_python, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(parse(graph), path)
    command = [sys.executable, "-c", IN_PYTHON, path, DIGITS] if in_python else [COMMAND, "run", path, *ON_ONE_CORE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=capped()) as process:
        if in_python:
            process.stdout.readline()
        well_under_way = cpu_seconds_of(process) + 0.5
        while process.poll() is None and cpu_seconds_of(process) < well_under_way:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait() == (2 if in_python else -signal.SIGINT)
    assert list(tmp_path.iterdir()) == [path]


def has_unnamed_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize(("on_full_disk", "status"), [(signal.SIG_IGN, 1), (signal.SIG_DFL, -signal.SIGXFSZ)])
def test_a_full_disk_or_a_kill_while_saving_keeps_the_old_engine(on_full_disk, status, tmp_path):
    assert build(of_rank(1), tmp_path).returncode == 0
    old = (tmp_path / "model.engine").read_bytes()
    result = build(DIGITS.read_bytes(), tmp_path, file_bytes=10_000, on_full_disk=on_full_disk)
    assert result.returncode == status
    assert status < 0 or "cannot write" in result.stderr
    assert (tmp_path / "model.engine").read_bytes() == old
    if status > 0 or has_unnamed_files(tmp_path):
        assert sorted(path.name for path in tmp_path.iterdir()) == ["model.engine", "model.onnx"]


def test_an_engine_works_after_it_could_not_be_saved():
    engine = camshaft.build(of_rank(1), device="cpu")
    with pytest.raises(camshaft.Error, match="No space left"):
        engine.save("/dev/full")
    assert engine.run([np.ones(1, np.float32)])["y"] == -1
