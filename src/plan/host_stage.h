// Decides which nodes the host evaluates, so that sizes and conditions are known without waiting for the device.
#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace camshaft {

using NodeSet = std::unordered_set<const Node*>;

/// Whether no back end runs the node: control flow, read_dim, call, random_key and all work on strings.
bool is_beyond_back_ends(const Node& node);

/// Gives the host its own copy of the small computations that lead to sizes, conditions and host work, in regions too,
/// and returns the copies. An original that the device also needs stays, so that nothing has to be transferred.
NodeSet stage_host_arithmetic(Graph& graph);

}  // namespace camshaft
