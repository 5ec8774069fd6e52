#include "backends/cuda/families/hopper/config.h"

#include <cstdio>

#include "backends/cuda/families/hopper/hopper_parameters.cuh"
#include "backends/cuda/families/hopper/layout.h"

namespace camshaft::cuda::hopper {
namespace {

constexpr char kNameFormat[] = "%3dx%3dx%3d_w%1d_t%1d_c%1dx%1d_k%1d_f%2d_o%1d_s%2d_r%1d_e%1d";

bool is_between(int value, int least, int most) { return value >= least && value <= most; }

bool has_valid_tile(const Gemm& gemm, const Config& config) {
  if (!is_between(config.warpgroups, 1, 4) || !is_between(config.teams, 1, 4 / config.warpgroups)) return false;
  if (!is_between(config.tile_rows, 1, 256) || config.tile_rows % (config.warpgroups * kInstructionRows) != 0)
    return false;
  if (!is_between(config.tile_columns, 1, 256) || config.tile_columns % 32 != 0) return false;
  const int64_t row_bytes = config.tile_depth * bytes_of(gemm.element);
  if (row_bytes != 32 && row_bytes != 64 && row_bytes != 128) return false;
  if (!is_between(config.occupancy, 1, 4) || !is_between(config.stages, 2, kMaxStages)) return false;
  constexpr int kOtherRegisters = 32;
  const int sums = config.tile_rows * config.tile_columns / (config.warpgroups * kWarpgroupWarps * kWarpSize);
  const Threads block = threads(gemm, config);
  // Split floats also need the corrections, one instruction's sums for a stage, and two steps of A.
  const int for_floats = splits_floats(gemm) ? sums + config.tile_columns / 2 + 8 : 0;
  return sums + for_floats + kOtherRegisters <= block.consumer_registers &&
         config.tile_columns <= block.widest_instruction;
}

bool has_valid_cluster(const Config& config) {
  if (!is_between(config.cluster_rows, 1, 2) || !is_between(config.cluster_columns, 1, 2 / config.cluster_rows))
    return false;
  if (config.split == 1) return true;
  return is_between(config.split, 2, 8) && cluster_blocks(config) == config.split && config.teams == 1 &&
         !config.resident_b;
}

bool can_fuse_taps(const Axis& width, const Config& config) {
  if (config.fused_taps == 1) return true;
  const int64_t halo = (config.fused_taps - 1) * width.dilation;
  // The copy engine takes the window's last place, counted from the input's end, as a signed byte.
  const int64_t overhang = width.output - width.pad_before - width.input + halo;
  return is_between(config.fused_taps, 2, 16) && width.taps % config.fused_taps == 0 && width.stride == 1 &&
         halo <= config.tile_rows && overhang <= INT8_MAX && config.cluster_columns == 1;
}

}  // namespace

bool fits(const Gemm& gemm, const Config& config) {
  if (!has_valid_tile(gemm, config) || !has_valid_cluster(config) || !can_fuse_taps(geometry(gemm).width, config))
    return false;
  if (config.split > 1 && (gemm.statistics || schedule(gemm, config).steps < config.split)) return false;
  if (config.resident_b && gemm.b_batch_stride != 0) return false;
  if (splits_floats(gemm) && (config.resident_b || config.fused_taps > 1 || config.tile_columns > 128)) return false;
  return shared_layout(gemm, config).total_bytes <= shared_limit_bytes(config.occupancy);
}

std::string name(const Config& config) {
  using std::to_string;
  return to_string(config.tile_rows) + "x" + to_string(config.tile_columns) + "x" + to_string(config.tile_depth) +
         "_w" + to_string(config.warpgroups) + "_t" + to_string(config.teams) + "_c" + to_string(config.cluster_rows) +
         "x" + to_string(config.cluster_columns) + "_k" + to_string(config.split) + "_f" +
         to_string(config.fused_taps) + "_o" + to_string(config.occupancy) + "_s" + to_string(config.stages) + "_r" +
         to_string(config.resident_b) + "_e" + to_string(config.releases_early);
}

std::optional<Config> parse_config(std::string_view text) {
  Config config;
  int resident_b = 0;
  int releases_early = 0;
  std::sscanf(std::string(text).c_str(), kNameFormat, &config.tile_rows, &config.tile_columns, &config.tile_depth,
              &config.warpgroups, &config.teams, &config.cluster_rows, &config.cluster_columns, &config.split,
              &config.fused_taps, &config.occupancy, &config.stages, &resident_b, &releases_early);
  config.releases_early = releases_early != 0;
  config.resident_b = resident_b != 0;
  return name(config) == text ? std::optional(config) : std::nullopt;
}

}  // namespace camshaft::cuda::hopper
