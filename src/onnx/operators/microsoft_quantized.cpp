// The operators that ONNX Runtime's quantizers write. Each is its float operator between dequantize and quantize, which
// a back end then absorbs.
#include "onnx/onnx_value.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/quantization.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// The version of the float operators whose attributes these have.
constexpr int kFloatOpset = 17;

/// Another operator with this node's attributes and outputs. Null inputs are omitted.
Values lower_as(const OnnxNode& node, std::string_view name, const Values& inputs, std::string_view domain = {},
                int opset = kFloatOpset) {
  OnnxValues values;
  for (const Value input : inputs) values.push_back(input ? OnnxValue{input} : OnnxValue{});
  const OnnxOperator* const row = find_operator(domain, name, opset);
  if (row == nullptr) node.fail({.cause = fmt::format("there is no {} in opset {}", name, opset)});
  return row->lower(node.as(name, opset, values));
}

/// A scale or zero point for the whole of `x`, or for each position along `axis`. Null if it is omitted.
Value parameter_for(const OnnxNode& node, int position, Value x, int axis) {
  if (!node.has_input(position)) return {};
  const Value parameter = node.input(position);
  if (provably_equal(parameter.element_count(), 1) || x.rank() == 0) return node.scalar_input(position);
  return parameter.rank() == 1 ? along_axis(parameter, resolve_axis(node.graph(), axis, x.rank()), x.rank())
                               : parameter;
}

Value dequantized(const OnnxNode& node, int levels, int scale, int zero_point, int axis = -1) {
  const Value x = node.input(levels);
  float_input(node, scale);
  return dequantize_linear(x, {parameter_for(node, scale, x, axis), parameter_for(node, zero_point, x, axis)});
}

/// An input that its scale and zero point follow.
Value dequantized(const OnnxNode& node, int levels) { return dequantized(node, levels, levels + 1, levels + 2); }

/// By the scale at a position and the zero point after it. Without one, the type is that of input `like`.
Value quantized(const OnnxNode& node, Value y, int scale, int like = 0) {
  const Value zero_point = node.has_input(scale + 1) ? node.scalar_input(scale + 1) : Value();
  return quantize_linear(y, {node.scalar_input(scale), zero_point},
                         (zero_point ? zero_point : node.input(like)).dtype());
}

/// The name without "QLinear".
std::string_view float_name(const OnnxNode& node) { return node.op_type().substr(7); }

Values import_unary(const OnnxNode& node) {
  const bool is_last = node.flag("channels_last");
  const Value x = dequantized(node, 0);
  const int opset = node.has_attribute("opset") && node.integer("opset") < 13 ? 11 : kFloatOpset;
  const Value y = lower_as(node, float_name(node), {is_last ? channels_first(x) : x}, {}, opset).front();
  return {quantized(node, is_last ? channels_last(y) : y, 3)};
}

Values import_binary(const OnnxNode& node) {
  return {quantized(node, lower_as(node, float_name(node), {dequantized(node, 0), dequantized(node, 3)}).front(), 6)};
}

Values import_where(const OnnxNode& node) {
  return {quantized(node, select(node.input(0), dequantized(node, 1), dequantized(node, 4)), 7, 1)};
}

Values import_concat(const OnnxNode& node) {
  Values parts{dequantized(node, 2)};
  for (int position = 5; position < node.input_count(); position += 3) parts.push_back(dequantized(node, position));
  return {quantized(node, lower_as(node, "Concat", parts).front(), 0, 2)};
}

Values import_conv(const OnnxNode& node) {
  Values inputs;
  for (int position = 0; position < node.input_count(); ++position) inputs.push_back(node.optional_input(position));
  if (!node.flag("channels_last")) return lower_as(node, "QLinearConv", inputs);
  inputs.front() = channels_first(node.input_of_min_rank(0, 3));
  return {channels_last(lower_as(node, "QLinearConv", inputs).front())};
}

Values import_gemm(const OnnxNode& node) {
  const Value a = dequantized(node, 0);
  const Value b = dequantized(node, 3, 4, 5, node.flag("transB") ? 0 : -1);
  Value y = lower_as(node, "Gemm", {a, b}).front();
  if (node.has_input(6)) {
    const Value scale = node.scalar_input(1) * parameter_for(node, 4, y, -1) * node.real("alpha", 1);
    y = y + broadcast(cast(node.input(6), scale.dtype()) * scale, y.dims());
  }
  return {node.has_input(7) ? quantized(node, y, 7) : y};
}

Value plus_bias(const OnnxNode& node, int position, Value y) {
  return node.has_input(position) ? y + input_with_dims(node, position, {y.dim(-1)}) : y;
}

