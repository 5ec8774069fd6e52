#include "passes/absorb_quantization.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/builder.h"
#include "ir/quantization.h"
#include "passes/quantized_weights.h"
#include "passes/queries.h"
#include "passes/rearrange.h"
#include "reference/evaluate_constant.h"

namespace camshaft {
namespace {

using IsClaimed = std::function<bool(const Node&)>;

/// A deeper sum of products of bytes could overflow int32, which the model's float sum does not.
constexpr int64_t kDeepestSum = std::numeric_limits<int32_t>::max() / (255 * 255);

Value without_change_of_storage(Value x) { return x.is_map(ScalarFunction::kIdentity) ? x.operand(0) : x; }

/// A tensor as levels, with parameters that are not broadcast.
struct Levels {
  Value values;
  Quantization quantization;
};

/// A parameter that is the same for the whole tensor, as a scalar, or else null.
Value single(Value parameter) {
  const Value source = unbroadcast(parameter);
  if (source.element_count() == 1) return reshape(source, {});
  const std::optional<double> uniform = uniform_value(source);
  return uniform ? scalar(parameter.graph(), parameter.dtype(), *uniform) : Value();
}

Value single_zero_point(Value zero_point) {
  return zero_point.dtype() == kFloat8 ? scalar(zero_point.graph(), kFloat8, 0) : single(zero_point);
}

/// A parameter that varies only from filter to filter, as a scalar or vector, or else null.
Value per_filter(Value parameter) {
  if (const Value one = single(parameter)) return one;
  const Value source = unbroadcast(parameter);
  return source.element_count() == source.dim(0) ? reshape(source, {source.dim(0)}) : Value();
}

/// Looks through the re-indexing that follows a dequantize with one scale.
std::optional<Levels> levels_of_activations(Value x) {
  x = without_change_of_storage(x);
  if (x.op() == Op::kDequantize) {
    const Quantization quantization{single(x.operand(1)), single_zero_point(x.operand(2))};
    if (!quantization.scale || !quantization.zero_point) return std::nullopt;
    return Levels{x.operand(0), quantization};
  }
  if (!is_rearrangement(x) && x.op() != Op::kSlice) return std::nullopt;
  std::optional<Levels> levels = levels_of_activations(x.operand(0));
  if (!levels) return std::nullopt;
  levels->values = rebuild(x.node(), {levels->values}, x.dims());
  return levels;
}

std::optional<Levels> levels_of_filters(Value weights) {
  if (weights.op() != Op::kDequantize) return std::nullopt;
  const Value zero_point = weights.operand(2);
  const Quantization quantization{per_filter(weights.operand(1)), zero_point.dtype() == kFloat8
                                                                      ? single_zero_point(zero_point)
                                                                      : per_filter(zero_point)};
  if (!quantization.scale || !quantization.zero_point) return std::nullopt;
  return Levels{weights.operand(0), quantization};
}

/// The product in another form, or else why it has none.
struct Absorbed {
  Value value;
  std::string_view reason;
};

/// The sums of the levels' products, or null if no product takes these two types.
Value product_of_levels(const Node& product, const Levels& left, const Levels& right) {
  if (is_byte(left.values.dtype()) && is_byte(right.values.dtype())) {
    return integer_product_like(
        product, {left.values, right.values, left.quantization.zero_point, right.quantization.zero_point});
  }
  return left.values.dtype() == right.values.dtype() ? float8_product_like(product, left.values, right.values)
                                                     : Value();
}

Absorbed with_levels(Value product, Value weights, const IsClaimed& is_claimed) {
  if (product.op() == Op::kConv && product.node().attributes().flag("transposed")) {
    return {.reason = "the convolution is transposed"};
  }
  const std::optional<Levels> right = levels_of_filters(weights);
  if (!right) return {.reason = "the weights' scale varies along the sum"};
  const std::optional<Levels> left = levels_of_activations(product.operand(0));
  if (!left) return {.reason = "its input is not quantized to 8 bits with one scale"};
  const bool is_integer = is_byte(right->values.dtype());
  if (is_integer && !provably_le(weights.element_count(), weights.dim(0) * kDeepestSum)) {
    return {.reason = "the sum is too long for int32"};
  }
  if (!is_integer && !is_half(product.operand(0).dtype())) {
    return {.reason = "FP8 tensor cores sum with too few bits for fp32"};
  }
  const Value sums = product_of_levels(product.node(), *left, *right);
  if (!sums) return {.reason = "one factor is integers and the other floats"};
  if (!is_claimed(sums.node())) {
    return {.reason = is_integer ? "the device has no integer kernel for this form"
                                 : "the device has no FP8 kernel for this form"};
  }
  const Value scale = stored_as(left->quantization.scale, DType::kFloat32) * right->quantization.scale;
  return {cast(sums, DType::kFloat32) * scale};
}

/// Kernels that unpack a Float8 in registers have no time to look for one.
bool holds_nan(const Tensor& levels) {
  const auto is_nan = [](Float8 level) { return std::isnan(static_cast<float>(level)); };
  return levels.dtype() == kFloat8 &&
         std::ranges::any_of(std::span(static_cast<const Float8*>(levels.data()), levels.element_count()), is_nan);
}

/// Weights with a scale for each row have one block in each.
std::optional<QuantizedBlocks> blocks_of(Value weights) {
  if (weights.op() == Op::kDequantizeBlocks) return QuantizedBlocks::of(weights.node());
  const std::optional<Levels> levels = levels_of_filters(weights);
  if (!levels || holds_nan(*constant_of(levels->values))) return std::nullopt;
  const Dim& rows = weights.dim(0);
  const auto column = [&](Value x) {
    const Value spread = expanded(reshaped(x, {x.element_count(), 1}), {rows, 1});
    return constant(x.graph(), evaluate_constant(spread));
  };
  const Value zero_point = levels->quantization.zero_point;
  const bool is_symmetric = uniform_zero_point(zero_point) == (zero_point.dtype() == DType::kUInt8 ? 0x80 : 0);
  return QuantizedBlocks{.codes = reshape(levels->values, {rows, 1, weights.dim(1)}),
                         .scales = column(levels->quantization.scale),
                         .zero_points = is_symmetric ? Value() : column(zero_point),
                         .bits = 8};
}

Absorbed with_blocks(Value matmul, Value weights, const IsClaimed& is_claimed) {
  const std::optional<QuantizedBlocks> blocks = blocks_of(weights);
  if (!blocks) return {.reason = "the weights' scale varies along the sum, and not in blocks"};
  Values operands = blocks->operands();
  operands.insert(operands.begin(), matmul.operand(0));
  const Node& node = matmul.graph().add(Op::kBlockMatmul, operands, {{"bits", blocks->bits}}, {matmul.type()});
  if (!is_claimed(node)) return {.reason = "the device has no kernel for packed weights of this form"};
  return {node.result()};
}

Outcome absorb(Rewriter& rewriter, Value root, const IsClaimed& is_claimed) {
  if (root.op() != Op::kMatmul && root.op() != Op::kConv) return Outcome::no_match();
  const Value weights = without_change_of_storage(root.operand(1));
  if (!is_quantized_weights(weights)) return Outcome::no_match();

  Absorbed absorbed{.reason = "the weights are a batch of matrices"};
  if (root.op() == Op::kConv || root.rank() == 2) absorbed = with_levels(root, weights, is_claimed);
  if (!absorbed.value && root.rank() == 2) absorbed = with_blocks(root, weights, is_claimed);
  if (absorbed.value) return rewriter.replace(root, absorbed.value);

  Attributes attributes = root.node().attributes();
  attributes.set(kUnabsorbed, std::string(absorbed.reason));
  return rewriter.replace(root, rebuild(root.node(), root.node().operands(), root.dims(), std::move(attributes)));
}

Value evaluated(Value formula) { return constant(formula.graph(), evaluate_constant(formula)); }

Outcome expand_filters(Rewriter& rewriter, Value root) {
  if (root.op() != Op::kConv || !is_quantized_weights(without_change_of_storage(root.operand(1)))) {
    return Outcome::no_match();
  }
  return rewriter.replace(root, rebuild(root.node(), {root.operand(0), evaluated(root.operand(1))}, root.dims()));
}

Outcome sum_integers_as_floats(Rewriter& rewriter, Value root, DType storage) {
  constexpr int64_t kDeepestExactSum = (1 << 24) / (255 * 255);
  const IntegerFactors factors = IntegerFactors::of(root.node());
  if (!is_constant(factors.right) || !is_constant(factors.right_zero_point) ||
      !provably_le(factors.right.element_count(), factors.right.dim(0) * kDeepestExactSum)) {
    return Outcome::no_match();
  }
  const auto centered = [&](Value levels, Value zero_point) {
    return stored_as(cast(levels, DType::kFloat32) - cast(zero_point, DType::kFloat32), storage);
  };
  Dims filters(factors.right.rank(), 1);
  filters.front() = factors.right_zero_point.element_count();
  const Value sums = conv(centered(factors.left, factors.left_zero_point),
                          evaluated(centered(factors.right, reshape(factors.right_zero_point, filters))),
                          window_of(root.node()), root.node().attributes().integer("groups"));
  sums.node().set_dtype(0, DType::kFloat32);
  return rewriter.replace(root, cast(sums, DType::kInt32));
}

}  // namespace

void convolve_in_floats(Graph& graph, const IsClaimed& is_claimed, DType storage) {
  const auto integers = [&](Rewriter& rewriter, Value root) {
    if (root.op() != Op::kIntegerConv || is_claimed(root.node())) return Outcome::no_match();
    return sum_integers_as_floats(rewriter, root, storage);
  };
  apply_rules_once(graph, {{"expand_filters", expand_filters}, {"sum_integers_as_floats", integers}});
}

bool is_quantized(Graph& graph) {
  bool found = false;
  for_each_graph(graph, [&](Graph& each) {
    found |= std::ranges::any_of(each.all_nodes(), [](const Node* node) { return node->op() >= Op::kQuantize; });
  });
  return found;
}

void absorb_quantization(Graph& graph, const IsClaimed& is_claimed) {
  const auto rule = [&](Rewriter& rewriter, Value root) { return absorb(rewriter, root, is_claimed); };
  apply_rules_once(graph, {{"absorb_quantization", rule}});
}

}  // namespace camshaft
