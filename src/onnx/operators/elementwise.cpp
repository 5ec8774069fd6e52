#include "onnx/operators/lowering.h"
#include "onnx/operators/named_activation.h"
#include "onnx/operators/narrow_types.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

template <ScalarFunction kFunction>
Values import_unary(const OnnxNode& node) {
  return {map(kFunction, {node.input(0)})};
}

template <ScalarFunction kFunction>
Values import_binary(const OnnxNode& node) {
  return {map(kFunction, {node.input(0), node.input(1)})};
}

template <ScalarFunction kFunction>
Values import_swapped(const OnnxNode& node) {
  return {map(kFunction, {node.input(1), node.input(0)})};
}

/// An operator that is a formula in real numbers: rounded once for the half types, and truncated for integers.
template <Value (*kFormula)(const OnnxNode&, Value)>
Values import_formula(const OnnxNode& node) {
  const Value x = node.input(0);
  if (is_integer(x.dtype())) return {cast(kFormula(node, cast(x, DType::kFloat64)), x.dtype())};
  return {stored_like(kFormula(node, widened(x)), x)};
}

Value combine_inputs(const OnnxNode& node, ScalarFunction function, Value first) {
  for (int position = 1; position < node.input_count(); ++position)
    first = map(function, {first, node.input(position)});
  return first;
}

template <ScalarFunction kFunction>
Values import_extreme(const OnnxNode& node) {
  return {combine_inputs(node, kFunction, node.input(0))};
}

Values import_sum(const OnnxNode& node) {
  return {stored_like(combine_inputs(node, kAdd, widened(node.input(0))), node.input(0))};
}

Values import_mean(const OnnxNode& node) {
  return {stored_like(combine_inputs(node, kAdd, widened(node.input(0))) / node.input_count(), node.input(0))};
}

/// Exporters test shapes for -1, as in Where(Equal(shape, -1), 1, shape), and no extent is that.
Values import_equal(const OnnxNode& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  const Value result = equal(a, b);
  std::optional<Dims> answers = known_contents(result);
  if (!answers || constant_of(result) != nullptr) return {result};
  const std::optional<Dims> left = known_contents(broadcast(a, result.dims()));
  const std::optional<Dims> right = known_contents(broadcast(b, result.dims()));
  if (!left || !right) return {result};
  for (size_t i = 0; i < answers->size(); ++i) {
    if (provably_le((*right)[i], -1) && node.scope().contents().is_non_negative((*left)[i])) (*answers)[i] = 0;
  }
  return {dim_value(node.graph(), *answers, *to_constants(result.dims()), DType::kBool)};
}

Values import_pow(const OnnxNode& node) {
  const Value base = node.input(0);
  const Value exponent = node.input(1);
  if (is_integer(base.dtype()) && is_float(exponent.dtype())) {
    return {cast(pow(cast(base, DType::kFloat64), cast(exponent, DType::kFloat64)), base.dtype())};
  }
  if (exponent.dtype() == base.dtype()) return {pow(base, exponent)};
  return {stored_like(pow(base, cast(exponent, compute_type(base.dtype()))), base)};
}

Values import_mod(const OnnxNode& node) {
  return {map(node.flag("fmod") ? kRem : kMod, {node.input(0), node.input(1)})};
}

Values import_bit_shift(const OnnxNode& node) {
  node.text("direction");
  const auto function = node.choice<ScalarFunction>("direction", {{"LEFT", kShiftLeft}, {"RIGHT", kShiftRight}});
  return {map(function, {node.input(0), node.input(1)})};
}

Values import_where(const OnnxNode& node) { return {select(node.input(0), node.input(1), node.input(2))}; }

Values import_is_nan(const OnnxNode& node) { return {is_nan(decode(node.input(0)))}; }

Values import_is_inf(const OnnxNode& node) {
  const Value x = decode(node.input(0));
  Value result = map(kIsInf, {x});
  if (!node.flag("detect_negative", true)) result = result & less(0.0, x);
  if (!node.flag("detect_positive", true)) result = result & less(x, 0.0);
  return {result};
}

