#pragma once

#include "backends/cpu/tiles/program.h"

namespace camshaft::cpu {

/// Makes one operation of the steps that turn integers into scaled floats, and of those that turn floats into bytes.
/// The operations that they absorb stay, unused.
void fuse_level_conversions(std::vector<TileOperation>& operations);

}  // namespace camshaft::cpu
