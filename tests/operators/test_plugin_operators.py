"""TensorRT's, MMDeploy's and MMCV's plugins, against standard operators in onnxruntime or against NumPy."""

import itertools
import math

import numpy as np
import pytest
from single_node import SingleNode, f32, i32, i64, integers, normal, random

import camshaft


def plugin(op_type, inputs, outputs=1, domain="mmdeploy", **attributes):
    return SingleNode(op_type, inputs, outputs, domain=domain, **attributes)


def uniform(low, high, *shape):
    return random.uniform(low, high, shape).astype(np.float32)


def boxes_within(size, *shape):
    corners = np.sort(uniform(0, size, *shape, 2, 2), axis=-2)
    return corners.reshape(*shape, 4)


@pytest.mark.parametrize("domain", ["", "mmcv", "mmdeploy", "trt.plugins", "com.example"])
def test_a_plugin_is_found_in_any_domain(domain, device):
    x, indices = normal(2, 6, 4), integers(0, 6, 2, 3)
    plugin("GatherTopk", [x, indices], domain=domain).check(device, [np.take_along_axis(x, indices[..., None], 1)])


def test_gather_topk_without_a_batch(device):
    x, indices = normal(6, 2, 2), i32([5, 0, 5])
    plugin("GatherTopk", [x, indices]).check(device, [x[indices]])


def test_a_registered_operator_wins_over_a_built_in_plugin():
    camshaft.register_operator("test.own_gather", "GatherTopk", infer=lambda x, _: x, run=lambda x, _: -x)
    x = normal(2, 6)
    plugin("GatherTopk", [x, integers(0, 6, 2, 3)], domain="test.own_gather").check("cpu", [-x])


@pytest.mark.parametrize(("mode", "padding", "align"), [(0, 0, 0), (1, 1, 1), (2, 2, 0), (0, 2, 1)])
def test_grid_sampler(mode, padding, align, device):
    inputs = [normal(2, 3, 5, 6), normal(2, 4, 3, 2)]
    words = {"mode": ["linear", "nearest", "cubic"][mode], "padding_mode": ["zeros", "border", "reflection"][padding]}
    expected = SingleNode("GridSample", inputs, align_corners=align, **words).onnxruntime()
    node = plugin("grid_sampler", inputs, interpolation_mode=mode, padding_mode=padding, align_corners=align)
    node.check(device, expected)


@pytest.mark.parametrize(
    ("name", "has_bias", "attributes"),
    [
        ("MMCVDeformConv2d", False, {"padding": [1, 1, 2, 2], "groups": 2, "deform_groups": 3}),
        ("MMCVDeformConv2d", False, {"padding": [1, 2], "groups": 2, "deform_groups": 3, "im2col_step": 32}),
        ("MMCVModulatedDeformConv2d", True, {"padding": [1, 2], "groups": 2, "deform_groups": 3}),
        ("ModulatedDeformConv2d", False, {"padding": [1, 2], "group": 2, "deformable_group": 3}),
    ],
)
def test_deformable_convolutions(name, has_bias, attributes, device):
    x, weights, offsets = normal(1, 6, 5, 4), normal(4, 3, 3, 2), normal(1, 36, 3, 6)
    mask = [normal(1, 18, 3, 6)] if "Modulated" in name else []
    bias = normal(4) if has_bias else None
    standard = {"pads": [1, 2, 1, 2], "strides": [2, 1], "dilations": [1, 2], "group": 2, "offset_group": 3}
    expected = SingleNode("DeformConv", [x, weights, offsets, bias, *mask], **standard).onnx_reference()
    node = plugin(name, [x, offsets, *mask, weights, bias], stride=[2, 1], dilation=[1, 2], **attributes)
    node.check(device, expected)


def attention_inputs(shapes=((4, 5), (2, 3), (1, 2))):
    locations = uniform(-0.3, 1.3, 2, 5, 3, 3, 2, 2)
    return [normal(2, 28, 3, 4), i64(shapes), i64([0, 20, 26]), locations, normal(2, 5, 3, 3, 2)]


