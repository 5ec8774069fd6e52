#include "onnx/operators/quantization.h"

#include "base/axis_range.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/narrow_types.h"
#include "onnx/operators/packed_weights.h"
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
  return spread_over_blocks(decode(input_with_dims(node, position, dims)), x.dims(), axis, block);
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

/// The zero point of a QuantizeLinear or DequantizeLinear. Null if there is none, or if it is a float's and is zero.
Value zero_point_for(const OnnxNode& node, Value x) {
  if (!node.has_input(2)) return {};
  const Value spread = spread_parameter(node, 2, x);
  const std::optional<Tensor> codes =
      node.input(2).dtype() == kFloat8 ? node.try_constant(node.input(2)) : std::nullopt;
  const auto is_zero = [](uint8_t code) { return code == 0; };
  return codes && std::ranges::all_of(codes->elements<uint8_t>(), is_zero) ? Value() : spread;
}

/// The composites take bytes, with a zero point of the same type.
bool suits_composites(DType levels, Value zero_point) {
  return is_byte(levels) && (!zero_point || zero_point.dtype() == levels);
}

Value or_zero(Value zero_point, Graph& graph, DType dtype) { return zero_point ? zero_point : scalar(graph, dtype, 0); }

/// x - zero_point, exactly: as int32 for integers, and otherwise as float32. `zero_point` may be null.
Value centered(Value x, Value zero_point) {
  const DType dtype = integer_range(x.dtype()) ? DType::kInt32 : DType::kFloat32;
  const Value wide = cast(decode(x), dtype);
  return zero_point ? wide - cast(decode(zero_point), dtype) : wide;
}

Value requantize(Value scaled, Value zero_point, DType dtype, bool saturate = true) {
  return quantize_linear(scaled, {scalar(scaled.graph(), DType::kFloat32, 1), zero_point}, dtype, saturate);
}

Values import_quantize_linear(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = spread_parameter(node, 1, x);
  const Value zero_point = zero_point_for(node, x);
  const DType dtype = dtype_or(node, "output_dtype", node.has_input(2) ? node.input(2).dtype() : DType::kUInt8);
  if (node.has_input(2) && node.input(2).dtype() != dtype)
    node.fail({.cause = "output_dtype is not the zero point's type"});

  const DType precision = dtype_or(node, "precision", is_float(scale.dtype()) ? scale.dtype() : DType::kFloat32);
  if (!is_float(precision)) node.fail({.cause = "the precision attribute is not a float type"});
  const bool saturate = node.flag("saturate", true);
  if (precision == DType::kFloat32) return {quantize_linear(cast(x, precision), {scale, zero_point}, dtype, saturate)};
  const Value scaled = cast(widened(cast(x, precision)) / widened(cast(scale, precision)), precision);
  return {requantize(as_float32(scaled), zero_point, dtype, saturate)};
}

Values import_dequantize_linear(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = spread_parameter(node, 1, x);
  const Value zero_point = zero_point_for(node, x);
  const bool is_per_tensor = is_single(node.input(1)) || x.rank() == 0;
  const Value packed = try_packed_matrix(node, {.levels = x,
                                                .scales = node.input(1),
                                                .zero_points = node.optional_input(2),
                                                .axis = is_per_tensor ? 1 : node.axis("axis", x.rank() > 1, x.rank()),
                                                .block = is_per_tensor ? 0 : node.integer("block_size", 0)});
  const DType dtype = dtype_or(node, "output_dtype", scale.dtype());
  const Value y = packed ? packed : dequantize_linear(x, {scale, zero_point});
  return {is_half(dtype) ? stored_as(y, dtype) : cast(y, dtype)};
}

Values import_dynamic_quantize_linear(const OnnxNode& node) {
  const auto [levels, quantization] = quantize_dynamically(node.input(0));
  return {levels, quantization.scale, quantization.zero_point};
}

/// A scale or zero point for a whole matrix, or for each of its rows (axis 0) or columns (axis 1). Null if omitted.
Value matrix_parameter(const OnnxNode& node, int position, int axis) {
  if (!node.has_input(position)) return {};
  const Value parameter = node.input(position);
  if (is_single(parameter)) return reshape(parameter, {});
  return parameter.rank() == 1 ? along_axis(parameter, axis, 2) : parameter;
}

Value product_behind(Value x) {
  return x.op() == Op::kMatmul || x.op() == Op::kConv ? x : product_behind(x.operand(0));
}

