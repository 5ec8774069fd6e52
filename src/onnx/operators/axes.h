// Small steps on axes that several families of operators share.
#pragma once

#include <string_view>

#include "base/axis_range.h"
#include "onnx/operators/lowering.h"

namespace camshaft {

inline constexpr Interval kExtents{0, kMaxExtent};

/// Each as a position in [0, rank). Fails if one is named twice.
Ints resolve_axes(const OnnxNode& node, const Ints& axes, int rank);
/// The "axes" attribute of older opsets, or the input that took its place, or nothing.
std::optional<Ints> given_axes(const OnnxNode& node, int position);

Dims dims_between(Value x, int first, int end);
Value reversed(Value x, int axis);
/// Consecutive parts of these sizes, which are required to cover the axis.
Values split_along(const OnnxNode& node, Value x, int axis, const Dims& sizes);

/// Fails unless a list that an input or attribute holds has the right length.
void require_count(const OnnxNode& node, std::string_view what, size_t count, size_t expected);

}  // namespace camshaft
