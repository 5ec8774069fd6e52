#include "backends/cpu/kernels/sliding_window.h"

#include <algorithm>

namespace camshaft::cpu {

SlidingWindow::SlidingWindow(const Site& site) {
  const Node& node = site.anchor();
  const Ints operand = site.shape_of(node.operand(0));
  const Ints result = site.shape_of(node.result());
  batch = operand.front();
  const int first_axis = node.op() == Op::kPlanarConv ? 2 : 1;
  input.assign(operand.begin() + first_axis, operand.end() - (2 - first_axis));
  output.assign(result.begin() + first_axis, result.end() - (2 - first_axis));
  if (node.op() == Op::kConv && node.attributes().flag("transposed")) std::swap(input, output);

  Window window = window_of(node);
  size = std::move(window.size);
  strides = std::move(window.strides);
  dilations = std::move(window.dilations);
  pads_before = site.bindings().evaluate(window.pads_before);
  pads_after = site.bindings().evaluate(window.pads_after);
  output_lines = batch * element_count(std::span(output).first(rank() - 1));
  tap_lines = element_count(std::span(size).first(rank() - 1));
}

int64_t SlidingWindow::input_position(int64_t output_position, int64_t tap, int axes) const {
  int64_t line = 0;
  int64_t pitch = 1;
  for (int axis = axes - 1; axis >= 0; --axis) {
    const int64_t position =
        output_position % output[axis] * strides[axis] + tap % size[axis] * dilations[axis] - pads_before[axis];
    if (position < 0 || position >= input[axis]) return -1;
    line += position * pitch;
    pitch *= input[axis];
    output_position /= output[axis];
    tap /= size[axis];
  }
  return line + output_position * pitch;
}

Range SlidingWindow::pixels_inside(int64_t tap) const {
  const auto first_reaching = [&](int64_t pixel) {
    return std::min(divide_up(std::max<int64_t>(pixel - input_pixel(0, tap), 0), strides.back()), output.back());
  };
  const int64_t first = first_reaching(0);
  return {first, first_reaching(input.back()) - first};
}

}  // namespace camshaft::cpu
