#include "passes/quantize_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "base/rounding.h"
#include "ir/builder.h"
#include "ir/quantization.h"
#include "ir/rewriter.h"
#include "passes/queries.h"
#include "reference/routines.h"

namespace camshaft {
namespace {

struct Grid {
  float scale;
  float zero_point;
};

/// Eight bits are symmetric, which every runtime's kernels take. Four are too few to spend on a side that is not used.
Grid grid_for(std::span<const float> block, WeightFormat format) {
  const auto [least, most] = std::ranges::minmax(block);
  const double low = std::min(least, 0.0F);
  const double high = std::max(most, 0.0F);
  const bool is_symmetric = format != WeightFormat::kInt4;
  const double largest = format == WeightFormat::kFp8 ? Float8::kLargest : 127;
  const auto step = static_cast<float>(is_symmetric ? std::max(-low, high) / largest : (high - low) / 15);
  const float scale = std::max(step, std::numeric_limits<float>::min());
  return {scale, is_symmetric ? 0 : static_cast<float>(std::nearbyint(-low / scale))};
}

int8_t nearest_code(float number, const Grid& grid, WeightFormat format) {
  if (format == WeightFormat::kFp8) return static_cast<int8_t>(Float8(number / grid.scale).bits);
  const float level = std::nearbyint(number / grid.scale) + grid.zero_point;
  return static_cast<int8_t>(format == WeightFormat::kInt8 ? std::clamp(level, -127.0F, 127.0F)
                                                           : std::clamp(level, 0.0F, 15.0F));
}

Value as_quantized(Value weights, WeightFormat format) {
  Graph& graph = weights.graph();
  const RoundedRows rounded = round_rows(*constant_of(weights), format);
  const Value scales = constant(graph, rounded.scales);
  if (format != WeightFormat::kInt4) {
    return dequantize(constant(graph, rounded.levels), {scales, scalar(graph, rounded.levels.dtype(), 0)});
  }
  const int64_t rows = rounded.scales.shape()[0];
  const int64_t blocks = rounded.scales.shape()[1];
  const Tensor codes = pack_rows(rounded.levels, 1, rows, blocks * kInt4Block / 2);
  return dequantize_blocks(
      {.codes = constant(graph, codes.reshaped({rows, blocks, kInt4Block / 2})),
       .scales = scales,
       .zero_points = constant(graph, pack_rows(rounded.zero_points, 1, rows, divide_up(blocks, 2)))},
      weights.dim(1));
}

}  // namespace

RoundedRows round_rows(const Tensor& matrix, WeightFormat format) {
  const int64_t rows = matrix.shape()[0];
  const int64_t depth = matrix.shape()[1];
  const int64_t block = format == WeightFormat::kInt4 ? kInt4Block : depth;
  const int64_t blocks = divide_up(depth, block);
  const DType dtype = format == WeightFormat::kInt4  ? DType::kUInt4
                      : format == WeightFormat::kFp8 ? kFloat8
                                                     : DType::kInt8;
  const RoundedRows rounded{{dtype, matrix.shape()}, {DType::kFloat32, {rows, blocks}}, {dtype, {rows, blocks}}};
  const Tensor floats = reference::map(ScalarFunction::kCast, {&matrix, 1}, DType::kFloat32);
  auto* const levels = static_cast<int8_t*>(rounded.levels.data());
  parallel_for(rows * blocks, divide_up(1 << 18, block), [&](int64_t begin, int64_t end) {
    for (int64_t entry = begin; entry < end; ++entry) {
      const int64_t column = entry % blocks * block;
      const int64_t first = entry / blocks * depth + column;
      const std::span<const float> numbers = floats.elements<float>().subspan(first, std::min(block, depth - column));
      const Grid grid = grid_for(numbers, format);
      rounded.scales.elements<float>()[entry] = grid.scale;
      static_cast<int8_t*>(rounded.zero_points.data())[entry] = static_cast<int8_t>(grid.zero_point);
      for (size_t i = 0; i < numbers.size(); ++i) levels[first + i] = nearest_code(numbers[i], grid, format);
    }
  });
  return rounded;
}

void quantize_weights(Graph& graph, WeightFormat format, const NodePatterns& kept) {
  if (format == WeightFormat::kFloat) return;
  const auto rule = [&](Rewriter& rewriter, Value root) {
    if (root.op() != Op::kMatmul || root.rank() != 2 || compute_type(root.dtype()) != DType::kFloat32) {
      return Outcome::no_match();
    }
    const Value weights = root.operand(1);
    const Tensor* const matrix = constant_of(weights);
    if (matrix == nullptr || matrix->element_count() < kLeastQuantizedWeights || kept.matches(root.node())) {
      return Outcome::no_match();
    }
    if (!std::isfinite(largest_magnitude(*matrix))) return Outcome::declined("the weights are not finite");
    const Value quantized = as_quantized(weights, format);
    quantized.node().set_dtype(0, weights.dtype());
    return rewriter.replace(root, rebuild(root.node(), {root.operand(0), quantized}, root.dims()));
  };
  apply_rules_once(graph, {{"quantize_weights", rule}});
}

}  // namespace camshaft
