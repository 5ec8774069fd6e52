#pragma once

#include "backends/cpu/tactic.h"
#include "backends/cpu/threads.h"

namespace camshaft::cpu {

/// Where a convolution's or pool's window lies, at one shape. Channels-last images are seen as lines of pixels along
/// their last spatial axis, and the window as lines of taps, which makes every rank look like two dimensions.
struct SlidingWindow {
  /// For a transposed convolution, which slides the window over its result, `input` is the result's extents.
  explicit SlidingWindow(const Site& site);

  int64_t batch = 0;
  Ints input;
  Ints output;
  Ints size;
  Ints strides;
  Ints dilations;
  Ints pads_before;
  Ints pads_after;
  /// Lines in all the output images together, and in the window.
  int64_t output_lines = 0;
  int64_t tap_lines = 0;

  int rank() const { return static_cast<int>(size.size()); }
  int64_t taps() const { return tap_lines * size.back(); }

  /// The input line that a line of taps meets for an output line, or -1 for padding.
  int64_t input_line(int64_t output_line, int64_t tap_line) const {
    return input_position(output_line, tap_line, rank() - 1);
  }
  /// The same over the first few spatial axes alone.
  int64_t input_position(int64_t output_position, int64_t tap, int axes) const;
  /// The input pixel, within its line, that tap `tap` of a line of taps meets. It may be padding.
  int64_t input_pixel(int64_t output_pixel, int64_t tap) const {
    return output_pixel * strides.back() + tap * dilations.back() - pads_before.back();
  }
  /// The output pixels of a line for which that is no padding.
  Range pixels_inside(int64_t tap) const;
};

}  // namespace camshaft::cpu
