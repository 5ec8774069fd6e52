// Tile loops for integers and doubles. They are plain loops, which the compiler vectorizes for each instruction set.
#pragma once

#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// Null for the rarer functions and types.
TileLoop typed_map(ScalarFunction function, DType dtype);
TileLoop typed_conversion(DType from, DType to);
/// kSelect, for any type of this size.
TileLoop select_loop(size_t element_bytes);

}  // namespace camshaft::cpu
