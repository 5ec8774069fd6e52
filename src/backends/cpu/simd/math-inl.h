// Float vectors and their transcendental functions. NaN, infinities and subnormal results behave as in <cmath>.
// The polynomials are minimax fits. Highway includes this file once for each target.
#if defined(CAMSHAFT_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAMSHAFT_SIMD_MATH_INL_H
#undef CAMSHAFT_SIMD_MATH_INL_H
#else
#define CAMSHAFT_SIMD_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <limits>
#include <numbers>
#include <utility>

/// For the lambdas of unrolled().
#define CAMSHAFT_INLINED __attribute__((always_inline)) HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats splat(float x) { return hn::Set(kFloats, x); }

/// Calls `body(i)` for each i below kCount, as a constant. An array of vectors stays in registers only if it is indexed
/// this way: GCC 12 unrolls nested loops too late, and then stores every sum to the stack at every step.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
  [&]<int... kIndices>(std::integer_sequence<int, kIndices...>) CAMSHAFT_INLINED {
    (body(std::integral_constant<int, kIndices>()), ...);
  }
  (std::make_integer_sequence<int, kCount>());
}

/// Calls `body(i, j)`, with j changing faster.
template <int kOuter, int kInner, class Body>
HWY_INLINE void unrolled(const Body& body) {
  unrolled<kOuter * kInner>([&](auto i) CAMSHAFT_INLINED {
    body(std::integral_constant<int, i / kInner>(), std::integral_constant<int, i % kInner>());
  });
}

/// A whole vector's worth of a row.
struct Whole {
  template <class Tag, class T>
  HWY_INLINE auto load(Tag tag, const T* from) const {
    return hn::LoadU(tag, from);
  }
  template <class Vector, class T>
  HWY_INLINE void store(Vector value, T* to) const {
    hn::StoreU(value, hn::DFromV<Vector>(), to);
  }
  HWY_INLINE Floats load(const float* from) const { return load(kFloats, from); }
  HWY_INLINE Floats kept(Floats value, Floats /*otherwise*/) const { return value; }
};

/// The end of a row. The other lanes load as zero, and their memory is not touched.
struct Part {
  size_t count;

  template <class Tag, class T>
  HWY_INLINE auto load(Tag tag, const T* from) const {
    // With AVX2, LoadN branches over the pieces of a vector.
    if constexpr (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4) return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
    return hn::LoadN(tag, from, count);
  }
  template <class Vector, class T>
  HWY_INLINE void store(Vector value, T* to) const {
    hn::StoreN(value, hn::DFromV<Vector>(), to, count);
  }
  HWY_INLINE Floats load(const float* from) const { return load(kFloats, from); }
  HWY_INLINE Floats kept(Floats value, Floats otherwise) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), value, otherwise);
  }
};

/// Calls `body(position, Whole or Part)` for each vector of a row.
template <class Body>
HWY_INLINE HWY_FLATTEN void for_each_vector(int64_t count, const Body& body) {
  int64_t position = 0;
  for (; position + kLanes <= count; position += kLanes) body(position, Whole{});
  if (position < count) body(position, Part{static_cast<size_t>(count - position)});
}

/// Fills a row with the vectors `compute(position, Whole or Part)`. The last overlaps the one before it, which costs
/// less than storing a part. Both are computed before either is stored, since an operand may be the results.
template <class T, class Compute>
HWY_INLINE HWY_FLATTEN void fill_row(T* out, int64_t count, const Compute& compute) {
  if (count < kLanes) {
    const Part part{static_cast<size_t>(count)};
    if (count > 0) part.store(compute(0, part), out);
    return;
  }
  const int64_t last = count - kLanes;
  int64_t position = 0;
  for (; position + kLanes <= last; position += kLanes) Whole{}.store(compute(position, Whole{}), out + position);
  const auto ending = compute(last, Whole{});
  if (position < last) Whole{}.store(compute(position, Whole{}), out + position);
  Whole{}.store(ending, out + last);
}

/// The coefficients come highest power first.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float highest, Rest... rest) {
  Floats sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// x86 returns the second operand of a minimum or maximum if either is NaN.
#if HWY_ARCH_X86
HWY_INLINE Floats at_least(float bound, Floats x) { return hn::Max(splat(bound), x); }
HWY_INLINE Floats at_most(float bound, Floats x) { return hn::Min(splat(bound), x); }
HWY_INLINE Floats larger_or_nan(Floats a, Floats b) { return hn::IfThenElse(hn::IsNaN(a), a, hn::Max(a, b)); }
#else
HWY_INLINE Floats larger_or_nan(Floats a, Floats b) { return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b); }
HWY_INLINE Floats at_least(float bound, Floats x) { return hn::IfThenElse(x < splat(bound), splat(bound), x); }
HWY_INLINE Floats at_most(float bound, Floats x) { return hn::IfThenElse(x > splat(bound), splat(bound), x); }
#endif

