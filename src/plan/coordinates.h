// How re-indexing nodes carry coordinates from their result back to their operand.
#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Reshape, transpose, broadcast or slice: one operand, of which each result element is one element.
bool is_reindexing(Op op);

/// Where the element of a re-indexing node's result at `coordinates` comes from.
Dims operand_coordinates(const Node& node, const Dims& coordinates);

}  // namespace camshaft
