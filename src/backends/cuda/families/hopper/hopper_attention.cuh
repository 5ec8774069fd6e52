// Attention on Hopper's tensor cores. Persistent blocks take runs of one head's queries: a producer thread loads them
// and the tiles of keys and values, and each warpgroup works on 64 of the queries.
//
// Config has:
//  - Element, kKeySize and kValueSize: of a head; multiples of 8;
//  - kWarpgroups, kRegisters and kProducerRegisters;
//  - kKeys: in one tile; a multiple of 32;
//  - kIsOneTile: no sequence is longer; kLiveKeys: no tile holds more, a multiple of 8;
//  - kStages: tiles in shared memory, which has kSharedBytes;
//  - kHasBias, kHasSpans, kZeroMaskedRows, kTakesTurns and kReleasesEarly;
//  - kPairsTiles: a block takes a late and an early tile of queries together.
#pragma once

#include "hopper_softmax.cuh"
#include "hopper_tiling.cuh"
#include "key_spans.cuh"

namespace camshaft::cuda::hopper {

/// A head is held in chunks, each as wide as the widest swizzle. The copy engine fills the last with zeros.
constexpr int kChunkColumns = 64;
constexpr int kChunkRowBytes = 128;

/// Stages of kRows rows of one operand, whose map has the axes [size, sequence, head, batch, 1].
template <int kRows, int kSize, int kStages>
struct HeadStages {
  static constexpr int kChunks = (kSize + kChunkColumns - 1) / kChunkColumns;
  unsigned char bytes[kStages][kChunks][kRows][kChunkRowBytes];

  /// The rows' place in the `use`-th tile that passes through.
  INLINE uint32_t address(uint32_t use, int chunk, int row) const {
    return shared_address(bytes[use % kStages][chunk][row]);
  }

  INLINE uint64_t descriptor(uint32_t use, int row = 0) const {
    return matrix_descriptor<kChunkRowBytes>(address(use, 0, row));
  }

  /// The distance from a tile's first element to one in the same swizzle phase.
  static constexpr uint32_t offset_bytes(int row, int column) {
    return (column / kChunkColumns * kRows + row) * kChunkRowBytes + column % kChunkColumns * 2;
  }
};

template <int kStages>
struct StageBarriers {
  Barrier full[kStages];
  Barrier empty[kStages];

  INLINE void initialize(uint32_t stage, uint32_t reading_warps) {
    if (stage < kStages) full[stage].initialize(1), empty[stage].initialize(reading_warps);
  }

  template <class Stages>
  INLINE void load(const Stages& stages, uint32_t use, const TensorMap& map, int row, int head, int batch) {
    empty[use % kStages].wait(use / kStages % 2 ^ 1);
    full[use % kStages].arrive_expecting(sizeof stages.bytes[0]);
#pragma unroll
    for (int chunk = 0; chunk < Stages::kChunks; ++chunk) {
      copy_box<false>(stages.address(use, chunk, 0), full[use % kStages], map, chunk * kChunkColumns, row, head, batch,
                      0);
    }
  }

  INLINE void acquire(uint32_t use) { full[use % kStages].wait(use / kStages % 2); }

  INLINE void release(uint32_t use) {
    if (lane_index() == 0) empty[use % kStages].arrive();
  }
};

struct AttentionSizes {
  uint32_t batch, queries, keys, heads, heads_per_group;
};

template <class Config>
class Attention {
 public:
  using Element = typename Config::Element;
  static constexpr int kWarps = Config::kWarpgroups * kWarpgroupWarps;

