// Parts of a graph, to be run by themselves.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// The nodes, in order and with all that they depend on, that take the CPU a second or two at these sizes, by an
/// estimate that is the same on every machine. Custom operators are left out, as are loops of unknown length. It is
/// empty if the inputs alone are too large.
std::vector<const Node*> affordable_part(const Graph& graph, const Bindings& bindings);

/// Copies nodes that are so ordered, and their guards, into an empty graph, which gets no results. Gives each value's
/// copy.
ValueMap<Value> clone_part(const Graph& graph, const std::vector<const Node*>& nodes, Graph& into);

}  // namespace camshaft
