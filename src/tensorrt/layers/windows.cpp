// Layers that slide a window over images, or resample them.
#include <algorithm>
#include <cmath>

#include "tensorrt/layers/writer.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::PaddingMode;
using nvinfer1::PoolingType;

/// ONNX wants exactly one axis before the channels, and TensorRT takes any number.
template <class Apply>
Operand on_images(LayerWriter& w, size_t spatial_rank, Apply apply) {
  const Operand x = w.input(0);
  const int64_t outer = x.rank() - static_cast<int64_t>(spatial_rank) - 1;
  if (outer < w.hidden_axes()) w.fail(fmt::format("its input needs channels and {} more axes", spatial_rank));
  if (outer == 1) return apply(x);
  const Operand y = apply(w.reshape(x, w.concat({w.ints({-1}), w.extents(x, outer, x.rank())})));
  return w.reshape(y, w.concat({w.extents(x, 0, outer), w.extents(y, 1, y.rank())}));
}

Ints per_axis(const LayerWriter& w, std::string_view name, size_t rank) {
  const Ints& values = w.get<Ints>(name);
  if (values.size() != rank) w.fail(fmt::format("its {} has {} axes, and its window {}", name, values.size(), rank));
  return values;
}

struct Window {
  Ints size;
  Ints strides;
  Ints before;
  Ints after;
  std::string automatic_padding;
  bool rounds_up;

  Window(const LayerWriter& w, std::string_view size_name)
      : size(w.get<Ints>(size_name)),
        strides(per_axis(w, "stride_nd", size.size())),
        before(per_axis(w, "pre_padding", size.size())),
        after(per_axis(w, "post_padding", size.size())),
        automatic_padding(w.choice("padding_mode", {"NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER"})),
        rounds_up(w.is("padding_mode", PaddingMode::kEXPLICIT_ROUND_UP)) {}

  OnnxAttributes attributes() const {
    Ints pads = before;
    pads.insert(pads.end(), after.begin(), after.end());
    return {
        {"kernel_shape", size},
        {"strides", strides},
        automatic_padding == "NOTSET" ? AttributeSyntax{"pads", pads} : AttributeSyntax{"auto_pad", automatic_padding}};
  }
};

/// From an input if the layer has it.
Operand parameter(LayerWriter& w, int position, std::string_view name, const Shape& shape, DType dtype) {
  if (!w.has_input(position)) return w.weights(name, shape, dtype);
  const Operand x = w.cast(w.input(position), dtype);
  return x.value.dims() == to_dims(shape) ? x : w.reshape(x, w.ints(shape));
}

template <bool kIsTransposed>
Operands write_convolution(LayerWriter& w) {
  Window window(w, "kernel_size_nd");
  const size_t rank = window.size.size();
  Ints extra(rank);
  for (size_t i = 0; i < rank; ++i) {
    if (kIsTransposed) extra[i] = std::max<int64_t>(-window.after[i], 0);
    window.after[i] += extra[i] + (!kIsTransposed && window.rounds_up ? window.strides[i] - 1 : 0);
  }
  const int64_t groups = w.integer("num_groups");
  const int64_t outputs = w.integer("num_output_maps");
  OnnxAttributes attributes = window.attributes();
  attributes.insert(attributes.end(), {{"group", groups}, {"dilations", per_axis(w, "dilation_nd", rank)}});
  if (kIsTransposed) attributes.push_back({"output_padding", extra});
  return {on_images(w, rank, [&](const Operand& x) {
    const int64_t inputs = w.fixed_dim(x, 1);
    if (groups < 1 || inputs % groups != 0 || outputs % groups != 0)
      w.fail(fmt::format("{} input and {} output channels do not make {} groups", inputs, outputs, groups));
    Shape shape = kIsTransposed ? Shape{inputs, outputs / groups} : Shape{outputs, inputs / groups};
    shape.insert(shape.end(), window.size.begin(), window.size.end());
    const Operand kernel = parameter(w, 1, "kernel", shape, x.dtype());
    if (!kernel) w.fail("it has no kernel", "give it weights, or a second input");
    return w.op(kIsTransposed ? "ConvTranspose" : "Conv", {x, kernel, parameter(w, 2, "bias", {outputs}, x.dtype())},
                attributes);
  })};
}

Operands write_pooling(LayerWriter& w) {
  const Window window(w, "window_size_nd");
  return {on_images(w, window.size.size(), [&](const Operand& x) {
    const bool is_global = Dims(x.value.dims().begin() + 2, x.value.dims().end()) == to_dims(window.size) &&
                           window.automatic_padding == "NOTSET" && window.before == Ints(window.size.size()) &&
                           window.after == window.before;
    const auto pool = [&](const std::string& op_type) {
      OnnxAttributes attributes = window.attributes();
      attributes.push_back({"ceil_mode", int64_t{window.rounds_up}});
      if (op_type == "AveragePool")
        attributes.push_back({"count_include_pad", int64_t{w.integer("average_count_excludes_padding") == 0}});
      return is_global ? w.op("Global" + op_type, {x}) : w.op(op_type, {x}, attributes);
    };
    if (!w.is("pooling_type", PoolingType::kMAX_AVERAGE_BLEND))
      return pool(w.choice("pooling_type", {"MaxPool", "AveragePool"}));
    const double blend = w.real("blend_factor");
    return w.op("Add", {w.op("Mul", {pool("MaxPool"), w.scalar(1 - blend, x.dtype())}),
                        w.op("Mul", {pool("AveragePool"), w.scalar(blend, x.dtype())})});
  })};
}

