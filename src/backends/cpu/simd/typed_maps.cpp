#include "backends/cpu/simd/typed_maps.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "backends/cpu/memory.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/typed_maps.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

using Fn = ScalarFunction;

constexpr int64_t kRun = 256;

/// An operand as runs of consecutive elements, so that one loop serves those that repeat a number too.
template <class T>
class Runs {
 public:
  explicit Runs(const TileView& view) : view_(view) {}

  HWY_INLINE const T* at(int64_t row, int64_t column, int64_t count) {
    const T* const first = static_cast<const T*>(view_.data) + row * view_.pitch;
    if (view_.step != 0) return first + column;
    if (column == 0 && (row == 0 || view_.pitch != 0)) {
      const T number = *first;
      for (int64_t i = 0; i < count; ++i) repeated_[i] = number;
    }
    return repeated_;
  }

 private:
  TileView view_;
  T repeated_[kRun];
};

template <auto kFunction, class Result, class... Operands>
HWY_INLINE void apply_to_run(Result* out, int64_t count, const Operands*... operands) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = kFunction(operands[i]...);
}

template <auto kFunction, class Result, class... Operands>
HWY_INLINE void apply_to_runs(const TileTarget target, Runs<Operands>&&... operands) {
  for (int64_t row = 0; row < target.rows; ++row) {
    Result* const out = static_cast<Result*>(target.data) + row * target.pitch;
    for (int64_t column = 0; column < target.columns; column += kRun) {
      const int64_t count = std::min(kRun, target.columns - column);
      apply_to_run<kFunction>(out + column, count, operands.at(row, column, count)...);
    }
  }
}

template <auto kFunction, class Result, class... Operands, size_t... kPositions>
HWY_INLINE void apply_to_views(const TileTarget& target, const TileView* views, std::index_sequence<kPositions...>) {
  apply_to_runs<kFunction, Result>(target, Runs<Operands>(views[kPositions])...);
}

template <auto kFunction, class Result, class... Operands>
void plain_loop(const TileTarget& target, const TileView* views) {
  apply_to_views<kFunction, Result, Operands...>(target, views, std::index_sequence_for<Operands...>());
}

template <auto kFunction, class Result, class... Operands>
TileLoop plain_loop_with_signature(Result (*)(Operands...)) {
  return plain_loop<kFunction, Result, Operands...>;
}

template <auto kFunction>
TileLoop plain_loop_of() {
  return plain_loop_with_signature<kFunction>(kFunction);
}

/// The functions whose results depend on a type's size alone. T is unsigned, so that they wrap.
template <class T>
struct Bits {
  static HWY_INLINE T add(T a, T b) { return a + b; }
  static HWY_INLINE T subtract(T a, T b) { return a - b; }
  static HWY_INLINE T multiply(T a, T b) { return std::common_type_t<T, unsigned>{a} * b; }
  static HWY_INLINE T negate(T x) { return -x; }
  static HWY_INLINE T both(T a, T b) { return a & b; }
  static HWY_INLINE T either(T a, T b) { return a | b; }
  static HWY_INLINE T one_of(T a, T b) { return a ^ b; }
  static HWY_INLINE T invert(T x) { return ~x; }
  static HWY_INLINE T shift_left(T a, T b) { return b < 8 * sizeof(T) ? a << b : 0; }
  static HWY_INLINE uint8_t equal(T a, T b) { return a == b; }
  static HWY_INLINE T select(uint8_t condition, T a, T b) { return condition != 0 ? a : b; }

  static TileLoop loop(Fn function) {
    switch (function) {
      case Fn::kAdd: return plain_loop_of<add>();
      case Fn::kSub: return plain_loop_of<subtract>();
      case Fn::kMul: return plain_loop_of<multiply>();
      case Fn::kNeg: return plain_loop_of<negate>();
      case Fn::kAnd: return plain_loop_of<both>();
      case Fn::kOr: return plain_loop_of<either>();
      case Fn::kXor: return plain_loop_of<one_of>();
      case Fn::kNot: return plain_loop_of<invert>();
      case Fn::kShiftLeft: return plain_loop_of<shift_left>();
      case Fn::kEqual: return plain_loop_of<equal>();
      default: return nullptr;
    }
  }
};