  INLINE explicit Attention(const AttentionSizes& sizes)
      : sizes_(sizes),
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
      RunningSoftmax<Config> softmax;
      Results results = {};
#pragma unroll 1
      for (uint32_t tile = 0; tile < item.tiles; ++tile) {
        // With spans, few masks need their biases, so no registers are kept for them.
        [[maybe_unused]] Scores biases;
        if constexpr (Config::kHasBias && !Config::kHasSpans) {
#pragma unroll
          for (int i = 0; i < kLiveScores; ++i) biases[i] = bias_at(item, warp, tile, i, read_bias);
        }
        Scores scores = {};
        score(scores, warp, item, tile);
        take_turn(warp, item.first_use + tile);
        if (item.spans.is_plain) {
          hide_closed_keys(scores, item, warp, tile, read_span);
          softmax.template weigh<false>(scores, kLog2E * scale);
        } else if constexpr (Config::kHasBias) {
#pragma unroll
          for (int i = 0; i < kLiveScores; ++i) {
            scores[i] = scores[i] * scale + (Config::kHasSpans ? bias_at(item, warp, tile, i, read_bias) : biases[i]);
          }
          hide_closed_keys(scores, item, warp, tile, read_span);
          softmax.template weigh<true>(scores, kLog2E);
        }
        accumulate(results, scores, softmax, item.first_use + tile);
      }
      write(put, results, softmax, item, warp);
    });
  }

 private:
  static constexpr int kQueries = Config::kWarpgroups * kInstructionRows;
  static constexpr int kWarpQueries = kInstructionRows / kWarpgroupWarps;
  static constexpr int kLiveScores = Config::kLiveKeys / 2;
  static constexpr int kQueryStages = Config::kIsOneTile || Config::kStages < 2 ? Config::kStages : 2;
  using Queries = HeadStages<kQueries, Config::kKeySize, kQueryStages>;
  using Keys = HeadStages<Config::kKeys, Config::kKeySize, Config::kStages>;
  using Values = HeadStages<Config::kKeys, Config::kValueSize, Config::kStages>;
  using Scores = float[Config::kKeys / 2];
  using Results = float[Values::kChunks][kChunkColumns / 2];

  struct Shared {
    Queries queries;
    Keys keys;
    Values values;
    Element staging[kWarps][kWarpQueries][Values::kChunks * kChunkColumns + kPackColumns];  ///< Padded to spread banks.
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

  template <class ReadSpan, class Body>
  INLINE void for_each_item(const ReadSpan& read_span, const Body& body) const {
    const uint32_t items = sizes_.batch * sizes_.heads * query_tiles_;
    const bool takes_pairs = Config::kPairsTiles && items > gridDim.x;
    Item item{};
#pragma unroll 1
    for (;; ++item.round, item.first_use += item.tiles) {
      const uint32_t number = takes_pairs ? 2 * (blockIdx.x + item.round / 2 * gridDim.x) + item.round % 2
                                          : blockIdx.x + item.round * gridDim.x;
      if (number >= items) return;
      const uint32_t place = number % query_tiles_;
      const uint32_t tile = !Config::kPairsTiles ? place : place % 2 == 0 ? query_tiles_ - 1 - place / 2 : place / 2;
      item.batch = number / query_tiles_ / sizes_.heads;
      item.head = number / query_tiles_ % sizes_.heads;
      item.first_query = tile * kQueries;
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
    const int key = min(item.key_of(tile, index), int(sizes_.keys) - 1);
    return read(item.batch, item.head, query_of(item, warp, half_of(index)), key)[0];
  }

  INLINE void score(Scores& scores, uint32_t warp, const Item& item, uint32_t tile) const {
    const uint32_t use = item.first_use + tile;
    const uint64_t queries = shared_.queries.descriptor(item.round, warp / kWarpgroupWarps * kInstructionRows);
    const uint64_t keys = shared_.keys.descriptor(use);
    pin_registers(scores);
    if (tile == 0) shared_.query_barriers.acquire(item.round);
    shared_.key_barriers.acquire(use);
    begin_multiplies();
#pragma unroll
    for (int column = 0; column < Config::kKeySize; column += kInstructionDepth) {
      multiply_add<Element>(scores, advance_descriptor(queries, Queries::offset_bytes(0, column)),
                            advance_descriptor(keys, Keys::offset_bytes(0, column)));
    }
    commit_multiplies();
    wait_for_multiplies<0>();
    pin_registers(scores);
    shared_.key_barriers.release(use);
    if (tile + 1 == item.tiles) shared_.query_barriers.release(item.round);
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
      if (item.spans.covers(item.first_key(tile), Config::kKeys)) return;
      int firsts[2], ends[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        firsts[half] = read(item.batch, item.head, query_of(item, warp, half), 0)[0] - item.key_of(tile, 0);
        ends[half] = read(item.batch, item.head, query_of(item, warp, half), 1)[0] - item.key_of(tile, 0);
      }
#pragma unroll
      for (int i = 0; i < kLiveScores; ++i) {
        if (column_of(i) < firsts[half_of(i)] || column_of(i) >= ends[half_of(i)]) scores[i] = minus_infinity();
      }
    } else if (sizes_.keys % Config::kKeys != 0 && tile + 1 == item.tiles) {
#pragma unroll
      for (int i = 0; i < kLiveScores; ++i) {
        if (item.key_of(item.tiles - 1, i) >= int(sizes_.keys)) scores[i] = minus_infinity();
      }
    }
  }

  /// A thread's scores for 16 keys are just the part of A that wgmma takes from its registers.
  INLINE void accumulate(Results& results, const Scores& weights, const RunningSoftmax<Config>& softmax,
                         uint32_t use) const {
    constexpr int kSteps = (Config::kLiveKeys + kInstructionDepth - 1) / kInstructionDepth;
    uint32_t pairs[kSteps][4];
#pragma unroll
    for (int i = 0; i < 8 * kSteps; i += 2) {
      pairs[i / 8][i % 8 / 2] = i < kLiveScores ? narrow_pair<Element>(weights[i], weights[i + 1]) : 0;
    }
    if constexpr (!Config::kIsOneTile) {
#pragma unroll
      for (int i = 0; i < Values::kChunks * kChunkColumns / 2; ++i) results[i / 32][i % 32] *= softmax.decay(i);
    }
    const uint64_t values = shared_.values.descriptor(use);
    pin_registers(pairs);
    pin_registers(results);
    shared_.value_barriers.acquire(use);
    begin_multiplies();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int chunk = 0; chunk < Values::kChunks; ++chunk) {
        const uint32_t offset = Values::offset_bytes(step * kInstructionDepth, chunk * kChunkColumns);
        multiply_add_from_registers<Element>(results[chunk], pairs[step], advance_descriptor(values, offset));
      }
    }
    commit_multiplies();
    pass_turn();
    wait_for_multiplies<0>();
    pin_registers(results);
    shared_.value_barriers.release(use);
  }

  /// The results pass through shared memory, to be stored in whole lines.
  template <class Put>
  INLINE void write(const Put& put, const Results& results, const RunningSoftmax<Config>& softmax, const Item& item,
                    uint32_t warp) const {
    constexpr int kRowPacks = Config::kValueSize / kPackColumns;
    auto& staging = shared_.staging[warp];
    const float scales[2] = {softmax.inverse_total(0), softmax.inverse_total(1)};
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Config::kValueSize / 2; i += 2) {
      const float* pair = &results[i / 32][i % 32];
      store(&staging[lane_index() / 4 + 8 * half_of(i)][lane_index() % 4 * 2 + column_of(i)],
            Pack<float, 2>{pair[0] * scales[half_of(i)], pair[1] * scales[half_of(i)]});
    }
    __syncwarp();
