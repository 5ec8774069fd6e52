// A GEMM or implicit-GEMM convolution on mma.sync. A `Config` has:
//
//  - Element: A's type, and Sum. B has A's type, or is int8 beside an integer;
//  - kSplitsFloats: floats keep their precision, as in split_floats.cuh, and are otherwise rounded to tf32;
//  - kRows and kColumns: of a block's tile, and kWarpRows and kWarpColumns: of a warp's, in multiples of 16 and 32;
//  - kChunks: the depth, in chunks of 16 bytes, and kStepChunks: from 4 to 32 of them, which make a step;
//  - kStages: the steps of the depth that shared memory holds. It is 1 only if there is one step;
//  - kBIsConstant, and kCachesB: B is so small that the L1 cache keeps it;
//  - kSlices: the warps that share each step of a warp's tile, and kSplits: the blocks that share a tile's steps;
//  - kPack: the consecutive columns that the epilogue takes at once;
//  - kUnitColumns: as in moments.cuh, or 0 if no moments are wanted;
//  - kIsByImage: blockIdx.y counts the images, whose rows have tiles of their own. It otherwise counts the splits.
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

  /// `rows` are those of one image, if kIsByImage.
  INLINE Tile(Sweep sweep, Index rows, Index columns)
      : image_(Config::kIsByImage ? sweep.turned(blockIdx.y, gridDim.y) : 0),
        image_row_(image_ * rows),
        end_row_(image_row_ + rows),
        columns_(columns),
        first_row_(image_row_ + quotient(Index(sweep.block()), column_tiles()) * Config::kRows),
        first_column_(modulo(Index(blockIdx.x), column_tiles()) * Config::kColumns) {}

  INLINE Index image() const { return image_; }

  /// `a` is an OperandA. `meanwhile` may start other loads.
  template <class A, class Meanwhile>
  INLINE void multiply(const A& a, const uint4* b, Meanwhile meanwhile) {
    const int split = Config::kSplits > 1 ? blockIdx.y : 0;
    const int first_step = kSteps * split / Config::kSplits;
    const int steps = kSteps * (split + 1) / Config::kSplits - first_step;
    // The loop has no branch, so that the assembler can mix the copies with the products. It ends by copying zeros.
    const int end_chunk = lesser((first_step + steps) * kStepChunks, Config::kChunks);
    Copies<Config::kRows, kThreads, kStepChunks> rows;
    Copies<Config::kColumns, kThreads, kStepChunks, Config::kCachesB> weights;
    const auto chunk_of = [&](int step) { return (first_step + step) * kStepChunks + rows.chunk(); };
    const auto is_inside = [&](int step) {
      return (!kRefills && Config::kSplits == 1 && Config::kChunks % kStepChunks == 0) || chunk_of(step) < end_chunk;
    };
    const auto start_a = [&](int step) {
      const Index row = first_row_ + rows.first_row();
      rows.start(stage(step), [&](int further) {
        const Chunk found = a.locate(row + further, chunk_of(step));
        const bool has_row = (end_row_ - image_row_) % Config::kRows == 0 || further < end_row_ - row;
        return Chunk{found.address, bool(found.exists & has_row & is_inside(step))};
      });
    };
    const auto start_b = [&](int step) {
      const Index column = first_column_ + column_in<kPack>(weights.first_row());
      const uint4* const first = b + (column * Config::kChunks + chunk_of(step));
      weights.start(stage(step) + kBOffset, [&](int further) {
        const bool has_column = columns_ % Config::kColumns == 0 || column_in<kPack>(further) < columns_ - column;
        return Chunk{first + Index(column_in<kPack>(further)) * Config::kChunks, bool(has_column & is_inside(step))};
      });
    };
    const auto finish = [&](int step) {
      rows.finish(stage(step));
      weights.finish(stage(step) + kBOffset);
      commit_stage();
    };
    const auto terms_for = [&](int step) {
      if constexpr (A::kIsTransformed) {
        return a.fetch_terms(image_, lesser(chunk_of(step), Config::kChunks - 1));
      } else {
        return 0;
      }
    };

    constexpr bool kStartsEarly = Config::kBIsConstant && kCopiesAreAsync;
    if constexpr (!kStartsEarly) begin();
#pragma unroll
    for (int step = 0; step < Config::kStages && kStartsEarly; ++step) start_b(step);
    if constexpr (kStartsEarly) begin();
#pragma unroll
    for (int step = 0; step < Config::kStages; ++step) {
      if constexpr (!kStartsEarly) start_b(step);
      start_a(step);
      if (step < greater(Config::kStages - 1, 1)) finish(step);
    }
    meanwhile();
    [[maybe_unused]] auto terms = terms_for(0);
    const auto wait_for = [&](int step) {
      wait_for_stages<(Config::kStages > 2 ? Config::kStages - 2 : 0)>();
      if constexpr (A::kIsTransformed) {
        if (chunk_of(step) < end_chunk) {
          rows.map(stage(step), [&](const uint4& chunk) {
            using Elements = Pack<Element, sizeof(uint4) / sizeof(Element)>;
            return bit_cast<uint4>(narrow<Element>(a.transform(widen(bit_cast<Elements>(chunk)), terms)));
          });
        }
        terms = terms_for(step + 1);
      }
      __syncthreads();
    };

    wait_for(0);
    Fragments next = load_fragments(0, 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const Fragments own = next;
        if (part + 1 < kParts) {
          next = load_fragments(step, part + 1);
        } else if constexpr (Config::kStages > 1) {
          // Once all warps hold their last fragments, the stage is free.
          finish(step + Config::kStages - 1);
          wait_for(step + 1);
          next = load_fragments(step + 1, 0);
          if constexpr (kRefills) start_a(step + Config::kStages), start_b(step + Config::kStages);
        }
        for_each_sum(
            [&](int i, int j) { add_product(i, j, own.a[i], own.b[j / 2][j % 2 * 2], own.b[j / 2][j % 2 * 2 + 1]); });
      }
    }
    commit_stage();
    wait_for_stages<0>();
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
  static constexpr bool kRefills = kSteps > Config::kStages* Config::kSplits || !kCopiesAreAsync;
  static constexpr int kParts = kStepChunks / Config::kSlices / 2;  ///< The instructions in a warp's share of a step.
  static constexpr int kRowTiles = Config::kWarpRows / 16;
  static constexpr int kColumnTiles = Config::kWarpColumns / 8;
  static constexpr int kBOffset = Config::kRows * kStepChunks;

  /// Releasing first would let a whole queue of kernels start, whose blocks then crowd some multiprocessors.
  static INLINE void begin() {
    wait_for_predecessor();
    release_successor();
  }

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

  struct Fragments {
    Pack<uint32_t, 4> a[kRowTiles];
    Pack<uint32_t, 4> b[kColumnTiles / 2];
  };

  static INLINE Fragments load_fragments(int step, int part) {
    const int chunk = 2 * slice() * kParts;
    const int a = swizzled<kStepChunks>(warp_row() + lane() % 16, chunk + lane() / 16) ^ 2 * part;
    const int b =
        swizzled<kStepChunks>(warp_column() + lane() / 16 * 8 + lane() % 8, chunk + lane() / 8 % 2) ^ 2 * part;
    Fragments loaded;
#pragma unroll
    for (int i = 0; i < kRowTiles; ++i) loaded.a[i] = load_matrices(stage(step) + a + i * 16 * kStepChunks);
#pragma unroll
    for (int j = 0; j < kColumnTiles / 2; ++j)
      loaded.b[j] = load_matrices(stage(step) + kBOffset + b + j * 16 * kStepChunks);
    return loaded;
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

  const Index image_;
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
template <class Config, class A, class Fetch, class FinishGroup>
INLINE void multiply_and_finish(Tile<Config>& tile, const A& a, const void* b, Fetch fetch, FinishGroup finish_group) {
  constexpr int kGroups = Tile<Config>::kGroups, kThreadRows = Tile<Config>::kThreadRows;
  decltype(fetch(0, 0)) fetched[kGroups][kThreadRows];
  constexpr bool kFetchesEarly = sizeof(fetched) / 4 + Config::kWarpRows * Config::kWarpColumns / kWarpSize <= 80;
  const auto fetch_group = [&](int group) {
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) fetched[group][i] = tile.fetch_pack(fetch, group, i);
  };
  tile.multiply(a, static_cast<const uint4*>(b), [&] {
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

template <class Config, class A, class Fetch, class Finish>
INLINE void run(Sweep sweep, Index rows, Index columns, const A& a, const void* b, Fetch fetch, Finish finish) {
  Tile<Config> tile(sweep, rows, columns);
  multiply_and_finish(tile, a, b, fetch, [&](int group, const auto& fetched) {
#pragma unroll
    for (int i = 0; i < Tile<Config>::kThreadRows; ++i) {
      if (tile.has_row(i) && tile.has_column(group))
        finish(tile.row(i), quotient(tile.column(group), Config::kPack), tile.sums(group, i), fetched[i]);
    }
  });
}

/// Leaves Sum[split][row][column] for add_splits().
template <class Config, class A>
INLINE void run_split(Sweep sweep, Index rows, Index columns, const A& a, const void* b, void* workspace) {
  auto* const part = static_cast<typename Config::Sum*>(workspace) + Index(blockIdx.y) * rows * columns;
  run<Config>(
      sweep, rows, columns, a, b, [](Index, Index) { return 0; },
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
template <class Config, class A, class Fetch, class Finish>
INLINE void run_with_moments(Sweep sweep, Index rows, Index columns, const A& a, const void* b, void* workspace,
                             Fetch fetch, Finish finish) {
  constexpr int kThreadRows = Tile<Config>::kThreadRows;
  Tile<Config> tile(sweep, rows, columns);
  multiply_and_finish(tile, a, b, fetch, [&](int group, const auto& fetched) {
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
    const Index first_unit = quotient(tile.image() * columns + tile.column(group), Config::kUnitColumns);
    moments.end([&](uint32_t unit, const UnitMoments& found) {
      if (moments.count > 0 && tile.has_column(group))
        static_cast<UnitMoments*>(workspace)[(first_unit + unit) * warp_tiles + tile.warp_tile()] = found;
    });
  });
}
#endif

}  // namespace mma_product
