// Converts between floats and the levels of quantized tensors.
#pragma once

#include "prelude.cuh"

/// Two floats as Float8, `low` in the low bits.
INLINE uint32_t float8_pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
  uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(low), "f"(high));
  return pair;
#else
  const auto code_of = [](float x) {
    const uint32_t magnitude = __float_as_uint(fminf(fabsf(x), 448));
    const uint32_t subnormal = __float_as_uint(fabsf(x) + 0x1p14f) - 0x46800000;
    const uint32_t normal = (magnitude - 0x3c000000 + 0x7ffff + (magnitude >> 20 & 1)) >> 20;
    return (__float_as_uint(x) >> 24 & 0x80) | (x != x ? 0x7f : magnitude < 0x3c800000 ? subnormal : normal);
  };
  return code_of(low) | code_of(high) << 8;
#endif
}

/// `upper` shifted by two bytes, and below it the levels of two floats. From sm_80 on, that is one instruction.
template <class Level>
INLINE uint32_t push_levels(uint32_t upper, float low, float high) {
  if constexpr (kSame<Level, Float8>) return __byte_perm(float8_pair(low, high), upper, 0x5410);
  const int levels[2] = {__float2int_rn(low), __float2int_rn(high)};
#if __CUDA_ARCH__ >= 720
  if constexpr (kSame<Level, int8_t>) {
    asm("cvt.pack.sat.s8.s32.b32 %0, %2, %1, %0;" : "+r"(upper) : "r"(levels[0]), "r"(levels[1]));
  } else {
    asm("cvt.pack.sat.u8.s32.b32 %0, %2, %1, %0;" : "+r"(upper) : "r"(levels[0]), "r"(levels[1]));
  }
  return upper;
#else
  constexpr int kLowest = kSame<Level, int8_t> ? -128 : 0;
  const auto byte_of = [](int level) { return uint32_t(min(max(level, kLowest), kLowest + 255)) & 0xff; };
  return upper << 16 | byte_of(levels[1]) << 8 | byte_of(levels[0]);
#endif
}

/// Each byte goes into a float's mantissa, since a conversion takes eight times as long as an addition.
template <class Byte, int kWidth>
INLINE Pack<float, kWidth> floats_of(const Pack<Byte, kWidth>& bytes) {
  constexpr uint32_t kOffset = kSame<Byte, int8_t> ? 0x80 : 0;
  const auto words = bit_cast<Pack<uint32_t, kWidth / 4>>(bytes);
  Pack<float, kWidth> floats;
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) {
    const uint32_t bits = __byte_perm(words[lane / 4] ^ kOffset * 0x01010101u, 0x4b000000, 0x7440 + lane % 4);
    floats[lane] = __uint_as_float(bits) - (0x1p23f + kOffset);
  }
  return floats;
}

template <class Level, class Stored>
INLINE Stored saturate(float x) {
  return Stored(push_levels<Level>(0, x, 0));
}

template <class Level, class Stored, int kWidth>
INLINE Pack<Stored, kWidth> saturate(const Pack<float, kWidth>& x) {
  if constexpr (kWidth % 4 == 0) {
    Pack<uint32_t, kWidth / 4> words;
#pragma unroll
    for (int i = 0; i < kWidth; i += 4) {
      words[i / 4] = push_levels<Level>(push_levels<Level>(0, x[i + 2], x[i + 3]), x[i], x[i + 1]);
    }
    return bit_cast<Pack<Stored, kWidth>>(words);
  } else {
    Pack<Stored, kWidth> levels;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) levels[lane] = saturate<Level, Stored>(x[lane]);
    return levels;
  }
}