Values import_matmul_integer_to_float(const OnnxNode& node) {
  const Value sums =
      lower_as(node, "MatMulInteger", {node.input(0), node.input(1), node.optional_input(4), node.optional_input(5)})
          .front();
  const Value scale = widened(parameter_for(node, 2, sums, -1)) * parameter_for(node, 3, sums, -1);
  return {stored_like(plus_bias(node, 6, cast(sums, DType::kFloat32) * scale), node.input(2))};
}

Values import_dynamic_quantize_matmul(const OnnxNode& node) {
  const auto [levels, quantization] = quantize_dynamically(float_input(node, 0));
  const Value sums =
      lower_as(node, "MatMulInteger", {levels, node.input(1), quantization.zero_point, node.optional_input(3)}).front();
  return {plus_bias(node, 4, cast(sums, DType::kFloat32) * (quantization.scale * parameter_for(node, 2, sums, -1)))};
}

Values import_attention(const OnnxNode& node) {
  const Value x = stored_like(dequantized(node, 0, 3, 6), node.input(3));
  const Value weights = stored_like(dequantized(node, 1, 4, 7), node.input(3));
  return lower_as(node, "Attention", {x, weights, node.input(2), node.optional_input(5), node.optional_input(8)},
                  kMicrosoftDomain, 1);
}

Values import_embed_layer_normalization(const OnnxNode& node) {
  Values inputs{node.input(0), node.optional_input(1)};
  for (int table = 2; table <= 6; ++table) {
    inputs.push_back(node.has_input(table) ? dequantized(node, table, table + 6, table + 11) : Value());
  }
  inputs.push_back(node.optional_input(7));
  return lower_as(node, "EmbedLayerNormalization", inputs, kMicrosoftDomain, 1);
}

/// [directions, depth, gates] as LSTM's weights. They become floats, since the loop multiplies them a row at a time.
Value recurrent_weights(const OnnxNode& node, int position, int scale) {
  const Value levels = node.input_of_rank(position, 3);
  const auto by_direction = [&](Value x) {
    return x.rank() == 2 ? unsqueeze(x, 1) : reshape(x, {x.element_count(), 1, 1});
  };
  const Value weights = transpose(
      dequantize_linear(levels, {by_direction(node.input(scale)), by_direction(node.input(scale + 1))}), {0, 2, 1});
  const std::optional<Tensor> known = node.try_constant(weights);
  return known ? constant(node.graph(), *known) : weights;
}

Values import_lstm(const OnnxNode& node) {
  Values inputs{node.input(0), recurrent_weights(node, 1, 8), recurrent_weights(node, 2, 10)};
  for (int position = 3; position <= 7; ++position) inputs.push_back(node.optional_input(position));
  return lower_as(node, "LSTM", inputs);
}

constexpr OnnxOperator kOperators[] = {
    {.name = "DynamicQuantizeLSTM", .lower = import_lstm, .domain = kMicrosoftDomain, .note = "computes in floats"},
    {.name = "DynamicQuantizeMatMul", .lower = import_dynamic_quantize_matmul, .domain = kMicrosoftDomain},
    {.name = "MatMulIntegerToFloat", .lower = import_matmul_integer_to_float, .domain = kMicrosoftDomain},
    {.name = "QAttention", .lower = import_attention, .domain = kMicrosoftDomain},
    {.name = "QEmbedLayerNormalization", .lower = import_embed_layer_normalization, .domain = kMicrosoftDomain},
    {.name = "QGemm", .lower = import_gemm, .domain = kMicrosoftDomain},
    {.name = "QLinearAdd", .lower = import_binary, .domain = kMicrosoftDomain},
    {.name = "QLinearAveragePool", .lower = import_unary, .domain = kMicrosoftDomain},
    {.name = "QLinearConcat", .lower = import_concat, .domain = kMicrosoftDomain},
    {.name = "QLinearConv", .lower = import_conv, .domain = kMicrosoftDomain},
    {.name = "QLinearGlobalAveragePool", .lower = import_unary, .domain = kMicrosoftDomain},
    {.name = "QLinearLeakyRelu", .lower = import_unary, .domain = kMicrosoftDomain},
    {.name = "QLinearMul", .lower = import_binary, .domain = kMicrosoftDomain},
    {.name = "QLinearReduceMean", .lower = import_unary, .domain = kMicrosoftDomain},
    {.name = "QLinearSigmoid", .lower = import_unary, .domain = kMicrosoftDomain},
    {.name = "QLinearSoftmax", .lower = import_unary, .domain = kMicrosoftDomain},
    {.name = "QLinearWhere", .lower = import_where, .domain = kMicrosoftDomain},
};

}  // namespace

OperatorTable microsoft_quantized_operators() { return kOperators; }

}  // namespace camshaft
