#include <algorithm>
#include <span>
#include <utility>

#include "backends/cuda/families/hopper/config.h"
#include "backends/cuda/families/hopper/estimate.h"
#include "backends/cuda/families/hopper/layout.h"

namespace camshaft::cuda::hopper {
namespace {

struct Shape {
  int rows;
  int columns;
  int warpgroups = 1;
  int teams = 1;
  int occupancy = 1;
};

constexpr Shape kShapes[] = {
    // The whole block works on one large tile.
    {128, 256, 2},
    {256, 128, 2},
    {192, 192, 3},
    {128, 192, 2},
    {128, 128, 2},
    {256, 96, 2},
    {256, 128, 4},
    {192, 128, 3},
    {192, 64, 3},
    {128, 128, 2, 2},
    // Teams hide each other's epilogues.
    {128, 192, 1, 2},
    {192, 128, 1, 2},
    {128, 128, 1, 2},
    {64, 256, 1, 2},
    {192, 96, 1, 2},
    {256, 64, 1, 2},
    {128, 96, 1, 3},
    {128, 64, 1, 3},
    {64, 128, 1, 3},
    {64, 96, 1, 4},
    {64, 64, 1, 4},
    {128, 32, 1, 4},
    // Small blocks leave room for the next kernel to start.
    {128, 96, 1, 1, 2},
    {128, 96, 2, 1, 2},
    {64, 192, 1, 1, 2},
    {64, 32, 1, 1, 2},
    {64, 64, 1, 1, 2},
    {64, 96, 1, 1, 2},
    {64, 128, 1, 1, 2},
    {128, 64, 2, 1, 2},
    {128, 128, 1, 1, 2},
};

/// Split floats take three times the registers, and a warpgroup must stop multiplying while it splits A.
constexpr Shape kShapesForSplitFloats[] = {
    {128, 128, 2},   {128, 96, 2},      {256, 64, 2},      {192, 64, 3},      {128, 64, 2},
    {128, 32, 2, 2}, {256, 32, 4},      {64, 128, 1, 2},   {64, 96, 1, 2},    {128, 64, 1, 2},
    {64, 64, 1, 3},  {64, 96, 1, 1, 2}, {64, 64, 1, 1, 2}, {64, 32, 1, 1, 2},
};

/// Gives `config` as many stages as fit and can be of use.
void add_with_stages(const Gemm& gemm, Config config, int multiprocessor_count, std::vector<Config>& configs) {
  constexpr int kUsefulStages = 12;
  const Schedule tiles = schedule(gemm, config);
  const int64_t rounds = divide_up(tiles.items, cluster_count(tiles, config, multiprocessor_count));
  if (config.resident_b && rounds < 2) return;
  const int64_t block_steps = rounds * divide_up(tiles.steps, config.split);
  const int most = static_cast<int>(std::clamp<int64_t>(block_steps, 2, kUsefulStages));
  for (config.stages = most; config.stages >= std::min(most, 3); --config.stages) {
    if (!fits(gemm, config)) continue;
    configs.push_back(config);
    config.releases_early = true;
    if (config.occupancy > 1 && rounds == 1) configs.push_back(config);
    return;
  }
}

void add_clusters(const Gemm& gemm, const Config& single, int multiprocessor_count, std::vector<Config>& configs) {
  const auto add = [&](auto Config::*field, auto value) {
    Config config = single;
    config.*field = value;
    add_with_stages(gemm, config, multiprocessor_count, configs);
  };
  add(&Config::resident_b, false);
  add(&Config::resident_b, true);
  if (single.occupancy > 1) {
    if (single.tile_rows * single.tile_columns > 64 * 128) return;
    for (const int split : {2, 3, 4, 8}) {
      if (schedule(gemm, single).items * split <= 2 * multiprocessor_count) add(&Config::split, split);
    }
  } else if (splits_floats(gemm)) {
    for (const int split : {2, 3, 4}) {
      if (schedule(gemm, single).items * split <= multiprocessor_count) add(&Config::split, split);
    }
  } else if (single.tile_rows * single.tile_columns >= 192 * 64 && schedule(gemm, single).steps >= 4) {
    add(&Config::cluster_rows, 2);
    if (gemm.n > single.tile_columns) add(&Config::cluster_columns, 2);
  }
}

/// The deepest stage, and a shallower one where it wastes less or lets fused taps fit.
std::vector<int> depths(const Gemm& gemm, int fused_taps) {
  const auto deepest = static_cast<int>(128 / bytes_of(gemm.element));
  if (gemm.k <= deepest / 4) return {deepest / 4};
  if (gemm.k <= deepest / 2) return {deepest / 2};
  const bool wastes_half = gemm.k < int64_t{4} * deepest && round_up(gemm.k, deepest / 2) % deepest != 0;
  if (fused_taps > 1 || wastes_half) return {deepest, deepest / 2};
  return {deepest};
}

std::vector<int> tap_counts(const Gemm& gemm) {
  const int64_t taps = geometry(gemm).width.taps;
  for (const int fused : {3, 4, 2, 5, 7, 11, 13}) {
    if (taps % fused == 0) return {1, fused};
  }
  return {1};
}

}  // namespace

std::vector<Config> candidates(const Gemm& gemm, int multiprocessor_count) {
  std::vector<Config> configs;
  for (const Shape& shape : splits_floats(gemm) ? std::span<const Shape>(kShapesForSplitFloats) : kShapes) {
    if (shape.columns >= 2 * round_up(gemm.n, 32)) continue;
    for (const int fused_taps : tap_counts(gemm)) {
      for (const int depth : depths(gemm, fused_taps)) {
        const Config config{.tile_rows = shape.rows,
                            .tile_columns = shape.columns,
                            .tile_depth = depth,
                            .warpgroups = shape.warpgroups,
                            .teams = shape.teams,
                            .fused_taps = fused_taps,
                            .occupancy = shape.occupancy};
        add_clusters(gemm, config, multiprocessor_count, configs);
      }
    }
  }
  std::ranges::stable_sort(
      configs, {}, [&](const Config& config) { return estimate_nanoseconds(gemm, config, multiprocessor_count); });
  return configs;
}

}  // namespace camshaft::cuda::hopper
