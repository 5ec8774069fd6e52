// Matrix products and convolutions on Hopper's tensor cores. docs/hopper-kernels.md gives the design.
#pragma once

#include "hopper_epilogue.cuh"
#include "hopper_float32.cuh"
#include "hopper_producer.cuh"
#include "hopper_split.cuh"
#include "hopper_transformer.cuh"

namespace camshaft::cuda::hopper {

/// A warp that multiplies what the producer loads.
template <class T>
class Consumer {
 public:
  INLINE Consumer(const ProductParameters& parameters, uint32_t block_warp)
      : p(parameters),
        team_(T::kTeams > 1 ? block_warp / T::kTeamWarps : 0),
        warp_(block_warp % T::kTeamWarps),
        steps_(step_range<T>(parameters).count),
        turn_parity_(team_ == 0) {}

  template <class Fetch, class Finish>
  INLINE void run(const Fetch& fetch, const Finish& finish) {
    ring_.skip(team_ * steps_, p.stages);
    const bool owns_rows = warp_ % T::kSplit == cluster_rank<T>() % T::kSplit;
    for (uint32_t item = cluster_index<T>() + team_ * cluster_count<T>(); item < p.items;
         item += T::kTeams * cluster_count<T>()) {
      Epilogue<T, Fetch, Finish> epilogue(p, tile_of<T>(p, item), warp_, fetch, finish);
      if (owns_rows) epilogue.fetch_early();
      Sums<T> sums = {};
      take_turn();
      if constexpr (T::kSplitsFloats) {
        multiply_tile_of_floats(sums);
      } else {
        multiply_tile(sums);
      }
      if constexpr (T::kTeams > 1) ring_.skip((T::kTeams - 1) * steps_, p.stages);
      if constexpr (T::kSplit > 1) {
        if (!owns_rows) return SplitSums<T>::send_to_owner(sums, warp_);
        SplitSums<T>::add_received(sums, warp_);
      }
      epilogue.run(sums, team_);
      if constexpr (T::kSplit > 1) return;
    }
  }

 private:
  INLINE void multiply_tile(Sums<T>& sums) {
    pin_registers(sums);
    uint32_t previous_stage = 0;
#pragma unroll 1
    for (uint32_t step = 0; step < steps_; ++step) {
      (T::kTransformsA ? barriers().transformed : barriers().full)[ring_.stage].wait(ring_.parity);
      multiply_stage(sums, p.b_is_resident ? step : ring_.stage);
      if (step + 1 == steps_) pass_turn();
      wait_for_multiplies<1>();
      if (step > 0) release(previous_stage);
      previous_stage = ring_.stage;
      ring_.advance(p.stages);
    }
    wait_for_multiplies<0>();
    pin_registers(sums);
    release(previous_stage);
  }

  INLINE void multiply_tile_of_floats(Sums<T>& sums) {
    Sums<T> corrections = {};
    pin_registers(corrections);
    const uint32_t first_row =
        warp_ / kWarpgroupWarps * T::kRowBlocks * kInstructionRows + warp_ % kWarpgroupWarps * 16;
#pragma unroll 1
    for (uint32_t step = 0; step < steps_; ++step, ring_.advance(p.stages)) {
      barriers().transformed[ring_.stage].wait(ring_.parity);
      if (step + 1 == steps_) pass_turn();
      const uint32_t a = p.a_offset_bytes + ring_.stage * T::kAStageBytes + first_row * T::kRowBytes;
      const uint64_t b = matrix_descriptor<T::kRowBytes>(shared_address(shared_memory) + p.b_offset_bytes +
                                                         ring_.stage * T::kBSlotBytes);
#pragma unroll
      for (int block = 0; block < T::kRowBlocks; ++block) {
        add_stage_of_floats<T>(sums[block], corrections[block], a + block * kInstructionRows * T::kRowBytes, b, [&] {
          if (block + 1 == T::kRowBlocks) release(ring_.stage);
        });
      }
    }
    pin_registers(corrections);
#pragma unroll
    for (int i = 0; i < T::kRowBlocks * T::kBlockSums; ++i) {
      float& sum = sums[i / T::kBlockSums][i % T::kBlockSums];
      sum = corrected(sum, corrections[i / T::kBlockSums][i % T::kBlockSums]);
    }
  }

