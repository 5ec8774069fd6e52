// Hands a tile's sums to the generated epilogue, which is two functions of a pack of eight consecutive columns:
//
//   fetch(row, column)                  returns a default-constructible struct of whatever the pack needs from memory.
//   finish(row, column, sums, fetched)  stores the pack's results. For statistics, it returns them as Pack<float, 8>.
//
// Both see only rows and columns of the output. `finish` is called once for each pack. `fetch` may be called again for
// a pack and its value dropped. It runs as far ahead as registers allow, so it should return raw loads: arithmetic
// there waits for them. A warp's call covers 8 rows of 32 columns, and consecutive calls of `fetch` keep the column,
// which lets the compiler share loads that depend on it alone.
#pragma once

#include "hopper_statistics.cuh"

namespace camshaft::cuda::hopper {

template <class T, class Fetch, class Finish>
class Epilogue {
 public:
  /// `warp` counts within the team.
  INLINE Epilogue(const ProductParameters& parameters, const Tile& tile, uint32_t warp, const Fetch& fetch,
                  const Finish& finish)
      : p(parameters), tile_(tile), warp_(warp), fetch_(fetch), finish_(finish) {}

  /// Starts the loads that can stay in registers during the main loop.
  INLINE void fetch_early() {
    if constexpr (kEarlyGroups > 0) locate_rows();
#pragma unroll
    for (int group = 0; group < kEarlyGroups; ++group) fetch_group(group);
  }

  INLINE void run(const Sums<T>& sums, uint32_t team) {
    if constexpr (kEarlyGroups == 0) locate_rows();
    if constexpr (T::kUnitColumns == 0) {
      for_each_group([&](int group) { finish_group(sums, group); });
    } else {
      TileStatistics<T> statistics(team, warp_, real_rows_);
      for_each_group([&](int group) { finish_group(sums, group, statistics); });
      statistics.write_partials(p, tile_);
    }
  }

 private:
  using Fetched = decltype((*static_cast<const Fetch*>(nullptr))(0u, 0u));

  static constexpr int at_most_all(int groups) { return groups < T::kColumnGroups ? groups : T::kColumnGroups; }

  static constexpr int kWorkingRegisters = T::kUnitColumns == 0 ? 40 : 56;
  static constexpr int kSpareRegisters = T::kRegisters - T::kRowBlocks * T::kBlockSums - kWorkingRegisters;
  static constexpr int kPackRegisters = (sizeof(Fetched) + 3) / 4;
  static constexpr int kEarlyGroups =
      kSpareRegisters < 0 ? 0 : at_most_all(kSpareRegisters / (T::kThreadRows * kPackRegisters));

  /// How many groups have been fetched when `group` is finished. Each finished group frees the registers of its sums
  /// too.
  static constexpr int fetched_groups(int group) {
    if (group < 0) return kEarlyGroups;
    return at_most_all((kEarlyGroups > 0 ? kEarlyGroups : 1) + group + group * kPackColumns / kPackRegisters);
  }

  /// A row outside the output takes the place of one inside, so that `fetch` needs no branch.
  INLINE void locate_rows() {
    const uint32_t first = tile_.row_tile * T::kTileRows + warp_ / kWarpgroupWarps * T::kRowBlocks * kInstructionRows +
                           warp_ % kWarpgroupWarps * 16 + lane_index() / 4;
    real_rows_ = 0;
#pragma unroll
    for (int index = 0; index < T::kThreadRows; ++index) {
      const uint32_t position = first + index / 2 * kInstructionRows + index % 2 * 8;
      uint32_t row = position;
      bool is_real = position < p.segment.positions;
      if constexpr (T::kFusedTaps > 1) {
        row = rows_before(p.segment, position);
        is_real &= position % p.segment.line_positions < p.segment.line_rows;
      }
      rows_[index] = tile_.segment * p.segment.rows + min(row, p.segment.rows - 1);
      real_rows_ |= uint32_t(is_real) << index;
    }
  }

  INLINE uint32_t column(int group) const {
    return tile_.first_column + lane_index() % 4 * kPackColumns + group * kGroupColumns;
  }
  INLINE bool has_column(int group) const {
    return !T::kHasColumnTail || column(group) < (tile_.group + 1) * p.columns;
  }
  INLINE bool has_pack(int group, int index) const { return (real_rows_ >> index & 1) && has_column(group); }

  INLINE void fetch_group(int group) {
    const uint32_t inside = has_column(group) ? column(group) : 0;
#pragma unroll
    for (int index = 0; index < T::kThreadRows; ++index) fetched_[group][index] = fetch_(rows_[index], inside);
    asm volatile("" ::: "memory");  // Keeps the loads from sinking to their first use.
  }

  template <class Body>
  INLINE void for_each_group(Body body) {
#pragma unroll
    for (int group = 0; group < T::kColumnGroups; ++group) {
#pragma unroll
      for (int ahead = 0; ahead < T::kColumnGroups; ++ahead) {
        if (ahead >= fetched_groups(group - 1) && ahead < fetched_groups(group)) fetch_group(ahead);
      }
      body(group);
    }
  }

  /// The producer's order of B's rows puts pair j of a thread's pack in the instruction's column block
  /// j * kColumnGroups + group.
  INLINE auto finish_pack(const Sums<T>& sums, int group, int index) const {
    Pack<typename T::Sum, kPackColumns> pack;
#pragma unroll
    for (int lane = 0; lane < kPackColumns; ++lane) {
      pack[lane] = sums[index / 2][4 * (lane / 2 * T::kColumnGroups + group) + 2 * (index % 2) + lane % 2];
    }
    return finish_(rows_[index], column(group), pack, fetched_[group][index]);
  }

  INLINE void finish_group(const Sums<T>& sums, int group) const {
#pragma unroll
    for (int index = 0; index < T::kThreadRows; ++index) {
      if (has_pack(group, index)) finish_pack(sums, group, index);
    }
  }

  INLINE void finish_group(const Sums<T>& sums, int group, TileStatistics<T>& statistics) const {
    Pack<float, kPackColumns> first = {};
    if (has_pack(group, 0)) first = finish_pack(sums, group, 0);
    statistics.begin_group(first);
    if (has_pack(group, 0)) statistics.add(first);
#pragma unroll
    for (int index = 1; index < T::kThreadRows; ++index) {
      if (has_pack(group, index)) statistics.add(finish_pack(sums, group, index));
    }
    statistics.end_group(group);
  }

  const ProductParameters& p;
  const Tile tile_;
  const uint32_t warp_;
  const Fetch& fetch_;
  const Finish& finish_;
  uint32_t rows_[T::kThreadRows];
  uint32_t real_rows_;  ///< One bit for each of rows_.
  Fetched fetched_[T::kColumnGroups][T::kThreadRows];
};

}  // namespace camshaft::cuda::hopper
