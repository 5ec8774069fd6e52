#include <cmath>
#include <limits>

#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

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

  const Sorted ranked = sort(cast(node.input(1), DType::kFloat32), 2, true, count);
  const Value least_score = optional_scalar(4, DType::kFloat32);
  const Value eligible =
      least_score ? less(least_score, ranked.values) : full(graph, {DType::kBool, ranked.values.dims()}, 1);
  const Value kept = suppress(gather(boxes, 0, {positions_along(graph, batch, 0, 3), ranked.positions}), eligible,
                              scalar_or_zero(2, DType::kInt64), scalar_or_zero(3, DType::kFloat32));

  const Value places = nonzero(reshape(kept, {kept.element_count()}));
  const Value group = places / dim_value(graph, count);
  const Value box = gather(reshape(ranked.positions, {kept.element_count()}), 0, {places});
  return {stack({group / dim_value(graph, classes), mod(group, dim_value(graph, classes)), box}, 1)};
}

/// The corners of EfficientNMS's boxes, [batch, count, classes, 4], decoded against the anchors if there are any.
Value efficient_nms_corners(const OnnxNode& node) {
  const auto [batch, count, classes] = node.input_dims<3>(1);
  const Value input = node.input(0).rank() == 3 ? unsqueeze(node.input(0), 2) : node.input_of_rank(0, 4);
  const Dims dims{batch, count, input.dim(2), 4};
  Pairs boxes(cast(with_dims(input, dims, {.cause = "the boxes are not four numbers for each row of scores"}),
                   DType::kFloat32));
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
  constexpr double kRejected = -std::numeric_limits<double>::infinity();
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

  const Sorted best =
      sort(reshape(select(kept, ranked.values, kRejected), {batch, candidates}), 1, true, min(candidates, limit));
  const Value image = positions_along(graph, batch, 0, 2);
  const Value winners = gather(reshape(numbers, {batch, candidates}), 0, {image, best.positions});
  const Value found = less(kRejected, best.values);
  const auto rows = [&](Value is_found, Value x, DType dtype) {
    return resize_axis(cast(select(is_found, x, 0), dtype), 1, limit, 0);
  };
  return {reduce(cast(found, DType::kInt32), {1}, Combiner::kSum),
          rows(unsqueeze(found, 2), gather(corners, 0, {image, winners}), node.input(0).dtype()),
          rows(found, best.values, node.input(0).dtype()),
          rows(found, winners / dim_value(graph, count), DType::kInt32)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "NonMaxSuppression", .since = 10, .lower = import_non_max_suppression},
    // Exporters put TensorRT's plugins in any of these domains.
    {.name = "EfficientNMS_TRT", .lower = import_efficient_nms},
    {.name = "EfficientNMS_TRT", .lower = import_efficient_nms, .domain = "TRT"},
    {.name = "EfficientNMS_TRT", .lower = import_efficient_nms, .domain = "trt.plugins"},
};

}  // namespace

OperatorTable detection_operators() { return kOperators; }

}  // namespace camshaft
