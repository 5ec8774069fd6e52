// Hands a tile's sums to the generated epilogue, which is two functions of a pack of kResultPack consecutive columns:
//
//   fetch(row, column)                  returns a default-constructible struct of whatever the pack needs from memory.
//   finish(row, column, sums, fetched)  stores the pack's results. For statistics, it returns them as floats.
//
// Both see only rows and columns of the output. `finish` is called once for each pack. `fetch` may be called again for
// a pack and its value dropped. It runs as far ahead as registers allow, so it should return raw loads: arithmetic
// there waits for them. A warp's call covers 8 rows of 4 packs, and consecutive calls of `fetch` keep the column,
// which lets the compiler share loads that depend on it alone.
#pragma once

#include "hopper_statistics.cuh"

namespace camshaft::cuda::hopper {

/// A `fetch` that leaves what all rows share to shared(column), whose struct is then a fifth argument of `finish`. The
/// scales and biases of quantized layers would otherwise take the registers that a residual needs to load early.
template <class Own, class Shared>
struct SplitFetch : Own {
  Shared shared;
};

template <class Own, class Shared>
INLINE SplitFetch<Own, Shared> split_fetch(const Own& own, const Shared& shared) {
  return {own, shared};
}

struct NothingShared {};

template <class Fetch>
INLINE NothingShared fetch_shared_part(const Fetch&, uint32_t) {
  return {};
}
template <class Own, class Shared>
INLINE auto fetch_shared_part(const SplitFetch<Own, Shared>& fetch, uint32_t column) {
  return fetch.shared(column);
}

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
    if constexpr (kSharedIsEarly) fetch_shared(0);
#pragma unroll
    for (int group = 0; group < kEarlyGroups; ++group) fetch_group(group);
  }

  INLINE void run(const Sums<T>& sums, uint32_t team) {
    if constexpr (kEarlyGroups == 0) locate_rows();
    if constexpr (!kSharedIsEarly) fetch_shared(0);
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
  using Shared = decltype(fetch_shared_part(*static_cast<const Fetch*>(nullptr), 0u));
  static constexpr bool kIsSplit = !kSame<Shared, NothingShared>;

  static constexpr int at_most_all(int groups) { return groups < T::kColumnGroups ? groups : T::kColumnGroups; }

  static constexpr int kSharedRegisters = sizeof(Shared) / 4;
  static constexpr int kWorkingRegisters = (T::kUnitColumns == 0 ? 40 : 56) + (kIsSplit ? kSharedRegisters - 12 : 0);
  static constexpr int kSpareRegisters = T::kRegisters - T::kRowBlocks * T::kBlockSums - kWorkingRegisters;
  static constexpr int kPackRegisters = (sizeof(Fetched) + 3) / 4;
  static constexpr int kSpareInMainLoop =
      kSpareRegisters - (T::kSplitsFloats ? (T::kRowBlocks + 1) * T::kBlockSums + 32 : 0);
  static constexpr int kEarlyGroups =
      kSpareInMainLoop < 0 ? 0 : at_most_all(kSpareInMainLoop / (T::kThreadRows * kPackRegisters));
  /// Those that are on their way before the first is finished.
  static constexpr int kFirstGroups =
      kSpareRegisters < T::kThreadRows * kPackRegisters ? 1 : kSpareRegisters / (T::kThreadRows * kPackRegisters);

  static constexpr bool kSharedIsEarly = kSpareInMainLoop >= 0;

  /// Whether the next group's shared part has room while `group` is finished.
  static constexpr bool fetches_shared_ahead(int group) {
    return kSpareRegisters + T::kThreadRows * (group * T::kResultPack - kEarlyGroups * kPackRegisters) >=
           kSharedRegisters;
  }

  /// How many groups have been fetched when `group` is finished. Each finished group frees the registers of its sums
  /// too.
  static constexpr int fetched_groups(int group) {
    if (group < 0) return kEarlyGroups;
    return at_most_all(kFirstGroups + group + group * T::kResultPack / kPackRegisters);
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
    return tile_.first_column + lane_index() % 4 * T::kResultPack + group * T::kGroupColumns;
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

  INLINE void fetch_shared(int group) {
    if (!kIsSplit || group == T::kColumnGroups) return;
    shared_[group] = fetch_shared_part(fetch_, has_column(group) ? column(group) : 0);
    asm volatile("" ::: "memory");
  }

  template <class Body>
  INLINE void for_each_group(Body body) {
#pragma unroll
    for (int group = 0; group < T::kColumnGroups; ++group) {
#pragma unroll
      for (int ahead = 0; ahead < T::kColumnGroups; ++ahead) {
        if (ahead >= fetched_groups(group - 1) && ahead < fetched_groups(group)) fetch_group(ahead);
      }
      if (fetches_shared_ahead(group)) fetch_shared(group + 1);
      body(group);
      if (!fetches_shared_ahead(group)) fetch_shared(group + 1);
    }
  }

  /// The producer's order of B's rows puts pair j of a thread's pack in the instruction's column block
  /// j * kColumnGroups + group.
  INLINE auto finish_pack(const Sums<T>& sums, int group, int index) const {
    Pack<typename T::Sum, T::kResultPack> pack;
#pragma unroll
    for (int lane = 0; lane < T::kResultPack; ++lane) {
      pack[lane] = sums[index / 2][4 * (lane / 2 * T::kColumnGroups + group) + 2 * (index % 2) + lane % 2];
    }
    if constexpr (kIsSplit) {
      return finish_(rows_[index], column(group), pack, fetched_[group][index], shared_[group]);
    } else {
      return finish_(rows_[index], column(group), pack, fetched_[group][index]);
    }
  }

  INLINE void finish_group(const Sums<T>& sums, int group) const {
#pragma unroll
    for (int index = 0; index < T::kThreadRows; ++index) {
      if (has_pack(group, index)) finish_pack(sums, group, index);
    }
  }

  INLINE void finish_group(const Sums<T>& sums, int group, TileStatistics<T>& statistics) const {
    Pack<float, T::kResultPack> first = {};
    if (has_pack(group, 0)) first = finish_pack(sums, group, 0);
    statistics.begin(first);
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
  Shared shared_[T::kColumnGroups];
};

}  // namespace camshaft::cuda::hopper
