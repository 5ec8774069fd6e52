#pragma once

#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// Copies four-byte elements from a view whose columns are consecutive in memory: its pitch is 1.
void copy_transposed(const TileTarget& target, const TileView& source);
/// The same for elements of other sizes. Each side of the tile must hold at least 16 bytes, and a row 8 elements.
void copy_transposed(const TileTarget& target, const TileView& source, size_t element_bytes);

}  // namespace camshaft::cpu