#pragma unroll
    for (int first = 0; first < kWarpQueries * kRowPacks; first += kWarpSize) {
      const uint32_t row = (first + lane_index()) / kRowPacks;
      const uint32_t column = (first + lane_index()) % kRowPacks * kPackColumns;
      const uint32_t query = item.first_query + warp * kWarpQueries + row;
      if (row >= kWarpQueries || query >= sizes_.queries) continue;
      const uint32_t head = (item.batch * sizes_.queries + query) * sizes_.heads + item.head;
      put(head, column / kPackColumns, widen(load<kPackColumns>(&staging[row][column])));
    }
  }

  const AttentionSizes sizes_;
  const uint32_t query_tiles_;
  Shared& shared_;
};

/// No size is 0. `scale` is positive if there are spans or there is no bias. attention.h describes the lambdas.
template <class Config, class ReadBias, class ReadSpan, class Fetch, class Finish>
INLINE void attention(const TensorMap& q, const TensorMap& k, const TensorMap& v, const AttentionSizes& sizes,
                      float scale, const ReadBias& read_bias, const ReadSpan& read_span, const Fetch& fetch,
                      const Finish& finish) {
  constexpr bool kMovesRegisters = Config::kProducerRegisters < Config::kRegisters;
  if constexpr (Config::kReleasesEarly) release_successor();
  const Attention<Config> block(sizes);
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