template <class T>
struct Integers {
  using Unsigned = std::make_unsigned_t<T>;
  static constexpr Unsigned kWidth = 8 * sizeof(T);

  static HWY_INLINE T minimum(T a, T b) { return a < b ? a : b; }
  static HWY_INLINE T maximum(T a, T b) { return a > b ? a : b; }
  static HWY_INLINE T absolute(T x) { return x > 0 || std::is_unsigned_v<T> ? x : -static_cast<Unsigned>(x); }
  static HWY_INLINE T sign(T x) { return x > 0 ? 1 : x == 0 ? 0 : -1; }
  static HWY_INLINE uint8_t less(T a, T b) { return a < b; }
  static HWY_INLINE uint8_t less_equal(T a, T b) { return a <= b; }
  static HWY_INLINE T shift_right(T a, T b) {
    const auto distance = static_cast<Unsigned>(b);
    return distance >= kWidth && std::is_unsigned_v<T> ? 0 : a >> (distance < kWidth ? distance : kWidth - 1);
  }

  /// Vectors divide only floats. A quotient of 32-bit numbers is never rounded across a whole number in float64.
  static HWY_INLINE T divide(T a, T b) {
    const bool negates = std::is_signed_v<T> && b == static_cast<T>(-1);  // Which may overflow.
    const auto quotient = static_cast<T>(static_cast<double>(a) / static_cast<double>(b == 0 || negates ? 1 : b));
    return b == 0 ? 0 : negates ? -static_cast<Unsigned>(a) : quotient;
  }
  static HWY_INLINE T remainder(T a, T b) {
    return b == 0 ? 0 : static_cast<Unsigned>(a) - static_cast<Unsigned>(divide(a, b)) * static_cast<Unsigned>(b);
  }
  static HWY_INLINE T modulo(T a, T b) {
    const T rest = remainder(a, b);
    return std::is_signed_v<T> && rest != 0 && less(rest, 0) != less(b, 0) ? rest + b : rest;
  }

  static TileLoop loop(Fn function) {
    if constexpr (sizeof(T) <= 4) {
      if (function == Fn::kDiv) return plain_loop_of<divide>();
      if (function == Fn::kRem) return plain_loop_of<remainder>();
      if (function == Fn::kMod) return plain_loop_of<modulo>();
    }
    switch (function) {
      case Fn::kMin: return plain_loop_of<minimum>();
      case Fn::kMax: return plain_loop_of<maximum>();
      case Fn::kAbs: return plain_loop_of<absolute>();
      case Fn::kLess: return plain_loop_of<less>();
      case Fn::kLessEqual: return plain_loop_of<less_equal>();
      case Fn::kSign: return plain_loop_of<sign>();
      case Fn::kShiftRight: return plain_loop_of<shift_right>();
      default: return Bits<Unsigned>::loop(function);
    }
  }
};

struct Doubles {
  static HWY_INLINE double add(double a, double b) { return a + b; }
  static HWY_INLINE double subtract(double a, double b) { return a - b; }
  static HWY_INLINE double multiply(double a, double b) { return a * b; }
  static HWY_INLINE double divide(double a, double b) { return a / b; }
  static HWY_INLINE double minimum(double a, double b) { return a < b || std::isnan(a) ? a : b; }
  static HWY_INLINE double maximum(double a, double b) { return a > b || std::isnan(a) ? a : b; }
  static HWY_INLINE double negate(double x) { return -x; }
  static HWY_INLINE double absolute(double x) { return std::abs(x); }
  static HWY_INLINE double round_down(double x) { return std::floor(x); }
  static HWY_INLINE double round_up(double x) { return std::ceil(x); }
  static HWY_INLINE double round_to_even(double x) { return std::nearbyint(x); }
  static HWY_INLINE double root(double x) { return std::sqrt(x); }
  static HWY_INLINE uint8_t equal(double a, double b) { return a == b; }
  static HWY_INLINE uint8_t less(double a, double b) { return a < b; }
  static HWY_INLINE uint8_t less_equal(double a, double b) { return a <= b; }

