// Adds QuantizeLinear and DequantizeLinear nodes to a model.
#pragma once

#include <map>

#include "tools/quantize/layers.h"

namespace camshaft {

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
                                  const ActivationRanges& ranges, Precision precision);
/// The same for their weights alone.
ModelSyntax with_quantized_weights(ModelSyntax model, std::span<const WeightedLayer> layers, WeightFormat format);

}  // namespace camshaft