def test_deformable_attention(device):
    values, shapes, starts, locations, weights = inputs = attention_inputs()
    expected = np.zeros((2, 5, 3, 4), np.float32)
    for level, head in itertools.product(range(3), range(3)):
        image = values[:, starts[level] :, head][:, : shapes[level].prod()].reshape(2, *shapes[level], 4)
        grid = locations[:, :, head, level] * 2 - 1
        (samples,) = SingleNode("GridSample", [image.transpose(0, 3, 1, 2).copy(), grid]).onnxruntime()
        expected[:, :, head] += np.einsum("ncqp,nqp->nqc", samples, weights[:, :, head, level])
    plugin("MultiscaleDeformableAttnPlugin_TRT", inputs).check(device, [expected])
    plugin("MMCVMultiScaleDeformableAttention", inputs, im2col_step=64).check(device, [expected.reshape(2, 5, 12)])


def test_normalizations(device):
    x, scale, bias = normal(2, 6, 3, 4), normal(6), normal(6)
    (y,) = SingleNode("InstanceNormalization", [x, scale, bias], epsilon=0.1).onnxruntime()
    plugin("TRTInstanceNormalization", [x, scale, bias], epsilon=0.1).check(device, [y])
    parameters = {"scales": scale.tolist(), "bias": bias.tolist(), "epsilon": 0.1}
    plugin("InstanceNormalization_TRT", [x], **parameters).check(device, [y])
    plugin("InstanceNormalization_TRT", [x], relu=1, alpha=0.25, **parameters).check(device, [np.maximum(y, y / 4)])

    groups = x.reshape(2, 3, -1)
    y = ((groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 0.1)).reshape(x.shape)
    scale, bias = scale.reshape(1, 6, 1, 1), bias.reshape(1, 6, 1, 1)
    plugin("GroupNormalizationPlugin", [x, scale, bias], num_groups=3, eps=0.1).check(device, [y * scale + bias])


def bilinear(image, y, x):
    """Of a [channels, height, width] image, at a point that is clamped to it."""
    rows, columns = (
        np.maximum(1 - np.abs(np.arange(size) - np.clip(at, 0, size - 1)), 0)
        for at, size in zip((y, x), image.shape[1:], strict=True)
    )
    return np.einsum("chw,h,w->c", image, rows, columns)


def pool_bins(image, rows, columns, pooling=np.mean, zero_outside=True):
    """`rows` and `columns` hold the coordinates of each bin's samples."""

    def sample(y, x):
        is_inside = -1 <= y <= image.shape[1] and -1 <= x <= image.shape[2]
        return bilinear(image, y, x) * (is_inside or not zero_outside)

    bins = [[pooling([sample(y, x) for y in ys for x in xs], axis=0) for xs in columns] for ys in rows]
    return f32(bins).transpose(2, 0, 1)


def mmcv_region(image, box, scale, aligned, ratio, pooling):
    def coordinates(start, end, bins):
        length = max((end - start) * scale, 0 if aligned else 1)
        count = ratio or math.ceil(length / bins)
        return (start * scale - aligned / 2 + (np.arange(bins * count) + 0.5) * length / bins / count).reshape(bins, -1)

    return pool_bins(image, coordinates(box[1], box[3], 2), coordinates(box[0], box[2], 3), pooling)


BINS = {"output_height": 2, "output_width": 3}


@pytest.mark.parametrize(("mode", "shifted", "ratio"), [(1, 1, 0), (0, 0, 2)])
def test_roi_align_plugin(mode, shifted, ratio, device):
    inputs = [normal(2, 3, 8, 9), boxes_within(18, 5), integers(0, 2, 5)]
    shared = {"sampling_ratio": ratio, "spatial_scale": 0.5, **BINS}
    words = {
        "mode": ["max", "avg"][mode],
        "coordinate_transformation_mode": ["output_half_pixel", "half_pixel"][shifted],
    }
    expected = SingleNode("RoiAlign", inputs, **words, **shared).onnxruntime()
    plugin("ROIAlign_TRT", inputs, mode=mode, coordinate_transformation_mode=shifted, **shared).check(device, expected)


