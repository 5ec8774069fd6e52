#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/builder.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/rearrange.h"
#include "passes/value_ranges.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// A constant operand whose elements are all alike becomes a broadcast scalar, which kernels hold as a literal.
Outcome shrink_uniform_operand(Rewriter& rewriter, Value root) {
  Values operands = root.node().operands();
  for (Value& operand : operands) {
    const Value source = unbroadcast(operand);
    const Tensor* tensor = constant_of(source);
    if (tensor == nullptr || tensor->element_count() <= 1 || !uniform_value(source)) continue;
    const Tensor first(tensor->dtype(), Shape(tensor->rank(), 1), tensor->data());
    operand = expanded(constant(rewriter.graph(), copy_of(first)), root.dims());
  }
  if (operands == root.node().operands()) return Outcome::no_match();
  return rewriter.replace(root, rebuild(root.node(), operands, root.dims()));
}

Outcome put_constant_last(Rewriter& rewriter, Value root) {
  if (!info_of(function_of(root.node())).commutative || !is_constant(root.operand(0)) || is_constant(root.operand(1))) {
    return Outcome::no_match();
  }
  return rewriter.replace(root, rebuild(root.node(), {root.operand(1), root.operand(0)}, root.dims()));
}

/// The second operand with which a function gives its first.
std::optional<double> neutral_operand(ScalarFunction function, DType dtype) {
  switch (function) {
    case kAdd:
    case kSub:
    case kOr:
    case kXor: return 0;
    case kMul:
    case kDiv:
    case kPow: return 1;
    case kAnd: return dtype == DType::kBool ? std::optional(1.0) : std::nullopt;
    case kMin: return std::numeric_limits<double>::infinity();
    case kMax: return -std::numeric_limits<double>::infinity();
    default: return std::nullopt;
  }
}

/// x + 0, x * 1 and the like  ->  x
Outcome drop_neutral_operand(Rewriter& rewriter, Value root) {
  const std::optional<double> neutral = neutral_operand(function_of(root.node()), root.dtype());
  if (!neutral || uniform_value(root.operand(1)) != neutral) return Outcome::no_match();
  return rewriter.replace(root, root.operand(0));
}

Outcome drop_double_negation(Rewriter& rewriter, Value root) {
  const ScalarFunction function = function_of(root.node());
  if ((function != kNeg && function != kNot) || !root.operand(0).is_map(function)) return Outcome::no_match();
  return rewriter.replace(root, root.operand(0).operand(0));
}

Outcome simplify_select(Rewriter& rewriter, Value root) {
  if (!root.is_map(kSelect)) return Outcome::no_match();
  if (root.operand(1) == root.operand(2)) return rewriter.replace(root, root.operand(1));
  const std::optional<double> condition = uniform_value(root.operand(0));
  return condition ? rewriter.replace(root, root.operand(*condition != 0 ? 1 : 2)) : Outcome::no_match();
}

bool widens_half(Value conversion) {
  return conversion.dtype() == DType::kFloat32 && is_half(conversion.operand(0).dtype());
}

/// A cast that cannot round is at most a change of storage.
Outcome drop_exact_cast(Rewriter& rewriter, Value root) {
  const bool keeps_type = root.operand(0).dtype() == root.dtype();
  // A cast to a half type rounds even what is stored in it, since a fused kernel may not have.
  if ((root.is_map(kIdentity) && keeps_type) || (root.is_map(kCast) && keeps_type && !is_half(root.dtype())) ||
      (root.is_map(kCast) && widens_half(root))) {
    return rewriter.replace(root, root.operand(0));
  }
  return Outcome::no_match();
}

/// Maps, reductions and norms widen their operands themselves.
Outcome skip_widening(Rewriter& rewriter, Value root) {
  const bool mixes_storage = root.op() == Op::kMap || root.op() == Op::kReduce || is_composite(root.op());
  if (!mixes_storage || matrix_operand_count(root.node()) > 0 || root.is_map(kBitcast)) return Outcome::no_match();
  const auto is_widened = [](Value x) { return x.is_map(kIdentity) && widens_half(x); };
  if (std::ranges::none_of(root.node().operands(), is_widened)) return Outcome::no_match();
  Values operands = root.node().operands();
  for (Value& operand : operands) operand = is_widened(operand) ? operand.operand(0) : operand;
  return rewriter.replace(root, rebuild(root.node(), operands, root.dims()));
}

/// x - constant  ->  x + -constant
Outcome add_negated_constant(Rewriter& rewriter, Value root) {
  if (!root.is_map(kSub) || !is_float(root.dtype()) || !is_constant(root.operand(1))) return Outcome::no_match();
  return rewriter.replace(root, root.operand(0) + -unbroadcast(root.operand(1)));
}

