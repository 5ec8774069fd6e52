#include <algorithm>

#include "reference/custom_operators.h"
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

/// Nothing if the node fails: it may lie in a branch that is never taken, so its error is left to run time.
std::optional<Tensors> try_evaluate_node(const Node& node, const Tensors& operands) {
  try {
    Bindings bindings;
    return evaluate(node, operands, bindings);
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

}  // namespace camshaft
