// The functions of ir/scalar_function.h, on register types.
#pragma once

#include "levels.cuh"

template <class T>
constexpr bool kIsReal = kSame<T, float> || kSame<T, double>;
template <class T>
constexpr bool kIsSigned = T(-1) < T(0);

/// For functions so long that a copy in every lane would take seconds to compile.
#define OUTLINED __device__ __noinline__

constexpr float kLog2E = 1.4426950408889634f;

/// Within two units in the last place, with subnormal results flushed to zero.
INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
INLINE float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Signed overflow is undefined and unsigned wraps, so integer arithmetic goes through this.
template <class T>
INLINE auto wrapping(T x) {
  if constexpr (kIsReal<T>) {
    return x;
  } else if constexpr (sizeof(T) == 8) {
    return uint64_t(x);
  } else {
    return uint32_t(x);
  }
}

template <class To, class From>
INLINE auto map_cast(From x) {
  if constexpr (kIsNarrowFloat<To>) {
    return widen(narrow<To>(x));
  } else if constexpr (kIsReal<From> && !kIsReal<To> && !kSame<To, bool>) {
    // Narrow integers wrap from 32 bits, as they do on the CPU.
    return x != x ? To(0) : sizeof(To) < 4 ? To(int32_t(x)) : To(x);
  } else {
    return To(x);
  }
}

template <class To, class From, class Wide>
INLINE auto map_bitcast(Wide x) {
  return widen(bit_cast<To>(narrow<From>(x)));
}

INLINE float map_decode(uint8_t code) { return widen(Float8{code}); }

// clang-format off
template <class T> INLINE T map_add(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> INLINE T map_sub(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> INLINE T map_mul(T a, T b) { return T(wrapping(a) * wrapping(b)); }
template <class T> INLINE T map_neg(T x) { return T(-wrapping(x)); }
template <class T> INLINE T map_abs(T x) { return x < T(0) ? map_neg(x) : x; }
INLINE float map_abs(float x) { return fabsf(x); }
INLINE double map_abs(double x) { return fabs(x); }
template <class T> INLINE T map_sign(T x) { return x > T(0) ? T(1) : x < T(0) ? T(-1) : x; }
template <class T> INLINE T map_not(T x) { return T(~x); }
INLINE bool map_not(bool x) { return !x; }
template <class T> INLINE T map_and(T a, T b) { return T(a & b); }
template <class T> INLINE T map_or(T a, T b) { return T(a | b); }
template <class T> INLINE T map_xor(T a, T b) { return T(a ^ b); }
template <class T> INLINE bool map_equal(T a, T b) { return a == b; }
template <class T> INLINE bool map_less(T a, T b) { return a < b; }
template <class T> INLINE bool map_less_equal(T a, T b) { return a <= b; }
template <class T> INLINE T map_select(bool condition, T a, T b) { return condition ? a : b; }
template <class T> INLINE T map_min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> INLINE T map_max(T a, T b) { return a > b || a != a ? a : b; }

template <class T> INLINE T map_floor(T x) { return floor(x); }
template <class T> INLINE T map_ceil(T x) { return ceil(x); }
template <class T> INLINE T map_round(T x) { return rint(x); }
template <class T> INLINE T map_sqrt(T x) { return sqrt(x); }
template <class T> INLINE T map_rsqrt(T x) { return rsqrt(x); }
template <class T> INLINE T map_exp(T x) { return exp(x); }
template <class T> INLINE T map_expm1(T x) { return expm1(x); }
template <class T> INLINE T map_log(T x) { return log(x); }
template <class T> INLINE T map_log1p(T x) { return log1p(x); }
template <class T> OUTLINED T map_sin(T x) { return sin(x); }
template <class T> OUTLINED T map_cos(T x) { return cos(x); }
template <class T> OUTLINED T map_tan(T x) { return tan(x); }
template <class T> INLINE T map_asin(T x) { return asin(x); }
template <class T> INLINE T map_acos(T x) { return acos(x); }
template <class T> INLINE T map_atan(T x) { return atan(x); }
template <class T> INLINE T map_sinh(T x) { return sinh(x); }
template <class T> INLINE T map_cosh(T x) { return cosh(x); }
template <class T> INLINE T map_tanh(T x) { return tanh(x); }
template <class T> INLINE T map_asinh(T x) { return asinh(x); }
template <class T> INLINE T map_acosh(T x) { return acosh(x); }
template <class T> INLINE T map_atanh(T x) { return atanh(x); }
template <class T> INLINE T map_erf(T x) { return erf(x); }
template <class T> INLINE bool map_is_nan(T x) { return x != x; }
template <class T> INLINE bool map_is_inf(T x) { return isinf(x); }
INLINE float map_sigmoid(float x) { return fast_reciprocal(1 + fast_exp2(-kLog2E * x)); }
INLINE double map_sigmoid(double x) { return 1 / (1 + exp(-x)); }
template <class T> INLINE T map_gelu(T x) { return T(0.5) * x * erfc(x * T(-0.7071067811865476)); }
// clang-format on

#if __CUDA_ARCH__ >= 800
INLINE float map_min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE float map_max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

template <class T>
INLINE T map_gelu_tanh(T x) {
  return x * map_sigmoid(x * (T(1.5957691216057308) + T(0.07135481627260025) * x * x));
}

/// The exact GELU to within 1e-6, at a third of the cost. The polynomial is a minimax fit of log2 of the normal
/// distribution's tail.
INLINE float gelu_to_half_precision(float x) {
  const float a = fminf(fabsf(x), 10.0f);
  const float log_tail =
      ((((-0.000492526648f * a + 0.00722973667f) * a - 0.0522210797f) * a - 0.459526144f) * a - 1.15101814f) * a -
      1.00000328f;
  return map_max(x, 0.0f) - a * fast_exp2(log_tail);
}

template <class T>
INLINE T map_div(T a, T b) {
  if constexpr (kIsReal<T>) {
    return a / b;
  } else {
    return b == 0 ? T(0) : kIsSigned<T> && b == T(-1) ? map_neg(a) : T(a / b);
  }
}

template <class T>
INLINE T map_rem(T a, T b) {
  if constexpr (kIsReal<T>) {
    return fmod(a, b);
  } else {
    return b == 0 || (kIsSigned<T> && b == T(-1)) ? T(0) : T(a % b);
  }
}

template <class T>
INLINE T map_mod(T a, T b) {
  const T rest = map_rem(a, b);
  return rest != T(0) && (rest < T(0)) != (b < T(0)) ? T(rest + b) : rest;
}

template <class T>
OUTLINED T map_pow(T base, T exponent) {
  if constexpr (kIsReal<T>) {
    return pow(base, exponent);
  } else {
    if (exponent < T(0)) return base == T(1) || base == T(-1) ? ((exponent & 1) != 0 ? base : T(1)) : T(0);
    T power = 1;
    for (; exponent != 0; exponent >>= 1, base = map_mul(base, base)) {
      if (exponent & 1) power = map_mul(power, base);
    }
    return power;
  }
}

template <class T>
INLINE T map_shift_left(T x, T bits) {
  return uint64_t(bits) >= 8 * sizeof(T) ? T(0) : T(wrapping(x) << bits);
}

template <class T>
INLINE T map_shift_right(T x, T bits) {
  return uint64_t(bits) >= 8 * sizeof(T) ? T(x < T(0) ? -1 : 0) : T(x >> bits);
}
