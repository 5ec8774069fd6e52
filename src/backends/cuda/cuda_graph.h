// Recording work as CUDA graphs, and timing it. The GPU's context is current throughout.
#pragma once

#include <functional>
#include <vector>

#include "backends/cuda/gpu.h"

namespace camshaft::cuda {

/// What `enqueue` sends to `stream`, recorded instead of run.
Owned<CUgraph> capture(const Gpu& gpu, CUstream stream, const std::function<void()>& enqueue);
Owned<CUgraphExec> instantiate(const Gpu& gpu, CUgraph graph);

/// The nodes that the next work captured on `stream` will depend on.
std::vector<CUgraphNode> capture_frontier(CUstream stream);
void set_capture_frontier(CUstream stream, std::vector<CUgraphNode> nodes);
/// The nodes captured between two frontiers, in the order of their launching.
std::vector<CUgraphNode> nodes_between(const std::vector<CUgraphNode>& before, const std::vector<CUgraphNode>& after);

/// Milliseconds on the device for each of `repeats` calls of `enqueue`. Each follows a call of `prelude`, if given.
std::vector<double> time_on_device(const Gpu& gpu, CUstream stream, int repeats, const std::function<void()>& enqueue,
                                   const std::function<void()>& prelude = {});
double median_of(std::vector<double> values);

}  // namespace camshaft::cuda
