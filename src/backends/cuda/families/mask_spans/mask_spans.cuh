#pragma once

#include "reducers.cuh"

/// A warp takes a row, whose packs read(row, pack) gives, and goes through it twice.
template <int kWidth, class Read>
__device__ void mask_spans(int32_t* out, Index rows, Index packs, float depth, Read read) {
  const Index row = Index(blockIdx.x) * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
  begin_kernel();
  if (row >= rows) return;
  const auto for_each_key = [&](auto body) {
#pragma unroll 4
    for (Index pack = threadIdx.x % kWarpSize; pack < packs; pack += kWarpSize) {
      const auto biases = read(row, pack);
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) body(int(pack * kWidth + lane), biases[lane]);
    }
  };

  float top = Max<float>::empty();
  for_each_key([&](int, float bias) { top = map_max(top, bias); });
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
    top = map_max(top, __shfl_xor_sync(kAllLanes, top, distance));

  int first = packs * kWidth, end = 0, zeros = 0;
  for_each_key([&](int key, float bias) {
    if (bias < top - depth) return;
    first = min(first, key), end = key + 1, zeros += bias == 0;
  });
  first = __reduce_min_sync(kAllLanes, first);
  end = __reduce_max_sync(kAllLanes, end);
  zeros = __reduce_add_sync(kAllLanes, zeros);
  if (threadIdx.x % kWarpSize == 0)
    out[3 * row] = first, out[3 * row + 1] = end, out[3 * row + 2] = zeros == end - first;
}
