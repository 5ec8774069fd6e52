// The mean and variance of a product's results, for the normalization that follows it.
//
// A unit is a few adjacent columns of one group. Squares are always taken about a value from the same data, so a large
// mean costs no precision, and every sum has a fixed order.
#pragma once

#include "prelude.cuh"

struct alignas(8) UnitMoments {
  float mean;
  float squares;  ///< The sum of squared distances from the mean.
};

/// Sums of distances from `origin`.
struct ShiftedSums {
  float origin;
  float sum = 0;
  float squares = 0;

  INLINE void add(float value) {
    sum += value - origin;
    squares += (value - origin) * (value - origin);
  }

  INLINE void add(const UnitMoments& part, float count) {
    const float distance = part.mean - origin;
    sum += count * distance;
    squares += part.squares + count * distance * distance;
  }

  INLINE UnitMoments moments(float inverse_count) const {
    const float shift = sum * inverse_count;
    return {origin + shift, squares - sum * shift};
  }
};

/// Reduces the rows that a warp holds as tensor cores leave them: lanes 4 * g + t have the same pack of columns.
template <int kPackColumns, int kUnitColumns>
class WarpMoments {
 public:
  static constexpr int kPackUnits = kPackColumns / kUnitColumns;

  /// Bit i of `real_rows` says whether the thread's row i is part of the output. The whole warp calls this.
  INLINE explicit WarpMoments(uint32_t real_rows)
      : count(__reduce_add_sync(kAllLanes, __popc(real_rows)) / 4 * kUnitColumns),
        inverse_count_(__fdividef(1, max(count, 1.0f))),
        // If the warp has any real row, it has one among its first eight.
        origin_lane_(max(__ffs(__ballot_sync(kAllLanes, real_rows & 1)) - 1, 0) + lane() % 4) {}

  /// Starts a pack of columns with the results of each thread's first row.
  INLINE void begin(const Pack<float, kPackColumns>& first) {
#pragma unroll
    for (int unit = 0; unit < kPackUnits; ++unit) {
      sums_[unit] = {__shfl_sync(kAllLanes, first[unit * kUnitColumns], origin_lane_)};
    }
  }

  INLINE void add(const Pack<float, kPackColumns>& results) {
#pragma unroll
    for (int column = 0; column < kPackColumns; ++column) sums_[column / kUnitColumns].add(results[column]);
  }

  /// One lane for each unit of the pack calls keep(unit, moments).
  template <class Keep>
  INLINE void end(const Keep& keep) {
    const uint32_t unit = fold_lanes<kPackUnits, 16>();
    if (lane() / 4 % (8 / kPackUnits) == 0) keep(unit, sums_[0].moments(inverse_count_));
  }

  const float count;  ///< Of a unit's elements.

 private:
  static INLINE uint32_t lane() { return threadIdx.x % kWarpSize; }

  /// Sums over the eight lanes that share columns. While a lane has several units it gives half of them to its partner,
  /// which halves the shuffles. Returns the unit whose total ends in sums_[0].
  template <int kUnits, int kLaneBit>
  INLINE uint32_t fold_lanes() {
    if constexpr (kLaneBit < 4) {
      return 0;
    } else {
      constexpr int kHalf = kUnits / 2;
      constexpr int kKept = kUnits - kHalf;
      const bool upper = lane() & kLaneBit;
#pragma unroll
      for (int unit = 0; unit < kKept; ++unit) {
        const ShiftedSums low = sums_[unit], high = sums_[unit + kHalf];
        const auto fold = [upper](float of_low, float of_high) {
          return (upper ? of_high : of_low) + __shfl_xor_sync(kAllLanes, upper ? of_low : of_high, kLaneBit);
        };
        sums_[unit] = {upper ? high.origin : low.origin, fold(low.sum, high.sum), fold(low.squares, high.squares)};
      }
      return (upper ? kHalf : 0) + fold_lanes<kKept, kLaneBit / 2>();
    }
  }

  const float inverse_count_;
  const uint32_t origin_lane_;
  ShiftedSums sums_[kPackUnits];
};

INLINE float sum_over_warp(float value) {
#pragma unroll
  for (int bit = kWarpSize / 2; bit > 0; bit /= 2) value += __shfl_xor_sync(kAllLanes, value, bit);
  return value;
}

/// The partial results are UnitMoments[image][unit][row tile].
struct PartialMoments {
  const UnitMoments* partials;
  uint32_t rows;  ///< Of one image, as are the tiles.
  uint32_t row_tiles;
  uint32_t unit_columns;
  uint32_t units;
  uint32_t groups;
  uint32_t group_units;  ///< Consecutive units of one group. They recur after every groups * group_units.
};

/// One block merges one group of one image. `rows_in(i)` counts the rows of tile i % row_tiles.
template <class RowsIn>
INLINE void merge_moments(const PartialMoments& p, const RowsIn& rows_in, float epsilon, float* mean,
                          float* inverse_deviation) {
  __shared__ float2 warp_sums[kWarpSize];
  const uint32_t first_unit = blockIdx.x % p.groups * p.group_units;
  const uint32_t channel_units = p.groups * p.group_units;
  const UnitMoments* image = p.partials + blockIdx.x / p.groups * p.units * p.row_tiles;
  release_successor();
  wait_for_predecessor();

  ShiftedSums sums{image[first_unit * p.row_tiles].mean};
  for (uint32_t unit = first_unit; unit < p.units; unit += channel_units) {
#pragma unroll 4
    for (uint32_t index = threadIdx.x; index < p.group_units * p.row_tiles; index += blockDim.x) {
      sums.add(image[unit * p.row_tiles + index], rows_in(index) * p.unit_columns);
    }
  }
  const float2 of_warp = {sum_over_warp(sums.sum), sum_over_warp(sums.squares)};
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = of_warp;
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;

  const float2 part = threadIdx.x < blockDim.x / kWarpSize ? warp_sums[threadIdx.x] : float2{0, 0};
  const ShiftedSums total{sums.origin, sum_over_warp(part.x), sum_over_warp(part.y)};
  const float inverse_count = 1 / (float(p.rows) * (p.units / p.groups * p.unit_columns));
  const UnitMoments moments = total.moments(inverse_count);
  if (threadIdx.x != 0) return;
  mean[blockIdx.x] = moments.mean;
  inverse_deviation[blockIdx.x] = rsqrtf((moments.squares < 0 ? 0 : moments.squares * inverse_count) + epsilon);
}
