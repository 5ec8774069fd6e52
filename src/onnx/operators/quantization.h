// Quantizing and dequantizing in any of ONNX's types. Bytes become composites, and the other types arithmetic.
#pragma once

#include "ir/quantization.h"

namespace camshaft {

/// `x` is float32. In these two, the zero point may be null.
Value quantize_linear(Value x, const Quantization& quantization, DType dtype, bool saturate = true);
/// Gives float32.
Value dequantize_linear(Value levels, const Quantization& quantization);

struct DynamicLevels {
  Value levels;
  Quantization quantization;
};
/// As DynamicQuantizeLinear does.
DynamicLevels quantize_dynamically(Value numbers);

/// Repeats each entry along `axis` for its block of a tensor of the shape `dims`.
Value spread_over_blocks(Value entries, const Dims& dims, int axis, int64_t block);

}  // namespace camshaft
