// Attention on Hopper's tensor cores. Persistent blocks take runs of one head's queries: a producer thread loads them
// and the tiles of keys and values, and each warpgroup works on 64 of the queries.
//
// Config has:
//  - Element, kKeySize and kValueSize: of a head; multiples of 8;
//  - kResultColumns: kValueSize, rounded up to a width that wgmma has;
//  - kWarpgroups, kRegisters and kProducerRegisters;
//  - kKeys: in one tile; a multiple of 32;
//  - kIsOneTile: no sequence is longer; kLiveKeys: no tile holds more, a multiple of 8;
//  - kStages and kQueryStages: tiles in shared memory, which has kSharedBytes;
//  - kHasBias, kHasSpans, kZeroMaskedRows, kIsCapped, kCapSlope, kTakesTurns and kReleasesEarly;
//  - kOverlaps: a warpgroup weighs one tile's scores while the tile before is multiplied by its values;
//  - kSpansVary: later queries may have more keys.
#pragma once

#include "hopper_head_stages.cuh"
#include "hopper_softmax.cuh"
#include "key_spans.cuh"

namespace camshaft::cuda::hopper {

struct AttentionSizes {
  uint32_t batch, queries, keys, heads, heads_per_group;
};

template <class Config>
class Attention {
 public:
  using Element = typename Config::Element;
  static constexpr int kWarps = Config::kWarpgroups * kWarpgroupWarps;

  INLINE Attention(Sweep sweep, const AttentionSizes& sizes)
      : sweep_(sweep),
        sizes_(sizes),
        query_tiles_((sizes.queries + kQueries - 1) / kQueries),
        shared_(*reinterpret_cast<Shared*>(shared_memory)) {}

  INLINE void initialize_barriers() const {
    shared_.query_barriers.initialize(lane_index(), kWarps);
    shared_.key_barriers.initialize(lane_index(), kWarps);
    shared_.value_barriers.initialize(lane_index(), kWarps);
    if (lane_index() < Config::kWarpgroups) shared_.turns[lane_index()].initialize(kWarpgroupWarps);
    fence_async_proxy();
  }

  /// For a whole warp to call.
  template <class ReadSpan>
  INLINE void produce(const TensorMap& q, const TensorMap& k, const TensorMap& v, const ReadSpan& read_span) const {
    for_each_item(read_span, [&](const Item& item) {
      if (elect_one()) {
        const uint32_t group = item.head / sizes_.heads_per_group;
        shared_.query_barriers.load(shared_.queries, item.round, q, item.first_query, item.head, item.batch);
#pragma unroll 1
        for (uint32_t tile = 0; tile < item.tiles; ++tile) {
          shared_.key_barriers.load(shared_.keys, item.first_use + tile, k, item.first_key(tile), group, item.batch);
          shared_.value_barriers.load(shared_.values, item.first_use + tile, v, item.first_key(tile), group,
                                      item.batch);
        }
      }
      __syncwarp();
    });
  }

  template <class ReadBias, class ReadSpan, class Put>
  INLINE void consume(uint32_t warp, float scale, const ReadBias& read_bias, const ReadSpan& read_span,
                      const Put& put) const {
    for_each_item(read_span, [&](const Item& item) {
      Softmax softmax;
      Results results = {};
      if constexpr (Config::kOverlaps) {
        attend_overlapped(results, softmax, item, warp, scale, read_bias, read_span);
      } else {
        attend(results, softmax, item, warp, scale, read_bias, read_span);
      }
      write(put, results, softmax, item, warp);
    });
  }

