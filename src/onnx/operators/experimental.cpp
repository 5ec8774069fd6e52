// The experimental operators that ONNX dropped after opset 9. Models converted from Core ML and Caffe still hold them.
#include "onnx/operators/axes.h"
#include "onnx/operators/named_activation.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Values import_activation(const OnnxNode& node) {
  NamedActivation activation = activation_named(node, node.op_type());
  activation.alpha = node.real("alpha", activation.alpha);
  activation.beta = node.real("beta", activation.beta);
  return {stored_like(activation(widened(float_input(node, 0))), node.input(0))};
}

Values import_image_scaler(const OnnxNode& node) {
  const Dim channels = node.input_dims<4>(0)[1];
  const Value scaled = widened(float_input(node, 0)) * node.real("scale", 1);
  if (!node.has_attribute("bias")) return {stored_like(scaled, node.input(0))};
  const Value bias = with_dims(real_vector(node.graph(), scaled.dtype(), node.reals("bias")), {channels},
                               {.cause = "\"bias\" does not hold one number for each channel",
                                .remedy = "give the input that many channels, on axis 1"});
  return {stored_like(scaled + along_channels(bias, 4), node.input(0))};
}

/// "border" is left, top, right and bottom. "scale", a height and a width, takes the place of its last two.
Values import_crop(const OnnxNode& node) {
  Value x = node.input_of_rank(0, 4);
  const Ints border = node.ints("border");
  const Ints size = node.ints("scale", {});
  require_count(node, "border", border.size(), 4);
  if (!size.empty()) require_count(node, "scale", size.size(), 2);
  const auto is_extent = [](int64_t number) { return number >= 0 && number <= kMaxExtent; };
  if (!std::ranges::all_of(border, is_extent) || !std::ranges::all_of(size, is_extent)) {
    node.fail({.cause = "\"border\" or \"scale\" holds a number that is not a size"});
  }
  for (int axis = 0; axis < 2; ++axis) {
    const Dim rest = x.dim(2 + axis) - border[1 - axis];
    const Dim kept = size.empty() ? rest - border[3 - axis] : Dim(size[axis]);
    node.require(both(at_least_zero(kept), less_equal(kept, rest)),
                 {.cause = "the crop does not fit in the image", .remedy = "use a larger image, or a smaller border"});
    x = slice_axis(x, 2 + axis, border[1 - axis], kept);
  }
  return {x};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Affine", .lower = import_activation},
    {.name = "Crop", .lower = import_crop},
    {.name = "ImageScaler", .lower = import_image_scaler},
    {.name = "ScaledTanh", .lower = import_activation},
};

}  // namespace

OperatorTable experimental_operators() { return kOperators; }

}  // namespace camshaft
