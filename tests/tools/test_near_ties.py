"""verify on models that sort, suppress and select, where rounding decides between nearly equal numbers."""

import numpy as np
import pytest

import camshaft
from small_models import parse

SIDE, STRIDE, CLASSES, BINS, ROWS = 40, 8, 20, 16, 300
# A one-stage detector's head, then its export with NMS as Ultralytics does it: the best class of each anchor, a
# threshold, boxes set apart by class, suppression, and rows of (box, score, class) padded to a fixed number.
DETECTOR = f"""g (float[1, 3, {SIDE * STRIDE}, {SIDE * STRIDE}] image) => (float[1, {ROWS}, 6] y) {{
    c0 = Conv<strides = [{STRIDE}, {STRIDE}]>(image, stem)  g0 = Sigmoid(c0)  f0 = Mul(c0, g0)
    c1 = Conv<pads = [1, 1, 1, 1]>(f0, body)  g1 = Sigmoid(c1)  f1 = Mul(c1, g1)
    sides = Conv(f1, to_sides)  [classify] logits = Conv(f1, to_classes, prior)

    bins = Reshape(sides, by_bin)  turned = Transpose<perm = [0, 2, 1, 3]>(bins)  shares = Softmax<axis = 1>(turned)
    expected = Conv(shares, lengths)  distances = Reshape(expected, by_side)
    before, after = Split<axis = 1, num_outputs = 2>(distances)
    low = Sub(anchors, before)  high = Add(anchors, after)  cells = Concat<axis = 1>(low, high)
    pixels = Mul(cells, stride)  flat = Reshape(logits, by_class)  chances = Sigmoid(flat)
    joined = Concat<axis = 1>(pixels, chances)  rows = Transpose<perm = [0, 2, 1]>(joined)  first = Squeeze(rows, zero)

    all_boxes, all_chances = Split<axis = 1>(first, widths)
    all_scores = ReduceMax<keepdims = 0>(all_chances, one)  all_classes = ArgMax<axis = 1, keepdims = 0>(all_chances)
    [threshold] passes = Greater(all_scores, confidence)  found = NonZero(passes)  places = Transpose(found)
    boxes = GatherND(all_boxes, places)  scores = GatherND(all_scores, places)  numbers = GatherND(all_classes, places)
    real = Cast<to = 1>(numbers)  classes = Unsqueeze(real, one)  unit = Div(boxes, size)  apart = Add(unit, classes)
    box_batch = Unsqueeze(apart, zero)  score_batch = Unsqueeze(scores, zero_one)
    [suppress] triples = NonMaxSuppression(box_batch, score_batch, unlimited, overlap)
    kept = Gather<axis = 1>(triples, two)  best = Slice(kept, zero, most)
    column = Unsqueeze(scores, one)  table = Concat<axis = 1>(boxes, column, classes)  detections = Gather(table, best)
    count = Shape(best)  lacking = Sub(most, count)  pads = Concat<axis = 0>(zero, zero, lacking, zero)
    padded = Pad(detections, pads)  y = Unsqueeze(padded, zero)
}}"""


def detector(**changes):
    random = np.random.default_rng(0)
    weights = {
        "stem": random.normal(0, 0.15, (32, 3, STRIDE, STRIDE)),
        "body": random.normal(0, 0.08, (32, 32, 3, 3)),
        "to_sides": random.normal(0, 0.2, (4 * BINS, 32, 1, 1)),
        "to_classes": random.normal(0, 0.2, (CLASSES, 32, 1, 1)),
        "prior": np.full(CLASSES, -2.5),
        "lengths": np.arange(float(BINS)).reshape(1, BINS, 1, 1),
        "anchors": np.indices((SIDE, SIDE))[::-1].reshape(1, 2, -1) + 0.5,
    }
    shapes = {"by_bin": [1, 4, BINS, -1], "by_side": [1, 4, -1], "by_class": [1, CLASSES, -1], "widths": [4, CLASSES]}
    numbers = {"zero": [0], "one": [1], "two": 2, "zero_one": [0, 1], "most": [ROWS], "unlimited": [2**62]}
    settings = {"stride": float(STRIDE), "size": float(SIDE * STRIDE), "confidence": 0.25, "overlap": [0.7]}
    return parse(DETECTOR, **weights | shapes | numbers | settings | changes)


def near_ties_of(result):
    return [output["near_ties"] for output in result.report["runs"][0]["outputs"]]


# A picture that repeats gives many anchors the same score, up to rounding.
TILES = {"image": np.tile(np.random.default_rng(1).random((1, 3, 40, 40), np.float32), (8, 8))}


@pytest.mark.parametrize("precision", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("inputs", [None, TILES], ids=["made up", "tiles"])
def test_a_detector_with_nms_verifies(device, precision, inputs):
    result = camshaft.verify(detector(), device=device, precision=precision, inputs=inputs, kernels=True)
    assert result, result
    assert all(
        (kernel["own_error"] or 0) < result.report["tolerance"] for kernel in result.report["runs"][0]["kernels"]
    )
    if precision != "fp32" and inputs is None:
        assert near_ties_of(result) == [True] and "near ties" in str(result)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("change", "culprit"),
    [
        ({"overlap": [0.65]}, "suppress"),
        ({"confidence": 0.26}, "threshold"),
        ({"prior": np.full(CLASSES, -2.45)}, None),
    ],
    ids=["overlap", "confidence", "bias"],
)
def test_a_fault_in_a_detector_is_still_found(device, precision, change, culprit):
    everything = {"most": [SIDE * SIDE]}
    models = [detector(**everything | changes) for changes in ({}, change)]
    for model in models:
        model.graph.output[0].ClearField("type")
    result = camshaft.verify(models[0], camshaft.build(models[1], device=device, precision=precision, effort=0))
    assert not result and result.fault.kind == "graph"
    assert (culprit or "classify") in result.fault.nodes


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_tensorrts_suppression_plugin_verifies(device, precision):
    text = """g (float[1, 2000, 32] x) => (count, boxes, scores, classes) {
        a = MatMul(x, to_boxes)  centered = Abs(a)  b = MatMul(x, to_classes)  chances = Sigmoid(b)
        count, boxes, scores, classes = EfficientNMS_TRT<box_coding = 1, score_threshold = 0.25, iou_threshold = 0.45,
                                                         max_output_boxes = 100>(centered, chances) }"""
    random = np.random.default_rng(0)
    model = parse(text, to_boxes=random.normal(0, 9, (32, 4)), to_classes=random.normal(0, 0.1, (32, 8)))
    result = camshaft.verify(model, device=device, precision=precision)
    assert result, result