Operands write_lrn(LayerWriter& w) {
  return {on_images(w, 2, [&](const Operand& x) {
    return w.op("LRN", {x},
                {{"size", w.integer("window_size")},
                 {"alpha", w.real("alpha")},
                 {"beta", w.real("beta")},
                 {"bias", w.real("k")}});
  })};
}

Operands write_padding(LayerWriter& w) {
  Ints pads = w.get<Ints>("pre_padding_nd");
  const Ints axes = count_from(-std::ssize(pads), 0);
  for (const int64_t after : per_axis(w, "post_padding_nd", axes.size())) pads.push_back(after);
  return {w.op("Pad", {w.input(0), w.ints(pads), {}, w.ints(axes)})};
}

Operands write_resize(LayerWriter& w) {
  const Operand x = w.input(0);
  const bool is_upper = w.is("selector_for_single_pixel", nvinfer1::ResizeSelector::kUPPER);
  const OnnxAttributes attributes = {
      {"mode", w.choice("resize_mode", {"nearest", "linear", "cubic"})},
      {"coordinate_transformation_mode",
       w.choice("coordinate_transformation",
                {"align_corners", "asymmetric", is_upper ? "pytorch_half_pixel" : "half_pixel"})},
      {"nearest_mode", w.choice("nearest_rounding", {"round_prefer_ceil", "round_prefer_floor", "floor", "ceil"})},
      {"cubic_coeff_a", w.real("cubic_coeff")},
      {"exclude_outside", w.integer("exclude_outside")}};
  if (w.has_input(1) || w.has("shape"))
    return {w.op("Resize", {x, {}, {}, w.concat({w.extents(x, 0, w.hidden_axes()), w.shape_from(1, "shape")})},
                 attributes)};
  std::vector<double> scales = w.get<std::vector<double>>("scales");
  scales.insert(scales.begin(), w.hidden_axes(), 1);
  if (std::ssize(scales) != x.rank()) w.fail("it needs a scale for each axis");
  if (std::ranges::all_of(scales, [](double scale) { return scale == std::floor(scale); }))
    return {w.op("Resize", {x, {}, w.constant(tensor_of_doubles(DType::kFloat32, {x.rank()}, scales))}, attributes)};
  // Coordinates follow from the rounded extents, where ONNX would take the scales themselves.
  Operands sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Operand& size = sizes.emplace_back(w.extents(x, axis, axis + 1));
    if (scales[axis] != 1)
      size =
          w.cast(w.op("Mul", {w.cast(size, DType::kFloat32), w.scalar(scales[axis], DType::kFloat32)}), DType::kInt64);
  }
  return {w.op("Resize", {x, {}, {}, w.concat(sizes)}, attributes)};
}

Operands write_grid_sample(LayerWriter& w) {
  return {w.op("GridSample", {w.input(0), w.input(1)},
               {{"mode", w.choice("interpolation_mode", {"nearest", "linear", "cubic"})},
                {"padding_mode", w.choice("sample_mode", {"", "", "border", "zeros", "reflection"})},
                {"align_corners", w.integer("align_corners")}})};
}

template <class Enum>
Setting number_of(Enum value) {
  return static_cast<int64_t>(value);
}

}  // namespace

LayerKinds window_layers() {
  const Setting zero = int64_t{0};
  const Setting one = int64_t{1};
  Settings pooling = {{"stride_nd", Ints{}}, {"pre_padding", Ints{}}, {"post_padding", Ints{}}, {"padding_mode", zero}};
  Settings convolution = pooling;
  convolution.insert({{"dilation_nd", Ints{}}, {"num_groups", one}});
  pooling.insert({{"blend_factor", 0.0}, {"average_count_excludes_padding", one}});
  return {
      {LayerType::kCONVOLUTION, "Convolution", write_convolution<false>, convolution},
      {LayerType::kDECONVOLUTION, "Deconvolution", write_convolution<true>, convolution},
      {LayerType::kGRID_SAMPLE,
       "GridSample",
       write_grid_sample,
       {{"interpolation_mode", number_of(nvinfer1::InterpolationMode::kLINEAR)},
        {"sample_mode", number_of(nvinfer1::SampleMode::kFILL)},
        {"align_corners", zero}}},
      {LayerType::kLRN, "LRN", write_lrn},
      {LayerType::kPADDING, "Padding", write_padding},
      {LayerType::kPOOLING, "Pooling", write_pooling, pooling},
      {LayerType::kRESIZE,
       "Resize",
       write_resize,
       {{"resize_mode", zero},
        {"coordinate_transformation", number_of(nvinfer1::ResizeCoordinateTransformation::kASYMMETRIC)},
        {"nearest_rounding", number_of(nvinfer1::ResizeRoundMode::kFLOOR)},
        {"selector_for_single_pixel", zero},
        {"cubic_coeff", -0.75},
        {"exclude_outside", zero}}},
  };
}

}  // namespace camshaft::tensorrt
