// Layers that compute on elements, and reductions and products of them.
#include <algorithm>

#include "tensorrt/layers/writer.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::ActivationType;
using nvinfer1::MatrixOperation;

/// Without this, an implicit batch would be broadcast against another axis.
void require_one_rank(LayerWriter& w, const Operands& operands) {
  if (std::ranges::any_of(operands, [&](const Operand& x) { return x.rank() != operands[0].rank(); }))
    w.fail("its inputs differ in rank", "add axes of extent 1 with a shuffle layer");
}

Operands write_activation(LayerWriter& w) {
  const Operand x = w.input(0);
  const double alpha = w.real("alpha");
  const double beta = w.real("beta");
  const auto scaled = [&](const std::string& function) {
    const Operand inner = w.op(function, {w.op("Mul", {x, w.scalar(beta, x.dtype())})});
    return w.op("Mul", {inner, w.scalar(alpha, x.dtype())});
  };
  switch (static_cast<ActivationType>(w.integer("activation_type"))) {
    case ActivationType::kRELU: return {w.op("Relu", {x})};
    case ActivationType::kSIGMOID: return {w.op("Sigmoid", {x})};
    case ActivationType::kTANH: return {w.op("Tanh", {x})};
    case ActivationType::kLEAKY_RELU: return {w.op("LeakyRelu", {x}, {{"alpha", alpha}})};
    case ActivationType::kELU: return {w.op("Elu", {x}, {{"alpha", alpha}})};
    case ActivationType::kSELU: return {w.op("Selu", {x}, {{"alpha", alpha}, {"gamma", beta}})};
    case ActivationType::kSOFTSIGN: return {w.op("Softsign", {x})};
    case ActivationType::kSOFTPLUS: return {alpha == 1 && beta == 1 ? w.op("Softplus", {x}) : scaled("Softplus")};
    case ActivationType::kCLIP: return {w.op("Clip", {x, w.scalar(alpha, x.dtype()), w.scalar(beta, x.dtype())})};
    case ActivationType::kHARD_SIGMOID: return {w.op("HardSigmoid", {x}, {{"alpha", alpha}, {"beta", beta}})};
    case ActivationType::kSCALED_TANH: return {scaled("Tanh")};
    case ActivationType::kTHRESHOLDED_RELU: return {w.op("ThresholdedRelu", {x}, {{"alpha", alpha}})};
    case ActivationType::kGELU_ERF: return {w.op("Gelu", {x})};
    case ActivationType::kGELU_TANH: return {w.op("Gelu", {x}, {{"approximate", std::string("tanh")}})};
  }
  w.fail("its activation type is unknown");
}

Operands write_unary(LayerWriter& w) {
  return {w.op(w.choice("op", {"Exp",   "Log",  "Sqrt", "Reciprocal", "Abs",   "Neg",   "Sin",   "Cos",   "Tan",
                               "Sinh",  "Cosh", "Asin", "Acos",       "Atan",  "Asinh", "Acosh", "Atanh", "Ceil",
                               "Floor", "Erf",  "Not",  "Sign",       "Round", "IsInf", "IsNaN"}),
               {w.input(0)})};
}

Operands write_elementwise(LayerWriter& w) {
  const Operands both = w.promoted({w.input(0), w.input(1)});
  require_one_rank(w, both);
  if (w.is("op", nvinfer1::ElementWiseOperation::kFLOOR_DIV)) {
    if (is_float(both[0].dtype())) return {w.op("Floor", {w.op("Div", both)})};
    return {w.op("Div", {w.op("Sub", {both[0], w.op("Mod", both)}), both[1]})};
  }
  return {w.op(w.choice("op", {"Add", "Mul", "Max", "Min", "Sub", "Div", "Pow", "", "And", "Or", "Xor", "Equal",
                               "Greater", "Less"}),
               both)};
}

Operands write_select(LayerWriter& w) {
  require_one_rank(w, w.inputs());
  const Operands choices = w.promoted({w.input(1), w.input(2)});
  return {w.op("Where", {w.input(0), choices[0], choices[1]})};
}

Operands write_parametric_relu(LayerWriter& w) {
  require_one_rank(w, w.inputs());
  return {w.op("PRelu", w.promoted({w.input(0), w.input(1)}))};
}

bool is_all_ones(const LayerWriter& w, std::string_view name) {
  return !w.has(name) || std::ranges::all_of(to_doubles(w.get<Tensor>(name)), [](double x) { return x == 1; });
}

