#include "tools/quantize/layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "onnx/simplify/editor.h"
#include "passes/quantize_weights.h"
#include "passes/queries.h"
#include "reference/routines.h"

namespace camshaft {
namespace {

/// With fewer terms in each sum, or fewer sums, converting the numbers costs what the product saves.
constexpr int64_t kLeastDepth = 32;
constexpr int64_t kLeastChannels = 8;

int64_t integer_attribute(const NodeSyntax& node, std::string_view name, int64_t fallback) {
  const auto* const value = find_attribute<int64_t>(node, name);
  return value != nullptr ? *value : fallback;
}

std::string reason_to_skip(const NodeSyntax& node, const Tensor& matrix, const BuildOptions& build) {
  if (NodePatterns(build.keep_fp32).matches(node.name, node.op_type)) return "it is named to be kept";
  if (matrix.dtype() != DType::kFloat32) return fmt::format("its weights are {}, not float32", name_of(matrix.dtype()));
  if (!std::isfinite(largest_magnitude(matrix))) return "its weights are not finite";
  if (!is_quantized(build.precision)) {
    return matrix.element_count() < kLeastQuantizedWeights ? "its weights are too few to matter" : "";
  }
  if (integer_attribute(node, "group", 1) != 1) return "a grouped convolution is no faster in eight bits";
  if (integer_attribute(node, "transA", 0) != 0) return "its input is transposed";
  const bool is_thin = matrix.shape()[0] < kLeastChannels || matrix.shape()[1] < kLeastDepth;
  return is_thin ? "it is too thin to be faster in eight bits" : "";
}

void find_shortcuts(const GraphSyntax& graph, std::vector<WeightedLayer>& layers) {
  std::map<std::string_view, int> readers;
  for (const NodeSyntax& node : graph.nodes) {
    for (const std::string& input : node.inputs) ++readers[input];
  }
  std::map<std::string_view, WeightedLayer*> makers;
  for (WeightedLayer& layer : layers) {
    const std::string& output = graph.nodes[layer.position].outputs.at(0);
    if (layer.is_conv() && readers[output] == 1) makers[output] = &layer;
  }
  const auto is_made = [&](const std::string& name) { return makers.contains(name); };
  for (const NodeSyntax& node : graph.nodes) {
    if (node.op_type != "Add" || node.inputs.empty() || !std::ranges::all_of(node.inputs, is_made)) continue;
    const auto position = [&](const std::string& name) { return makers.at(name)->position; };
    const std::string& earlier = *std::ranges::min_element(node.inputs, {}, position);
    makers.at(earlier)->shortcut = earlier;
  }
}

}  // namespace

std::vector<WeightedLayer> find_layers(const ModelSyntax& model, const BuildOptions& build) {
  std::map<std::string_view, const Tensor*> initializers;
  for (const NamedTensor& initializer : model.graph.initializers) initializers[initializer.name] = &initializer.tensor;
  std::vector<WeightedLayer> layers;
  for (size_t position = 0; position < model.graph.nodes.size(); ++position) {
    const NodeSyntax& node = model.graph.nodes[position];
    const bool is_conv = node.op_type == "Conv" && is_quantized(build.precision);
    if (!node.domain.empty() || (!is_conv && node.op_type != "Gemm" && node.op_type != "MatMul")) continue;
    if (node.inputs.size() < 2 || !initializers.contains(node.inputs[1]) || initializers.contains(node.inputs[0]))
      continue;
    const Tensor& weights = *initializers.at(node.inputs[1]);
    if ((is_conv ? weights.rank() < 3 : weights.rank() != 2) || weights.element_count() == 0) continue;

    const bool has_outputs_last = !is_conv && integer_attribute(node, "transB", 0) == 0;
    const int64_t rows = weights.shape().front();
    const Tensor matrix = has_outputs_last ? reference::transpose(weights, {1, 0})
                                           : weights.reshaped({rows, weights.element_count() / rows});
    layers.push_back({.report = {node.name, node.op_type, reason_to_skip(node, matrix, build)},
                      .position = position,
                      .input = node.inputs[0],
                      .matrix = matrix,
                      .weight_shape = weights.shape(),
                      .has_outputs_last = has_outputs_last});
  }
  find_shortcuts(model.graph, layers);
  return layers;
}

}  // namespace camshaft
