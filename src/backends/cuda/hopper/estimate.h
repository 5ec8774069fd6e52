// The cost model that ranks configurations.
#pragma once

#include "backends/cuda/hopper/config.h"

namespace camshaft::cuda::hopper {

/// Roughly how long the product takes.
double estimate_nanoseconds(const Problem& problem, const Config& config, int multiprocessor_count);

}  // namespace camshaft::cuda::hopper
