// The tiles of attention's operands in shared memory, and the barriers that pass them from the copy engine to wgmma.
#pragma once

#include "hopper_tiling.cuh"

namespace camshaft::cuda::hopper {

/// A head is held in chunks, each as wide as the widest swizzle. The copy engine fills the last with zeros.
constexpr int kChunkColumns = 64;
constexpr int kChunkRowBytes = 128;

/// Stages of kRows rows of one operand, whose map has the axes [size, sequence, head, batch, 1].
template <int kRows, int kSize, int kStages>
struct HeadStages {
  static constexpr int kChunks = (kSize + kChunkColumns - 1) / kChunkColumns;
  unsigned char bytes[kStages][kChunks][kRows][kChunkRowBytes];

  /// The rows' place in the `use`-th tile that passes through.
  INLINE uint32_t address(uint32_t use, int chunk, int row) const {
    return shared_address(bytes[use % kStages][chunk][row]);
  }

  INLINE uint64_t descriptor(uint32_t use, int row = 0) const {
    return matrix_descriptor<kChunkRowBytes>(address(use, 0, row));
  }

  /// For a tile whose rows run along k, so that one instruction reads across the chunks.
  INLINE uint64_t transposed_descriptor(uint32_t use) const {
    return descriptor(use) | uint64_t(kRows * kChunkRowBytes / 16) << 16;
  }

  /// The distance from a tile's first element to one in the same swizzle phase.
  static constexpr uint32_t offset_bytes(int row, int column) {
    return (column / kChunkColumns * kRows + row) * kChunkRowBytes + column % kChunkColumns * 2;
  }
};

template <int kStages>
struct StageBarriers {
  Barrier full[kStages];
  Barrier empty[kStages];

  INLINE void initialize(uint32_t stage, uint32_t reading_warps) {
    if (stage < kStages) full[stage].initialize(1), empty[stage].initialize(reading_warps);
  }

  template <class Stages>
  INLINE void load(const Stages& stages, uint32_t use, const TensorMap& map, int row, int head, int batch) {
    empty[use % kStages].wait(use / kStages % 2 ^ 1);
    full[use % kStages].arrive_expecting(sizeof stages.bytes[0]);
#pragma unroll
    for (int chunk = 0; chunk < Stages::kChunks; ++chunk) {
      copy_box<false>(stages.address(use, chunk, 0), full[use % kStages], map, chunk * kChunkColumns, row, head, batch,
                      0);
    }
  }

  INLINE void acquire(uint32_t use) { full[use % kStages].wait(use / kStages % 2); }

  INLINE void release(uint32_t use) {
    if (lane_index() == 0) empty[use % kStages].arrive();
  }
};

}  // namespace camshaft::cuda::hopper
