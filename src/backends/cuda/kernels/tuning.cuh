// Makes inputs for timing tactics, and compares their results.
#pragma once

#include "prelude.cuh"

template <class Body>
INLINE void for_each_element(int64_t count, Body body) {
  wait_for_predecessor();
  for (int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += int64_t(gridDim.x) * blockDim.x)
    body(i);
}

INLINE uint64_t now_in_nanoseconds() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

INLINE void pause(uint64_t nanoseconds) {
  wait_for_predecessor();
  for (const uint64_t start = now_in_nanoseconds(); now_in_nanoseconds() - start < nanoseconds;) {
  }
}

/// Fills `data` from [-1, 1), or with any bytes. Zeros would hide faults, and flatter the tensor cores.
template <class T>
__device__ void fill_randomly(T* data, int64_t count, uint32_t seed) {
  for_each_element(count, [&](int64_t i) {
    uint32_t bits = (uint32_t(i) + seed * 0x632be5abu) * 0x9e3779b1u;
    bits = (bits ^ bits >> 15) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    if constexpr (kSame<T, Float8>) {
      data[i] = {uint8_t(bits >> 24 & 0xbf)};  // Below 2, and so not NaN.
    } else if constexpr (sizeof(T) == 1) {
      data[i] = T(bits >> 24);
    } else {
      data[i] = narrow<T>(int32_t(bits) * 0x1p-31f);
    }
  });
}

/// Adds the squared error to totals[0], and the squared reference to totals[1]. Where the reference is not finite,
/// or nearly so, any result will do.
template <class T>
__device__ void add_squared_errors(const T* result, const T* reference, int64_t count, double* totals) {
  double sums[2] = {};
  for_each_element(count, [&](int64_t i) {
    const double wanted = widen(reference[i]);
    if (!(fabs(wanted) < (kSame<T, Half> ? 6e4 : 1e37))) return;
    const double error = widen(result[i]) - wanted;
    sums[0] += error * error;
    sums[1] += wanted * wanted;
  });
  for (int i = 0; i < 2; ++i) {
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2)
      sums[i] += __shfl_xor_sync(kAllLanes, sums[i], distance);
    if (threadIdx.x % kWarpSize == 0) atomicAdd(totals + i, sums[i]);
  }
}
