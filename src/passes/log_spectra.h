#pragma once

#include <unordered_set>
#include <vector>

#include "passes/value_ranges.h"

namespace camshaft {

/// The nodes that filter a signal, take the magnitudes and sum them, on the way to a logarithm or a high root. Rounding
/// any of them adds noise in proportion to the loudest bin, and the logarithm brings it out in the quiet ones.
/// `nodes` are those of one graph, in order.
std::unordered_set<const Node*> find_log_spectra(const std::vector<Node*>& nodes, const ValueRanges& ranges);

}  // namespace camshaft
