#include <algorithm>
#include <cmath>

#include "base/axis_range.h"
#include "passes/exactness.h"
#include "passes/passes.h"
#include "passes/per_channel.h"
#include "passes/quantized_weights.h"
#include "reference/evaluate_constant.h"
#include "reference/interpreter.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

bool is_private_product(Value value) { return is_product(value) && value.has_one_use(); }
bool is_private_biased_product(Value value) {
  return adds_bias(value) && value.has_one_use() && is_product(value.operand(0));
}

/// Keeps the sum of small constants out of half precision.
Value wide(Value constant) { return stored_as(constant, compute_type(constant.dtype())); }

/// `x` plus a bias, on behalf of the addition `add`.
Value with_bias(const Node& add, Value x, Value bias) { return rebuild(add, {x, broadcast(bias, x.dims())}, x.dims()); }

/// The axis of the weights that becomes the result's last.
std::optional<int> output_axis_of(Value product) {
  if (product.op() == Op::kMatmul) return product.rank() - 2;
  if (!product.node().attributes().flag("transposed")) return 0;
  return product.node().attributes().integer("groups") == 1 ? std::optional(product.rank() - 1) : std::nullopt;
}

/// Whether scaling would push any one channel of the weights into float16's subnormals.
bool sinks_a_channel(Value weights, int output_axis, Value scale) {
  Ints others = axis_range(0, weights.rank());
  others.erase(others.begin() + output_axis);
  const Value before = reduce(abs(wide(weights)), others, Combiner::kMax, false);
  const Value after = before * abs(wide(scale));
  const Value sinks = less_equal(kLeastHalfWeights, before) & less(after, kLeastHalfWeights) & less(0.0, after);
  const std::optional<Tensor> found = ConstantEvaluator().try_evaluate(sinks);
  return !found || largest_magnitude(*found) != 0;
}

/// New weights that give the product times `scale`. Null if they would be less fit for half precision than the old.
Value scaled_weights(Value product, int output_axis, Value scale) {
  const Value weights = product.operand(1);
  Dims line(weights.rank(), 1);
  line[output_axis] = scale.dim(0);
  if (weights.op() == Op::kDequantize) {
    if (!std::isfinite(largest_magnitude(evaluate_constant(scale)))) return {};
    const Value scales = expanded(wide(unbroadcast(weights.operand(1))) * reshaped(scale, line), weights.dims());
    return is_half(weights.dtype())
               ? Value()
               : rebuild(weights.node(), {weights.operand(0), scales, weights.operand(2)}, weights.dims());
  }
  if (weights.dtype() == DType::kFloat16 && sinks_a_channel(weights, output_axis, scale)) return {};
  const Value formula = stored_as(weights * reshaped(scale, line), weights.dtype());
  std::optional<Tensor> scaled = ConstantEvaluator().try_evaluate(formula);
  if (!scaled) return {};
  const double magnitude = largest_magnitude(*scaled);
  const bool vanishes = magnitude == 0 && is_half(weights.dtype());
  const bool leaves_range = !weights_fit_half(magnitude) && weights_fit_half(largest_magnitude(*constant_of(weights)));
  return !std::isfinite(magnitude) || vanishes || leaves_range ? Value()
                                                               : constant(product.graph(), std::move(*scaled));
}

/// Levels are whole numbers, so their scales decide.
bool sums_exactly(Value weights) {
  const Value numbers = weights.op() == Op::kDequantize ? unbroadcast(weights.operand(1)) : weights;
  return have_few_bits(numbers_of(evaluate_constant(numbers)));
}

bool can_scale(Value weights) {
  return weights.op() == Op::kConstant || (weights.op() == Op::kDequantize && is_quantized_weights(weights));
}

/// (product(x, w) + bias) * scale  ->  product(x, w * scale) + bias * scale
Outcome fold_scale(Rewriter& rewriter, Value root) {
  if (!root.is_map(kMul) || !is_per_channel(root.operand(1))) return Outcome::no_match();
  const Value scaled = root.operand(0);
  const Value product = is_private_biased_product(scaled) ? scaled.operand(0) : scaled;
  if (!is_private_product(product)) return Outcome::no_match();
  const std::optional<int> output_axis = output_axis_of(product);
  if (!can_scale(product.operand(1)) || !output_axis) return Outcome::declined("the weights cannot change");

  const Value scale = channel_vector(root.operand(1));
  const Value weights = scaled_weights(product, *output_axis, scale);
  if (!weights) return Outcome::declined("the scaled weights would be out of range");
  if (sums_exactly(product.operand(1)) && !sums_exactly(weights) && !tolerates_rounding(root)) {
    return Outcome::declined("the sums are exact, and what follows depends on the last bit");
  }
  const Value folded = rebuild(product.node(), {product.operand(0), weights}, product.dims());
  if (scaled == product) return rewriter.replace(root, folded);
  return rewriter.replace(root, with_bias(scaled.node(), folded, wide(channel_vector(scaled.operand(1))) * scale));
}

