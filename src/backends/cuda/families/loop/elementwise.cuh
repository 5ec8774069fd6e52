#pragma once

#include "indexing.cuh"

/// Fills `out`, seen as [bands, kRows, columns] packs, with compute(band, row, column). A thread takes one column of
/// a band, so its loads are all in flight at once and whatever the rows share is loaded once. A pack begins
/// locate(band, row, column) elements into `out`.
template <int kRows, class T, class Compute, class Locate>
__device__ void for_each_pack(Sweep sweep, T* out, Index bands, Index columns, Compute compute, Locate locate) {
  const Index thread = Index(sweep.block()) * blockDim.x + threadIdx.x;
  const Index band = quotient(thread, columns);
  const Index column = thread - band * columns;
  begin_kernel();
  if (band >= bands) return;

  decltype(compute(0, 0, 0)) packs[kRows];
#pragma unroll
  for (int row = 0; row < kRows; ++row) packs[row] = compute(band, row, column);
#pragma unroll
  for (int row = 0; row < kRows; ++row) store(out + locate(band, row, column), packs[row]);
}
