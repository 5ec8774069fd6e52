// The cost model that ranks configurations.
#pragma once

#include "backends/cuda/hopper/config.h"

namespace camshaft::cuda::hopper {

/// Roughly how many clock cycles the product takes on an H100.
double estimate_cycles(const Problem& problem, const Config& config, int multiprocessor_count);

}  // namespace camshaft::cuda::hopper
