#include "ir/scalar_function.h"

#include <iterator>

#include "base/dtypes.h"

namespace camshaft {
namespace {

using enum ScalarFunctionInfo::Domain;

constexpr ScalarFunctionInfo costly(std::string_view name) { return {name, 1, kFloats, false, false, true}; }

/// In the order of ScalarFunction.
constexpr ScalarFunctionInfo kFunctions[] = {
    {"identity", 1, kFloats},
    {"cast", 1, kArithmetic},
    {"bitcast", 1, kAny},
    {"saturate", 1, kFloats},
    {"decode", 1, kAny},
    {"neg", 1, kNumbers},
    {"abs", 1, kNumbers},
    {"sign", 1, kNumbers},
    {"not", 1, kBits},
    {"floor", 1, kFloats},
    {"ceil", 1, kFloats},
    {"round", 1, kFloats},
    costly("sqrt"),
    costly("rsqrt"),
    costly("exp"),
    costly("expm1"),
    costly("log"),
    costly("log1p"),
    costly("sin"),
    costly("cos"),
    costly("tan"),
    costly("asin"),
    costly("acos"),
    costly("atan"),
    costly("sinh"),
    costly("cosh"),
    costly("tanh"),
    costly("asinh"),
    costly("acosh"),
    costly("atanh"),
    costly("erf"),
    costly("sigmoid"),
    costly("gelu"),
    costly("gelu_tanh"),
    {.name = "is_nan", .arity = 1, .domain = kFloats, .gives_bool = true},
    {.name = "is_inf", .arity = 1, .domain = kFloats, .gives_bool = true},
    {.name = "add", .arity = 2, .domain = kNumbers, .commutative = true},
    {"sub", 2, kNumbers},
    {.name = "mul", .arity = 2, .domain = kNumbers, .commutative = true},
    {.name = "div", .arity = 2, .domain = kNumbers, .expensive = true},
    {.name = "rem", .arity = 2, .domain = kNumbers, .expensive = true},
    {.name = "mod", .arity = 2, .domain = kNumbers, .expensive = true},
    {.name = "pow", .arity = 2, .domain = kNumbers, .expensive = true},
    {.name = "min", .arity = 2, .domain = kNumbers, .commutative = true},
    {.name = "max", .arity = 2, .domain = kNumbers, .commutative = true},
    {.name = "and", .arity = 2, .domain = kBits, .commutative = true},
    {.name = "or", .arity = 2, .domain = kBits, .commutative = true},
    {.name = "xor", .arity = 2, .domain = kBits, .commutative = true},
    {"shift_left", 2, kIntegers},
    {"shift_right", 2, kIntegers},
    {.name = "equal", .arity = 2, .domain = kArithmetic, .gives_bool = true, .commutative = true},
    {.name = "less", .arity = 2, .domain = kArithmetic, .gives_bool = true},
    {.name = "less_equal", .arity = 2, .domain = kArithmetic, .gives_bool = true},
    {"select", 3, kAny},
};
static_assert(std::size(kFunctions) == static_cast<size_t>(ScalarFunction::kSelect) + 1);

}  // namespace

bool ScalarFunctionInfo::accepts(DType dtype) const {
  switch (domain) {
    case kAny: return true;
    case kArithmetic: return dtype == DType::kString ? gives_bool && commutative : !is_opaque(dtype);
    case kNumbers: return is_float(dtype) || is_integer(dtype);
    case kFloats: return is_float(dtype);
    case kBits: return dtype == DType::kBool || is_integer(dtype);
    case kIntegers: return is_integer(dtype);
  }
  return false;
}

const ScalarFunctionInfo& info_of(ScalarFunction function) { return kFunctions[static_cast<size_t>(function)]; }

std::optional<ScalarFunction> scalar_function_named(std::string_view name) {
  for (size_t number = 0; number < std::size(kFunctions); ++number) {
    if (kFunctions[number].name == name) return static_cast<ScalarFunction>(number);
  }
  return std::nullopt;
}

}  // namespace camshaft
