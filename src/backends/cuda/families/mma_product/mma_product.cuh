// A GEMM or implicit-GEMM convolution on mma.sync. A `Config` has:
//
//  - Element: A's type, and Sum. B has A's type, or is int8 beside an integer;
//  - kSplitsFloats: floats keep their precision, as in split_floats.cuh, and are otherwise rounded to tf32;
//  - kRows and kColumns: of a block's tile, and kWarpRows and kWarpColumns: of a warp's, in multiples of 16 and 32;
//  - kChunks: the depth, in chunks of 16 bytes, and kStepChunks: from 4 to 32 of them, which make a step;
//  - kStages: the steps of the depth that shared memory holds, and kBIsConstant;
//  - kSlices: the warps that share each step of a warp's tile, and kSplits: the blocks that share a tile's steps;
//  - kPack: the consecutive columns that the epilogue takes at once;
//  - kUnitColumns: as in moments.cuh, or 0 if no moments are wanted.
//
// blockIdx.y counts the splits, or for moments the images, whose rows then have tiles of their own.
#pragma once

#include "mma_stages.cuh"
#include "split_floats.cuh"
#if __CUDA_ARCH__ >= 800
#include "moments.cuh"
#endif

namespace mma_product {

template <class Config>
class Tile {
 public:
  using Sum = typename Config::Sum;
  static constexpr int kPack = Config::kPack;
  static constexpr int kGroups = Config::kWarpColumns / (4 * kPack);
  static constexpr int kThreadRows = Config::kWarpRows / 8;

  /// `rows` are those of one image, if there are moments.
  INLINE Tile(Index rows, Index columns)
      : image_row_(Config::kUnitColumns > 0 ? Index(blockIdx.y) * rows : 0),
        end_row_(image_row_ + rows),
        columns_(columns),
        first_row_(image_row_ + quotient(Index(blockIdx.x), column_tiles()) * Config::kRows),
        first_column_(modulo(Index(blockIdx.x), column_tiles()) * Config::kColumns) {}

  /// `locate(row, chunk)` gives a Chunk of A. `meanwhile` may start other loads.
  template <class Locate, class Meanwhile>
  INLINE void multiply(Locate locate, const uint4* b, Meanwhile meanwhile) {
    const int split = Config::kSplits > 1 ? blockIdx.y : 0;
    const int first_step = kSteps * split / Config::kSplits;
    const int steps = kSteps * (split + 1) / Config::kSplits - first_step;
    const auto exists = [](Index k) { return Config::kChunks % kStepChunks == 0 || k < Config::kChunks; };
    Copies<Config::kRows, kThreads, kStepChunks> rows;
    Copies<Config::kColumns, kThreads, kStepChunks> weights;
    // A row or column beyond the end repeats the last, and is not stored.
    const auto start_a = [&](int step) {
      if (step >= steps) return;
      rows.start(stage(step), [&](int row, int chunk) {
        const Index k = (first_step + step) * kStepChunks + chunk;
        const Chunk found = locate(lesser(first_row_ + row, end_row_ - 1), k);
        return Chunk{found.address, bool(found.exists & exists(k))};
      });
    };
    const auto start_b = [&](int step) {
      if (step >= steps) return;
      weights.start(stage(step) + kBOffset, [&](int row, int chunk) {
        const Index k = (first_step + step) * kStepChunks + chunk;
        const Index column = lesser(first_column_ + column_in<kPack>(row), columns_ - 1);
        return Chunk{b + (column * Config::kChunks + k), exists(k)};
      });
    };
    const auto finish = [&](int step) {
#if __CUDA_ARCH__ >= 800
      commit_copies();
#endif
      if (step >= steps) return;
      rows.finish(stage(step));
      weights.finish(stage(step) + kBOffset);
    };

    if constexpr (!Config::kBIsConstant) begin_kernel();
#pragma unroll
    for (int step = 0; step < Config::kStages - 1; ++step) start_b(step);
    if constexpr (Config::kBIsConstant) begin_kernel();
#pragma unroll
    for (int step = 0; step < Config::kStages - 1; ++step) start_a(step), finish(step);
    meanwhile();
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
#if __CUDA_ARCH__ >= 800
      wait_for_copies<Config::kStages - 2>();
#endif
      __syncthreads();
      const int ahead = step + Config::kStages - 1;
      multiply_stage(stage(step), [&] { start_a(ahead), start_b(ahead); });
      finish(ahead);
    }
    if constexpr (Config::kSplitsFloats) {
      for_each_sum([&](int i, int j) {
        for (int e = 0; e < 4; ++e) sums_[i][j][e] = corrected(sums_[i][j][e], corrections_[i][j][e]);
      });
    }
    if constexpr (Config::kSlices > 1) add_slices();
  }

