#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Gives attention a KeyBand in place of a bias that is seen to be a causal mask or a sliding window, whether that is a
/// constant or is computed from positions. A mask that closes no key is dropped.
void find_mask_bands(Graph& graph);

}  // namespace camshaft
