#pragma once

#include <optional>

#include "plan/kernel_group.h"

namespace camshaft::cuda {

/// A matmul operand, [..., rows, k], in the strides that tensor-core kernels take. They count elements.
struct MatrixLayout {
  bool is_k_major = true;  ///< Whether k is the contiguous axis, and not the rows.
  Dim leading_stride;      ///< Of the other of the two.
  Dim batch_stride;        ///< Of all the leading axes as one.
};

std::optional<MatrixLayout> matrix_layout(const Dims& dims, const StridedView& view);
/// Of a matrix that lies in memory with this spacing, if its rows are contiguous and evenly spaced.
std::optional<Dim> row_stride(const Spacing& spacing, const Dim& rows, const Dim& columns);

}  // namespace camshaft::cuda
