#pragma once

#include "indexing.cuh"
#include "scalar_functions.cuh"

constexpr int kProductTile = 64;
constexpr int kProductThreads = 256;

/// The general path of every matrix product and convolution: any type and any indexing, on no tensor cores.
/// Sums read_a(batch, row, k) * read_b(batch, column, k) over k.
template <class Sum, class ReadA, class ReadB, class Fetch, class Finish>
__device__ void tiled_product(Index rows, Index columns, Index depth, ReadA read_a, ReadB read_b, Fetch fetch,
                              Finish finish) {
  constexpr int kDepth = 16;
  constexpr int kEach = kProductTile / kDepth;
  __shared__ Sum a_tile[kDepth][kProductTile + 1];
  __shared__ Sum b_tile[kDepth][kProductTile + 1];

  const Index column_tiles = quotient(columns + kProductTile - 1, kProductTile);
  const Index row_tiles = quotient(rows + kProductTile - 1, kProductTile);
  const Index block = blockIdx.x;
  const Index first_column = modulo(block, column_tiles) * kProductTile;
  const Index first_row = modulo(quotient(block, column_tiles), row_tiles) * kProductTile;
  const Index batch = quotient(block, column_tiles * row_tiles);
  const int across = threadIdx.x % kDepth;
  const int down = threadIdx.x / kDepth;
  begin_kernel();

  Sum sums[kEach][kEach] = {};
  for (Index first_k = 0; first_k < depth; first_k += kDepth) {
    const Index k = first_k + across;
#pragma unroll
    for (int i = down; i < kProductTile; i += kDepth) {
      a_tile[across][i] = k < depth && first_row + i < rows ? Sum(read_a(batch, first_row + i, k)[0]) : Sum(0);
      b_tile[across][i] = k < depth && first_column + i < columns ? Sum(read_b(batch, first_column + i, k)[0]) : Sum(0);
    }
    __syncthreads();
#pragma unroll 4
    for (int step = 0; step < kDepth; ++step) {
#pragma unroll
      for (int i = 0; i < kEach * kEach; ++i) {
        Sum& sum = sums[i / kEach][i % kEach];
        sum = map_add(sum, map_mul(a_tile[step][down + i / kEach * kDepth], b_tile[step][across + i % kEach * kDepth]));
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kEach * kEach; ++i) {
    const Index row = first_row + down + i / kEach * kDepth;
    const Index column = first_column + across + i % kEach * kDepth;
    if (row < rows && column < columns)
      finish(batch, row, column, splat<1>(sums[i / kEach][i % kEach]), fetch(batch, row, column));
  }
}
