#pragma once

#include "backends/cuda/fusion_rules.h"

namespace camshaft::cuda {

/// Brings a quantized graph's products into the forms that the families claim: bytes without zero points, or floats
/// times weights that are unpacked as they are read.
void lower_quantization(Graph& graph, const CudaFusionRules& families);

/// Kernels hold scalar constants as literals, so layers that differ only in their scales would each be compiled and
/// tuned. Simplifying undoes this.
void load_scales_from_memory(Graph& graph);

}  // namespace camshaft::cuda
