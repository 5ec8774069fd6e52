#include "backends/cpu/simd/vector_products.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/vector_products.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/rows-inl.h"
#include "backends/cpu/simd/tiles-inl.h"
#include "backends/cpu/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats add_as_integers(Floats bits, Floats whole_numbers) {
  const hn::RebindToSigned<FloatTag> integers;
  return hn::BitCast(kFloats, hn::BitCast(integers, bits) + hn::ConvertInRangeTo(integers, whole_numbers));
}

/// One row waits for memory, which serves several streams faster than one. A wide panel is fast enough alone.
constexpr int kRowPanels = kTileVectors == 2 ? 4 : 1;

template <int kRows, int kPanelVectors, int kPanels = 1>
void multiply_tile(const PanelProduct& product, int64_t first_row, const Prefetches& prefetches) {
  constexpr int kVectors = kPanelVectors * kPanels;
  Floats sums[kRows][kVectors];
  unrolled<kRows, kVectors>([&](int row, int v) CAMSHAFT_INLINED { sums[row][v] = splat(0); });

  const float* b = product.b;
  const uint64_t rate = prefetches.rate;
  uint64_t progress = 0;
  const int64_t depth = product.segment_depth;
  for (int64_t segment = 0; segment < product.segments; ++segment) {
    const float* const* const table = product.a + segment * product.a_pitch + first_row;
    const float* a[kRows];
    unrolled<kRows>([&](int row) CAMSHAFT_INLINED { a[row] = table[row] + product.a_offset; });
    for (int64_t k = 0; k < depth; ++k, b += kPanelVectors * kLanes, progress += rate) {
      __builtin_prefetch(reinterpret_cast<const void*>(prefetches.lines[progress >> 16]), 0, 2);
      Floats columns[kVectors];
      unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
        columns[v] = hn::Load(kFloats, b + v / kPanelVectors * product.panel_pitch + v % kPanelVectors * kLanes);
      });
      unrolled<kRows, kVectors>([&](int row, int v) CAMSHAFT_INLINED {
        sums[row][v] = hn::MulAdd(splat(a[row][k]), columns[v], sums[row][v]);
      });
    }
  }

  const int64_t c_pitch = product.c_pitch;
  float* const c = product.c + first_row * c_pitch;
  const auto store = [&](const auto& merged) CAMSHAFT_INLINED {
    unrolled<kRows, kVectors>([&](int row, int v) CAMSHAFT_INLINED {
      float* const to = c + row * c_pitch + v * kLanes;
      hn::StoreU(merged(sums[row][v], to), kFloats, to);
    });
  };
  if (product.holds_integers) {
    store([accumulates = product.accumulates](Floats sum, const float* to)
              CAMSHAFT_INLINED { return add_as_integers(accumulates ? hn::LoadU(kFloats, to) : splat(0), sum); });
  } else if (product.accumulates) {
    store([](Floats sum, const float* to) CAMSHAFT_INLINED { return sum + hn::LoadU(kFloats, to); });
  } else {
    store([](Floats sum, const float*) CAMSHAFT_INLINED { return sum; });
  }
}

template <size_t... kIndices>
constexpr auto tile_table(std::index_sequence<kIndices...>) {
  return std::array{multiply_tile<kIndices % kTileRows + 1, kIndices / kTileRows + 1>...};
}

template <size_t... kIndices>
constexpr auto row_table(std::index_sequence<kIndices...>) {
  return std::array{multiply_tile<1, kTileVectors, kIndices + 1>...};
}

void multiply(const PanelProduct& product) {
  static constexpr auto kRows = row_table(std::make_index_sequence<kRowPanels>());
  static constexpr auto kTiles = tile_table(std::make_index_sequence<size_t{kTileRows} * kTileVectors>());
  const auto* const of_this_width =
      product.panels > 1 ? &kRows[product.panels - 1] : &kTiles[(product.width / kLanes - 1) * kTileRows];
  for_each_prefetching_tile(product.rows, kTileRows, product.segments * product.segment_depth, product.lookahead,
                            [&](int64_t first, int64_t rows, const Prefetches& prefetches)
                                HWY_ATTR { of_this_width[rows - 1](product, first, prefetches); });
}

