#pragma once

#include "reducers.cuh"

/// Merges read(pack, tap) over a window's taps, for one pack of the result a thread.
template <class Reducer, int kTaps, int kWidth, class Read, class Fetch, class Finish>
__device__ void slide_window(Index packs, Read read, Fetch fetch, Finish finish) {
  const Index pack = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  begin_kernel();
  if (pack >= packs) return;

  const auto fetched = fetch(pack);
  LANES(typename Reducer::State, kWidth, states) = Reducer::empty();
#pragma unroll(kTaps <= 16 ? kTaps : 4)
  for (int tap = 0; tap < kTaps; ++tap) {
    const auto values = read(pack, tap);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) states[lane] = Reducer::merge(states[lane], values[lane]);
  }
  finish(pack, states, fetched);
}

template <class T, int kWidth>
INLINE Pack<T, kWidth> multiply(const Pack<T, kWidth>& a, const Pack<T, kWidth>& b) {
  LANES(T, kWidth, products) = a[lane] * b[lane];
  return products;
}
