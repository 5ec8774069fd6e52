#include "passes/value_ranges.h"

#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "passes/queries.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// Activations stay ordinary when constants up to this are added to them or scale them.
constexpr double kModerateMagnitude = 64;
constexpr double kHugeMagnitude = 1024;
/// Beside an activation, half precision loses a smaller constant.
constexpr double kGuardMagnitude = 0x1p-10;
/// An activation scaled by less sinks into half precision's subnormals.
constexpr double kVanishingScale = 0x1p-16;
/// A sum of up to this many ordinary terms is within half precision's range.
constexpr int64_t kShortSum = 64;
/// A constant table of this many elements is an embedding: learned, and worth storing in half the space.
constexpr int64_t kEmbeddingElements = int64_t{1} << 16;

Estimate estimate_constant(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) && !is_integer(tensor.dtype())) return {};
  const double magnitude = largest_magnitude(tensor);
  const Range range = magnitude <= kModerateMagnitude ? Range::kBounded
                      : magnitude <= kHugeMagnitude   ? Range::kUnknown
                                                      : Range::kExtreme;
  return {.range = range, .magnitude = magnitude};
}

/// For a value of which only the type is known. Wide integers count and index things, which rounding would spoil.
Range range_of_type(DType dtype) {
  if (dtype == DType::kBool) return Range::kBounded;
  return is_integer(dtype) && size_of(dtype) > 1 ? Range::kExtreme : Range::kUnknown;
}

bool is_embedding(Value table, const Estimate& estimate) {
  return table.op() == Op::kConstant && is_float(table.dtype()) && table.rank() >= 2 &&
         table.element_count().value() >= kEmbeddingElements && estimate.range == Range::kBounded &&
         weights_fit_half(estimate.magnitude.value_or(0));
}

bool enters_product(Value value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    return use.operand < matrix_operand_count(*use.user) ||
           (use.user->op() == Op::kReshape && enters_product(use.user->result()));
  });
}

/// min(max(x, low), high), or the other way about, with limits that `ranges` finds moderate.
bool is_clamp(Value value, const ValueRanges& ranges) {
  const Value inner = value.operand(0);
  const auto is_limit = [&](Value x) { return is_constant(x) && ranges[x].range == Range::kBounded; };
  return inner.is_map(value.is_map(kMin) ? kMax : kMin) && is_limit(value.operand(1)) && is_limit(inner.operand(1)) &&
         ranges[inner].range <= std::max(Range::kOrdinary, ranges[inner.operand(0)].range);
}

}  // namespace

int matrix_operand_count(const Node& node) {
  if (node.op() == Op::kAttention) return 3;
  return node.op() == Op::kMatmul || node.op() == Op::kConv ? 2 : 0;
}

std::span<const Value> data_operands(const Node& node) {
  if (!moves_elements(node.op())) return {};
  return std::span(node.operands()).first(node.op() == Op::kGather ? 1 : node.operand_count());
}

ValueRanges::ValueRanges(const std::vector<Node*>& nodes) {
  estimates_.reserve(nodes.size());
  for (const Node* node : nodes) {
    for (const Value value : node->results()) estimates_.emplace(value, estimate(value));
  }
}

bool ValueRanges::matrices_fit_half(const Node& node) const {
  return std::ranges::all_of(std::span(node.operands()).first(matrix_operand_count(node)), [&](Value matrix) {
    const Estimate& estimate = (*this)[matrix];
    if (estimate.magnitude) return is_half(matrix.dtype()) || weights_fit_half(*estimate.magnitude);
    return estimate.range != Range::kExtreme;
  });
}

Estimate ValueRanges::estimate(Value value) const {
  if (const Tensor* tensor = constant_of(value)) return estimate_constant(*tensor);
  if (moves_elements(value.op())) return estimate_moved(value);
  const bool follows_activation =
      std::ranges::any_of(value.node().operands(), [&](Value operand) { return (*this)[operand].is_activation; });
  if (value.dtype() == DType::kBool) return {Range::kBounded};
  switch (value.op()) {
    case Op::kMap: {
      const Range range = range_of_map(value);
      // Without this, a residual stream that begins at a graph input would stay wide for all its length.
      const bool is_rounded_anyway = range == Range::kUnknown && follows_activation && enters_product(value);
      return {is_rounded_anyway ? Range::kOrdinary : range, follows_activation};
    }
    case Op::kMatmul:
    case Op::kConv:
    case Op::kAttention: return {range_of_product(value), true};
    case Op::kNormalize:
    case Op::kGroupNorm: return {Range::kOrdinary, true};
    case Op::kSoftmax:
      return {value.node().attributes().flag("logarithmic") ? Range::kUnknown : Range::kBounded, follows_activation};
    case Op::kReduce:
    case Op::kPool: return {range_of_reduction(value), follows_activation};
    case Op::kPrefix:
    case Op::kMoments: return {Range::kExtreme, follows_activation};
    default: return {range_of_type(value.dtype()), follows_activation};
  }
}

