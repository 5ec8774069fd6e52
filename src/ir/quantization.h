// The composites of quantized models. Op describes each.
#pragma once

#include "base/dtypes.h"
#include "ir/graph.h"

namespace camshaft {

inline bool is_byte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
/// The types that quantize gives and dequantize takes.
inline bool is_level_type(DType dtype) { return is_byte(dtype) || dtype == kFloat8; }
/// The number that a zero point is throughout, if that is known.
std::optional<double> uniform_zero_point(Value zero_point);
/// Levels, or a zero point of a byte type, as float32.
Value widen_levels(Value levels);

/// real = (level - zero_point) * scale. Both broadcast against the tensor that they describe.
struct Quantization {
  Value scale;
  Value zero_point;
};
Value quantize(Value x, const Quantization& quantization);
/// The result is stored as the scale is.
Value dequantize(Value levels, const Quantization& quantization);

/// A matrix whose rows are quantized in blocks.
struct QuantizedBlocks {
  Value codes;
  Value scales;
  Value zero_points;  ///< Optional.
  int64_t bits = 4;

  /// From a dequantize_blocks or a block_matmul.
  static QuantizedBlocks of(const Node& node);
  /// The code that stands for zero if there are no zero points.
  int64_t middle() const { return codes.dtype() != DType::kUInt8 ? 0 : int64_t{1} << (bits - 1); }
  Values operands() const { return zero_points ? Values{codes, scales, zero_points} : Values{codes, scales}; }
};
/// The first `depth` numbers of each row, stored as the scales are.
Value dequantize_blocks(const QuantizedBlocks& blocks, const Dim& depth);
/// Each byte of the last axis as the numbers of `bits` bits that it holds, low bits first.
Value unpack_bits(Value bytes, int64_t bits);
/// A matrix of integers, one to a byte, as unsigned codes in `rows` of `row_bytes`. Its axis `depth_axis` runs along
/// the rows, and an axis of extent 1 repeats.
Tensor pack_rows(const Tensor& levels, int depth_axis, int64_t rows, int64_t row_bytes);

/// The operands of an integer product.
struct IntegerFactors {
  Value left;
  Value right;
  Value left_zero_point;
  Value right_zero_point;

  static IntegerFactors of(const Node& node);
  Values operands() const { return {left, right, left_zero_point, right_zero_point}; }
};
/// `product`, a matmul of matrices or a convolution that is not transposed, on other factors of the same shapes.
Value float8_product_like(const Node& product, Value left, Value right);
Value integer_product_like(const Node& product, const IntegerFactors& factors);
/// (left - its zero point) times the transpose of (right - its zero point), in primitives. The zero points broadcast
/// against the product, and the leading axes against each other.
Value centered_product(const IntegerFactors& factors);

/// The same bytes, counted from the other end of the range: int8 as uint8 + 128, or uint8 as int8 - 128.
Value with_other_sign(Value bytes);

/// For expand_composite().
Value expand_quantized(const Node& node, const Values& operands);

}  // namespace camshaft
