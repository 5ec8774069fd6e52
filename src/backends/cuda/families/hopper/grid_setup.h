// The grids and arguments of the Hopper kernels.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <vector>

#include "backends/cuda/families/hopper/config.h"

namespace camshaft::cuda::hopper {

/// What a launch needs from the driver and the card.
struct Device {
  decltype(&cuTensorMapEncodeTiled) encode_tiled = nullptr;
  decltype(&cuTensorMapEncodeIm2col) encode_im2col = nullptr;
  int multiprocessor_count = 0;
};

/// All sizes are along x. The kernel's attributes fix its cluster size, so the launch need not set it.
struct GridSetup {
  unsigned grid = 1;
  unsigned block = 1;
  unsigned cluster = 1;
  unsigned shared_bytes = 0;         ///< Dynamic. Raise CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES to it.
  std::vector<std::byte> parameter;  ///< The value of Source::parameter, which is aligned to 64 bytes.
};

/// The dynamic shared memory of the product, which like its source does not depend on the run-time sizes.
unsigned shared_bytes(const Gemm& gemm, const Config& config);

/// Room for the partial statistics, or 0 without them. It is aligned to 8 bytes and needs no initial value.
size_t workspace_bytes(const Gemm& gemm, const Config& config);

/// Requires supports(gemm) and fits(gemm, config). Throws std::runtime_error if the driver refuses a tensor map.
GridSetup product_grid(const Device& device, const Gemm& gemm, const Config& config, CUdeviceptr a, CUdeviceptr b,
                       CUdeviceptr workspace, bool goes_back = false);

/// Turns the product's workspace into `mean` and `inverse_deviation`, both float[batch, groups].
GridSetup merge_grid(const Gemm& gemm, const Config& config, CUdeviceptr workspace, CUdeviceptr mean,
                     CUdeviceptr inverse_deviation);

}  // namespace camshaft::cuda::hopper
