// The layers of an ONNX model that can be quantized.
#pragma once

#include <camshaft/quantize.h>

#include "onnx/syntax.h"

namespace camshaft {

/// A Conv, Gemm or MatMul of the main graph whose weights are an initializer.
struct WeightedLayer {
  QuantizationReport::Layer report;
  size_t position = 0;  ///< Among the graph's nodes.
  std::string input;
  /// Its output, if that waits in memory to be added to a later convolution's.
  std::string shortcut;
  /// As [output channels, all that each sums over].
  Tensor matrix;
  Shape weight_shape;
  bool has_outputs_last = false;

  bool is_conv() const { return report.op_type == "Conv"; }
  bool is_chosen() const { return report.reason.empty(); }
};

/// Those that `build` keeps in floats, or that quantizing would not speed up, come with their reasons.
std::vector<WeightedLayer> find_layers(const ModelSyntax& model, const BuildOptions& build);

}  // namespace camshaft
