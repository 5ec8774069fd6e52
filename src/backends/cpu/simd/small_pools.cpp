#include "backends/cpu/simd/small_pools.h"

#include <algorithm>
#include <array>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/small_pools.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

static_assert(kSmallPoolReach <= 2 * kLanes);

constexpr hn::RebindToSigned<FloatTag> kPlaces;

struct Lines {
  const float* planes;
  int64_t first;
  int64_t count;
  float* out;
};

/// The `width` results from `column` on, in each line. Their windows lie within two vectors of an input row.
template <bool kFindsMaximum, int kTaps>
void pool_strip(const SmallPool pool, const Lines lines, int64_t column, int64_t width) {
  const PoolAxis down = pool.down;
  const PoolAxis across = pool.across;
  const Floats nothing = splat(kFindsMaximum ? -kInfinity : 0);
  const auto merge = [](Floats a, Floats b) CAMSHAFT_INLINED { return kFindsMaximum ? larger_or_nan(a, b) : a + b; };
  const auto place = [](int64_t number) CAMSHAFT_INLINED { return hn::Set(kPlaces, static_cast<int32_t>(number)); };
  const int64_t left = column * across.stride - across.pad;
  const int64_t start = std::clamp<int64_t>(left, 0, across.input);
  const int64_t span = std::min(across.input - start, 2 * kLanes);
  const Part lower{static_cast<size_t>(std::min(span, kLanes))};
  const Part upper{static_cast<size_t>(span) - lower.count};
  // A lone strip may store whole vectors, whose excess the next lines overwrite.
  const int64_t whole_lines = width == across.output ? lines.count - (kLanes - 1) / width : 0;

  decltype(hn::IndicesFromVec(kFloats, place(0))) indices[kTaps];
  hn::Mask<FloatTag> is_inside[kTaps];
  unrolled<kTaps>([&](int tap) CAMSHAFT_INLINED {
    const auto places = hn::Iota(kPlaces, 0) * place(across.stride) + place(left - start + tap);
    is_inside[tap] = hn::RebindMask(kFloats, hn::And(places >= place(0), places < place(span)));
    indices[tap] = hn::IndicesFromVec(kFloats, hn::And(places, place(span > kLanes ? 2 * kLanes - 1 : kLanes - 1)));
  });

  const float* plane = lines.planes + lines.first / down.output * down.input * across.input + start;
  for (int64_t line = 0, y = lines.first % down.output; line < lines.count; ++line) {
    Floats low = nothing;
    Floats high = nothing;
    const int64_t top = y * down.stride - down.pad;
    for (int64_t row = std::max<int64_t>(top, 0); row < std::min(top + down.taps, down.input); ++row) {
      low = merge(low, lower.load(plane + row * across.input));
      if (span > kLanes) high = merge(high, upper.load(plane + row * across.input + kLanes));
    }
    Floats total = nothing;
    unrolled<kTaps>([&](auto tap) CAMSHAFT_INLINED {
      const Floats picked = span > kLanes ? hn::TwoTablesLookupLanes(kFloats, low, high, indices[tap])
                                          : hn::TableLookupLanes(low, indices[tap]);
      const Floats own = hn::IfThenElse(is_inside[tap], picked, nothing);
      total = tap == 0 ? own : merge(total, own);
    });
    float* const out = lines.out + line * across.output + column;
    line < whole_lines ? hn::StoreU(total, kFloats, out) : hn::StoreN(total, kFloats, out, width);
    if (++y < down.output) continue;
    y = 0;
    plane += down.input * across.input;
  }
}

template <bool kFindsMaximum>
constexpr std::array<decltype(&pool_strip<kFindsMaximum, 1>), kSmallPoolReach> kStripsByTaps{
    pool_strip<kFindsMaximum, 1>, pool_strip<kFindsMaximum, 2>, pool_strip<kFindsMaximum, 3>,
    pool_strip<kFindsMaximum, 4>, pool_strip<kFindsMaximum, 5>, pool_strip<kFindsMaximum, 6>,
    pool_strip<kFindsMaximum, 7>, pool_strip<kFindsMaximum, 8>};

void pool_lines(const SmallPool& pool, const float* planes, int64_t first, int64_t count, float* out) {
  const auto strip = (pool.finds_maximum ? kStripsByTaps<true> : kStripsByTaps<false>)[pool.across.taps - 1];
  const int64_t width = std::min((2 * kLanes - pool.across.taps) / pool.across.stride + 1, kLanes);
  for (int64_t column = 0; column < pool.across.output; column += width)
    strip(pool, {planes, first, count, out}, column, std::min(width, pool.across.output - column));
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(pool_lines);

void run_small_pool(const SmallPool& pool, const float* planes, int64_t first, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(pool_lines)(pool, planes, first, count, out);
}

}  // namespace camshaft::cpu
#endif