 private:
  static constexpr int kQueries = Config::kWarpgroups * kInstructionRows;
  static constexpr int kWarpQueries = kInstructionRows / kWarpgroupWarps;
  static constexpr int kLiveScores = Config::kLiveKeys / 2;
  static constexpr int kQueryStages = Config::kQueryStages;
  static constexpr int kWeightSteps = (Config::kLiveKeys + kInstructionDepth - 1) / kInstructionDepth;
  static constexpr int kStagedColumns = Config::kValueSize <= 128 ? Config::kValueSize : 64;
  using Queries = HeadStages<kQueries, Config::kKeySize, kQueryStages>;
  using Keys = HeadStages<Config::kKeys, Config::kKeySize, Config::kStages>;
  using Values = HeadStages<Config::kKeys, Config::kValueSize, Config::kStages>;
  using Scores = float[Config::kKeys / 2];
  using Weights = uint32_t[kWeightSteps][4];
  using Results = float[Config::kResultColumns / 2];
  using Softmax = RunningSoftmax<Config>;

  struct Shared {
    Queries queries;
    Keys keys;
    Values values;
    Element staging[kWarps][kWarpQueries][kStagedColumns / 16 * 16 + kPackColumns];  ///< Padded to spread banks.
    StageBarriers<kQueryStages> query_barriers;
    StageBarriers<Config::kStages> key_barriers;
    StageBarriers<Config::kStages> value_barriers;
    Barrier turns[Config::kWarpgroups];
  };
  static_assert(sizeof(Shared) <= Config::kSharedBytes);

  struct Item {
    uint32_t round;      ///< The items that the block has had before.
    uint32_t first_use;  ///< Likewise, the tiles of keys.
    uint32_t batch, head, first_query, tiles;
    KeySpans spans;

    INLINE int first_key(uint32_t tile) const { return spans.first + tile * Config::kKeys; }
    INLINE int key_of(uint32_t tile, int index) const {
      return first_key(tile) + lane_index() % 4 * 2 + column_of(index);
    }
  };

  /// Under a causal mask, items come in order of length, and the blocks take them to and fro, so that all get about the
  /// same work. That order runs down and up through sections of heads whose keys fit the L2 cache, and ends short.
  INLINE void locate(Item& item, uint32_t number) const {
    constexpr uint32_t kCachedKeys = (16 << 20) / (2 * (Config::kKeySize + Config::kValueSize));
    uint32_t head = number / query_tiles_, tile = number % query_tiles_;
    if constexpr (Config::kSpansVary) {
      const uint32_t heads = sizes_.batch * sizes_.heads;
      const uint32_t section_heads = min(max(kCachedKeys / sizes_.keys, 1u) * sizes_.heads_per_group, heads);
      const uint32_t section = head / section_heads;
      const uint32_t width = min(section_heads, heads - section * section_heads);
      const uint32_t place = number - section * section_heads * query_tiles_;
      head = section * section_heads + place % width;
      tile = ((heads - 1) / section_heads - section) % 2 == 0 ? query_tiles_ - 1 - place / width : place / width;
    }
    head = sweep_.turned(head, sizes_.batch * sizes_.heads);
    item.batch = head / sizes_.heads;
    item.head = head % sizes_.heads;
    item.first_query = tile * kQueries;
  }

