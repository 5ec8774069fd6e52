// A GEMM or implicit-GEMM convolution of bytes on mma.sync. A `Config` has:
//
//  - Element: A's type, and Sum. B is int8, or Float8 if A is;
//  - kRows and kColumns: of a block's tile, and kWarpRows and kWarpColumns: of a warp's, in multiples of 16 and 32;
//  - kChunks: the depth, in chunks of 16 bytes, and kStepChunks: 4 or 8 of them, which make a step;
//  - kStages: the steps of the depth that shared memory holds.
#pragma once

#include "indexing.cuh"
#include "warp_matrix.cuh"

namespace byte_product {

/// Four lanes share a row of a group, and each ends with eight consecutive columns.
constexpr int kGroupColumns = 32;

extern __shared__ uint4 stages[];

/// Eight consecutive rows then have any one chunk in different banks.
template <int kStepChunks>
INLINE int swizzled(int row, int chunk) {
  return row * kStepChunks + (chunk ^ row / (8 / kStepChunks) % kStepChunks);
}

/// The column whose weights lie in this row of shared memory.
INLINE int column_in(int row) {
  return row / kGroupColumns * kGroupColumns + row % 8 / 2 * 8 + row / 8 % 4 * 2 + row % 2;
}

/// One thread's chunks of a stage, on their way to shared memory. Before sm_80, they wait in registers.
template <int kCount, int kThreads, int kStepChunks>
struct Copies {
  /// `source(row, chunk)` gives an address, or null for zeros.
  template <class Source>
  INLINE void start(uint4* stage, const void* any_address, Source source) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const void* const from = source(row(i), chunk());
#if __CUDA_ARCH__ >= 800
      copy_async(stage + swizzled<kStepChunks>(row(i), chunk()), from != nullptr ? from : any_address, from != nullptr);
#else
      held[i] = from != nullptr ? *static_cast<const uint4*>(from) : uint4{};
#endif
    }
  }

  INLINE void finish(uint4* stage) const {
#if !(__CUDA_ARCH__ >= 800)
#pragma unroll
    for (int i = 0; i < kCount; ++i) stage[swizzled<kStepChunks>(row(i), chunk())] = held[i];
#endif
  }

  static INLINE int row(int i) { return (threadIdx.x + i * kThreads) / kStepChunks; }
  static INLINE int chunk() { return threadIdx.x % kStepChunks; }
  uint4 held[kCount];
};

template <class Config>
class Tile {
 public:
  INLINE Tile(Index rows, Index columns)
      : rows_(rows),
        columns_(columns),
        first_row_(quotient(Index(blockIdx.x), column_tiles()) * Config::kRows),
        first_column_(modulo(Index(blockIdx.x), column_tiles()) * Config::kColumns) {}

  /// `locate(row, chunk)` gives an address in A, or null on the padding.
  template <class Locate>
  INLINE void multiply(Locate locate, const uint8_t* b) {
    Copies<Config::kRows * kStepChunks / kThreads, kThreads, kStepChunks> copies;
    Copies<Config::kColumns * kStepChunks / kThreads, kThreads, kStepChunks> weights;
    const auto start = [&](int step) {
      if (step >= kSteps) return;
      // A row or column beyond the end repeats the last, and is not stored.
      copies.start(stage(step), b, [&](int row, int chunk) -> const void* {
        const Index k = step * kStepChunks + chunk;
        return k < Config::kChunks ? locate(lesser(first_row_ + row, rows_ - 1), k) : nullptr;
      });
      weights.start(stage(step) + kBOffset, b, [&](int row, int chunk) -> const void* {
        const Index k = lesser(step * kStepChunks + chunk, Config::kChunks - 1);
        return b + (lesser(first_column_ + column_in(row), columns_ - 1) * Config::kChunks + k) * 16;
      });
    };
    const auto finish = [&](int step) {
#if __CUDA_ARCH__ >= 800
      commit_copies();
#endif
      if (step >= kSteps) return;
      copies.finish(stage(step));
      weights.finish(stage(step) + kBOffset);
    };

#pragma unroll
    for (int step = 0; step < Config::kStages - 1; ++step) start(step), finish(step);
#pragma unroll 1
    for (int step = 0; step < kSteps; ++step) {
#if __CUDA_ARCH__ >= 800
      wait_for_copies<Config::kStages - 2>();
#endif
      __syncthreads();
      start(step + Config::kStages - 1);
      multiply_stage(stage(step));
      finish(step + Config::kStages - 1);
    }
  }

