#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Checks every node, in regions too, against its definition in primitives.h: operand and result counts, attributes,
/// element types, ranks, and extents as far as they can be disproven. It also checks that each symbol is bound before
/// it is needed. It throws an Error that shows the first faulty node.
void verify_graph(const Graph& graph);

}  // namespace camshaft
