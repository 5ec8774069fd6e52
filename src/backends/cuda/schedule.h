#pragma once

#include "backends/cuda/stream.h"

namespace camshaft::cuda {

/// Launches the steps one by one, and once repeats are expected replays them as a CUDA graph, in which independent
/// steps run side by side. A library's call that is not recorded stays outside, between two graphs.
std::unique_ptr<Schedule> make_cuda_schedule(CudaStream& stream, std::vector<Step> steps);

}  // namespace camshaft::cuda