  INLINE void multiply_stage(Sums<T>& sums, uint32_t b_slot) const {
    constexpr int kBlockBytes = kInstructionRows * T::kRowBytes;
    const uint32_t base = shared_address(shared_memory);
    const uint32_t own_rows = warp_ / kWarpgroupWarps * T::kRowBlocks * kBlockBytes;
    const uint64_t a =
        matrix_descriptor<T::kRowBytes>(base + p.a_offset_bytes + ring_.stage * T::kAStageBytes + own_rows);
    const uint64_t b = matrix_descriptor<T::kRowBytes>(base + p.b_offset_bytes + b_slot * T::kBStageBytes);
    begin_multiplies();
#pragma unroll
    for (int tap = 0; tap < T::kFusedTaps; ++tap) {
#pragma unroll
      for (int offset = 0; offset < T::kRowBytes; offset += kInstructionBytes) {
#pragma unroll
        for (int block = 0; block < T::kRowBlocks; ++block) {
          multiply_add<typename T::Element>(
              sums[block], advance_descriptor(a, block * kBlockBytes + tap * T::kTapRows * T::kRowBytes + offset),
              advance_descriptor(b, tap * T::kTapBytes + offset));
        }
      }
    }
    commit_multiplies();
  }

  /// Turns keep the teams out of step, and keep each from waiting on a stage whose earlier phase has not ended.
  INLINE void take_turn() {
    if constexpr (T::kTeams == 1) return;
    barriers().turn[team_].wait(turn_parity_);
    turn_parity_ ^= 1;
  }

  INLINE void pass_turn() const {
    if (T::kTeams > 1 && lane_index() == 0) barriers().turn[(team_ + 1) % T::kTeams].arrive();
  }

  static INLINE void release(uint32_t stage) {
    if constexpr (T::kMulticastBlocks > 1) {
      if (lane_index() < T::kMulticastBlocks) barriers().empty[stage].arrive_in_block(lane_index());
    } else {
      if (lane_index() == 0) barriers().empty[stage].arrive();
    }
  }

  const ProductParameters& p;
  const uint32_t team_;
  const uint32_t warp_;  ///< Within the team.
  const uint32_t steps_;
  uint32_t turn_parity_;
  RingCursor ring_;
};

template <class T>
INLINE void initialize_barriers(const ProductParameters& p, uint32_t warp) {
  static_assert(kMaxStages == kWarpSize);
  const uint32_t lane = lane_index();
  if (warp == 0) {
    barriers().full[lane].initialize(1);
    barriers().empty[lane].initialize(T::kTeamWarps * T::kMulticastBlocks);
    if (T::kTransformsStages) barriers().transformed[lane].initialize(T::kTransformerWarps);
    if (T::kTeams > 1 && lane < T::kTeams) barriers().turn[lane].initialize(T::kTeamWarps);
    if (T::kSplit > 1 && lane < T::kTeamWarps) barriers().received[lane].initialize(1);
    fence_async_proxy();
  } else if (warp == T::kConsumerWarps && elect_one()) {
    prefetch_tensor_map(p.b);
    prefetch_tensor_map(p.a);
  }
  __syncthreads();
  if constexpr (T::kClusterBlocks > 1) publish_barriers_to_cluster();
}

/// The whole kernel. Blocks are persistent unless k is split. hopper_epilogue.cuh describes `fetch` and `finish`, and
/// hopper_transformer.cuh `fetch_a` and `transform_a`.
template <class Config, class Fetch, class Finish, class FetchA = int, class TransformA = int>
INLINE void product(const ProductParameters& p, const Fetch& fetch, const Finish& finish, const FetchA& fetch_a = {},
                    const TransformA& transform_a = {}) {
  using T = Tiling<Config>;
  if (p.releases_early) release_successor();
  const uint32_t warp = warp_index();
  initialize_barriers<T>(p, warp);
  if (warp >= T::kConsumerWarps) {
    if constexpr (T::kProducerRegisters < T::kRegisters) shrink_registers<T::kProducerRegisters>();
    if (warp == T::kConsumerWarps) {
      if (elect_one()) Producer<T>(p).run();
    } else if constexpr (T::kSplitsFloats) {
      release_successor();
      split_b<T>(p, threadIdx.x - (T::kConsumerWarps + 1) * kWarpSize);
    } else if constexpr (T::kTransformsA) {
      wait_for_predecessor();
      release_successor();
      Transformer<T>(p, threadIdx.x - (T::kConsumerWarps + 1) * kWarpSize).run(fetch_a, transform_a);
    }
  } else {
    if constexpr (T::kProducerRegisters < T::kRegisters) grow_registers<T::kRegisters>();
    wait_for_predecessor();
    release_successor();
    Consumer<T>(p, warp).run(fetch, finish);
  }
}

}  // namespace camshaft::cuda::hopper
