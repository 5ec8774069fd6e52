// How re-indexing nodes carry coordinates from their result back to their operand.
#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Reshape, transpose, broadcast or slice: one operand, of which each result element is one element.
bool is_reindexing(Op op);

/// Where the element of a re-indexing node's result at `coordinates` comes from.
Dims operand_coordinates(const Node& node, const Dims& coordinates);

/// A new Dim::index for each axis, but 0 where the extent is 1.
Dims indices_over(const Dims& dims);
/// The stride of each of those indices in `position`, if it is linear in them. That leaves `position` as the rest.
std::optional<Dims> take_strides(Dim& position, const Dims& indices);

}  // namespace camshaft