WEIGHTS = np.random.default_rng(2).normal(0, 0.2, (32, 1)) + np.random.default_rng(3).normal(0, 2e-4, (32, 500))
SELECTIONS = {
    "top k": "v, i = TopK(s, k) y = Gather(table, i)",
    "argmax": "i = ArgMax<axis = 1>(s) y = Gather(table, i)",
    "argmin of a transpose": "t = Transpose(s) y = ArgMin<axis = 0>(t)",
    "masked": "m = Where(allowed, s, fill) v, y = TopK(m, k)",
    "cut off": "p = Sigmoid(s) above = Less(least, p) kept = Where(above, p, fill) v, y = TopK(kept, k)",
    "comparison": "m = ReduceMean(s, one) above = Less(m, s) y = Cast<to = 1>(above)",
    "branch": """y = If(go) <then_branch = a () => (i) { v, i = TopK(s, k) },
                             else_branch = b () => (j) { u, j = TopK<largest = 0>(s, k) }>""",
}


def selector(nodes, weights=WEIGHTS):
    """Its 500 scores differ by about what fp16 rounds off."""
    text = f"g (float[64, 32] x, bool go) => (y, z) {{ [score] s = MatMul(x, w) {nodes} [other] z = Exp(x) }}"
    table = np.random.default_rng(4).normal(size=(500, 4))
    return parse(text, w=weights, table=table, k=[50], one=[1], allowed=np.arange(500) % 2 == 0, fill=-1e30, least=0.5)


@pytest.mark.parametrize("kind", SELECTIONS)
def test_a_swap_of_near_ties_is_no_fault(device, kind):
    result = camshaft.verify(selector(SELECTIONS[kind]), device=device, precision="fp16")
    assert result and near_ties_of(result) == [True, False], result


@pytest.mark.parametrize("kind", SELECTIONS)
def test_wrong_scores_are_no_near_ties(kind):
    wrong = WEIGHTS * np.linspace(0.9, 1.1, 500)
    engine = camshaft.build(selector(SELECTIONS[kind], wrong), device="cpu", precision="fp16")
    result = camshaft.verify(selector(SELECTIONS[kind]), engine)
    assert not result


def test_a_fault_elsewhere_is_not_laid_on_a_swap(device):
    faulty = selector(SELECTIONS["top k"])
    faulty.graph.node[-1].op_type = "Sigmoid"
    engine = camshaft.build(faulty, device=device, precision="fp16", effort=0)
    assert camshaft.verify(selector(SELECTIONS["top k"]), engine).fault.nodes == ("other",)


@pytest.mark.parametrize(
    ("meant", "built"),
    [
        ("v, y = TopK(s, k)", "v, y = TopK<largest = 0>(s, k)"),
        ("r = Relu(s) n = Neg(r) y = ArgMax(n)", "r = Relu(s) n = Neg(r) y = ArgMax<select_last_index = 1>(n)"),
    ],
    ids=["order", "exact ties"],
)
def test_a_wrong_decision_on_right_scores_is_a_fault(meant, built):
    assert not camshaft.verify(selector(meant), camshaft.build(selector(built), device="cpu", precision="fp16"))


def test_counts_get_no_allowance():
    def model(gain):
        text = "g (float[64, 32] x) => (y) { r = Round(x) s = MatMul(r, w) y = Less(k, s) }"
        return parse(text, w=np.full((32, 8), gain), k=16.0)

    assert not camshaft.verify(model(1.0), camshaft.build(model(1.00001), device="cpu"))


def test_expected_outputs_allow_for_near_ties_too():
    model = selector(SELECTIONS["top k"])
    inputs = {"x": np.random.default_rng(5).random((64, 32), np.float32), "go": np.array(True)}
    expected = camshaft._core.interpret(model, inputs)
    assert camshaft.verify(model, device="cpu", precision="fp16", inputs=inputs, expected=expected)
    assert not camshaft.verify(model, device="cpu", precision="fp16", inputs=inputs, expected={"y": -expected["y"]})


@pytest.mark.parametrize(
    "nodes",
    [
        "above = Greater(x, half) i = NonZero(above)",
        "above = Greater(x, half) i = Compress(x, above)",
        "r = Round(x) i = Unique(r)",
    ],
)
def test_the_unused_tail_of_a_list_of_positions_is_not_judged(device, nodes):
    def model(function):
        return parse(f"g (float[2100] x) => (i, y) {{ {nodes} [other] y = {function}(x) }}", half=0.5)

    result = camshaft.verify(model("Exp"), camshaft.build(model("Sigmoid"), device=device, effort=0))
    assert result.fault.nodes == ("other",)
    assert not any((kernel["own_error"] or 0) > 1e-6 for kernel in result.report["runs"][0]["kernels"])
