#pragma once

#include <cstdint>

namespace camshaft::cuda {

/// The time for one row of an implicit GEMM on tensor cores, in multiply-adds. It serves to compare shapes of one
/// convolution.
double product_cost(int64_t taps, int64_t channels, int64_t columns);

}  // namespace camshaft::cuda
