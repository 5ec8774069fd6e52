#include "onnx/operators/windows.h"

#include "base/text.h"
#include "onnx/operators/axes.h"

namespace camshaft {
namespace {

void require_within(const OnnxNode& node, std::string_view what, const Ints& numbers, int64_t least) {
  constexpr int64_t kMost = int64_t{1} << 30;
  if (std::ranges::all_of(numbers, [&](int64_t number) { return number >= least && number <= kMost; })) return;
  node.fail(
      {.cause = fmt::format("\"{}\" is [{}], but each must be from {} to {}", what, join(numbers), least, kMost)});
}

Ints window_attribute(const OnnxNode& node, std::string_view name, size_t count, int64_t least) {
  Ints numbers = node.ints(name, {});
  if (numbers.empty()) numbers.assign(count, least);
  require_count(node, name, numbers.size(), count);
  require_within(node, name, numbers, least);
  return numbers;
}

}  // namespace

Value along_channels(Value vector, int rank) { return along_axis(vector, 1, rank); }

AutoPad auto_pad_of(const OnnxNode& node) {
  return node.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::kNotSet},
                                           {"VALID", AutoPad::kValid},
                                           {"SAME_UPPER", AutoPad::kSameUpper},
                                           {"SAME_LOWER", AutoPad::kSameLower},
                                           {"", AutoPad::kNotSet}});
}

Dim reach_of(const Window& window, int axis) { return Dim(window.size[axis] - 1) * window.dilations[axis] + 1; }

Window read_explicit_window(const OnnxNode& node, Ints size) {
  const size_t rank = size.size();
  require_within(node, "kernel_shape", size, 1);
  const bool has_pads = auto_pad_of(node) == AutoPad::kNotSet;
  const Ints pads = has_pads ? window_attribute(node, "pads", 2 * rank, 0) : Ints(2 * rank, 0);
  return {.size = std::move(size),
          .strides = window_attribute(node, "strides", rank, 1),
          .dilations = window_attribute(node, "dilations", rank, 1),
          .pads_before = to_dims(std::span(pads).first(rank)),
          .pads_after = to_dims(std::span(pads).last(rank))};
}

Window read_window(const OnnxNode& node, const Dims& spatial_dims, Ints size) {
  require_count(node, "kernel_shape", size.size(), spatial_dims.size());
  Window window = read_explicit_window(node, std::move(size));
  const AutoPad auto_pad = auto_pad_of(node);
  if (auto_pad == AutoPad::kNotSet || auto_pad == AutoPad::kValid) return window;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim& extent = spatial_dims[axis];
    const int64_t stride = window.strides[axis];
    const Dim reach = reach_of(window, axis);
    Dim total = reach == 1 ? 0 : (ceil_div(extent, stride) - 1) * stride + reach - extent;
    if (reach.value() < stride) total = max(total, 0);
    window.pads_before[axis] = auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
    window.pads_after[axis] = total - window.pads_before[axis];
  }
  return window;
}

Ints kernel_size_of(const OnnxNode& node, int weights_position) {
  Ints size = node.ints("kernel_shape", {});
  if (!size.empty()) return size;
  const int rank = node.input_of_min_rank(weights_position, 3).rank();
  for (int axis = 2; axis < rank; ++axis) size.push_back(node.needed_extent(weights_position, axis));
  return size;
}

Value convolve(const OnnxNode& node, Value x, Value weights, int weights_position) {
  const Value image = channels_last(x);
  const Window window = read_window(node, dims_between(x, 2, x.rank()), kernel_size_of(node, weights_position));
  return channels_first(conv(image, channels_last(weights), window, node.positive_integer("group", 1)));
}

}  // namespace camshaft
