#pragma once

#include "indexing.cuh"

constexpr int kTransposeThreads = 256;
constexpr int kTransposeColumns = 64;

/// Fills `out`, seen as [batch, rows, columns], with compute(entry, row, column), whose loads are contiguous along the
/// rows. A block passes a tile through shared memory, so that its loads and its stores are both coalesced. An element
/// lies locate(entry, row, column) elements into `out`.
template <class T, class Compute, class Locate>
__device__ void transpose_tiles(Sweep sweep, T* out, Index rows, Index columns, Compute compute, Locate locate) {
  constexpr int kWarps = kTransposeThreads / kWarpSize;
  constexpr int kEach = kTransposeColumns / kWarps;
  using Element = decltype(compute(0, 0, 0));
  // The extra element keeps a row's columns in different banks.
  __shared__ Element tile[kTransposeColumns][kWarpSize + 1];

  const Index row_tiles = quotient(rows + kWarpSize - 1, kWarpSize);
  const Index column_tiles = quotient(columns + kTransposeColumns - 1, kTransposeColumns);
  const Index block = sweep.block();
  const Index top = modulo(block, row_tiles) * kWarpSize;
  const Index left = modulo(quotient(block, row_tiles), column_tiles) * kTransposeColumns;
  const Index entry = quotient(block, row_tiles * column_tiles);
  const int warp = threadIdx.x / kWarpSize;
  const int member = threadIdx.x % kWarpSize;
  begin_kernel();

  // Threads beyond the edge repeat the last element, so that no branch comes between the loads.
  Element values[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i)
    values[i] = compute(entry, lesser(top + member, rows - 1), lesser(left + warp + i * kWarps, columns - 1));
#pragma unroll
  for (int i = 0; i < kEach; ++i) tile[warp + i * kWarps][member] = values[i];
  __syncthreads();

#pragma unroll
  for (int row = warp; row < kWarpSize; row += kWarps) {
#pragma unroll
    for (int column = member; column < kTransposeColumns; column += kWarpSize) {
      if (top + row < rows && left + column < columns)
        store(out + locate(entry, top + row, left + column), tile[column][row]);
    }
  }
}
