#pragma once

#include <vector>

#include "backends/cpu/tiles/program.h"

namespace camshaft::cpu {

/// Merges float32 operations of the form activation(x * scale + bias + residual), with any part absent, into one, so
/// that the commonest epilogues take one pass over a tile. Likewise a selection with the comparison that decides it.
/// The results do not change. The operations' variation must be known. Those that were absorbed are left unused.
void fuse_chains(std::vector<TileOperation>& operations);

}  // namespace camshaft::cpu