  template <class ReadSpan, class Body>
  INLINE void for_each_item(const ReadSpan& read_span, const Body& body) const {
    const uint32_t items = sizes_.batch * sizes_.heads * query_tiles_;
    Item item{};
#pragma unroll 1
    for (;; ++item.round, item.first_use += item.tiles) {
      const bool goes_back = Config::kSpansVary && item.round % 2 != 0;
      const uint32_t number = item.round * gridDim.x + (goes_back ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
      if (number >= items) return;
      locate(item, number);
      item.spans = {0, int(sizes_.keys), 0, int(sizes_.keys), !Config::kHasBias};
      if constexpr (Config::kHasSpans) {
        item.spans = merge_spans<kQueries>(Index(item.first_query), Index(sizes_.queries), [&](Index query, int i) {
          return read_span(item.batch, item.head, query, i)[0];
        });
      }
      // The queries are released with the last tile, so there must be one.
      item.tiles = Config::kIsOneTile ? 1 : uint32_t(max(item.spans.end - item.spans.first - 1, 0)) / Config::kKeys + 1;
      body(item);
    }
  }

  INLINE uint32_t query_of(const Item& item, uint32_t warp, int half) const {
    return min(item.first_query + warp * kWarpQueries + lane_index() / 4 + 8 * half, sizes_.queries - 1);
  }

  template <class ReadBias>
  INLINE float bias_at(const Item& item, uint32_t warp, uint32_t tile, int index, const ReadBias& read) const {
    if constexpr (Config::kHasBias) {
      const int key = min(item.key_of(tile, index), int(sizes_.keys) - 1);
      return read(item.batch, item.head, query_of(item, warp, half_of(index)), key)[0];
    } else {
      return 0;
    }
  }

  template <class ReadBias, class ReadSpan>
  INLINE void attend(Results& results, Softmax& softmax, const Item& item, uint32_t warp, float scale,
                     const ReadBias& read_bias, const ReadSpan& read_span) const {
#pragma unroll 1
    for (uint32_t tile = 0; tile < item.tiles; ++tile) {
      // With spans, few masks need their biases, so no registers are kept for them.
      [[maybe_unused]] Scores biases;
      if constexpr (Config::kHasBias && !Config::kHasSpans) {
#pragma unroll
        for (int i = 0; i < kLiveScores; ++i) biases[i] = bias_at(item, warp, tile, i, read_bias);
      }
      Scores scores;
      Weights weights;
      start_scoring(scores, item, warp, tile);
      end_scoring<0>(scores, item, tile);
      take_turn(warp, item.first_use + tile);
      weigh(scores, softmax, item, warp, tile, scale, read_span,
            [&](int i) { return Config::kHasSpans ? bias_at(item, warp, tile, i, read_bias) : biases[i]; });
      narrow_weights(weights, scores);
      if constexpr (!Config::kIsOneTile) rescale(results, softmax);
      pin_registers(weights);
      pin_registers(results);
      shared_.value_barriers.acquire(item.first_use + tile);
      start_accumulating(results, weights, item.first_use + tile);
      pass_turn();
      end_accumulating(results, weights, item.first_use + tile);
    }
  }

  template <class ReadBias, class ReadSpan>
  INLINE void attend_overlapped(Results& results, Softmax& softmax, const Item& item, uint32_t warp, float scale,
                                const ReadBias& read_bias, const ReadSpan& read_span) const {
    Scores scores;
    Weights weights;
    const auto weigh_tile = [&](uint32_t tile) {
      weigh(scores, softmax, item, warp, tile, scale, read_span,
            [&](int i) { return bias_at(item, warp, tile, i, read_bias); });
      // This loop also keeps the assembler from moving the next wait for the tensor cores above the exponentials.
      pin_registers(scores);
      shared_.value_barriers.acquire(item.first_use + tile);
    };
    take_turn(warp, item.first_use);
    start_scoring(scores, item, warp, 0);
    pass_turn();
    end_scoring<0>(scores, item, 0);
    weigh_tile(0);
    narrow_weights(weights, scores);
#pragma unroll 1
    for (uint32_t tile = 1; tile < item.tiles; ++tile) {
      take_turn(warp, item.first_use + tile);
      start_scoring(scores, item, warp, tile);
      start_accumulating(results, weights, item.first_use + tile - 1);
      pass_turn();
      end_scoring<1>(scores, item, tile);
      weigh_tile(tile);
      end_accumulating(results, weights, item.first_use + tile - 1);
      narrow_weights(weights, scores);
      rescale(results, softmax);
    }
    start_accumulating(results, weights, item.first_use + item.tiles - 1);
    end_accumulating(results, weights, item.first_use + item.tiles - 1);
  }

  INLINE void start_scoring(Scores& scores, const Item& item, uint32_t warp, uint32_t tile) const {
    const uint32_t use = item.first_use + tile;
    const uint64_t queries = shared_.queries.descriptor(item.round, warp / kWarpgroupWarps * kInstructionRows);
    const uint64_t keys = shared_.keys.descriptor(use);
    if (tile == 0) shared_.query_barriers.acquire(item.round);
    shared_.key_barriers.acquire(use);
    begin_multiplies();
    multiply<Element>(scores, queries, keys);
#pragma unroll
    for (int column = kInstructionDepth; column < Config::kKeySize; column += kInstructionDepth) {
      multiply_add<Element>(scores, advance_descriptor(queries, Queries::offset_bytes(0, column)),
                            advance_descriptor(keys, Keys::offset_bytes(0, column)));
    }
    commit_multiplies();
  }

  template <int kLaterGroups>
  INLINE void end_scoring(Scores& scores, const Item& item, uint32_t tile) const {
    wait_for_multiplies<kLaterGroups>();
    pin_registers(scores);
    shared_.key_barriers.release(item.first_use + tile);
    if (tile + 1 == item.tiles) shared_.query_barriers.release(item.round);
  }

  template <class ReadSpan, class Bias>
  INLINE void weigh(Scores& scores, Softmax& softmax, const Item& item, uint32_t warp, uint32_t tile, float scale,
                    const ReadSpan& read_span, const Bias& bias) const {
#pragma unroll
    for (int i = 0; i < kLiveScores; ++i) scores[i] = capped<Config, Element>(scores[i]);
    if (!Config::kHasBias || item.spans.is_plain) {
      hide_closed_keys(scores, item, warp, tile, read_span);
      softmax.template weigh<false>(scores, kLog2E * scale);
    } else {
#pragma unroll
      for (int i = 0; i < kLiveScores; ++i) scores[i] = scores[i] * scale + bias(i);
      hide_closed_keys(scores, item, warp, tile, read_span);
      softmax.template weigh<true>(scores, kLog2E);
    }
  }

  /// Warpgroups that weigh their scores in turn leave each other the tensor cores meanwhile.
  INLINE void take_turn(uint32_t warp, uint32_t use) const {
    if (Config::kTakesTurns) shared_.turns[warp / kWarpgroupWarps].wait(use % 2 ^ (warp < kWarpgroupWarps));
  }

  /// Called after the multiplies that need the weights, since the assembler would move it up past mere arithmetic.
  INLINE void pass_turn() const {
    if (Config::kTakesTurns && lane_index() == 0) {
      shared_.turns[(threadIdx.x / kWarpgroupSize + 1) % Config::kWarpgroups].arrive();
    }
  }

  template <class ReadSpan>
  INLINE void hide_closed_keys(Scores& scores, const Item& item, uint32_t warp, uint32_t tile,
                               const ReadSpan& read) const {
    if constexpr (Config::kHasSpans) {
      const auto hide = [&](int side, const auto& is_closed) {
        int limits[2];
#pragma unroll
        for (int half = 0; half < 2; ++half)
          limits[half] = read(item.batch, item.head, query_of(item, warp, half), side)[0] - item.key_of(tile, 0);
#pragma unroll
        for (int i = 0; i < kLiveScores; ++i) {
          if (is_closed(column_of(i), limits[half_of(i)])) scores[i] = minus_infinity();
        }
      };
      if (item.first_key(tile) < item.spans.first_shared) hide(0, [](int column, int first) { return column < first; });
      if (item.first_key(tile) + Config::kKeys > item.spans.end_shared)
        hide(1, [](int column, int end) { return column >= end; });
    } else if (sizes_.keys % Config::kKeys != 0 && tile + 1 == item.tiles) {
#pragma unroll
      for (int i = 0; i < kLiveScores; ++i) {
        if (item.key_of(item.tiles - 1, i) >= int(sizes_.keys)) scores[i] = minus_infinity();
      }
    }
  }

  /// A thread's scores for 16 keys are just the part of A that wgmma takes from its registers.
  static INLINE void narrow_weights(Weights& weights, const Scores& scores) {
#pragma unroll
    for (int i = 0; i < 8 * kWeightSteps; i += 2) {
      weights[i / 8][i % 8 / 2] = i < kLiveScores ? narrow_pair<Element>(scores[i], scores[i + 1]) : 0;
    }
  }

  static INLINE void rescale(Results& results, const Softmax& softmax) {
    if (!softmax.has_decayed()) return;
#pragma unroll
    for (int i = 0; i < Config::kValueSize / 2; ++i) results[i] *= softmax.decay(i);
  }

  INLINE void start_accumulating(Results& results, Weights& weights, uint32_t use) const {
    const uint64_t values = shared_.values.transposed_descriptor(use);
    pin_registers(weights);
    pin_registers(results);
    begin_multiplies();
#pragma unroll
    for (int step = 0; step < kWeightSteps; ++step) {
      multiply_from_registers<Element, true>(
          results, weights[step], advance_descriptor(values, Values::offset_bytes(step * kInstructionDepth, 0)), true);
    }
    commit_multiplies();
  }

  INLINE void end_accumulating(Results& results, Weights& weights, uint32_t use) const {
    wait_for_multiplies<0>();
    pin_registers(weights);
    pin_registers(results);
    shared_.value_barriers.release(use);
  }

  /// The results pass through shared memory, to be stored in whole lines.
  template <class Put>
  INLINE void write(const Put& put, const Results& results, const Softmax& softmax, const Item& item,
                    uint32_t warp) const {
    constexpr int kRowPacks = kStagedColumns / kPackColumns;
    auto& staging = shared_.staging[warp];
    const float scales[2] = {softmax.inverse_total(0), softmax.inverse_total(1)};
#pragma unroll
    for (int start = 0; start < Config::kValueSize; start += kStagedColumns) {
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kStagedColumns / 2 && start / 2 + i < Config::kValueSize / 2; i += 2) {
        const float* pair = &results[start / 2 + i];
        store(&staging[lane_index() / 4 + 8 * half_of(i)][lane_index() % 4 * 2 + column_of(i)],
              Pack<float, 2>{pair[0] * scales[half_of(i)], pair[1] * scales[half_of(i)]});
      }
      __syncwarp();
#pragma unroll
      for (int first = 0; first < kWarpQueries * kRowPacks; first += kWarpSize) {
        const uint32_t row = (first + lane_index()) / kRowPacks;
        const uint32_t column = (first + lane_index()) % kRowPacks * kPackColumns;
        const uint32_t query = item.first_query + warp * kWarpQueries + row;
        if (row >= kWarpQueries || query >= sizes_.queries || start + column >= Config::kValueSize) continue;
        const uint32_t head = (item.batch * sizes_.queries + query) * sizes_.heads + item.head;
        put(head, (start + column) / kPackColumns, widen(load<kPackColumns>(&staging[row][column])));
      }
    }
  }

