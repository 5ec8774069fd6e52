// Questions that several passes ask of a value. Each looks at a bounded number of nodes.
#pragma once

#include "ir/graph.h"

namespace camshaft {

inline bool is_product(Value value) { return is_matrix_product(value.op()) || is_convolution(value.op()); }
/// A reshape or transpose.
inline bool is_rearrangement(Value value) { return value.op() == Op::kReshape || value.op() == Op::kTranspose; }
/// Whether the node only copies elements of its operands.
bool moves_elements(Op op);

/// The operand of a broadcast, and any other value itself.
inline Value unbroadcast(Value value) { return value.op() == Op::kBroadcast ? value.operand(0) : value; }
/// A constant or a broadcast of one.
inline bool is_constant(Value value) { return unbroadcast(value).op() == Op::kConstant; }
/// Whether `value` is a short formula of constants, such as a weight that is left quantized.
bool is_constant_expression(Value value);
/// Whether `value` is a product, or maps and reshapes of one that its kernel could apply.
bool is_epilogue(Value value);
/// Whether `x` comes from a product, a norm or another sum, on whose last bit no two kernels agree.
bool follows_sum(Value x);
/// False if a change in the last bit could reach a floor, a comparison or the like, and so change much more.
bool tolerates_rounding(Value value);

/// The largest absolute value in a bool, integer or float tensor. NaN counts as infinity.
double largest_magnitude(const Tensor& tensor);
inline constexpr double kLeastHalfWeights = 0x1p-12;
/// Whether weights of this largest magnitude neither overflow float16 nor lose much to its subnormals.
inline bool weights_fit_half(double magnitude) {
  return magnitude == 0 || (magnitude >= kLeastHalfWeights && magnitude <= 65504);
}

}  // namespace camshaft
