#include "onnx/operators/narrow_types.h"

#include <cmath>
#include <limits>

#include "onnx/operators/lowering.h"

namespace camshaft {
namespace {

/// A signed float of at most eight bits. A code is a bit pattern.
struct FloatFormat {
  DType dtype;
  int mantissa_bits;
  int bias;
  int sign_code;
  int largest_code;
  int overflow_code;
  int nan_code;

  /// The "fnuz" formats spend the code of -0 on their only NaN.
  bool has_negative_zero() const { return nan_code != sign_code; }
};

constexpr FloatFormat kFloatFormats[] = {
    {DType::kFloat8E4M3FN, 3, 7, 0x80, 0x7e, 0x7f, 0x7f}, {DType::kFloat8E4M3FNUZ, 3, 8, 0x80, 0x7f, 0x80, 0x80},
    {DType::kFloat8E5M2, 2, 15, 0x80, 0x7b, 0x7c, 0x7e},  {DType::kFloat8E5M2FNUZ, 2, 16, 0x80, 0x7f, 0x80, 0x80},
    {DType::kFloat4E2M1, 1, 1, 0x8, 0x7, 0x7, 0x0},  // It has neither infinity nor NaN.
};

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kE8M0Bias = 127;
constexpr int kE8M0Nan = 0xff;

const FloatFormat* format_of(DType dtype) {
  for (const FloatFormat& format : kFloatFormats) {
    if (format.dtype == dtype) return &format;
  }
  return nullptr;
}

double value_of_code(const FloatFormat& format, int code) {
  if (code == format.sign_code && !format.has_negative_zero()) return kNan;
  const double sign = (code & format.sign_code) != 0 ? -1 : 1;
  const int magnitude = code & (format.sign_code - 1);
  if (magnitude > format.largest_code) {
    const bool is_infinite = magnitude == format.overflow_code && magnitude != format.nan_code;
    return is_infinite ? sign * std::numeric_limits<double>::infinity() : kNan;
  }
  const int one = 1 << format.mantissa_bits;
  const int exponent = magnitude / one;
  const int significand = magnitude % one + (exponent > 0 ? one : 0);
  return sign * std::ldexp(significand, std::max(exponent, 1) - format.bias - format.mantissa_bits);
}

Value decode_float(Value x) {
  const FloatFormat* format = format_of(x.dtype());
  std::vector<double> table(256);
  for (int code = 0; code < std::ssize(table); ++code) {
    const double power_of_two = code == kE8M0Nan ? kNan : std::ldexp(1, code - kE8M0Bias);
    table[code] = format != nullptr ? value_of_code(*format, code) : power_of_two;
  }
  const Value values = real_vector(x.graph(), DType::kFloat32, table);
  return gather(values, 0, {cast(bitcast(x, DType::kUInt8), DType::kInt32)});
}

/// `x` is float32 or float64.
Value code_of_float(Value x, const FloatFormat& format, bool saturate) {
  const bool is_double = x.dtype() == DType::kFloat64;
  const DType integer = is_double ? DType::kInt64 : DType::kInt32;
  const int wide_mantissa_bits = is_double ? 52 : 23;
  const int64_t bias_change = int64_t{(is_double ? 1023 : 127) - format.bias} << wide_mantissa_bits;
  const int dropped = wide_mantissa_bits - format.mantissa_bits;

  // Adding just under half a unit, plus the last bit that is kept, rounds to nearest with ties to even.
  const Value bits = bitcast(abs(x), integer) - bias_change;
  const Value normal = (bits + ((int64_t{1} << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
  const double smallest_normal = value_of_code(format, 1 << format.mantissa_bits);
  const Value subnormal = cast(round(min(abs(x), smallest_normal) * (1 / value_of_code(format, 1))), integer);
  const Value unbounded = select(less(abs(x), smallest_normal), subnormal, normal);

  const Value bounded = min(unbounded, saturate ? format.largest_code : format.overflow_code);
  const Value magnitude = select(is_nan(x), format.nan_code, bounded);
  Value negative = less(bitcast(x, integer), 0);
  if (!format.has_negative_zero()) negative = negative & less(0, magnitude);
  return select(negative, magnitude | format.sign_code, magnitude);
}

Value code_of_power_of_two(Value x, const Rounding& rounding) {
  constexpr int kUnit = 1 << 23;
  constexpr int kSmallest = kUnit / 2;  // The bits of 2^-127, which is subnormal in float32.
  const Value bits = bitcast(abs(x), DType::kInt32);
  const Value scaled = select(less(bits, kUnit), max(bits - kSmallest, 0) * 2, min(bits, kE8M0Nan * kUnit));
  const int carry = rounding.direction == Rounding::Direction::kUp        ? kUnit - 1
                    : rounding.direction == Rounding::Direction::kNearest ? kUnit / 2
                                                                          : 0;
  const Value code = (scaled + carry) >> 23;
  if (rounding.saturate) return select(is_nan(x), kE8M0Nan, min(code, kE8M0Nan - 1));
  return select(less(bits, kSmallest), kE8M0Nan, code);
}

}  // namespace

std::optional<Interval> integer_range(DType dtype) {
  const bool is_signed = is_signed_integer(dtype) || dtype == DType::kInt4 || dtype == DType::kInt2;
  const bool is_integral = is_signed || is_integer(dtype) || dtype == DType::kUInt4 || dtype == DType::kUInt2;
  if (!is_integral || bit_width(dtype) > 32) return std::nullopt;
  const int64_t count = int64_t{1} << bit_width(dtype);
  return is_signed ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Value decode(Value x) {
  if (!is_opaque(x.dtype())) return x;
  const std::optional<Interval> range = integer_range(x.dtype());
  if (!range) return decode_float(x);
  const Value code = bitcast(x, DType::kInt8);
  const int64_t sign_bit = -range->min;
  return sign_bit == 0 ? code : (code ^ sign_bit) - sign_bit;
}

Value encode(Value x, DType dtype, const Rounding& rounding) {
  if (!is_opaque(dtype)) return cast(x, dtype);
  Value code;
  if (integer_range(dtype)) {
    code = cast(x, DType::kInt32) & ((1 << bit_width(dtype)) - 1);
  } else if (const FloatFormat* format = format_of(dtype)) {
    code = code_of_float(x.dtype() == DType::kFloat64 ? x : cast(x, DType::kFloat32), *format, rounding.saturate);
  } else {
    code = code_of_power_of_two(cast(x, DType::kFloat32), rounding);
  }
  return bitcast(cast(code, DType::kUInt8), dtype);
}

}  // namespace camshaft
