// Describes the operands to the copy engine.
#pragma once

#include "backends/cuda/families/hopper/grid_setup.h"
#include "backends/cuda/families/hopper/hopper_parameters.cuh"

namespace camshaft::cuda::hopper {

TensorMap map_a(const Device& device, const Gemm& gemm, const Config& config, CUdeviceptr address);
TensorMap map_b(const Device& device, const Gemm& gemm, const Config& config, CUdeviceptr address);

/// An operand of attention, [batch, sequence, head, size], that is copied `tile_rows` of the sequence at a time.
struct Heads {
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  int64_t tile_rows = 0;
  int64_t element_bytes = 0;
};
TensorMap map_heads(const Device& device, const Heads& heads, CUdeviceptr address);

}  // namespace camshaft::cuda::hopper
