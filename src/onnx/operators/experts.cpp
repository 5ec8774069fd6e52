// ONNX Runtime's mixtures of experts.
#include <limits>

#include "ir/composites.h"
#include "ir/quantization.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Each token's experts and their weights, as [tokens, k].
struct Routes {
  Value experts;
  Value weights;
};

Value chosen_columns(Value matrix, Value columns) {
  return gather(matrix, 0, {positions_along(matrix.graph(), matrix.dim(0), 0, 2), columns});
}

/// Phi-3.5's: each choice is weighed only against the later ones that come near it.
Value sparse_mixer_weights(Value logits, const Sorted& best) {
  constexpr double kJitter = 0.01;
  Values weights;
  for (int64_t choice = 0; choice < 2; ++choice) {
    const Value top = slice_axis(best.values, 1, choice, 1);
    const Value position = slice_axis(best.positions, 1, choice, 1);
    const Value is_far = less(2 * kJitter, (top - logits) / max(abs(logits), top));
    weights.push_back(chosen_columns(softmax(select(is_far, -kInfinity, logits), 1), position));
    logits = select(equal(iota(logits.graph(), logits.dim(1)), position), -kInfinity, logits);
  }
  return concat(weights, 1);
}

/// `own_weights`, if given, take the place of the logits' softmax.
Routes route(const OnnxNode& node, Value logits, Value own_weights) {
  const int64_t k = node.positive_integer("k", 1);
  node.require(less_equal(k, logits.dim(1)), {.cause = "k is more than the number of experts"});
  const Sorted best = sort(logits, 1, true, k);
  if (node.flag("use_sparse_mixer")) {
    if (k != 2) node.fail({.cause = "the sparse mixer needs k = 2"});
    return {best.positions, sparse_mixer_weights(logits, best)};
  }
  const bool normalizes = node.flag("normalize_routing_weights");
  if (!own_weights)
    return {best.positions, normalizes ? softmax(best.values, 1) : chosen_columns(softmax(logits, 1), best.positions)};
  const Value weights = chosen_columns(own_weights, best.positions);
  if (!normalizes) return {best.positions, weights};
  const Value total = reduce(weights, {1}, Combiner::kSum);
  return {best.positions, select(equal(total, 0.0), 0.0, weights / total)};
}

enum class Activation : uint8_t { kRelu, kGelu, kSilu, kIdentity, kSquaredRelu, kSwiGlu, kGeGlu };

Value swiglu(const OnnxNode& node, Value gate, Value linear) {
  const double limit = node.real("swiglu_limit", kInfinity);
  const bool limits_after = node.flag("swiglu_limit_after_activation");
  if (!limits_after) gate = min(gate, limit);
  gate = gate * sigmoid(gate * node.real("activation_alpha", 1));
  return (limits_after ? min(gate, limit) : gate) * (clamp(linear, -limit, limit) + node.real("activation_beta", 0));
}

/// `linear` is the third layer's result, if there is one.
Value activate(const OnnxNode& node, Value x, Value linear) {
  using enum Activation;
  const auto activation = node.choice<Activation>("activation_type", {{"relu", kRelu},
                                                                      {"gelu", kGelu},
                                                                      {"silu", kSilu},
                                                                      {"identity", kIdentity},
                                                                      {"relu2", kSquaredRelu},
                                                                      {"swiglu", kSwiGlu},
                                                                      {"geglu", kGeGlu}});
  if ((activation == kSwiGlu || activation == kGeGlu) && !linear) {
    // Files from before there was a swiglu_fusion are interleaved.
    const bool is_interleaved = numbered_choice(node, "swiglu_fusion", 0, {true, true, false});
    node.require(is_multiple_of(x.dim(1), 2),
                 {.cause = "the first layer does not split into a gate and a linear part"});
    const Dim width = x.dim(1) / 2;
    linear = slice_axis(x, 1, is_interleaved ? 1 : width, width, is_interleaved ? 2 : 1);
    x = slice_axis(x, 1, 0, width, is_interleaved ? 2 : 1);
  }
  switch (activation) {
    case kSwiGlu: return swiglu(node, x, linear);
    case kRelu: x = max(x, 0.0); break;
    case kSquaredRelu: x = max(x, 0.0) * max(x, 0.0); break;
    case kSilu: x = x * sigmoid(x); break;
    case kGelu:
    case kGeGlu: x = map(ScalarFunction::kGeluTanh, {x}); break;
    case kIdentity: break;
  }
  return linear ? x * linear : x;
}

/// Where the inputs of the three layers are, and how to read a layer's weights as [experts, columns, depth].
struct Layers {
  int inputs_each;
  Value (*weights)(const OnnxNode& node, int layer, const Dim& depth);

  int first_input(int layer) const { return 2 + layer * inputs_each; }
};