  /// Whether this warp holds sums after multiply().
  static INLINE bool has_results() { return Config::kSlices == 1 || slice() == 0; }
  INLINE Index row(int i) const { return first_row_ + warp_row() + i * 8 + lane() / 4; }
  INLINE Index column(int group) const { return first_column_ + warp_column() + (group * 4 + lane() % 4) * kPack; }
  INLINE bool has_row(int i) const { return row(i) < end_row_; }
  INLINE bool has_column(int group) const { return column(group) < columns_; }
  /// The warp's rows, counted in its image.
  INLINE Index warp_tile() const { return quotient(first_row_ + warp_row() - image_row_, Config::kWarpRows); }

  template <class Fetch>
  INLINE auto fetch_pack(Fetch fetch, int group, int i) const {
    return fetch(lesser(row(i), end_row_ - 1), quotient(lesser(column(group), columns_ - 1), kPack));
  }

  INLINE Pack<Sum, kPack> sums(int group, int i) const {
    LANES(Sum, kPack, pack) = sums_[i / 2][group * kPack / 2 + lane / 2][i % 2 * 2 + lane % 2];
    return pack;
  }

 private:
  using Element = typename Config::Element;
  static constexpr int kStepChunks = Config::kStepChunks;
  static constexpr int kWarpsAcross = Config::kColumns / Config::kWarpColumns;
  static constexpr int kSliceThreads = Config::kRows / Config::kWarpRows * kWarpsAcross * kWarpSize;
  static constexpr int kThreads = kSliceThreads * Config::kSlices;
  static constexpr int kSteps = (Config::kChunks + kStepChunks - 1) / kStepChunks;
  static constexpr int kRowTiles = Config::kWarpRows / 16;
  static constexpr int kColumnTiles = Config::kWarpColumns / 8;
  static constexpr int kBOffset = Config::kRows * kStepChunks;

  static INLINE int lane() { return threadIdx.x % kWarpSize; }
  static INLINE int slice() { return Config::kSlices > 1 ? threadIdx.x / kSliceThreads : 0; }
  static INLINE int warp_row() { return threadIdx.x % kSliceThreads / kWarpSize / kWarpsAcross * Config::kWarpRows; }
  static INLINE int warp_column() { return threadIdx.x / kWarpSize % kWarpsAcross * Config::kWarpColumns; }
  static INLINE uint4* stage(int step) {
    return stages + modulo(step, Config::kStages) * (Config::kRows + Config::kColumns) * kStepChunks;
  }
  INLINE Index column_tiles() const { return quotient(columns_ + Config::kColumns - 1, Config::kColumns); }

  template <class Body>
  static INLINE void for_each_sum(Body body) {
#pragma unroll
    for (int i = 0; i < kRowTiles * kColumnTiles; ++i) body(i / kColumnTiles, i % kColumnTiles);
  }

