#include "tools/quantize/qdq_nodes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/dtypes.h"
#include "onnx/simplify/editor.h"
#include "passes/quantize_weights.h"
#include "reference/routines.h"
#include "tools/quantize/shared_ranges.h"

namespace camshaft {
namespace {

/// Of the two even numbers around the ideal zero point, the one that allows the finer steps. `low` is negative.
int64_t even_zero_point(double low, double high) {
  const double below = std::clamp(2 * std::floor(-low / (high - low) * 127.5), 2.0, 252.0);
  const auto step = [&](double zero_point) { return std::max(-low / zero_point, high / (255 - zero_point)); };
  return std::lround(step(below) < step(below + 2) ? below : below + 2);
}

struct Grid {
  float scale;
  Tensor zero_point;
};

Grid grid_for(const ActivationRange& range, Precision precision) {
  const auto usable = [](double step) {
    return std::isnormal(static_cast<float>(step)) ? static_cast<float>(step) : 1;
  };
  const double low = range.low;
  const double high = range.high;
  if (precision == Precision::kFp8) return {usable(std::max(-low, high) / Float8::kLargest), zero_tensor(kFloat8, {})};
  // An even zero point may be added before the rounding, which on a GPU makes it free.
  const int64_t zero_point = low < 0 ? even_zero_point(low, high) : 0;
  const double below = zero_point > 0 ? -low / static_cast<double>(zero_point) : 0;
  const double step = std::max(below, high / static_cast<double>(255 - zero_point));
  return {usable(step), tensor_of_ints(DType::kUInt8, {}, {&zero_point, 1})};
}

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
    const auto as_given = [&](const Tensor& x) { return layer.has_outputs_last ? reference::transpose(x, {1, 0}) : x; };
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
  std::string add_activation(const std::string& name, const ActivationRange& range, Precision precision) {
    std::string source = name;
    if (!range.smoothing.empty()) {
      const Tensor factors = floats_of(range.smoothing, {std::ssize(range.smoothing)});
      source = add_node("Mul", name + "_smoothed", {name, add_constant(name + "_smoothing", factors)});
    }
    const auto [scale, zero_point] = grid_for(range, precision);
    const std::string scale_name = add_constant(name + "_scale", floats_of({&scale, 1}, {}));
    const std::string zero_name = add_constant(name + "_zero_point", zero_point);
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

ModelSyntax with_quantized_layers(ModelSyntax model, std::span<const WeightedLayer> layers,
                                  const ActivationRanges& ranges, Precision precision) {
  const ActivationRanges shared = with_shared_ranges(model.graph, layers, ranges);
  const WeightFormat format = precision == Precision::kFp8 ? WeightFormat::kFp8 : WeightFormat::kInt8;
  std::vector<NodeSyntax>& nodes = model.graph.nodes;
  NodeAdder adder(model);
  Renames dequantized;
  Renames images;
  for (const WeightedLayer& layer : layers) {
    if (!layer.is_chosen()) continue;
    const ActivationRange& range = shared.at(layer.input);
    if (!dequantized.contains(layer.input))
      dequantized[layer.input] = adder.add_activation(layer.input, range, precision);
    if (layer.is_conv()) images[layer.input] = dequantized[layer.input];
    if (!layer.shortcut.empty() && shared.contains(layer.shortcut)) {
      images[layer.shortcut] = adder.add_activation(layer.shortcut, shared.at(layer.shortcut), precision);
    }
    const std::string weights = adder.add_weights(layer, unsmoothed(layer.matrix, range.smoothing), format);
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
