#include <array>
#include <cstring>
#include <numbers>

#include "reference/elements.h"
#include "reference/scalar_functions.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// Operands and a result in working type T, over which a function is run.
template <class T>
struct Tile {
  const T* a;
  const T* b;
  T* result;
  int64_t count;

  template <class Function>
  void unary(Function function) const {
    for (int64_t i = 0; i < count; ++i) result[i] = static_cast<T>(function(a[i]));
  }
  template <class Function>
  void binary(Function function) const {
    for (int64_t i = 0; i < count; ++i) result[i] = static_cast<T>(function(a[i], b[i]));
  }
};

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
T negate(T x) {
  return static_cast<T>(-static_cast<Wrapping<T>>(x));
}

template <class T>
T divide_integers(T a, T b) {
  if (b == 0) return 0;
  return is_negative(b) && b == T(-1) ? negate(a) : a / b;
}

template <class T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return b == 0 || (is_negative(b) && b == T(-1)) ? 0 : a % b;
  }
}

template <class T>
T floored_remainder(T a, T b) {
  const T remainder = truncated_remainder(a, b);
  return remainder != 0 && is_negative(remainder) != is_negative(b) ? remainder + b : remainder;
}

template <class T>
T integer_power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && base != T(-1)) return 0;
  T power = 1;
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) power = wrapping_multiply(power, base);
    base = wrapping_multiply(base, base);
  }
  return power;
}

template <class T>
T shift_right(T a, T b) {
  if (static_cast<uint64_t>(b) < 64) return a >> b;
  return is_negative(a) ? T(-1) : 0;
}

template <class T>
T logistic(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T>
T gelu_tanh(T x) {
  // (1 + tanh(u)) / 2 is logistic(2u), which does not cancel for negative u.
  constexpr auto kTwiceRootTwoOverPi = static_cast<T>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return x * logistic(kTwiceRootTwoOverPi * (x + T(0.044715) * x * x * x));
}

template <class T>
void apply_to_floats(ScalarFunction function, const Tile<T>& tile) {
  switch (function) {
    case kAbs: return tile.unary([](T x) { return std::abs(x); });
    case kFloor: return tile.unary([](T x) { return std::floor(x); });
    case kCeil: return tile.unary([](T x) { return std::ceil(x); });
    case kRound: return tile.unary([](T x) { return std::nearbyint(x); });
    case kSqrt: return tile.unary([](T x) { return std::sqrt(x); });
    case kRsqrt: return tile.unary([](T x) { return 1 / std::sqrt(x); });
    case kExp: return tile.unary([](T x) { return std::exp(x); });
    case kExpm1: return tile.unary([](T x) { return std::expm1(x); });
    case kLog: return tile.unary([](T x) { return std::log(x); });
    case kLog1p: return tile.unary([](T x) { return std::log1p(x); });
    case kSin: return tile.unary([](T x) { return std::sin(x); });
    case kCos: return tile.unary([](T x) { return std::cos(x); });
    case kTan: return tile.unary([](T x) { return std::tan(x); });
    case kAsin: return tile.unary([](T x) { return std::asin(x); });
    case kAcos: return tile.unary([](T x) { return std::acos(x); });
    case kAtan: return tile.unary([](T x) { return std::atan(x); });
    case kSinh: return tile.unary([](T x) { return std::sinh(x); });
    case kCosh: return tile.unary([](T x) { return std::cosh(x); });
    case kTanh: return tile.unary([](T x) { return std::tanh(x); });
    case kAsinh: return tile.unary([](T x) { return std::asinh(x); });
    case kAcosh: return tile.unary([](T x) { return std::acosh(x); });
    case kAtanh: return tile.unary([](T x) { return std::atanh(x); });
    case kErf: return tile.unary([](T x) { return std::erf(x); });
    case kSigmoid: return tile.unary([](T x) { return logistic(x); });
    case kGelu: return tile.unary([](T x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>); });
    case kGeluTanh: return tile.unary([](T x) { return gelu_tanh(x); });
    case kIsNan: return tile.unary([](T x) { return std::isnan(x); });
    case kIsInf: return tile.unary([](T x) { return std::isinf(x); });
    case kDiv: return tile.binary([](T a, T b) { return a / b; });
    case kPow: return tile.binary([](T a, T b) { return std::pow(a, b); });
    default: fail_internal("a scalar function was applied to floats that does not take them");
  }
}