Values import_clip_by_attributes(const OnnxNode& node) {
  Value x = node.input(0);
  if (node.has_attribute("min")) x = max(x, node.real("min"));
  if (node.has_attribute("max")) x = min(x, node.real("max"));
  return {x};
}

Values import_clip(const OnnxNode& node) {
  Value x = node.input(0);
  if (node.has_input(1)) x = max(x, node.scalar_input(1));
  if (node.has_input(2)) x = min(x, node.scalar_input(2));
  return {x};
}

Values import_relu(const OnnxNode& node) { return {max(node.input(0), 0)}; }

Values import_prelu(const OnnxNode& node) {
  const Value x = node.input(0);
  Value slopes = node.input(1);
  // The loader sets this attribute in models that are older than opset 7.
  if (node.flag("channel_slopes") && slopes.rank() == 1 && x.rank() > 2) slopes = along_axis(slopes, 1, x.rank());
  return {select(less(x, 0), x * broadcast(slopes, x.dims()), x)};
}

Values import_gelu(const OnnxNode& node) {
  return {map(node.choice<ScalarFunction>("approximate", {{"none", kGelu}, {"tanh", kGeluTanh}}), {node.input(0)})};
}

Values import_reciprocal(const OnnxNode& node) { return {1.0 / node.input(0)}; }

Value error_function(const OnnxNode& /*node*/, Value x) { return erf(x); }

/// An operator that recurrent layers can also name, under the same name and with the same defaults.
Value named_activation(const OnnxNode& node, Value x) {
  const NamedActivation activation = activation_named(node, node.op_type());
  return activation.formula(x, node.real("alpha", activation.alpha), node.real("beta", activation.beta));
}

Value selu(const OnnxNode& node, Value x) {
  const double alpha = node.real("alpha", 1.67326319217681884765625);
  return select(less(x, 0.0), expm1(x) * alpha, x) * node.real("gamma", 1.05070102214813232421875);
}

Value celu(const OnnxNode& node, Value x) {
  const double alpha = node.real("alpha", 1);
  return max(x, 0.0) + min(expm1(x / alpha) * alpha, 0.0);
}

Value hard_swish(const OnnxNode& /*node*/, Value x) { return x * clamp(x * (1.0 / 6) + 0.5, 0.0, 1.0); }

Value swish(const OnnxNode& node, Value x) {
  const double alpha = node.real("alpha", 1);
  return x * sigmoid(alpha == 1 ? x : x * alpha);
}

Value mish(const OnnxNode& node, Value x) { return x * tanh(activation_named(node, "Softplus")(x)); }

