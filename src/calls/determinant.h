#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace camshaft::calls {

/// By Gaussian elimination with partial pivoting, which overwrites the matrix. It is inlined, so that each caller has
/// it in its own instruction set.
[[gnu::always_inline]] inline double determinant_in_place(double* matrix, int64_t size) {
  const auto row = [&](int64_t number) { return matrix + number * size; };
  double product = 1;
  for (int64_t column = 0; column < size; ++column) {
    int64_t pivot = column;
    for (int64_t i = column + 1; i < size; ++i) {
      if (std::abs(row(i)[column]) > std::abs(row(pivot)[column]) || std::isnan(row(i)[column])) pivot = i;
    }
    if (row(pivot)[column] == 0) return 0;
    if (pivot != column) std::swap_ranges(row(pivot), row(pivot + 1), row(column));
    product *= pivot == column ? row(column)[column] : -row(column)[column];
    for (int64_t i = column + 1; i < size; ++i) {
      const double factor = row(i)[column] / row(column)[column];
#pragma omp simd
      for (int64_t j = column + 1; j < size; ++j) row(i)[j] -= factor * row(column)[j];
    }
  }
  return product;
}

}  // namespace camshaft::calls
