#include "base/axis_range.h"
#include "ir/composites.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

enum class Reduction : uint8_t { kMean, kSum, kNone };

/// The loss for log-probabilities [batch, classes, ...], under the node's labels, weights and attributes.
Value negative_log_likelihood(const OnnxNode& node, Value log_probabilities) {
  Graph& graph = node.graph();
  const Value classes_last = move_axis(log_probabilities, 1, -1);
  const Dims samples(classes_last.dims().begin(), classes_last.dims().end() - 1);
  const Value given = cast(input_with_dims(node, 1, samples), DType::kInt64);
  const Value counts = node.has_attribute("ignore_index") ? ~equal(given, node.integer("ignore_index"))
                                                          : full(graph, {DType::kBool, samples}, 1);
  const Value labels = select(counts, given, 0);

  Values indices;
  for (int axis = 0; axis < labels.rank(); ++axis) indices.push_back(iota(graph, samples, axis));
  indices.push_back(labels);
  Value weights = cast(counts, log_probabilities.dtype());
  if (node.has_input(2)) {
    weights = select(counts, gather(widened(input_with_dims(node, 2, {classes_last.dim(-1)})), 0, {labels}), 0.0);
  }
  const Value losses = select(counts, -gather(classes_last, 0, indices) * weights, 0.0);

  const auto reduction = node.choice<Reduction>(
      "reduction", {{"mean", Reduction::kMean}, {"sum", Reduction::kSum}, {"none", Reduction::kNone}});
  if (reduction == Reduction::kNone) return losses;
  const auto total = [](Value x) { return reduce(x, axis_range(0, x.rank()), Combiner::kSum, false); };
  return reduction == Reduction::kSum ? total(losses) : total(losses) / total(weights);
}

Values import_negative_log_likelihood_loss(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 2);
  return {stored_like(negative_log_likelihood(node, widened(x)), x)};
}

Values import_softmax_cross_entropy_loss(const OnnxNode& node) {
  const Value scores = node.input_of_min_rank(0, 2);
  const Value log_probabilities = log_softmax(widened(scores), 1);
  return {stored_like(negative_log_likelihood(node, log_probabilities), scores),
          stored_like(log_probabilities, scores)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "NegativeLogLikelihoodLoss", .since = 12, .lower = import_negative_log_likelihood_loss},
    {.name = "SoftmaxCrossEntropyLoss", .since = 12, .lower = import_softmax_cross_entropy_loss},
};

}  // namespace

OperatorTable loss_operators() { return kOperators; }

}  // namespace camshaft
