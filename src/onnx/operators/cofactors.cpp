#include "onnx/operators/cofactors.h"

#include "base/axis_range.h"
#include "ir/builder.h"

namespace camshaft {
namespace {

constexpr int64_t kLargestSize = 4;

Ints every_line(Value matrices) { return axis_range(0, static_cast<int>(matrices.dim(-1).value())); }

Ints without(Ints lines, int64_t line) {
  std::erase(lines, line);
  return lines;
}

/// Laplace's expansion of the minor that these rows and columns make.
Value minor_of(Value matrices, const Ints& rows, const Ints& columns) {
  const Value row = pick(matrices, -2, rows.front());
  if (columns.size() == 1) return pick(row, -1, columns.front());
  Value sum;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Value term =
        pick(row, -1, columns[i]) * minor_of(matrices, without(rows, rows.front()), without(columns, columns[i]));
    sum = i == 0 ? term : i % 2 == 0 ? sum + term : sum - term;
  }
  return sum;
}

}  // namespace

bool suits_cofactors(const Dim& size) { return size.is_constant() && size.value() > 0 && size.value() <= kLargestSize; }

Value determinant_by_cofactors(Value matrices) {
  return minor_of(matrices, every_line(matrices), every_line(matrices));
}

Value inverse_by_cofactors(Value matrices) {
  const Ints lines = every_line(matrices);
  if (lines.size() == 1) return 1.0 / matrices;
  const Value scale = 1.0 / determinant_by_cofactors(matrices);
  Values rows;
  for (const int64_t row : lines) {
    Values elements;
    for (const int64_t column : lines) {
      const Value minor = minor_of(matrices, without(lines, column), without(lines, row));
      elements.push_back(((row + column) % 2 == 0 ? minor : -minor) * scale);
    }
    rows.push_back(stack(elements, -1));
  }
  return stack(rows, -2);
}

}  // namespace camshaft