/// Narrower integers are computed here too: each result, wrapped to their width, is theirs.
template <class T>
void apply_to_integers(ScalarFunction function, const Tile<T>& tile) {
  switch (function) {
    case kAbs: return tile.unary([](T x) { return is_negative(x) ? negate(x) : x; });
    case kNot: return tile.unary([](T x) { return ~x; });
    case kDiv: return tile.binary([](T a, T b) { return divide_integers(a, b); });
    case kPow: return tile.binary([](T a, T b) { return integer_power(a, b); });
    case kAnd: return tile.binary([](T a, T b) { return a & b; });
    case kOr: return tile.binary([](T a, T b) { return a | b; });
    case kXor: return tile.binary([](T a, T b) { return a ^ b; });
    case kShiftLeft: return tile.binary([](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; });
    case kShiftRight: return tile.binary([](T a, T b) { return shift_right(a, b); });
    default: fail_internal("a scalar function was applied to integers that does not take them");
  }
}

template <class T>
void apply_function(ScalarFunction function, const Tile<T>& tile) {
  switch (function) {
    case kNeg: return tile.unary([](T x) { return negate(x); });
    case kSign: return tile.unary([](T x) { return x > 0 ? T(1) : is_negative(x) ? T(-1) : x; });
    case kAdd: return tile.binary([](T a, T b) { return wrapping_add(a, b); });
    case kSub: return tile.binary([](Wrapping<T> a, Wrapping<T> b) { return a - b; });
    case kMul: return tile.binary([](T a, T b) { return wrapping_multiply(a, b); });
    case kRem: return tile.binary([](T a, T b) { return truncated_remainder(a, b); });
    case kMod: return tile.binary([](T a, T b) { return floored_remainder(a, b); });
    case kMin: return tile.binary([](T a, T b) { return min_or_nan(a, b); });
    case kMax: return tile.binary([](T a, T b) { return max_or_nan(a, b); });
    case kEqual: return tile.binary([](T a, T b) { return a == b; });
    case kLess: return tile.binary([](T a, T b) { return a < b; });
    case kLessEqual: return tile.binary([](T a, T b) { return a <= b; });
    default: break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    apply_to_floats(function, tile);
  } else {
    apply_to_integers(function, tile);
  }
}

/// The elements as T: where they lie, or else converted into `spare`.
template <class T>
const T* widened(InputElements elements, int64_t count, T* spare) {
  if (elements.dtype == kDTypeOf<T>) return static_cast<const T*>(elements.data);
  convert_elements(elements, {kDTypeOf<T>, spare}, count);
  return spare;
}

template <class T>
void select_run(const bool* condition, const T* if_true, const T* if_false, T* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) result[i] = condition[i] ? if_true[i] : if_false[i];
}

template <class T>
void map_in_working_type(ScalarFunction function, std::span<const InputElements> operands, OutputElements result,
                         int64_t count) {
  const std::span<const InputElements> numbers = function == kSelect ? operands.subspan(1) : operands;
  std::array<std::array<T, kTileElements>, 3> spare;
  for (int64_t start = 0; start < count; start += kTileElements) {
    const int64_t length = std::min(kTileElements, count - start);
    const OutputElements target = advance(result, start);
    const bool in_place = target.dtype == kDTypeOf<T>;
    const Tile<T> tile{.a = widened(advance(numbers[0], start), length, spare[0].data()),
                       .b = numbers.size() > 1 ? widened(advance(numbers[1], start), length, spare[1].data()) : nullptr,
                       .result = in_place ? static_cast<T*>(target.data) : spare[2].data(),
                       .count = length};
    if (function == kSelect) {
      select_run(static_cast<const bool*>(operands[0].data) + start, tile.a, tile.b, tile.result, length);
    } else {
      apply_function(function, tile);
    }
    if (!in_place) convert_elements({kDTypeOf<T>, tile.result}, target, length);
  }
}

