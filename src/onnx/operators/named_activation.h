// Activation functions that an attribute names, as the recurrent and fused operators do.
#pragma once

#include <span>
#include <string_view>

#include "onnx/onnx_node.h"

namespace camshaft {

struct NamedActivation {
  std::string_view name;
  int parameter_count = 0;  ///< None, alpha, or alpha and beta.
  double alpha = 0;
  double beta = 0;
  Value (*formula)(Value x, double alpha, double beta) = nullptr;

  Value operator()(Value x) const { return formula(x, alpha, beta); }
};

/// With its default parameters. Names match whatever their case. Fails with the list of names if there is none.
NamedActivation activation_named(const OnnxNode& node, std::string_view name);

}  // namespace camshaft
