#pragma once

#include <camshaft/dtype.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace camshaft {

/// What `map` applies to each element. Operands are first widened to their compute_type(), and the result is rounded
/// to the node's type. Every function is total: integers wrap, and integer division or remainder by zero gives zero.
enum class ScalarFunction : uint8_t {
  // clang-format off
  kIdentity,  ///< Changes only how a float is stored. A fused kernel may skip the rounding.
  kCast,      ///< Always rounds. Float to integer truncates, NaN gives 0, and out-of-range values are unspecified.
  kBitcast,   ///< Between types of one size. Its operand is rounded to its own type first.
  kSaturate,  ///< A float as the nearest int8, uint8 or Float8, ties to even. NaN gives 0 as an integer.
  kDecode,    ///< A Float8 as float32.
  // Integers and floats.
  kNeg, kAbs, kSign,
  // Bools (logical) and integers (bitwise).
  kNot,
  // Floats. kRound takes ties to even.
  kFloor, kCeil, kRound, kSqrt, kRsqrt, kExp, kExpm1, kLog, kLog1p, kSin, kCos, kTan, kAsin, kAcos, kAtan,
  kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kErf, kSigmoid, kGelu, kGeluTanh,
  // Floats, giving bool.
  kIsNan, kIsInf,
  // Integers and floats. Integer kDiv truncates. kRem has the dividend's sign and kMod the divisor's. An integer
  // kPow with a negative exponent is the truncated real result. kMin and kMax propagate NaN.
  kAdd, kSub, kMul, kDiv, kRem, kMod, kPow, kMin, kMax,
  // Bools and integers.
  kAnd, kOr, kXor,
  // Integers. A shift by the width or more moves all the bits out. Signed right shifts are arithmetic.
  kShiftLeft, kShiftRight,
  // Any arithmetic type (kEqual: strings too), giving bool.
  kEqual, kLess, kLessEqual,
  kSelect,  ///< (bool, if true, if false), of any type.
  // clang-format on
};

struct ScalarFunctionInfo {
  enum class Domain : uint8_t { kAny, kArithmetic, kNumbers, kFloats, kBits, kIntegers };
  std::string_view name;  ///< As engine files spell it.
  int arity;
  Domain domain;
  bool gives_bool = false;
  bool commutative = false;
  bool expensive = false;  ///< Costs many times an addition.

  bool accepts(DType dtype) const;
};

const ScalarFunctionInfo& info_of(ScalarFunction function);
std::optional<ScalarFunction> scalar_function_named(std::string_view name);

}  // namespace camshaft
