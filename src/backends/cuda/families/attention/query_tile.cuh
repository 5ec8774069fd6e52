// What one warp does for its 16 queries on mma.sync. attention.cuh describes Config.
#pragma once

#include "key_spans.cuh"
#include "reducers.cuh"
#include "warp_matrix.cuh"

/// A [batch, sequence, head, size] operand. Strides count elements.
template <class T>
struct Heads {
  T* data;
  Index batch_stride, row_stride, head_stride;

  INLINE T* at(Index batch, Index head) const { return data + batch * batch_stride + head * head_stride; }
};

struct AttentionSizes {
  Index queries, keys, heads, heads_per_group;
};

/// Rows of kSize elements in shared memory, zero-filled to whole instructions and offset so that banks do not clash.
template <class T, int kSize>
struct SharedRows {
  static constexpr int kPack = 16 / sizeof(T);
  static constexpr int kStep = 2 * kPack;
  static constexpr int kSteps = (kSize + kStep - 1) / kStep;
  static constexpr int kPitch = kSteps * kStep + kPack;
  T* data;

  INLINE T* at(int row, int column) const { return data + row * kPitch + column; }

  /// Starts loading kRows rows, of which only the first `valid` exist.
  template <int kRows, int kThreads>
  INLINE void fill(const T* from, Index row_stride, Index valid) const {
    constexpr int kPacks = kSteps * 2;
#pragma unroll
    for (int first = 0; first < kRows * kPacks; first += kThreads) {
      const int row = (first + threadIdx.x) / kPacks;
      const int column = (first + threadIdx.x) % kPacks * kPack;
      const bool exists = row < valid && column < kSize;
      if (first + kThreads <= kRows * kPacks || row < kRows)
        copy_async(at(row, column), from + (exists ? row * row_stride + column : 0), exists);
    }
  }
};

struct Unrounded {};

/// As LevelGrid.
template <int kLowest, int kHighest, uint32_t kStepBits>
struct Levels {
  static INLINE float step() { return __uint_as_float(kStepBits); }

  /// Adding and subtracting rounds without the unit that the exponentials keep busy.
  template <class Scores>
  static INLINE void round(Scores& scores, const float (&factors)[2]) {
#pragma unroll
    for (auto& four : scores) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        four[i] = fminf(fmaxf(four[i] * factors[i / 2], kLowest), kHighest) + 0x1.8p23f - 0x1.8p23f;
    }
  }
};

template <class Reducer>
INLINE float across_quad(float value) {
  value = Reducer::merge(value, __shfl_xor_sync(kAllLanes, value, 1));
  return Reducer::merge(value, __shfl_xor_sync(kAllLanes, value, 2));
}

/// One warp's 16 queries. A thread holds parts of two rows: `half` 0 and 1, eight rows apart.
template <class Config, class T>
struct QueryTile {
  using Keys = SharedRows<T, Config::kKeySize>;
  using Values = SharedRows<T, Config::kValueSize>;
  using Scores = Pack<float, 4>[Config::kKeys / 8];

  /// Longer queries would leave no registers for the sums.
  static constexpr bool kHoldsQueries = Keys::kSteps <= (kIsNarrowFloat<T> ? 16 : 8);

  const int lane = threadIdx.x % kWarpSize;
  Keys query_rows;
  Pack<uint32_t, 4> queries[kHoldsQueries ? Keys::kSteps : 1];
  Pack<float, 4> sums[Values::kSteps * Values::kStep / 8] = {};
  float largest[2] = {lowest<float>(), lowest<float>()};
  float totals[2] = {};

  INLINE Pack<uint32_t, 4> query_step(int step) const {
    return load_matrices(query_rows.at(lane % 16, step * Keys::kStep + lane / 16 * Keys::kPack));
  }

  INLINE void load_queries(Keys rows) {
    query_rows = rows;
#pragma unroll
    for (int step = 0; step < Keys::kSteps && kHoldsQueries; ++step) queries[step] = query_step(step);
  }

  static INLINE void add_product(Pack<float, 4>& sum, const Pack<uint32_t, 4>& a, uint32_t b_low, uint32_t b_high) {
    if constexpr (kIsNarrowFloat<T>) {
      multiply_add<T>(sum, a, b_low, b_high);
    } else {
      multiply_add_floats<Config::kAllowsTf32>(sum, a, b_low, b_high);
    }
  }

  INLINE void add_scores(Keys keys, int first_step, int step_count, Scores& scores) const {
#pragma unroll
    for (int step = first_step; step < first_step + step_count && step < Keys::kSteps; ++step) {
      const Pack<uint32_t, 4> q = kHoldsQueries ? queries[kHoldsQueries ? step : 0] : query_step(step);
#pragma unroll
      for (int pair = 0; pair < Config::kKeys / 16; ++pair) {
        const auto k = load_matrices(
            keys.at(pair * 16 + lane / 16 * 8 + lane % 8, step * Keys::kStep + lane / 8 % 2 * Keys::kPack));
        add_product(scores[2 * pair], q, k[0], k[1]);
        add_product(scores[2 * pair + 1], q, k[2], k[3]);
      }
    }
  }

