#pragma once

#include "onnx/onnx_node.h"

namespace camshaft {

/// A quantized tensor as DequantizeLinear takes it, with shapes that have been checked.
struct QuantizedTensor {
  Value levels;
  Value scales;
  Value zero_points;  ///< Optional.
  int axis = 1;
  /// The levels along `axis` that share a scale. With 0, there is one scale for each position along it, or one in all.
  int64_t block = 0;
};

/// The tensor's numbers, if it is a constant matrix of narrow integers or of blocks, which then stays packed. Else
/// null.
Value try_packed_matrix(const OnnxNode& node, const QuantizedTensor& tensor);

}  // namespace camshaft