  const Sweep sweep_;
  const AttentionSizes sizes_;
  const uint32_t query_tiles_;
  Shared& shared_;
};

/// No size is 0. `scale` is positive if there are spans or there is no bias. attention.h describes the lambdas.
template <class Config, class ReadBias, class ReadSpan, class Fetch, class Finish>
INLINE void attention(Sweep sweep, const TensorMap& q, const TensorMap& k, const TensorMap& v,
                      const AttentionSizes& sizes, float scale, const ReadBias& read_bias, const ReadSpan& read_span,
                      const Fetch& fetch, const Finish& finish) {
  constexpr bool kMovesRegisters = Config::kProducerRegisters < Config::kRegisters;
  if constexpr (Config::kReleasesEarly) release_successor();
  const Attention<Config> block(sweep, sizes);
  const uint32_t warp = warp_index();
  if (warp == 0) block.initialize_barriers();
  if (warp == block.kWarps && elect_one()) prefetch_tensor_map(q), prefetch_tensor_map(k), prefetch_tensor_map(v);
  __syncthreads();
  wait_for_predecessor();
  release_successor();
  if (warp >= block.kWarps) {
    if constexpr (kMovesRegisters) shrink_registers<Config::kProducerRegisters>();
    if (warp == block.kWarps) block.produce(q, k, v, read_span);
  } else {
    if constexpr (kMovesRegisters) grow_registers<Config::kRegisters>();
    block.consume(warp, scale, read_bias, read_span, [&](uint32_t row, uint32_t pack, const auto& results) {
      finish(row, pack, results, fetch(row, pack));
    });
  }
}

}  // namespace camshaft::cuda::hopper
