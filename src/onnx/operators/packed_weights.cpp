// Weights of 2, 4 or 8 bits with a scale for each block, which stay packed in engine files and in memory.
#include "onnx/operators/packed_weights.h"

#include "base/rounding.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/narrow_types.h"
#include "onnx/operators/quantization.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

int64_t bits_of(const OnnxNode& node) {
  const int64_t bits = node.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || node.positive_integer("block_size", 128) * bits % 8 != 0 ||
      node.flag("weight_prepacked")) {
    node.fail(
        {.cause = "the weights are not in plain blocks of 2, 4 or 8 bits", .remedy = "quantize them in that way"});
  }
  return bits;
}

Value packed_input(const OnnxNode& node, int position, const Dims& dims) {
  if (node.input(position).dtype() != DType::kUInt8) node.fail({.cause = "the packed weights are not uint8"});
  return reshape(node.input(position), dims);
}

/// The older forms of MatMulNBits: zero points that are floats, or a table of each position's block.
Value dequantize_irregular(const OnnxNode& node, const QuantizedBlocks& blocks, const Dim& depth, int64_t block) {
  const Dims per_block = blocks.scales.dims();
  const Value block_of =
      node.has_input(4) ? resize_axis(node.input_of_rank(4, 1), 0, depth, 0) : iota(node.graph(), depth) / block;
  const auto spread = [&](Value x) { return gather(cast(reshape(x, per_block), DType::kFloat32), 1, {block_of}); };
  const Value zero_points =
      blocks.zero_points  ? slice_axis(unpack_bits(blocks.zero_points, blocks.bits), 1, 0, per_block[1])
      : node.has_input(3) ? node.input(3)
                          : full(node.graph(), {DType::kFloat32, per_block}, 1 << (blocks.bits - 1));
  const Value levels = reshape(unpack_bits(blocks.codes, blocks.bits), {per_block[0], per_block[1] * block});
  return (cast(slice_axis(levels, 1, 0, depth), DType::kFloat32) - spread(zero_points)) * spread(blocks.scales);
}

Values import_matmul_n_bits(const OnnxNode& node) {
  const Value a = float_input(node, 0);
  const Dim rows = node.positive_integer("N");
  const Dim depth = node.positive_integer("K");
  const int64_t bits = bits_of(node);
  const int64_t block = node.positive_integer("block_size");
  const Dim count = ceil_div(depth, block);
  const bool has_packed_zero_points = node.has_input(3) && !is_float(node.input(3).dtype());
  const QuantizedBlocks blocks{
      .codes = packed_input(node, 1, {rows, count, block * bits / 8}),
      .scales = cast(reshape(node.input(2), {rows, count}), DType::kFloat32),
      .zero_points = has_packed_zero_points ? packed_input(node, 3, {rows, ceil_div(count * bits, 8)}) : Value(),
      .bits = bits};
  const bool is_irregular = node.has_input(4) || node.has_input(3) != has_packed_zero_points;
  const Value weights =
      is_irregular ? dequantize_irregular(node, blocks, depth, block) : dequantize_blocks(blocks, depth);
  const Value y =
      matmul(a, transpose(is_half(a.dtype()) ? stored_as(weights, a.dtype()) : cast(weights, a.dtype()), {1, 0}));
  return {node.has_input(5) ? y + input_with_dims(node, 5, {rows}) : y};
}

/// GatherBlockQuantized's table, where it is bytes that hold `bits` bits a number along their last axis.
Value dequantize_byte_table(const OnnxNode& node, int axis, int64_t block) {
  const int64_t bits = bits_of(node);
  Dims dims = to_dims(node.needed_shape(0));
  if (axis != std::ssize(dims) - 1) node.fail({.cause = "uint8 data is quantized along another axis than its last"});
  const Dim rows = product(std::span(dims).first(axis));
  const Value bytes = packed_input(node, 0, {rows, dims.back()});
  dims.back() *= 8 / bits;
  const Dim count = ceil_div(dims.back(), block);
  const QuantizedBlocks blocks{
      .codes = reshape(resize_axis(bytes, 1, count * (block * bits / 8), 0), {rows, count, block * bits / 8}),
      .scales = cast(reshape(node.input(2), {rows, count}), DType::kFloat32),
      .zero_points = node.has_input(3) ? packed_input(node, 3, {rows, ceil_div(count * bits, 8)}) : Value(),
      .bits = bits};
  return reshape(dequantize_blocks(blocks, dims.back()), dims);
}

