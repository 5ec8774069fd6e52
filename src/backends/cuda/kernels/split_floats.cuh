// fp32 products on tensor cores. Each operand is a tf32 number and a rest, which make three products that matter.
//
// The tensor cores truncate as they add, so the products of the high parts are added up outside them, every few steps.
// The two products with a rest are corrections, and have a sum of their own.
#pragma once

#include "prelude.cuh"

/// Rests are scaled up by this, so that those of the smallest normal floats keep their bits.
constexpr float kRestScale = 0x1p11f;
/// The bits that the tensor cores read.
constexpr uint32_t kTf32Bits = 0xffffe000;
constexpr uint32_t kHalfOfTf32Step = 0x1000;

/// The nearest tf32, except that nothing is rounded up to infinity.
INLINE uint32_t high_part(uint32_t bits) {
  const float x = __uint_as_float(bits);
  // The addition moves a NaN's payload up to the bits that are kept.
  return (fabsf(x) < 0x1.ffep127f ? bits + kHalfOfTf32Step : __float_as_uint(x + 0.0f)) & kTf32Bits;
}

INLINE uint32_t rest_of(uint32_t bits, uint32_t high) {
  return __float_as_uint((__uint_as_float(bits) - __uint_as_float(high)) * kRestScale);
}

/// An infinite operand makes the corrections NaN, while the high parts' sum is right.
INLINE float corrected(float sum, float corrections) {
  return isfinite(corrections) ? fmaf(corrections, 1 / kRestScale, sum) : sum;
}
