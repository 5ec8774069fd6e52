#pragma once

#include <cstdint>

namespace camshaft::cpu {

/// Gauss-Jordan elimination with partial pivoting, in place. `pivots` is room for `size` numbers.
void invert_matrix(double* matrix, int64_t size, int64_t* pivots);
/// It overwrites the matrix.
double find_determinant(double* matrix, int64_t size);

}  // namespace camshaft::cpu
