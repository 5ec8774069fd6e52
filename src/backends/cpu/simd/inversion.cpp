#include "backends/cpu/simd/inversion.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/targets.h"
#include "calls/determinant.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/inversion.cpp"
#include <hwy/foreach_target.h>  // Before every other Highway header.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace camshaft::cpu::HWY_NAMESPACE {
namespace {

/// Column k of the identity takes the place of the one that it clears.
HWY_INLINE void eliminate_column(double* matrix, int64_t size, int64_t k) {
  double* const leading = matrix + k * size;
  const double pivot = leading[k];
#pragma omp simd
  for (int64_t j = 0; j < size; ++j) leading[j] = (j == k ? 1 : leading[j]) / pivot;
  for (double* row = matrix; row != matrix + size * size; row += size) {
    if (row == leading) continue;
    const double factor = row[k];
#pragma omp simd
    for (int64_t j = 0; j < size; ++j) {
      const double element = row[j];
      row[j] = (j == k ? 0 : element) - factor * leading[j];
    }
  }
}

void invert(double* matrix, int64_t size, int64_t* pivots) {
  for (int64_t k = 0; k < size; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < size; ++i)
      pivot = std::abs(matrix[i * size + k]) > std::abs(matrix[pivot * size + k]) ? i : pivot;
    if (pivot != k) std::swap_ranges(matrix + k * size, matrix + (k + 1) * size, matrix + pivot * size);
    pivots[k] = pivot;
    eliminate_column(matrix, size, k);
  }
  // An exchange of the matrix's rows is one of its inverse's columns.
  for (int64_t k = size; k-- > 0;) {
    for (int64_t i = 0; pivots[k] != k && i < size; ++i) std::swap(matrix[i * size + k], matrix[i * size + pivots[k]]);
  }
}

double determinant(double* matrix, int64_t size) { return calls::determinant_in_place(matrix, size); }

}  // namespace
}  // namespace camshaft::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace camshaft::cpu {

HWY_EXPORT(invert);
HWY_EXPORT(determinant);

void invert_matrix(double* matrix, int64_t size, int64_t* pivots) {
  HWY_DYNAMIC_DISPATCH(invert)(matrix, size, pivots);
}

double find_determinant(double* matrix, int64_t size) { return HWY_DYNAMIC_DISPATCH(determinant)(matrix, size); }

}  // namespace camshaft::cpu
#endif
