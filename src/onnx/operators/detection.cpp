#include <cmath>
#include <limits>

#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

constexpr double kRejected = -std::numeric_limits<double>::infinity();

/// The two pairs of numbers in the last axis of a tensor of boxes: opposite corners, or a centre and a size.
struct Pairs {
  Value first;
  Value second;

  explicit Pairs(Value boxes) : first(slice_axis(boxes, -1, 0, 2)), second(slice_axis(boxes, -1, 2, 2)) {}
  Pairs(Value first_pair, Value second_pair) : first(first_pair), second(second_pair) {}

  Pairs centered_to_corners() const { return {first - second * 0.5, first + second * 0.5}; }
  Pairs ordered() const { return {min(first, second), max(first, second)}; }
  Value joined() const { return concat({first, second}, -1); }
};

/// Suppression along the last axis of `eligible`, whose other axes tell the groups apart.
Value suppress(Value ranked_boxes, Value eligible, Value limit, Value threshold) {
  const Dims& dims = eligible.dims();
  const Dim groups = product(std::span(dims).first(dims.size() - 1));
  return reshape(
      nms(reshape(ranked_boxes, {groups, dims.back(), 4}), reshape(eligible, {groups, dims.back()}), limit, threshold),
      dims);
}

/// Enough ranks for the boxes that pass in any one class. It is rounded up, so that few shapes need planning.
Dim read_most_passing(Value passes) {
  constexpr int64_t kStep = 64;
  constexpr int64_t kFewScores = 1 << 15;
  if (provably_le(passes.element_count(), kFewScores)) return passes.dim(2);
  const Value counts = reduce(cast(passes, DType::kInt32), {2}, Combiner::kSum);
  const Value most = max(reduce(counts, {0, 1, 2}, Combiner::kMax, false), 0);
  return min(read_dims(most / kStep, {0, kMaxExtent / kStep}, "most_passing").front() * kStep + kStep, passes.dim(2));
}

Values import_non_max_suppression(const OnnxNode& node) {
  Graph& graph = node.graph();
  const auto [batch, classes, count] = node.input_dims<3>(1);
  const auto optional_scalar = [&](int position, DType dtype) {
    const bool is_given = node.has_input(position) && !provably_equal(node.input(position).element_count(), 0);
    return is_given ? cast(node.scalar_input(position), dtype) : Value();
  };
  const auto scalar_or_zero = [&](int position, DType dtype) {
    const Value given = optional_scalar(position, dtype);
    return given ? given : scalar(graph, dtype, 0);
  };
  const Pairs given(cast(input_with_dims(node, 0, {batch, count, 4}), DType::kFloat32));
  const Value boxes = (node.flag("center_point_box") ? given.centered_to_corners() : given.ordered()).joined();

  const Value scores = cast(node.input(1), DType::kFloat32);
  const Value least_score = optional_scalar(4, DType::kFloat32);
  const Value passes = least_score ? less(least_score, scores) : Value();
  const Dim ranks = passes ? read_most_passing(passes) : count;
  const Sorted ranked = sort(passes ? select(passes, scores, kRejected) : scores, 2, true, ranks);
  const Value eligible =
      least_score ? less(least_score, ranked.values) : full(graph, {DType::kBool, ranked.values.dims()}, 1);
  const Value kept = suppress(gather(boxes, 0, {positions_along(graph, batch, 0, 3), ranked.positions}), eligible,
                              scalar_or_zero(2, DType::kInt64), scalar_or_zero(3, DType::kFloat32));

  const Value places = nonzero(reshape(kept, {kept.element_count()}));
  const Value group = places / dim_value(graph, ranks);
  const Value box = gather(reshape(ranked.positions, {kept.element_count()}), 0, {places});
  return {stack({group / dim_value(graph, classes), mod(group, dim_value(graph, classes)), box}, 1)};
}

/// Each image's best candidates among those that suppression kept, as a fixed number of rows.
struct Detections {
  Value found;
  Value numbers;
  Value scores;
  Value boxes;
  int64_t limit;

  /// `corners` is [batch, candidates, 4]. The others are [batch, groups, ranks], and `ranked_numbers` count candidates.
  Detections(Value corners, Value ranked_numbers, Value ranked_scores, Value kept, int64_t row_count)
      : limit(row_count) {
    const Dims flat{kept.dim(0), kept.dim(1) * kept.dim(2)};
    const Sorted best = sort(reshape(select(kept, ranked_scores, kRejected), flat), 1, true, min(flat[1], limit));
    const Value image = positions_along(corners.graph(), flat[0], 0, 2);
    found = less(kRejected, best.values);
    numbers = gather(reshape(ranked_numbers, flat), 0, {image, best.positions});
    scores = best.values;
    boxes = gather(corners, 0, {image, numbers});
  }