@pytest.mark.parametrize(("mode", "aligned", "ratio"), [("avg", 1, 0), ("max", 0, 2)])
def test_mmcv_roi_align(mode, aligned, ratio, device):
    x, rois = normal(2, 3, 8, 9), np.hstack([f32([[1], [0], [1]]), boxes_within(20, 3)])
    pooling = np.mean if mode == "avg" else np.max
    expected = np.stack([mmcv_region(x[int(roi[0])], roi[1:], 0.5, aligned, ratio, pooling) for roi in rois])
    node = plugin(
        "MMCVRoiAlign", [x, rois], mode=mode, aligned=aligned, sampling_ratio=ratio, spatial_scale=0.5, **BINS
    )
    node.check(device, [expected])


def feature_maps(levels):
    return [normal(2, 3, 16 >> level, 24 >> level) for level in range(levels)]


REGIONS = f32([[3, 4, 9, 8], [10, 5, 27, 22], [50, 20, 96, 45], [0, 0, 96, 64], [-9, 40, 30, 75], [90, 60, 95.5, 63]])


@pytest.mark.parametrize(
    ("levels", "mode", "aligned", "ratio", "factor"), [(3, 1, 1, 0, -1.0), (3, 0, 0, 2, 1.3), (1, 1, 1, 2, 1.0)]
)
def test_multi_level_roi_align(levels, mode, aligned, ratio, factor, device):
    maps, rois = feature_maps(levels), np.hstack([f32(np.arange(6)[:, None] % 2), REGIONS])
    expected = []
    for image, box in zip(np.arange(6) % 2, REGIONS, strict=True):
        sides, centre = box[2:] - box[:2], (box[2:] + box[:2]) / 2
        level = int(np.clip(np.floor(np.log2(np.sqrt(sides.prod()) / 8 + 1e-6)), 0, levels - 1))
        half = (sides + 1) * factor / 2 - 0.5 if factor > 0 else sides / 2
        corners = np.hstack([centre - half, centre + half])
        expected.append(
            mmcv_region(maps[level][image], corners, 0.25 / 2**level, aligned, ratio, [np.max, np.mean][mode])
        )
    settings = {"pool_mode": mode, "aligned": aligned, "sampling_ratio": ratio, "roi_scale_factor": factor, **BINS}
    strides = [4.0 * 2**level for level in range(levels)]
    node = plugin("MMCVMultiLevelRoiAlign", [rois, *maps], featmap_strides=strides, finest_scale=8, **settings)
    node.check(device, [np.stack(expected)])


