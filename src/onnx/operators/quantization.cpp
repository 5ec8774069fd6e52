#include "base/axis_range.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/narrow_types.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Value as_float32(Value x) { return cast(decode(x), DType::kFloat32); }
bool is_single(Value x) { return provably_equal(x.element_count(), 1); }

/// An element type attribute, where 0 also means absent.
DType dtype_or(const OnnxNode& node, std::string_view name, DType fallback) {
  return node.integer(name, 0) == 0 ? fallback : node.dtype(name);
}

/// A scale or zero point with one entry for each block along `axis`, repeated to the shape of `x`.
Value repeat_over_blocks(const OnnxNode& node, int position, Value x, int axis) {
  const int64_t block = node.positive_integer("block_size");
  Dims dims = x.dims();
  dims[axis] = ceil_div(x.dim(axis), block);
  const Value entries = unsqueeze(decode(input_with_dims(node, position, dims)), axis + 1);
  Dims repeated = entries.dims();
  repeated[axis + 1] = x.dim(axis).is_constant() ? min(block, x.dim(axis)) : block;
  dims[axis] *= repeated[axis + 1];
  return slice_axis(reshape(broadcast(entries, repeated), dims), axis, 0, x.dim(axis));
}

/// The scale or zero point of a QuantizeLinear or DequantizeLinear, decoded, and ready to broadcast against `x`.
Value spread_parameter(const OnnxNode& node, int position, Value x) {
  const Value scale = node.input(1);
  if (is_single(scale) || x.rank() == 0) return decode(node.scalar_input(position));
  const int axis = node.axis("axis", x.rank() == 1 ? 0 : 1, x.rank());
  if (node.integer("block_size", 0) != 0) return repeat_over_blocks(node, position, x, axis);
  // A vector whose length is not fixed may still turn out to hold one number for the whole tensor.
  const Value parameter = decode(node.input(position));
  node.require(
      both(parameter.rank() <= 1,
           either(equal(parameter.element_count(), x.dim(axis)), equal(parameter.element_count(), 1))),
      {.cause = fmt::format("input {} is not one number, or one for each position along axis {}", position, axis),
       .remedy = "set the axis attribute, or block_size for blocked quantization"});
  return broadcast(along_axis(parameter, axis, x.rank()), x.dims());
}

/// Rounds, shifts and saturates a float32 that has already been scaled. `zero_point` is decoded, or null.
Value quantize(Value scaled, Value zero_point, DType dtype, bool saturate = true) {
  const std::optional<Interval> range = integer_range(dtype);
  Value shifted = range ? round(scaled) : scaled;
  if (zero_point) shifted = shifted + as_float32(zero_point);
  if (!range) return encode(shifted, dtype, {.saturate = saturate});
  // The ends of a 32-bit range are not float32 numbers.
  if (bit_width(dtype) > 16) shifted = cast(shifted, DType::kFloat64);
  return encode(clamp(shifted, range->min, range->max), dtype);
}

Values import_quantize_linear(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = spread_parameter(node, 1, x);
  const Value zero_point = node.has_input(2) ? spread_parameter(node, 2, x) : Value();
  const DType dtype = dtype_or(node, "output_dtype", zero_point ? node.input(2).dtype() : DType::kUInt8);
  if (zero_point && node.input(2).dtype() != dtype) node.fail({.cause = "output_dtype is not the zero point's type"});

  const DType precision = dtype_or(node, "precision", is_float(scale.dtype()) ? scale.dtype() : DType::kFloat32);
  if (!is_float(precision)) node.fail({.cause = "the precision attribute is not a float type"});
  const Value scaled = cast(widened(cast(x, precision)) / widened(cast(scale, precision)), precision);
  return {quantize(as_float32(scaled), zero_point, dtype, node.flag("saturate", true))};
}

/// x - zero_point, exactly: as int32 for integers, and otherwise as float32. `zero_point` may be null.
Value centered(Value x, Value zero_point) {
  const DType dtype = integer_range(x.dtype()) ? DType::kInt32 : DType::kFloat32;
  const Value wide = cast(decode(x), dtype);
  return zero_point ? wide - cast(decode(zero_point), dtype) : wide;
}

Values import_dequantize_linear(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = spread_parameter(node, 1, x);
  const Value steps = centered(x, node.has_input(2) ? spread_parameter(node, 2, x) : Value());
  return {cast(as_float32(steps) * as_float32(scale), dtype_or(node, "output_dtype", scale.dtype()))};
}

Values import_dynamic_quantize_linear(const OnnxNode& node) {
  const Value x = as_float32(node.input(0));
  const Value low = min(reduce(x, axis_range(0, x.rank()), Combiner::kMin, false), 0.0);
  const Value high = max(reduce(x, axis_range(0, x.rank()), Combiner::kMax, false), 0.0);
  const Value scale = select(equal(low, high), 1.0, (high - low) / 255.0);
  const Value zero_point = quantize(-low / scale, {}, DType::kUInt8);
  return {quantize(x / scale, zero_point, DType::kUInt8), scale, zero_point};
}

/// A scale or zero point for a whole matrix, or for each of its rows (axis 0) or columns (axis 1). Null if omitted.
Value matrix_parameter(const OnnxNode& node, int position, int axis) {
  if (!node.has_input(position)) return {};
  const Value parameter = node.input(position);
  if (is_single(parameter)) return reshape(parameter, {});
  return parameter.rank() == 1 ? along_axis(parameter, axis, 2) : parameter;
}

