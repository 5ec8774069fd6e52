// The fused operators that ONNX Runtime's optimizers and quantizers write. Each is taken apart again.
#include "base/axis_range.h"
#include "ir/composites.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/named_activation.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// An input with one number for each element of x's last axis.
Value row_input(const OnnxNode& node, int position, Value x) { return input_with_dims(node, position, {x.dim(-1)}); }

Value plus_optional_row(const OnnxNode& node, int position, Value x) {
  return node.has_input(position) ? x + row_input(node, position, x) : x;
}

Value biased_input(const OnnxNode& node) {
  return node.has_input(1) ? widened(node.input_of_min_rank(0, 1)) + node.input(1) : widened(node.input(0));
}

Values import_gelu(const OnnxNode& node) {
  return {stored_like(map(ScalarFunction::kGelu, {biased_input(node)}), node.input(0))};
}

Values import_fast_gelu(const OnnxNode& node) {
  return {stored_like(map(ScalarFunction::kGeluTanh, {biased_input(node)}), node.input(0))};
}

Values import_quick_gelu(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  return {stored_like(x * sigmoid(x * node.real("alpha", 1.702)), node.input(0))};
}

Values import_bias_split_gelu(const OnnxNode& node) {
  const Dim width = node.input_of_min_rank(0, 1).dim(-1);
  node.require(is_multiple_of(width, 2), {.cause = "the last axis does not split into two halves"});
  const Value x = biased_input(node);
  const Value gate = map(ScalarFunction::kGelu, {slice_axis(x, -1, width / 2, width / 2)});
  return {stored_like(slice_axis(x, -1, 0, width / 2) * gate, node.input(0))};
}

Values import_bias_add(const OnnxNode& node) {
  return {stored_like(biased_input(node) + node.input(2), node.input(0))};
}

Value inverse_root_mean_square(Value x, int first_axis, double epsilon) {
  return rsqrt(reduce(x * x, axis_range(first_axis, x.rank()), Combiner::kMean) + epsilon);
}

Values import_simplified_layer_normalization(const OnnxNode& node) {
  const Value x = widened(float_input(node, 0));
  const Value scale = float_input(node, 1);
  const int axis = node.axis("axis", -1, x.rank());
  const double epsilon = node.real("epsilon", 1e-5);
  const Value y = cast(rms_norm(x, axis, epsilon), compute_type(scale.dtype())) * broadcast(scale, x.dims());
  if (!node.wants_output(1)) return {stored_like(y, scale)};
  const DType stash_type = node.dtype("stash_type", DType::kFloat32);
  return {stored_like(y, scale), cast(inverse_root_mean_square(x, axis, epsilon), stash_type)};
}

constexpr double kDefaultSkipEpsilon = 1e-12;

Value skip_sum(const OnnxNode& node, int bias_position) {
  const Value x = widened(node.input_of_min_rank(0, 1));
  return plus_optional_row(node, bias_position, x + broadcast(node.input(1), x.dims()));
}

Values import_skip_layer_normalization(const OnnxNode& node) {
  const Value sum = skip_sum(node, 4);
  const double epsilon = node.real("epsilon", kDefaultSkipEpsilon);
  const Value y = plus_optional_row(node, 3, layer_norm(sum, -1, epsilon) * row_input(node, 2, sum));
  const Moments statistics = moments(sum, {sum.rank() - 1}, epsilon);
  return {stored_like(y, node.input(0)), statistics.mean, statistics.inverse_deviation,
          stored_like(sum, node.input(0))};
}

Values import_skip_simplified_layer_normalization(const OnnxNode& node) {
  const Value sum = skip_sum(node, 3);
  const double epsilon = node.real("epsilon", kDefaultSkipEpsilon);
  const Value inverse = inverse_root_mean_square(sum, sum.rank() - 1, epsilon);
  return {stored_like(rms_norm(sum, -1, epsilon) * row_input(node, 2, sum), node.input(0)),
          full(node.graph(), inverse.type(), 0), inverse, stored_like(sum, node.input(0))};
}

Values import_embed_layer_normalization(const OnnxNode& node) {
  Graph& graph = node.graph();
  const auto [batch, length] = node.input_dims<2>(0);
  const Value words = node.input_of_rank(2, 2);
  const Value positions = node.has_input(8) ? node.input_of_rank(8, 2) : iota(graph, length);
  Value sum = widened(gather(words, 0, {node.input(0)})) + gather(node.input_of_rank(3, 2), 0, {positions});
  if (node.has_input(1)) sum = sum + gather(node.input_of_rank(4, 2), 0, {input_with_dims(node, 1, {batch, length})});
  const Value y = plus_optional_row(
      node, 6, layer_norm(sum, -1, node.real("epsilon", kDefaultSkipEpsilon)) * row_input(node, 5, sum));
  const Value lengths =
      node.has_input(7) ? reduce(cast(equal(node.input_of_rank(7, 2), 1), DType::kInt32), {1}, Combiner::kSum, false)
                        : full(graph, {DType::kInt32, {batch}}, 0);
  return {stored_like(y, words), lengths, stored_like(sum, words)};
}

