#include "backends/cpu/tiles/ramp_tests.h"

#include <algorithm>

#include "ir/builder.h"

namespace camshaft::cpu {
namespace {

using Fn = ScalarFunction;
using Kind = TileOperation::Kind;

constexpr int kLevels = 4;
/// A ramp's terms stay below this, so that nothing overflows.
constexpr int64_t kLargeNumber = int64_t{1} << 40;

bool is_moderate(int64_t number) { return number > -kLargeNumber && number < kLargeNumber; }

/// a + b * factor
LinearIndex add_scaled(LinearIndex a, const LinearIndex& b, int64_t factor) {
  a.constant += b.constant * factor;
  a.strides.resize(std::max(a.strides.size(), b.strides.size()));
  for (size_t loop = 0; loop < b.strides.size(); ++loop) a.strides[loop] += b.strides[loop] * factor;
  return a;
}

}  // namespace

std::optional<TileOperation> RampFinder::test_for(Fn function, int left, int right) const {
  if (column_loop_ < 0 || (function != Fn::kEqual && function != Fn::kLess && function != Fn::kLessEqual))
    return std::nullopt;
  const bool is_left = may_vary_by_column(left, kLevels);
  if (is_left == may_vary_by_column(right, kLevels)) return std::nullopt;
  const std::optional<LinearIndex> ramp = as_ramp(is_left ? left : right, kLevels);
  if (!ramp || std::ssize(ramp->strides) <= column_loop_ || std::abs(ramp->strides[column_loop_]) != 1)
    return std::nullopt;
  const int64_t margin = function == Fn::kLess ? 1 : 0;
  const Interval wanted = function == Fn::kEqual ? Interval{0, 0}
                          : is_left              ? Interval{-kLargeNumber, -margin}
                                                 : Interval{margin, kLargeNumber};
  return TileOperation{.kind = Kind::kRampTest,
                       .dtype = DType::kBool,
                       .operands = {is_left ? right : left},
                       .index = *ramp,
                       .wanted = wanted};
}

std::optional<LinearIndex> RampFinder::as_ramp(int position, int levels) const {
  const TileOperation& operation = operations_[position];
  if (operation.kind == Kind::kView) return view_as_ramp(operation);
  if (operation.kind == Kind::kRamp || operation.kind == Kind::kLiteral) {
    const LinearIndex ramp =
        operation.kind == Kind::kRamp ? operation.index : LinearIndex{static_cast<int64_t>(operation.literal), {}};
    return is_moderate(ramp.constant) ? std::optional(ramp) : std::nullopt;
  }
  const bool adds = operation.function == map_function(Fn::kAdd, DType::kInt64);
  if (levels == 0 || (!adds && operation.function != map_function(Fn::kSub, DType::kInt64))) return std::nullopt;
  const std::optional<LinearIndex> a = as_ramp(operation.operands[0], levels - 1);
  const std::optional<LinearIndex> b = a ? as_ramp(operation.operands[1], levels - 1) : std::nullopt;
  return b ? std::optional(add_scaled(*a, *b, adds ? 1 : -1)) : std::nullopt;
}

/// A short iota has been folded into a constant by now.
std::optional<LinearIndex> RampFinder::view_as_ramp(const TileOperation& view) const {
  const Tensor* const constant = constant_of(group_.inputs[view.slot]);
  if (constant == nullptr || constant->element_count() < 2) return std::nullopt;
  const std::span<const int64_t> numbers = constant->elements<int64_t>();
  if (!is_moderate(numbers[0]) || !is_moderate(numbers[1])) return std::nullopt;
  const int64_t step = numbers[1] - numbers[0];
  const auto breaks_step = [&](int64_t a, int64_t b) { return b != a + step; };
  if (std::abs(step) != 1 || std::ranges::adjacent_find(numbers, breaks_step) != numbers.end()) return std::nullopt;
  return add_scaled({numbers[0], {}}, view.index, step);
}

bool RampFinder::may_vary_by_column(int position, int levels) const {
  const TileOperation& operation = operations_[position];
  const Ints& strides = operation.index.strides;
  if (operation.kind == Kind::kArgument || (!strides.empty() && strides[column_loop_] != 0)) return true;
  return std::ranges::any_of(operation.operands,
                             [&](int operand) { return levels == 0 || may_vary_by_column(operand, levels - 1); });
}

}  // namespace camshaft::cpu
