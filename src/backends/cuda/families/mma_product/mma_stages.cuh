// How a tile's operands lie in shared memory, and how they get there.
#pragma once

#include "indexing.cuh"
#include "warp_matrix.cuh"

namespace mma_product {

extern __shared__ uint4 stages[];

#if __CUDA_ARCH__ >= 800
constexpr bool kCopiesAreAsync = true;
#else
constexpr bool kCopiesAreAsync = false;
#endif

INLINE void commit_stage() {
  if constexpr (kCopiesAreAsync) commit_copies();
}

template <int kPending>
INLINE void wait_for_stages() {
  if constexpr (kCopiesAreAsync) wait_for_copies<kPending>();
}

/// Eight consecutive rows then have any one chunk in different banks.
template <int kStepChunks>
INLINE int swizzled(int row, int chunk) {
  return row * kStepChunks + (chunk ^ (kStepChunks < 8 ? row / 2 % 4 : row % 8));
}

/// The column whose weights lie in this row of shared memory. Four lanes share a row of the result, and this order
/// leaves each with kPack consecutive columns of every 4 * kPack. It only permutes the bits of `row`.
template <int kPack>
INLINE int column_in(int row) {
  return row / (4 * kPack) * (4 * kPack) + row % 8 / 2 * kPack + row / 8 % (kPack / 2) * 2 + row % 2;
}

/// 16 bytes of an operand. They are zeros unless they exist, and the address may then be any.
struct Chunk {
  const void* address;
  bool exists;
};

/// A's chunks, which `locate(row, chunk)` gives. They may pass through a function of their image and channel:
/// `fetch_terms(image, chunk)` loads what `transform(values, terms)` needs.
template <class Locate, class FetchTerms = int, class Transform = int>
struct OperandA {
  static constexpr bool kIsTransformed = !kSame<Transform, int>;
  Locate locate;
  FetchTerms fetch_terms;
  Transform transform;
};

template <class... Lambdas>
INLINE OperandA<Lambdas...> operand_a(Lambdas... lambdas) {
  return {lambdas...};
}

/// One thread's chunks of kRows rows of a stage, on their way. Before sm_80, they wait in registers.
template <int kRows, int kThreads, int kStepChunks, bool kIsCached = false>
struct Copies {
  static constexpr int kRowStep = kThreads / kStepChunks;
  static constexpr int kCount = kRows / kRowStep;
  static_assert(kCount * kRowStep == kRows && kRowStep % 8 == 0);

  static INLINE int first_row() { return threadIdx.x / kStepChunks; }
  static INLINE int chunk() { return threadIdx.x % kStepChunks; }

  /// `source(rows)` gives the Chunk that lies so many rows after the first. They are a constant, which saves registers.
  template <class Source>
  INLINE void start(uint4* stage, Source source) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const Chunk from = source(i * kRowStep);
      if constexpr (kCopiesAreAsync) {
        (kIsCached ? copy_async_cached : copy_async)(place(stage, i), from.address, from.exists);
      } else {
        held[i] = from.exists ? *static_cast<const uint4*>(from.address) : uint4{};
      }
    }
  }

  INLINE void finish(uint4* stage) const {
#pragma unroll
    for (int i = 0; i < kCount && !kCopiesAreAsync; ++i) *place(stage, i) = held[i];
  }

  /// Replaces the chunks, once they have come.
  template <class Function>
  static INLINE void map(uint4* stage, Function function) {
    LANES(uint4, kCount, chunks) = *place(stage, lane);
#pragma unroll
    for (int i = 0; i < kCount; ++i) *place(stage, i) = function(chunks[i]);
  }

  static INLINE uint4* place(uint4* stage, int i) {
    return stage + swizzled<kStepChunks>(first_row(), chunk()) + i * kThreads;
  }
  uint4 held[kCount];
};

}  // namespace mma_product
