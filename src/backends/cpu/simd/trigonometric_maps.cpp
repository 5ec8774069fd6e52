#include "backends/cpu/simd/trigonometric_maps.h"

#include <cmath>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/trigonometric_maps.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/map_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

using Fn = ScalarFunction;

/// Highway's functions hold over a range. Lanes outside it take the scalar definition.
HWY_INLINE Floats mended(Floats x, float most, Floats result, float (*definition)(float)) {
  const FloatMask holds = hn::Abs(x) <= splat(most);
  if (HWY_LIKELY(hn::AllTrue(kFloats, holds))) return result;
  float numbers[kLanes];
  hn::StoreU(x, kFloats, numbers);
  for (float& number : numbers) number = std::abs(number) <= most ? 0 : definition(number);
  return hn::IfThenElse(holds, result, hn::LoadU(kFloats, numbers));
}

/// Where reducing the argument still leaves three units in the last place.
constexpr float kMostAngle = 39000;
/// Where e^x is still finite.
constexpr float kMostExponent = 88;

HWY_INLINE Floats sin(Floats x) { return mended(x, kMostAngle, hn::Sin(kFloats, x), sinf); }
HWY_INLINE Floats cos(Floats x) { return mended(x, kMostAngle, hn::Cos(kFloats, x), cosf); }
HWY_INLINE Floats tan(Floats x) { return mended(x, kMostAngle, hn::Sin(kFloats, x) / hn::Cos(kFloats, x), tanf); }
HWY_INLINE Floats asin(Floats x) { return mended(x, 1, hn::Asin(kFloats, x), asinf); }
HWY_INLINE Floats acos(Floats x) { return mended(x, 1, hn::Acos(kFloats, x), acosf); }
HWY_INLINE Floats atan(Floats x) { return mended(x, std::numeric_limits<float>::max(), hn::Atan(kFloats, x), atanf); }
HWY_INLINE Floats sinh(Floats x) { return mended(x, kMostExponent, hn::Sinh(kFloats, x), sinhf); }
HWY_INLINE Floats cosh(Floats x) {
  const Floats half = exp(hn::Abs(x)) * splat(0.5F);
  return mended(x, kMostExponent, half + splat(0.25F) / half, coshf);
}
HWY_INLINE Floats expm1(Floats x) {
  // Below this the result is -1.
  const Floats bounded = at_least(-20, x);
  return mended(bounded, kMostExponent, hn::CopySign(hn::Expm1(kFloats, bounded), x), expm1f);
}

TileLoop find_trigonometric_map(Fn function) {
  switch (function) {
    case Fn::kSin: return loop_of<sin>();
    case Fn::kCos: return loop_of<cos>();
    case Fn::kTan: return loop_of<tan>();
    case Fn::kAsin: return loop_of<asin>();
    case Fn::kAcos: return loop_of<acos>();
    case Fn::kAtan: return loop_of<atan>();
    case Fn::kSinh: return loop_of<sinh>();
    case Fn::kCosh: return loop_of<cosh>();
    case Fn::kExpm1: return loop_of<expm1>();
    default: return nullptr;
  }
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_trigonometric_map);

TileLoop trigonometric_map(ScalarFunction function) { return HWY_DYNAMIC_DISPATCH(find_trigonometric_map)(function); }

}  // namespace camshaft::cpu
#endif
