// A grouped GEMM on tensor cores. A block multiplies one tile of an expert's rows, which it gathers as it loads them,
// by some columns of that expert's weights. Config has:
//
//  - Element, and the sizes kColumns and kDepth, which are multiples of 8;
//  - kTileRows, kTileColumns, kWarps and kStages;
//  - kComputesB: the weights come from read_b(expert, column, pack), and not from memory.
#pragma once

#include "routing.cuh"
#include "warp_matrix.cuh"

/// Rows of 64 elements, with the 128-byte swizzle.
struct SwizzledRows {
  uint4* packs;

  INLINE uint4* at(int row, int pack) const { return packs + row * 8 + (pack ^ row % 8); }
};

/// On mma.sync. The warps lie four across.
template <class Config>
struct WarpSums {
  static constexpr int kRows = Config::kTileRows / (Config::kWarps / 4), kColumns = Config::kTileColumns / 4;
  static constexpr int kStagesInUse = 1;

  const int lane = threadIdx.x % kWarpSize;
  const int first_row = threadIdx.x / kWarpSize / 4 * kRows, first_column = threadIdx.x / kWarpSize % 4 * kColumns;
  Pack<float, 4> sums[kRows / 16][kColumns / 8] = {};

  static INLINE void publish_stage() {}
  INLINE void end() {}
  INLINE float at(int sixteen, int eight, int i) const { return sums[sixteen][eight][i]; }

  INLINE void add(SwizzledRows a, SwizzledRows b) {
#pragma unroll
    for (int pack = 0; pack < 8; pack += 2) {
      Pack<uint32_t, 4> rows[kRows / 16];
#pragma unroll
      for (int i = 0; i < kRows / 16; ++i)
        rows[i] = load_matrices(a.at(first_row + 16 * i + lane % 16, pack + lane / 16));
#pragma unroll
      for (int j = 0; j < kColumns / 8; j += 2) {
        const auto columns = load_matrices(b.at(first_column + 8 * j + lane / 16 * 8 + lane % 8, pack + lane / 8 % 2));
#pragma unroll
        for (int i = 0; i < kRows / 16; ++i) {
          multiply_add<typename Config::Element>(sums[i][j], rows[i], columns[0], columns[1]);
          multiply_add<typename Config::Element>(sums[i][j + 1], rows[i], columns[2], columns[3]);
        }
      }
    }
  }
};

/// `Sums` is WarpSums or WarpgroupSums. The epilogue takes packs of 8 columns.
template <class Config, class Sums, class ReadB, class Fetch, class Finish>
__device__ void grouped_product(const typename Config::Element* a, const typename Config::Element* b, Index tile_count,
                                void* workspace, ReadB read_b, Fetch fetch, Finish finish) {
  using T = typename Config::Element;
  constexpr int kRowsAtOnce = Config::kWarps * kWarpSize / 8;
  constexpr int kSteps = (Config::kDepth + 63) / 64;
  constexpr int kAhead = Config::kStages - Sums::kStagesInUse;
  constexpr int kColumnTiles = (Config::kColumns + Config::kTileColumns - 1) / Config::kTileColumns;
  extern __shared__ __align__(1024) uint4 stages[];
  const auto a_in = [&](int step) {
    return SwizzledRows{stages + step % Config::kStages * (Config::kTileRows + Config::kTileColumns) * 8};
  };
  const auto b_in = [&](int step) { return SwizzledRows{a_in(step).packs + Config::kTileRows * 8}; };

  // Blocks that run together take a few tiles of rows across many columns, so that the L2 cache serves both.
  constexpr int kBand = 8;
  const Index number = blockIdx.x / (kBand * kColumnTiles) * kBand + blockIdx.x % kBand;
  const int first_column = blockIdx.x / kBand % kColumnTiles * Config::kTileColumns;
  const Routing routing(workspace, tile_count);
  begin_kernel();
  const ExpertTile tile = number < tile_count ? routing.tiles[number] : ExpertTile{};
  if (tile.count == 0) return;

  const int own_row = threadIdx.x / 8, own_pack = threadIdx.x % 8;
  const T* rows[Config::kTileRows / kRowsAtOnce];
#pragma unroll
  for (int i = 0; i < Config::kTileRows / kRowsAtOnce; ++i)
    rows[i] = a + Index(routing.order[tile.first + min(own_row + i * kRowsAtOnce, tile.count - 1)]) * Config::kDepth;
  const auto start_loading = [&](int step) {
    if (step < kSteps) {
      const bool exists = Config::kDepth % 64 == 0 || step * 64 + own_pack * 8 < Config::kDepth;
      const int k = exists ? step * 64 + own_pack * 8 : 0;
#pragma unroll
      for (int i = 0; i < Config::kTileRows / kRowsAtOnce; ++i)
        copy_async(a_in(step).at(own_row + i * kRowsAtOnce, own_pack), rows[i] + k, exists);
#pragma unroll
      for (int row = own_row; row < Config::kTileColumns + own_row; row += kRowsAtOnce) {
        // This order leaves each thread eight neighbouring columns of every 32.
        const int column =
            min(first_column + row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2, Config::kColumns - 1);
        uint4* const to = b_in(step).at(row, own_pack);
        if constexpr (Config::kComputesB) {
          *to = exists ? bit_cast<uint4>(narrow<T>(read_b(tile.expert, column, k / 8))) : uint4{};
        } else {
          copy_async(to, b + (Index(tile.expert) * Config::kColumns + column) * Config::kDepth + k, exists);
        }
      }
    }
    commit_copies();
  };

  Sums sums;
#pragma unroll 1
  for (int step = 0; step < kAhead; ++step) start_loading(step);
#pragma unroll 1
  for (int step = 0; step < kSteps; ++step) {
    wait_for_copies<kAhead - 1>();
    Sums::publish_stage();
    __syncthreads();
    start_loading(step + kAhead);
    sums.add(a_in(step), b_in(step));
  }
  sums.end();

#pragma unroll
  for (int eight = 0; eight < Sums::kRows / 8; ++eight) {
    const int place = sums.first_row + eight * 8 + threadIdx.x % kWarpSize / 4;
    if (place >= tile.count) continue;
    const Index row = routing.order[tile.first + place];
#pragma unroll
    for (int group = 0; group < Sums::kColumns / 32; ++group) {
      const Index pack = (first_column + sums.first_column) / 8 + group * 4 + threadIdx.x % 4;
      LANES(float, 8, results) = sums.at(eight / 2, group * 4 + lane / 2, eight % 2 * 2 + lane % 2);
      if (pack < Config::kColumns / 8) finish(row, pack, results, fetch(row, pack));
    }
  }
}
