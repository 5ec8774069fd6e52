#pragma once

#include "reducers.cuh"

template <class Reducer, class T, int kWidth>
struct WindowStates {
  Pack<T, kWidth> states = splat<kWidth>(Reducer::empty());

  INLINE void merge(const Pack<T, kWidth>& values) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) states[lane] = Reducer::merge(states[lane], values[lane]);
  }
  INLINE Pack<T, kWidth> result() const { return states; }
};

/// Two bytes at a time, each as the high half of 16 bits.
template <>
struct WindowStates<Max<uint8_t>, uint8_t, 16> {
  Pack<uint32_t, 4> even = {}, odd = {};

  INLINE void merge(const Pack<uint8_t, 16>& values) {
    const auto words = bit_cast<Pack<uint32_t, 4>>(values);
#pragma unroll
    for (int i = 0; i < 4; ++i) even[i] = __vmaxu2(even[i], words[i] << 8), odd[i] = __vmaxu2(odd[i], words[i]);
  }
  INLINE Pack<uint8_t, 16> result() const {
    LANES(uint32_t, 4, words) = __byte_perm(even[lane], odd[lane], 0x7351);
    return bit_cast<Pack<uint8_t, 16>>(words);
  }
};

/// Merges read(pack, tap) over a window's taps, for one pack of the result a thread.
template <class Reducer, int kTaps, int kWidth, class Read, class Fetch, class Finish>
__device__ void slide_window(Sweep sweep, Index packs, Read read, Fetch fetch, Finish finish) {
  const Index pack = Index(sweep.block()) * blockDim.x + threadIdx.x;
  begin_kernel();
  if (pack >= packs) return;

  const auto fetched = fetch(pack);
  WindowStates<Reducer, typename Reducer::State, kWidth> states;
#pragma unroll(kTaps <= 16 ? kTaps : 4)
  for (int tap = 0; tap < kTaps; ++tap) states.merge(read(pack, tap));
  finish(pack, states.result(), fetched);
}

template <class T, int kWidth>
INLINE Pack<T, kWidth> multiply(const Pack<T, kWidth>& a, const Pack<T, kWidth>& b) {
  LANES(T, kWidth, products) = a[lane] * b[lane];
  return products;
}
