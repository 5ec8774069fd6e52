#include "backends/cuda/lowering/lowering.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/families/table.h"
#include "backends/cuda/fusion_rules.h"
#include "backends/cuda/lowering/quantization.h"
#include "backends/cuda/lowering/rewrites.h"
#include "ir/builder.h"
#include "ir/known_contents.h"
#include "passes/absorb_quantization.h"
#include "passes/find_mask_spans.h"
#include "passes/per_channel.h"
#include "passes/pipeline.h"
#include "plan/find_mask_bands.h"
#include "reference/evaluate_constant.h"

namespace camshaft::cuda {
namespace {

/// One kernel takes only so many parameters, and tests each part in turn.
constexpr int kMostConcatParts = 24;

/// A small product whose sizes the tensor cores cannot take, as in squeeze-and-excite, runs best as one reduction.
Outcome reduce_small_product(Rewriter& rewriter, Value root) {
  constexpr int64_t kMostMultiplications = 1 << 21;
  if (root.op() != Op::kMatmul || root.rank() != 2) return Outcome::no_match();
  const Dim depth = root.operand(0).dim(-1);
  if (provably_multiple_of(depth, depth_pack(root.operand(0).dtype())) &&
      provably_multiple_of(root.dim(-1), kPackElements))
    return Outcome::no_match();
  if (!provably_le(root.element_count() * depth, kMostMultiplications)) return Outcome::no_match();
  const Value products = stored_as(unsqueeze(root.operand(0), 1), DType::kFloat32) * unsqueeze(root.operand(1), 0);
  return rewriter.replace(root, reduce(products, {2}, Combiner::kSum, false));
}

/// The libraries fuse a bias only if it has the result's type. That rounds it no more than the sum is rounded.
Outcome narrow_bias(Rewriter& rewriter, Value root) {
  if (!root.is_map(ScalarFunction::kAdd) || !is_half(root.dtype())) return Outcome::no_match();
  for (int side = 0; side < 2; ++side) {
    const Value addend = root.operand(side);
    Value product = root.operand(1 - side);
    while (product.op() == Op::kReshape) product = product.operand(0);
    const Tensor* bias = constant_of(addend.op() == Op::kBroadcast ? addend.operand(0) : addend);
    if ((product.op() != Op::kConv && product.op() != Op::kMatmul) || bias == nullptr ||
        bias->dtype() != DType::kFloat32)
      continue;
    const std::vector<double> values = to_doubles(*bias);
    if (!std::all_of(values.begin(), values.end(), [](double value) { return std::abs(value) < 6e4; }))
      return Outcome::declined("the bias is too large for half");
    return rewriter.replace(
        root, root.operand(1 - side) + constant(root.graph(), tensor_of_doubles(root.dtype(), bias->shape(), values)));
  }
  return Outcome::no_match();
}

/// Stores a depthwise convolution's weights with the channels last, as its threads read them.
Outcome lay_out_depthwise_weights(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConv || !is_depthwise(root.node()) || root.operand(1).op() != Op::kConstant)
    return Outcome::no_match();
  const Value weights = root.operand(1);
  const Tensor channels_last = evaluate_constant(move_axis(weights, 0, -1));
  const Value view = move_axis(constant(root.graph(), channels_last), -1, 0);
  return rewriter.replace(root, rebuild(root.node(), {root.operand(0), view}, root.dims()));
}

/// A depthwise convolution with a channel multiplier is a plain one of repeated channels.
Outcome repeat_multiplied_channels(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConv || root.node().attributes().flag("transposed")) return Outcome::no_match();
  const Value x = root.operand(0);
  const int64_t groups = root.node().attributes().integer("groups");
  const int64_t outputs = root.dim(-1).constant().value_or(0);
  if (x.dim(-1) != groups || outputs <= groups || (groups == 1 && outputs >= kPackElements)) return Outcome::no_match();
  Dims repeated = x.dims();
  repeated.emplace_back(outputs / groups);
  Dims dims = x.dims();
  dims.back() = outputs;
  Attributes attributes = root.node().attributes();
  attributes.set("groups", outputs);
  const Values operands{reshape(broadcast(unsqueeze(x, -1), repeated), dims), root.operand(1)};
  return rewriter.replace(root, rebuild(root.node(), operands, root.dims(), attributes));
}

