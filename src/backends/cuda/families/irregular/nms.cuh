// Greedy non-maximum suppression. A block takes one group's boxes, a thread each, and keeps a list of the winners, so
// the work follows the number of eligible boxes times the number kept, and the memory is linear.
#pragma once

#include "indexing.cuh"

struct alignas(16) Box {
  float top;
  float left;
  float bottom;
  float right;

  /// Never fused into a sum, which would round otherwise than the host does, and flip close decisions.
  INLINE float area() const { return __fmul_rn(bottom - top, right - left); }
};

INLINE bool suppresses(const Box& winner, const Box& box, float threshold) {
  const Box common{greater(winner.top, box.top), greater(winner.left, box.left), lesser(box.bottom, winner.bottom),
                   lesser(box.right, winner.right)};
  if (!(common.bottom > common.top && common.right > common.left)) return false;
  return common.area() / (winner.area() + box.area() - common.area()) > threshold;
}

INLINE bool survives(const Box& box, const Box* winners, Index begin, Index end, float threshold) {
  // Several at a time, so that their loads overlap.
  constexpr int kBatch = 4;
  for (Index batch = begin; batch < end; batch += kBatch) {
    bool is_suppressed = false;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) is_suppressed |= suppresses(winners[lesser(batch + i, end - 1)], box, threshold);
    if (is_suppressed) return false;
  }
  return true;
}

/// The lanes of this warp whose boxes would suppress this lane's. Only the `alive` ones are looked at.
INLINE unsigned rivals_in_warp(const Box& box, unsigned alive, float threshold) {
  unsigned rivals = 0;
  for (; alive != 0; alive &= alive - 1) {
    const int lane = __ffs(alive) - 1;
    const Box other{__shfl_sync(kAllLanes, box.top, lane), __shfl_sync(kAllLanes, box.left, lane),
                    __shfl_sync(kAllLanes, box.bottom, lane), __shfl_sync(kAllLanes, box.right, lane)};
    rivals |= unsigned(suppresses(other, box, threshold)) << lane;
  }
  return rivals;
}

/// The lanes that win, in order, until there is no more `room`.
INLINE unsigned choose_in_warp(unsigned alive, unsigned rivals, Index room) {
  unsigned chosen = 0;
  for (; alive != 0 && room > 0; --room) {
    const unsigned first = alive & (0u - alive);
    chosen |= first;
    alive &= ~(first | __ballot_sync(kAllLanes, (rivals & first) != 0));
  }
  return chosen;
}

/// `boxes(number)` and `eligible(number)` give packs, and the workspace has room for every box.
template <int kThreads, class Boxes, class Eligible>
INLINE void suppress_non_maxima(Index count, int64_t limit, float threshold, bool* kept, void* workspace, Boxes boxes,
                                Eligible eligible) {
  constexpr int kWarps = kThreads / kWarpSize;
  __shared__ Index winners_after_warp[kWarps];
  const Index group_start = Index(blockIdx.x) * count;
  Box* const winners = static_cast<Box*>(workspace) + group_start;
  const Index most_winners = Index(greater(lesser(limit, int64_t(count)), int64_t(0)));
  const int warp = threadIdx.x / kWarpSize;
  const unsigned lane_bit = 1u << threadIdx.x % kWarpSize;

  Index winner_count = 0;  // The same in every thread.
  for (Index start = 0; start < count; start += kThreads) {
    const bool has_box = Index(threadIdx.x) < count - start;
    const Index number = has_box ? group_start + start + Index(threadIdx.x) : group_start;
    bool is_alive = has_box && winner_count < most_winners && eligible(number)[0];
    const Box box = is_alive ? bit_cast<Box>(boxes(number)) : Box{};
    is_alive = is_alive && survives(box, winners, 0, winner_count, threshold);

    // The barrier also ends the previous round's reading of winners_after_warp.
    if (__syncthreads_or(is_alive)) {
      const unsigned rivals = rivals_in_warp(box, __ballot_sync(kAllLanes, is_alive), threshold);
      for (int turn = 0; turn < kWarps; ++turn) {
        if (warp == turn) {
          const unsigned chosen =
              choose_in_warp(__ballot_sync(kAllLanes, is_alive), rivals, most_winners - winner_count);
          is_alive = (chosen & lane_bit) != 0;
          if (is_alive) winners[winner_count + __popc(chosen & (lane_bit - 1))] = box;
          if (lane_bit == 1) winners_after_warp[turn] = winner_count + __popc(chosen);
        }
        __syncthreads();
        const Index new_count = winners_after_warp[turn];
        if (warp > turn && is_alive) is_alive = survives(box, winners, winner_count, new_count, threshold);
        winner_count = new_count;
      }
    }
    if (has_box) kept[number] = is_alive;
  }
}
