// The transforms of Winograd's F(4x4, 3x3). Highway includes this file once for each target.
//
// They evaluate at 0, +-kNear, +-kFar and infinity. The textbook's +-1 and +-2 lose several times more precision.
// The interpolation's denominators are all applied on the way out, which keeps the weights' transform cheap enough to
// repeat at every run, so only the nine taps are ever stored.
#if defined(CAMSHAFT_SIMD_WINOGRAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAMSHAFT_SIMD_WINOGRAD_INL_H
#undef CAMSHAFT_SIMD_WINOGRAD_INL_H
#else
#define CAMSHAFT_SIMD_WINOGRAD_INL_H
#endif

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {

inline constexpr float kNear = 0.625F;
inline constexpr float kFar = 1.5F;
inline constexpr float kNear2 = kNear * kNear;
inline constexpr float kFar2 = kFar * kFar;

template <int kCount>
struct Line {
  Floats at[kCount];
};

/// k * x + y.
HWY_INLINE Floats axpy(float k, Floats x, Floats y) { return hn::MulAdd(splat(k), x, y); }

HWY_INLINE Line<6> transform_pixels(const Line<6>& line) {
  const Floats* const d = line.at;
  const Floats near_even = axpy(-kFar2, d[2], d[4]);
  const Floats near_odd = axpy(-kFar2, d[1], d[3]);
  const Floats far_even = axpy(-kNear2, d[2], d[4]);
  const Floats far_odd = axpy(-kNear2, d[1], d[3]);
  return {axpy(kNear2 * kFar2, d[0], axpy(-kNear2 - kFar2, d[2], d[4])),
          axpy(kNear, near_odd, near_even),
          axpy(-kNear, near_odd, near_even),
          axpy(kFar, far_odd, far_even),
          axpy(-kFar, far_odd, far_even),
          axpy(kNear2 * kFar2, d[1], axpy(-kNear2 - kFar2, d[3], d[5]))};
}

HWY_INLINE Line<6> transform_taps(Floats g0, Floats g1, Floats g2) {
  const Floats near_even = axpy(kNear2, g2, g0);
  const Floats far_even = axpy(kFar2, g2, g0);
  return {
      g0, axpy(kNear, g1, near_even), axpy(-kNear, g1, near_even), axpy(kFar, g1, far_even), axpy(-kFar, g1, far_even),
      g2};
}

HWY_INLINE Line<4> transform_products(const Line<6>& line) {
  constexpr float kAtZero = 1 / (kNear2 * kFar2);
  constexpr float kAtNear = 1 / (2 * kNear2 * (kNear2 - kFar2));
  constexpr float kAtFar = 1 / (2 * kFar2 * (kFar2 - kNear2));
  const Floats* const m = line.at;
  const Floats near_even = (m[1] + m[2]) * splat(kAtNear);
  const Floats near_odd = (m[1] - m[2]) * splat(kAtNear * kNear);
  const Floats far_even = (m[3] + m[4]) * splat(kAtFar);
  const Floats far_odd = (m[3] - m[4]) * splat(kAtFar * kFar);
  return {axpy(kAtZero, m[0], near_even + far_even), near_odd + far_odd,
          axpy(kNear2, near_even, far_even * splat(kFar2)), axpy(kNear2, near_odd, axpy(kFar2, far_odd, m[5]))};
}

inline void winograd_input(const float* const* pixels, int64_t channels, float* out, int64_t plane) {
  for_each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    Line<6> columns[6];
    HWY_UNROLL(6)
    for (int x = 0; x < 6; ++x) {
      Line<6> column;
      for (int y = 0; y < 6; ++y) column.at[y] = lanes.load(pixels[y * 6 + x] + channel);
      columns[x] = transform_pixels(column);
    }
    float* to = out + channel;
    HWY_UNROLL(6)
    for (int y = 0; y < 6; ++y) {
      Line<6> row;
      for (int x = 0; x < 6; ++x) row.at[x] = columns[x].at[y];
      row = transform_pixels(row);
      for (int x = 0; x < 6; ++x, to += plane) hn::Store(row.at[x], kFloats, to);
    }
  });
}

template <int kRow>
void winograd_weights_row(const float* taps, int64_t count, float* out, int64_t plane) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Floats row[3];
    for (int x = 0; x < 3; ++x) {
      const auto tap = [&](int y) HWY_ATTR { return hn::Load(kFloats, taps + (y * 3 + x) * count + i); };
      row[x] = transform_taps(tap(0), tap(1), tap(2)).at[kRow];
    }
    const Line<6> transformed = transform_taps(row[0], row[1], row[2]);
    for (int x = 0; x < 6; ++x) hn::Store(transformed.at[x], kFloats, out + x * plane + i);
  }
}

inline void winograd_weights(const float* taps, int64_t count, int row, float* out, int64_t plane) {
  constexpr void (*kRows[])(const float*, int64_t, float*, int64_t) = {
      winograd_weights_row<0>, winograd_weights_row<1>, winograd_weights_row<2>,
      winograd_weights_row<3>, winograd_weights_row<4>, winograd_weights_row<5>};
  kRows[row](taps, count, out, plane);
}

inline void winograd_output(const float* products, int64_t plane, int64_t width, float* out, int64_t line_pitch) {
  for (int64_t channel = 0; channel < width; channel += kLanes) {
    Line<4> rows[6];
    const float* from = products + channel;
    HWY_UNROLL(6)
    for (Line<4>& transformed : rows) {
      Line<6> row;
      for (int x = 0; x < 6; ++x, from += plane) row.at[x] = hn::Load(kFloats, from);
      transformed = transform_products(row);
    }
    HWY_UNROLL(4)
    for (int x = 0; x < 4; ++x) {
      Line<6> column;
      for (int y = 0; y < 6; ++y) column.at[y] = rows[y].at[x];
      const Line<4> pixels = transform_products(column);
      for (int y = 0; y < 4; ++y) hn::Store(pixels.at[y], kFloats, out + y * line_pitch + x * width + channel);
    }
  }
}

}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