  /// `start_copies` comes after the first fragments' loads, so that its arithmetic hides their latency.
  template <class StartCopies>
  INLINE void multiply_stage(const uint4* tiles, StartCopies start_copies) {
    constexpr int kSliceChunks = kStepChunks / Config::kSlices;
#pragma unroll
    for (int offset = 0; offset < kSliceChunks; offset += 2) {
      const int chunk = slice() * kSliceChunks + offset;
      Pack<uint32_t, 4> a[kRowTiles], b[kColumnTiles / 2];
#pragma unroll
      for (int i = 0; i < kRowTiles; ++i) {
        a[i] = load_matrices(tiles + swizzled<kStepChunks>(warp_row() + i * 16 + lane() % 16, chunk + lane() / 16));
      }
#pragma unroll
      for (int j = 0; j < kColumnTiles / 2; ++j) {
        const int row = warp_column() + j * 16 + lane() / 16 * 8 + lane() % 8;
        b[j] = load_matrices(tiles + kBOffset + swizzled<kStepChunks>(row, chunk + lane() / 8 % 2));
      }
      if (offset == 0) start_copies();
      for_each_sum([&](int i, int j) { add_product(i, j, a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]); });
    }
  }

  /// The compiler splits or rounds each fragment only once.
  INLINE void add_product(int i, int j, const Pack<uint32_t, 4>& a, uint32_t b_low, uint32_t b_high) {
    if constexpr (Config::kSplitsFloats) {
      LANES(uint32_t, 4, high) = high_part(a[lane]);
      LANES(uint32_t, 4, rest) = rest_of(a[lane], high[lane]);
      const uint32_t b[] = {high_part(b_low), high_part(b_high)};
      Pack<float, 4> part = {};
      multiply_add<float>(part, high, b[0], b[1]);
      multiply_add<float>(corrections_[i][j], rest, b[0], b[1]);
      multiply_add<float>(corrections_[i][j], high, rest_of(b_low, b[0]), rest_of(b_high, b[1]));
#pragma unroll
      for (int e = 0; e < 4; ++e) sums_[i][j][e] += part[e];
    } else if constexpr (kSame<Element, float>) {
      multiply_add_floats<true>(sums_[i][j], a, b_low, b_high);
    } else {
      multiply_add<Element>(sums_[i][j], a, b_low, b_high);
    }
  }

  INLINE void add_slices() {
    const auto place = [](int slice, int i, int j) {
      const int quad = ((slice - 1) * kRowTiles + i) * kColumnTiles + j;
      return reinterpret_cast<Sum*>(stages + quad * kSliceThreads + threadIdx.x % kSliceThreads);
    };
    __syncthreads();
    if (!has_results()) for_each_sum([&](int i, int j) { store(place(slice(), i, j), sums_[i][j]); });
    __syncthreads();
    if (!has_results()) return;
#pragma unroll
    for (int other = 1; other < Config::kSlices; ++other) {
      for_each_sum([&](int i, int j) {
        const Pack<Sum, 4> part = load<4>(place(other, i, j));
        for (int e = 0; e < 4; ++e) sums_[i][j][e] += part[e];
      });
    }
  }

  const Index image_row_;
  const Index end_row_;
  const Index columns_;
  const Index first_row_;
  const Index first_column_;
  Pack<Sum, 4> sums_[kRowTiles][kColumnTiles] = {};
  Pack<float, 4> corrections_[kRowTiles][kColumnTiles] = {};
};

/// Multiplies, and calls finish_group(group, fetched) in the warps that have results. Where registers allow, the
/// epilogue's loads start before the main loop.
template <class Config, class Locate, class Fetch, class FinishGroup>
INLINE void multiply_and_finish(Tile<Config>& tile, Locate locate, const void* b, Fetch fetch,
                                FinishGroup finish_group) {
  constexpr int kGroups = Tile<Config>::kGroups, kThreadRows = Tile<Config>::kThreadRows;
  decltype(fetch(0, 0)) fetched[kGroups][kThreadRows];
  constexpr bool kFetchesEarly = sizeof(fetched) / 4 + Config::kWarpRows * Config::kWarpColumns / kWarpSize <= 80;
  const auto fetch_group = [&](int group) {
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) fetched[group][i] = tile.fetch_pack(fetch, group, i);
  };
  tile.multiply(locate, static_cast<const uint4*>(b), [&] {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (kFetchesEarly && tile.has_results()) fetch_group(group);
    }
  });
  if (!tile.has_results()) return;
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    if (!kFetchesEarly) fetch_group(group);
    finish_group(group, fetched[group]);
  }
}

