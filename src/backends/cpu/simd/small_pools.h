// Pools of small windows, straight from planes: a window's rows are merged in registers, and its columns are then
// picked out by permutations.
#pragma once

#include <cstdint>

namespace camshaft::cpu {

/// The most pixels that a window may span along either axis.
inline constexpr int64_t kSmallPoolReach = 8;

struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t pad = 0;
};

struct SmallPool {
  PoolAxis down;
  PoolAxis across;
  bool finds_maximum = false;
};

/// Fills `out` with `count` lines of the result from line `first` on, which are numbered through all the planes.
void run_small_pool(const SmallPool& pool, const float* planes, int64_t first, int64_t count, float* out);

}  // namespace camshaft::cpu
