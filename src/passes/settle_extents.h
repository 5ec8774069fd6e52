#pragma once

#include <memory>

#include "ir/graph.h"

namespace camshaft {

/// The graph with one spelling for extents that its guards require to be equal, or null if there are none. It refuses
/// the same inputs, in the same words.
std::unique_ptr<Graph> with_settled_extents(const Graph& graph);

}  // namespace camshaft