template <int kRows, int kColumns>
void multiply_thin_tile(const PanelProduct& product, int64_t first_row) {
  Floats sums[kRows][kColumns];
  unrolled<kRows, kColumns>([&](int row, int j) CAMSHAFT_INLINED { sums[row][j] = splat(0); });
  const int64_t depth = product.segments * product.segment_depth;
  for (int64_t segment = 0; segment < product.segments; ++segment) {
    const float* const* const a = product.a + segment * product.a_pitch + first_row;
    const float* const b = product.b + segment * product.segment_depth;
    for_each_vector(product.segment_depth, [&](int64_t k, auto lanes) CAMSHAFT_INLINED {
      unrolled<kRows, kColumns>([&](int row, int j) CAMSHAFT_INLINED {
        sums[row][j] = hn::MulAdd(lanes.load(a[row] + k), lanes.load(b + j * depth + k), sums[row][j]);
      });
    });
  }
  unrolled<kRows, kColumns>([&](int row, int j) CAMSHAFT_INLINED {
    product.c[(first_row + row) * product.c_pitch + j] = hn::ReduceSum(kFloats, sums[row][j]);
  });
}

template <int kColumns>
void multiply_thin_columns(const PanelProduct& product) {
  int64_t row = 0;
  for (; row + 4 <= product.rows; row += 4) multiply_thin_tile<4, kColumns>(product, row);
  for (; row < product.rows; ++row) multiply_thin_tile<1, kColumns>(product, row);
}

void multiply_thin(const PanelProduct& product) {
  constexpr std::array<void (*)(const PanelProduct&), kMaxThinColumns> kByColumns = {
      multiply_thin_columns<1>, multiply_thin_columns<2>, multiply_thin_columns<3>, multiply_thin_columns<4>};
  kByColumns[product.width - 1](product);
}

template <int kVectors, class Lanes>
HWY_INLINE void add_weighted_vectors(const float* weights, const float* row, int64_t stride, int64_t count, Lanes lanes,
                                     float* sums) {
  Floats totals[kVectors];
  unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { totals[v] = hn::LoadU(kFloats, sums + v * kLanes); });
  for (int64_t i = 0; i < count; ++i, row += stride) {
    unrolled<kVectors>([&](int v) CAMSHAFT_INLINED {
      totals[v] = hn::MulAdd(splat(weights[i]), lanes.load(row + v * kLanes), totals[v]);
    });
  }
  unrolled<kVectors>([&](int v) CAMSHAFT_INLINED { hn::StoreU(totals[v], kFloats, sums + v * kLanes); });
}

void add_weighted_rows(const float* weights, const StridedMatrix& rows, int64_t count, int64_t width, float* sums) {
  constexpr int kVectors = 4;
  const int64_t in_groups = width - width % (kVectors * kLanes);
  for_each_vector(width, [&](int64_t column, auto lanes) CAMSHAFT_INLINED {
    if (column >= in_groups) {
      add_weighted_vectors<1>(weights, rows.data + column, rows.depth_stride, count, lanes, sums + column);
    } else if (column % (kVectors * kLanes) == 0) {
      add_weighted_vectors<kVectors>(weights, rows.data + column, rows.depth_stride, count, lanes, sums + column);
    }
  });
}

using PixelSums = Floats[kDepthwisePixels];

