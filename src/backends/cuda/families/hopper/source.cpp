#include "backends/cuda/families/hopper/source.h"

#include <utility>

#include "backends/cuda/families/hopper/layout.h"

namespace camshaft::cuda::hopper {
namespace {

std::string config_struct(const Gemm& gemm, const Config& config) {
  const std::pair<const char*, int64_t> fields[] = {
      {"kTileRows", config.tile_rows},
      {"kTileColumns", config.tile_columns},
      {"kTileDepth", config.tile_depth},
      {"kResultPack", pack_columns(gemm, config)},
      {"kWarpgroups", config.warpgroups},
      {"kTeams", config.teams},
      {"kClusterRows", config.cluster_rows},
      {"kClusterColumns", config.cluster_columns},
      {"kSplit", config.split},
      {"kFusedTaps", config.fused_taps},
      {"kTapRows", config.fused_taps > 1 ? geometry(gemm).width.dilation : 0},
      {"kRegisters", threads(gemm, config).consumer_registers},
      {"kProducerRegisters", threads(gemm, config).producer_registers},
      {"kScratchBytes", shared_layout(gemm, config).scratch_bytes},
      {"kTransformsA", gemm.transforms_a},
      {"kSplitsFloats", splits_floats(gemm)},
      {"kIsGrouped", gemm.groups > 1},
      {"kUnitColumns", unit_columns(gemm)},
      {"kHasBands", band_width(gemm, config) != 0},
      {"kHasColumnTail", gemm.n % (config.tile_columns * config.cluster_columns) != 0},
  };
  constexpr const char* kElementNames[] = {"Half", "BFloat16", "int8_t", "uint8_t", "Float8", "float", "float"};
  const bool is_integer = gemm.element == Element::kInt8 || gemm.element == Element::kUInt8;
  std::string text = std::string("struct HopperConfig {\n  using Element = ") +
                     kElementNames[static_cast<int>(gemm.element)] +
                     (is_integer ? ";\n  using Sum = int32_t;\n" : ";\n  using Sum = float;\n");
  for (const auto& [field, value] : fields) {
    text += std::string("  static constexpr int ") + field + " = " + std::to_string(value) + ";\n";
  }
  return text + "};\n";
}

std::string attributes(const Gemm& gemm, const Config& config) {
  std::string text = "__launch_bounds__(" + std::to_string(threads(gemm, config).count) + ", " +
                     std::to_string(config.occupancy) + ")";
  if (cluster_blocks(config) > 1) text += " __cluster_dims__(" + std::to_string(cluster_blocks(config)) + ", 1, 1)";
  return text;
}

}  // namespace

Source product_source(const Gemm& gemm, const Config& config, std::string_view fetch, std::string_view finish,
                      std::string_view fetch_a, std::string_view transform_a) {
  std::string lambdas = std::string(fetch) + ", " + std::string(finish);
  if (gemm.transforms_a) lambdas += ", " + std::string(fetch_a) + ", " + std::string(transform_a);
  return {.preamble = "#include \"hopper_product.cuh\"\n" + config_struct(gemm, config),
          .attributes = attributes(gemm, config),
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
