// The mean and variance of a product's results, for the normalization that follows it.
//
// A unit is T::kUnitColumns adjacent columns of one group. Squares are always taken about a value from the same data,
// so a large mean costs no precision, and every sum has a fixed order.
#pragma once

#include "hopper_tiling.cuh"

namespace camshaft::cuda::hopper {

struct alignas(8) Moments {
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

  INLINE void add(const Moments& part, float count) {
    const float distance = part.mean - origin;
    sum += count * distance;
    squares += part.squares + count * distance * distance;
  }

  INLINE Moments moments(float inverse_count) const {
    const float shift = sum * inverse_count;
    return {origin + shift, squares - sum * shift};
  }
};

/// Reduces one tile: over a thread's rows, then over a warp by shuffles, then over the team in shared memory.
template <class T>
class TileStatistics {
 public:
  static constexpr int kPackUnits = kPackColumns / T::kUnitColumns;
  static constexpr int kTileUnits = T::kTileColumns / T::kUnitColumns;

  struct TeamScratch {
    Moments moments[T::kTeamWarps][kTileUnits];
    float counts[T::kTeamWarps];
  };
  static_assert(sizeof(TeamScratch[T::kTeams]) <= T::kScratchBytes);

  /// Bit i of `real_rows` says whether the thread's row i is part of the output. The whole team calls this.
  INLINE TileStatistics(uint32_t team, uint32_t warp, uint32_t real_rows)
      : team_(team), warp_(warp), scratch_(scratch<TeamScratch[T::kTeams]>()[team]) {
    const float count = __reduce_add_sync(kAllLanes, __popc(real_rows)) / 4 * T::kUnitColumns;
    inverse_count_ = __fdividef(1, max(count, 1.0f));
    // If the warp has any real row, it has one among its first eight.
    origin_lane_ = max(__ffs(__ballot_sync(kAllLanes, real_rows & 1)) - 1, 0) + lane_index() % 4;
    sync_team();  // The previous tile's scratch has been read.
    if (lane_index() == 0) scratch_.counts[warp] = count;
  }

  /// Starts a column group with the results of each thread's first row.
  INLINE void begin_group(const Pack<float, kPackColumns>& first) {
#pragma unroll
    for (int unit = 0; unit < kPackUnits; ++unit) {
      sums_[unit] = {__shfl_sync(kAllLanes, first[unit * T::kUnitColumns], origin_lane_)};
    }
  }

  INLINE void add(const Pack<float, kPackColumns>& results) {
#pragma unroll
    for (int column = 0; column < kPackColumns; ++column) sums_[column / T::kUnitColumns].add(results[column]);
  }

  INLINE void end_group(int group) {
    const uint32_t unit = fold_lanes<kPackUnits, 16>();
    if (lane_index() / 4 % T::kUnitColumns != 0) return;
    scratch_.moments[warp_][(4 * group + lane_index() % 4) * kPackUnits + unit] = sums_[0].moments(inverse_count_);
  }

  INLINE void write_partials(const ProductParameters& p, const Tile& tile) {
    sync_team();
    if (tile.row_tile >= p.row_tiles) return;
    const uint32_t units = p.columns / T::kUnitColumns;
    const uint32_t first_unit = tile.first_column / T::kUnitColumns;
    for (uint32_t unit = warp_ * kWarpSize + lane_index(); unit < kTileUnits && first_unit + unit < units;
         unit += T::kTeamWarps * kWarpSize) {
      const uint32_t index = (tile.segment * units + first_unit + unit) * p.row_tiles + tile.row_tile;
      reinterpret_cast<Moments*>(p.partials)[index] = merge_warps(unit);
    }
  }

 private:
  INLINE void sync_team() { sync_named<T::kTeamWarps * kWarpSize>(1 + team_); }

  /// Sums over the eight lanes that share columns. While a lane has several units it gives half of them to its partner,
  /// which halves the shuffles. Returns the unit whose total ends in sums_[0].
  template <int kUnits, int kLaneBit>
  INLINE uint32_t fold_lanes() {
    if constexpr (kLaneBit < 4) {
      return 0;
    } else {
      constexpr int kHalf = kUnits / 2;
      constexpr int kKept = kUnits - kHalf;
      const bool upper = lane_index() & kLaneBit;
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

  INLINE Moments merge_warps(uint32_t unit) const {
    ShiftedSums total{scratch_.moments[0][unit].mean};
    float count = 0;
#pragma unroll
    for (int warp = 0; warp < T::kTeamWarps; ++warp) {
      total.add(scratch_.moments[warp][unit], scratch_.counts[warp]);
      count += scratch_.counts[warp];
    }
    return total.moments(__fdividef(1, max(count, 1.0f)));
  }

  const uint32_t team_;
  const uint32_t warp_;
  TeamScratch& scratch_;
  float inverse_count_;
  uint32_t origin_lane_;
  ShiftedSums sums_[kPackUnits];
};

INLINE float sum_over_warp(float value) {
#pragma unroll
  for (int bit = kWarpSize / 2; bit > 0; bit /= 2) value += __shfl_xor_sync(kAllLanes, value, bit);
  return value;
}

/// One block merges the partials of one group of one batch entry.
INLINE void merge_statistics(const MergeParameters& p) {
  __shared__ float2 warp_sums[kWarpSize];
  const uint32_t first_unit = blockIdx.x % p.groups * p.group_units;
  const uint32_t channel_units = p.groups * p.group_units;
  const Moments* entry =
      reinterpret_cast<const Moments*>(p.partials) + blockIdx.x / p.groups * p.units * p.row_tiles.value;
  release_successor();
  wait_for_predecessor();

  ShiftedSums sums{entry[first_unit * p.row_tiles.value].mean};
  for (uint32_t unit = first_unit; unit < p.units; unit += channel_units) {
#pragma unroll 4
    for (uint32_t index = threadIdx.x; index < p.group_units * p.row_tiles.value; index += blockDim.x) {
      const uint32_t position = index % p.row_tiles * p.tile_rows;
      const uint32_t rows = rows_before(p.segment, position + p.tile_rows) - rows_before(p.segment, position);
      sums.add(entry[unit * p.row_tiles.value + index], rows * p.unit_columns);
    }
  }
  const float2 of_warp = {sum_over_warp(sums.sum), sum_over_warp(sums.squares)};
  if (lane_index() == 0) warp_sums[threadIdx.x / kWarpSize] = of_warp;
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return;

  const float2 part = threadIdx.x < blockDim.x / kWarpSize ? warp_sums[threadIdx.x] : float2{0, 0};
  const ShiftedSums total{sums.origin, sum_over_warp(part.x), sum_over_warp(part.y)};
  const float inverse_count = 1 / (float(p.segment.rows) * (p.units / p.groups * p.unit_columns));
  const Moments moments = total.moments(inverse_count);
  if (threadIdx.x != 0) return;
  reinterpret_cast<float*>(p.mean)[blockIdx.x] = moments.mean;
  const float variance = moments.squares < 0 ? 0 : moments.squares * inverse_count;
  reinterpret_cast<float*>(p.inverse_deviation)[blockIdx.x] = rsqrtf(variance + p.epsilon);
}

}  // namespace camshaft::cuda::hopper
