// The sliding windows of convolution and pooling, and the channels-last order that their primitives take.
#pragma once

#include "onnx/onnx_node.h"

namespace camshaft {

inline Value channels_last(Value x) { return move_axis(x, 1, -1); }
inline Value channels_first(Value x) { return move_axis(x, -1, 1); }
/// A vector with an element a channel, shaped to broadcast with a channels-first tensor of `rank` axes.
Value along_channels(Value vector, int rank);

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };
AutoPad auto_pad_of(const OnnxNode& node);

/// The extent that a window covers on one axis, with its dilation.
Dim reach_of(const Window& window, int axis);
/// From the attributes strides, dilations and pads.
Window read_explicit_window(const OnnxNode& node, Ints size);
/// The same, with auto_pad applied for an input of these spatial extents.
Window read_window(const OnnxNode& node, const Dims& spatial_dims, Ints size);

/// Conv without its bias, on channels-first operands. `weights_position` is the input that gave the weights their
/// shape.
Value convolve(const OnnxNode& node, Value x, Value weights, int weights_position = 1);
/// The kernel_shape attribute, or else the weights' own.
Ints kernel_size_of(const OnnxNode& node, int weights_position);

}  // namespace camshaft
