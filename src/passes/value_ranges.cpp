#include "passes/value_ranges.h"

#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "passes/exactness.h"
#include "passes/queries.h"
#include "passes/rearrange.h"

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
/// A sum of more is likely to leave it, and to take the layers after it along.
constexpr int64_t kVeryLongSum = 1024;
/// No layer is deeper than this, so a deeper product sums over positions, whatever its operands are.
constexpr int64_t kDeepestLayer = 16384;
/// How many nodes may lie between a softmax and the product that it weighs.
constexpr int kMaxStepsToSoftmax = 12;
/// A constant table of this many elements is an embedding: learned, and worth storing in half the space.
constexpr int64_t kEmbeddingElements = int64_t{1} << 16;

Estimate estimate_constant(const Tensor& tensor) {
  if (!is_float(tensor.dtype()) && !is_integer(tensor.dtype())) return {.is_weights = true};
  const double magnitude = largest_magnitude(tensor);
  const Range range = magnitude <= kModerateMagnitude ? Range::kBounded
                      : magnitude <= kHugeMagnitude   ? Range::kUnknown
                                                      : Range::kExtreme;
  return {.range = range,
          .magnitude = magnitude,
          .one_signed_mean = one_signed_mean(numbers_of(tensor)),
          .is_weights = true};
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

/// The most terms that one of the product's sums can have.
double depth_of(Value product) {
  const Dims& weights = product.operand(1).dims();
  const size_t first = product.op() == Op::kMatmul ? weights.size() - 1 : 1;
  double depth = 1;
  for (const Dim& extent : std::span(weights).subspan(first)) depth *= static_cast<double>(extent.bounds().max);
  if (product.op() == Op::kMatmul) return std::min(depth, static_cast<double>(product.operand(0).dim(-1).bounds().max));
  if (!product.node().attributes().flag("transposed") || depth == 0) return depth;
  return depth / static_cast<double>(weights.back().bounds().max) * static_cast<double>(weights.front().bounds().max) /
         static_cast<double>(product.node().attributes().integer("groups"));
}

/// The axis of a reshape's operand that becomes `axis` of its result, if one does.
std::optional<int> axis_before_reshape(Value reshaped, int axis) {
  const auto stride_of = [](Value x, int of) { return product(std::span(x.dims()).subspan(of + 1)); };
  const Value source = reshaped.operand(0);
  for (int i = 0; i < source.rank(); ++i) {
    if (source.dim(i) == reshaped.dim(axis) && stride_of(source, i) == stride_of(reshaped, axis)) return i;
  }
  // An extent may be spelled in two ways, as a mask's length and the keys' are, and be equal only by a guard.
  const bool keeps_last = axis == reshaped.rank() - 1 && source.rank() >= 2 &&
                          !provably_different(source.dim(-1), reshaped.dim(-1)) &&
                          source.dim(-2) * source.dim(-1) != reshaped.dim(-1);
  return keeps_last ? std::optional(source.rank() - 1) : std::nullopt;
}

}  // namespace

int matrix_operand_count(const Node& node) {
  if (is_attention(node.op())) return 3;
  if (node.op() == Op::kRecurrent) return 1;
  return node.op() == Op::kMatmul || node.op() == Op::kConv || node.op() == Op::kRoutedMatmul ? 2 : 0;
}

std::span<const Value> data_operands(const Node& node) {
  if (!moves_elements(node.op())) return {};
  return std::span(node.operands()).first(node.op() == Op::kGather ? 1 : node.operand_count());
}

