#include "backends/cuda/lowering/quantization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/lowering/zero_points.h"
#include "ir/builder.h"
#include "ir/quantization.h"
#include "ir/rewriter.h"
#include "passes/absorb_quantization.h"
#include "passes/pipeline.h"
#include "passes/queries.h"

namespace camshaft::cuda {
namespace {

/// Adding this to a small float rounds it to a whole number, in less time than a conversion takes.
constexpr double kRounder = 0x1.8p23;

Outcome unpack_on_the_way(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kBlockMatmul) return Outcome::no_match();
  const Value rows = root.operand(0);
  const Value weights = dequantize_blocks(QuantizedBlocks::of(root.node()), rows.dim(1));
  weights.node().set_dtype(0, rows.dtype());
  return rewriter.replace(root, root.graph().add(Op::kMatmul, {rows, weights}, {}, {root.type()}).result());
}

/// Ties go to the even level, so only an even zero point may be added before the rounding.
Outcome saturate_levels(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kQuantize || !is_byte(root.dtype())) return Outcome::no_match();
  const std::optional<double> zero_point = uniform_value(root.operand(2));
  if (!zero_point) return Outcome::no_match();
  Value steps = stored_as(root.operand(0), DType::kFloat32);
  if (uniform_value(root.operand(1)) != 1) steps = steps / root.operand(1);
  if (*zero_point != 0) {
    const bool adds_first = std::fmod(*zero_point, 2) == 0 && follows_sum(root.operand(0));
    steps = adds_first ? steps + *zero_point : (steps + kRounder) + (*zero_point - kRounder);
  }
  return rewriter.replace(root, saturate(steps, root.dtype()));
}

bool varies_between_layers(Value operand) {
  constexpr std::array kCommon = {0.0, 1.0, -1.0, kRounder};
  const Tensor* const tensor = constant_of(unbroadcast(operand));
  return tensor != nullptr && tensor->element_count() == 1 &&
         (operand.dtype() == DType::kFloat32 || operand.dtype() == DType::kInt32) &&
         std::ranges::count(kCommon, to_doubles(*tensor).front()) == 0;
}

Outcome load_scalar(Rewriter& rewriter, Value root) {
  using enum ScalarFunction;
  const bool is_scaling = root.is_map(kMul) || root.is_map(kAdd) || root.is_map(kMin) || root.is_map(kMax);
  if (!is_scaling || root.rank() == 0 || !varies_between_layers(root.operand(1))) return Outcome::no_match();
  const double number = uniform_value(root.operand(1)).value();
  Shape shape(root.rank(), 1);
  shape.back() = 2;
  const Value twice =
      constant(root.graph(), tensor_of_doubles(root.operand(1).dtype(), shape, std::array{number, number}));
  const Value loaded = broadcast(slice_axis(twice, -1, 0, 1), root.dims());
  return rewriter.replace(root, rebuild(root.node(), {root.operand(0), loaded}, root.dims()));
}

}  // namespace

void lower_quantization(Graph& graph, const CudaFusionRules& families) {
  const auto is_claimed = [&](const Node& node) {
    if (node.op() == Op::kBlockMatmul) return true;
    return node.operand(0).dtype() == kFloat8 ? families.claims(node) : can_remove_zero_points(node, families);
  };
  hoist_quantize(graph);
  absorb_quantization(graph, is_claimed);
  convolve_in_floats(graph, is_claimed, DType::kFloat16);
  fold_quantize_scales(graph);
  make_activations_unsigned(graph, SignedLevels::kNonNegative);
  simplify(graph);
  const auto center = [&](Rewriter& rewriter, Value root) {
    if (!can_remove_zero_points(root.node(), families)) return Outcome::no_match();
    return rewriter.replace(root, without_zero_points(root.node()));
  };
  apply_rules_once(
      graph,
      {{"remove_zero_points", center}, {"unpack_on_the_way", unpack_on_the_way}, {"saturate_levels", saturate_levels}});
  simplify(graph);
  apply_rules_once(graph, {{"fold_zero_points_into_bias", fold_zero_points_into_bias}});
}

void load_scales_from_memory(Graph& graph) { apply_rules_once(graph, {{"load_scalar", load_scalar}}); }

}  // namespace camshaft::cuda