/// Adds one line of taps. With kTaps and kStride known, and no dilation, each pixel is loaded once for all its taps.
template <int kTaps, int kStride, class Pixel>
HWY_INLINE void add_tap_line(const DepthwiseStretch& stretch, const float* filter, int64_t width, const Pixel& pixel,
                             PixelSums& sums) {
  if constexpr (kTaps == 0) {
    for (int64_t tap = 0; tap < stretch.line_taps; ++tap) {
      const Floats weight = hn::Load(kFloats, filter + tap * width);
      unrolled<kDepthwisePixels>([&](int i) CAMSHAFT_INLINED {
        sums[i] = hn::MulAdd(weight, pixel(i * stretch.stride + tap * stretch.dilation), sums[i]);
      });
    }
  } else {
    Floats weights[kTaps];
    unrolled<kTaps>([&](int tap) CAMSHAFT_INLINED { weights[tap] = hn::Load(kFloats, filter + tap * width); });
    unrolled<(kDepthwisePixels - 1) * kStride + kTaps>([&](auto x) CAMSHAFT_INLINED {
      const Floats value = pixel(x);
      unrolled<kDepthwisePixels>([&](auto i) CAMSHAFT_INLINED {
        constexpr int kTap = decltype(x)::value - i * kStride;
        if constexpr (kTap >= 0 && kTap < kTaps) sums[i] = hn::MulAdd(weights[kTap], value, sums[i]);
      });
    });
  }
}

template <int kTaps, int kStride>
void depthwise_stretch(const DepthwiseStretch stretch) {
  constexpr int64_t kPanel = kTileVectors * kLanes;
  for (int64_t first = 0; first < stretch.count; first += kDepthwisePixels) {
    for_each_vector(stretch.channels, [&](int64_t channel, auto lanes) CAMSHAFT_INLINED {
      const int64_t panel_start = channel / kPanel * kPanel;
      const int64_t width = std::min(kPanel, round_up(stretch.channels - panel_start, kLanes));
      const float* const filters = stretch.panels + panel_start * stretch.taps + (channel - panel_start);
      PixelSums sums;
      unrolled<kDepthwisePixels>([&](int i) CAMSHAFT_INLINED { sums[i] = splat(0); });
      for (int64_t line = 0; line < stretch.lines; ++line) {
        const float* const* const pixels = stretch.pixels + line * stretch.reach + first * stretch.stride;
        const auto pixel = [&](int64_t x) CAMSHAFT_INLINED { return lanes.load(pixels[x] + channel); };
        add_tap_line<kTaps, kStride>(stretch, filters + stretch.first_taps[line] * width, width, pixel, sums);
      }
      unrolled<kDepthwisePixels>([&](int i) CAMSHAFT_INLINED {
        if (first + i < stretch.count) lanes.store(sums[i], stretch.out + (first + i) * stretch.channels + channel);
      });
    });
  }
}

void depthwise(const DepthwiseStretch& stretch) {
  const auto is = [&](int taps, int stride) {
    return stretch.line_taps == taps && stretch.stride == stride && stretch.dilation == 1;
  };
  if (is(3, 1)) return depthwise_stretch<3, 1>(stretch);
  if (is(3, 2)) return depthwise_stretch<3, 2>(stretch);
  if (is(5, 1)) return depthwise_stretch<5, 1>(stretch);
  if (is(5, 2)) return depthwise_stretch<5, 2>(stretch);
  if (is(7, 1)) return depthwise_stretch<7, 1>(stretch);
  depthwise_stretch<0, 0>(stretch);
}

/// to[k][column] = from[column][k], for four of each.
HWY_INLINE void transpose_four(const float* from, int64_t from_pitch, float* to, int64_t to_pitch) {
  const hn::FixedTag<float, 4> four;
  const auto row = [&](int i) HWY_ATTR { return hn::LoadU(four, from + i * from_pitch); };
  const auto low_even = hn::InterleaveLower(four, row(0), row(2));
  const auto low_odd = hn::InterleaveLower(four, row(1), row(3));
  const auto high_even = hn::InterleaveUpper(four, row(0), row(2));
  const auto high_odd = hn::InterleaveUpper(four, row(1), row(3));
  hn::StoreU(hn::InterleaveLower(four, low_even, low_odd), four, to);
  hn::StoreU(hn::InterleaveUpper(four, low_even, low_odd), four, to + to_pitch);
  hn::StoreU(hn::InterleaveLower(four, high_even, high_odd), four, to + 2 * to_pitch);
  hn::StoreU(hn::InterleaveUpper(four, high_even, high_odd), four, to + 3 * to_pitch);
}