ValueRanges::ValueRanges(const std::vector<Node*>& nodes, bool is_region) : is_region_(is_region) {
  estimates_.reserve(nodes.size());
  for (const Node* node : nodes) {
    const auto sources = moves_elements(node->op()) ? data_operands(*node) : std::span(node->operands());
    const bool has_only_weights =
        !sources.empty() && std::ranges::all_of(sources, [&](Value source) { return (*this)[source].is_weights; });
    for (const Value value : node->results()) {
      Estimate& added = estimates_.emplace(value, estimate(value)).first->second;
      added.is_weights |= has_only_weights;
    }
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
      if (range != Range::kBounded && keeps_total(value)) {
        return {.range = Range::kExtreme, .is_activation = true, .is_total = true};
      }
      // Without this, a residual stream that begins at a graph input would stay wide for all its length.
      const bool is_rounded_anyway = range == Range::kUnknown && follows_activation && enters_product(value);
      return {is_rounded_anyway ? Range::kOrdinary : range, follows_activation};
    }
    case Op::kMatmul:
    case Op::kConv:
    case Op::kRoutedMatmul:
    case Op::kAttention:
    case Op::kCappedAttention: return estimate_product(value);
    case Op::kIntegerMatmul:
    case Op::kIntegerConv: return {Range::kUnknown, true};
    case Op::kDequantize:
    case Op::kDequantizeBlocks: return estimate_dequantized(value);
    case Op::kNormalize:
    case Op::kGroupNorm: return {Range::kOrdinary, true};
    case Op::kSoftmax:
      return {value.node().attributes().flag("logarithmic") ? Range::kUnknown : Range::kBounded, follows_activation};
    case Op::kReduce:
    case Op::kPool:
      return {.range = range_of_reduction(value), .is_activation = follows_activation, .is_total = makes_total(value)};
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
  Estimate joined{.range = Range::kBounded, .is_total = true};
  for (const Value part : data_operands(value.node())) {
    joined.range = std::max(joined.range, (*this)[part].range);
    joined.is_activation |= (*this)[part].is_activation;
    joined.is_total &= (*this)[part].is_total;
  }
  return joined;
}

