// A product's left operand that is another tensor passed through a function of its image and channel: a normalization
// with its activation, or squeeze-and-excite scaling.
#pragma once

#include <optional>

#include "plan/kernel_group.h"

namespace camshaft::cuda {

/// The number of images, if `operand`, a [pixels, channels] matrix, is made by a chain of maps that looks like such
/// a function. That is 1 if the function is the same for all of them.
std::optional<Dim> transformed_images(Value operand);

struct ChannelTransform {
  Value source;    ///< One of the group's inputs, shaped and stored as the operand is.
  Dim row_stride;  ///< Of the source, in elements.
  Dim images;
};

/// The function by which the group computes its anchor's first operand, if it is one.
std::optional<ChannelTransform> channel_transform(const KernelGroup& group);

}  // namespace camshaft::cuda
