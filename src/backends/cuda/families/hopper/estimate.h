// The cost model that ranks configurations.
#pragma once

#include "backends/cuda/families/hopper/config.h"

namespace camshaft::cuda::hopper {

/// Roughly how long the product takes.
double estimate_nanoseconds(const Gemm& gemm, const Config& config, int multiprocessor_count);

}  // namespace camshaft::cuda::hopper
