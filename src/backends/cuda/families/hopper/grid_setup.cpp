#include "backends/cuda/families/hopper/grid_setup.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "backends/cuda/families/hopper/layout.h"
#include "backends/cuda/families/hopper/tensor_maps.h"

namespace camshaft::cuda::hopper {
namespace {

/// supports() has bounded every count.
unsigned narrow(int64_t count) { return static_cast<unsigned>(count); }

Divisor divisor(int64_t count) {
  const auto value = static_cast<uint64_t>(count);
  const auto shift = static_cast<unsigned>(std::bit_width(value - 1));
  return {narrow(count), static_cast<unsigned>((((uint64_t{1} << shift) - value) << 32) / value + 1), shift};
}

Segment segment(const Gemm& gemm, const Schedule& tiles) {
  return {.rows = narrow(tiles.segment_rows),
          .positions = narrow(tiles.segment_positions),
          .line_rows = narrow(geometry(gemm).width.output),
          .line_positions = divisor(tiles.line_positions)};
}

FilterAxis filter_axis(const Axis& axis) {
  return {narrow(axis.input), static_cast<int>(axis.taps), static_cast<int>(axis.stride),
          static_cast<int>(axis.dilation), static_cast<int>(axis.pad_before)};
}

/// A block that fills its multiprocessor starts only as the preceding kernel ends, when a long queue of weights would
/// delay the first of A.
unsigned early_steps(const Gemm& gemm, const Config& config) {
  if (!gemm.b_is_constant) return 0;
  return narrow(config.occupancy > 1 ? config.stages : 2);
}

unsigned prefetched_steps(const Gemm& gemm, const Config& config) {
  constexpr int64_t kMaxBytes = 256 * 1024;
  if (!gemm.b_is_constant || config.occupancy == 1) return 0;
  return narrow(kMaxBytes / shared_layout(gemm, config).b_stage_bytes);
}

template <class Parameters>
std::vector<std::byte> serialize(const Parameters& parameters) {
  std::vector<std::byte> bytes(sizeof parameters);
  std::memcpy(bytes.data(), &parameters, sizeof parameters);
  return bytes;
}

ColumnBands column_bands(int64_t width, const Schedule& tiles) {
  if (width == 0) return {};
  return {narrow(tiles.column_items / width), divisor(tiles.items / tiles.column_items * width), divisor(width),
          divisor(std::max<int64_t>(tiles.column_items % width, 1))};
}

}  // namespace

unsigned shared_bytes(const Gemm& gemm, const Config& config) {
  return narrow(shared_layout(gemm, config).total_bytes);
}

size_t workspace_bytes(const Gemm& gemm, const Config& config) {
  if (!gemm.statistics) return 0;
  const int64_t partials = gemm.batch * (gemm.n / unit_columns(gemm)) * schedule(gemm, config).row_tiles;
  return static_cast<size_t>(partials) * 2 * sizeof(float);
}

GridSetup product_grid(const Device& device, const Gemm& gemm, const Config& config, CUdeviceptr a, CUdeviceptr b,
                       CUdeviceptr workspace, bool goes_back) {
  const Schedule tiles = schedule(gemm, config);
  const SharedLayout shared = shared_layout(gemm, config);
  const Convolution filter = geometry(gemm);
  const ProductParameters parameters{
      .a = map_a(device, gemm, config, a),
      .b = map_b(device, gemm, config, b),
      .items = narrow(tiles.items),
      .column_items = divisor(tiles.column_items),
      .group_items = divisor(tiles.column_items / gemm.groups),
      .row_items = divisor(tiles.row_items),
      .last_row_item = goes_back ? narrow(tiles.segments * tiles.row_items - 1) : 0,
      .bands = column_bands(band_width(gemm, config), tiles),
      .segment = segment(gemm, tiles),
      .columns = narrow(gemm.n),
      .depth = narrow(gemm.k),
      .steps = narrow(tiles.steps),
      .stages = divisor(config.stages),
      .a_offset_bytes = narrow(shared.a_offset_bytes),
      .b_offset_bytes = narrow(shared.b_offset_bytes),
      .early_steps = early_steps(gemm, config),
      .prefetched_steps = prefetched_steps(gemm, config),
      .releases_early = config.releases_early,
      .b_is_batched = gemm.b_batch_stride != 0,
      .b_is_resident = config.resident_b,
      .is_convolution = gemm.convolution.has_value(),
      .image_lines = divisor(filter.height.output),
      .depth_steps = divisor(tiles.depth_steps),
      .width_steps = divisor(filter.width.taps / config.fused_taps),
      .height = filter_axis(filter.height),
      .width = filter_axis(filter.width),
      .row_tiles = narrow(tiles.row_tiles),
      .partials = workspace,
  };
  return {.grid = narrow(cluster_count(tiles, config, device.multiprocessor_count) * cluster_blocks(config)),
          .block = narrow(threads(gemm, config).count),
          .cluster = narrow(cluster_blocks(config)),
          .shared_bytes = shared_bytes(gemm, config),
          .parameter = serialize(parameters)};
}

GridSetup merge_grid(const Gemm& gemm, const Config& config, CUdeviceptr workspace, CUdeviceptr mean,
                     CUdeviceptr inverse_deviation) {
  const Schedule tiles = schedule(gemm, config);
  const Statistics& statistics = *gemm.statistics;
  const int64_t group_units = statistics.channels / statistics.groups / unit_columns(gemm);
  const MergeParameters parameters{
      .partials = workspace,
      .mean = mean,
      .inverse_deviation = inverse_deviation,
      .segment = segment(gemm, tiles),
      .tile_rows = narrow(config.tile_rows),
      .row_tiles = divisor(tiles.row_tiles),
      .unit_columns = narrow(unit_columns(gemm)),
      .units = narrow(gemm.n / unit_columns(gemm)),
      .groups = narrow(statistics.groups),
      .group_units = narrow(group_units),
      .epsilon = statistics.epsilon,
  };
  const int64_t block = std::min<int64_t>(round_up(group_units * tiles.row_tiles, kWarpSize), 1024);
  return {.grid = narrow(gemm.batch * statistics.groups), .block = narrow(block), .parameter = serialize(parameters)};
}

}  // namespace camshaft::cuda::hopper