/// The channel axis of GroupNorm's and SkipGroupNorm's input.
int channel_axis(const OnnxNode& node) {
  const int rank = node.input_of_min_rank(0, 3).rank();
  return node.flag("channels_last", true) ? rank - 1 : 1;
}

Value per_channel(const OnnxNode& node, int position) {
  const int axis = channel_axis(node);
  return along_axis(input_with_dims(node, position, {node.input(0).dim(axis)}), axis, node.input(0).rank());
}

Value activated_group_norm(const OnnxNode& node, Value x) {
  const Value normalized =
      group_norm(x, channel_axis(node), node.positive_integer("groups"), node.real("epsilon", 1e-5));
  const Value y = normalized * per_channel(node, 1) + per_channel(node, 2);
  return stored_like(node.flag("activation") ? y * sigmoid(y) : y, node.input(0));
}

Values import_group_norm(const OnnxNode& node) { return {activated_group_norm(node, widened(node.input(0)))}; }

Values import_skip_group_norm(const OnnxNode& node) {
  const Value x = widened(node.input(0));
  Value skip = node.input(3);
  if (skip.rank() == 2) {
    Dims dims(x.rank(), 1);
    dims[channel_axis(node)] = skip.dim(1);
    dims.front() = skip.dim(0);
    skip = reshape(skip, dims);
  }
  Value sum = x + broadcast(skip, x.dims());
  if (node.has_input(4)) sum = sum + per_channel(node, 4);
  return {activated_group_norm(node, sum), stored_like(sum, node.input(0))};
}

Values import_fused_matmul(const OnnxNode& node) {
  const auto operand = [&](int position, std::string_view transpose_batch, std::string_view transpose_matrix) {
    Value x = node.input(position);
    if (node.flag(transpose_batch)) x = move_axis(x, 0, -2);
    return node.flag(transpose_matrix) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  return {matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB")) * node.real("alpha", 1)};
}

Values import_fused_conv(const OnnxNode& node) {
  Value y = convolve(node, node.input(0), node.input(1));
  if (node.has_input(2)) y = y + along_axis(input_with_dims(node, 2, {y.dim(1)}), 1, y.rank());
  if (node.has_input(3)) y = y + input_with_dims(node, 3, y.dims());
  if (!node.has_attribute("activation")) return {y};

  NamedActivation activation = activation_named(node, node.text("activation"));
  const std::vector<double> parameters = node.reals("activation_params", {});
  if (std::ssize(parameters) < activation.parameter_count) {
    node.fail({.cause = fmt::format("{} takes {} activation_params", activation.name, activation.parameter_count)});
  }
  if (activation.parameter_count > 0) activation.alpha = parameters[0];
  if (activation.parameter_count > 1) activation.beta = parameters[1];
  return {activation(y)};
}

constexpr std::string_view kDomain = "com.microsoft";

constexpr OnnxOperator kOperators[] = {
    {.name = "BiasAdd", .lower = import_bias_add, .domain = kDomain},
    {.name = "BiasGelu", .lower = import_gelu, .domain = kDomain},
    {.name = "BiasSplitGelu", .lower = import_bias_split_gelu, .domain = kDomain},
    {.name = "EmbedLayerNormalization", .lower = import_embed_layer_normalization, .domain = kDomain},
    {.name = "FastGelu", .lower = import_fast_gelu, .domain = kDomain},
    {.name = "FusedConv", .lower = import_fused_conv, .domain = kDomain},
    {.name = "FusedMatMul", .lower = import_fused_matmul, .domain = kDomain},
    {.name = "Gelu", .lower = import_gelu, .domain = kDomain},
    {.name = "GroupNorm", .lower = import_group_norm, .domain = kDomain},
    {.name = "QuickGelu", .lower = import_quick_gelu, .domain = kDomain},
    {.name = "SkipGroupNorm", .lower = import_skip_group_norm, .domain = kDomain},
    {.name = "SkipLayerNormalization", .lower = import_skip_layer_normalization, .domain = kDomain},
    {.name = "SkipSimplifiedLayerNormalization",
     .lower = import_skip_simplified_layer_normalization,
     .domain = kDomain},
    // ONNX Runtime puts this one in ONNX's own domain.
    {.name = "SimplifiedLayerNormalization", .lower = import_simplified_layer_normalization},
};

}  // namespace

OperatorTable microsoft_operators() { return kOperators; }

}  // namespace camshaft