/// The scale bounds the numbers.
Estimate ValueRanges::estimate_dequantized(Value value) const {
  const Estimate& levels = (*this)[value.operand(0)];
  const std::optional<double> scale = (*this)[value.operand(1)].magnitude;
  if (!scale) return {Range::kUnknown, levels.is_activation};
  const int64_t bits = value.op() == Op::kDequantizeBlocks ? value.node().attributes().integer("bits") : 8;
  const double bound = *scale * (value.operand(0).dtype() == kFloat8 ? Float8::kLargest : 1 << bits);
  const Range range = !weights_fit_half(bound)  ? Range::kExtreme
                      : bound <= kHugeMagnitude ? Range::kOrdinary
                                                : Range::kUnknown;
  return {range, levels.is_activation};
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

Estimate ValueRanges::estimate_product(Value value) const {
  if (!is_float(value.dtype())) return {Range::kUnknown, true};
  const bool fits_half = matrices_fit_half(value.node());
  if (is_attention(value.op()) || value.op() == Op::kRoutedMatmul)
    return {fits_half ? Range::kOrdinary : Range::kUnknown, true};
  const Estimate& left = (*this)[value.operand(0)];
  const Estimate& right = (*this)[value.operand(1)];
  const double terms = fits_half ? coherent_terms(value) : 0;
  if (left.is_total || right.is_total || terms > kVeryLongSum) {
    return {.range = Range::kExtreme, .is_activation = true, .is_total = true};
  }
  if (!fits_half) return {Range::kUnknown, true};
  // Weights are trained to keep results ordinary. Nothing limits a product of two activations, unless one weighs.
  const bool joins_activations = value.op() == Op::kMatmul && left.is_activation && right.is_activation;
  if (joins_activations) {
    const bool weighs_few = std::min(left.range, right.range) == Range::kBounded && terms <= kShortSum;
    return {weighs_few ? Range::kOrdinary : Range::kExtreme, true};
  }
  if (terms > kShortSum && std::max(left.range, right.range) > Range::kBounded) return {Range::kExtreme, true};
  const bool has_large_weights = std::max(left.magnitude.value_or(0), right.magnitude.value_or(0)) > kModerateMagnitude;
  return {has_large_weights ? Range::kUnknown : Range::kOrdinary, true};
}

/// How many times its terms a product's result may be, where they add up rather than cancel as a trained layer's do.
double ValueRanges::coherent_terms(Value product) const {
  const double depth = depth_of(product);
  const bool is_matmul = product.op() == Op::kMatmul;
  int activations = 0;
  for (const Value operand : product.node().operands()) {
    const Estimate& estimate = (*this)[operand];
    if (estimate.is_weights && !estimate.is_activation) return depth * estimate.one_signed_mean;
    if (is_matmul && is_distribution(operand, operand.rank() - 1, kMaxStepsToSoftmax)) return 1;
    activations += estimate.is_activation ? 1 : 0;
  }
  if (is_matmul && activations == 2) return depth;
  // An operand that is given at run time may be a mask, or a layer's weights. Only the depth tells which.
  return depth > static_cast<double>(is_matmul && !is_region_ ? kVeryLongSum : kDeepestLayer) ? depth : 1;
}

/// Whether the elements along `axis` add up to about one at most, however many they are.
bool ValueRanges::is_distribution(Value value, int axis, int steps_left) const {
  if (steps_left == 0) return false;
  const Node& node = value.node();
  const auto holds_for = [&](Value x) { return is_distribution(x, axis, steps_left - 1); };
  const auto holds_along = [&](int64_t other) {
    return is_distribution(value.operand(0), static_cast<int>(other), steps_left - 1);
  };
  const auto holds_or_is_zero = [&](Value x) { return uniform_value(x) == 0 || holds_for(x); };
  switch (value.op()) {
    case Op::kSoftmax: return axis_of(node) == axis && !node.attributes().flag("logarithmic");
    case Op::kTranspose: return holds_along(permutation_of(value)[axis]);
    case Op::kReshape: {
      const std::optional<int> before = axis_before_reshape(value, axis);
      return before && holds_along(*before);
    }
    case Op::kBroadcast: return value.operand(0).dim(axis) == value.dim(axis) && holds_along(axis);
    case Op::kSlice: return holds_along(axis);
    case Op::kPad:
    case Op::kConcat: return std::ranges::all_of(node.operands(), holds_or_is_zero);
    case Op::kReduce: return !std::ranges::count(node.attributes().ints("axes"), axis) && holds_along(axis);
    case Op::kMap: break;
    default: return false;
  }
  const auto scales = [&](Value x) { return (*this)[x].range == Range::kBounded; };
  switch (function_of(node)) {
    case kIdentity:
    case kCast:
    case kAdd:
    case kSub: return std::ranges::all_of(node.operands(), holds_for);
    case kSelect: return std::ranges::all_of(std::span(node.operands()).subspan(1), holds_or_is_zero);
    case kMin:
    case kMax:
    case kMul:
      return (scales(node.operand(1)) && holds_for(node.operand(0))) ||
             (scales(node.operand(0)) && holds_for(node.operand(1)));
    default: return false;
  }
}

/// Whether the map is a bias or an activation function of a total, and leaves it about as large.
bool ValueRanges::keeps_total(Value map) const {
  constexpr ScalarFunction kKeepers[] = {kIdentity, kNeg,    kAbs, kGelu, kGeluTanh, kMin,
                                         kMax,      kSelect, kAdd, kSub,  kMul};
  const auto is_total = [&](Value x) { return (*this)[x].is_total; };
  const auto leaves_it = [&](Value x) {
    const bool averages = map.is_map(kMul) && (*this)[x].magnitude.value_or(1) * kShortSum <= 1;
    return is_total(x) || ((*this)[x].range == Range::kBounded && !averages);
  };
  return std::ranges::any_of(map.node().operands(), is_total) &&
         std::ranges::all_of(map.node().operands(), leaves_it) &&
         std::ranges::count(kKeepers, function_of(map.node())) > 0;
}

bool ValueRanges::makes_total(Value reduction) const {
  const Value terms = reduction.operand(0);
  if (reduction.op() != Op::kReduce || combiner_of(reduction.node()) != Combiner::kSum) return false;
  if (!(*this)[terms].is_activation || (*this)[terms].range == Range::kExtreme ||
      provably_le(terms.element_count(), reduction.element_count() * kVeryLongSum)) {
    return false;
  }
  const auto weighs = [&](Value x) {
    return std::ranges::any_of(reduction.node().attributes().ints("axes"), [&](int64_t axis) {
      return is_distribution(x, static_cast<int>(axis), kMaxStepsToSoftmax);
    });
  };
  return !terms.is_map(kMul) || std::ranges::none_of(terms.node().operands(), weighs);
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
