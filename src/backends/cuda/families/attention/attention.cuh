// Attention in one kernel, with a running softmax, so that the scores never leave registers.
//
// Config has:
//  - kKeySize and kValueSize: of a head; multiples of 8;
//  - kWarps: each takes 16 queries;
//  - kKeys: in one tile; a multiple of 16;
//  - kStages: tiles in shared memory;
//  - kHasBias, kHasSpans and kZeroMaskedRows;
//  - kIsStaged: the result has the operands' type, and the epilogue takes packs of 8 rather than 2.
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
  static constexpr int kSteps = (kSize + 15) / 16;
  static constexpr int kPitch = kSteps * 16 + 8;
  T* data;

  INLINE T* at(int row, int column) const { return data + row * kPitch + column; }

  /// Starts loading kRows rows, of which only the first `valid` exist.
  template <int kRows, int kThreads>
  INLINE void fill(const T* from, Index row_stride, Index valid) const {
    constexpr int kPacks = kSteps * 2;
#pragma unroll
    for (int first = 0; first < kRows * kPacks; first += kThreads) {
      const int row = (first + threadIdx.x) / kPacks;
      const int column = (first + threadIdx.x) % kPacks * 8;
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

  const int lane = threadIdx.x % kWarpSize;
  Pack<uint32_t, 4> queries[Keys::kSteps];
  Pack<float, 4> sums[Values::kSteps * 2] = {};
  float largest[2] = {lowest<float>(), lowest<float>()};
  float totals[2] = {};

  INLINE void load_queries(Keys rows) {
#pragma unroll
    for (int step = 0; step < Keys::kSteps; ++step)
      queries[step] = load_matrices(rows.at(lane % 16, step * 16 + lane / 16 * 8));
  }

  INLINE void score(Keys keys, Scores& scores) const {
#pragma unroll
    for (int step = 0; step < Keys::kSteps; ++step) {
#pragma unroll
      for (int pair = 0; pair < Config::kKeys / 16; ++pair) {
        const auto k = load_matrices(keys.at(pair * 16 + lane / 16 * 8 + lane % 8, step * 16 + lane / 8 % 2 * 8));
        multiply_add<T>(scores[2 * pair], queries[step], k[0], k[1]);
        multiply_add<T>(scores[2 * pair + 1], queries[step], k[2], k[3]);
      }
    }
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

/// `scale` is positive if there are spans or there is no bias. attention.h describes the lambdas.
///
/// A weight can be rounded only once its row's total is known, which is at the last tile. The others then come again.
template <class Config, class T, class Products, class Weights, class ReadBias, class ReadSpan, class Fetch,
          class Finish>
__device__ void attention(Heads<const T> q, Heads<const T> k, Heads<const T> v, AttentionSizes sizes, float scale,
                          ReadBias read_bias, ReadSpan read_span, Fetch fetch, Finish finish) {
  using Tile = QueryTile<Config, T>;
  using Keys = typename Tile::Keys;
  using Values = typename Tile::Values;
  constexpr int kThreads = Config::kWarps * kWarpSize;
  constexpr int kQueries = Config::kWarps * 16;
  constexpr int kStageElements = Config::kKeys * (Keys::kPitch + Values::kPitch);
  extern __shared__ uint4 shared_memory[];
  T* const stages = reinterpret_cast<T*>(shared_memory);
  const Keys query_rows{stages + Config::kStages * kStageElements};
  const auto keys_in = [&](Index tile) { return Keys{stages + modulo(tile, Config::kStages) * kStageElements}; };
  const auto values_in = [&](Index tile) { return Values{keys_in(tile).at(Config::kKeys, 0)}; };

  // Under a causal mask the last queries have the most keys, so they go first.
  const Index query_tiles = quotient(sizes.queries + kQueries - 1, kQueries);
  const Index block_query = (query_tiles - 1 - modulo(Index(blockIdx.x), query_tiles)) * kQueries;
  const Index head = modulo(quotient(Index(blockIdx.x), query_tiles), sizes.heads);
  const Index batch = quotient(Index(blockIdx.x), query_tiles * sizes.heads);
  const Index group = quotient(head, sizes.heads_per_group);
  const int warp = threadIdx.x / kWarpSize;
  const Index first_query = block_query + warp * 16;

  begin_kernel();
  query_rows.template fill<kQueries, kThreads>(q.at(batch, head) + block_query * q.row_stride, q.row_stride,
                                               sizes.queries - block_query);
  KeySpans spans{0, int(sizes.keys), 0, int(sizes.keys), !Config::kHasBias};
  if constexpr (Config::kHasSpans) {
    spans = merge_spans<kQueries>(block_query, sizes.queries,
                                  [&](Index query, int i) { return read_span(batch, head, query, i)[0]; });
  }
  const Index tiles = quotient(spans.end - spans.first + Config::kKeys - 1, Config::kKeys);
  constexpr bool kRoundsWeights = !kSame<Weights, Unrounded>;
  const Index visits = kRoundsWeights ? 2 * tiles - 1 : tiles;
  const auto first_key_in = [&](Index tile) {
    return spans.first + (kRoundsWeights && tile >= tiles ? tile - tiles : tile) * Config::kKeys;
  };
  const auto start_loading = [&](Index tile) {
    if (const Index first = first_key_in(tile); tile < visits) {
      keys_in(tile).template fill<Config::kKeys, kThreads>(k.at(batch, group) + first * k.row_stride, k.row_stride,
                                                           spans.end - first);
      values_in(tile).template fill<Config::kKeys, kThreads>(v.at(batch, group) + first * v.row_stride, v.row_stride,
                                                             spans.end - first);
    }
    commit_copies();
  };
#pragma unroll
  for (int stage = 0; stage < Config::kStages; ++stage) start_loading(stage);

  Tile own;
  const auto query_of = [&](int half) { return lesser(first_query + own.lane / 4 + half * 8, sizes.queries - 1); };
  [[maybe_unused]] float to_levels[2];
  if constexpr (!kSame<Products, Unrounded>) scale *= Products::step();
  for (Index tile = 0; tile < visits; ++tile) {
    const Index tile_key = first_key_in(tile);
    const auto key_of = [&](int i) { return tile_key + own.lane % 4 * 2 + i / 4 * 8 + i % 2; };
    typename Tile::Scores scores = {};
    [[maybe_unused]] typename Tile::Scores biases;
    const auto read_biases = [&] {
      if constexpr (Config::kHasBias) {
#pragma unroll
        for (int i = 0; i < Config::kKeys / 2; ++i) {
          biases[i / 4][i % 4] = read_bias(batch, head, query_of(i / 2 % 2), lesser(key_of(i), sizes.keys - 1))[0];
        }
      }
    };
    if constexpr (!Config::kHasSpans) read_biases();
    wait_for_copies<Config::kStages - 1>();
    __syncthreads();
    if (first_query < sizes.queries) {
      if (tile == 0) own.load_queries(Keys{query_rows.at(warp * 16, 0)});
      own.score(keys_in(tile), scores);
      if constexpr (!kSame<Products, Unrounded>) Products::round(scores, {1 / Products::step(), 1 / Products::step()});
      if (!spans.is_plain) {
        if constexpr (Config::kHasSpans) read_biases();
#pragma unroll
        for (int i = 0; i < Config::kKeys / 2; ++i)
          scores[i / 4][i % 4] = scores[i / 4][i % 4] * scale + biases[i / 4][i % 4];
      }
      if ((Config::kHasSpans || sizes.keys % Config::kKeys != 0) && !spans.covers(tile_key, Config::kKeys)) {
        Index firsts[2] = {}, ends[2] = {sizes.keys, sizes.keys};
        if constexpr (Config::kHasSpans) {
#pragma unroll
          for (int half = 0; half < 2; ++half) {
            firsts[half] = read_span(batch, head, query_of(half), 0)[0];
            ends[half] = read_span(batch, head, query_of(half), 1)[0];
          }
        }
#pragma unroll
        for (int i = 0; i < Config::kKeys / 2; ++i) {
          if (key_of(i) < firsts[i / 2 % 2] || key_of(i) >= ends[i / 2 % 2]) scores[i / 4][i % 4] = lowest<float>();
        }
      }
      if (spans.is_plain) {
        own.template weigh<false>(scores, kLog2E * scale);
      } else {
        own.template weigh<true>(scores, kLog2E);
      }
      if constexpr (kRoundsWeights) {
#pragma unroll
        for (int half = 0; half < 2 && tile == tiles - 1; ++half) {
          const float total = across_quad<Sum<float>>(own.totals[half]);
          to_levels[half] = total == 0 ? 0 : 1 / (total * Weights::step());
        }
        if (tile >= tiles - 1) Weights::round(scores, to_levels);
      }
      if (!kRoundsWeights || tile >= tiles - 1) own.accumulate(scores, values_in(tile));
    }
    if (tile + Config::kStages < visits) __syncthreads();
    start_loading(tile + Config::kStages);
  }
  // Four threads add up their totals, by which the sums of levels are then divided.
  if constexpr (kRoundsWeights) own.totals[0] = own.totals[1] = 0.25f / Weights::step();
  if (tiles == 0) {
    // A sum over no keys is zero. The queries are still on their way to where it will be staged.
    own.totals[0] = own.totals[1] = 1;
    wait_for_copies<0>();
    __syncthreads();
  }

  if (first_query >= sizes.queries) return;
  const auto put = [&](int row, int pack, const auto& results) {
    const Index at = (batch * sizes.queries + first_query + row) * sizes.heads + head;
    finish(at, pack, results, fetch(at, pack));
  };
  own.write(put, sizes.queries - first_query, Values{query_rows.at(warp * 16, 0)});
}
