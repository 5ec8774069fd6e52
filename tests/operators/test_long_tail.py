"""Attributes and sizes that ONNX's own node tests leave out."""

import numpy as np
import pytest
from single_node import SingleNode, f32, i32, i64, integers, normal, random

import camshaft


def recurrent(op_type, directions, lengths=None, steps=5, **attributes):
    gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}[op_type]
    weights = [
        normal(directions, gates * 4, 6) / 2,
        normal(directions, gates * 4, 4) / 2,
        normal(directions, gates * 8),
    ]
    inputs = [normal(steps, 3, 6), *weights, lengths, *(normal(directions, 3, 4) for _ in range(states))]
    peepholes = [normal(directions, 12)] if op_type == "LSTM" else []
    return SingleNode(op_type, inputs + peepholes, 1 + states, hidden_size=4, **attributes)


def boxes(*shape, size=20):
    corners = f32(random.uniform(-2, size, (*shape, 2)))
    return np.concatenate([corners, corners + f32(random.uniform(0, size / 2, (*shape, 2)))], axis=-1)


def roi_align(count=6, **attributes):
    inputs = [normal(2, 3, 11, 13), boxes(count), integers(0, 2, count)]
    return SingleNode("RoiAlign", inputs, output_height=2, output_width=3, spatial_scale=0.6, **attributes)


LENGTHS = i32([5, 2, 3])
BOTH = {"direction": "bidirectional"}

CASES = {
    "rnn": recurrent("RNN", 2, LENGTHS, activations=["Softsign", "Relu"], **BOTH),
    "rnn_clip": recurrent("RNN", 1, direction="reverse", clip=0.5),
    "gru": recurrent("GRU", 2, LENGTHS, **BOTH),
    "gru_linear_before_reset": recurrent("GRU", 1, LENGTHS, direction="reverse", linear_before_reset=1, clip=1.5),
    "lstm": recurrent("LSTM", 2, LENGTHS, **BOTH),
    "lstm_one_step": recurrent("LSTM", 1, steps=1, input_forget=1),
    "lstm_activations": recurrent(
        "LSTM",
        1,
        activations=["HardSigmoid", "ScaledTanh", "LeakyRelu"],
        activation_alpha=[0.3, 0.8, 0.1],
        activation_beta=[0.4, 0.7],
        clip=2.0,
    ),
    "stft": SingleNode("STFT", [normal(2, 100, 1), i64(7), normal(20)]),
    "stft_complex": SingleNode("STFT", [normal(2, 40, 2), i64(5), None, i64(16)], onesided=0),
    "mel": SingleNode("MelWeightMatrix", [i64(40), i64(400), i64(16000), f32(20), f32(7600)]),
    "window": SingleNode("BlackmanWindow", [i64(33)], periodic=0),
    "roi_align": roi_align(),
    "roi_align_opset_10": roi_align(opset=10, sampling_ratio=2),
    "roi_align_max": roi_align(mode="max", coordinate_transformation_mode="output_half_pixel"),
    "roi_align_nothing": roi_align(0),
    "max_roi_pool": SingleNode(
        "MaxRoiPool",
        [normal(2, 3, 11, 13), np.concatenate([f32(integers(0, 2, 6, 1)), boxes(6)], axis=1)],
        pooled_shape=[2, 3],
        spatial_scale=0.7,
    ),
    "affine_grid": SingleNode("AffineGrid", [normal(2, 3, 4), i64([2, 1, 3, 4, 5])], align_corners=1),
    "col2im": SingleNode(
        "Col2Im", [normal(2, 12, 12), i64([6, 7]), i64([2, 3])], strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 1]
    ),
    "max_unpool": SingleNode("MaxUnpool", [normal(1, 2, 2), i64([[[1, 2], [4, 7]]])], kernel_shape=[2], strides=[2]),
    "nms": SingleNode("NonMaxSuppression", [boxes(2, 300), normal(2, 3, 300), i64([2**63 - 1]), f32([0.3]), f32([0])]),
    "nms_centered": SingleNode(
        "NonMaxSuppression", [np.abs(boxes(1, 50)), normal(1, 2, 50), i64([4]), f32([0.5])], center_point_box=1
    ),
    "nms_nothing": SingleNode("NonMaxSuppression", [boxes(1, 0), normal(1, 2, 0), i64([4]), f32([0.5])]),
    "loss": SingleNode(
        "SoftmaxCrossEntropyLoss", [normal(3, 4, 2), integers(-1, 4, 3, 2), normal(4)], 2, ignore_index=-1
    ),
    "determinant": SingleNode("Det", [normal(2, 3, 5, 5)]),
    **{
        f"max_pool_positions_{order}": SingleNode(
            "MaxPool",
            [np.round(normal(2, 3, 5, 9, 8))],
            2,
            kernel_shape=[2, 3, 3],
            strides=[1, 2, 2],
            dilations=[1, 2, 1],
            pads=[1, 1, 1, 0, 2, 1],
            storage_order=order,
        )
        for order in (0, 1)
    },
    "tf_idf": SingleNode(
        "TfIdfVectorizer",
        [integers(1, 4, 3, 12)],
        mode="TFIDF",
        pool_int64s=[1, 3, 1, 2, 3, 3, 1, 2, 3],
        ngram_counts=[0, 2, 6],
        ngram_indexes=[4, 0, 1, 3, 2],
        weights=[0.5, 1.0, 2.0, 3.0, 5.0],
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
    ),
    "split": SingleNode("StringSplit", [np.array([["  a b  c d", ""], ["x", "y z"]], object)], 2, maxsplit=2),
}
for mode in ("nearest", "linear", "cubic"):
    for padding in ("zeros", "border", "reflection"):
        for align in (0, 1):
            CASES[f"grid_sample_{mode}_{padding}_{align}"] = SingleNode(
                "GridSample",
                [normal(2, 3, 4, 5), normal(2, 6, 7, 2) * 2],
                mode=mode,
                padding_mode=padding,
                align_corners=align,
            )


