// The steps of which the rewrites of convolutions are made.
#pragma once

#include <optional>

#include "ir/graph.h"

namespace camshaft::cuda {

/// With zeros.
Value pad_axis(Value x, int axis, const Dim& before, const Dim& after);
Value pad_axis_to(Value x, int axis, const Dim& extent);

/// [n, h, w, rows * columns * channels] as [n, h * rows, w * columns, channels], for any number of `sides`.
Value depth_to_space(Value blocks, const Ints& sides, const Dim& channels);

/// A convolution being rewritten, of two dimensions unless it was transposed. Every extent but the batch is fixed.
struct PlainConv {
  Value x;
  Value weights;
  Window window;

  /// Gives `extent` outputs along `axis`, by padding after the input or cutting it.
  void fit_output(int axis, const Dim& extent);
  /// Makes `count` neighbouring outputs along `axis` at once, as the most significant part of the channels.
  void block_outputs(int axis, int64_t count);
  /// Space-to-depth: moves each stride's worth of pixels along `axis` into the channels, for `outputs` outputs.
  void fold_stride(int axis, const Dim& outputs);
  /// For an input of few channels: both steps, as far as they pay. The result then only needs a reshape to `dims`.
  /// Returns false, with nothing changed, if they do not.
  bool widen_input(const Dims& dims);

  Value build(DType dtype) const;
};

/// `node`, if it is such a convolution, with one group and no dilation.
std::optional<PlainConv> plain_conv(const Node& node, bool transposed = false);
/// `root`, if it is one of floats with constant weights.
std::optional<PlainConv> plain_float_conv(Value root, bool transposed = false);

}  // namespace camshaft::cuda
