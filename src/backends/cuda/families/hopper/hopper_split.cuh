// Adds up the sums of the blocks that share a tile's k, through distributed shared memory and in a fixed order.
//
// Warp w of block w % kSplit owns that warp's rows: it receives the sums of warp w of every other block, and runs the
// epilogue. A block ends only after all that was sent to it has come, so no closing barrier is needed.
#pragma once

#include "hopper_tiling.cuh"

namespace camshaft::cuda::hopper {

template <class T>
struct SplitSums {
  static constexpr int kQuads = T::kBlockSums / 4;
  using Quad = Pack<typename T::Sum, 4>;
  using Message = Quad[T::kRowBlocks][kQuads][kWarpSize];
  using Inbox = Message[T::kSplit - 1];
  using Inboxes = Inbox[(T::kTeamWarps + T::kSplit - 1) / T::kSplit];
  static_assert(sizeof(Inboxes) <= T::kScratchBytes);

  static INLINE Inbox& inbox(uint32_t warp) { return scratch<Inboxes>()[warp / T::kSplit]; }

  static INLINE void send_to_owner(const Sums<T>& sums, uint32_t warp) {
    const uint32_t owner = warp % T::kSplit;
    const uint32_t slot = cluster_rank<T>() - (cluster_rank<T>() > owner);
    const uint32_t to = address_in_block(shared_address(&inbox(warp)[slot][0][0][lane_index()]), owner);
    const uint32_t barrier = address_in_block(barriers().received[warp].address(), owner);
#pragma unroll
    for (int index = 0; index < T::kRowBlocks * kQuads; ++index) {
      const auto bits = [&](int lane) { return bit_cast<float>(sums[index / kQuads][index % kQuads * 4 + lane]); };
      send(to + index * sizeof(Quad[kWarpSize]), barrier, bits(0), bits(1), bits(2), bits(3));
    }
  }

  static INLINE void add_received(Sums<T>& sums, uint32_t warp) {
    if (lane_index() == 0) barriers().received[warp].arrive_expecting(sizeof(Inbox));
    barriers().received[warp].wait(0);
#pragma unroll
    for (int slot = 0; slot < T::kSplit - 1; ++slot) {
#pragma unroll
      for (int index = 0; index < T::kRowBlocks * kQuads; ++index) {
        const Quad received = load<4>(inbox(warp)[slot][index / kQuads][index % kQuads][lane_index()].lanes);
        auto* quad = &sums[index / kQuads][index % kQuads * 4];
        quad[0] += received[0], quad[1] += received[1], quad[2] += received[2], quad[3] += received[3];
      }
    }
  }
};

}  // namespace camshaft::cuda::hopper