/// x * 2^n, for a whole number n in [-252, 252].
HWY_INLINE Floats scale_by_power(Floats x, Floats n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::MulByFloorPow2(x, n);
#else
  // In two steps, since 2^n itself may be out of range.
  const hn::RebindToSigned<FloatTag> integers;
  const auto whole = hn::ConvertInRangeTo(integers, n);
  const auto half = hn::ShiftRight<1>(whole);
  const auto bias = hn::Set(integers, 127);
  return x * hn::BitCast(kFloats, hn::ShiftLeft<23>(half + bias)) *
         hn::BitCast(kFloats, hn::ShiftLeft<23>(whole - half + bias));
#endif
}

/// A sum with this has the nearest whole number in its low bits.
inline constexpr float kRounder = 0x1.8p23F;

/// 2^n, from n + kRounder + 127.
HWY_INLINE Floats power_of_two(Floats rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<FloatTag>(), rounded)));
}

/// x - n ln 2, with ln 2 in two parts, of which the first multiplies exactly.
HWY_INLINE Floats less_multiple_of_ln2(Floats x, Floats n) {
  return hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
}

/// scale (exp(r) - 1) / r, for r within ln 2 / 2 of zero.
HWY_INLINE Floats exp_slope(Floats r, float scale = 1) {
  return polynomial(r, scale * 0.00138436258F, scale * 0.00837418437F, scale * 0.0416680053F, scale * 0.166664302F,
                    scale * 0.49999994F, scale);
}

HWY_INLINE Floats exp(Floats x) {
  x = at_least(-104.0F, at_most(89.0F, x));
  const Floats n = hn::Round(x * splat(std::numbers::log2e_v<float>));
  const Floats r = less_multiple_of_ln2(x, n);
  return scale_by_power(hn::MulAdd(exp_slope(r), r, splat(1)), n);
}

/// For x that is at most 0, or NaN.
HWY_INLINE Floats exp_of_negative(Floats x) {
  // The power is 2^64 times too large, which keeps it normal, and the polynomial as much too small.
  const Floats rounder = splat(kRounder + 127 + 64);
  x = at_least(-104.0F, x);
  const Floats rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Floats r = less_multiple_of_ln2(x, rounded - rounder);
  return hn::MulAdd(exp_slope(r, 0x1p-64F), r, splat(0x1p-64F)) * power_of_two(rounded);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp_of_negative(hn::Or(x, hn::SignBit(kFloats)));
  return hn::IfNegativeThenElse(x, small, splat(1)) / (splat(1) + small);
}

/// As expm1(2x) / (expm1(2x) + 2), which does not cancel near zero.
HWY_INLINE Floats tanh(Floats x) {
  const Floats rounder = splat(kRounder + 127);
  const Floats size = at_most(20.0F, hn::Abs(x + x));
  const Floats rounded = hn::MulAdd(size, splat(std::numbers::log2e_v<float>), rounder);
  // One part of ln 2 is enough, since tanh flattens faster than the error grows.
  const Floats r = hn::NegMulAdd(rounded - rounder, splat(std::numbers::ln2_v<float>), size);
  const Floats power = power_of_two(rounded);
  const Floats grown = hn::MulAdd(exp_slope(r), r * power, power - splat(1));
  return hn::CopySignToAbs(grown / (grown + splat(2)), x);
}

/// The chance that a standard normal number exceeds `a`, which is not negative. Beyond 6, where it is under 1e-9, it is
/// given as 0.
HWY_INLINE Floats normal_tail(Floats a) {
  const Floats log2 = polynomial(a, 1.99974508e-07F, -4.82311862e-06F, 4.61563031e-05F, -0.000193704458F,
                                 -0.000143584883F, 0.00708580157F, -0.0525144972F, -0.459202498F, -1.15110576F, -1.0F);
  const Floats n = hn::Round(log2);
  const Floats fraction =
      polynomial(log2 - n, 0.00132647343F, 0.00967151299F, 0.0555073358F, 0.240222424F, 0.693147004F, 1.0F);
  return hn::IfThenZeroElse(a > splat(6), scale_by_power(fraction, n));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats size = hn::Abs(x);
  const Floats near_zero = size * polynomial(x * x, -0.000676109456F, 0.00511598168F, -0.0268354341F, 0.112833932F,
                                             -0.3761262F, 1.12837911F);
  const Floats far = hn::NegMulAdd(splat(2), normal_tail(size * splat(std::numbers::sqrt2_v<float>)), splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.75F), near_zero, far), x);
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Floats gelu_tanh(Floats x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
  constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return x * sigmoid(x * polynomial(x * x, kSlope * 0.044715F, kSlope));
}

}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