  static TileLoop loop(Fn function) {
    switch (function) {
      case Fn::kAdd: return plain_loop_of<add>();
      case Fn::kSub: return plain_loop_of<subtract>();
      case Fn::kMul: return plain_loop_of<multiply>();
      case Fn::kDiv: return plain_loop_of<divide>();
      case Fn::kMin: return plain_loop_of<minimum>();
      case Fn::kMax: return plain_loop_of<maximum>();
      case Fn::kNeg: return plain_loop_of<negate>();
      case Fn::kAbs: return plain_loop_of<absolute>();
      case Fn::kFloor: return plain_loop_of<round_down>();
      case Fn::kCeil: return plain_loop_of<round_up>();
      case Fn::kRound: return plain_loop_of<round_to_even>();
      case Fn::kSqrt: return plain_loop_of<root>();
      case Fn::kEqual: return plain_loop_of<equal>();
      case Fn::kLess: return plain_loop_of<less>();
      case Fn::kLessEqual: return plain_loop_of<less_equal>();
      default: return nullptr;
    }
  }
};

HWY_INLINE uint8_t bool_not(uint8_t x) { return x ^ 1; }

TileLoop bool_loop(Fn function) {
  switch (function) {
    case Fn::kNot: return plain_loop_of<bool_not>();
    case Fn::kMin: return Bits<uint8_t>::loop(Fn::kAnd);
    case Fn::kMax: return Bits<uint8_t>::loop(Fn::kOr);
    case Fn::kAnd:
    case Fn::kOr:
    case Fn::kXor:
    case Fn::kEqual: return Bits<uint8_t>::loop(function);
    default: return nullptr;
  }
}

TileLoop find_typed_map(Fn function, DType dtype) {
  switch (dtype) {
    case DType::kBool: return bool_loop(function);
    case DType::kUInt8: return Integers<uint8_t>::loop(function);
    case DType::kInt8: return Integers<int8_t>::loop(function);
    case DType::kUInt16: return Integers<uint16_t>::loop(function);
    case DType::kInt16: return Integers<int16_t>::loop(function);
    case DType::kUInt32: return Integers<uint32_t>::loop(function);
    case DType::kInt32: return Integers<int32_t>::loop(function);
    case DType::kUInt64: return Integers<uint64_t>::loop(function);
    case DType::kInt64: return Integers<int64_t>::loop(function);
    case DType::kFloat64: return Doubles::loop(function);
    default: return nullptr;
  }
}

template <class From, class To>
HWY_INLINE To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // Beyond the type's range the cast is undefined.
    constexpr auto kLimit = -static_cast<From>(std::numeric_limits<To>::min());
    const From bounded = x > -kLimit ? x : x <= -kLimit ? -kLimit : 0;
    return bounded >= kLimit ? std::numeric_limits<To>::max() : static_cast<To>(bounded < kLimit ? bounded : 0);
  } else {
    return static_cast<To>(x);
  }
}

template <class From>
HWY_INLINE int64_t by_way_of_int32(From x) {
  return static_cast<int32_t>(x);
}

