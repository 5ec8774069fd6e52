"""`camshaft inspect` and camshaft.inspect(), and their page in headless Chromium."""

import json
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote

import numpy as np
import onnx
import pytest

import camshaft
from small_models import DIGITS, parse

OBSTRUCTED = """
    g (float[n, 4] x, float[5, 2] w) => (float[n] y, float[n] z, float[n] s) {
        [relu] r = Relu(x)
        [product] y = MatMul(r, w)
        [custom] z = acme.Frobnicate(r)
        [sound] s = Tanh(r)
    }"""
BRANCHING = """
    g (bool c, float[n, 4] x) => (float[n, 4] y) {
        [choice] r = If(c) <then_branch = a () => (p) { [inner] p = Tanh(x) }, else_branch = b () => (q) { q = Neg(x) }>
        [last] y = Tanh(r)
    }"""
LAYER = """
    g (float[n, 64] x, float[64, 64] w) => (float[n, 64] y) {
        [product] p = MatMul(x, w)
        [relu] r = Relu(p)
        [softmax] y = Softmax<axis = 1>(r)
    }"""


def run_inspect(folder, *arguments, status=0):
    command = [sys.executable, "-m", "camshaft", "inspect", *arguments, "--device", "cpu"]
    environment = {**os.environ, "PYTHONPATH": ":".join(sys.path)}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