  INLINE void score(Keys keys, Scores& scores) const {
    // Tensor cores truncate their sums, which over a wide head would be too coarse for float32.
    constexpr int kRunSteps = kIsNarrowFloat<T> || Config::kAllowsTf32 ? Keys::kSteps : 16;
    add_scores(keys, 0, kRunSteps, scores);
#pragma unroll
    for (int first = kRunSteps; first < Keys::kSteps; first += kRunSteps) {
      Scores run = {};
      add_scores(keys, first, kRunSteps, run);
#pragma unroll
      for (int i = 0; i < Config::kKeys / 2; ++i) scores[i / 4][i % 4] += run[i / 4][i % 4];
    }
#pragma unroll
    for (int i = 0; i < Config::kKeys / 2; ++i) scores[i / 4][i % 4] = capped<Config, T>(scores[i / 4][i % 4]);
  }

  /// Turns scores into weights, 2 ^ (factor * (score - the largest so far)), and rescales what came before.
  template <bool kIsBiased>
  INLINE void weigh(Scores& scores, float factor) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float top = largest[half];
#pragma unroll
      for (auto& four : scores) top = map_max(top, map_max(four[2 * half], four[2 * half + 1]));
      top = across_quad<Max<float>>(top);
      const float base = top == lowest<float>() ? 0 : top;
      const float rescale = fast_exp2((largest[half] - base) * factor);
      largest[half] = top;
      totals[half] *= rescale;
#pragma unroll
      for (int i = 2 * half; i < 2 * half + 2; ++i) {
#pragma unroll
        for (auto& four : sums) four[i] *= rescale;
#pragma unroll
        for (auto& four : scores) {
          // A mask of float's minimum would overflow if it were scaled before the subtraction.
          four[i] = fast_exp2(kIsBiased ? (four[i] - base) * factor : four[i] * factor - base * factor);
          totals[half] += four[i];
        }
      }
    }
  }

  INLINE void accumulate(const Scores& weights, Values values) {
    if constexpr (kIsNarrowFloat<T>) {
      accumulate_halves(weights, values);
    } else {
      accumulate_floats(weights, values);
    }
  }

  /// A thread's two neighbouring keys stand for the instruction's two that are four apart. Tensor cores truncate their
  /// sums, so each tile's begins at zero.
  INLINE void accumulate_floats(const Scores& weights, Values values) {
#pragma unroll
    for (int step = 0; step < Values::kSteps; ++step) {
      Pack<float, 4> sum = {};
#pragma unroll
      for (int eight = 0; eight < Config::kKeys / 8; ++eight) {
        LANES(uint32_t, 4, a) = __float_as_uint(weights[eight][lane / 2 + lane % 2 * 2]);
        const float* const first = values.at(eight * 8 + lane % 4 * 2, step * 8 + lane / 4);
        add_product(sum, a, __float_as_uint(first[0]), __float_as_uint(first[Values::kPitch]));
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[step][i] += sum[i];
    }
  }

  INLINE void accumulate_halves(const Scores& weights, Values values) {
#pragma unroll
    for (int pair = 0; pair < Config::kKeys / 16; ++pair) {
      LANES(uint32_t, 4, a) =
          narrow_pair<T>(weights[2 * pair + lane / 2][lane % 2 * 2], weights[2 * pair + lane / 2][lane % 2 * 2 + 1]);
#pragma unroll
      for (int step = 0; step < Values::kSteps; ++step) {
        const auto v = load_transposed_matrices(values.at(pair * 16 + lane % 16, step * 16 + lane / 16 * 8));
        multiply_add<T>(sums[2 * step], a, v[0], v[1]);
        multiply_add<T>(sums[2 * step + 1], a, v[2], v[3]);
      }
    }
  }

  /// Hands put(row, pack, results) the first `valid` rows. 16-bit results go through `staging`, to be stored in whole
  /// sectors.
  template <class Put>
  INLINE void write(Put put, Index valid, Values staging) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = across_quad<Sum<float>>(totals[half]);
      const float scale = Config::kZeroMaskedRows && total == 0 ? 0 : 1 / total;
      const int row = lane / 4 + 8 * half;
#pragma unroll
      for (int i = 0; i < Config::kValueSize / 8; ++i) {
        const Pack<float, 2> two{sums[i][2 * half] * scale, sums[i][2 * half + 1] * scale};
        if constexpr (Config::kIsStaged) {
          store(staging.at(row, i * 8 + lane % 4 * 2), two);
        } else if (row < valid) {
          put(row, i * 4 + lane % 4, two);
        }
      }
    }
    if constexpr (Config::kIsStaged) {
      constexpr int kPacks = Config::kValueSize / 8;
      __syncwarp();
#pragma unroll
      for (int i = lane; i < 16 * kPacks; i += kWarpSize) {
        if (i / kPacks < valid) put(i / kPacks, i % kPacks, widen(load<8>(staging.at(i / kPacks, i % kPacks * 8))));
      }
    }
  }
};
