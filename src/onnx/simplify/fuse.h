#pragma once

#include "onnx/simplify/facts.h"

namespace camshaft {

/// Merges a BatchNormalization, or a constant scale or shift of each channel, into the Conv before it, and a bias into
/// the MatMul of two matrices before it. The merged nodes are removed.
void fuse_into_weights(GraphSyntax& graph, Facts& facts, Editor& editor);

}  // namespace camshaft