Value shrink(const OnnxNode& node, Value x) {
  const double threshold = node.real("lambd", 0.5);
  const double bias = node.real("bias", 0);
  return select(less(x, -threshold), x + bias, select(less(threshold, x), x - bias, 0.0));
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Abs", .since = 6, .lower = import_unary<kAbs>},
    {.name = "Acos", .since = 7, .lower = import_unary<kAcos>},
    {.name = "Acosh", .since = 9, .lower = import_unary<kAcosh>},
    {.name = "Add", .since = 7, .lower = import_binary<kAdd>},
    {.name = "And", .since = 7, .lower = import_binary<kAnd>},
    {.name = "Asin", .since = 7, .lower = import_unary<kAsin>},
    {.name = "Asinh", .since = 9, .lower = import_unary<kAsinh>},
    {.name = "Atan", .since = 7, .lower = import_unary<kAtan>},
    {.name = "Atanh", .since = 9, .lower = import_unary<kAtanh>},
    {.name = "BitShift", .since = 11, .lower = import_bit_shift},
    {.name = "BitwiseAnd", .since = 18, .lower = import_binary<kAnd>},
    {.name = "BitwiseNot", .since = 18, .lower = import_unary<kNot>},
    {.name = "BitwiseOr", .since = 18, .lower = import_binary<kOr>},
    {.name = "BitwiseXor", .since = 18, .lower = import_binary<kXor>},
    {.name = "Ceil", .since = 6, .lower = import_unary<kCeil>},
    {.name = "Celu", .since = 12, .lower = import_formula<celu>},
    {.name = "Clip", .since = 6, .lower = import_clip_by_attributes},
    {.name = "Clip", .since = 11, .lower = import_clip},
    {.name = "Cos", .since = 7, .lower = import_unary<kCos>},
    {.name = "Cosh", .since = 9, .lower = import_unary<kCosh>},
    {.name = "Div", .since = 7, .lower = import_binary<kDiv>},
    {.name = "Elu", .since = 6, .lower = import_formula<named_activation>},
    {.name = "Equal", .since = 7, .lower = import_equal},
    {.name = "Erf", .since = 9, .lower = import_formula<error_function>},
    {.name = "Exp", .since = 6, .lower = import_unary<kExp>},
    {.name = "Floor", .since = 6, .lower = import_unary<kFloor>},
    {.name = "Gelu", .since = 20, .lower = import_gelu},
    {.name = "Greater", .since = 7, .lower = import_swapped<kLess>},
    {.name = "GreaterOrEqual", .since = 12, .lower = import_swapped<kLessEqual>},
    {.name = "HardSigmoid", .since = 6, .lower = import_formula<named_activation>},
    {.name = "HardSwish", .since = 14, .lower = import_formula<hard_swish>},
    {.name = "IsInf", .since = 10, .lower = import_is_inf},
    {.name = "IsNaN", .since = 9, .lower = import_is_nan},
    {.name = "LeakyRelu", .since = 6, .lower = import_formula<named_activation>},
    {.name = "Less", .since = 7, .lower = import_binary<kLess>},
    {.name = "LessOrEqual", .since = 12, .lower = import_binary<kLessEqual>},
    {.name = "Log", .since = 6, .lower = import_unary<kLog>},
    {.name = "Max", .since = 6, .lower = import_extreme<kMax>},
    {.name = "Mean", .since = 6, .lower = import_mean},
    {.name = "Min", .since = 6, .lower = import_extreme<kMin>},
    {.name = "Mish", .since = 18, .lower = import_formula<mish>},
    {.name = "Mod", .since = 10, .lower = import_mod},
    {.name = "Mul", .since = 7, .lower = import_binary<kMul>},
    {.name = "Neg", .since = 6, .lower = import_unary<kNeg>},
    {.name = "Not", .since = 1, .lower = import_unary<kNot>},
    {.name = "Or", .since = 7, .lower = import_binary<kOr>},
    {.name = "PRelu", .since = 7, .lower = import_prelu},
    {.name = "Pow", .since = 7, .lower = import_pow},
    {.name = "Reciprocal", .since = 6, .lower = import_reciprocal},
    {.name = "Relu", .since = 6, .lower = import_relu},
    {.name = "Round", .since = 11, .lower = import_unary<kRound>},
    {.name = "Selu", .since = 6, .lower = import_formula<selu>},
    {.name = "Shrink", .since = 9, .lower = import_formula<shrink>},
    {.name = "Sigmoid", .since = 6, .lower = import_unary<kSigmoid>},
    {.name = "Sign", .since = 9, .lower = import_unary<kSign>},
    {.name = "Sin", .since = 7, .lower = import_unary<kSin>},
    {.name = "Sinh", .since = 9, .lower = import_unary<kSinh>},
    {.name = "Softplus", .since = 1, .lower = import_formula<named_activation>},
    {.name = "Softsign", .since = 1, .lower = import_formula<named_activation>},
    {.name = "Sqrt", .since = 6, .lower = import_unary<kSqrt>},
    {.name = "Sub", .since = 7, .lower = import_binary<kSub>},
    {.name = "Sum", .since = 6, .lower = import_sum},
    {.name = "Swish", .since = 24, .lower = import_formula<swish>},
    {.name = "Tan", .since = 7, .lower = import_unary<kTan>},
    {.name = "Tanh", .since = 6, .lower = import_unary<kTanh>},
    {.name = "ThresholdedRelu", .since = 1, .lower = import_formula<named_activation>},
    {.name = "Where", .since = 9, .lower = import_where},
    {.name = "Xor", .since = 7, .lower = import_binary<kXor>},
};

}  // namespace

OperatorTable elementwise_operators() { return kOperators; }

}  // namespace camshaft
