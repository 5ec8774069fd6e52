// The one thread of a block that has the copy engine fill the ring of stages.
#pragma once

#include "hopper_tiling.cuh"

namespace camshaft::cuda::hopper {

template <class T>
class Producer {
 public:
  INLINE explicit Producer(const ProductParameters& parameters) : p(parameters), steps_(step_range<T>(parameters)) {}

  INLINE void run() {
    uint32_t item = cluster_index<T>();
    move_to(item);
    const uint32_t early_steps = min(p.early_steps, steps_.count);
    load_b_early(early_steps);
    wait_for_predecessor();
    release_successor();

    Step step = step_at<T>(p, steps_.first);
#pragma unroll 1
    for (uint32_t index = 0; index < early_steps; ++index, advance<T>(p, step), ring_.advance(p.stages)) load_a(step);
    load_steps(step, early_steps, true);
    while ((item += cluster_count<T>()) < p.items) {
      move_to(item);
      load_steps(Step{}, 0, !p.b_is_resident);
    }
    if constexpr (T::kMulticastBlocks > 1) wait_until_drained();
  }

 private:
  static constexpr bool kSharesA = T::kClusterColumns > 1;
  static constexpr bool kSharesB = T::kClusterRows > 1;

  INLINE void move_to(uint32_t item) {
    const Tile tile = tile_of<T>(p, item);
    b_pack_ = tile.first_column / T::kResultPack;
    b_batch_ = p.b_is_batched ? tile.segment : 0;
    a_x_ = tile.row_tile * T::kTileRows + (kSharesA ? cluster_rank<T>() * (T::kTileRows / 2) : 0);
    a_batch_ = tile.segment;
    a_channel_ = tile.group * p.depth;
    if (!p.is_convolution) return;
    const uint32_t position = tile.segment * p.segment.positions + a_x_;
    const uint32_t line = position / p.segment.line_positions;
    a_x_ = position % p.segment.line_positions * p.width.stride - p.width.pad_before;
    a_y_ = line % p.image_lines * p.height.stride - p.height.pad_before;
    a_batch_ = line / p.image_lines;
  }

  /// Constant weights need not wait for the preceding kernel. Those beyond the ring get as far as the L2 cache.
  INLINE void load_b_early(uint32_t early_steps) {
    Step step = step_at<T>(p, steps_.first);
    uint32_t index = 0;
#pragma unroll 1
    for (; index < early_steps; ++index, advance<T>(p, step)) {
      barriers().full[index].arrive_expecting(T::kABytes + T::kBStageBytes);
      load_b(step, index, barriers().full[index]);
    }
    if (cluster_index<T>() >= p.column_items.value) return;
#pragma unroll 1
    for (; index < min(p.prefetched_steps, steps_.count); ++index, advance<T>(p, step)) {
#pragma unroll
      for (int tap = 0; tap < T::kFusedTaps; ++tap)
        prefetch_box(p.b, b_depth(step, tap), 0, b_pack_, 0, b_last(step, tap));
    }
  }

  INLINE void load_steps(Step step, uint32_t first_index, bool with_b) {
#pragma unroll 1
    for (uint32_t index = first_index; index < steps_.count; ++index, advance<T>(p, step), ring_.advance(p.stages)) {
      Barrier& full = barriers().full[ring_.stage];
      barriers().empty[ring_.stage].wait(ring_.parity ^ 1);
      full.arrive_expecting(T::kABytes + (with_b ? T::kBStageBytes : 0));
      load_a(step);
      if (with_b) load_b(step, p.b_is_resident ? index : ring_.stage, full);
    }
  }

  INLINE void load_a(const Step& step) {
    const uint32_t half = kSharesA ? cluster_rank<T>() * (T::kABytes / 2) : 0;
    const uint32_t to = shared_address(shared_memory) + p.a_offset_bytes + ring_.stage * T::kAStageBytes + half;
    Barrier& full = barriers().full[ring_.stage];
    if (p.is_convolution) {
      copy_pixels<kSharesA>(to, full, p.a, a_channel_ + step.channel, a_x_, a_y_, a_batch_,
                            step.tap_x * p.width.dilation, step.tap_y * p.height.dilation);
    } else {
      copy_box<kSharesA>(to, full, p.a, step.channel, a_x_, a_batch_);
    }
  }

  INLINE int tap_number(const Step& step, int tap) const { return step.tap_y * p.width.taps + step.tap_x + tap; }

  /// Past the last channel of a tap lie the next tap's weights. They do no harm, since A is filled with zeros there.
  /// With groups, A goes on to the next group, so it is B that must end: its taps take the place of the batch.
  INLINE int b_depth(const Step& step, int tap) const {
    return T::kIsGrouped ? step.channel : tap_number(step, tap) * p.depth + step.channel;
  }
  INLINE int b_last(const Step& step, int tap) const { return T::kIsGrouped ? tap_number(step, tap) : b_batch_; }

  /// B's map has the axes [k, row in pair, pack, pair in pack, batch]. That order of rows leaves each thread with the
  /// sums of a pack of consecutive columns, at no cost.
  INLINE void load_b(const Step& step, uint32_t slot, Barrier& full) {
    const uint32_t half = kSharesB ? cluster_rank<T>() : 0;
    const uint32_t to =
        shared_address(shared_memory) + p.b_offset_bytes + slot * T::kBSlotBytes + half * (T::kTapBytes / 2);
#pragma unroll
    for (int tap = 0; tap < T::kFusedTaps; ++tap) {
      copy_box<kSharesB>(to + tap * T::kTapBytes, full, p.b, b_depth(step, tap), 0, b_pack_, T::kResultPack / 4 * half,
                         b_last(step, tap));
    }
  }

  /// A block must outlive the other block's arrivals on its barriers.
  INLINE void wait_until_drained() {
#pragma unroll 1
    for (uint32_t index = 0; index < p.stages.value; ++index, ring_.advance(p.stages)) {
      barriers().empty[ring_.stage].wait(ring_.parity ^ 1);
    }
  }

  const ProductParameters& p;
  const StepRange steps_;
  RingCursor ring_;
  // Where the current tile starts in each tensor map.
  int a_channel_;
  int a_x_;
  int a_y_ = 0;
  int a_batch_;
  int b_pack_;
  int b_batch_;
};

}  // namespace camshaft::cuda::hopper
