#include "ir/quantization.h"

#include "base/check.h"
#include "ir/builder.h"

namespace camshaft {
namespace {

constexpr int kSignBit = 0x80;

Value as_float32(Value x) { return cast(x, DType::kFloat32); }
Value as_int32(Value x) { return cast(x, DType::kInt32); }

Value add_elementwise(Op op, Value x, const Quantization& quantization, DType dtype) {
  check(compute_type(quantization.scale.dtype()) == DType::kFloat32 && is_level_type(quantization.zero_point.dtype()),
        "a quantization has a float scale and a zero point of one byte");
  Values operands{x, broadcast(quantization.scale, x.dims()), broadcast(quantization.zero_point, x.dims())};
  return x.graph().add(op, std::move(operands), {}, {{dtype, x.dims()}}).result();
}

QuantizedBlocks blocks_among(std::span<const Value> operands, const Node& node) {
  return {operands[0], operands[1], operands.size() > 2 ? operands[2] : Value(), node.attributes().integer("bits")};
}

IntegerFactors factors_among(const Values& operands) { return {operands[0], operands[1], operands[2], operands[3]}; }

Value expand_quantize(Value x, Value scale, Value zero_point) {
  if (zero_point.dtype() == kFloat8) return saturate(stored_as(x, DType::kFloat32) / scale, kFloat8);
  const double lowest = zero_point.dtype() == DType::kInt8 ? -kSignBit : 0;
  const Value shifted = round(stored_as(x, DType::kFloat32) / scale) + as_float32(zero_point);
  return cast(clamp(shifted, lowest, lowest + 255), zero_point.dtype());
}

Value expand_dequantize(Value levels, Value scale, Value zero_point) {
  return (levels.dtype() == kFloat8 ? widen_levels(levels) : as_float32(levels) - as_float32(zero_point)) * scale;
}

Value expand_blocks(const QuantizedBlocks& blocks, const Dim& depth) {
  const Value levels = widen_levels(unpack_bits(blocks.codes, blocks.bits));
  const auto zero_points = [&] {
    return as_float32(unsqueeze(slice_axis(unpack_bits(blocks.zero_points, blocks.bits), 1, 0, levels.dim(1)), 2));
  };
  const Value centered = blocks.zero_points ? levels - zero_points() : levels - blocks.middle();
  const Value whole = centered * unsqueeze(blocks.scales, 2);
  return slice_axis(reshape(whole, {whole.dim(0), whole.dim(1) * whole.dim(2)}), 1, 0, depth);
}

/// The zero point is taken off first, so that padding stands for it.
Value expand_integer_conv(const Node& node, const IntegerFactors& factors) {
  Dims filters(factors.right.rank(), 1);
  filters.front() = factors.right_zero_point.element_count();
  return conv(as_int32(factors.left) - as_int32(factors.left_zero_point),
              as_int32(factors.right) - as_int32(reshape(factors.right_zero_point, filters)), window_of(node),
              node.attributes().integer("groups"));
}

/// An 8-bit matrix and its zero point, both moved by the same amount so that the matrix is int8.
struct SignedMatrix {
  Value values;
  Value zero_point;  ///< As int32.

