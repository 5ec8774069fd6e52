#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Checks one node, whose operands have been checked, against its definition in primitives.h. It throws the bare cause.
void verify_node(const Node& node, bool check_extents);

}  // namespace camshaft