/// x / constant  ->  x * (1 / constant)
Outcome multiply_by_reciprocal(Rewriter& rewriter, Value root) {
  if (!root.is_map(kDiv) || !is_float(root.dtype()) || !is_constant(root.operand(1))) return Outcome::no_match();
  const Tensor& divisor = *constant_of(unbroadcast(root.operand(1)));
  std::vector<double> numbers = to_doubles(divisor);
  bool is_exact = true;
  for (double& number : numbers) {
    number = 1 / number;
    if (!std::isnormal(static_cast<float>(number))) return Outcome::declined("the reciprocal is out of range");
    int exponent = 0;
    is_exact &= std::abs(std::frexp(number, &exponent)) == 0.5 && std::fma(number, 1 / number, -1) == 0;
  }
  if (!is_exact && !tolerates_rounding(root)) return Outcome::declined("what follows depends on the last bit");
  Tensor reciprocal = tensor_of_doubles(compute_type(root.dtype()), divisor.shape(), numbers);
  return rewriter.replace(root, root.operand(0) * constant(rewriter.graph(), std::move(reciprocal)));
}

/// x / sqrt(y)  ->  x * rsqrt(y)
Outcome multiply_by_rsqrt(Rewriter& rewriter, Value root) {
  if (!root.is_map(kDiv) || !unbroadcast(root.operand(1)).is_map(kSqrt)) return Outcome::no_match();
  if (!tolerates_rounding(root)) return Outcome::declined("what follows depends on the last bit");
  const Value square_root = unbroadcast(root.operand(1));
  const Value inverse = rebuild(square_root.node(), {square_root.operand(0)}, square_root.dims(),
                                {{"function", static_cast<int64_t>(kRsqrt)}});
  return rewriter.replace(root, root.operand(0) * expanded(inverse, root.dims()));
}

/// pow(x, 2) and pow(x, 3)  ->  products
Outcome expand_small_power(Rewriter& rewriter, Value root) {
  if (!root.is_map(kPow)) return Outcome::no_match();
  const Value x = root.operand(0);
  const std::optional<double> exponent = uniform_value(root.operand(1));
  if (exponent == 2) return rewriter.replace(root, x * x);
  return exponent == 3 && tolerates_rounding(root) ? rewriter.replace(root, x * x * x) : Outcome::no_match();
}

/// sum(x) * (1 / count)  ->  mean(x)
Outcome recover_mean(Rewriter& rewriter, Value root) {
  if (!root.is_map(kMul) || !is_float(root.dtype())) return Outcome::no_match();
  const Value sum = root.operand(0);
  if (sum.op() != Op::kReduce || combiner_of(sum.node()) != Combiner::kSum) return Outcome::no_match();
  const Ints& axes = sum.node().attributes().ints("axes");
  const std::optional<int64_t> count = product(permute(sum.operand(0).dims(), axes)).constant();
  const std::optional<double> factor = uniform_value(root.operand(1));
  const double tolerance = root.dtype() == DType::kFloat64 ? 1e-15 : 1e-7;
  if (!count || !factor || !(std::abs(*factor * static_cast<double>(*count) - 1) < tolerance) || !sum.has_one_use() ||
      !tolerates_rounding(root)) {
    return Outcome::no_match();
  }
  return rewriter.replace(root, reduce(sum.operand(0), axes, Combiner::kMean));
}

Rule on_maps(std::string_view name, Outcome (*apply)(Rewriter&, Value)) {
  return {name, [apply](Rewriter& rewriter, Value root) {
            return root.op() == Op::kMap ? apply(rewriter, root) : Outcome::no_match();
          }};
}

}  // namespace

Rules simplify_arithmetic() {
  return {
      on_maps("drop_exact_cast", drop_exact_cast),
      {"skip_widening", skip_widening},
      on_maps("put_constant_last", put_constant_last),
      on_maps("drop_neutral_operand", drop_neutral_operand),
      on_maps("shrink_uniform_operand", shrink_uniform_operand),
      on_maps("drop_double_negation", drop_double_negation),
      on_maps("simplify_select", simplify_select),
      on_maps("add_negated_constant", add_negated_constant),
      on_maps("multiply_by_reciprocal", multiply_by_reciprocal),
      on_maps("multiply_by_rsqrt", multiply_by_rsqrt),
      on_maps("expand_small_power", expand_small_power),
      on_maps("recover_mean", recover_mean),
  };
}

}  // namespace camshaft
