#include "backends/cuda/families/hopper/layout.h"

#include <algorithm>
#include <numeric>

#include "backends/cuda/families/hopper/hopper_parameters.cuh"

namespace camshaft::cuda::hopper {
namespace {

constexpr int kSwizzleAlignmentBytes = 1024;

bool entries_share_tiles(const Gemm& gemm) {
  if (gemm.statistics || gemm.transforms_a || gemm.b_batch_stride != 0) return false;
  return gemm.convolution || gemm.a_batch_stride == gemm.m * gemm.a_row_stride;
}

int64_t scratch_bytes(const Gemm& gemm, const Config& config) {
  const int64_t team_warps = config.warpgroups * kWarpgroupWarps;
  if (config.split > 1) {
    const int64_t warp_sums = config.tile_rows * config.tile_columns / team_warps;
    return divide_up(team_warps, config.split) * (config.split - 1) * warp_sums * int64_t{sizeof(float)};
  }
  if (!gemm.statistics) return 0;
  const int64_t warp_floats = 2 * config.tile_columns / unit_columns(gemm) + 1;
  return config.teams * team_warps * warp_floats * int64_t{sizeof(float)};
}

}  // namespace

Convolution geometry(const Gemm& gemm) {
  return gemm.convolution.value_or(Convolution{.height = {}, .width = {.input = gemm.m, .output = gemm.m}});
}

int unit_columns(const Gemm& gemm) {
  if (!gemm.statistics) return 0;
  return static_cast<int>(
      std::gcd(gemm.statistics->channels / gemm.statistics->groups, std::min(gemm.result_pack, kPackColumns)));
}

int64_t halo_rows(const Gemm& gemm, const Config& config) {
  return (config.fused_taps - 1) * geometry(gemm).width.dilation;
}

Schedule schedule(const Gemm& gemm, const Config& config) {
  const Convolution filter = geometry(gemm);
  Schedule result{};
  result.segments = entries_share_tiles(gemm) ? 1 : gemm.batch;
  const int64_t lines = gemm.batch / result.segments * filter.height.output;
  result.line_positions = filter.width.output + halo_rows(gemm, config);
  result.segment_rows = lines * filter.width.output;
  result.segment_positions = lines * result.line_positions;
  // The positions after the last row need no tile.
  result.row_tiles = divide_up(result.segment_positions - halo_rows(gemm, config), config.tile_rows);
  result.row_items = divide_up(result.row_tiles, config.cluster_rows);
  result.column_items = gemm.groups * divide_up(gemm.n, config.tile_columns * config.cluster_columns);
  result.items = result.segments * result.row_items * result.column_items;
  result.depth_steps = divide_up(gemm.k, config.tile_depth);
  result.steps = filter.height.taps * (filter.width.taps / config.fused_taps) * result.depth_steps;
  return result;
}

int64_t band_width(const Gemm& gemm, const Config& config) {
  constexpr int64_t kCachedBytes = 12 << 20;
  constexpr int64_t kLeastColumns = 2048;
  if (gemm.convolution || gemm.b_batch_stride != 0 || config.resident_b) return 0;
  const int64_t bands = std::min(gemm.n * gemm.k * bytes_of(gemm.element) / kCachedBytes, gemm.n / kLeastColumns);
  return bands < 2 ? 0 : divide_up(divide_up(gemm.n, config.tile_columns * config.cluster_columns), bands);
}

int cluster_blocks(const Config& config) { return config.cluster_rows * config.cluster_columns * config.split; }

int64_t cluster_count(const Schedule& schedule, const Config& config, int multiprocessor_count) {
  if (config.split > 1) return schedule.items;
  int64_t clusters = std::max(1, multiprocessor_count * config.occupancy / cluster_blocks(config));
  // A block must meet the same columns in every tile.
  if (config.resident_b) clusters = std::max<int64_t>(clusters / schedule.column_items, 1) * schedule.column_items;
  return std::min(clusters, schedule.items);
}

Threads threads(const Gemm& gemm, const Config& config) {
  constexpr int kLaneRegisters = 512;  // Each of the four schedulers has these for one lane of all its warps.
  constexpr int kWarpgroupSize = kWarpgroupWarps * kWarpSize;
  const auto usable = [](int registers) { return std::min(registers / 8 * 8, 248); };
  const auto widest = [](int registers) { return std::min((registers - 26) * 2 / 32 * 32, 256); };
  const int consumers = config.teams * config.warpgroups;
  if (!gemm.transforms_a && !splits_floats(gemm) && (consumers == 1 || config.occupancy > 1)) {
    const int registers = usable(kLaneRegisters / (config.occupancy * consumers + 1));
    return {consumers * kWarpgroupSize + kWarpSize, widest(registers), registers, registers};
  }
  const int count = (consumers + 1) * kWarpgroupSize;
  const int at_launch = usable(kLaneRegisters / (config.occupancy * (consumers + 1)));
  const bool keeps_registers = config.occupancy > 1 ? !splits_floats(gemm) : consumers == 1;
  if (keeps_registers) return {count, widest(at_launch), at_launch, at_launch};
  const int pool = at_launch * (consumers + 1);
  const int consumer_registers = usable((pool - (gemm.transforms_a ? 80 : splits_floats(gemm) ? 40 : 24)) / consumers);
  return {count, widest(at_launch), consumer_registers, pool - consumers * consumer_registers};
}

SharedLayout shared_layout(const Gemm& gemm, const Config& config) {
  const int64_t row_bytes = config.tile_depth * bytes_of(gemm.element);
  SharedLayout layout{};
  layout.scratch_bytes = scratch_bytes(gemm, config);
  layout.a_stage_bytes = round_up((config.tile_rows + halo_rows(gemm, config)) * row_bytes, kSwizzleAlignmentBytes);
  layout.b_stage_bytes = config.fused_taps * config.tile_columns * row_bytes;
  layout.a_offset_bytes = round_up(kBarrierBytes + layout.scratch_bytes, kSwizzleAlignmentBytes);
  layout.b_offset_bytes = layout.a_offset_bytes + config.stages * layout.a_stage_bytes;
  const int64_t b_slots = config.resident_b ? schedule(gemm, config).steps : config.stages;
  layout.total_bytes = layout.b_offset_bytes + b_slots * layout.b_stage_bytes * (splits_floats(gemm) ? 2 : 1);
  return layout;
}

int64_t shared_limit_bytes(int occupancy) {
  constexpr int64_t kMultiprocessorBytes = 228 * 1024;
  constexpr int64_t kReservedBytes = 1024;
  return kMultiprocessorBytes / occupancy - kReservedBytes;
}

}  // namespace camshaft::cuda::hopper
