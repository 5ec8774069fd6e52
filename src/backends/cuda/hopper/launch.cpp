#include "backends/cuda/hopper/launch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cuda/hopper/layout.h"
#include "backends/cuda/hopper/tensor_maps.h"

namespace camshaft::cuda::hopper {
namespace {

/// supports() has bounded every count.
unsigned narrow(int64_t count) { return static_cast<unsigned>(count); }

Divisor divisor(int64_t count) {
  const auto value = static_cast<uint64_t>(count);
  const auto shift = static_cast<unsigned>(std::bit_width(value - 1));
  return {narrow(count), static_cast<unsigned>((((uint64_t{1} << shift) - value) << 32) / value + 1), shift};
}

Segment segment(const Problem& problem, const Schedule& tiles) {
  return {.rows = narrow(tiles.segment_rows),
          .positions = narrow(tiles.segment_positions),
          .line_rows = narrow(geometry(problem).width.output),
          .line_positions = divisor(tiles.line_positions)};
}

FilterAxis filter_axis(const Axis& axis) {
  return {narrow(axis.input), static_cast<int>(axis.taps), static_cast<int>(axis.stride),
          static_cast<int>(axis.dilation), static_cast<int>(axis.pad_before)};
}

/// A block that fills its multiprocessor starts only as the preceding kernel ends, when a long queue of weights would
/// delay the first of A.
unsigned early_steps(const Problem& problem, const Config& config) {
  if (!problem.b_is_constant) return 0;
  return narrow(config.occupancy > 1 ? config.stages : 2);
}

unsigned prefetched_steps(const Problem& problem, const Config& config) {
  constexpr int64_t kMaxBytes = 256 * 1024;
  if (!problem.b_is_constant || config.occupancy == 1) return 0;
  return narrow(kMaxBytes / shared_layout(problem, config).b_stage_bytes);
}

template <class Parameters>
std::vector<std::byte> bytes_of(const Parameters& parameters) {
  std::vector<std::byte> bytes(sizeof parameters);
  std::memcpy(bytes.data(), &parameters, sizeof parameters);
  return bytes;
}

}  // namespace

unsigned shared_bytes(const Problem& problem, const Config& config) {
  return narrow(shared_layout(problem, config).total_bytes);
}

size_t workspace_bytes(const Problem& problem, const Config& config) {
  if (!problem.statistics) return 0;
  const int64_t partials = problem.batch * (problem.n / unit_columns(problem)) * schedule(problem, config).row_tiles;
  return static_cast<size_t>(partials) * 2 * sizeof(float);
}

Launch product_launch(const Device& device, const Problem& problem, const Config& config, CUdeviceptr a, CUdeviceptr b,
                      CUdeviceptr workspace) {
  const Schedule tiles = schedule(problem, config);
  const SharedLayout shared = shared_layout(problem, config);
  const Convolution filter = geometry(problem);
  const ProductParameters parameters{
      .a = map_a(device, problem, config, a),
      .b = map_b(device, problem, config, b),
      .items = narrow(tiles.items),
      .column_items = divisor(tiles.column_items),
      .group_items = divisor(tiles.column_items / problem.groups),
      .row_items = divisor(tiles.row_items),
      .segment = segment(problem, tiles),
      .columns = narrow(problem.n),
      .depth = narrow(problem.k),
      .steps = narrow(tiles.steps),
      .stages = divisor(config.stages),
      .a_offset_bytes = narrow(shared.a_offset_bytes),
      .b_offset_bytes = narrow(shared.b_offset_bytes),
      .early_steps = early_steps(problem, config),
      .prefetched_steps = prefetched_steps(problem, config),
      .releases_early = config.releases_early,
      .b_is_batched = problem.b_batch_stride != 0,
      .b_is_resident = config.resident_b,
      .is_convolution = problem.convolution.has_value(),
      .image_lines = divisor(filter.height.output),
      .depth_steps = divisor(tiles.depth_steps),
      .width_steps = divisor(filter.width.taps / config.fused_taps),
      .height = filter_axis(filter.height),
      .width = filter_axis(filter.width),
      .row_tiles = narrow(tiles.row_tiles),
      .partials = workspace,
  };
  return {.grid = narrow(cluster_count(tiles, config, device.multiprocessor_count) * cluster_blocks(config)),
          .block = narrow(threads(problem, config).count),
          .cluster = narrow(cluster_blocks(config)),
          .shared_bytes = shared_bytes(problem, config),
          .parameter = bytes_of(parameters)};
}

Launch merge_launch(const Problem& problem, const Config& config, CUdeviceptr workspace, CUdeviceptr mean,
                    CUdeviceptr inverse_deviation) {
  const Schedule tiles = schedule(problem, config);
  const Statistics& statistics = *problem.statistics;
  const int64_t group_units = statistics.channels / statistics.groups / unit_columns(problem);
  const MergeParameters parameters{
      .partials = workspace,
      .mean = mean,
      .inverse_deviation = inverse_deviation,
      .segment = segment(problem, tiles),
      .tile_rows = narrow(config.tile_rows),
      .row_tiles = divisor(tiles.row_tiles),
      .unit_columns = narrow(unit_columns(problem)),
      .units = narrow(problem.n / unit_columns(problem)),
      .groups = narrow(statistics.groups),
      .group_units = narrow(group_units),
      .epsilon = statistics.epsilon,
  };
  const int64_t block = std::min<int64_t>(round_up(group_units * tiles.row_tiles, kWarpSize), 1024);
  return {.grid = narrow(problem.batch * statistics.groups), .block = narrow(block), .parameter = bytes_of(parameters)};
}

}  // namespace camshaft::cuda::hopper
