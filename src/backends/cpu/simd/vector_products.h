// The register-level kernels of matrix products, convolutions and attention, in float32.
#pragma once

#include <cstdint>

#include "backends/cpu/lookahead.h"
#include "base/rounding.h"

namespace camshaft::cpu {

/// A matrix under any strides, in elements.
struct StridedMatrix {
  const float* data = nullptr;
  int64_t column_stride = 0;
  int64_t depth_stride = 1;
};

/// c (+)= a b, where b is one panel. Each row of a is a chain of equally long segments that may lie anywhere, which
/// lets a convolution read its windows where they are.
struct PanelProduct {
  /// Segment s of row r begins at a[s * a_pitch + r] + a_offset.
  const float* const* a = nullptr;
  int64_t a_pitch = 0;
  int64_t a_offset = 0;
  int64_t rows = 0;
  int64_t segments = 1;
  int64_t segment_depth = 0;
  /// segments * segment_depth dense rows of `width` floats, a whole number of vectors.
  const float* b = nullptr;
  int64_t width = 0;
  /// A single row may take up to ProductKernels::row_panels full panels at once, `panel_pitch` floats apart.
  int64_t panels = 1;
  int64_t panel_pitch = 0;
  float* c = nullptr;
  int64_t c_pitch = 0;
  bool accumulates = false;
  /// Whether `c` holds the bits of int32 values, to which the sums are converted before they are added.
  bool holds_integers = false;
  /// Optional. Each tile of rows takes one step of it.
  Lookahead* lookahead = nullptr;
};

/// One step of a softmax that sees its rows a block of keys at a time.
struct SoftmaxBlock {
  /// Products on the way in, and weights that are not yet divided by their total on the way out.
  float* scores = nullptr;
  int64_t pitch = 0;
  int64_t rows = 0;
  int64_t keys = 0;
  float scale = 1;
  const float* bias = nullptr;
  int64_t bias_pitch = 0;
  /// For each row, the largest score and the total weight so far.
  float* largest = nullptr;
  float* totals = nullptr;
  /// The weighted sums of the earlier blocks, which are scaled down when a row's largest score grows.
  float* sums = nullptr;
  int64_t sum_width = 0;
};

/// Winograd's F(4x4, 3x3) turns a 6x6 patch into 36 numbers, and 36 products into a 4x4 tile.
inline constexpr int64_t kWinogradPatch = 6;
inline constexpr int64_t kWinogradTile = 4;

inline constexpr int64_t kMaxThinColumns = 4;
/// The pixels that a depthwise convolution computes at a time. A stretch's `reach` covers a multiple of them.
inline constexpr int64_t kDepthwisePixels = 8;

/// `count` pixels of one output line of a depthwise convolution.
struct DepthwiseStretch {
  /// For each of `lines`, the addresses of `reach` consecutive input pixels, and the number of the line's first tap.
  const float* const* pixels = nullptr;
  int64_t reach = 0;
  const int64_t* first_taps = nullptr;
  int64_t lines = 0;
  int64_t line_taps = 0;
  int64_t taps = 0;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t channels = 0;
  int64_t count = 0;
  /// The weights, as the panels of a [channels, taps] matrix.
  const float* panels = nullptr;
  float* out = nullptr;
};

struct ProductKernels {
  /// Floats in a vector, columns in a full panel, and rows that are multiplied at a time.
  int64_t lanes;
  int64_t panel_columns;
  int64_t tile_rows;
  /// Panels that a single row is multiplied by at a time.
  int64_t row_panels;

  /// Copies at most a panel's columns into `depth` dense rows of whole vectors, padded with zeros.
  void (*pack_panel)(const StridedMatrix& from, int64_t columns, int64_t depth, float* panel);
  void (*multiply)(const PanelProduct& product);
  /// The same, but `b` is `width` dense columns, at most kMaxThinColumns, each as long as a whole row of `a`.
  void (*multiply_thin)(const PanelProduct& product);
  /// Adds to `sums`, which is whole vectors, `count` rows of `width` floats, each times its weight.
  void (*add_weighted_rows)(const float* weights, const StridedMatrix& rows, int64_t count, int64_t width, float* sums);
  void (*depthwise)(const DepthwiseStretch& stretch);
  void (*softmax_block)(const SoftmaxBlock& block);

  /// Transforms the channels of 36 pixels. Number i goes to out + i * plane, padded to whole vectors.
  void (*winograd_input)(const float* const* pixels, int64_t channels, float* out, int64_t plane);
  /// Gives numbers 6 * row to 6 * row + 5, from nine taps that are `count` floats apart. They go `plane` apart.
  void (*winograd_weights)(const float* taps, int64_t count, int row, float* out, int64_t plane);
  /// From 36 products that are `plane` apart to [4 lines, `line_pitch` apart][4 pixels][width].
  void (*winograd_output)(const float* products, int64_t plane, int64_t width, float* out, int64_t line_pitch);

  /// `columns` rounded up to whole vectors.
  int64_t padded(int64_t columns) const { return round_up(columns, lanes); }
};

const ProductKernels& product_kernels();

}  // namespace camshaft::cpu
