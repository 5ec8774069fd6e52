// Weighted sums of an image's pixels, as RoiAlign and GridSample take them.
//
// read_row(region, line, tap) and read_column(region, place, tap) give a Tap, and read_pixel(image, row, column, pack)
// a pack. The epilogue takes a sum's number and a pack.
#pragma once

#include "indexing.cuh"

struct Tap {
  Index index;
  float weight;
};

struct SampleSizes {
  Index sums, lines, places, packs, row_taps, column_taps;
};

template <int kWidth, class ReadPixel>
INLINE void add_pixel(Pack<float, kWidth>& sum, Index image, Tap row, Tap column, Index pack, ReadPixel read_pixel) {
  const auto pixel = read_pixel(image, row.index, column.index, pack);
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) sum[lane] += pixel[lane] * (row.weight * column.weight);
}

/// For few channels or few taps. A thread takes kPacks packs of one sum.
template <int kWidth, int kPacks, class ReadImage, class ReadRow, class ReadColumn, class ReadPixel, class Fetch,
          class Finish>
__device__ void sample_in_threads(SampleSizes sizes, ReadImage read_image, ReadRow read_row, ReadColumn read_column,
                                  ReadPixel read_pixel, Fetch fetch, Finish finish) {
  const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  const Index number = quotient(thread, quotient(sizes.packs, kPacks));
  const Index first_pack = thread * kPacks - number * sizes.packs;
  begin_kernel();
  if (number >= sizes.sums) return;
  const Index region = quotient(number, sizes.lines * sizes.places);
  const Index image = read_image(region);
  Pack<float, kWidth> sums[kPacks] = {};
#pragma unroll 4
  for (Index i = 0; i < sizes.row_taps; ++i) {
    const Tap row = read_row(region, modulo(quotient(number, sizes.places), sizes.lines), i);
#pragma unroll 4
    for (Index j = 0; j < sizes.column_taps; ++j) {
      const Tap column = read_column(region, modulo(number, sizes.places), j);
      if (row.weight == 0 || column.weight == 0) continue;
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack)
        add_pixel(sums[pack], image, row, column, first_pack + pack, read_pixel);
    }
  }
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack)
    finish(number, first_pack + pack, sums[pack], fetch(number, first_pack + pack));
}

/// Up to 32 taps, one in each lane.
struct WarpTaps {
  /// One sample's upper pixel is often the next one's lower, and they then become one tap.
  template <class Read>
  INLINE WarpTaps(Index first, Index count, Read read) {
    const int lane = threadIdx.x % kWarpSize;
    own = first + lane < count ? read(first + lane) : Tap{};
    const int neighbour = lane % 2 == 1 ? min(lane + 1, kWarpSize - 1) : max(lane - 1, 0);
    const Tap other = at(neighbour);
    if (neighbour != lane && other.index == own.index) own.weight = lane % 2 == 1 ? own.weight + other.weight : 0;
    live = __ballot_sync(kAllLanes, own.weight != 0);
  }

  INLINE Tap at(int lane) const {
    return {__shfl_sync(kAllLanes, own.index, lane), __shfl_sync(kAllLanes, own.weight, lane)};
  }

  Tap own;
  unsigned live;
};

/// A warp takes 32 packs of one sum, at a cost that follows that sum's own number of pixels.
template <int kWidth, class ReadImage, class ReadRow, class ReadColumn, class ReadPixel, class Fetch, class Finish>
__device__ void sample_in_warps(SampleSizes sizes, ReadImage read_image, ReadRow read_row, ReadColumn read_column,
                                ReadPixel read_pixel, Fetch fetch, Finish finish) {
  const Index number = Index(blockIdx.x) * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
  const Index pack = Index(blockIdx.y) * kWarpSize + threadIdx.x % kWarpSize;
  begin_kernel();
  if (number >= sizes.sums) return;
  const Index region = quotient(number, sizes.lines * sizes.places);
  const Index line = modulo(quotient(number, sizes.places), sizes.lines);
  const Index image = read_image(region);
  Pack<float, kWidth> sum = {};
  for (Index j = 0; j < sizes.column_taps; j += kWarpSize) {
    const WarpTaps columns(j, sizes.column_taps,
                           [&](Index tap) { return read_column(region, modulo(number, sizes.places), tap); });
    for (Index i = 0; i < sizes.row_taps; i += kWarpSize) {
      const WarpTaps rows(i, sizes.row_taps, [&](Index tap) { return read_row(region, line, tap); });
      for (unsigned rows_left = rows.live; rows_left != 0; rows_left &= rows_left - 1) {
        const Tap row = rows.at(__ffs(rows_left) - 1);
        for (unsigned left = columns.live; left != 0; left &= left - 1)
          add_pixel(sum, image, row, columns.at(__ffs(left) - 1), lesser(pack, sizes.packs - 1), read_pixel);
      }
    }
  }
  if (pack < sizes.packs) finish(number, pack, sum, fetch(number, pack));
}
