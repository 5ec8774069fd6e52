#include "backends/cuda/product/window_taps.h"

namespace camshaft::cuda {

TapSource source_of_tap(const Node& node, const Dims& pixel, const Dims& tap) {
  const Window window = window_of(node);
  const bool is_transposed = node.op() == Op::kConv && node.attributes().flag("transposed");
  TapSource source{{pixel.front()}, 1};
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Dim reach = tap[axis] * window.dilations[axis] - window.pads_before[axis];
    Dim at = pixel[axis + 1] * window.strides[axis] + reach;
    if (is_transposed) {
      source.is_inside = both(source.is_inside, is_multiple_of(pixel[axis + 1] - reach, window.strides[axis]));
      at = (pixel[axis + 1] - reach) / window.strides[axis];
    }
    source.is_inside = both(source.is_inside, both(less_equal(0, at), less(at, node.operand(0).dim(axis + 1))));
    source.pixel.push_back(at);
  }
  return source;
}

}  // namespace camshaft::cuda
