// Tensor cores multiply bytes as they are, and pad with zeros. The zero points become terms of the epilogue.
#pragma once

#include "backends/cuda/fusion_rules.h"
#include "ir/rewriter.h"

namespace camshaft::cuda {

/// Whether the node is an integer product whose form without zero points a family claims.
bool can_remove_zero_points(const Node& node, const CudaFusionRules& families);
/// The same sums, from a product of int8 weights whose zero points are zero.
Value without_zero_points(const Node& product);

/// (sums - correction) * scale + bias  ->  sums * scale + another bias, which spares an epilogue a load and a step.
Outcome fold_zero_points_into_bias(Rewriter& rewriter, Value root);

}  // namespace camshaft::cuda