@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(name, device):
    CASES[name].check(device)


def test_a_batch_first_layer_matches_the_transposed_one(device):
    x, *weights = normal(5, 3, 6), normal(2, 12, 6), normal(2, 12, 4)
    state = normal(2, 3, 4)
    y, last = SingleNode("GRU", [x, *weights, None, None, state], 2, hidden_size=4, **BOTH).onnxruntime()
    inputs = [x.swapaxes(0, 1).copy(), *weights, None, None, state.swapaxes(0, 1).copy()]
    batch_first = SingleNode("GRU", inputs, 2, hidden_size=4, layout=1, **BOTH)
    batch_first.check(device, [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


def test_a_recurrent_layer_takes_an_empty_sequence(device):
    layer = recurrent("GRU", 2, steps=0, **BOTH)
    layer.check(device, [normal(0, 2, 3, 4), layer.inputs["in5"]])


def test_deformable_convolution(device):
    inputs = [normal(2, 4, 5, 6), normal(6, 2, 2, 3), normal(2, 24, 3, 4) * 2, normal(6), normal(2, 12, 3, 4)]
    node = SingleNode("DeformConv", inputs, group=2, offset_group=2, strides=[2, 1], dilations=[1, 2], pads=[1] * 4)
    node.check(device, node.onnx_reference())


def parts(z):
    return f32(np.stack([z.real, z.imag], axis=-1))


@pytest.mark.parametrize("length", [1, 15, 16, 521, 1200])
def test_fourier_transforms(length, device):
    z = normal(2, 40) + 1j * normal(2, 40)
    real = f32(z.real[..., None])
    SingleNode("DFT", [parts(z), i64(length)]).check(device, [parts(np.fft.fft(z, length))])
    SingleNode("DFT", [parts(z), i64(length)], inverse=1).check(device, [parts(np.fft.ifft(z, length))])
    SingleNode("DFT", [real, i64(length)], onesided=1).check(device, [parts(np.fft.rfft(z.real, length))])
    restored = f32(np.fft.irfft(z, length)[..., None])
    SingleNode("DFT", [parts(z), i64(length)], onesided=1, inverse=1).check(device, [restored])


def test_a_long_transform_is_split(device):
    x = normal(1, 1 << 19, 1)
    (got,) = SingleNode("DFT", [x], onesided=1).run(device)
    np.testing.assert_allclose(got, parts(np.fft.rfft(x[..., 0].astype(float))), atol=1e-3)


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_transform_of_prime_length_takes_memory_in_proportion(symbolic):
    x = normal(1, 10007, 1)
    engine = camshaft.build(SingleNode("DFT", [x], onesided=1).model(symbolic=symbolic), device="cpu")
    np.testing.assert_allclose(engine.run({"in0": x})["out0"], parts(np.fft.rfft(x[..., 0].astype(float))), atol=1e-4)
    assert engine.peak_memory_bytes() < 1000 * x.size


def test_roi_align_leaves_out_pixels_that_no_sample_touches(device):
    image = np.ones((1, 2, 12, 12), np.float32)
    image[..., 0, :] = image[..., :, 0] = np.inf
    node = SingleNode("RoiAlign", [image, f32([[3, 3, 11, 11], [4, 4, 5, 5]]), i64([0, 0])])
    node.check(device, [np.ones((2, 2, 1, 1), np.float32)])


def efficient_nms_by_definition(corners, scores, limit, agnostic):
    """Greedy, for one image, with thresholds of 0.5 for scores and 0.3 for overlaps. Class 0 is the background."""

    def overlap(a, b):
        common = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
        return common / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - common)

    kept = []
    for score, box, label in sorted(((s, *place) for place, s in np.ndenumerate(scores)), reverse=True):
        rivals = [other for _, other, other_label in kept if agnostic or other_label == label]
        if score >= 0.5 and label != 0 and all(overlap(corners[box], corners[other]) < 0.3 for other in rivals):
            kept.append((score, box, label))
    rows = np.zeros((limit, 6), np.float32)
    for row, (score, box, label) in zip(rows, kept, strict=False):
        row[:] = [*corners[box], score, label]
    return i32([min(len(kept), limit)]), rows[:, :4], rows[:, 4], i32(rows[:, 5])


@pytest.mark.parametrize(("limit", "agnostic", "anchored"), [(5, 0, False), (200, 0, False), (30, 1, True)])
def test_efficient_nms(limit, agnostic, anchored, device):
    corners, scores = boxes(2, 40, size=8), f32(random.random((2, 40, 3)))
    inputs = [corners, scores]
    if anchored:
        anchors = np.abs(normal(1, 40, 4)) + 1
        centers, sizes = (corners[..., :2] + corners[..., 2:]) / 2, corners[..., 2:] - corners[..., :2]
        deltas = [(centers - anchors[..., :2]) / anchors[..., 2:], np.log(sizes / anchors[..., 2:])]
        inputs = [np.concatenate(deltas, axis=-1), scores, anchors]
    images = [efficient_nms_by_definition(*image, limit, agnostic) for image in zip(corners, scores, strict=True)]
    settings = {"score_threshold": 0.5, "iou_threshold": 0.3, "background_class": 0, "box_coding": int(anchored)}
    node = SingleNode(
        "EfficientNMS_TRT", inputs, 4, domain="TRT", max_output_boxes=limit, class_agnostic=agnostic, **settings
    )
    node.check(device, [np.stack(output) for output in zip(*images, strict=True)])


def test_a_query_that_may_see_no_key_gives_zeros(device):
    mask = np.array([[False] * 3, [True] * 3])
    for softcap in (0.0, 2.0):
        inputs = [normal(1, 2, 2, 8), normal(1, 1, 3, 8), normal(1, 1, 3, 8), mask]
        (y,) = SingleNode("Attention", inputs, opset=23, softcap=softcap).run(device)
        assert not y[:, :, 0].any()
        assert np.isfinite(y).all()
        assert y[:, :, 1].all()


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (recurrent("LSTM", 1, **BOTH), r"input \d should have shape \[2, "),
        (recurrent("RNN", 1, activations=["Swish"]), 'no activation named "Swish"'),
        (SingleNode("STFT", [normal(1, 10, 1), i64(2), normal(20)]), "does not hold one whole frame"),
        (SingleNode("RoiAlign", [normal(1, 1, 4, 4), boxes(1), i64([3])]), "out of range"),
        (SingleNode("TensorScatter", [normal(1, 4, 2), normal(1, 2, 2), i64([3])], opset=24), "out of range"),
        (SingleNode("Det", [normal(2, 3)]), "not square"),
        (SingleNode("RegexFullMatch", [np.array(["a"], object)], pattern="(a"), "pattern is invalid"),
    ],
)
def test_bad_input_names_the_node(node, message, device):
    with pytest.raises(camshaft.Error, match=f"under_test.*{message}"):
        node.run(device)
