// Copies of four-byte elements that lie close together but not in order, by permuting whole vectors.
#pragma once

#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// Each declines where a plain loop would be faster, and the target must then be written anew.
struct ShuffleKernels {
  bool (*copy)(const TileTarget& target, const TileView& source);
  /// Element (row, column) is source[row * pitch + offsets[column]].
  bool (*gather_columns)(const TileTarget& target, const void* source, int64_t pitch, const int64_t* offsets);
  /// Element (row, column) is source[row * pitch + offsets[row] + column].
  bool (*gather_rows)(const TileTarget& target, const void* source, int64_t pitch, const int64_t* offsets);
};
const ShuffleKernels& shuffle_kernels();

}  // namespace camshaft::cpu