  Value count() const { return reduce(cast(found, DType::kInt32), {1}, Combiner::kSum); }
  /// `x`, with `fill` in the rows past the count.
  Value rows(Value x, DType dtype, int fill = 0) const {
    return resize_axis(cast(select(x.rank() == 3 ? unsqueeze(found, 2) : found, x, fill), dtype), 1, limit, fill);
  }
};

/// A plugin's boxes, as [batch, count, classes or 1, 4].
Value plugin_boxes(const OnnxNode& node, const Dim& batch, const Dim& count) {
  const Value input = node.input(0).rank() == 3 ? unsqueeze(node.input(0), 2) : node.input_of_rank(0, 4);
  const Dims dims{batch, count, input.dim(2), 4};
  return cast(with_dims(input, dims, {.cause = "the boxes are not four numbers for each row of scores"}),
              DType::kFloat32);
}

/// The corners of EfficientNMS's boxes, [batch, count, classes, 4], decoded against the anchors if there are any.
Value efficient_nms_corners(const OnnxNode& node) {
  const auto [batch, count, classes] = node.input_dims<3>(1);
  Pairs boxes(plugin_boxes(node, batch, count));
  const bool centered = node.flag("box_coding");
  if (node.has_input(2)) {
    const Value given = input_with_dims(node, 2, {node.input_dims<3>(2)[0], count, 4});
    const Pairs anchors(unsqueeze(cast(given, DType::kFloat32), 2));
    const Pairs low_high = anchors.ordered();
    boxes = centered ? Pairs(boxes.first * anchors.second + anchors.first, exp(boxes.second) * anchors.second)
                     : Pairs(boxes.ordered().first + low_high.first, boxes.ordered().second + low_high.second);
  }
  return broadcast((centered ? boxes.centered_to_corners() : boxes).joined(), {batch, count, classes, 4});
}

/// TensorRT's plugin. It gives a fixed number of rows, best first, of which those past the count are zero.
Values import_efficient_nms(const OnnxNode& node) {
  Graph& graph = node.graph();
  const auto [batch, count, classes] = node.input_dims<3>(1);
  const int64_t limit = node.positive_integer("max_output_boxes", 100);
  Value scores = cast(float_input(node, 1), DType::kFloat32);
  if (node.flag("score_activation")) scores = sigmoid(scores);
  const Value is_background = equal(iota(graph, classes), node.integer("background_class", -1));
  scores = select(less_equal(node.real("score_threshold", 0), scores) & ~is_background, scores, kRejected);

  // A candidate is a box with a class, numbered class * count + box. Each group of them is suppressed by itself.
  const Dim candidates = classes * count;
  const Dims grouped = node.flag("class_agnostic") ? Dims{batch, 1, candidates} : Dims{batch, classes, count};
  const Value corners = reshape(transpose(efficient_nms_corners(node), {0, 2, 1, 3}), {batch, candidates, 4});
  const Sorted ranked = sort(reshape(transpose(scores, {0, 2, 1}), grouped), 2, true, grouped[2]);
  const Value numbers = ranked.positions + positions_along(graph, grouped[1], 1, 3) * dim_value(graph, count);
  // The plugin suppresses at the threshold, and ONNX only above it. So at 0 the best box suppresses even those apart.
  const auto threshold = static_cast<float>(node.real("iou_threshold", 0.5));
  const Value kept =
      suppress(Pairs(gather(corners, 0, {positions_along(graph, batch, 0, 3), numbers})).ordered().joined(),
               less(kRejected, ranked.values), dim_value(graph, threshold <= 0 ? 1 : limit),
               scalar(graph, DType::kFloat32, std::nextafter(threshold, 0.0F)));

  const Detections best(corners, numbers, ranked.values, kept, limit);
  const DType dtype = node.input(0).dtype();
  return {best.count(), best.rows(best.boxes, dtype), best.rows(best.scores, dtype),
          best.rows(best.numbers / dim_value(graph, count), DType::kInt32)};
}

/// The attributes of TensorRT's BatchedNMS, which MMDeploy's spells differently.
struct BatchedNms {
  int64_t background_class;
  int64_t most_per_class;  ///< Before suppression. All of them, unless it is positive.
  int64_t rows;
  double score_threshold;
  double iou_threshold;
  bool clips;
  bool orders_corners = false;
  bool counts_pixels = false;  ///< Whether a box includes its far edge, and so is one wider and one taller.
};

