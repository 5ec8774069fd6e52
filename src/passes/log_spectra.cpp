#include "passes/log_spectra.h"

#include <algorithm>

#include "ir/builder.h"
#include "passes/queries.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// How far a value is on the way from a signal to its spectrum.
enum class Signal : uint8_t {
  kNone,
  kFiltered,  ///< Products and other linear functions of the inputs.
  kLayer,     ///< A product of what a network has computed, or a linear function of that one product.
  kPower,     ///< The squares or absolute values of either, and their sums, roots and limits.
};

bool is_any_map(Value value, std::initializer_list<ScalarFunction> functions) {
  return value.op() == Op::kMap && std::ranges::count(functions, function_of(value.node())) > 0;
}

bool is_magnitude(Value value) {
  return value.is_map(kAbs) || (value.is_map(kMul) && value.operand(0) == value.operand(1)) ||
         (value.is_map(kPow) && uniform_value(value.operand(1)) == 2);
}

bool compresses(Value value) {
  return is_any_map(value, {kLog, kLog1p, kAsinh}) ||
         (value.is_map(kPow) && uniform_value(value.operand(1)).value_or(1) < 0.5);
}

class Signals {
 public:
  Signals(const std::vector<Node*>& nodes, const ValueRanges& ranges) : ranges_(ranges) {
    for (const Node* node : nodes) {
      if (node->result_count() != 1 || !is_float(node->result().dtype())) continue;
      if (const Signal signal = classify(node->result()); signal != Signal::kNone) signals_[node->result()] = signal;
    }
  }

  Signal operator[](Value value) const { return signals_.contains(value) ? signals_.at(value) : Signal::kNone; }

 private:
  Signal classify(Value value) const {
    // A divisor only sets the level.
    const auto operands =
        std::span(value.node().operands()).first(value.is_map(kDiv) ? 1 : value.node().operand_count());
    Signal furthest = Signal::kNone;
    for (const Value operand : operands) furthest = std::max(furthest, (*this)[operand]);
    if (is_product(value)) return classify_product(value, furthest);
    if (furthest == Signal::kNone) return Signal::kNone;
    if (is_magnitude(value)) return Signal::kPower;

    const bool is_linear = moves_elements(value.op()) || value.op() == Op::kReduce || value.op() == Op::kPool ||
                           is_any_map(value, {kIdentity, kCast, kNeg, kAdd, kSub, kMul, kDiv});
    if (furthest == Signal::kPower) {
      return is_linear || is_any_map(value, {kSqrt, kPow, kMin, kMax, kSelect}) ? Signal::kPower : Signal::kNone;
    }
    if (!is_linear) return Signal::kNone;
    const auto is_computed = [&](Value x) { return ranges_[x].is_activation && (*this)[x] != Signal::kFiltered; };
    const auto computed = std::ranges::count_if(operands, is_computed);
    // Without this, every layer along a residual stream would count.
    const bool is_stream = computed > 1 && value.is_map(kAdd) && !std::ranges::all_of(operands, is_scaled_product);
    return is_stream ? Signal::kNone : computed > 0 ? Signal::kLayer : Signal::kFiltered;
  }

  /// As the two halves of a complex product are.
  static bool is_scaled_product(Value value) { return is_product(value.is_map(kMul) ? value.operand(0) : value); }

  Signal classify_product(Value product, Signal furthest) const {
    const auto is_filter_bank = [&](Value x) {
      return ranges_[x].one_signed_mean > 0 || (!ranges_[x].is_activation && !ranges_[x].is_weights);
    };
    const Values& operands = product.node().operands();
    if (furthest == Signal::kPower && std::ranges::any_of(operands, is_filter_bank)) return Signal::kPower;
    const auto is_linear = [&](Value x) { return !ranges_[x].is_activation || (*this)[x] == Signal::kFiltered; };
    return std::ranges::all_of(operands, is_linear) ? Signal::kFiltered : Signal::kLayer;
  }

  const ValueRanges& ranges_;
  ValueMap<Signal> signals_;
};

}  // namespace

std::unordered_set<const Node*> find_log_spectra(const std::vector<Node*>& nodes, const ValueRanges& ranges) {
  const Signals signals(nodes, ranges);
  Values pending;
  for (const Node* node : nodes) {
    if (node->op() == Op::kMap && compresses(node->result()) && signals[node->operand(0)] == Signal::kPower) {
      pending.push_back(node->operand(0));
    }
  }
  std::unordered_set<const Node*> found;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!found.insert(&value.node()).second || (is_product(value) && signals[value] == Signal::kLayer)) continue;
    for (const Value operand : value.node().operands()) {
      if (signals[operand] != Signal::kNone) pending.push_back(operand);
    }
  }
  return found;
}

}  // namespace camshaft