/// An 8-bit matrix and its zero point, both moved by the same amount so that the matrix is int8.
struct SignedMatrix {
  Value values;
  Value zero_point;  ///< As int32.

  SignedMatrix(Value x, Value zero) {
    zero_point = zero ? cast(zero, DType::kInt32) : integer_scalar(x.graph(), DType::kInt32, 0);
    values = x.dtype() == DType::kInt8 ? x : bitcast(x ^ 0x80, DType::kInt8);
    if (x.dtype() == DType::kUInt8) zero_point = zero_point - 0x80;
  }
  Value sum_along(int axis) const {
    return reduce(cast(values, DType::kInt32), {values.rank() + axis}, Combiner::kSum);
  }
};

/// (a - a_zero) (b - b_zero) for matrices. Bytes are multiplied as they are, and the zero points applied afterwards.
Value centered_product(Value a, Value a_zero, Value b, Value b_zero) {
  const auto is_byte = [](Value x) { return is_integer(x.dtype()) && size_of(x.dtype()) == 1; };
  if (!is_byte(a) || !is_byte(b)) return matmul(as_float32(centered(a, a_zero)), as_float32(centered(b, b_zero)));
  const SignedMatrix left(a, a_zero);
  const SignedMatrix right(b, b_zero);
  const Value centered_row_sums = left.sum_along(-1) - left.zero_point * number_of(a.graph(), a.dim(-1), DType::kInt32);
  return matmul(left.values, right.values) - left.zero_point * right.sum_along(-2) -
         right.zero_point * centered_row_sums;
}

/// Applies `multiply` under NumPy's rule for vectors.
template <class Multiply>
Value as_matrices(Value a, Value b, const Multiply& multiply) {
  Value product = multiply(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1) product = squeeze(product, -2);
  return b.rank() == 1 ? squeeze(product, -1) : product;
}

Values import_matmul_integer(const OnnxNode& node) {
  return {as_matrices(node.input_of_min_rank(0, 1), node.input_of_min_rank(1, 1), [&](Value a, Value b) {
    return cast(centered_product(a, matrix_parameter(node, 2, 0), b, matrix_parameter(node, 3, 1)), DType::kInt32);
  })};
}

Values import_qlinear_matmul(const OnnxNode& node) {
  const DType dtype = node.input(7).dtype();
  const auto scale = [&](int position, int axis) {
    float_input(node, position);
    return as_float32(matrix_parameter(node, position, axis));
  };
  return {as_matrices(node.input_of_min_rank(0, 1), node.input_of_min_rank(3, 1), [&](Value a, Value b) {
    const Value sums = centered_product(a, matrix_parameter(node, 2, 0), b, matrix_parameter(node, 5, 1));
    const Value multiplier = scale(1, 0) * scale(4, 1) / scale(6, 0);
    return quantize(as_float32(sums) * multiplier, matrix_parameter(node, 7, 0), dtype);
  })};
}

/// A scale or zero point for all the filters or for each, laid along `axis`.
Value filter_parameter(const OnnxNode& node, int position, Value weights, int axis) {
  if (is_single(node.input(position))) return node.scalar_input(position);
  return along_axis(input_with_dims(node, position, {weights.dim(0)}), axis, weights.rank());
}

/// The convolution in int32. The zero point is taken off first, so that padding stands for it.
Value centered_convolution(const OnnxNode& node, int x_zero, int weights, int weights_zero) {
  const Value w = node.input_of_min_rank(weights, 3);
  return convolve(node, centered(node.input(0), node.has_input(x_zero) ? node.scalar_input(x_zero) : Value()),
                  centered(w, node.has_input(weights_zero) ? filter_parameter(node, weights_zero, w, 0) : Value()),
                  weights);
}

Values import_conv_integer(const OnnxNode& node) { return {centered_convolution(node, 2, 1, 3)}; }

Values import_qlinear_conv(const OnnxNode& node) {
  const Value weights = node.input(3);
  Value sums = centered_convolution(node, 2, 3, 5);
  if (node.has_input(8)) sums = sums + filter_parameter(node, 8, weights, 1);
  const Value multiplier = node.scalar_input(1) * filter_parameter(node, 4, weights, 1) / node.scalar_input(6);
  return {quantize(as_float32(sums) * multiplier, node.scalar_input(7), node.input(7).dtype())};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "ConvInteger", .since = 10, .lower = import_conv_integer},
    {.name = "DequantizeLinear", .since = 10, .lower = import_dequantize_linear},
    {.name = "DynamicQuantizeLinear", .since = 11, .lower = import_dynamic_quantize_linear},
    {.name = "MatMulInteger", .since = 10, .lower = import_matmul_integer},
    {.name = "QLinearConv", .since = 10, .lower = import_qlinear_conv},
    {.name = "QLinearMatMul", .since = 10, .lower = import_qlinear_matmul},
    {.name = "QuantizeLinear", .since = 10, .lower = import_quantize_linear},
    {.name = "DequantizeLinear", .lower = import_dequantize_linear, .domain = "com.microsoft"},
    {.name = "QuantizeLinear", .lower = import_quantize_linear, .domain = "com.microsoft"},
};

}  // namespace

OperatorTable quantization_operators() { return kOperators; }

}  // namespace camshaft