Value mixture(const OnnxNode& node, const Layers& layers, int own_weights_position) {
  const Value input = node.input_of_min_rank(0, 2);
  const Dim hidden = float_input(node, 0).dim(-1);
  const Dim tokens = product(std::span(input.dims()).first(input.rank() - 1));
  const Dim expert_count = node.needed_extent(2, 0);
  node.require(less(0, expert_count), {.cause = "there are no experts"});
  const auto per_expert = [&](int position) {
    return node.has_input(position)
               ? cast(input_with_dims(node, position, {tokens, expert_count}), compute_type(input.dtype()))
               : Value();
  };
  node.input(1);
  const Routes routes = route(node, per_expert(1), per_expert(own_weights_position));
  const Dims routed{tokens, routes.experts.dim(1), hidden};
  const Value experts = reshape(routes.experts, {routes.experts.element_count()});

  const auto apply_layer = [&](int layer, Value x) {
    const Value given = cast(layers.weights(node, layer, x.dim(1)), input.dtype());
    const Value weights =
        with_dims(given, {expert_count, given.dim(1), x.dim(1)},
                  {.cause = fmt::format("the weights of layer {} are not [experts, outputs, inputs]", layer + 1)});
    const Value y = widened(routed_matmul(stored_like(x, input), weights, experts));
    const int bias = layers.first_input(layer + 1) - 1;
    if (!node.has_input(bias)) return y;
    return y + cast(gather(input_with_dims(node, bias, {expert_count, y.dim(1)}), 0, {experts}), y.dtype());
  };
  const Value rows = reshape(broadcast(reshape(input, {tokens, 1, hidden}), routed), {experts.dim(0), hidden});
  const Value linear = node.has_input(layers.first_input(2)) ? apply_layer(2, rows) : Value();
  const Value results = apply_layer(1, activate(node, apply_layer(0, rows), linear));
  const Value mixed = reduce(reshape(results, routed) * unsqueeze(routes.weights, 2), {1}, Combiner::kSum);
  return stored_like(reshape(mixed, input.dims()), input);
}

Values import_moe(const OnnxNode& node) {
  const auto weights = [](const OnnxNode& moe, int layer, const Dim& /*depth*/) {
    return moe.input_of_rank(2 + 2 * layer, 3);
  };
  return {mixture(node, {2, weights}, 8)};
}

Value quantized_weights(const OnnxNode& node, int layer, const Dim& depth) {
  const int64_t bits =
      node.integer(fmt::format("fc{}_expert_weight_bits", layer + 1), node.integer("expert_weight_bits", 4));
  if (bits != 2 && bits != 4 && bits != 8) node.fail({.cause = "the weights do not have 2, 4 or 8 bits"});
  const int position = 2 + 3 * layer;
  node.input_of_rank(position, 3);
  const Shape shape = node.needed_shape(position);
  const int64_t row_codes = shape[2] * 8 / bits;
  const Value scales = float_input(node, position + 1);
  const int64_t blocks = scales.rank() == 3 ? node.needed_extent(position + 1, 2) : 1;
  node.require(both(equal(depth, row_codes), Dim(blocks > 0 && shape[2] % blocks == 0 ? 1 : 0)),
               {.cause = fmt::format("the rows of layer {} are not whole blocks of its input's width", layer + 1)});
  if (node.input(position).dtype() != DType::kUInt8) node.fail({.cause = "the weights are not uint8"});

  const Dim rows = shape[0] * shape[1];
  QuantizedBlocks weights{.codes = reshape(node.input(position), {rows, blocks, shape[2] / blocks}),
                          .scales = reshape(scales, {rows, blocks}),
                          .bits = bits};
  if (const Value zeros = node.optional_input(11 + layer)) {
    if (zeros.dtype() != DType::kUInt8 || zeros.rank() < 2)
      node.fail({.cause = "the zero points are not packed uint8"});
    node.require(less_equal(zeros.rank() == 2 ? shape[1] * bits : 0, zeros.dim(1) * 8),
                 {.cause = "there are too few zero points"});
    weights.zero_points = reshape(zeros.rank() == 2 ? slice_axis(unpack_bits(zeros, bits), 1, 0, shape[1]) : zeros,
                                  {rows, ceil_div(blocks * bits, 8)});
  }
  return reshape(dequantize_blocks(weights, row_codes), {shape[0], shape[1], row_codes});
}

Values import_quantized_moe(const OnnxNode& node) {
  if (node.text("quant_type", "int") != "int" || node.integer("weights_prepacked", -1) > 0) {
    node.fail({.cause = "the weights are floats, or are packed for one execution provider",
               .remedy = "quantize them to integers with weights_prepacked = 0"});
  }
  return {mixture(node, {3, quantized_weights}, 14)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "MoE", .lower = import_moe, .domain = kMicrosoftDomain},
    {.name = "QMoE",
     .lower = import_quantized_moe,
     .domain = kMicrosoftDomain,
     .note = "integer weights, as ONNX Runtime's CPU provider lays them out"},
};

}  // namespace

OperatorTable expert_operators() { return kOperators; }

}  // namespace camshaft
