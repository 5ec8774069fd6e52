#pragma once

#include "backends/cpu/tiles/maps.h"

namespace camshaft::cpu {

/// The vector loop of a circular or hyperbolic function of float32, or null.
TileLoop trigonometric_map(ScalarFunction function);

}  // namespace camshaft::cpu
