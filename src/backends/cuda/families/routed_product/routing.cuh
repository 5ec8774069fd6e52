// Which rows each expert of a mixture gets, and the kernels that need no tensor cores.
#pragma once

#include "tiled_product.cuh"

/// Some rows of one expert: order[first] and the `count` from there. The tiles that are left over have none.
struct alignas(16) ExpertTile {
  int expert, first, count;
};

/// In the workspace.
struct Routing {
  INLINE Routing(void* workspace, Index tile_count)
      : tiles(static_cast<ExpertTile*>(workspace)), order(reinterpret_cast<int*>(tiles + tile_count)) {}

  ExpertTile* tiles;
  int* order;
};

template <int kExperts, class ReadExpert>
INLINE int expert_of(Index row, ReadExpert read_expert) {
  return int(lesser(greater(read_expert(row)[0], int64_t(0)), int64_t(kExperts - 1)));
}

/// A counting sort in one block. The order within an expert varies from run to run, but no result depends on it.
template <int kExperts, int kTileRows, class ReadExpert>
__device__ void sort_rows(Index rows, Index tile_count, void* workspace, ReadExpert read_expert) {
  __shared__ int counts[kExperts], placed[kExperts], starts[kExperts];
  const Routing routing(workspace, tile_count);
  for (int expert = threadIdx.x; expert < kExperts; expert += blockDim.x) counts[expert] = placed[expert] = 0;
  begin_kernel();
  for (Index tile = threadIdx.x; tile < tile_count; tile += blockDim.x) routing.tiles[tile] = {};
  __syncthreads();
  for (Index row = threadIdx.x; row < rows; row += blockDim.x)
    atomicAdd(&counts[expert_of<kExperts>(row, read_expert)], 1);
  __syncthreads();
  for (int expert = threadIdx.x; expert < kExperts; expert += blockDim.x) {
    int first = 0, tile = 0;
    for (int earlier = 0; earlier < expert; ++earlier) {
      first += counts[earlier];
      tile += (counts[earlier] + kTileRows - 1) / kTileRows;
    }
    starts[expert] = first;
    for (int done = 0; done < counts[expert]; done += kTileRows)
      routing.tiles[tile++] = {expert, first + done, min(counts[expert] - done, kTileRows)};
  }
  __syncthreads();
  for (Index row = threadIdx.x; row < rows; row += blockDim.x) {
    const int expert = expert_of<kExperts>(row, read_expert);
    routing.order[starts[expert] + atomicAdd(&placed[expert], 1)] = int(row);
  }
}

/// For so few rows that they seldom share an expert. A warp sums one column of row blockIdx.y.
template <int kExperts, int kPacks, class ReadA, class ReadB, class ReadExpert, class Fetch, class Finish>
__device__ void multiply_rows(Index columns, ReadA read_a, ReadB read_b, ReadExpert read_expert, Fetch fetch,
                              Finish finish) {
  const Index row = blockIdx.y;
  const Index column = Index(blockIdx.x) * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
  begin_kernel();
  if (column >= columns) return;
  const int expert = expert_of<kExperts>(row, read_expert);
  float sum = 0;
#pragma unroll 8
  for (int pack = threadIdx.x % kWarpSize; pack < kPacks; pack += kWarpSize) {
    const auto a = read_a(row, pack);
    const auto b = read_b(expert, column, pack);
#pragma unroll
    for (int lane = 0; lane < sizeof(a) / sizeof(float); ++lane) sum += a[lane] * b[lane];
  }
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  if (threadIdx.x % kWarpSize == 0) finish(row, column, splat<1>(sum), fetch(row, column));
}

/// The general path: tiled_product, with a batch entry for each tile.
template <class ReadA, class ReadB, class Fetch, class Finish>
__device__ void multiply_tiles(Index columns, Index depth, Routing routing, ReadA read_a, ReadB read_b, Fetch fetch,
                               Finish finish) {
  wait_for_predecessor();
  const ExpertTile tile =
      routing.tiles[quotient(Index(blockIdx.x), quotient(columns + kProductTile - 1, kProductTile))];
  if (tile.count == 0) return;
  const int* const rows = routing.order + tile.first;
  tiled_product<float>(
      tile.count, columns, depth, [&](Index, Index row, Index k) { return read_a(rows[row], k); },
      [&](Index, Index column, Index k) { return read_b(tile.expert, column, k); },
      [&](Index, Index row, Index column) { return fetch(rows[row], column); },
      [&](Index, Index row, Index column, const auto&... rest) { finish(rows[row], column, rest...); });
}