/// (a - a_zero) (b - b_zero) for matrices. Bytes are multiplied as they are, and the zero points applied afterwards.
Value centered_matmul(Value a, Value a_zero, Value b, Value b_zero) {
  if (!is_byte(a.dtype()) || !is_byte(b.dtype())) {
    return matmul(as_float32(centered(a, a_zero)), as_float32(centered(b, b_zero)));
  }
  Graph& graph = a.graph();
  IntegerFactors factors{a, move_axis(b, -1, -2), or_zero(a_zero, graph, a.dtype()), or_zero(b_zero, graph, b.dtype())};
  const bool is_per_column = b_zero && b_zero.dims() == Dims{1, b.dim(-1)};
  if (b.rank() != 2 || factors.left_zero_point.rank() != 0 ||
      (factors.right_zero_point.rank() != 0 && !is_per_column) || !suits_composites(a.dtype(), a_zero) ||
      !suits_composites(b.dtype(), b_zero)) {
    return centered_product(factors);
  }
  if (is_per_column) factors.right_zero_point = squeeze(b_zero, 0);
  // The plain product checks the shapes, and flattens the batch.
  const Value plain = matmul_transposed(cast(factors.left, DType::kInt32), cast(factors.right, DType::kInt32));
  const Value matrices = product_behind(plain);
  factors.left = reshape(factors.left, matrices.operand(0).dims());
  factors.right = reshape(factors.right, matrices.operand(1).dims());
  return reshape(integer_product_like(matrices.node(), factors), plain.dims());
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
    return cast(centered_matmul(a, matrix_parameter(node, 2, 0), b, matrix_parameter(node, 3, 1)), DType::kInt32);
  })};
}

Values import_qlinear_matmul(const OnnxNode& node) {
  const DType dtype = node.input(7).dtype();
  const auto scale = [&](int position, int axis) {
    float_input(node, position);
    return as_float32(matrix_parameter(node, position, axis));
  };
  return {as_matrices(node.input_of_min_rank(0, 1), node.input_of_min_rank(3, 1), [&](Value a, Value b) {
    const Value sums = centered_matmul(a, matrix_parameter(node, 2, 0), b, matrix_parameter(node, 5, 1));
    const Value multiplier = scale(1, 0) * scale(4, 1) / scale(6, 0);
    return requantize(as_float32(sums) * multiplier, matrix_parameter(node, 7, 0), dtype);
  })};
}

/// A scale or zero point for all the filters or for each, laid along `axis`.
Value filter_parameter(const OnnxNode& node, int position, Value weights, int axis) {
  if (is_single(node.input(position))) return node.scalar_input(position);
  return along_axis(input_with_dims(node, position, {weights.dim(0)}), axis, weights.rank());
}

/// The convolution in int32.
Value centered_convolution(const OnnxNode& node, int x_zero, int weights, int weights_zero) {
  const Value x = node.input(0);
  const Value w = node.input_of_min_rank(weights, 3);
  const Value left_zero = node.has_input(x_zero) ? node.scalar_input(x_zero) : Value();
  const Value right_zero = node.has_input(weights_zero) ? filter_parameter(node, weights_zero, w, 0) : Value();
  // The zero point is taken off first, so that padding stands for it.
  const Value plain = convolve(node, centered(x, left_zero), centered(w, right_zero), weights);
  if (!suits_composites(x.dtype(), left_zero) || !suits_composites(w.dtype(), right_zero)) return plain;

  const Value images = product_behind(plain);
  const bool is_per_filter = right_zero && right_zero.rank() > 0;
  return channels_first(integer_product_like(
      images.node(), {reshape(channels_last(x), images.operand(0).dims()),
                      reshape(channels_last(w), images.operand(1).dims()), or_zero(left_zero, node.graph(), x.dtype()),
                      is_per_filter ? reshape(right_zero, {w.dim(0)}) : or_zero(right_zero, node.graph(), w.dtype())}));
}

Values import_conv_integer(const OnnxNode& node) { return {centered_convolution(node, 2, 1, 3)}; }

Values import_qlinear_conv(const OnnxNode& node) {
  const Value weights = node.input(3);
  Value sums = centered_convolution(node, 2, 3, 5);
  if (node.has_input(8)) sums = sums + filter_parameter(node, 8, weights, 1);
  const Value multiplier = node.scalar_input(1) * filter_parameter(node, 4, weights, 1) / node.scalar_input(6);
  return {requantize(as_float32(sums) * multiplier, node.scalar_input(7), node.input(7).dtype())};
}

