#pragma once

#include <camshaft/options.h>

#include "ir/graph.h"
#include "passes/node_patterns.h"

namespace camshaft {

/// The weights that share a scale in WeightFormat::kInt4.
inline constexpr int64_t kInt4Block = 32;
/// A smaller matrix saves too little to be worth its error.
inline constexpr int64_t kLeastQuantizedWeights = 4096;

/// A matrix rounded to the nearest levels.
struct RoundedRows {
  Tensor levels;  ///< int8, Float8 or uint4, in the matrix's shape.
  Tensor scales;  ///< [rows, blocks], where an 8-bit row is one block.
  Tensor zero_points;
};
/// `matrix` holds finite floats.
RoundedRows round_rows(const Tensor& matrix, WeightFormat format);

/// Gives matmuls quantized weights in place of float constants.
void quantize_weights(Graph& graph, WeightFormat format, const NodePatterns& kept);

}  // namespace camshaft