@pytest.mark.parametrize(
    ("transform", "ratio", "swap", "absolute", "plus_one"),
    [(2, 0, 0, 1, 0), (1, 2, 0, 1, 1), (0, 0, 1, 0, 0), (-1, 2, 1, 0, 0)],
)
def test_pyramid_roi_align(transform, ratio, swap, absolute, plus_one, device):
    def coordinates(start, end, extent):
        scale = extent - (transform == -1)
        length = (end - start) * scale
        count = ratio or max(math.ceil(length / 3), 1)
        steps = (np.arange(3 * count) + (transform > 0) / 2) / count
        return (start * scale - (transform == 2) / 2 + steps * length / (3 - (transform == -1))).reshape(3, -1)

    maps, size = feature_maps(4), f32([96, 64, 96, 64])
    expected = []
    for number, (left, top, right, bottom) in enumerate(np.clip(REGIONS / size, 0, 1)):
        area = ((right - left) * 96 + plus_one) * ((bottom - top) * 64 + plus_one)
        image = maps[sum(area > side**2 for side in (12, 24, 48))][number // 3]
        rows, columns = coordinates(top, bottom, image.shape[1]), coordinates(left, right, image.shape[2])
        expected.append(pool_bins(image, rows, columns, zero_outside=False))
    rois = (REGIONS if absolute else REGIONS / size)[:, [1, 0, 3, 2] if swap else [2, 1, 0, 3]]
    coordinate_flags = {"transform": transform, "swap": swap, "absolute": absolute, "plusone": plus_one}
    settings = {f"roi_coords_{name}": value for name, value in coordinate_flags.items()}
    settings |= {"pooled_size": 3, "image_size": [64, 96], "fpn_scale": 24, "sampling_ratio": ratio}
    node = plugin("PyramidROIAlign_TRT", [np.ascontiguousarray(rois.reshape(2, 3, 4)), *maps], **settings)
    node.check(device, [np.reshape(expected, (2, 3, 3, 3, 3))])


def test_legacy_pyramid_roi_align(device):
    maps, rois = feature_maps(4), f32([[[0.2, 0.3, 0.2 + side, 0.3 + side] for side in (0.07, 0.08, 0.16, 0.32)]] * 2)
    expected = np.zeros((2, 4, 3, 3, 3), np.float32)
    for image, level in np.ndindex(2, 4):
        (top, left, bottom, right), x = rois[image, level], maps[level][image]
        rows, columns = np.linspace([top], [bottom], 3), np.linspace([left], [right], 3)
        expected[image, level] = pool_bins(x, rows * (x.shape[1] - 1), columns * (x.shape[2] - 1))
    plugin("PyramidROIAlign_TRT", [rois, *maps], legacy=1, pooled_size=3, sampling_ratio=2).check(device, [expected])


def suppress(boxes, scores, *, top, rows, background, edge=0):
    """Boxes, scores, labels and positions in `boxes`, for a score threshold of 0.4 and an IoU threshold of 0.3."""

    def overlap(a, b):
        shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + edge, 0).prod()
        return shared / ((a[2:] - a[:2] + edge).prod() + (b[2:] - b[:2] + edge).prod() - shared)

    table = np.tile(f32([0, 0, 0, 0, 0, -1, -1]), (len(boxes), rows, 1))
    for image in range(len(boxes)):
        found = []
        for label in set(range(scores.shape[2])) - {background}:
            column, kept = label % boxes.shape[2], []
            for box in np.argsort(-scores[image, :, label])[:top]:
                corners, score = boxes[image, box, column], scores[image, box, label]
                if score > 0.4 and all(overlap(corners, other) <= 0.3 for other in kept):
                    kept.append(corners)
                    found.append([*corners, score, label, column * boxes.shape[1] + box])
        for row, detection in enumerate(sorted(found, key=lambda detection: -detection[4])[:rows]):
            table[image, row] = detection
    return table[..., :4], table[..., 4], table[..., 5], table[..., 6]


def mmdeploy_nms(boxes, scores, **attributes):
    settings = {"background_label_id": -1, "topk": -1, "keep_topk": 5, "score_threshold": 0.4, "iou_threshold": 0.3}
    return plugin("TRTBatchedNMS", [boxes, scores], 3, clip_boxes=0, return_index=1, **settings | attributes)


@pytest.mark.parametrize(("box_classes", "top", "rows", "background"), [(1, 8, 6, -1), (3, 100, 70, 1), (1, -1, 30, 0)])
def test_mmdeploy_batched_nms(box_classes, top, rows, background, device):
    boxes, scores = boxes_within(6, 2, 20, box_classes), uniform(0, 1, 2, 20, 3)
    corners, best, labels, positions = suppress(
        boxes, scores, top=top if top > 0 else None, rows=rows, background=background
    )
    node = mmdeploy_nms(boxes, scores, topk=top, keep_topk=rows, background_label_id=background)
    node.check(device, [np.dstack([corners, best]), i32(labels), i32(positions)], tolerance=0)


@pytest.mark.parametrize(("name", "normalized"), [("BatchedNMS_TRT", 1), ("BatchedNMSDynamic_TRT", 0)])
def test_batched_nms(name, normalized, device):
    boxes, scores = boxes_within(1.2 if normalized else 8, 2, 20, 1), uniform(0, 1, 2, 20, 3)
    corners, best, labels, _ = suppress(boxes, scores, top=18, rows=17, background=0, edge=1 - normalized)
    counts = i32((labels >= 0).sum(1, keepdims="Dynamic" in name))
    settings = {"shareLocation": 1, "backgroundLabelId": 0, "numClasses": 3, "topK": 18, "keepTopK": 17}
    settings |= {"scoreThreshold": 0.4, "iouThreshold": 0.3, "isNormalized": normalized, "clipBoxes": normalized}
    node = plugin(name, [boxes, scores[..., None] if normalized else scores], 4, **settings)
    node.check(device, [counts, corners.clip(0, 1) if normalized else corners, best, labels], tolerance=0)