/// (x * scale + shift) ^ power
Operands write_scale(LayerWriter& w) {
  Operand x = w.input(0);
  Shape shape;
  if (!w.is("mode", nvinfer1::ScaleMode::kUNIFORM)) {
    const auto channels = static_cast<int>(w.axis("channel_axis", x));
    for (int axis = channels; axis < x.rank(); ++axis)
      shape.push_back(axis == channels || w.is("mode", nvinfer1::ScaleMode::kELEMENTWISE) ? w.fixed_dim(x, axis) : 1);
  }
  if (const Operand scale = w.weights("scale", shape, x.dtype())) x = w.op("Mul", {x, scale});
  if (const Operand shift = w.weights("shift", shape, x.dtype())) x = w.op("Add", {x, shift});
  return {is_all_ones(w, "power") ? x : w.op("Pow", {x, w.weights("power", shape, x.dtype())})};
}

Operands write_softmax(LayerWriter& w) {
  const Operand x = w.input(0);
  const Ints axes = w.has("axes") ? w.axes("axes", x) : Ints{std::max(x.rank() - 3, w.hidden_axes())};
  if (axes.size() != 1) w.fail("its axes must have one bit set");
  return {w.op("Softmax", {x}, {{"axis", axes[0]}})};
}

Operands write_reduce(LayerWriter& w) {
  const Operand x = w.input(0);
  return {w.op(w.choice("op", {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"}),
               {x, w.ints(w.axes("axes", x))}, {{"keepdims", w.integer("keep_dims")}})};
}

Operands write_cumulative(LayerWriter& w) {
  const Operand axis = w.op("Add", {w.shape_input(1), w.scalar(w.hidden_axes(), DType::kInt64)});
  return {
      w.op("CumSum", {w.input(0), axis}, {{"exclusive", w.integer("exclusive")}, {"reverse", w.integer("reverse")}})};
}

/// Over the last axes, from `first` on.
Operand standardized(LayerWriter& w, const Operand& x, int64_t first) {
  const Operand ones = w.op("Expand", {w.scalar(1, x.dtype()), w.extents(x, first, x.rank())});
  return w.op("LayerNormalization", {x, ones}, {{"axis", first}, {"epsilon", w.real("epsilon")}});
}

Operands write_normalization(LayerWriter& w) {
  const Operand x = w.input(0);
  const Ints axes = w.axes("axes", x);
  const int64_t groups = w.integer("num_groups");
  Operand scale = w.cast(w.input(1), x.dtype());
  Operand bias = w.cast(w.input(2), x.dtype());
  const Operand shape = w.op("Shape", {x});
  if (groups != 1) {
    const int channel_axis = w.hidden_axes() + 1;
    const auto in_groups = [&](const Operand& y) {
      return w.reshape(y, w.concat({w.extents(y, 0, channel_axis), w.ints({groups, -1})}));
    };
    const Operand grouped = standardized(w, in_groups(x), channel_axis + 1);
    // The first version of the layer has a scale for each group, and the second one for each channel.
    if (w.fixed_dim(scale, channel_axis) == groups)
      return {w.reshape(w.op("Add", {w.op("Mul", {grouped, in_groups(scale)}), in_groups(bias)}), shape)};
    return {w.op("Add", {w.op("Mul", {w.reshape(grouped, shape), scale}), bias})};
  }
  Ints order = count_from(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  Ints inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
  const Operand y = w.transpose(standardized(w, w.transpose(x, order), x.rank() - std::ssize(axes)), inverse);
  return {w.op("Add", {w.op("Mul", {y, scale}), bias})};
}

Operands write_matrix_multiply(LayerWriter& w) {
  Operands sides = w.promoted({w.input(0), w.input(1)});
  Ints added;
  for (const int side : {0, 1}) {
    Operand& x = sides[side];
    const std::string name = fmt::format("op{}", side);
    const bool is_vector = w.is(name, MatrixOperation::kVECTOR);
    if (x.rank() - w.hidden_axes() < (is_vector ? 1 : 2)) w.fail(fmt::format("input {} has too few axes", side));
    if (is_vector) x = w.op("Unsqueeze", {x, w.ints({added.emplace_back(side - 2)})});
    if (w.is(name, MatrixOperation::kTRANSPOSE)) x = w.move_axis(x, x.rank() - 1, x.rank() - 2);
  }
  if (w.hidden_axes() > 0) require_one_rank(w, sides);
  // Weights that every row shares are a plain matrix, as the passes and the quantizer look for them.
  const Ints outer = count_from(0, sides[1].rank() - 2);
  if (!outer.empty() && sides[0].rank() >= sides[1].rank() &&
      std::ranges::all_of(outer, [&](int64_t axis) { return sides[1].dim(static_cast<int>(axis)) == 1; })) {
    sides[1] = w.op("Squeeze", {sides[1], w.ints(outer)});
  }
  const Operand product = w.op("MatMul", sides);
  return {added.empty() ? product : w.op("Squeeze", {product, w.ints(added)})};
}

/// It reads the last three axes as one.
Operands write_fully_connected(LayerWriter& w) {
  const Operand x = w.input(0);
  const int first = x.rank() - 3;
  const int64_t depth = w.fixed_dim(x, first) * w.fixed_dim(x, first + 1) * w.fixed_dim(x, first + 2);
  const int64_t count = w.integer("num_output_channels");
  const Operand kernel = w.has_input(1) ? w.reshape(w.cast(w.input(1), x.dtype()), w.ints({count, depth}))
                                        : w.weights("kernel", {count, depth}, x.dtype());
  if (!kernel) w.fail("it has no kernel");
  const Operand rows = w.op("Flatten", {x}, {{"axis", int64_t{first}}});
  const Operand y = w.op("Gemm", {rows, kernel, w.weights("bias", {count}, x.dtype())}, {{"transB", int64_t{1}}});
  return {w.reshape(y, w.concat({w.extents(x, 0, first), w.ints({count, 1, 1})}))};
}

Operands write_einsum(LayerWriter& w) {
  if (w.hidden_axes() > 0) w.fail("it needs an explicit batch");
  return {w.op("Einsum", w.promoted(w.inputs()), {{"equation", w.get<std::string>("equation")}})};
}

DType to_type(const LayerWriter& w) { return dtype_of(static_cast<DataType>(w.integer("to_type"))); }

Operands write_cast(LayerWriter& w) { return {w.cast(w.input(0), to_type(w))}; }

/// A scalar, or a vector along the layer's axis.
Operand quantization_parameter(LayerWriter& w, int position) {
  const Operand x = w.input(position);
  return w.reshape(x, w.ints(x.value.element_count() == 1 ? Ints{} : Ints{-1}));
}

OnnxAttributes quantization_axis(LayerWriter& w, const Operand& scale) {
  if (scale.rank() == 0) return {};
  if (w.integer("axis") < 0) w.fail("it has several scales and no axis", "set its axis");
  return {{"axis", w.axis("axis", w.input(0))}};
}

Operand zero_point(LayerWriter& w, const Operand& scale, DType dtype) {
  if (w.has_input(2)) return w.cast(quantization_parameter(w, 2), dtype);
  return w.constant(zero_tensor(dtype, scale.rank() == 0 ? Shape{} : Shape{scale.dim(0).constant().value_or(1)}));
}

Operands write_quantize(LayerWriter& w) {
  const Operand x = w.input(0);
  const Operand scale = w.cast(quantization_parameter(w, 1), x.dtype());
  const auto pinned = w.layer().output_types.find(0);
  const DType dtype = pinned != w.layer().output_types.end() ? pinned->second : to_type(w);
  return {w.op("QuantizeLinear", {x, scale, zero_point(w, scale, dtype)}, quantization_axis(w, scale))};
}

Operands write_dequantize(LayerWriter& w) {
  const Operand x = w.input(0);
  const Operand scale = w.cast(quantization_parameter(w, 1), to_type(w));
  return {w.op("DequantizeLinear", {x, scale, zero_point(w, scale, x.dtype())}, quantization_axis(w, scale))};
}

}  // namespace

LayerKinds arithmetic_layers() {
  const Setting zero = int64_t{0};
  const Setting none = int64_t{-1};
  return {
      {LayerType::kACTIVATION, "Activation", write_activation, {{"alpha", 0.0}, {"beta", 0.0}}},
      {LayerType::kCAST, "Cast", write_cast},
      {LayerType::kCUMULATIVE, "Cumulative", write_cumulative},
      {LayerType::kDEQUANTIZE, "Dequantize", write_dequantize, {{"axis", none}, {"to_type", zero}}},
      {LayerType::kEINSUM, "Einsum", write_einsum},
      {LayerType::kELEMENTWISE, "ElementWise", write_elementwise},
      {LayerType::kFULLY_CONNECTED, "Fully Connected", write_fully_connected},
      {LayerType::kMATRIX_MULTIPLY, "Matrix Multiply", write_matrix_multiply},
      {LayerType::kNORMALIZATION,
       "Normalization",
       write_normalization,
       {{"epsilon", 1e-5}, {"num_groups", int64_t{1}}, {"compute_precision", zero}}},
      {LayerType::kPARAMETRIC_RELU, "Parametric ReLU", write_parametric_relu},
      {LayerType::kQUANTIZE,
       "Quantize",
       write_quantize,
       {{"axis", none}, {"to_type", static_cast<int64_t>(DataType::kINT8)}}},
      {LayerType::kREDUCE, "Reduce", write_reduce},
      {LayerType::kSCALE, "Scale", write_scale, {{"channel_axis", none}}},
      {LayerType::kSELECT, "Select", write_select},
      {LayerType::kSOFTMAX, "Softmax", write_softmax},
      {LayerType::kUNARY, "Unary", write_unary},
  };
}

}  // namespace camshaft::tensorrt
