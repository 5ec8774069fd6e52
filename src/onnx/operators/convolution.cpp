#include "onnx/operators/axes.h"
#include "onnx/operators/windows.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

/// On a channels-last result.
Value with_bias(const OnnxNode& node, Value y) {
  if (!node.has_input(2)) return y;
  return y + with_dims(node.input(2), {y.dim(-1)},
                       {.cause = fmt::format("the bias must be a vector of {} elements", y.dim(-1)),
                        .remedy = "give one for each output channel"});
}

Values import_conv(const OnnxNode& node) {
  const Value y = convolve(node, node.input_of_min_rank(0, 3), node.input_of_min_rank(1, 3));
  return {channels_first(with_bias(node, channels_last(y)))};
}

/// The extents that output_shape or auto_pad asks for, if either does.
std::optional<Dims> requested_extents(const OnnxNode& node, Value x, const Window& window) {
  const size_t rank = window.size.size();
  if (const Ints shape = node.ints("output_shape", {}); !shape.empty()) {
    // Some exporters include the batch and the channels.
    if (shape.size() != rank + 2) require_count(node, "output_shape", shape.size(), rank);
    return to_dims(std::span(shape).last(rank));
  }
  if (const AutoPad mode = auto_pad_of(node); mode == AutoPad::kNotSet || mode == AutoPad::kValid) return std::nullopt;
  Dims extents;
  for (int axis = 0; axis < window.rank(); ++axis) extents.push_back(x.dim(axis + 2) * window.strides[axis]);
  return extents;
}

Window read_transposed_window(const OnnxNode& node, Value x) {
  Window window = read_explicit_window(node, kernel_size_of(node, 1));
  require_count(node, "kernel_shape", window.size.size(), x.rank() - 2);
  const Ints output_padding = node.ints("output_padding", Ints(window.rank(), 0));
  require_count(node, "output_padding", output_padding.size(), window.rank());
  const std::optional<Dims> requested = requested_extents(node, x, window);
  for (int axis = 0; axis < window.rank(); ++axis) {
    if (requested) {
      const Dim whole = (x.dim(axis + 2) - 1) * window.strides[axis] + reach_of(window, axis) + output_padding[axis];
      const Dim excess = whole - (*requested)[axis];
      const Dim cropped = max(excess, 0);
      window.pads_before[axis] = auto_pad_of(node) == AutoPad::kSameUpper ? cropped / 2 : cropped - cropped / 2;
      window.pads_after[axis] = excess - window.pads_before[axis];
    }
    window.pads_after[axis] += -Dim(output_padding[axis]);
  }
  return window;
}

Values import_conv_transpose(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 3);
  const Value weights = node.input_of_rank(1, x.rank());
  const Value y = conv_transposed(channels_last(x), channels_last(weights), read_transposed_window(node, x),
                                  node.positive_integer("group", 1));
  return {channels_first(with_bias(node, y))};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "Conv", .since = 1, .lower = import_conv},
    {.name = "ConvTranspose", .since = 1, .lower = import_conv_transpose},
};

}  // namespace

OperatorTable convolution_operators() { return kOperators; }

}  // namespace camshaft