template <class Config, class Locate, class Fetch, class Finish>
INLINE void run(Index rows, Index columns, Locate locate, const void* b, Fetch fetch, Finish finish) {
  Tile<Config> tile(rows, columns);
  multiply_and_finish(tile, locate, b, fetch, [&](int group, const auto& fetched) {
#pragma unroll
    for (int i = 0; i < Tile<Config>::kThreadRows; ++i) {
      if (tile.has_row(i) && tile.has_column(group))
        finish(tile.row(i), quotient(tile.column(group), Config::kPack), tile.sums(group, i), fetched[i]);
    }
  });
}

/// Leaves Sum[split][row][column] for add_splits().
template <class Config, class Locate>
INLINE void run_split(Index rows, Index columns, Locate locate, const void* b, void* workspace) {
  auto* const part = static_cast<typename Config::Sum*>(workspace) + Index(blockIdx.y) * rows * columns;
  run<Config>(
      rows, columns, locate, b, [](Index, Index) { return 0; },
      [&](Index row, Index pack, const auto& sums, int) { store(part + row * columns + pack * Config::kPack, sums); });
}

/// A thread finishes one pack.
template <class Config, class Fetch, class Finish>
INLINE void add_splits(Index rows, Index columns, const void* workspace, Fetch fetch, Finish finish) {
  const Index number = Index(blockIdx.x) * blockDim.x + threadIdx.x, packs = quotient(columns, Config::kPack);
  begin_kernel();
  if (number >= rows * packs) return;
  const auto fetched = fetch(quotient(number, packs), modulo(number, packs));
  Pack<typename Config::Sum, Config::kPack> sums = {};
#pragma unroll
  for (int split = 0; split < Config::kSplits; ++split) {
    const auto part = load<Config::kPack>(static_cast<const typename Config::Sum*>(workspace) + split * rows * columns +
                                          number * Config::kPack);
#pragma unroll
    for (int i = 0; i < Config::kPack; ++i) sums[i] += part[i];
  }
  finish(quotient(number, packs), modulo(number, packs), sums, fetched);
}

#if __CUDA_ARCH__ >= 800
/// Also leaves the moments of each warp's rows for merge_moments().
template <class Config, class Locate, class Fetch, class Finish>
INLINE void run_with_moments(Index rows, Index columns, Locate locate, const void* b, void* workspace, Fetch fetch,
                             Finish finish) {
  constexpr int kThreadRows = Tile<Config>::kThreadRows;
  Tile<Config> tile(rows, columns);
  multiply_and_finish(tile, locate, b, fetch, [&](int group, const auto& fetched) {
    uint32_t real_rows = 0;
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) real_rows |= uint32_t(tile.has_row(i)) << i;
    WarpMoments<Config::kPack, Config::kUnitColumns> moments(real_rows);
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
      const bool is_real = tile.has_row(i) && tile.has_column(group);
      Pack<float, Config::kPack> results = {};
      if (is_real)
        results = finish(tile.row(i), quotient(tile.column(group), Config::kPack), tile.sums(group, i), fetched[i]);
      if (i == 0) moments.begin(results);
      if (is_real) moments.add(results);
    }
    const Index warp_tiles = quotient(rows + Config::kWarpRows - 1, Config::kWarpRows);
    const Index first_unit = quotient(Index(blockIdx.y) * columns + tile.column(group), Config::kUnitColumns);
    moments.end([&](uint32_t unit, const UnitMoments& found) {
      if (moments.count > 0 && tile.has_column(group))
        static_cast<UnitMoments*>(workspace)[(first_unit + unit) * warp_tiles + tile.warp_tile()] = found;
    });
  });
}
#endif

}  // namespace mma_product
