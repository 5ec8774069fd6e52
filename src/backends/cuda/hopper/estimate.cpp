#include "backends/cuda/hopper/estimate.h"

#include <algorithm>

#include "backends/cuda/hopper/layout.h"

namespace camshaft::cuda::hopper {

double estimate_cycles(const Problem& problem, const Config& config, int multiprocessor_count) {
  const Schedule tiles = schedule(problem, config);
  const SharedLayout shared = shared_layout(problem, config);
  const double rounds = double(divide_up(tiles.items * cluster_blocks(config), multiprocessor_count));
  const double steps = double(divide_up(tiles.steps, config.split));
  const double area = config.tile_rows * config.tile_columns;
  const double multiply =
      config.tile_rows * std::max(config.tile_columns, 64) * config.tile_depth * config.fused_taps / 2048.0;
  const double a_bytes = double(shared.a_stage_bytes) * (config.cluster_columns > 1 ? 0.7 : 1);
  const double b_bytes =
      double(shared.b_stage_bytes) * (config.cluster_rows > 1 ? 0.7 : 1) / (config.resident_b ? rounds : 1);
  const double load = (a_bytes + b_bytes) / 50;
  const double main_loop = steps * (std::max(multiply, load) + 0.15 * std::min(multiply, load));
  const double epilogue = area * (problem.epilogue_instructions / 128.0 + problem.epilogue_bytes / 24.0);
  const bool overlaps = config.teams * config.occupancy > 1;
  const double tile =
      overlaps ? std::max(main_loop, epilogue) + 0.1 * std::min(main_loop, epilogue) : main_loop + epilogue;
  return (rounds - 1) * tile + main_loop + epilogue + (config.occupancy > 1 ? 2500 : 3500) +
         (config.split > 1 ? 800 : 0);
}

}  // namespace camshaft::cuda::hopper
