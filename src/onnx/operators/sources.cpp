#include <cmath>

#include "onnx/operators/axes.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"
#include "onnx/scope.h"

namespace camshaft {
namespace {

Tensor constant_tensor(const OnnxNode& node) {
  if (node.has_attribute("sparse_value")) return node.tensor("sparse_value");
  if (node.has_attribute("value_int")) return tensor_of_ints(DType::kInt64, {}, Ints{node.integer("value_int")});
  if (node.has_attribute("value_float"))
    return tensor_of_doubles(DType::kFloat32, {}, std::vector{node.real("value_float")});
  if (node.has_attribute("value_string")) return string_vector({node.text("value_string")}).reshaped({});
  if (node.has_attribute("value_ints")) {
    const Ints numbers = node.ints("value_ints");
    return tensor_of_ints(DType::kInt64, {std::ssize(numbers)}, numbers);
  }
  if (node.has_attribute("value_floats")) {
    const std::vector<double> numbers = node.reals("value_floats");
    return tensor_of_doubles(DType::kFloat32, {std::ssize(numbers)}, numbers);
  }
  if (node.has_attribute("value_strings")) return string_vector(node.texts("value_strings"));
  return node.tensor("value");
}

Values import_constant(const OnnxNode& node) { return {constant(node.graph(), constant_tensor(node))}; }

Values import_constant_of_shape(const OnnxNode& node) {
  const Tensor fill = node.has_attribute("value") ? node.tensor("value") : zero_tensor(DType::kFloat32, {});
  if (fill.element_count() != 1) node.fail({.cause = "the attribute \"value\" must hold exactly one element"});
  return {broadcast(constant(node.graph(), fill.reshaped({})), node.input_as_dims(0, kExtents))};
}

Values import_eye_like(const OnnxNode& node) {
  const Value x = node.input_of_rank(0, 2);
  const Value offsets = iota(node.graph(), x.dims(), 1) - iota(node.graph(), x.dims(), 0);
  return {cast(equal(offsets, node.integer("k", 0)), node.dtype("dtype", x.dtype()))};
}

/// A scalar as a Dim, if it is a whole number that is known: arange(n, dtype=float) is exported with n cast.
std::optional<Dim> known_whole_number(const OnnxNode& node, Value x) {
  if (const std::optional<Tensor> tensor = node.try_constant(x); tensor && is_float(x.dtype())) {
    const double number = to_doubles(*tensor).front();
    const bool is_whole = std::abs(number) < kMaxExtent && number == std::floor(number);
    return is_whole ? std::optional(Dim(static_cast<int64_t>(number))) : std::nullopt;
  }
  const bool is_widened = x.is_map(ScalarFunction::kCast) && is_float(x.dtype()) && !is_half(x.dtype());
  const std::optional<Dims> known = known_contents(is_widened ? x.operand(0) : x);
  return known ? std::optional(known->front()) : std::nullopt;
}

/// limit - start, as float64.
Value distance_between(Value start, Value limit) {
  const auto wide = [](Value x) { return cast(x, DType::kFloat64); };
  const Value difference = wide(widened(limit) - start);
  if (!is_integer(start.dtype())) return difference;
  // Integers of one sign subtract exactly, however large they are. Those of opposite signs may wrap.
  return select(less(start, 0) ^ less(limit, 0), wide(limit) - wide(start), difference);
}

Dim range_length(const OnnxNode& node, Value start, Value limit, Value delta) {
  const std::optional<Dim> first = known_whole_number(node, start);
  const std::optional<Dim> end = known_whole_number(node, limit);
  const std::optional<Dim> step = known_whole_number(node, delta);
  if (step == Dim(0)) node.fail({.cause = "the step is zero"});
  if (first && end && step && step->is_constant()) {
    const Dim length = step->value() > 0 ? ceil_div(*end - *first, *step) : ceil_div(*first - *end, -*step);
    return node.scope().contents().is_non_negative(length) ? length : max(length, 0);
  }
  const Value distance = distance_between(start, limit);
  const Value length = cast(max(ceil(distance / cast(delta, DType::kFloat64)), 0.0), DType::kInt64);
  // A step of zero gives a length that as_dims() refuses.
  return node.as_dims(select(equal(delta, 0), -1, length), kExtents).front();
}

Values import_range(const OnnxNode& node) {
  const Value start = node.scalar_input(0);
  const Value delta = node.scalar_input(2);
  const Dim length = range_length(node, start, node.scalar_input(1), delta);
  Value steps = cast(iota(node.graph(), length), compute_type(start.dtype()));
  if (uniform_value(delta) != 1) steps = steps * delta;
  return {stored_like(uniform_value(start) == 0 ? steps : steps + start, start)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Constant", .since = 1, .lower = import_constant},
    {.name = "ConstantOfShape", .since = 9, .lower = import_constant_of_shape},
    {.name = "EyeLike", .since = 9, .lower = import_eye_like},
    {.name = "Range", .since = 11, .lower = import_range},
};

}  // namespace

OperatorTable source_operators() { return kOperators; }

}  // namespace camshaft
