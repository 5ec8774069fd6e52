#pragma once

#include <camshaft/dtype.h>

#include "shape/dim.h"

namespace camshaft::cuda {

/// Where a result goes: a matrix whose rows are contiguous. All sizes count elements.
struct ResultPlace {
  DType dtype = DType::kFloat32;
  Dim columns;
  Dim row_stride;

  static ResultPlace dense(DType dtype, const Dim& columns) { return {dtype, columns, columns}; }

  bool is_dense() const { return row_stride == columns; }
  /// How far from the start the element at a row-major `position` lies.
  Dim locate(const Dim& position) const {
    return is_dense() ? position : position / columns * row_stride + position % columns;
  }
};

}  // namespace camshaft::cuda
