#include "calls/determinant.h"

#include "base/check.h"
#include "calls/builtin.h"

namespace camshaft::calls {

Results determinant(const Attributes& /*attributes*/, Operands operands) {
  expect_operands(operands, 1, DType::kFloat64);
  const Tensor matrices = copy_of(operands[0]);
  const Shape& shape = matrices.shape();
  check(shape.size() >= 2 && shape.back() == shape[shape.size() - 2], "a determinant is of square matrices");
  const int64_t size = shape.back();
  const Tensor result(DType::kFloat64, Shape(shape.begin(), shape.end() - 2));
  for (int64_t i = 0; i < result.element_count(); ++i) {
    result.elements<double>()[i] = determinant_in_place(matrices.elements<double>().data() + i * size * size, size);
  }
  return {result};
}

}  // namespace camshaft::calls
