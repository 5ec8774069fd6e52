#include "backends/cpu/kernels/sliding_window.h"

#include <algorithm>

namespace camshaft::cpu {

SlidingWindow::SlidingWindow(const Site& site) {
  const Node& node = site.anchor();
  const Ints operand = site.shape_of(node.operand(0));
  const Ints result = site.shape_of(node.result());
  batch = operand.front();
  input.assign(operand.begin() + 1, operand.end() - 1);
  output.assign(result.begin() + 1, result.end() - 1);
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

int64_t SlidingWindow::input_line(int64_t output_line, int64_t tap_line) const {
  int64_t line = 0;
  int64_t pitch = 1;
  for (int axis = rank() - 2; axis >= 0; --axis) {
    const int64_t position =
        output_line % output[axis] * strides[axis] + tap_line % size[axis] * dilations[axis] - pads_before[axis];
    if (position < 0 || position >= input[axis]) return -1;
    line += position * pitch;
    pitch *= input[axis];
    output_line /= output[axis];
    tap_line /= size[axis];
  }
  return line + output_line * pitch;
}

Range SlidingWindow::pixels_inside(int64_t tap) const {
  const auto first_reaching = [&](int64_t pixel) {
    return std::min(divide_up(std::max<int64_t>(pixel - input_pixel(0, tap), 0), strides.back()), output.back());
  };
  const int64_t first = first_reaching(0);
  return {first, first_reaching(input.back()) - first};
}

}  // namespace camshaft::cpu