/// (product + a) + b  ->  product + (a + b)
Outcome join_biases(Rewriter& rewriter, Value root) {
  if (!adds_bias(root) || !is_private_biased_product(root.operand(0))) return Outcome::no_match();
  const Value inner = root.operand(0);
  const Value bias = wide(channel_vector(inner.operand(1))) + channel_vector(root.operand(1));
  return rewriter.replace(root, with_bias(root.node(), inner.operand(0), bias));
}

/// (product + residual) + bias  ->  (product + bias) + residual
Outcome add_bias_before_residual(Rewriter& rewriter, Value root) {
  if (!adds_bias(root) || !root.operand(0).is_map(kAdd) || !root.operand(0).has_one_use()) return Outcome::no_match();
  const Value sum = root.operand(0);
  for (int side = 0; side < 2; ++side) {
    const Value term = sum.operand(side);
    const Value residual = sum.operand(1 - side);
    if (!(is_private_product(term) || is_private_biased_product(term)) || is_per_channel(residual)) continue;
    const Value biased = rebuild(root.node(), {term, root.operand(1)}, root.dims());
    return rewriter.replace(root, rebuild(sum.node(), {biased, residual}, root.dims()));
  }
  return Outcome::no_match();
}

/// An instance norm subtracts each channel's mean, and with it any bias.
Outcome drop_bias_before_instance_norm(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kGroupNorm || !adds_bias(root.operand(0))) return Outcome::no_match();
  if (axis_of(root.node()) != root.rank() - 1 || root.node().attributes().dims("groups")[0] != root.dim(-1)) {
    return Outcome::no_match();
  }
  const Value biased = root.operand(0);
  if (!biased.has_one_use() || !std::isfinite(largest_magnitude(*constant_of(unbroadcast(biased.operand(1)))))) {
    return Outcome::no_match();
  }
  return rewriter.replace(root, rebuild(root.node(), {biased.operand(0)}, root.dims()));
}

/// conv(pad(x, 0))  ->  conv(x), with wider pads.
Outcome fold_pad(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConv || root.operand(0).op() != Op::kPad) return Outcome::no_match();
  const Value padded = root.operand(0);
  const Value x = padded.operand(0);
  if (root.node().attributes().flag("transposed") || uniform_value(padded.operand(1)) != 0 ||
      x.dim(0) != padded.dim(0) || x.dim(-1) != padded.dim(-1)) {
    return Outcome::no_match();
  }
  Window window = window_of(root.node());
  const Dims& before = padded.node().attributes().dims("before");
  for (int axis = 0; axis < window.rank(); ++axis) {
    window.pads_before[axis] += before[axis + 1];
    window.pads_after[axis] += padded.dim(axis + 1) - x.dim(axis + 1) - before[axis + 1];
  }
  Attributes attributes = root.node().attributes();
  attributes.set("pads_before", window.pads_before);
  attributes.set("pads_after", window.pads_after);
  return rewriter.replace(root, rebuild(root.node(), {x, root.operand(1)}, root.dims(), std::move(attributes)));
}

/// matmul(flatten(transpose(x)), w)  ->  matmul(flatten(x), w with its columns reordered)
Outcome fold_transpose(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kMatmul || root.rank() != 2 || !is_constant_expression(root.operand(1))) {
    return Outcome::no_match();
  }
  if (root.operand(1).op() == Op::kDequantizeBlocks) return Outcome::declined("blocks fix the order of the columns");
  const Value flat = root.operand(0);
  if (flat.op() != Op::kReshape || flat.operand(0).op() != Op::kTranspose) return Outcome::no_match();
  const Value moved = flat.operand(0);
  const Ints& permutation = permutation_of(moved);
  int row_axes = 0;
  while (row_axes < moved.rank() && permutation[row_axes] == row_axes) ++row_axes;
  while (row_axes >= 0 && product(std::span(moved.dims()).subspan(row_axes)) != flat.dim(1)) --row_axes;
  if (row_axes < 0) return Outcome::declined("the transpose moves elements between rows");

  Dims unfolded{root.dim(1)};
  Ints order{0};
  for (int axis = row_axes; axis < moved.rank(); ++axis) {
    unfolded.push_back(moved.dim(axis));
    order.push_back(permutation[axis] - row_axes + 1);
  }
  const Value weights = root.operand(1);
  const Value reordered = reshaped(permuted(reshaped(weights, unfolded), inverse_permutation(order)), weights.dims());
  return rewriter.replace(root,
                          rebuild(root.node(), {reshaped(moved.operand(0), flat.dims()), reordered}, root.dims()));
}

}  // namespace

void fold_into_products(Graph& graph) {
  canonicalize(graph, {{"fold_pad", fold_pad},
                       {"fold_transpose", fold_transpose},
                       {"fold_scale", fold_scale},
                       {"join_biases", join_biases},
                       {"add_bias_before_residual", add_bias_before_residual},
                       {"drop_bias_before_instance_norm", drop_bias_before_instance_norm}});
}

}  // namespace camshaft