def test_batched_nms_of_no_boxes(device):
    nothing = np.full((1, 5), -1, np.int32)
    mmdeploy_nms(normal(1, 0, 1, 4), normal(1, 0, 3)).check(device, [np.zeros((1, 5, 5), np.float32), nothing, nothing])


PYRAMID = {"featmap_strides": [4.0, 8.0, 16.0], "finest_scale": 8, "sampling_ratio": 0}


def test_multi_level_roi_align_of_no_regions(device):
    node = plugin("MMCVMultiLevelRoiAlign", [normal(0, 5), *feature_maps(3)], **PYRAMID)
    node.check(device, [normal(0, 3, 7, 7)])


@pytest.mark.parametrize(
    "node",
    [
        plugin(
            "MMCVMultiLevelRoiAlign", [np.hstack([np.ones((6, 1), np.float32), REGIONS]), *feature_maps(3)], **PYRAMID
        ),
        plugin("PyramidROIAlign_TRT", [REGIONS.reshape(2, 3, 4), *feature_maps(4)], image_size=[64, 96], fpn_scale=24),
        plugin("MultiscaleDeformableAttnPlugin_TRT", attention_inputs()),
        plugin("GroupNormalizationPlugin", [normal(2, 4, 3, 3), normal(4), normal(4)], num_groups=2),
        plugin("InstanceNormalization_TRT", [normal(2, 2, 3, 3)], scales=[1.0, 2.0], bias=[0.5, 0.0], relu=1),
        mmdeploy_nms(boxes_within(6, 1, 9, 1), f32(random.permutation(18).reshape(1, 9, 2) / 16)),
    ],
    ids=lambda node: node.node.op_type,
)
def test_float16_inputs_give_float16_results(node, device):
    def retyped(arrays, old, new):
        return [x.astype(new) if x.dtype == old else x for x in arrays]

    halves = retyped(node.inputs.values(), np.float32, np.float16)
    node.inputs = dict(zip(node.inputs, retyped(halves, np.float16, np.float32), strict=True))
    expected = retyped(node.run(device), np.float32, np.float16)
    node.inputs = dict(zip(node.inputs, halves, strict=True))
    node.check(device, expected, tolerance=2e-3)


IMAGE = normal(1, 2, 4, 4)
DEFORMED = [IMAGE, normal(1, 2, 4, 4), normal(3, 2, 1, 1)]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (plugin("grid_sampler", [IMAGE, normal(1, 2, 2, 2)], padding_mode=3), "from 0 to 2"),
        (plugin("GatherTopk", [normal(2, 6), integers(0, 6, 3, 2)]), "input 1 should have shape"),
        (plugin("MMCVDeformConv2d", DEFORMED, stride=[0, 1]), "at least 1"),
        (plugin("MMCVDeformConv2d", DEFORMED, padding=[1, 2, 3]), "padding"),
        (plugin("MMCVDeformConv2d", DEFORMED, padding=[1, 1]), "input 1 should have shape"),
        (plugin("MultiscaleDeformableAttnPlugin_TRT", attention_inputs([(4, 5), (2, 3), (2, 2)])), "level 2 does not"),
        (plugin("InstanceNormalization_TRT", [IMAGE], scales=[1.0], bias=[0.0, 0.0]), "each channel"),
        (plugin("GroupNormalizationPlugin", [IMAGE, normal(3), normal(2)]), "each channel"),
        (plugin("MMCVMultiLevelRoiAlign", [normal(1, 5), IMAGE, IMAGE], featmap_strides=[4.0]), "featmap_strides"),
        (plugin("MMCVMultiLevelRoiAlign", [normal(1, 5), IMAGE], featmap_strides=[0.0]), "not positive"),
        (plugin("PyramidROIAlign_TRT", [normal(1, 1, 4), IMAGE], roi_coords_transform=3), "roi_coords_transform"),
        (mmdeploy_nms(normal(1, 5, 1, 4), normal(1, 6, 3)), "four numbers for each row"),
        (mmdeploy_nms(normal(1, 5, 1, 4), normal(1, 5, 3), keep_topk=-1), "keep_topk"),
    ],
)
def test_refusals(node, message):
    with pytest.raises(camshaft.Error, match=message):
        node.run("cpu", weights=list(node.inputs)[1:])
