// Describes the operands to the copy engine.
#pragma once

#include "backends/cuda/hopper/launch.h"
#include "backends/cuda/kernels/hopper_parameters.cuh"

namespace camshaft::cuda::hopper {

TensorMap map_a(const Device& device, const Problem& problem, const Config& config, CUdeviceptr address);
TensorMap map_b(const Device& device, const Problem& problem, const Config& config, CUdeviceptr address);

}  // namespace camshaft::cuda::hopper
