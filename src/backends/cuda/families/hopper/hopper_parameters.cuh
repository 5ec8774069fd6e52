// The arguments of the Hopper kernels. Host and device both include this file, so it uses only built-in types.
#pragma once

namespace camshaft::cuda::hopper {

constexpr int kMaxStages = 32;
/// Shared memory starts with the barriers, then the epilogue's scratch space, then the stages of A and of B.
constexpr int kBarrierBytes = 1024;

/// A CUtensorMap.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];
};

/// n / value is (umulhi(n, multiplier) + n) >> shift for every n below 2^31.
struct Divisor {
  unsigned value;
  unsigned multiplier;
  unsigned shift;
};

/// Tiles are laid over the *positions* of a *segment*. A segment is a run of output rows that no tile crosses: one
/// batch entry, or the whole batch where entries may share a tile. Positions are the rows themselves, except that fused
/// taps add a few at the end of each image line, whose results are dropped.
struct Segment {
  unsigned rows;
  unsigned positions;
  unsigned line_rows;
  Divisor line_positions;
};

/// Where B would not stay in the L2 cache, the items take one band of its columns through all the rows before the next.
struct ColumnBands {
  unsigned whole_bands;  ///< Zero if there are no bands.
  Divisor items;
  Divisor width;
  Divisor last_width;
};

struct FilterAxis {
  unsigned input;
  int taps;
  int stride;
  int dilation;
  int pad_before;
};

struct ProductParameters {
  TensorMap a;
  TensorMap b;

  // A work item is the tiles that one cluster computes together. Columns vary fastest, then rows, then segments.
  unsigned items;
  Divisor column_items;
  Divisor group_items;  ///< The column items of one group of a convolution.
  Divisor row_items;
  unsigned last_row_item;  ///< Of all the segments, if the rows are taken from the end, and otherwise 0.
  ColumnBands bands;
  Segment segment;
  unsigned columns;  ///< Of one group.
  unsigned depth;    ///< Elements of k for one tap and group.
  unsigned steps;    ///< Stages that one tile consumes.

  Divisor stages;
  unsigned a_offset_bytes;
  unsigned b_offset_bytes;
  unsigned early_steps;       ///< Steps whose B is loaded before the preceding kernel has ended.
  unsigned prefetched_steps;  ///< Steps up to which B is then brought into the L2 cache.
  bool releases_early;        ///< The next kernel may start even before the preceding one has ended.
  bool b_is_batched;
  bool b_is_resident;
  bool is_convolution;

  Divisor image_lines;
  Divisor depth_steps;
  Divisor width_steps;
  FilterAxis height;
  FilterAxis width;

  unsigned row_tiles;           ///< In one segment.
  unsigned long long partials;  ///< The address of UnitMoments[segment][unit][row tile]; a unit is a few columns.
};

struct MergeParameters {
  unsigned long long partials;
  unsigned long long mean;
  unsigned long long inverse_deviation;
  Segment segment;
  unsigned tile_rows;
  Divisor row_tiles;
  unsigned unit_columns;
  unsigned units;
  unsigned groups;
  unsigned group_units;  ///< Consecutive units of one group. They recur after every groups * group_units.
  float epsilon;
};

}  // namespace camshaft::cuda::hopper