/// Before AVX-512, vectors convert floats only to 32 bits, and most numbers fit those.
template <class From>
void floats_to_int64(const TileTarget& target, const TileView* views) {
  Runs<From> operand(views[0]);
  for (int64_t row = 0; row < target.rows; ++row) {
    int64_t* const out = static_cast<int64_t*>(target.data) + row * target.pitch;
    for (int64_t column = 0; column < target.columns; column += kRun) {
      const int64_t count = std::min(kRun, target.columns - column);
      const From* const in = operand.at(row, column, count);
      int small = 0;
      for (int64_t i = 0; i < count; ++i) small += std::abs(in[i]) < From{0x1p31} ? 1 : 0;
      small == count ? apply_to_run<by_way_of_int32<From>>(out + column, count, in)
                     : apply_to_run<convert<From, int64_t>>(out + column, count, in);
    }
  }
}

template <class From>
HWY_INLINE uint8_t is_not_zero(From x) {
  return x != 0;
}

template <class From>
TileLoop conversion_from(DType to) {
  if constexpr (std::is_integral_v<From>) {
    if (to == DType::kUInt8 || to == DType::kInt8) return plain_loop_of<convert<From, uint8_t>>();
    if (to == DType::kUInt16 || to == DType::kInt16) return plain_loop_of<convert<From, uint16_t>>();
  } else if (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 && to == DType::kInt64) {
    return floats_to_int64<From>;
  }
  switch (to) {
    case DType::kBool: return plain_loop_of<is_not_zero<From>>();
    case DType::kInt32: return plain_loop_of<convert<From, int32_t>>();
    case DType::kInt64: return plain_loop_of<convert<From, int64_t>>();
    case DType::kFloat32: return plain_loop_of<convert<From, float>>();
    case DType::kFloat64: return plain_loop_of<convert<From, double>>();
    default: return nullptr;
  }
}

TileLoop find_typed_conversion(DType from, DType to) {
  switch (from) {
    case DType::kBool:
    case DType::kUInt8: return conversion_from<uint8_t>(to);
    case DType::kInt8: return conversion_from<int8_t>(to);
    case DType::kUInt16: return conversion_from<uint16_t>(to);
    case DType::kInt16: return conversion_from<int16_t>(to);
    case DType::kInt32: return conversion_from<int32_t>(to);
    case DType::kInt64: return conversion_from<int64_t>(to);
    case DType::kFloat32: return conversion_from<float>(to);
    case DType::kFloat64: return conversion_from<double>(to);
    default: return nullptr;
  }
}

void ramp_loop(const TileTarget target, int64_t start, int64_t row_step, int64_t step) {
  for (int64_t row = 0; row < target.rows; ++row) {
    int64_t* const out = static_cast<int64_t*>(target.data) + row * target.pitch;
    for (int64_t column = 0; column < target.columns; ++column) out[column] = start + row * row_step + column * step;
  }
}

bool check_range(const int64_t* indices, int64_t count, int64_t extent) {
  uint64_t signs = 0;
  for (int64_t i = 0; i < count; ++i)
    signs |= static_cast<uint64_t>(indices[i]) | (extent - 1 - static_cast<uint64_t>(indices[i]));
  return signs >> 63 == 0;
}

TileLoop find_select_loop(size_t element_bytes) {
  return visit_bytes(element_bytes, []<class T>(T) HWY_ATTR { return plain_loop_of<Bits<T>::select>(); });
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_typed_map);
HWY_EXPORT(find_typed_conversion);
HWY_EXPORT(find_select_loop);
HWY_EXPORT(ramp_loop);
HWY_EXPORT(check_range);

TileLoop typed_map(ScalarFunction function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_typed_map)(function, dtype);
}

TileLoop typed_conversion(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(find_typed_conversion)(from, to); }

void fill_ramp(const TileTarget& target, int64_t start, int64_t row_step, int64_t step) {
  HWY_DYNAMIC_DISPATCH(ramp_loop)(target, start, row_step, step);
}

bool are_in_range(const int64_t* indices, int64_t count, int64_t extent) {
  return HWY_DYNAMIC_DISPATCH(check_range)(indices, count, extent);
}

TileLoop select_loop(size_t element_bytes) { return HWY_DYNAMIC_DISPATCH(find_select_loop)(element_bytes); }

}  // namespace camshaft::cpu
#endif
