#include "onnx/operators/axes.h"

#include "base/text.h"

namespace camshaft {

Ints resolve_axes(const OnnxNode& node, const Ints& axes, int rank) {
  Ints resolved;
  for (const int64_t axis : axes) {
    const int position = resolve_axis(node.graph(), axis, rank);
    if (std::ranges::count(resolved, position) > 0) {
      node.fail({.cause = fmt::format("the axes [{}] name axis {} twice", join(axes), position)});
    }
    resolved.push_back(position);
  }
  return resolved;
}

std::optional<Ints> given_axes(const OnnxNode& node, int position) {
  if (node.has_input(position)) return node.needed_ints(position);
  return node.has_attribute("axes") ? std::optional(node.ints("axes")) : std::nullopt;
}

Dims dims_between(Value x, int first, int end) { return {x.dims().begin() + first, x.dims().begin() + end}; }

Value reversed(Value x, int axis) { return slice_axis(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Values split_along(const OnnxNode& node, Value x, int axis, const Dims& sizes) {
  Dim total = 0;
  Dim are_sizes = 1;
  for (const Dim& size : sizes) {
    total += size;
    are_sizes = both(are_sizes, less_equal(0, size));
  }
  node.require(both(are_sizes, equal(total, x.dim(axis))),
               {.cause = fmt::format("an axis of extent {} cannot be split into {}", x.dim(axis), to_string(sizes)),
                .remedy = "the parts must add up to the whole"});
  Values parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(slice_axis(x, axis, start, size));
    start += size;
  }
  return parts;
}

void require_count(const OnnxNode& node, std::string_view what, size_t count, size_t expected) {
  if (count != expected) node.fail({.cause = fmt::format("\"{}\" must hold {} values, not {}", what, expected, count)});
}

}  // namespace camshaft
