// What a Gemm and a Config imply: tile counts, threads, registers and shared memory.
#pragma once

#include "backends/cuda/families/hopper/config.h"
#include "base/rounding.h"

namespace camshaft::cuda::hopper {

constexpr int kPackColumns = 8;
constexpr int kInstructionRows = 64;
constexpr int kWarpSize = 32;
constexpr int kWarpgroupWarps = 4;

/// The filter, which for a plain product is a single tap on one line of `m` pixels.
Convolution geometry(const Gemm& gemm);

/// The consecutive columns that a thread hands to the epilogue.
inline int pack_columns(const Gemm& gemm, const Config& config) {
  return config.tile_columns % (4 * gemm.result_pack) == 0 ? gemm.result_pack : kPackColumns;
}

inline bool splits_floats(const Gemm& gemm) { return gemm.element == Element::kFloat32; }

/// Adjacent columns whose statistics are kept together, or 0 without statistics.
int unit_columns(const Gemm& gemm);

/// hopper_parameters.cuh explains segments, positions, steps and items.
struct Schedule {
  int64_t segments;
  int64_t segment_rows;
  int64_t segment_positions;
  int64_t line_positions;
  int64_t row_tiles;  ///< In one segment, as is `row_items`.
  int64_t row_items;
  int64_t column_items;
  int64_t items;
  int64_t depth_steps;
  int64_t steps;
};
Schedule schedule(const Gemm& gemm, const Config& config);
/// The rows of A beyond a tile's own that its fused taps read.
int64_t halo_rows(const Gemm& gemm, const Config& config);

/// The column items in one of ColumnBands, or 0 if B needs none.
int64_t band_width(const Gemm& gemm, const Config& config);
int cluster_blocks(const Config& config);
int64_t cluster_count(const Schedule& schedule, const Config& config, int multiprocessor_count);

struct Threads {
  int count;
  int widest_instruction;  ///< In columns. Each instruction must fit in the registers that a thread is launched with.
  int consumer_registers;
  int producer_registers;  ///< Fewer than a consumer's where the producer's warpgroup gives some of its own away.
};
Threads threads(const Gemm& gemm, const Config& config);

struct SharedLayout {
  int64_t scratch_bytes;
  int64_t a_stage_bytes;
  int64_t b_stage_bytes;
  int64_t a_offset_bytes;
  int64_t b_offset_bytes;
  int64_t total_bytes;
};
SharedLayout shared_layout(const Gemm& gemm, const Config& config);

/// What a block may use if `occupancy` blocks are to fit on a multiprocessor.
int64_t shared_limit_bytes(int occupancy);

}  // namespace camshaft::cuda::hopper
