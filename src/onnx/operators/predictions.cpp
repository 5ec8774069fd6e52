#include "onnx/operators/predictions.h"

#include <limits>
#include <numbers>

#include "ir/composites.h"
#include "onnx/operators/lowering.h"

namespace camshaft {
namespace {

/// With Winitzki's approximation of the inverse error function, which ONNX's reference uses too.
Value probit(Value p) {
  constexpr double kA = 0.147;
  const Value x = p * 2.0 - 1.0;
  const Value logarithm = log((1.0 - x) * (1.0 + x));
  const Value middle = logarithm * 0.5 + 2 / (std::numbers::pi * kA);
  return map(ScalarFunction::kSign, {x}) * sqrt(sqrt(middle * middle - logarithm / kA) - middle) * std::numbers::sqrt2;
}

}  // namespace

Value feature_rows(const OnnxNode& node, DType dtype) {
  return cast(node.input(0).rank() == 1 ? unsqueeze(node.input(0), 0) : node.input_of_rank(0, 2), dtype);
}

PostTransform post_transform_of(const OnnxNode& node) {
  return node.choice<PostTransform>("post_transform", {{"NONE", PostTransform::kNone},
                                                       {"SOFTMAX", PostTransform::kSoftmax},
                                                       {"LOGISTIC", PostTransform::kLogistic},
                                                       {"SOFTMAX_ZERO", PostTransform::kSoftmaxOfNonZero},
                                                       {"PROBIT", PostTransform::kProbit}});
}

Value post_transform(Value scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::kNone: break;
    case PostTransform::kSoftmax: return softmax(scores, 1);
    case PostTransform::kLogistic: return sigmoid(scores);
    case PostTransform::kSoftmaxOfNonZero: {
      const Value is_zero = less_equal(abs(scores), 1e-7);
      return select(is_zero, 0.0, softmax(select(is_zero, -std::numeric_limits<double>::infinity(), scores), 1));
    }
    case PostTransform::kProbit: return probit(scores);
  }
  return scores;
}

Value class_labels(const OnnxNode& node, std::string_view integers_name) {
  const std::vector<std::string> strings = node.texts("classlabels_strings", {});
  const Value labels = strings.empty() ? int_vector(node.graph(), node.ints(integers_name))
                                       : constant(node.graph(), string_vector(strings));
  if (labels.dim(0) == 0) node.fail({.cause = "there are no class labels"});
  return labels;
}

Value best_labels(Value labels, Value scores) {
  return gather(labels, 0, {reduce(scores, {1}, Combiner::kArgMax, false)});
}

Value both_classes(Value second, bool is_probability) {
  return concat({is_probability ? 1.0 - second : -second, second}, 1);
}

}  // namespace camshaft