void pack_panel(const StridedMatrix& from, int64_t columns, int64_t depth, float* panel) {
  const int64_t width = round_up(columns, kLanes);
  if (from.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for_each_vector(columns, [&](int64_t column, auto lanes) HWY_ATTR {
        hn::Store(lanes.load(from.data + k * from.depth_stride + column), kFloats, panel + k * width + column);
      });
    }
    return;
  }

  constexpr int64_t kRun = 64;  // The rows being filled stay in the first-level cache.
  const int64_t quick_columns = from.depth_stride == 1 ? columns / 4 * 4 : 0;
  const int64_t quick_depth = depth / 4 * 4;
  for (int64_t first = 0; first < quick_depth; first += kRun) {
    for (int64_t column = 0; column < quick_columns; column += 4) {
      for (int64_t k = first; k < std::min(first + kRun, quick_depth); k += 4) {
        transpose_four(from.data + column * from.column_stride + k, from.column_stride, panel + k * width + column,
                       width);
      }
    }
  }
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t column = k < quick_depth ? quick_columns : 0; column < width; ++column) {
      panel[k * width + column] = column < columns ? from.data[column * from.column_stride + k * from.depth_stride] : 0;
    }
  }
}

/// Scales the scores and adds their bias, and returns the largest. A NaN may be passed over.
HWY_INLINE float finish_scores(float* scores, const float* bias, int64_t keys, float scale) {
  Floats largest = splat(-kInfinity);
  for_each_vector(keys, [&](int64_t i, auto lanes) HWY_ATTR {
    const Floats score =
        hn::MulAdd(lanes.load(scores + i), splat(scale), bias != nullptr ? lanes.load(bias + i) : splat(0));
    hn::Store(score, kFloats, scores + i);
    largest = hn::Max(lanes.kept(score, largest), largest);
  });
  return hn::ReduceMax(kFloats, largest);
}

void softmax_block(const SoftmaxBlock& block) {
  // A pass at a time over several rows, so that one row's horizontal reductions overlap with the next row's work.
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < block.rows; first += kRows) {
    const int64_t count = std::min(kRows, block.rows - first);
    float largest[kRows];
    for (int64_t i = 0, row = first; i < count; ++i, ++row) {
      const float* const bias = block.bias != nullptr ? block.bias + row * block.bias_pitch : nullptr;
      largest[i] =
          std::max(block.largest[row], finish_scores(block.scores + row * block.pitch, bias, block.keys, block.scale));
    }
    for (int64_t i = 0, row = first; i < count; ++i, ++row) {
      // While every key so far is masked, the weights must be zero and not NaN.
      const float shift = largest[i] == -kInfinity ? 0 : largest[i];
      if (block.largest[row] != -kInfinity && block.largest[row] != largest[i]) {
        const Floats decay = exp_of_negative(splat(block.largest[row] - shift));
        block.totals[row] *= hn::GetLane(decay);
        float* const sums = block.sums + row * block.sum_width;
        for (int64_t j = 0; j < block.sum_width; j += kLanes)
          hn::Store(hn::Load(kFloats, sums + j) * decay, kFloats, sums + j);
      }
      float* const scores = block.scores + row * block.pitch;
      block.totals[row] += static_cast<float>(exponentiate(scores, scores, block.keys, shift));
      block.largest[row] = largest[i];
    }
  }
}

ProductKernels find_product_kernels() {
  return {.lanes = kLanes,
          .panel_columns = kTileVectors * kLanes,
          .tile_rows = kTileRows,
          .row_panels = kRowPanels,
          .pack_panel = pack_panel,
          .multiply = multiply,
          .multiply_thin = multiply_thin,
          .add_weighted_rows = add_weighted_rows,
          .depthwise = depthwise,
          .softmax_block = softmax_block,
          .winograd_input = winograd_input,
          .winograd_weights = winograd_weights,
          .winograd_output = winograd_output};
}

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(find_product_kernels);

const ProductKernels& product_kernels() {
  static const ProductKernels kernels = HWY_DYNAMIC_DISPATCH(find_product_kernels)();
  return kernels;
}

}  // namespace camshaft::cpu
#endif
