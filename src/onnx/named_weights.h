// A model's weights by name, which are the initializers of its main graph.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "onnx/syntax.h"

namespace camshaft {

/// A model with its weights apart, so that they are neither copied nor held to protobuf's size limit.
struct SplitModel {
  std::string onnx;
  std::vector<NamedTensor> weights;

  static SplitModel of(ModelSyntax model);
  ModelSyntax joined() const;
};

/// Makes initializers of the Constant nodes that hold several floats, as some exporters write all weights.
void lift_constant_weights(ModelSyntax& model);

/// The initializers, then their copies by Identity nodes, which is how PyTorch exports weights that happen to be equal.
std::vector<NamedTensor> named_weights(const ModelSyntax& model);

/// Fails with every name that named_weights() lacks, and every type or shape that differs from its own.
void check_weights(const ModelSyntax& model, const std::map<std::string, Tensor>& weights);
void replace_weights(ModelSyntax& model, const std::map<std::string, Tensor>& weights);

/// Turns the weights that the shell-style patterns match into inputs with a default value.
void make_overridable(ModelSyntax& model, std::span<const std::string> patterns);

}  // namespace camshaft
