#include <algorithm>

#include "base/host_tensor.h"
#include "base/work.h"
#include "calls/custom_operators.h"
#include "reference/evaluate_constant.h"
#include "reference/folding_allowance.h"
#include "reference/interpreter.h"

namespace camshaft {
namespace {

/// Whether equal operands may give different results.
bool may_vary(const Node& node) {
  return node.op() == Op::kRandomKey || is_custom_call(node) ||
         std::ranges::any_of(node.regions(), [](const auto& region) {
           return std::ranges::any_of(region->ordered_nodes(), [](const Node* inner) { return may_vary(*inner); });
         });
}

/// Whether constant operands make the node's results constant.
bool is_foldable(const Node& node) {
  return node.op() != Op::kParameter && node.defined_symbols().empty() && symbols_used_by(node).empty() &&
         !may_vary(node);
}

/// In proportion to the operands, so that weights of any size can be converted.
int64_t most_steps_for(const Tensors& operands) {
  int64_t elements = 0;
  for (const Tensor& operand : operands) elements += operand.element_count();
  return (int64_t{1} << 28) + 64 * elements;
}

std::shared_ptr<const void> reserve_result(Value result) {
  if (result.op() == Op::kConstant || result.op() == Op::kReshape) return nullptr;
  const int64_t count = element_count(Bindings().evaluate(result.dims()));
  return FoldingAllowance::reserve(count * size_of(result.dtype()));
}

Tensor holding(const Tensor& tensor, std::shared_ptr<const void> reservation) {
  if (!reservation) return tensor;
  const auto owner = std::make_shared<std::pair<Tensor, std::shared_ptr<const void>>>(tensor, std::move(reservation));
  return {tensor.dtype(), tensor.shape(), tensor.data(), owner};
}

/// Nothing if the node is too costly, or fails: it may lie in a branch that is never taken, so its error is left to
/// run time.
std::optional<Tensors> try_evaluate_node(const Node& node, const Tensors& operands) {
  try {
    std::vector<std::shared_ptr<const void>> reservations;
    for (const Value result : node.results()) reservations.push_back(reserve_result(result));
    const WorkLimit limit(most_steps_for(operands));
    Bindings bindings;
    Tensors results = evaluate(node, operands, bindings);
    for (size_t i = 0; i < results.size(); ++i) results[i] = holding(results[i], std::move(reservations[i]));
    return results;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::optional<Tensor> ConstantEvaluator::try_evaluate(Value value) {
  const auto is_unseen = [&](Value operand) { return !known_.contains(operand); };
  const auto is_variable = [&](Value operand) { return !is_unseen(operand) && !known_.at(operand); };
  Values unfinished{value};
  while (!unfinished.empty()) {
    if (!is_unseen(unfinished.back())) {
      unfinished.pop_back();
      continue;
    }
    const Node& node = unfinished.back().node();
    std::optional<Tensors> results;
    if (is_foldable(node) && std::ranges::none_of(node.operands(), is_variable)) {
      // One operand at a time, so that the first variable one spares the work of computing the rest.
      if (const auto next = std::ranges::find_if(node.operands(), is_unseen); next != node.operands().end()) {
        unfinished.push_back(*next);
        continue;
      }
      Tensors operands;
      for (const Value& operand : node.operands()) operands.push_back(*known_.at(operand));
      results = try_evaluate_node(node, operands);
    }
    for (int i = 0; i < node.result_count(); ++i) {
      known_[node.result(i)] = results ? std::optional((*results)[i]) : std::nullopt;
    }
  }
  return known_.at(value);
}

Tensor evaluate_constant(Value value) {
  if (std::optional<Tensor> known = ConstantEvaluator().try_evaluate(value)) return *std::move(known);
  throw Error("some of the model's weights cannot be computed: they are too large, or their sizes disagree",
              "check the shapes of its initializers, or build it where there is more memory");
}

}  // namespace camshaft
