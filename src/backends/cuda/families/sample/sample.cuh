// Weighted sums of an image's pixels, as RoiAlign and GridSample take them, or their maxima, as MaxRoiPool does.
//
// read_row(region, line, tap) and read_column(region, place, tap) give a Tap, and read_pixel(image, row, column, pack)
// a pack. The epilogue takes a sum's number and a pack.
#pragma once

#include "reducers.cuh"

struct Tap {
  Index index;
  float weight;
};

struct SampleSizes {
  Index sums, lines, places, packs, row_taps, column_taps;
};

struct WeightedSum {
  static constexpr bool kSkipsRepeats = false;
  static INLINE float empty() { return 0; }
  static INLINE float add(float sum, float pixel, float weight) { return sum + pixel * weight; }
};

struct LargestPixel {
  static constexpr bool kSkipsRepeats = true;
  static INLINE float empty() { return lowest<float>(); }
  static INLINE float add(float largest, float pixel, float) { return map_max(largest, pixel); }
};

template <class Pooling, int kWidth, class ReadPixel>
INLINE void add_pixel(Pack<float, kWidth>& sum, Index image, Tap row, Tap column, Index pack, ReadPixel read_pixel) {
  const auto pixel = read_pixel(image, row.index, column.index, pack);
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane)
    sum[lane] = Pooling::add(sum[lane], pixel[lane], row.weight * column.weight);
}

/// Takes the weight from a tap that repeats the one before it, if that would change nothing.
template <class Pooling>
struct RepeatFilter {
  INLINE Tap operator()(Tap tap) {
    if (Pooling::kSkipsRepeats && tap.index == previous) tap.weight = 0;
    previous = tap.index;
    return tap;
  }

  Index previous = -1;
};

/// For few channels or few taps. A thread takes kPacks packs of one sum.
template <class Pooling, int kWidth, int kPacks, class ReadImage, class ReadRow, class ReadColumn, class ReadPixel,
          class Fetch, class Finish>
__device__ void sample_in_threads(SampleSizes sizes, ReadImage read_image, ReadRow read_row, ReadColumn read_column,
                                  ReadPixel read_pixel, Fetch fetch, Finish finish) {
  const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  const Index number = quotient(thread, quotient(sizes.packs, kPacks));
  const Index first_pack = thread * kPacks - number * sizes.packs;
  begin_kernel();
  if (number >= sizes.sums) return;
  const Index region = quotient(number, sizes.lines * sizes.places);
  const Index image = read_image(region);
  Pack<float, kWidth> sums[kPacks];
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack) sums[pack] = splat<kWidth>(Pooling::empty());
  constexpr int kHeldColumns = 4;
  RepeatFilter<Pooling> new_column;
  for (Index first = 0; first < sizes.column_taps; first += kHeldColumns) {
    Tap columns[kHeldColumns] = {};
#pragma unroll
    for (int j = 0; j < kHeldColumns; ++j) {
      if (first + j < sizes.column_taps)
        columns[j] = new_column(read_column(region, modulo(number, sizes.places), first + j));
    }
    RepeatFilter<Pooling> new_row;
#pragma unroll 4
    for (Index i = 0; i < sizes.row_taps; ++i) {
      const Tap row = new_row(read_row(region, modulo(quotient(number, sizes.places), sizes.lines), i));
#pragma unroll
      for (int j = 0; j < kHeldColumns; ++j) {
        if (row.weight == 0 || columns[j].weight == 0) continue;
#pragma unroll
        for (int pack = 0; pack < kPacks; ++pack)
          add_pixel<Pooling>(sums[pack], image, row, columns[j], first_pack + pack, read_pixel);
      }
    }
  }
#pragma unroll
  for (int pack = 0; pack < kPacks; ++pack)
    finish(number, first_pack + pack, sums[pack], fetch(number, first_pack + pack));
}

/// Up to 32 taps, one in each lane.
template <class Pooling>
struct WarpTaps {
  template <class Read>
  INLINE WarpTaps(Index first, Index count, Read read) {
    const int lane = threadIdx.x % kWarpSize;
    own = first + lane < count ? read(first + lane) : Tap{};
    // In a sum, one sample's upper pixel is often the next one's lower, and they then become one tap.
    const bool takes_next = !Pooling::kSkipsRepeats && lane % 2 == 1;
    const int neighbour = takes_next ? min(lane + 1, kWarpSize - 1) : max(lane - 1, 0);
    const Tap other = at(neighbour);
    if (neighbour != lane && other.index == own.index) own.weight = takes_next ? own.weight + other.weight : 0;
    live = __ballot_sync(kAllLanes, own.weight != 0);
  }

  INLINE Tap at(int lane) const {
    return {__shfl_sync(kAllLanes, own.index, lane), __shfl_sync(kAllLanes, own.weight, lane)};
  }

  Tap own;
  unsigned live;
};

/// A warp takes 32 packs of one sum, at a cost that follows that sum's own number of pixels.
template <class Pooling, int kWidth, class ReadImage, class ReadRow, class ReadColumn, class ReadPixel, class Fetch,
          class Finish>
__device__ void sample_in_warps(SampleSizes sizes, ReadImage read_image, ReadRow read_row, ReadColumn read_column,
                                ReadPixel read_pixel, Fetch fetch, Finish finish) {
  const Index number = Index(blockIdx.x) * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
  const Index pack = Index(blockIdx.y) * kWarpSize + threadIdx.x % kWarpSize;
  begin_kernel();
  if (number >= sizes.sums) return;
  const Index region = quotient(number, sizes.lines * sizes.places);
  const Index line = modulo(quotient(number, sizes.places), sizes.lines);
  const Index image = read_image(region);
  Pack<float, kWidth> sum = splat<kWidth>(Pooling::empty());
  for (Index j = 0; j < sizes.column_taps; j += kWarpSize) {
    const WarpTaps<Pooling> columns(j, sizes.column_taps,
                                    [&](Index tap) { return read_column(region, modulo(number, sizes.places), tap); });
    for (Index i = 0; i < sizes.row_taps; i += kWarpSize) {
      const WarpTaps<Pooling> rows(i, sizes.row_taps, [&](Index tap) { return read_row(region, line, tap); });
      for (unsigned rows_left = rows.live; rows_left != 0; rows_left &= rows_left - 1) {
        const Tap row = rows.at(__ffs(rows_left) - 1);
        for (unsigned left = columns.live; left != 0; left &= left - 1)
          add_pixel<Pooling>(sum, image, row, columns.at(__ffs(left) - 1), lesser(pack, sizes.packs - 1), read_pixel);
      }
    }
  }
  if (pack < sizes.packs) finish(number, pack, sum, fetch(number, pack));
}
