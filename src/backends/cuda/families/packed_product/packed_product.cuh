// A few rows times weights of 2 to 16 bits, which are unpacked in registers. A block sums whole columns, and each of
// its threads takes packs of codes that share a scale. A `Config` has:
//
//  - kBits, and Code: an integer type that holds them, a half type, or Float8, which is then never NaN;
//  - kWords: the 32-bit words in a pack, kPacks: the packs in a column, and kBlockPacks: those that share a scale;
//  - kRows, kColumns and kThreads: of a block;
//  - kWidth: the elements that one read of A gives.
#pragma once

#include "indexing.cuh"

namespace packed_product {

/// A float whose last kBits, from bit `shift` on, count in ones.
INLINE float carrier(int shift) { return __uint_as_float(uint32_t(150 - shift) << 23); }

/// Code `number` of a word, less the zero point. Masking it into a float's mantissa takes no conversion, and a shift
/// only for each half of the word.
template <int kBits>
INLINE float level(uint32_t word, int number, float zero_point) {
  const int shift = number * kBits % 16;
  const uint32_t code = (word >> number * kBits / 16 * 16) & ((1u << kBits) - 1) << shift;
  return __uint_as_float(code | __float_as_uint(carrier(shift))) - (carrier(shift) + zero_point);
}

template <class Config>
INLINE float weight_in(uint32_t word, int number, float zero_point) {
  using Code = typename Config::Code;
  if constexpr (kIsNarrowFloat<Code>) {
    return widen(Code{uint16_t(word >> 16 * number)});
  } else if constexpr (kSame<Code, Float8>) {
    return __uint_as_float(uint32_t(int32_t(word << (24 - 8 * number)) >> 4) & 0x87f00000) * 0x1p120f;
  } else {
    // Signed codes and zero points both count from the other end of the range.
    constexpr uint32_t kFlips = kSame<Code, int8_t> ? 0x80808080 : 0;
    return level<Config::kBits>(word ^ kFlips, number, zero_point + (kFlips & 0xff));
  }
}

/// Each weight is read once, so it should not push the next kernels' code and inputs out of the L2 cache.
template <int kWords>
INLINE Pack<uint32_t, kWords> load_streaming(const uint32_t* from) {
  return bit_cast<Pack<uint32_t, kWords>>(__ldcs(reinterpret_cast<const typename WordOf<4 * kWords>::Type*>(from)));
}

template <class Config>
struct Weights {
  Pack<uint32_t, Config::kWords> words[Config::kColumns];
  float scales[Config::kColumns];
  float zero_points[Config::kColumns];
};

template <class Config, class ReadA>
INLINE void add_pack(float (&sums)[Config::kRows][Config::kColumns], const Weights<Config>& weights, ReadA read_a) {
  constexpr int kWordCodes = 32 / Config::kBits;
  float parts[Config::kRows][Config::kColumns] = {};
#pragma unroll
  for (int run = 0; run < Config::kWords * kWordCodes / Config::kWidth; ++run) {
    Pack<float, Config::kWidth> a[Config::kRows];
#pragma unroll
    for (int row = 0; row < Config::kRows; ++row) a[row] = read_a(row, run);
#pragma unroll
    for (int i = 0; i < Config::kWidth * Config::kColumns; ++i) {
      const int column = i % Config::kColumns;
      const int k = run * Config::kWidth + i / Config::kColumns;
      const float weight =
          weight_in<Config>(weights.words[column][k / kWordCodes], k % kWordCodes, weights.zero_points[column]);
#pragma unroll
      for (int row = 0; row < Config::kRows; ++row) parts[row][column] += weight * a[row][i / Config::kColumns];
    }
  }
#pragma unroll
  for (int i = 0; i < Config::kRows * Config::kColumns; ++i) {
    const int column = i % Config::kColumns;
    sums[i / Config::kColumns][column] += parts[i / Config::kColumns][column] * weights.scales[column];
  }
}

/// Gives thread i the block's total of sums[i / kColumns][i % kColumns].
template <class Config>
INLINE float total_for_thread(const float (&sums)[Config::kRows][Config::kColumns]) {
  constexpr int kCount = Config::kRows * Config::kColumns;
  __shared__ float totals[Config::kThreads / kWarpSize][kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    float sum = sums[i / Config::kColumns][i % Config::kColumns];
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(kAllLanes, sum, distance);
    if (threadIdx.x % kWarpSize == 0) totals[threadIdx.x / kWarpSize][i] = sum;
  }
  __syncthreads();
  float total = 0;
#pragma unroll
  for (int warp = 0; warp < Config::kThreads / kWarpSize; ++warp) total += totals[warp][threadIdx.x % kCount];
  return total;
}

/// `read_scale` and `read_zero_point` take a column and a block, and read only constants. `read_a` takes a row and a
/// run of kWidth elements, and gives zeros beyond the depth.
template <class Config, class ReadA, class ReadScale, class ReadZeroPoint, class Fetch, class Finish>
INLINE void run(Index rows, Index columns, const void* codes, ReadA read_a, ReadScale read_scale,
                ReadZeroPoint read_zero_point, Fetch fetch, Finish finish) {
  constexpr int kRuns = Config::kWords * 32 / Config::kBits / Config::kWidth;
  const Index first_row = blockIdx.y * Config::kRows;
  const Index first_column = Index(blockIdx.x) * Config::kColumns;
  const auto load_weights = [&](Index pack) {
    Weights<Config> weights;
#pragma unroll
    for (int j = 0; j < Config::kColumns; ++j) {
      const Index column = lesser(first_column + j, columns - 1);
      const Index first_word = (column * Config::kPacks + pack) * Config::kWords;
      weights.words[j] = load_streaming<Config::kWords>(static_cast<const uint32_t*>(codes) + first_word);
      weights.scales[j] = read_scale(column, quotient(pack, Config::kBlockPacks))[0];
      weights.zero_points[j] = read_zero_point(column, quotient(pack, Config::kBlockPacks));
    }
    return weights;
  };

  // The first weights are on their way while the preceding kernel ends.
  release_successor();
  Weights<Config> next = load_weights(lesser(int(threadIdx.x), Config::kPacks - 1));
  wait_for_predecessor();
  const Index row = first_row + threadIdx.x / Config::kColumns;
  const Index column = first_column + threadIdx.x % Config::kColumns;
  const auto fetched = fetch(lesser(row, rows - 1), lesser(column, columns - 1));
  float sums[Config::kRows][Config::kColumns] = {};
#pragma unroll 1
  for (Index pack = threadIdx.x; pack < Config::kPacks; pack += Config::kThreads) {
    const Weights<Config> weights = next;
    if (pack + Config::kThreads < Config::kPacks) next = load_weights(pack + Config::kThreads);
    add_pack<Config>(sums, weights,
                     [&](int row, int run) { return read_a(lesser(first_row + row, rows - 1), pack * kRuns + run); });
  }

  const float total = total_for_thread<Config>(sums);
  if (threadIdx.x < Config::kRows * Config::kColumns && row < rows && column < columns) {
    finish(row, column, splat<1>(total), fetched);
  }
}

}  // namespace packed_product
