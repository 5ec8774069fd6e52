#pragma once

#include <vector>

#include "host_graph.h"
#include "provider_options.h"

namespace camshaft::ort {

/// Indices into HostGraph::nodes, ascending.
using Part = std::vector<size_t>;

/// Groups the nodes that Camshaft can run into as few parts as the others allow, and gives each of the others its
/// obstacle. No path leaves a part and comes back to it.
std::vector<Part> partition(HostGraph& graph, const ProviderOptions& options);

/// A part as a model of its own, whose inputs and outputs are the values that cross its border.
ModelSyntax model_of(const HostGraph& graph, const Part& part);

}  // namespace camshaft::ort
