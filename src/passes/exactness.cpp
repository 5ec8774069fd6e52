#include "passes/exactness.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "base/dtypes.h"
#include "ir/builder.h"
#include "passes/queries.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// The largest of some few-bit numbers, in units of the lowest bit that any has. Trained weights span more, even in
/// bfloat16.
constexpr double kFewBitsSpan = 0x1p12;
/// A filter with nothing larger has died in training, and in half precision has only a few bits left.
constexpr double kDeadMagnitude = 0x1p-12;
constexpr int kMaxStepsToThreshold = 8;

double lowest_bit_of(double magnitude) {
  constexpr int kDigits = std::numeric_limits<double>::digits;
  int exponent = 0;
  const auto significand = static_cast<uint64_t>(std::ldexp(std::frexp(magnitude, &exponent), kDigits));
  return std::ldexp(1.0, exponent - kDigits + std::countr_zero(significand));
}

/// Calls `visit` on each element as a double, for as long as it returns true.
template <class Visit>
bool all_elements(Numbers numbers, const Visit& visit) {
  return visit_arithmetic(numbers.dtype, [&]<class T>(T) {
    return std::ranges::all_of(std::span(static_cast<const T*>(numbers.data), numbers.count), [&](T element) {
      return visit(static_cast<double>(static_cast<ComputeType<T>>(element)));
    });
  });
}

bool is_threshold(const Node& map) {
  const ScalarFunction function = function_of(map);
  return compares_to_decide(map) || function == kSign || function == kFloor || function == kCeil ||
         (function == kCast && !is_float(map.result().dtype()));
}

bool meets_threshold(Value value, int steps_left) {
  return steps_left > 0 && std::ranges::any_of(value.uses(), [&](const Use& use) {
           const Node& user = *use.user;
           if (user.op() == Op::kMap) {
             const auto is_other = [&](Value operand) { return operand != value && !is_constant(operand); };
             if (std::ranges::any_of(user.operands(), is_other)) return false;
             if (is_threshold(user)) return true;
             // Rounding to the nearest is indifferent to noise about zero, and so is whatever follows it.
             if (function_of(user) == kRound) return false;
           } else if (!moves_elements(user.op()) && user.op() != Op::kReduce && user.op() != Op::kPool) {
             return false;
           }
           return is_float(user.result().dtype()) && meets_threshold(user.result(), steps_left - 1);
         });
}

}  // namespace

bool have_few_bits(Numbers numbers) {
  double largest = 0;
  double unit = std::numeric_limits<double>::infinity();
  const auto fits = [&](double element) {
    if (element == 0 || !std::isfinite(element)) return element == 0;
    largest = std::max(largest, std::abs(element));
    unit = std::min(unit, lowest_bit_of(std::abs(element)));
    return unit >= 1 || largest <= unit * kFewBitsSpan;
  };
  return all_elements(numbers, fits) && largest >= kDeadMagnitude;
}

double one_signed_mean(Numbers numbers) {
  double sum = 0;
  const auto adds_up = [&](double element) { return std::exchange(sum, sum + element) * element >= 0; };
  return all_elements(numbers, adds_up) && sum != 0 ? std::abs(sum) / static_cast<double>(numbers.count) : 0;
}

bool compares_to_decide(const Node& node) {
  if (node.op() != Op::kMap || !is_float(node.operand(0).dtype())) return false;
  const ScalarFunction function = function_of(node);
  if (function != kEqual && function != kLess && function != kLessEqual) return false;
  if (std::ranges::none_of(node.operands(), [](Value x) { return uniform_value(x) == 0; })) return true;
  const auto is_piece = [&](Value x) { return !is_constant(x) && std::ranges::count(node.operands(), x) > 0; };
  return !std::ranges::all_of(node.result().uses(), [&](const Use& use) {
    return use.user->op() == Op::kMap && function_of(*use.user) == kSelect &&
           std::ranges::any_of(use.user->operands(), is_piece);
  });
}

bool meets_threshold(Value value) { return meets_threshold(value, kMaxStepsToThreshold); }

}  // namespace camshaft