  template <class Fetch, class Finish>
  INLINE void write(Fetch fetch, Finish finish) const {
#pragma unroll
    for (int group = 0; group < Config::kWarpColumns / kGroupColumns; ++group) {
      const Index column = first_column_ + warp_column() + group * kGroupColumns + lane() % 4 * 8;
      if (column >= columns_) return;
      const auto row_at = [&](int i) { return first_row_ + warp_row() + i * 8 + lane() / 4; };
      decltype(fetch(0, 0)) fetched[2 * kRowTiles];
#pragma unroll
      for (int i = 0; i < 2 * kRowTiles; ++i) fetched[i] = fetch(lesser(row_at(i), rows_ - 1), quotient(column, 8));
#pragma unroll
      for (int i = 0; i < 2 * kRowTiles; ++i) {
        LANES(typename Config::Sum, 8, sums) = sums_[i / 2][group * 4 + lane / 2][i % 2 * 2 + lane % 2];
        if (row_at(i) < rows_) finish(row_at(i), quotient(column, 8), sums, fetched[i]);
      }
    }
  }

 private:
  static constexpr int kStepChunks = Config::kStepChunks;
  static constexpr int kWarpsAcross = Config::kColumns / Config::kWarpColumns;
  static constexpr int kThreads = Config::kRows / Config::kWarpRows * kWarpsAcross * kWarpSize;
  static constexpr int kSteps = (Config::kChunks + kStepChunks - 1) / kStepChunks;
  static constexpr int kRowTiles = Config::kWarpRows / 16;
  static constexpr int kColumnTiles = Config::kWarpColumns / 8;
  static constexpr int kBOffset = Config::kRows * kStepChunks;

  static INLINE int lane() { return threadIdx.x % kWarpSize; }
  static INLINE int warp_row() { return threadIdx.x / kWarpSize / kWarpsAcross * Config::kWarpRows; }
  static INLINE int warp_column() { return threadIdx.x / kWarpSize % kWarpsAcross * Config::kWarpColumns; }
  static INLINE uint4* stage(int step) {
    return stages + modulo(step, Config::kStages) * (Config::kRows + Config::kColumns) * kStepChunks;
  }
  INLINE Index column_tiles() const { return quotient(columns_ + Config::kColumns - 1, Config::kColumns); }

  INLINE void multiply_stage(const uint4* tiles) {
#pragma unroll
    for (int chunk = 0; chunk < kStepChunks; chunk += 2) {
      Pack<uint32_t, 4> a[kRowTiles];
#pragma unroll
      for (int i = 0; i < kRowTiles; ++i) {
        a[i] = load_matrices(tiles + swizzled<kStepChunks>(warp_row() + i * 16 + lane() % 16, chunk + lane() / 16));
      }
#pragma unroll
      for (int j = 0; j < kColumnTiles; j += 2) {
        const int row = warp_column() + (j + lane() / 16) * 8 + lane() % 8;
        const Pack<uint32_t, 4> b =
            load_matrices(tiles + kBOffset + swizzled<kStepChunks>(row, chunk + lane() / 8 % 2));
#pragma unroll
        for (int i = 0; i < kRowTiles; ++i) {
          multiply_add<typename Config::Element>(sums_[i][j], a[i], b[0], b[1]);
          multiply_add<typename Config::Element>(sums_[i][j + 1], a[i], b[2], b[3]);
        }
      }
    }
  }

  const Index rows_;
  const Index columns_;
  const Index first_row_;
  const Index first_column_;
  Pack<typename Config::Sum, 4> sums_[kRowTiles][kColumnTiles] = {};
};

template <class Config, class Locate, class Fetch, class Finish>
INLINE void run(Index rows, Index columns, Locate locate, const void* b, Fetch fetch, Finish finish) {
  Tile<Config> tile(rows, columns);
  begin_kernel();
  tile.multiply(locate, static_cast<const uint8_t*>(b));
  tile.write(fetch, finish);
}

}  // namespace byte_product
