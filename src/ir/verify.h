#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Checks every node, in regions too, against its definition in primitives.h: operand and result counts, attributes,
/// element types, ranks, and extents as far as they can be disproven. It also checks that each symbol is bound before
/// it is needed. It throws an Error that shows the first faulty node.
void verify_graph(const Graph& graph);

/// Whether one of the graph's guards fails whatever its symbols are. That befalls a region which is specialized to a
/// shape at which it is not meant to run, and its extents then mean nothing.
bool always_fails(const Graph& graph);

}  // namespace camshaft