/// The same, where it is a tensor of a narrow type. Scales may repeat along the other axes.
Value dequantize_narrow_table(const OnnxNode& node, int axis, int64_t block) {
  const Value levels = node.input(0);
  Dims per_block = levels.dims();
  per_block[axis] = ceil_div(per_block[axis], block);
  const Value scales = broadcast(node.input(2), per_block);
  const Value zero_points = node.has_input(3) ? input_with_dims(node, 3, per_block) : Value();
  if (const Value packed = try_packed_matrix(node, {levels, scales, zero_points, axis, block})) return packed;
  const auto spread = [&](Value x) { return x ? spread_over_blocks(decode(x), levels.dims(), axis, block) : x; };
  return dequantize_linear(levels, {spread(scales), spread(zero_points)});
}

Values import_gather_block_quantized(const OnnxNode& node) {
  const Value data = node.input_of_min_rank(0, 1);
  const Value scales = float_input(node, 2);
  const int axis = node.axis("quantize_axis", 1, data.rank());
  const int64_t block = node.integer("block_size", 128) == 0 ? std::max<int64_t>(node.needed_extent(0, axis), 1)
                                                             : node.positive_integer("block_size", 128);
  const Value table = data.dtype() == DType::kUInt8 ? dequantize_byte_table(node, axis, block)
                                                    : dequantize_narrow_table(node, axis, block);
  return {cast(gather(table, node.axis("gather_axis", 0, data.rank()), {node.input(1)}), scales.dtype())};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "GatherBlockQuantized", .lower = import_gather_block_quantized, .domain = kMicrosoftDomain},
    {.name = "MatMulNBits", .lower = import_matmul_n_bits, .domain = kMicrosoftDomain},
};

}  // namespace

Value try_packed_matrix(const OnnxNode& node, const QuantizedTensor& tensor) {
  const DType dtype = tensor.levels.dtype();
  if (tensor.levels.rank() != 2 || !integer_range(dtype) || bit_width(dtype) > (tensor.block > 0 ? 8 : 4)) return {};
  const int64_t bits = bit_width(dtype);
  if (tensor.block * bits % 8 != 0 || !tensor.scales.element_count().is_constant()) return {};
  if (tensor.zero_points && tensor.zero_points.dtype() != dtype) return {};
  const std::optional<Tensor> levels = node.try_constant(tensor.levels);
  const std::optional<Tensor> zero_points =
      tensor.zero_points ? node.try_constant(tensor.zero_points) : zero_tensor(dtype, {});
  if (!levels || !zero_points || levels->element_count() == 0) return {};

  const int depth_axis = tensor.block > 0 ? tensor.axis : 1 - tensor.axis;
  const int64_t rows = levels->shape()[1 - depth_axis];
  const int64_t depth = levels->shape()[depth_axis];
  const int64_t block = tensor.block > 0 && tensor.block < depth ? tensor.block : round_up(depth, 8 / bits);
  const int64_t count = divide_up(depth, block);
  const Tensor codes = pack_rows(*levels, depth_axis, rows, count * block * bits / 8);

  Graph& graph = node.graph();
  const auto by_rows = [&](Value x) {
    if (x.rank() != 2) return broadcast(reshape(x, {x.element_count(), 1}), {rows, count});
    return broadcast(depth_axis == 0 ? transpose(x, {1, 0}) : x, {rows, count});
  };
  QuantizedBlocks blocks{.codes = constant(graph, codes.reshaped({rows, count, block * bits / 8})),
                         .scales = cast(decode(by_rows(tensor.scales)), DType::kFloat32),
                         .bits = bits};
  // Once they are unsigned, signed levels have their zero in the middle.
  if (tensor.zero_points || integer_range(dtype)->min == 0) {
    const std::optional<Tensor> spread = node.try_constant(by_rows(constant(graph, *zero_points)));
    if (!spread) return {};
    blocks.zero_points = constant(graph, pack_rows(*spread, 1, rows, divide_up(count * bits, 8)));
  }
  const Value matrix = dequantize_blocks(blocks, depth);
  return depth_axis == 0 ? transpose(matrix, {1, 0}) : matrix;
}

OperatorTable packed_weight_operators() { return kOperators; }

}  // namespace camshaft
