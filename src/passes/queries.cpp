#include "passes/queries.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/dtypes.h"

namespace camshaft {
namespace {

/// How many nodes a query may visit.
constexpr int kSearchBudget = 64;

bool is_constant_expression(Value value, int& budget) {
  if (value.op() == Op::kConstant) return true;
  const Op op = value.op();
  if (--budget < 0 || (!is_elementwise(op) && op != Op::kDequantizeBlocks && !moves_elements(op))) return false;
  return std::ranges::all_of(value.node().operands(), [&](Value x) { return is_constant_expression(x, budget); });
}

bool is_epilogue(Value value, int maps_allowed) {
  if (value.op() == Op::kReshape) value = value.operand(0);
  if (is_product(value)) return true;
  return is_elementwise(value.op()) && maps_allowed > 0 &&
         std::ranges::any_of(value.node().operands(), [&](Value x) { return is_epilogue(x, maps_allowed - 1); });
}

bool follows_sum(Value x, int& budget) {
  if (is_product(x) || x.op() == Op::kNormalize || x.op() == Op::kGroupNorm || is_attention(x.op()) ||
      x.op() == Op::kRoutedMatmul)
    return true;
  if (x.op() == Op::kReduce && is_float(x.dtype())) {
    return combiner_of(x.node()) == Combiner::kSum || combiner_of(x.node()) == Combiner::kMean;
  }
  if (--budget < 0) return false;
  const auto follows = [&](Value operand) { return follows_sum(operand, budget); };
  if (x.op() == Op::kConcat) return std::ranges::all_of(x.node().operands(), follows);
  if (is_elementwise(x.op())) return std::ranges::any_of(x.node().operands(), follows);
  const bool picks = moves_elements(x.op()) || x.op() == Op::kPool;
  return picks && follows(x.operand(0));
}

/// What a node does with a rounding error in its operand.
enum class Effect : uint8_t { kPassesOn, kAddsItsOwn, kAmplifies };

Effect effect_of(const Node& user) {
  if (user.op() == Op::kQuantize && !camshaft::follows_sum(user.operand(0))) return Effect::kAmplifies;
  if (user.op() == Op::kReturn || is_composite(user.op())) return Effect::kAddsItsOwn;
  if (user.result_count() != 1 || !user.regions().empty() || !is_float(user.result().dtype())) {
    return Effect::kAmplifies;
  }
  if (user.op() != Op::kMap) return is_product(user.result()) ? Effect::kAddsItsOwn : Effect::kPassesOn;
  switch (function_of(user)) {
    using enum ScalarFunction;
    case kFloor:
    case kCeil:
    case kRound:
    case kSign:
    case kRem:
    case kMod:
    case kAsin:
    case kAcos:
    case kAcosh:
    case kAtanh: return Effect::kAmplifies;
    case kExp:
    case kErf:
    case kTanh:
    case kSigmoid:
    case kGelu:
    case kGeluTanh: return Effect::kAddsItsOwn;
    default: return Effect::kPassesOn;
  }
}

bool tolerates_rounding(Value value, int& budget) {
  return std::ranges::all_of(value.uses(), [&](const Use& use) {
    const Effect effect = effect_of(*use.user);
    if (--budget < 0 || effect == Effect::kAmplifies) return false;
    return effect == Effect::kAddsItsOwn || tolerates_rounding(use.user->result(), budget);
  });
}

}  // namespace

bool moves_elements(Op op) {
  return op == Op::kReshape || op == Op::kTranspose || op == Op::kBroadcast || op == Op::kSlice || op == Op::kPad ||
         op == Op::kConcat || op == Op::kGather;
}

bool is_constant_expression(Value value) {
  int budget = kSearchBudget;
  return is_constant_expression(value, budget);
}

bool is_epilogue(Value value) { return is_epilogue(value, 6); }

bool follows_sum(Value x) {
  int budget = kSearchBudget;
  return follows_sum(x, budget);
}

bool tolerates_rounding(Value value) {
  int budget = kSearchBudget;
  return tolerates_rounding(value, budget);
}

double largest_magnitude(const Tensor& tensor) {
  return visit_arithmetic(tensor.dtype(), [&]<class T>(T) {
    double largest = 0;
    for (const T element : tensor.elements<T>()) {
      const double magnitude = std::abs(static_cast<double>(static_cast<ComputeType<T>>(element)));
      if (magnitude <= largest) continue;
      if (std::isnan(magnitude)) return std::numeric_limits<double>::infinity();
      largest = magnitude;
    }
    return largest;
  });
}

}  // namespace camshaft
