#pragma once

#include "grouped_product.cuh"
#include "hopper_ptx.cuh"
#include "hopper_wgmma.cuh"

/// A grouped product's sums on wgmma. Each warpgroup takes 64 rows, and one step's multiplies overlap the next's loads.
template <class Config>
struct WarpgroupSums {
  static constexpr int kRows = 16, kColumns = Config::kTileColumns;
  static constexpr int kStagesInUse = 2;

  const int first_row = camshaft::cuda::hopper::warp_index() * kRows, first_column = 0;
  float sums[kColumns / 2] = {};

  static INLINE void publish_stage() { camshaft::cuda::hopper::fence_async_proxy(); }
  INLINE float at(int, int eight, int i) const { return sums[4 * eight + i]; }

  INLINE void add(SwizzledRows a, SwizzledRows b) {
    using namespace camshaft::cuda::hopper;
    const uint64_t rows = matrix_descriptor<128>(shared_address(a.at(first_row / 64 * 64, 0)));
    const uint64_t columns = matrix_descriptor<128>(shared_address(b.packs));
    begin_multiplies();
#pragma unroll
    for (int bytes = 0; bytes < 128; bytes += kInstructionBytes) {
      camshaft::cuda::hopper::multiply_add<typename Config::Element>(sums, advance_descriptor(rows, bytes),
                                                                     advance_descriptor(columns, bytes));
    }
    commit_multiplies();
    wait_for_multiplies<1>();
  }

  INLINE void end() {
    camshaft::cuda::hopper::wait_for_multiplies<0>();
    camshaft::cuda::hopper::pin_registers(sums);
  }
};
