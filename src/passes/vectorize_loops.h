#pragma once

#include "ir/graph.h"

namespace camshaft {

/// Replaces each counted loop whose trips do not depend on each other by its body, with the trips as a new first axis.
/// A carried value may be passed on unchanged, or be a sum, product, minimum or maximum that the body does not read.
/// Returns whether it found any. It expects a canonical graph.
bool vectorize_loops(Graph& graph);

}  // namespace camshaft
