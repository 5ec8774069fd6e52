#pragma once

#include "backends/cuda/target.h"
#include "ir/graph.h"

namespace camshaft::cuda {

void lower_for_cuda(Graph& graph, const Target& target);

}  // namespace camshaft::cuda