/// Suppresses within each class. Candidates are numbered class * count + box.
Detections batched_nms(const OnnxNode& node, const BatchedNms& settings) {
  Graph& graph = node.graph();
  const Value given = float_input(node, 1);
  if (given.rank() != 4) node.input_of_rank(1, 3);
  const Dim batch = given.dim(0);
  const Dim count = given.dim(1);
  const Dim classes = given.dim(2);
  Value scores = cast(given.rank() == 4 ? squeeze(input_with_dims(node, 1, {batch, count, classes, 1}), 3) : given,
                      DType::kFloat32);
  const Value is_background = equal(iota(graph, classes), settings.background_class);
  scores = select(less(settings.score_threshold, scores) & ~is_background, scores, kRejected);

  const Value by_class =
      transpose(broadcast(plugin_boxes(node, batch, count), {batch, count, classes, 4}), {0, 2, 1, 3});
  const Value corners = reshape(by_class, {batch, classes * count, 4});
  const Sorted ranked = sort(transpose(scores, {0, 2, 1}), 2, true,
                             settings.most_per_class > 0 ? min(count, settings.most_per_class) : count);
  const Value numbers = ranked.positions + positions_along(graph, classes, 1, 3) * dim_value(graph, count);
  Pairs boxes(gather(corners, 0, {positions_along(graph, batch, 0, 3), numbers}));
  if (settings.orders_corners) boxes = boxes.ordered();
  if (settings.counts_pixels) boxes.second = boxes.second + 1.0;
  const Value kept = suppress(boxes.joined(), less(kRejected, ranked.values), dim_value(graph, settings.rows),
                              scalar(graph, DType::kFloat32, settings.iou_threshold));
  Detections best(corners, numbers, ranked.values, kept, settings.rows);
  if (settings.clips) best.boxes = clamp(best.boxes, 0.0, 1.0);
  return best;
}

Values import_batched_nms_dynamic(const OnnxNode& node) {
  const Detections best =
      batched_nms(node, {.background_class = node.integer("backgroundLabelId"),
                         .most_per_class = node.integer("topK"),
                         .rows = node.positive_integer("keepTopK"),
                         .score_threshold = node.real("scoreThreshold"),
                         .iou_threshold = node.real("iouThreshold"),
                         .clips = node.flag("clipBoxes", true),
                         .orders_corners = true,
                         .counts_pixels = !node.flag("isNormalized") && node.flag("caffeSemantics", true)});
  const DType dtype = node.input(0).dtype();
  return {best.count(), best.rows(best.boxes, dtype), best.rows(best.scores, dtype),
          best.rows(best.numbers / dim_value(node.graph(), node.input(1).dim(1)), dtype, -1)};
}

Values import_batched_nms(const OnnxNode& node) {
  Values outputs = import_batched_nms_dynamic(node);
  outputs.front() = squeeze(outputs.front(), 1);
  return outputs;
}

/// Gives boxes with their scores, labels, and the boxes' positions in the input.
Values import_mmdeploy_batched_nms(const OnnxNode& node) {
  Graph& graph = node.graph();
  const Detections best = batched_nms(node, {.background_class = node.integer("background_label_id"),
                                             .most_per_class = node.integer("topk"),
                                             .rows = node.positive_integer("keep_topk"),
                                             .score_threshold = node.real("score_threshold"),
                                             .iou_threshold = node.real("iou_threshold"),
                                             .clips = node.flag("clip_boxes", true)});
  const Value boxes = node.input(0);
  const Value count = dim_value(graph, boxes.dim(1));
  const Value boxes_per_image = dim_value(graph, boxes.rank() == 3 ? boxes.dim(1) : boxes.dim(1) * boxes.dim(2));
  return {best.rows(concat({best.boxes, unsqueeze(best.scores, 2)}, 2), boxes.dtype()),
          best.rows(best.numbers / count, DType::kInt32, -1),
          best.rows(mod(best.numbers, boxes_per_image), DType::kInt32, -1)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "NonMaxSuppression", .since = 10, .lower = import_non_max_suppression},
    {.name = "BatchedNMS_TRT", .lower = import_batched_nms, .domain = kAnyDomain},
    {.name = "BatchedNMSDynamic_TRT", .lower = import_batched_nms_dynamic, .domain = kAnyDomain},
    {.name = "EfficientNMS_TRT", .lower = import_efficient_nms, .domain = kAnyDomain},
    {.name = "TRTBatchedNMS", .lower = import_mmdeploy_batched_nms, .domain = kAnyDomain},
};

}  // namespace

OperatorTable detection_operators() { return kOperators; }

}  // namespace camshaft
