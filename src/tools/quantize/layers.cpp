#include "tools/quantize/layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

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
  if (build.precision != Precision::kInt8) {
    return matrix.element_count() < kLeastQuantizedWeights ? "its weights are too few to matter" : "";
  }
  if (integer_attribute(node, "group", 1) != 1) return "a grouped convolution is no faster in eight bits";
  if (integer_attribute(node, "transA", 0) != 0) return "its input is transposed";
  const bool is_thin = matrix.shape()[0] < kLeastChannels || matrix.shape()[1] < kLeastDepth;
  return is_thin ? "it is too thin to be faster in eight bits" : "";
}

Tensor transposed(const Tensor& matrix) { return reference::transpose(matrix, {1, 0}); }

Tensor floats_of(std::span<const float> numbers, const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  std::ranges::copy(numbers, tensor.elements<float>().begin());
  return tensor;
}

class NodeAdder {
 public:
  explicit NodeAdder(ModelSyntax& model) : graph_(model.graph), editor_(model, options_) {}

  /// Returns the name of the dequantized weights.
  std::string add_weights(const WeightedLayer& layer, const Tensor& matrix, WeightFormat format) {
    RoundedRows rounded = round_rows(matrix, format);
    const bool is_blocked = format == WeightFormat::kInt4;
    const auto as_given = [&](const Tensor& x) { return layer.has_outputs_last ? transposed(x) : x; };
    const auto parameter = [&](const Tensor& x) { return is_blocked ? as_given(x) : x.reshaped({x.element_count()}); };
    std::vector<AttributeSyntax> attributes{{"axis", int64_t{layer.has_outputs_last != is_blocked}}};
    if (is_blocked) attributes.push_back({"block_size", kInt4Block});
    const std::string stem = layer.report.name + "/weights";
    return add_node("DequantizeLinear", stem,
                    {add_constant(stem + "_levels", as_given(rounded.levels).reshaped(layer.weight_shape)),
                     add_constant(stem + "_scale", parameter(rounded.scales)),
                     add_constant(stem + "_zero_point", parameter(rounded.zero_points))},
                    std::move(attributes));
  }

  /// Returns the name of the dequantized activation.
  std::string add_activation(const std::string& name, const ActivationRange& range) {
    std::string source = name;
    if (!range.smoothing.empty()) {
      const Tensor factors = floats_of(range.smoothing, {std::ssize(range.smoothing)});
      source = add_node("Mul", name + "_smoothed", {name, add_constant(name + "_smoothing", factors)});
    }
    const auto step = static_cast<float>((double{range.high} - range.low) / 255);
    const float scale = std::isnormal(step) ? step : 1;
    const int64_t zero_point = std::lround(-range.low / scale);
    const std::string scale_name = add_constant(name + "_scale", floats_of({&scale, 1}, {}));
    const std::string zero_name =
        add_constant(name + "_zero_point", tensor_of_ints(DType::kUInt8, {}, {&zero_point, 1}));
    const std::string levels = add_node("QuantizeLinear", name + "_levels", {source, scale_name, zero_name});
    return add_node("DequantizeLinear", name + "_dequantized", {levels, scale_name, zero_name});
  }

  void finish() {
    order_nodes(graph_);
    editor_.remove_unused(graph_);
  }

 private:
  std::string add_constant(const std::string& stem, Tensor tensor) {
    return graph_.initializers.emplace_back(NamedTensor{editor_.fresh_name(stem), std::move(tensor)}).name;
  }

  std::string add_node(const std::string& op_type, const std::string& stem, std::vector<std::string> inputs,
                       std::vector<AttributeSyntax> attributes = {}) {
    const std::string output = editor_.fresh_name(stem);
    graph_.nodes.push_back({.name = fmt::format("{}/{}", output, op_type),
                            .op_type = op_type,
                            .inputs = std::move(inputs),
                            .outputs = {output},
                            .attributes = std::move(attributes)});
    return output;
  }

