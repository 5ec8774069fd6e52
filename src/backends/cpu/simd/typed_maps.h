// Tile loops for integers and doubles. They are plain loops, which the compiler vectorizes for each instruction set.
#pragma once

#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// Null for the rarer functions and types.
TileLoop typed_map(ScalarFunction function, DType dtype);
TileLoop typed_conversion(DType from, DType to);
/// Element (row, column) becomes start + row * row_step + column * step, as int64.
void fill_ramp(const TileTarget& target, int64_t start, int64_t row_step, int64_t step);
/// Whether all are in [0, extent), as they nearly always are.
bool are_in_range(const int64_t* indices, int64_t count, int64_t extent);
/// kSelect, for any type of this size.
TileLoop select_loop(size_t element_bytes);

}  // namespace camshaft::cpu