  SignedMatrix(Value x, Value zero) : values(x), zero_point(as_int32(zero)) {
    if (x.dtype() == DType::kInt8) return;
    values = with_other_sign(x);
    zero_point = zero_point - kSignBit;
  }
  Value row_sums() const { return reduce(as_int32(values), {-1}, Combiner::kSum); }
};

}  // namespace

std::optional<double> uniform_zero_point(Value zero_point) {
  return zero_point.dtype() == kFloat8 ? std::optional(0.0) : uniform_value(zero_point);
}

Value widen_levels(Value levels) { return levels.dtype() == kFloat8 ? decode_float8(levels) : as_float32(levels); }

Value quantize(Value x, const Quantization& quantization) {
  return add_elementwise(Op::kQuantize, x, quantization, quantization.zero_point.dtype());
}

Value dequantize(Value levels, const Quantization& quantization) {
  return add_elementwise(Op::kDequantize, levels, quantization, quantization.scale.dtype());
}

QuantizedBlocks QuantizedBlocks::of(const Node& node) {
  return blocks_among(std::span(node.operands()).subspan(node.op() == Op::kBlockMatmul ? 1 : 0), node);
}

Value dequantize_blocks(const QuantizedBlocks& blocks, const Dim& depth) {
  const Type type{blocks.scales.dtype(), {blocks.codes.dim(0), depth}};
  return blocks.codes.graph().add(Op::kDequantizeBlocks, blocks.operands(), {{"bits", blocks.bits}}, {type}).result();
}

Value unpack_bits(Value bytes, int64_t bits) {
  const int64_t per_byte = 8 / bits;
  if (per_byte == 1) return bytes;
  Dims dims = bytes.dims();
  dims.back() *= per_byte;
  const Value shifts = cast(iota(bytes.graph(), per_byte) * bits, DType::kUInt8);
  return reshape((unsqueeze(bytes, bytes.rank()) >> shifts) & ((1 << bits) - 1), dims);
}

Tensor pack_rows(const Tensor& levels, int depth_axis, int64_t rows, int64_t row_bytes) {
  const int bits = bit_width(levels.dtype());
  const bool is_signed =
      levels.dtype() == DType::kInt8 || levels.dtype() == DType::kInt4 || levels.dtype() == DType::kInt2;
  const unsigned sign_bit = is_signed ? 1U << (bits - 1) : 0;
  const Ints strides = strides_of(levels.shape());
  const int64_t row_stride = levels.shape()[1 - depth_axis] == 1 ? 0 : strides[1 - depth_axis];
  const int64_t depth = levels.shape()[depth_axis];
  const auto* const from = static_cast<const uint8_t*>(levels.data());
  const Tensor packed = zero_tensor(DType::kUInt8, {rows, row_bytes});
  uint8_t* const to = packed.elements<uint8_t>().data();
  constexpr int64_t kRun = 64;  // A transposing read finds this many cache lines still there for the next row.
  for (int64_t first = 0; first < depth; first += kRun) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t k = first; k < std::min(first + kRun, depth); ++k) {
        const unsigned code = (from[row * row_stride + k * strides[depth_axis]] ^ sign_bit) & ((1U << bits) - 1);
        to[row * row_bytes + k * bits / 8] |= code << (k * bits % 8);
      }
    }
  }
  return packed;
}

IntegerFactors IntegerFactors::of(const Node& node) { return factors_among(node.operands()); }

Value float8_product_like(const Node& product, Value left, Value right) {
  const Op op = is_convolution(product.op()) ? Op::kFloat8Conv : Op::kFloat8Matmul;
  const Type type{DType::kFloat32, product.result().dims()};
  return product.graph().add(op, {left, right}, product.attributes(), {type}).result();
}

Value integer_product_like(const Node& product, const IntegerFactors& factors) {
  const Op op = is_convolution(product.op()) ? Op::kIntegerConv : Op::kIntegerMatmul;
  const Type type{DType::kInt32, product.result().dims()};
  return product.graph().add(op, factors.operands(), product.attributes(), {type}).result();
}

Value centered_product(const IntegerFactors& factors) {
  const SignedMatrix left(factors.left, factors.left_zero_point);
  const SignedMatrix right(factors.right, factors.right_zero_point);
  const Value sums = matmul_transposed(left.values, right.values);
  const Value depth = as_int32(dim_value(sums.graph(), factors.left.dim(-1)));
  return sums - left.zero_point * move_axis(right.row_sums(), -1, -2) -
         right.zero_point * (left.row_sums() - left.zero_point * depth);
}

Value with_other_sign(Value bytes) {
  if (bytes.dtype() == DType::kUInt8) return bitcast(bytes ^ kSignBit, DType::kInt8);
  return bitcast(bytes, DType::kUInt8) ^ kSignBit;
}

Value expand_quantized(const Node& node, const Values& operands) {
  switch (node.op()) {
    case Op::kQuantize: return expand_quantize(operands[0], operands[1], operands[2]);
    case Op::kDequantize: return expand_dequantize(operands[0], operands[1], operands[2]);
    case Op::kDequantizeBlocks: return expand_blocks(blocks_among(operands, node), node.result().dim(1));
    case Op::kBlockMatmul: {
      const Value weights = expand_blocks(blocks_among(std::span(operands).subspan(1), node), operands[0].dim(1));
      return matmul_transposed(operands[0], weights);
    }
    case Op::kIntegerMatmul: return centered_product(factors_among(operands));
    case Op::kIntegerConv: return expand_integer_conv(node, factors_among(operands));
    case Op::kFloat8Matmul: return matmul_transposed(widen_levels(operands[0]), widen_levels(operands[1]));
    case Op::kFloat8Conv:
      return conv(widen_levels(operands[0]), widen_levels(operands[1]), window_of(node),
                  node.attributes().integer("groups"));
    default: fail_internal("only composites are expanded");
  }
}

}  // namespace camshaft