/// For a decoder's few rows, an RMS norm costs as much as a kernel's launch, so the matmul that reads it does it too.
Outcome absorb_norm(Rewriter& rewriter, Value root, const CudaFusionRules& families) {
  if (root.op() != Op::kMatmul || root.rank() != 2) return Outcome::no_match();
  const auto without_views = [](Value x) {
    // A model that was exported in half rounds the norm's result.
    const auto rounds = [](Value y) {
      return y.is_map(ScalarFunction::kCast) && is_float(y.dtype()) && is_float(y.operand(0).dtype());
    };
    while ((x.op() == Op::kReshape || rounds(x)) && x.has_one_use()) x = x.operand(0);
    return x;
  };
  const Dim depth = root.operand(0).dim(1);
  Value normed = without_views(root.operand(0));
  Value gains;
  if (normed.is_map(ScalarFunction::kMul) && normed.has_one_use() && normed.dim(-1) == depth &&
      is_per_channel(normed.operand(1))) {
    gains = channel_vector(normed.operand(1));
    normed = without_views(normed.operand(0));
  }
  if (normed.op() != Op::kNormalize || !normed.has_one_use() || normed.node().attributes().flag("centered") ||
      product(std::span(normed.dims()).subspan(axis_of(normed.node()))) != depth) {
    return Outcome::no_match();
  }
  if (!gains) gains = full(root.graph(), {DType::kFloat32, {depth}}, 1);
  gains = constant(root.graph(), evaluate_constant(cast(gains, DType::kFloat32)));
  const Value fused =
      add_value(Op::kNormedMatmul, {reshape(normed.operand(0), root.operand(0).dims()), root.operand(1), gains},
                {{"epsilon", normed.node().attributes().real("epsilon")}}, root.type());
  return families.claims(fused.node()) ? rewriter.replace(root, fused) : Outcome::no_match();
}

/// Limits a rule to the products whose factors have a type of which the target answers yes.
Rule limited(Rule rule, const Target& target, bool (Target::*suits)(DType) const) {
  rule.apply = [apply = std::move(rule.apply), &target, suits](Rewriter& rewriter, Value root) {
    const bool is_product = root.op() == Op::kMatmul || root.op() == Op::kConv;
    return is_product && (target.*suits)(root.operand(0).dtype()) ? apply(rewriter, root) : Outcome::no_match();
  };
  return rule;
}

Rule exact(Rule rule, const Target& target) { return limited(std::move(rule), target, &Target::has_tensor_cores_for); }
/// It adds weights together or zero ones beside them, which makes NaN of an infinity's neighbours. fp32 must not.
Rule inexact(Rule rule, const Target& target) { return limited(std::move(rule), target, &Target::rounds_products_of); }

Rules rules_of_families(Rules (*Family::*kind)(const Target&), const Target& target) {
  Rules rules;
  for (const Family* family : all_families()) {
    if (family->*kind != nullptr) std::ranges::move((family->*kind)(target), std::back_inserter(rules));
  }
  return rules;
}

Rules reshaping_rules(const Target& target) {
  Rules rules = rules_of_families(&Family::rewrites, target);
  const auto widen_output = [&](Rewriter& rewriter, Value root) { return widen_thin_output(rewriter, root, target); };
  rules.insert(rules.end(), {{"repeat_multiplied_channels", repeat_multiplied_channels},
                             exact({"split_transposed_into_phases", split_transposed_into_phases}, target),
                             inexact({"fold_upsampling_into_conv", fold_upsampling_into_conv}, target),
                             exact({"flatten_patches", flatten_patches}, target),
                             inexact({"widen_thin_input", widen_thin_input}, target),
                             inexact({"widen_thin_output", widen_output}, target),
                             inexact({"join_thin_pixels", join_thin_pixels}, target),
                             exact({"reduce_small_product", reduce_small_product}, target)});
  return rules;
}

}  // namespace

void lower_for_cuda(Graph& graph, const Target& target) {
  const CudaFusionRules families(target);
  const bool has_levels = is_quantized(graph);
  if (has_levels) lower_quantization(graph, families);
  find_mask_bands(graph);
  find_mask_spans(graph);
  apply_rules(graph, rules_of_families(&Family::composite_rewrites, target));
  // Any kernel can unpack blocks as it reads them.
  expand_composites(graph,
                    [&](const Node& node) { return node.op() == Op::kDequantizeBlocks || families.claims(node); });
  apply_rules_once(graph, reshaping_rules(target));
  simplify(graph);
  const auto pad = [&](Rewriter& rewriter, Value root) { return pad_channels(rewriter, root, target); };
  if (apply_rules(graph, {exact({"pad_channels", pad}, target)})) simplify(graph);
  // Last, since simplifying would undo them.
  apply_rules(graph, {split_long_concats(kMostConcatParts),
                      {"narrow_bias", narrow_bias},
                      {"lay_out_depthwise_weights", lay_out_depthwise_weights}});
  apply_rules(graph,
              {{"gather_rolled_rows", gather_rolled_rows}, {"shuffle_rows_before_norm", shuffle_rows_before_norm}});
  apply_rules_once(graph, {{"interleave_gated_layer", interleave_gated_layer}});
  apply_rules_once(
      graph, {{"absorb_norm", [&](Rewriter& rewriter, Value root) { return absorb_norm(rewriter, root, families); }}});
  if (has_levels) load_scales_from_memory(graph);
}

}  // namespace camshaft::cuda
