#include "backends/cpu/simd/taps.h"

#include <array>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/taps.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

constexpr int kVectors = 4;
static_assert(kVectors * kLanes <= kTapOverrun);

template <int kFilters>
void filter_with(const Taps taps, const float* weights, float* out, int64_t out_pitch) {
  // Where there are only 16 registers, more sums would not fit.
  constexpr int kWidth = kFilters > 2 && kLanes < 16 && HWY_ARCH_X86 ? 2 : kVectors;
  const int64_t depth = std::ssize(taps.offsets);
  for (int64_t i = 0; i < taps.positions; i += kWidth * kLanes) {
    Floats sums[kFilters][kWidth];
    unrolled<kFilters, kWidth>([&](int f, int v) CAMSHAFT_INLINED { sums[f][v] = splat(0); });
    for (int64_t tap = 0; tap < depth; ++tap) {
      const float* const in = taps.in + taps.offsets[tap] + i;
      Floats pixels[kWidth];
      unrolled<kWidth>([&](int v) CAMSHAFT_INLINED { pixels[v] = hn::LoadU(kFloats, in + v * kLanes); });
      unrolled<kFilters, kWidth>([&](int f, int v) CAMSHAFT_INLINED {
        sums[f][v] = hn::MulAdd(splat(weights[f * depth + tap]), pixels[v], sums[f][v]);
      });
    }
    unrolled<kFilters, kWidth>(
        [&](int f, int v) CAMSHAFT_INLINED { hn::StoreU(sums[f][v], kFloats, out + f * out_pitch + i + v * kLanes); });
  }
}

void filter(const Taps& taps, const float* weights, int64_t filters, float* out, int64_t out_pitch) {
  constexpr std::array<decltype(&filter_with<1>), kMostTapFilters> kByFilters = {filter_with<1>, filter_with<2>,
                                                                                 filter_with<3>, filter_with<4>};
  kByFilters[filters - 1](taps, weights, out, out_pitch);
}

template <class Merge>
HWY_INLINE void merge_taps(const Taps taps, float* out, const Merge& merge) {
  for (int64_t i = 0; i < taps.positions; i += kVectors * kLanes) {
    const auto load = [&](int64_t offset, int v)
                          CAMSHAFT_INLINED { return hn::LoadU(kFloats, taps.in + offset + i + v * kLanes); };
    Floats totals[kVectors];
    unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { totals[v] = load(taps.offsets.front(), v); });
    for (const int64_t offset : taps.offsets.subspan(1))
      unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { totals[v] = merge(totals[v], load(offset, v)); });
    unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { hn::StoreU(totals[v], kFloats, out + i + v * kLanes); });
  }
}

void sum(const Taps& taps, float* out) {
  merge_taps(taps, out, [](Floats a, Floats b) CAMSHAFT_INLINED { return a + b; });
}

void maximum(const Taps& taps, float* out) {
  merge_taps(taps, out, [](Floats a, Floats b) CAMSHAFT_INLINED { return larger_or_nan(a, b); });
}

TapKernels find_tap_kernels() { return {filter, sum, maximum}; }

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_tap_kernels);

const TapKernels& tap_kernels() {
  static const TapKernels kernels = HWY_DYNAMIC_DISPATCH(find_tap_kernels)();
  return kernels;
}

}  // namespace camshaft::cpu
#endif
