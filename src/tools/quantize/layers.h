// The layers of an ONNX model that can be quantized, and the nodes that quantize them.
#pragma once

#include <camshaft/quantize.h>

#include <map>

#include "onnx/syntax.h"

namespace camshaft {

/// A Conv, Gemm or MatMul of the main graph whose weights are an initializer.
struct WeightedLayer {
  QuantizationReport::Layer report;
  size_t position = 0;  ///< Among the graph's nodes.
  std::string input;
  /// As [output channels, all that each sums over].
  Tensor matrix;
  Shape weight_shape;
  bool has_outputs_last = false;

  bool is_conv() const { return report.op_type == "Conv"; }
  bool is_chosen() const { return report.reason.empty(); }
};

/// Those that `build` keeps in floats, or that quantizing would not speed up, come with their reasons.
std::vector<WeightedLayer> find_layers(const ModelSyntax& model, const BuildOptions& build);

/// How one activation is quantized.
struct ActivationRange {
  /// Of the smoothed numbers. Zero lies within.
  float low = 0;
  float high = 0;
  /// Optional: for each position of the last axis, a factor that the weights make up for.
  std::vector<float> smoothing;
};
using ActivationRanges = std::map<std::string, ActivationRange>;

/// The model with its chosen layers in eight bits.
ModelSyntax with_quantized_layers(ModelSyntax model, std::span<const WeightedLayer> layers,
                                  const ActivationRanges& ranges);
/// The same for their weights alone.
ModelSyntax with_quantized_weights(ModelSyntax model, std::span<const WeightedLayer> layers, WeightFormat format);

}  // namespace camshaft
