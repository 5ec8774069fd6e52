#pragma once

#include "backends/cuda/stream.h"

namespace camshaft::cuda {

/// Launches the steps one by one the first time, and from the second time on replays them as a CUDA graph, in which
/// independent steps run side by side. A library's call on the caller's tensors stays outside, between two graphs.
std::unique_ptr<Schedule> make_cuda_schedule(CudaStream& stream, std::vector<Step> steps);

}  // namespace camshaft::cuda