/// Model Optimizer's operators have no zero point. A scale that is not one number follows the axis that it matches.
Value tensorrt_scale(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const bool keeps_axes = scale.rank() == x.rank() && node.integer("block_size", 0) == 0 && !is_single(scale);
  return keeps_axes ? broadcast(scale, x.dims()) : spread_parameter(node, 1, x);
}

template <DType kLevels>
Values import_tensorrt_quantize(const OnnxNode& node) {
  return {quantize_linear(widened(float_input(node, 0)), {tensorrt_scale(node), {}}, kLevels)};
}

Values import_tensorrt_dequantize(const OnnxNode& node) {
  const Value scale = float_input(node, 1);
  if (node.integer("block_size", 0) != 0) return import_dequantize_linear(node);
  return {stored_like(dequantize_linear(node.input(0), {tensorrt_scale(node), {}}), scale)};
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
    {.name = "TRT_FP8DequantizeLinear", .lower = import_tensorrt_dequantize, .domain = kAnyDomain},
    {.name = "TRT_FP8QuantizeLinear", .lower = import_tensorrt_quantize<DType::kFloat8E4M3FN>, .domain = kAnyDomain},
    {.name = "TRT_INT4DequantizeLinear", .lower = import_tensorrt_dequantize, .domain = kAnyDomain},
    {.name = "TRT_INT4QuantizeLinear", .lower = import_tensorrt_quantize<DType::kInt4>, .domain = kAnyDomain},
};

}  // namespace

Value quantize_linear(Value x, const Quantization& quantization, DType dtype, bool saturate) {
  const Value scale = as_float32(quantization.scale);
  const Value zero_point = quantization.zero_point;
  if (saturate && dtype == kFloat8 && !zero_point) {
    return quantize(broadcast(x, broadcast_dims(x.graph(), x.dims(), scale.dims())),
                    {scale, scalar(x.graph(), dtype, 0)});
  }
  if (suits_composites(dtype, zero_point)) {
    const Value zero = or_zero(zero_point, x.graph(), dtype);
    return quantize(broadcast(x, broadcast_dims(x.graph(), x.dims(), zero.dims())), {scale, zero});
  }
  const std::optional<Interval> range = integer_range(dtype);
  Value shifted = range ? round(x / scale) : x / scale;
  if (zero_point) shifted = shifted + as_float32(zero_point);
  if (!range) return encode(shifted, dtype, {.saturate = saturate});
  // The ends of a 32-bit range are not float32 numbers.
  if (bit_width(dtype) > 16) shifted = cast(shifted, DType::kFloat64);
  return encode(clamp(shifted, range->min, range->max), dtype);
}

Value dequantize_linear(Value levels, const Quantization& quantization) {
  const Value scale = as_float32(quantization.scale);
  const Value zero_point = quantization.zero_point;
  if (levels.dtype() == kFloat8 && !zero_point) {
    return dequantize(levels, {scale, scalar(levels.graph(), kFloat8, 0)});
  }
  if (!suits_composites(levels.dtype(), zero_point)) return as_float32(centered(levels, zero_point)) * scale;
  return dequantize(levels, {scale, or_zero(zero_point, levels.graph(), levels.dtype())});
}

DynamicLevels quantize_dynamically(Value numbers) {
  const Value x = as_float32(numbers);
  const Value low = min(reduce(x, axis_range(0, x.rank()), Combiner::kMin, false), 0.0);
  const Value high = max(reduce(x, axis_range(0, x.rank()), Combiner::kMax, false), 0.0);
  const Value scale = select(equal(low, high), 1.0, (high - low) / 255.0);
  const Quantization quantization{scale, quantize_linear(-low, {scale, {}}, DType::kUInt8)};
  return {quantize(x, quantization), quantization};
}

Value spread_over_blocks(Value entries, const Dims& dims, int axis, int64_t block) {
  Dims repeated = entries.dims();
  repeated.insert(repeated.begin() + axis + 1, dims[axis].is_constant() ? min(block, dims[axis]) : block);
  Dims whole = entries.dims();
  whole[axis] *= repeated[axis + 1];
  return slice_axis(reshape(broadcast(unsqueeze(entries, axis + 1), repeated), whole), axis, 0, dims[axis]);
}

OperatorTable quantization_operators() { return kOperators; }

}  // namespace camshaft