Estimate ValueRanges::estimate_moved(Value value) const {
  const Estimate& first = (*this)[value.operand(0)];
  if (value.op() == Op::kGather && is_embedding(value.operand(0), first)) return {Range::kOrdinary, true};
  // Every float type holds the infinity with which a max pool's input is padded.
  const bool pads_exactly = value.op() == Op::kPad && std::isinf(uniform_value(value.operand(1)).value_or(0));
  if (data_operands(value.node()).size() == 1 || pads_exactly) return first;
  Estimate joined{Range::kBounded};
  for (const Value part : data_operands(value.node())) {
    joined.range = std::max(joined.range, (*this)[part].range);
    joined.is_activation |= (*this)[part].is_activation;
  }
  return joined;
}

Range ValueRanges::range_of_map(Value value) const {
  const Values& operands = value.node().operands();
  const Range first = (*this)[operands[0]].range;
  switch (function_of(value.node())) {
    case kIdentity:
    case kNeg:
    case kAbs:
    case kGelu:
    case kGeluTanh: return first;
    case kCast: return size_of(value.dtype()) == 1 || is_half(value.dtype()) ? std::min(first, Range::kUnknown) : first;
    case kFloor:
    case kCeil:
    case kRound: return std::max(first, Range::kUnknown);
    case kSigmoid:
    case kTanh:
    case kErf:
    case kSign:
    case kSin:
    case kCos: return Range::kBounded;
    case kExp:
    case kRsqrt:
    case kPow:
    case kSinh:
    case kCosh:
    case kTan: return Range::kExtreme;
    case kMin:
    case kMax:
      return is_clamp(value, *this) && range_of_addition({&operands[1], 1}) == Range::kBounded
                 ? Range::kBounded
                 : range_of_addition(operands);
    case kAdd:
    case kSub: return range_of_addition(operands);
    case kSelect: return range_of_addition(std::span(operands).subspan(1));
    case kMul: return range_of_multiplication(operands[0], operands[1]);
    // Dividing one varying value by another normalizes it. A reciprocal, or a position that is scaled, does not.
    case kDiv:
      return is_constant(operands[0]) || (is_constant(operands[1]) && first == Range::kExtreme) ? Range::kExtreme
                                                                                                : Range::kUnknown;
    default: return range_of_type(value.dtype());
  }
}

Range ValueRanges::range_of_addition(std::span<const Value> terms) const {
  Range range = Range::kBounded;
  for (const Value term : terms) {
    const double magnitude = (*this)[term].magnitude.value_or(0);
    const bool is_guard = magnitude > 0 && magnitude < kGuardMagnitude && uniform_value(term);
    range = std::max(range, is_guard ? Range::kUnknown : (*this)[term].range);
  }
  return range;
}

Range ValueRanges::range_of_multiplication(Value a, Value b) const {
  const auto [low, high] = std::minmax((*this)[a].range, (*this)[b].range);
  if (a == b) return low == Range::kBounded ? Range::kUnknown : Range::kExtreme;
  if (const std::optional<double> scale = (*this)[b].magnitude) {
    if (*scale > 0 && *scale < kVanishingScale) return Range::kExtreme;
    return *scale < kGuardMagnitude ? std::max(high, Range::kUnknown) : high;
  }
  if (low == Range::kBounded && high != Range::kExtreme) return high;
  // One extreme factor is most often an inverse norm or a mask. A third factor of a square is not.
  const bool is_cube = (a.is_map(kMul) && a.operand(0) == b && a.operand(1) == b) ||
                       (b.is_map(kMul) && b.operand(0) == a && b.operand(1) == a);
  return low == Range::kExtreme || is_cube ? Range::kExtreme : Range::kUnknown;
}

Range ValueRanges::range_of_product(Value value) const {
  if (!is_float(value.dtype())) return Range::kUnknown;
  if (!matrices_fit_half(value.node())) return Range::kUnknown;
  if (value.op() == Op::kAttention) return Range::kOrdinary;
  const Estimate& left = (*this)[value.operand(0)];
  const Estimate& right = (*this)[value.operand(1)];
  // Weights are trained to keep results ordinary. Nothing limits a product of two activations, unless one weighs.
  if (value.op() == Op::kMatmul && left.is_activation && right.is_activation) {
    return std::min(left.range, right.range) == Range::kBounded ? Range::kOrdinary : Range::kExtreme;
  }
  const bool has_large_weights = std::max(left.magnitude.value_or(0), right.magnitude.value_or(0)) > kModerateMagnitude;
  return has_large_weights ? Range::kUnknown : Range::kOrdinary;
}

Range ValueRanges::range_of_reduction(Value value) const {
  const Range terms = (*this)[value.operand(0)].range;
  switch (combiner_of(value.node())) {
    case Combiner::kMin:
    case Combiner::kMax: return terms;
    case Combiner::kMean: return std::max(terms, Range::kUnknown);
    case Combiner::kSum: {
      const bool is_short =
          value.op() == Op::kPool || provably_le(value.operand(0).element_count(), value.element_count() * kShortSum);
      return is_short ? std::max(terms, Range::kUnknown) : Range::kExtreme;
    }
    default: return Range::kExtreme;
  }
}

}  // namespace camshaft
