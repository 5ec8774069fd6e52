// How the kernels of products cut their rows into register tiles. Highway includes this file once for each target.
#if defined(CAMSHAFT_SIMD_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CAMSHAFT_SIMD_TILES_INL_H
#undef CAMSHAFT_SIMD_TILES_INL_H
#else
#define CAMSHAFT_SIMD_TILES_INL_H
#endif

#include <algorithm>

#include "backends/cpu/lookahead.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {

// A tile of sums, a row of the panel and one broadcast number fill the 32 or 16 vector registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = HWY_ARCH_ARM_A64 || kLanes == 16 ? 4 : 2;

/// Cache lines to fetch during one tile. Step k of the depth asks for line k * rate / 2^16.
struct Prefetches {
  static constexpr int64_t kLimit = 512;
  uint64_t rate;
  uintptr_t lines[kLimit];
};

/// Calls `body(first, count)` for tiles of at most `limit` that are nearly equal, since a small one has too few sums to
/// hide the latency of a multiply-add.
template <class Body>
HWY_INLINE void for_each_tile(int64_t total, int64_t limit, const Body& body) {
  const int64_t tiles = divide_up(total, limit);
  const int64_t size = total / tiles;
  const int64_t larger = total % tiles;
  for (int64_t tile = 0; tile < tiles; ++tile)
    body(tile * size + std::min(tile, larger), size + (tile < larger ? 1 : 0));
}

/// The same, with a third argument: what to fetch during the tile's `steps`. `lookahead` may be null.
template <class Body>
HWY_INLINE void for_each_prefetching_tile(int64_t total, int64_t limit, int64_t steps, Lookahead* lookahead,
                                          const Body& body) {
  const uint64_t rate_per_line = (1 << 16) / std::max<int64_t>(steps, 1);
  Prefetches prefetches;
  prefetches.rate = 0;
  prefetches.lines[0] = reinterpret_cast<uintptr_t>(&prefetches);
  for_each_tile(total, limit, [&](int64_t first, int64_t rows) HWY_ATTR {
    if (lookahead != nullptr) {
      prefetches.rate = rate_per_line * lookahead->take(prefetches.lines, std::min(steps, Prefetches::kLimit));
    }
    body(first, rows, prefetches);
  });
}

}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
