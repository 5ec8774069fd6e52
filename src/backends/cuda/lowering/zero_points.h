// Tensor cores multiply bytes as they are, and pad with zeros. The zero points become terms of the epilogue.
#pragma once

#include "backends/cuda/fusion_rules.h"

namespace camshaft::cuda {

/// Whether the node is an integer product whose form without zero points a family claims.
bool can_remove_zero_points(const Node& node, const CudaFusionRules& families);
/// The same sums, from a product of int8 weights whose zero points are zero.
Value without_zero_points(const Node& product);

}  // namespace camshaft::cuda
