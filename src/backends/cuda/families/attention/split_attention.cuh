// Attention for a few queries, with the keys split across the chip. A block is one warp, whose 16 rows are the queries
// of all the heads that share its keys. A second kernel merges the blocks' partial results.
//
// Config is as in attention.cuh, with two stages.
#pragma once

#include "query_tile.cuh"

/// For each row of the result and each split: the weighted sums, the largest score and the total weight.
template <class Config>
struct PartialResult {
  float sums[Config::kValueSize];
  float largest, total, unused[2];
};

template <class Config, class T, class ReadBias, class ReadSpan>
__device__ void attend_to_split(Heads<const T> q, Heads<const T> k, Heads<const T> v, AttentionSizes sizes, float scale,
                                void* workspace, ReadBias read_bias, ReadSpan read_span) {
  using Tile = QueryTile<Config, T>;
  using Keys = typename Tile::Keys;
  using Values = typename Tile::Values;
  constexpr int kStageElements = Config::kKeys * (Keys::kPitch + Values::kPitch);
  extern __shared__ uint4 shared_memory[];
  T* const stages = reinterpret_cast<T*>(shared_memory);
  const Keys query_rows{stages + 2 * kStageElements};
  const auto keys_in = [&](int tile) { return Keys{stages + tile % 2 * kStageElements}; };
  const auto values_in = [&](int tile) { return Values{keys_in(tile).at(Config::kKeys, 0)}; };

  const Index rows = sizes.queries * sizes.heads_per_group;
  const Index row_tiles = quotient(rows + 15, 16);
  const Index groups = quotient(sizes.heads, sizes.heads_per_group);
  const Index slice = blockIdx.x % Config::kValueSlices, item = blockIdx.x / Config::kValueSlices;
  const Index first_row = modulo(item, row_tiles) * 16;
  const Index group = modulo(quotient(item, row_tiles), groups);
  const Index batch = quotient(item, row_tiles * groups);
  v.data += slice * Config::kValueSize;
  const auto query_of = [&](Index row) { return quotient(lesser(row, rows - 1), sizes.heads_per_group); };
  const auto head_of = [&](Index row) {
    return group * sizes.heads_per_group + modulo(lesser(row, rows - 1), sizes.heads_per_group);
  };

  const Index splits = gridDim.y;
  Tile own;
  begin_kernel();
  for (int pack = own.lane; pack < 16 * Keys::kSteps * 2; pack += kWarpSize) {
    const int row = pack / (Keys::kSteps * 2), column = pack % (Keys::kSteps * 2) * Keys::kPack;
    const bool exists = column < Config::kKeySize;
    const T* const query = q.at(batch, head_of(first_row + row)) + query_of(first_row + row) * q.row_stride;
    copy_async(query_rows.at(row, column), query + (exists ? column : 0), exists);
  }
  KeySpans spans{0, int(sizes.keys), 0, int(sizes.keys), !Config::kHasBias};
  if constexpr (Config::kHasSpans) {
    spans = merge_spans<16>(first_row, rows,
                            [&](Index row, int i) { return read_span(batch, head_of(row), query_of(row), i)[0]; });
  }
  // The splits take the tiles in turn, so that they all read neighbouring memory.
  const Index begin = spans.first + Index(blockIdx.y) * Config::kKeys, end = spans.end;
  const Index tile_step = splits * Config::kKeys;
  const auto start_loading = [&](int tile) {
    if (const Index first = begin + tile * tile_step; first < end) {
      keys_in(tile).template fill<Config::kKeys, kWarpSize>(k.at(batch, group) + first * k.row_stride, k.row_stride,
                                                            end - first);
      values_in(tile).template fill<Config::kKeys, kWarpSize>(v.at(batch, group) + first * v.row_stride, v.row_stride,
                                                              end - first);
    }
    commit_copies();
  };
  start_loading(0);
  Index firsts[2] = {}, ends[2] = {end, end};
  if constexpr (Config::kHasSpans) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Index row = first_row + own.lane / 4 + half * 8;
      firsts[half] = read_span(batch, head_of(row), query_of(row), 0)[0];
      ends[half] = lesser(end, Index(read_span(batch, head_of(row), query_of(row), 1)[0]));
    }
  }

