// How a product is cut into tiles, and where a block keeps them.
#pragma once

#include "hopper_ptx.cuh"
#include "hopper_wgmma.cuh"

namespace camshaft::cuda::hopper {

constexpr int kPackColumns = 8;

/// What follows from a generated Config, whose fields are those of the host's hopper::Config.
template <class Config>
struct Tiling : Config {
  static constexpr int kTeamWarps = Config::kWarpgroups * kWarpgroupWarps;
  static constexpr int kConsumerWarps = Config::kTeams * kTeamWarps;
  static constexpr int kTransformerWarps = kWarpgroupWarps - 1;  ///< The rest of the producer's warpgroup.
  static constexpr int kMulticastBlocks = Config::kClusterRows * Config::kClusterColumns;
  static constexpr int kClusterBlocks = kMulticastBlocks * Config::kSplit;

  static constexpr int kRowBlocks = Config::kTileRows / (Config::kWarpgroups * kInstructionRows);  ///< Per warpgroup.
  static constexpr int kThreadRows = 2 * kRowBlocks;
  /// The four lanes that share a row hold one pack each of a column group.
  static constexpr int kGroupColumns = 4 * Config::kResultPack;
  static constexpr int kColumnGroups = Config::kTileColumns / kGroupColumns;
  static constexpr int kBlockSums = Config::kTileColumns / 2;

  static constexpr int kRowBytes = Config::kTileDepth * sizeof(typename Config::Element);
  static constexpr int kABytes = (Config::kTileRows + (Config::kFusedTaps - 1) * Config::kTapRows) * kRowBytes;
  static constexpr int kAStageBytes = (kABytes + 1023) / 1024 * 1024;
  static constexpr int kTapBytes = Config::kTileColumns * kRowBytes;
  static constexpr int kBStageBytes = Config::kFusedTaps * kTapBytes;
  static constexpr int kBSlotBytes = (Config::kSplitsFloats ? 2 : 1) * kBStageBytes;
  /// Whether the producer's spare warps work on a stage before the consumers may.
  static constexpr bool kTransformsStages = Config::kTransformsA || Config::kSplitsFloats;

  static_assert(kMulticastBlocks <= 2 && (Config::kSplit == 1 || kMulticastBlocks * Config::kTeams == 1));
  static_assert(Config::kFusedTaps == 1 || Config::kClusterColumns == 1);
};

/// A thread's share of a tile.
template <class T>
using Sums = typename T::Sum[T::kRowBlocks][T::kBlockSums];

struct Barriers {
  Barrier full[kMaxStages];         ///< The stage's bytes have come.
  Barrier empty[kMaxStages];        ///< Every warp that reads the stage, in each block that shares its copies, is done.
  Barrier transformed[kMaxStages];  ///< The stage is full, and it has been transformed.
  Barrier turn[4];                  ///< The team may run its main loop.
  Barrier received[16];             ///< The other blocks' sums for this warp have come.
};
static_assert(sizeof(Barriers) <= kBarrierBytes);

// Swizzled buffers must be aligned to 1024 bytes.
extern __shared__ __align__(1024) unsigned char shared_memory[];

INLINE Barriers& barriers() { return *reinterpret_cast<Barriers*>(shared_memory); }

template <class Scratch>
INLINE Scratch& scratch() {
  return *reinterpret_cast<Scratch*>(shared_memory + kBarrierBytes);
}

/// The swizzle flips the bits that choose 16 bytes within a row with the bits from 128 up.
template <class T>
INLINE uint32_t swizzled(uint32_t offset_bytes) {
  return offset_bytes ^ offset_bytes / 128 % (T::kRowBytes / 16) * 16;
}

INLINE uint32_t operator/(uint32_t n, const Divisor& by) { return (__umulhi(n, by.multiplier) + n) >> by.shift; }
INLINE uint32_t operator%(uint32_t n, const Divisor& by) { return n - n / by * by.value; }

/// A place in the ring of stages.
struct RingCursor {
  uint32_t stage = 0;
  uint32_t parity = 0;

  INLINE void advance(const Divisor& stages) {
    if (++stage == stages.value) stage = 0, parity ^= 1;
  }

  INLINE void skip(uint32_t steps, const Divisor& stages) {
    parity ^= (stage + steps) / stages & 1;
    stage = (stage + steps) % stages;
  }
};

template <class T>
INLINE uint32_t cluster_rank() {
  return blockIdx.x % T::kClusterBlocks;
}
template <class T>
INLINE uint32_t cluster_index() {
  return blockIdx.x / T::kClusterBlocks;
}
template <class T>
INLINE uint32_t cluster_count() {
  return gridDim.x / T::kClusterBlocks;
}

/// The second block of a cluster may get a tile that lies wholly outside the output.
struct Tile {
  uint32_t segment;
  uint32_t row_tile;
  uint32_t first_column;
  uint32_t group;  ///< Of a convolution. A tile's columns beyond its group are dropped.
};

template <class T>
INLINE Tile tile_of(const ProductParameters& p, uint32_t item) {
  if (T::kHasBands && p.bands.whole_bands != 0) {
    const uint32_t band = item / p.bands.items, place = item % p.bands.items;
    const Divisor& width = band < p.bands.whole_bands ? p.bands.width : p.bands.last_width;
    item = place / width * p.column_items.value + band * p.bands.width.value + place % width;
  }
  const uint32_t row_item = p.last_row_item != 0 ? p.last_row_item - item / p.column_items : item / p.column_items;
  const uint32_t row_tile = row_item % p.row_items * T::kClusterRows + cluster_rank<T>() % T::kClusterRows;
  const uint32_t group = T::kIsGrouped ? item % p.column_items / p.group_items : 0;
  const uint32_t column_item = item % p.column_items - group * p.group_items.value;
  const uint32_t column_tile = column_item * T::kClusterColumns + cluster_rank<T>() % T::kClusterColumns;
  return {row_item / p.row_items, row_tile, group * p.columns + column_tile * T::kTileColumns, group};
}

/// This block's part of a tile's steps.
struct StepRange {
  uint32_t first;
  uint32_t count;
};

template <class T>
INLINE StepRange step_range(const ProductParameters& p) {
  const uint32_t part = cluster_rank<T>() % T::kSplit;
  const uint32_t first = p.steps * part / T::kSplit;
  return {first, p.steps * (part + 1) / T::kSplit - first};
}

/// The part of k that one stage holds. A plain product has a single tap.
struct Step {
  int channel;
  int tap_x;
  int tap_y;
};

template <class T>
INLINE Step step_at(const ProductParameters& p, uint32_t index) {
  const uint32_t taps = index / p.depth_steps;
  return {int(index % p.depth_steps * T::kTileDepth), int(taps % p.width_steps * T::kFusedTaps),
          int(taps / p.width_steps)};
}

template <class T>
INLINE void advance(const ProductParameters& p, Step& step) {
  if ((step.channel += T::kTileDepth) < p.depth) return;
  step.channel = 0;
  if ((step.tap_x += T::kFusedTaps) < p.width.taps) return;
  step.tap_x = 0;
  ++step.tap_y;
}

/// How many of the positions before `position` are rows of the output.
INLINE uint32_t rows_before(const Segment& segment, uint32_t position) {
  const uint32_t lines = position / segment.line_positions;
  return min(lines * segment.line_rows + min(position % segment.line_positions, segment.line_rows), segment.rows);
}

}  // namespace camshaft::cuda::hopper
