#pragma once

#include "indexing.cuh"

/// The sizes of a two-dimensional depthwise convolution.
struct DepthwiseSizes {
  Index images, input_height, input_width, output_height, output_width, packs, pad_top, pad_left, pixel_stride;
};

/// A thread computes a tile of pixels for a few channels, so that it loads and widens each input once.
///
/// Config has kChannels, kTileHeight, kTileWidth, kTapsHigh, kTapsWide and kStride. With kSumsTiles, `tile_sums` gets
/// the sum of what `finish` returns, as [image, tile, channel].
template <class Config, class T, class ReadWeight, class Fetch, class Finish>
__device__ void depthwise(Sweep sweep, const T* x, DepthwiseSizes sizes, float* tile_sums, ReadWeight read_weight,
                          Fetch fetch, Finish finish) {
  constexpr int kChannels = Config::kChannels;
  constexpr int kRows = (Config::kTileHeight - 1) * Config::kStride + Config::kTapsHigh;
  constexpr int kColumns = (Config::kTileWidth - 1) * Config::kStride + Config::kTapsWide;
  using Floats = Pack<float, kChannels>;

  const Index tiles_wide = quotient(sizes.output_width + Config::kTileWidth - 1, Config::kTileWidth);
  const Index tiles_high = quotient(sizes.output_height + Config::kTileHeight - 1, Config::kTileHeight);
  const Index thread = Index(sweep.block()) * blockDim.x + threadIdx.x;
  const Index pack = modulo(thread, sizes.packs);
  const Index tile = quotient(thread, sizes.packs);
  const Index left = modulo(tile, tiles_wide) * Config::kTileWidth;
  const Index top = modulo(quotient(tile, tiles_wide), tiles_high) * Config::kTileHeight;
  const Index image = quotient(tile, tiles_wide * tiles_high);
  begin_kernel();
  if (image >= sizes.images) return;

  const Index input_top = top * Config::kStride - sizes.pad_top;
  const Index input_left = left * Config::kStride - sizes.pad_left;
  const Index pixel_stride = sizes.pixel_stride;
  const T* corner =
      x + ((image * sizes.input_height + input_top) * sizes.input_width + input_left) * pixel_stride + pack * kChannels;

  Floats sums[Config::kTileHeight][Config::kTileWidth] = {};
#pragma unroll
  for (int row = 0; row < kRows; ++row) {
    const bool row_is_inside = as_unsigned(input_top + row) < as_unsigned(sizes.input_height);
    Floats inputs[kColumns];
#pragma unroll
    for (int column = 0; column < kColumns; ++column) {
      const bool is_inside = row_is_inside && as_unsigned(input_left + column) < as_unsigned(sizes.input_width);
      inputs[column] =
          widen(load_or_zero<kChannels>(corner + (row * sizes.input_width + column) * pixel_stride, is_inside));
    }
#pragma unroll
    for (int y = 0; y < Config::kTileHeight; ++y) {
      const int tap_y = row - y * Config::kStride;
      if (tap_y < 0 || tap_y >= Config::kTapsHigh) continue;
#pragma unroll
      for (int tap_x = 0; tap_x < Config::kTapsWide; ++tap_x) {
        const Floats weight = read_weight(pack, tap_y, tap_x);
#pragma unroll
        for (int i = 0; i < Config::kTileWidth * kChannels; ++i) {
          sums[y][i / kChannels][i % kChannels] +=
              weight[i % kChannels] * inputs[i / kChannels * Config::kStride + tap_x][i % kChannels];
        }
      }
    }
  }

  Floats total = {};
#pragma unroll
  for (int y = 0; y < Config::kTileHeight; ++y) {
    const Index line = lesser(top + y, sizes.output_height - 1);
    decltype(fetch(0, 0, 0, 0)) fetched[Config::kTileWidth];
#pragma unroll
    for (int i = 0; i < Config::kTileWidth; ++i)
      fetched[i] = fetch(image, line, lesser(left + i, sizes.output_width - 1), pack);
#pragma unroll
    for (int i = 0; i < Config::kTileWidth; ++i) {
      const bool is_whole_high = sizes.output_height % Config::kTileHeight == 0;
      const bool is_whole_wide = sizes.output_width % Config::kTileWidth == 0;
      if ((is_whole_high || top + y < sizes.output_height) && (is_whole_wide || left + i < sizes.output_width)) {
        [[maybe_unused]] const auto stored = finish(image, top + y, left + i, pack, sums[y][i], fetched[i]);
        if constexpr (Config::kSumsTiles) {
#pragma unroll
          for (int lane = 0; lane < kChannels; ++lane) total[lane] += stored[lane];
        }
      }
    }
  }
  if constexpr (Config::kSumsTiles) store(tile_sums + thread * kChannels, total);
}