  GraphSyntax& graph_;
  SimplifyOptions options_;
  Editor editor_;
};

Tensor unsmoothed(const Tensor& matrix, std::span<const float> smoothing) {
  if (smoothing.empty()) return matrix;
  const Tensor scaled = copy_of(matrix);
  const std::span<float> numbers = scaled.elements<float>();
  for (size_t row = 0; row < numbers.size(); row += smoothing.size()) {
    for (size_t k = 0; k < smoothing.size(); ++k) numbers[row + k] /= smoothing[k];
  }
  return scaled;
}

}  // namespace

std::vector<WeightedLayer> find_layers(const ModelSyntax& model, const BuildOptions& build) {
  std::map<std::string_view, const Tensor*> initializers;
  for (const NamedTensor& initializer : model.graph.initializers) initializers[initializer.name] = &initializer.tensor;
  std::vector<WeightedLayer> layers;
  for (size_t position = 0; position < model.graph.nodes.size(); ++position) {
    const NodeSyntax& node = model.graph.nodes[position];
    const bool is_conv = node.op_type == "Conv" && build.precision == Precision::kInt8;
    if (!node.domain.empty() || (!is_conv && node.op_type != "Gemm" && node.op_type != "MatMul")) continue;
    if (node.inputs.size() < 2 || !initializers.contains(node.inputs[1]) || initializers.contains(node.inputs[0]))
      continue;
    const Tensor& weights = *initializers.at(node.inputs[1]);
    if ((is_conv ? weights.rank() < 3 : weights.rank() != 2) || weights.element_count() == 0) continue;

    const bool has_outputs_last = !is_conv && integer_attribute(node, "transB", 0) == 0;
    const int64_t rows = weights.shape().front();
    const Tensor matrix =
        has_outputs_last ? transposed(weights) : weights.reshaped({rows, weights.element_count() / rows});
    layers.push_back({.report = {node.name, node.op_type, reason_to_skip(node, matrix, build)},
                      .position = position,
                      .input = node.inputs[0],
                      .matrix = matrix,
                      .weight_shape = weights.shape(),
                      .has_outputs_last = has_outputs_last});
  }
  return layers;
}

ModelSyntax with_quantized_layers(ModelSyntax model, std::span<const WeightedLayer> layers,
                                  const ActivationRanges& ranges) {
  std::vector<NodeSyntax>& nodes = model.graph.nodes;
  NodeAdder adder(model);
  Renames dequantized;
  Renames images;
  for (const WeightedLayer& layer : layers) {
    if (!layer.is_chosen()) continue;
    const ActivationRange& range = ranges.at(layer.input);
    if (!dequantized.contains(layer.input)) dequantized[layer.input] = adder.add_activation(layer.input, range);
    if (layer.is_conv()) images[layer.input] = dequantized[layer.input];
    const std::string weights =
        adder.add_weights(layer, unsmoothed(layer.matrix, range.smoothing), WeightFormat::kInt8);
    nodes[layer.position].inputs[0] = dequantized[layer.input];
    nodes[layer.position].inputs[1] = weights;
  }
  // An image that a residual or a concat also reads is then stored only as bytes. A transformer's residual stream is
  // left alone, since it has outliers.
  for (NodeSyntax& node : nodes) {
    if (node.domain.empty() && (node.op_type == "Add" || node.op_type == "Concat")) rename_uses(node, images);
  }
  adder.finish();
  return model;
}

ModelSyntax with_quantized_weights(ModelSyntax model, std::span<const WeightedLayer> layers, WeightFormat format) {
  NodeAdder adder(model);
  for (const WeightedLayer& layer : layers) {
    if (!layer.is_chosen()) continue;
    const std::string weights = adder.add_weights(layer, layer.matrix, format);
    model.graph.nodes[layer.position].inputs[1] = weights;
  }
  adder.finish();
  return model;
}

}  // namespace camshaft
