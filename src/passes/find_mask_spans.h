#pragma once

#include "ir/graph.h"

namespace camshaft {

/// For a back end's lowering: gives each attention over many keys the mask_spans of its mask. That finds causal and
/// sliding-window bounds and padded lengths however the model computes them, once for all the layers that share a mask.
void find_mask_spans(Graph& graph);

}  // namespace camshaft
