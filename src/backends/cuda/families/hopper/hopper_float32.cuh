// The main loop for fp32, as split_floats.cuh describes it. Consumers split A in registers. The producer's spare warps
// split B in each stage, and put its rests behind it.
#pragma once

#include "hopper_tiling.cuh"
#include "split_floats.cuh"
#include "warp_matrix.cuh"

namespace camshaft::cuda::hopper {

/// `thread` counts among the spare warps.
template <class T>
INLINE void split_b(const ProductParameters& p, uint32_t thread) {
  constexpr int kThreads = T::kTransformerWarps * kWarpSize;
  constexpr int kQuads = T::kBStageBytes / sizeof(uint4);
  constexpr int kBatch = 4;  ///< Loads in flight together.
  const uint32_t steps = step_range<T>(p).count;
  RingCursor ring;
  for (uint32_t item = cluster_index<T>(); item < p.items; item += cluster_count<T>()) {
#pragma unroll 1
    for (uint32_t step = 0; step < steps; ++step, ring.advance(p.stages)) {
      uint4* const b =
          reinterpret_cast<uint4*>(shared_memory + p.b_offset_bytes + ring.stage * T::kBSlotBytes) + thread;
      barriers().full[ring.stage].wait(ring.parity);
#pragma unroll
      for (int first = 0; first < kQuads; first += kBatch * kThreads) {
        uint4 quads[kBatch] = {};
        const auto place = [&](int i) { return first + i * kThreads; };
        const auto exists = [&](int i) { return place(i) + kThreads <= kQuads || place(i) + thread < kQuads; };
#pragma unroll
        for (int i = 0; i < kBatch && place(i) < kQuads; ++i) {
          if (exists(i)) quads[i] = b[place(i)];
        }
#pragma unroll
        for (int i = 0; i < kBatch && place(i) < kQuads; ++i) {
          const uint4 whole = quads[i];
          const uint4 high{high_part(whole.x), high_part(whole.y), high_part(whole.z), high_part(whole.w)};
          store_shared_if(exists(i), shared_address(b + place(i)), high);
          store_shared_if(
              exists(i), shared_address(b + kQuads + place(i)),
              {rest_of(whole.x, high.x), rest_of(whole.y, high.y), rest_of(whole.z, high.z), rest_of(whole.w, high.w)});
        }
      }
      fence_async_proxy();
      __syncwarp();
      if (lane_index() == 0) barriers().transformed[ring.stage].arrive();
    }
  }
}

/// Adds a stage's products to the sums of one instruction's rows. The warp's 16 rows of A start at `a_offset_bytes`.
/// `done` is called as soon as the stage is no longer read.
template <class T, class Done>
INLINE void add_stage_of_floats(float (&sums)[T::kBlockSums], float (&corrections)[T::kBlockSums],
                                uint32_t a_offset_bytes, uint64_t b, const Done& done) {
  constexpr int kSteps = T::kRowBytes / kInstructionBytes;
  constexpr int kOtherRegisters = 32;
  constexpr bool kHasRoom = (2 * T::kRowBlocks + 1) * T::kBlockSums + 8 * kSteps + kOtherRegisters <= T::kRegisters;
  constexpr int kStepsAtOnce = kHasRoom || kSteps < 2 ? kSteps : 2;
  float part[T::kBlockSums];
#pragma unroll
  for (int first = 0; first < kSteps; first += kStepsAtOnce) {
    uint32_t high[kStepsAtOnce][4], rest[kStepsAtOnce][4];
#pragma unroll
    for (int step = 0; step < kStepsAtOnce; ++step) {
      const uint32_t offset = a_offset_bytes + lane_index() % 16 * T::kRowBytes + (first + step) * kInstructionBytes +
                              lane_index() / 16 * 16;
      const Pack<uint32_t, 4> a = load_matrices(shared_memory + swizzled<T>(offset));
#pragma unroll
      for (int i = 0; i < 4; ++i) high[step][i] = high_part(a[i]), rest[step][i] = rest_of(a[i], high[step][i]);
    }
    pin_registers(high), pin_registers(rest);
    begin_multiplies();
#pragma unroll
    for (int step = 0; step < kStepsAtOnce; ++step) {
      const uint64_t own = advance_descriptor(b, (first + step) * kInstructionBytes);
      multiply_from_registers<float>(part, high[step], own, first + step > 0);
      multiply_from_registers<float>(corrections, rest[step], own, true);
      multiply_from_registers<float>(corrections, high[step], advance_descriptor(own, T::kBStageBytes), true);
    }
    commit_multiplies();
    wait_for_multiplies<0>();
  }
  pin_registers(part);
  done();
#pragma unroll
  for (int i = 0; i < T::kBlockSums; ++i) sums[i] += part[i];
}

}  // namespace camshaft::cuda::hopper
