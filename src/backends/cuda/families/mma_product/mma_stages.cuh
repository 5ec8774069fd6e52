// How a tile's operands lie in shared memory, and how they get there.
#pragma once

#include "indexing.cuh"
#include "warp_matrix.cuh"

namespace mma_product {

extern __shared__ uint4 stages[];

/// Eight consecutive rows then have any one chunk in different banks.
template <int kStepChunks>
INLINE int swizzled(int row, int chunk) {
  return row * kStepChunks + (chunk ^ (kStepChunks < 8 ? row / 2 % 4 : row % 8));
}

/// The column whose weights lie in this row of shared memory. Four lanes share a row of the result, and this order
/// leaves each with kPack consecutive columns of every 4 * kPack.
template <int kPack>
INLINE int column_in(int row) {
  return row / (4 * kPack) * (4 * kPack) + row % 8 / 2 * kPack + row / 8 % (kPack / 2) * 2 + row % 2;
}

/// 16 bytes of an operand. They are zeros unless they exist, and the address may then be any.
struct Chunk {
  const void* address;
  bool exists;
};

/// One thread's chunks of kRows rows of a stage, on their way. Before sm_80, they wait in registers.
template <int kRows, int kThreads, int kStepChunks>
struct Copies {
  static constexpr int kCount = kRows * kStepChunks / kThreads;
  static_assert(kCount * kThreads == kRows * kStepChunks && kThreads % kStepChunks == 0);

  /// `source(row, chunk)` gives a Chunk.
  template <class Source>
  INLINE void start(uint4* stage, Source source) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Chunk from = source(row(i), chunk());
#if __CUDA_ARCH__ >= 800
      copy_async(stage + swizzled<kStepChunks>(row(i), chunk()), from.address, from.exists);
#else
      held[i] = from.exists ? *static_cast<const uint4*>(from.address) : uint4{};
#endif
    }
  }

  INLINE void finish(uint4* stage) const {
#if !(__CUDA_ARCH__ >= 800)
#pragma unroll
    for (int i = 0; i < kCount; ++i) stage[swizzled<kStepChunks>(row(i), chunk())] = held[i];
#endif
  }

  static INLINE int row(int i) { return threadIdx.x / kStepChunks + i * (kThreads / kStepChunks); }
  static INLINE int chunk() { return threadIdx.x % kStepChunks; }
  uint4 held[kCount];
};

}  // namespace mma_product
