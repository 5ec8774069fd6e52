#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "calls/builtin.h"

namespace camshaft::calls {
namespace {

/// By Gaussian elimination with partial pivoting, which overwrites the matrix.
double eliminate(double* matrix, int64_t size) {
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

}  // namespace

Results determinant(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 1, DType::kFloat64);
  const Tensor matrices = copy_of(operands[0]);
  const Shape& shape = matrices.shape();
  check(shape.size() >= 2 && shape.back() == shape[shape.size() - 2], "a determinant is of square matrices");
  const int64_t size = shape.back();
  const Tensor result(DType::kFloat64, Shape(shape.begin(), shape.end() - 2));
  for (int64_t i = 0; i < result.element_count(); ++i) {
    result.elements<double>()[i] = eliminate(matrices.elements<double>().data() + i * size * size, size);
  }
  return {result};
}

}  // namespace camshaft::calls