@pytest.fixture
def browse(tmp_path):
    """Opens a page, runs the body of a JavaScript function in it, and gives what that returns."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs Chromium")

    def run(page, script, address=""):
        watch = "<script>const errors = []; addEventListener('error', (event) => errors.push(event.message));</script>"
        act = f"""<script>
            const all = (selector) => [...document.querySelectorAll(selector)];
            const names = (selector) => all(selector + " > title").map((title) => title.textContent.split("\\n")[1]);
            const panelText = () => document.getElementById("panel").innerText;
            const enter = (id, value, type) => {{
                const control = Object.assign(document.getElementById(id), {{value}});
                control.dispatchEvent(new Event(type));
                return control;
            }};
            let result;
            try {{ result = (() => {{ {script} }})(); }} catch (error) {{ errors.push(error.stack); }}
            document.documentElement.dataset.outcome = encodeURIComponent(JSON.stringify({{result, errors}}));
            </script>"""
        path = tmp_path / "page.html"
        path.write_text(page.replace("<title>", watch + "<title>", 1) + act, encoding="utf-8")
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        # Chromium's sandbox does not start as root, or in most containers.
        command = [chromium, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}", *offline]
        command += ["--window-size=1400,900", "--dump-dom", path.as_uri() + address]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        outcome = json.loads(unquote(re.search(r'data-outcome="([^"]*)"', dom)[1]))
        assert outcome["errors"] == []
        return outcome["result"]

    return run


def test_operators_are_counted_and_shapes_are_symbolic():
    inspection = camshaft.inspect(parse(BRANCHING), device="cpu")
    assert inspection.operators == {"If": 1, "Neg": 1, "Tanh": 2}
    choice, last = inspection.report["graph"]["nodes"]
    assert choice["inputs"][:2] == [{"name": "c", "type": "bool[]"}, {"name": "x", "type": "f32[n, 4]"}]
    assert last["outputs"] == [{"name": "y", "type": "f32[n, 4]"}]
    assert inspection.obstacles == []


def test_each_node_is_credited_to_its_own_kernel():
    layers = "".join(f"[m{i}] p{i} = MatMul(v{i}, w{i}) [r{i}] v{i + 1} = Relu(p{i})\n" for i in range(2))
    model = parse(f"g (float[8, 64] v0, float[64, 64] w0, float[64, 64] w1) => (float[8, 64] v2) {{ {layers} }}")
    steps = camshaft.inspect(model, device="cpu").report["steps"]
    assert [[node["name"] for node in step["nodes"]] for step in steps[-2:]] == [["m0", "r0"], ["m1", "r1"]]


def test_a_profile_has_times_and_dependencies(device):
    inputs = {"x": np.ones((3, 64), np.float32), "w": np.ones((64, 64), np.float32)}
    for inspection, rows in [
        (camshaft.inspect(parse(LAYER), device=device, inputs=inputs), 3),
        (camshaft.inspect(camshaft.build(parse(LAYER), device=device, shapes={"x": (5, 64)}), profile=True), 5),
    ]:
        first, *_, last = inspection.report["steps"]
        assert (first["flops"], first["precision"]) == (2 * rows * 64 * 64, "float32")
        assert first["milliseconds"] > 0 and last["reads"] != []
        assert ("floor_milliseconds" in first) == (device == "cuda")


def test_peak_memory_counts_weights_and_activations(device):
    engine = camshaft.build(DIGITS, device=device)
    weights = engine.peak_memory_bytes()
    assert weights > DIGITS.stat().st_size // 2
    engine.run([np.zeros((100, 1, 8, 8), np.float32)])
    assert engine.peak_memory_bytes() >= weights + 100 * 64 * 4


def test_a_failure_that_is_no_obstacle_is_raised():
    with pytest.raises(camshaft.Error, match="fp4"):
        camshaft.inspect(DIGITS, precision="fp4")
    with pytest.raises(camshaft.Error):
        camshaft.inspect(b"no model")
    with pytest.raises(camshaft.Error, match="not a report of verify"):
        camshaft.inspect(DIGITS, device="cpu").to_html({"runs": 3})


def test_long_shape_formulas_are_named_once(tmp_path):
    layers = "".join(
        f"p{i} = MaxPool<kernel_shape=[2], strides=[{i + 2}]>(v{i}) v{i + 1} = Concat<axis=2>(p{i}, x, other)\n"
        for i in range(5)
    )
    inputs = "float[n, 1, length] x, float[n, 1, width] other"
    onnx.save(parse(f"g ({inputs}) => (v5, z) {{ v0 = Relu(x) {layers} z = Exp(v5) }}"), tmp_path / "model.onnx")
    text = run_inspect(tmp_path, "model.onnx", "--json", "report.json").stdout
    formula = json.loads((tmp_path / "report.json").read_text())["outputs"][0]["shape"][2]
    assert len(formula) > 120
    assert "output  v5: float32[n, 1, $1]\noutput  z: float32[n, 1, $1]" in text
    assert "-> f32[n, 1, $1]" in text and "f32[n, 1, length]" in text
    assert re.search(rf"^\$1 = {re.escape(formula[:90])}.* \.\.\.$", text, re.MULTILINE)
    assert max(len(extents) for extents in re.findall(r"\[.*?\]", text)) < 60


def test_every_obstacle_is_listed_and_marked(tmp_path, browse):
    onnx.save(parse(OBSTRUCTED), tmp_path / "model.onnx")
    result = run_inspect(tmp_path, "model.onnx", "--json", "report.json", "--html", "report.html", status=1)
    assert "1 acme.Frobnicate" in result.stdout and "output  s: f32[n, 4]" in result.stdout
    assert "Frobnicate" in result.stderr and "inner dimensions" in result.stderr
    obstacles = json.loads((tmp_path / "report.json").read_text())["obstacles"]
    assert sorted(obstacle["node"] for obstacle in obstacles) == ["custom", "product"]
    assert [obstacle.cause for obstacle in camshaft.inspect(tmp_path / "model.onnx").obstacles] == [
        obstacle["cause"] for obstacle in obstacles
    ]
    faulty, panel = browse((tmp_path / "report.html").read_text(), "return [names('.faulty'), panelText()];")
    assert sorted(faulty) == ["custom", "product"]
    assert "inner dimensions" in panel


def test_page_shows_fusion_time_and_precision(tmp_path, browse):
    onnx.save(parse(LAYER), tmp_path / "model.onnx")
    run_inspect(tmp_path, "model.onnx", "--profile", "--shape", "x=32x64", "--html", "report.html")
    script = """
        const fills = () => all(".box").filter((box) => box.querySelector(".badge").textContent)
                                       .map((box) => box.firstChild.getAttribute("fill"));
        const seen = {selected: names(".selected"), related: names(".related"), panel: panelText(),
                      fused: all(".edge.fused").length, byTime: fills()};
        enter("colouring", "precision", "change");
        seen.byPrecision = fills();
        enter("view", "kernels", "change");
        return {...seen, kernel: all(".selected .title")[0].textContent};"""
    seen = browse((tmp_path / "report.html").read_text(), script, "#relu")
    assert (seen["selected"], seen["related"], seen["fused"]) == (["relu"], ["product"], 1)
    assert all(text in seen["panel"] for text in ["f32[n, 64]", "float32", "GFLOP/s"])
    assert seen["byTime"][0] == seen["byTime"][1] and "hsl(8 100% 66%)" in seen["byTime"]
    assert len(set(seen["byPrecision"])) == 1
    assert seen["kernel"].startswith(("matmul", "transpose + mat"))


def test_page_opens_on_the_network_and_not_on_its_weights(browse):
    weights = "".join(f"[cast{i}] c{i} = Cast<to=1>(w) [fold{i}] f{i} = Transpose(c{i})\n" for i in range(150))
    layers = "".join(f"[layer{i}] v{i + 1} = MatMul(v{i}, f{i})\n" for i in range(150))
    others = "[noise] r = RandomNormalLike(f0) [last] y = Add(v150, r) [given] z = Neg(f0)"
    model = parse(f"g (float[4, 4] v0) => (y, z) {{ {weights} {layers} {others} }}", w=np.eye(4, dtype=np.float16))
    script = """
        const frame = document.getElementById("graph").getBoundingClientRect();
        const isOnScreen = ({top, bottom, left, right}) =>
            top >= frame.top && bottom <= frame.bottom && left >= frame.left && right <= frame.right;
        const seen = all(".box").filter((box) => isOnScreen(box.getBoundingClientRect()));
        const summary = panelText();
        seen[1].dispatchEvent(new Event("click"));
        const nameOf = (box) => box.querySelector("title").textContent.split("\\n")[1];
        return [seen.map(nameOf), nodeItems.slice(-5).map(({name}) => name), summary, panelText()];"""
    seen, last, summary, details = browse(camshaft.inspect(model, device="cpu").to_html(), script)
    assert seen[:6] == ["v0", *(f"layer{i}" for i in range(5))]
    assert last == ["noise", "last", "y", "given", "z"]
    assert "300, not drawn" in summary and "folded from Transpose" in details


def test_page_draws_a_faulty_node_that_reads_only_weights(browse):
    model = parse("g (float[2] x) => (y) { [odd] v = acme.Frobnicate(w) y = Add(x, v) }", w=np.ones(2, np.float32))
    assert browse(camshaft.inspect(model, device="cpu").to_html(), "return names('.faulty');") == ["odd"]


def test_page_of_an_engine_file_shows_its_kernels(tmp_path, browse):
    camshaft.build(parse(BRANCHING), device="cpu").save(tmp_path / "model.engine")
    run_inspect(tmp_path, "model.engine", "--html", "report.html")
    titles = browse((tmp_path / "report.html").read_text(), "return all('.box .title').map((t) => t.textContent);")
    assert sorted(titles) == ["if", "neg", "tanh", "tanh"]


def test_page_points_at_the_fault_that_verify_found(browse):
    kernel = {"nodes": [{"name": "inner", "op_type": "Tanh"}], "error": 1e308, "inherited_error": 0, "own_error": 0.25}
    fault = {"kernel": 0, "kind": "overflow", "explanation": "it overflows"}
    verification = {"passed": False, "runs": [{"passed": True}, {"passed": False, "kernels": [kernel], "fault": fault}]}
    page = camshaft.inspect(parse(BRANCHING), device="cpu").to_html(verification)
    script = """
        const summary = panelText();
        all(".faulty")[0].dispatchEvent(new Event("click"));
        return [names(".faulty"), summary, panelText()];"""
    faulty, summary, details = browse(page, script)
    assert faulty == ["choice"]
    assert "it overflows" in summary
    assert "NaN or overflow" in details and "2.5e-1" in details


def test_page_takes_the_report_that_verify_writes(browse):
    verification = camshaft.verify(DIGITS, device="cpu", precision="fp16", kernels=True)
    page = camshaft.inspect(DIGITS, device="cpu", precision="fp16").to_html(verification.report)
    assert "against the reference" in browse(page, "return panelText();", "#/layers/layers.2/Relu")


def test_names_stay_text(browse):
    name = "</script><!--<img src=x onerror=alert(1)>\"'&amp;\u2028@REPORT@"
    model = parse(LAYER)
    model.graph.node[1].name = name
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = "__proto__"
    page = camshaft.inspect(model, device="cpu").to_html()
    script = """
        enter("search", "onerror", "input").dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
        return [names(".selected"), all("#panel p")[0].textContent, all("img").length];"""
    assert browse(page, script) == [[name], name, 0]


def test_page_of_5000_nodes_lays_out_only_what_is_near(browse):
    blocks = "".join(f"[a{i}] t{i} = Tanh(v{i}) [b{i}] v{i + 1} = Max(t{i}, v{i}, mask)\n" for i in range(2500))
    model = parse(f"g (float[n] v0, float[n] mask) => (float[n] v2500) {{ {blocks} }}")
    script = """
        const atFirst = all(".box:not(.stub)").length;
        enter("search", "a2400", "input").dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
        const {top, bottom} = all(".selected")[0].getBoundingClientRect();
        const drawn = all(".box:not(.stub)").length;
        return [atFirst, drawn, names(".selected"), top > 0 && bottom < innerHeight, names(".stub")];"""
    at_first, drawn, selected, is_on_screen, stubs = browse(camshaft.inspect(model, device="cpu").to_html(), script)
    assert 0 < at_first < drawn < 600
    assert selected == ["a2400"] and is_on_screen
    assert "mask" in stubs