#pragma unroll 1
  for (int tile = 0; begin + tile * tile_step < end; ++tile) {
    const auto key_of = [&](int i) { return begin + tile * tile_step + own.lane % 4 * 2 + i / 4 * 8 + i % 2; };
    start_loading(tile + 1);
    typename Tile::Scores scores = {}, biases = {};
    if constexpr (Config::kHasBias) {
#pragma unroll
      for (int i = 0; i < Config::kKeys / 2 && !spans.is_plain; ++i) {
        const Index row = first_row + own.lane / 4 + i / 2 % 2 * 8;
        biases[i / 4][i % 4] = read_bias(batch, head_of(row), query_of(row), lesser(key_of(i), end - 1))[0];
      }
    }
    wait_for_copies<1>();
    __syncwarp();
    if (tile == 0) own.load_queries(query_rows);
    own.score(keys_in(tile), scores);
#pragma unroll
    for (int i = 0; i < Config::kKeys / 2; ++i) {
      const bool is_open = firsts[i / 2 % 2] <= key_of(i) && key_of(i) < ends[i / 2 % 2];
      scores[i / 4][i % 4] = is_open ? scores[i / 4][i % 4] * scale + biases[i / 4][i % 4] : lowest<float>();
    }
    own.template weigh<true>(scores, kLog2E);
    own.accumulate(scores, values_in(tile));
    __syncwarp();
  }
  wait_for_copies<0>();

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Index row = first_row + own.lane / 4 + 8 * half;
    // A sum over no keys is zero.
    const bool has_keys = spans.first < spans.end;
    const float total = has_keys ? across_quad<Sum<float>>(own.totals[half]) : 1;
    if (row >= rows) continue;
    const Index result_row =
        ((batch * sizes.queries + query_of(row)) * sizes.heads + head_of(row)) * Config::kValueSlices + slice;
    auto& partial = static_cast<PartialResult<Config>*>(workspace)[result_row * splits + blockIdx.y];
#pragma unroll
    for (int i = 0; i < Config::kValueSize / 8; ++i) {
      store(partial.sums + i * 8 + own.lane % 4 * 2, Pack<float, 2>{own.sums[i][2 * half], own.sums[i][2 * half + 1]});
    }
    if (own.lane % 4 == 0) store(&partial.largest, Pack<float, 2>{has_keys ? own.largest[half] : 0, total});
  }
}

/// A warp merges the splits of one pack of the result.
template <class Config, class Fetch, class Finish>
__device__ void merge_splits(Index rows, Index splits, const void* workspace, Fetch fetch, Finish finish) {
  constexpr int kPacks = Config::kValueSize / 8;
  const Index number = Index(blockIdx.x) * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
  const Index row = quotient(number, kPacks), pack = modulo(number, kPacks);
  begin_kernel();
  if (row >= rows) return;
  const auto fetched = fetch(row, pack);
  const auto* const partials = static_cast<const PartialResult<Config>*>(workspace) + row * splits;
  const auto base_for = [](float top) { return top == lowest<float>() ? 0 : top; };
  const auto across = [](float x, int distance) { return __shfl_xor_sync(kAllLanes, x, distance); };
  float largest = lowest<float>(), total = 0;
  Pack<float, 8> sums = {};
  // Two splits a lane in each round, so that their loads overlap.
  for (Index round = 0; round < splits; round += 2 * kWarpSize) {
    float tops[2], totals[2];
    Pack<float, 8> parts[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Index split = round + i * kWarpSize + threadIdx.x % kWarpSize;
      const auto& partial = partials[lesser(split, splits - 1)];
      tops[i] = split < splits ? partial.largest : lowest<float>();
      totals[i] = partial.total;
      parts[i] = load<8>(partial.sums + pack * 8);
    }
    float top = map_max(largest, map_max(tops[0], tops[1]));
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) top = map_max(top, across(top, distance));
    const auto weight_of = [&](float own) { return fast_exp2((own - base_for(top)) * kLog2E); };
    const float weights[] = {weight_of(largest), weight_of(tops[0]), weight_of(tops[1])};
    total = total * weights[0] + totals[0] * weights[1] + totals[1] * weights[2];
#pragma unroll
    for (int lane = 0; lane < 8; ++lane)
      sums[lane] = sums[lane] * weights[0] + parts[0][lane] * weights[1] + parts[1][lane] * weights[2];
    largest = top;
  }
#pragma unroll
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    total += across(total, distance);
#pragma unroll
    for (int lane = 0; lane < 8; ++lane) sums[lane] += across(sums[lane], distance);
  }
  const float scale = Config::kZeroMaskedRows && total == 0 ? 0 : 1 / total;
  LANES(float, 8, results) = sums[lane] * scale;
  if (threadIdx.x % kWarpSize == 0) finish(row, pack, results, fetched);
}
