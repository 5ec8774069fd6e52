#include "backends/cuda/hopper/source.h"

#include <utility>

#include "backends/cuda/hopper/layout.h"

namespace camshaft::cuda::hopper {
namespace {

std::string config_struct(const Problem& problem, const Config& config) {
  const std::pair<const char*, int64_t> fields[] = {
      {"kTileRows", config.tile_rows},
      {"kTileColumns", config.tile_columns},
      {"kTileDepth", config.tile_depth},
      {"kWarpgroups", config.warpgroups},
      {"kTeams", config.teams},
      {"kClusterRows", config.cluster_rows},
      {"kClusterColumns", config.cluster_columns},
      {"kSplit", config.split},
      {"kFusedTaps", config.fused_taps},
      {"kRegisters", threads(problem, config).consumer_registers},
      {"kProducerRegisters", threads(problem, config).producer_registers},
      {"kScratchBytes", shared_layout(problem, config).scratch_bytes},
      {"kTransformsA", problem.transforms_a},
      {"kIsGrouped", problem.groups > 1},
      {"kUnitColumns", unit_columns(problem)},
      {"kHasColumnTail", problem.n % (config.tile_columns * config.cluster_columns) != 0},
  };
  std::string text = "struct HopperConfig {\n  using Element = ";
  text += problem.element == Element::kHalf ? "Half;\n" : "BFloat16;\n";
  for (const auto& [field, value] : fields) {
    text += std::string("  static constexpr int ") + field + " = " + std::to_string(value) + ";\n";
  }
  return text + "};\n";
}

std::string attributes(const Problem& problem, const Config& config) {
  std::string text = "__launch_bounds__(" + std::to_string(threads(problem, config).count) + ", " +
                     std::to_string(config.occupancy) + ")";
  if (cluster_blocks(config) > 1) text += " __cluster_dims__(" + std::to_string(cluster_blocks(config)) + ", 1, 1)";
  return text;
}

}  // namespace

Source product_source(const Problem& problem, const Config& config, std::string_view fetch, std::string_view finish,
                      std::string_view fetch_a, std::string_view transform_a) {
  std::string lambdas = std::string(fetch) + ", " + std::string(finish);
  if (problem.transforms_a) lambdas += ", " + std::string(fetch_a) + ", " + std::string(transform_a);
  return {.preamble = "#include \"hopper_product.cuh\"\n" + config_struct(problem, config),
          .attributes = attributes(problem, config),
          .parameter = "const __grid_constant__ camshaft::cuda::hopper::ProductParameters product",
          .call = "camshaft::cuda::hopper::product<HopperConfig>(product, " + lambdas + ");"};
}

Source merge_source() {
  return {.preamble = "#include \"hopper_statistics.cuh\"\n",
          .attributes = "__launch_bounds__(1024)",
          .parameter = "const __grid_constant__ camshaft::cuda::hopper::MergeParameters merge",
          .call = "camshaft::cuda::hopper::merge_statistics(merge);"};
}

}  // namespace camshaft::cuda::hopper
