#pragma once

#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// Copies four-byte elements from a view whose columns are consecutive in memory: its pitch is 1.
void copy_transposed(const TileTarget& target, const TileView& source);

}  // namespace camshaft::cpu
