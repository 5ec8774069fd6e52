// The partial moments of each tile, and their merging.
#pragma once

#include "hopper_tiling.cuh"
#include "moments.cuh"

namespace camshaft::cuda::hopper {

/// Reduces one tile: over a warp by shuffles, then over the team in shared memory.
template <class T>
class TileStatistics : public WarpMoments<T::kResultPack, T::kUnitColumns> {
 public:
  static constexpr int kTileUnits = T::kTileColumns / T::kUnitColumns;

  struct TeamScratch {
    UnitMoments moments[T::kTeamWarps][kTileUnits];
    float counts[T::kTeamWarps];
  };
  static_assert(sizeof(TeamScratch[T::kTeams]) <= T::kScratchBytes);

  /// The whole team calls this.
  INLINE TileStatistics(uint32_t team, uint32_t warp, uint32_t real_rows)
      : WarpMoments<T::kResultPack, T::kUnitColumns>(real_rows),
        team_(team),
        warp_(warp),
        scratch_(scratch<TeamScratch[T::kTeams]>()[team]) {
    sync_team();  // The previous tile's scratch has been read.
    if (lane_index() == 0) scratch_.counts[warp] = this->count;
  }

  INLINE void end_group(int group) {
    this->end([&](uint32_t unit, const UnitMoments& moments) {
      scratch_.moments[warp_][(4 * group + lane_index() % 4) * this->kPackUnits + unit] = moments;
    });
  }

  INLINE void write_partials(const ProductParameters& p, const Tile& tile) {
    sync_team();
    if (tile.row_tile >= p.row_tiles) return;
    const uint32_t units = p.columns / T::kUnitColumns;
    const uint32_t first_unit = tile.first_column / T::kUnitColumns;
    for (uint32_t unit = warp_ * kWarpSize + lane_index(); unit < kTileUnits && first_unit + unit < units;
         unit += T::kTeamWarps * kWarpSize) {
      const uint32_t index = (tile.segment * units + first_unit + unit) * p.row_tiles + tile.row_tile;
      reinterpret_cast<UnitMoments*>(p.partials)[index] = merge_warps(unit);
    }
  }

 private:
  INLINE void sync_team() { sync_named<T::kTeamWarps * kWarpSize>(1 + team_); }

  INLINE UnitMoments merge_warps(uint32_t unit) const {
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
};

INLINE void merge_statistics(const MergeParameters& p) {
  const auto rows_in = [&](uint32_t index) {
    const uint32_t position = index % p.row_tiles * p.tile_rows;
    return rows_before(p.segment, position + p.tile_rows) - rows_before(p.segment, position);
  };
  merge_moments({reinterpret_cast<const UnitMoments*>(p.partials), p.segment.rows, p.row_tiles.value, p.unit_columns,
                 p.units, p.groups, p.group_units},
                rows_in, p.epsilon, reinterpret_cast<float*>(p.mean), reinterpret_cast<float*>(p.inverse_deviation));
}

}  // namespace camshaft::cuda::hopper
