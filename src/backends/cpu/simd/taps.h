// Windows that slide along contiguous floats, with a vector of positions at a time.
#pragma once

#include <cstdint>
#include <span>

namespace camshaft::cpu {

/// Kernels may read and write this many floats beyond the positions that they are asked for.
inline constexpr int64_t kTapOverrun = 64;
inline constexpr int64_t kMostTapFilters = 4;

/// The window of position i holds in[i + offset] for each of the offsets, of which there is at least one.
struct Taps {
  const float* in;
  std::span<const int64_t> offsets;
  int64_t positions;
};

struct TapKernels {
  /// Each of up to kMostTapFilters has a weight for each tap, and a row of `out`.
  void (*filter)(const Taps& taps, const float* weights, int64_t filters, float* out, int64_t out_pitch);
  void (*sum)(const Taps& taps, float* out);
  void (*maximum)(const Taps& taps, float* out);
};
const TapKernels& tap_kernels();

}  // namespace camshaft::cpu
