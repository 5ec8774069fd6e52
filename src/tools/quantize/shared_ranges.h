#pragma once

#include "tools/quantize/qdq_nodes.h"

namespace camshaft {

/// Gives one range to images that are joined, split, pooled or enlarged into each other, so that the layer that makes
/// one can write it once, in levels that serve all its readers. An image that would lose too much keeps its own.
ActivationRanges with_shared_ranges(const GraphSyntax& graph, std::span<const WeightedLayer> layers,
                                    ActivationRanges ranges);

}  // namespace camshaft