void select_alike(std::span<const InputElements> operands, OutputElements result, int64_t count) {
  visit_storage(result.dtype, [&]<class T>(const T&) {
    select_run(static_cast<const bool*>(operands[0].data), static_cast<const T*>(operands[1].data),
               static_cast<const T*>(operands[2].data), static_cast<T*>(result.data), count);
  });
}

void compare_strings(const std::string* a, const std::string* b, bool* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) result[i] = a[i] == b[i];
}

void invert_bools(const bool* x, bool* result, int64_t count) {
  for (int64_t i = 0; i < count; ++i) result[i] = !x[i];
}

template <class Level>
void saturate_run(const float* x, Level* result, int64_t count) {
  std::transform(x, x + count, result, [](float number) {
    if constexpr (std::is_same_v<Level, Float8>) {
      return Float8(number);
    } else {
      using Limits = std::numeric_limits<Level>;
      return std::isnan(number)
                 ? Level{0}
                 : static_cast<Level>(std::clamp<float>(std::nearbyint(number), Limits::min(), Limits::max()));
    }
  });
}

void saturate_elements(InputElements x, OutputElements result, int64_t count) {
  std::array<float, kTileElements> spare;
  for (int64_t start = 0; start < count; start += kTileElements) {
    const int64_t length = std::min(kTileElements, count - start);
    const float* const numbers = widened(advance(x, start), length, spare.data());
    void* const levels = advance(result, start).data;
    switch (result.dtype) {
      case DType::kInt8: saturate_run(numbers, static_cast<int8_t*>(levels), length); break;
      case DType::kUInt8: saturate_run(numbers, static_cast<uint8_t*>(levels), length); break;
      default: saturate_run(numbers, static_cast<Float8*>(levels), length);
    }
  }
}

void decode_elements(const Float8* levels, OutputElements result, int64_t count) {
  std::array<float, kTileElements> numbers;
  for (int64_t start = 0; start < count; start += kTileElements) {
    const int64_t length = std::min(kTileElements, count - start);
    std::transform(levels + start, levels + start + length, numbers.begin(),
                   [](Float8 level) { return static_cast<float>(level); });
    convert_elements({DType::kFloat32, numbers.data()}, advance(result, start), length);
  }
}

}  // namespace

void map_elements(ScalarFunction function, std::span<const InputElements> operands, OutputElements result,
                  int64_t count) {
  if (count == 0) return;
  const InputElements last = operands.back();
  if (function == kIdentity || function == kCast) return convert_elements(last, result, count);
  if (function == kBitcast) return convert_elements({result.dtype, last.data}, result, count);
  if (function == kSaturate) return saturate_elements(last, result, count);
  if (function == kDecode) return decode_elements(static_cast<const Float8*>(last.data), result, count);
  if (function == kSelect && operands[1].dtype == result.dtype && last.dtype == result.dtype) {
    return select_alike(operands, result, count);
  }
  if (function == kEqual && last.dtype == DType::kString) {
    return compare_strings(static_cast<const std::string*>(operands[0].data),
                           static_cast<const std::string*>(last.data), static_cast<bool*>(result.data), count);
  }
  if (function == kNot && last.dtype == DType::kBool) {
    return invert_bools(static_cast<const bool*>(last.data), static_cast<bool*>(result.data), count);
  }
  visit_arithmetic(last.dtype,
                   [&]<class T>(T) { map_in_working_type<WorkingType<T>>(function, operands, result, count); });
}

}  // namespace camshaft
