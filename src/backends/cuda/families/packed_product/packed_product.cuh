// A few rows times weights of 2 to 16 bits, which are unpacked in registers. A block sums whole columns, and each of
// its threads takes packs of codes that share a scale. A `Config` has:
//
//  - kBits, and Code: an integer type that holds them, a half type, or Float8, which is then never NaN;
//  - kWords: the 32-bit words in a pack, kPacks: the packs in a column, and kBlockPacks: those that share a scale;
//  - kRows, kColumns and kThreads: of a block;
//  - kWidth: the elements that one read of A gives;
//  - kResults: the neighbouring columns that the epilogue takes at once;
//  - kNormalizes: each row of A is divided by its root mean square, over kDepth elements and with kEpsilon, and
//    multiplied by the gains.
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

/// A row's last sum is that of its squares.
template <class Config>
using Sums = float[Config::kRows][Config::kColumns + Config::kNormalizes];

template <class Config, class ReadA, class ReadGains>
INLINE void add_pack(Sums<Config>& sums, const Weights<Config>& weights, ReadA read_a, ReadGains read_gains) {
  constexpr int kWordCodes = 32 / Config::kBits;
  float parts[Config::kRows][Config::kColumns] = {};
#pragma unroll
  for (int run = 0; run < Config::kWords * kWordCodes / Config::kWidth; ++run) {
    Pack<float, Config::kWidth> a[Config::kRows];
#pragma unroll
    for (int row = 0; row < Config::kRows; ++row) a[row] = read_a(row, run);
    if constexpr (Config::kNormalizes) {
      const auto gains = read_gains(run);
#pragma unroll
      for (int i = 0; i < Config::kRows * Config::kWidth; ++i) {
        float& x = a[i / Config::kWidth][i % Config::kWidth];
        sums[i / Config::kWidth][Config::kColumns] += x * x;
        x *= gains[i % Config::kWidth];
      }
    }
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

/// The block's results in `row`, from `column` on. Only the first warp gets them.
template <class Config>
INLINE Pack<float, Config::kResults> add_up(const Sums<Config>& sums, int row, int column) {
  constexpr int kRowSums = Config::kColumns + Config::kNormalizes;
  __shared__ float totals[Config::kThreads / kWarpSize][Config::kRows * kRowSums];
#pragma unroll
  for (int i = 0; i < Config::kRows * kRowSums; ++i) {
    float sum = sums[i / kRowSums][i % kRowSums];
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(kAllLanes, sum, distance);
    if (threadIdx.x % kWarpSize == 0) totals[threadIdx.x / kWarpSize][i] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= kWarpSize) return {};
  const auto total_of = [&](int number) {
    float total = 0;
#pragma unroll
    for (const auto& of_warp : totals) total += of_warp[row * kRowSums + number];
    return total;
  };
  const float scale = Config::kNormalizes ? rsqrtf(total_of(kRowSums - 1) / Config::kDepth + Config::kEpsilon) : 1;
  LANES(float, Config::kResults, results) = total_of(column + lane) * scale;
  return results;
}

/// `read_scale` and `read_zero_point` take a column and a block, and read only constants. `read_a` takes a row and a
/// run of kWidth elements, and gives zeros beyond the depth. `read_gains` takes a run.
template <class Config, class ReadA, class ReadGains, class ReadScale, class ReadZeroPoint, class Fetch, class Finish>
INLINE void run(Index rows, Index columns, const void* codes, ReadA read_a, ReadGains read_gains, ReadScale read_scale,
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
  const int place = threadIdx.x * Config::kResults;
  const Index row = first_row + place / Config::kColumns % Config::kRows;
  const Index column = first_column + place % Config::kColumns;
  const auto fetched = fetch(lesser(row, rows - 1), lesser(column, columns - 1) / Config::kResults);
  Sums<Config> sums = {};
#pragma unroll 1
  for (Index pack = threadIdx.x; pack < Config::kPacks; pack += Config::kThreads) {
    const Weights<Config> weights = next;
    if (Config::kThreads < Config::kPacks && pack + Config::kThreads < Config::kPacks)
      next = load_weights(pack + Config::kThreads);
    add_pack<Config>(
        sums, weights, [&](int row, int run) { return read_a(lesser(first_row + row, rows - 1), pack * kRuns + run); },
        [&](auto run) { return read_gains(pack * kRuns + run); });
    if (Config::kPacks <= Config::kThreads) break;  // Telling the compiler so halves the registers.
  }

  const auto results = add_up<Config>(sums, row - first_row, column - first_column);
  if (place < Config::kRows * Config::kColumns && row < rows && column < columns) {
    finish(row, column / Config::kResults, results, fetched);
  }
}

}  // namespace packed_product
