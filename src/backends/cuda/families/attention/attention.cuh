// Attention in one kernel, with a running softmax, so that the scores never leave registers.
//
// Config has:
//  - kKeySize and kValueSize: of a head; multiples of 8;
//  - kValueSlices: a head has this many times kValueSize values, and each such slice has blocks of its own;
//  - kWarps: each takes 16 queries;
//  - kKeys: in one tile; a multiple of 16;
//  - kStages: tiles in shared memory;
//  - kHasBias, kHasSpans, kZeroMaskedRows, kAllowsTf32, kIsCapped and kCapSlope;
//  - kIsStaged: the result has the operands' type, and the epilogue takes packs of 8 rather than 2.
#pragma once

#include "query_tile.cuh"

/// `scale` is positive if there are spans or there is no bias. attention.h describes the lambdas.
///
/// A weight can be rounded only once its row's total is known, which is at the last tile. The others then come again.
template <class Config, class T, class Products, class Weights, class ReadBias, class ReadSpan, class Fetch,
          class Finish>
__device__ void attention(Sweep sweep, Heads<const T> q, Heads<const T> k, Heads<const T> v, AttentionSizes sizes,
                          float scale, ReadBias read_bias, ReadSpan read_span, Fetch fetch, Finish finish) {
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
  const Index head = modulo(quotient(Index(sweep.block()), query_tiles), sizes.heads);
  const Index batch = quotient(Index(sweep.block()), query_tiles * sizes.heads);
  const Index group = quotient(head, sizes.heads_per_group);
  const int warp = threadIdx.x / kWarpSize;
  const Index slice = Config::kValueSlices > 1 ? blockIdx.y : 0;
  v.data += slice * Config::kValueSize;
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
      if (Config::kHasBias && !spans.is_plain) {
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
      if (!Config::kHasBias || spans.is_plain) {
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
    const Index at = ((batch * sizes.queries + first_query + row) * sizes.heads + head) * Config::kValueSlices + slice;
    finish(at, pack, results, fetch(at, pack));
  };
  own.write(put, sizes.queries - first_query, Values{query_rows.at(warp * 16, 0)});
}
