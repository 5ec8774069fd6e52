// A node of a loop's body for all trips at once, which lie along a new first axis.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace camshaft {

Dims with_trips(Dims dims, const Dim& trips);

/// Whether add_with_trip_axis() can make this node, if just these operands differ from trip to trip.
bool takes_trip_axis(const Node& node, const std::vector<bool>& operands_vary);

/// Adds the node to the graph of `operands`, of which those that vary have the new axis. So do all the results.
Values add_with_trip_axis(const Node& node, Values operands, const Dim& trips);

}  // namespace camshaft
